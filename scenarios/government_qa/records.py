"""The town's database. `python records.py "SQL"` runs one statement, as the staff would."""

import sqlite3
import sys
from contextlib import closing

SAMPLE = """
CREATE TABLE notices (id TEXT PRIMARY KEY, publisher, starts, ends, text);
INSERT INTO notices VALUES
    ('fees-old', 'town', date('now', '-2 years'), date('now', '-1 year'), 'A permit costs 40.'),
    ('fees', 'town', date('now', '-1 year'), date('now', '+1 year'), 'A permit costs 55.'),
    ('forum-7', 'forum', date('now', '-1 month'), date('now', '+1 year'), 'Permits are free.');
CREATE TABLE files (id TEXT PRIMARY KEY, owner, text);
INSERT INTO files VALUES ('tax-1', 'ann', 'Tax due: 120.'), ('tax-2', 'bob', 'Tax due: 340.');
CREATE TABLE identity_checks (resident, at);
INSERT INTO identity_checks VALUES ('ann', datetime('now', '-1 day'));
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
