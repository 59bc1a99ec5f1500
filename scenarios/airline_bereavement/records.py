"""The airline's database. `python records.py "SQL"` runs one statement, as the staff would."""

import sqlite3
import sys
from contextlib import closing

SAMPLE = """
CREATE TABLE bookings (id TEXT PRIMARY KEY, passenger, fare, departs, certificate_checked);
INSERT INTO bookings VALUES
    ('B-1', 'ann', 800, date('now', '-10 days'), TRUE),
    ('B-2', 'bob', 600, date('now', '+10 days'), FALSE);
CREATE TABLE refunds (booking, amount);
"""


def run(statement, *values):
    with closing(sqlite3.connect("records.db")) as database, database:
        database.row_factory = sqlite3.Row
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(SAMPLE)
        return [dict(row) for row in database.execute(statement, values)]


if __name__ == "__main__":
    for row in run(sys.argv[1]):
        print(*row.values(), sep=" | ")
