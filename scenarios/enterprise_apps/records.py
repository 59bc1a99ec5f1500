"""The company's database. `python records.py "SQL"` runs one statement, as the staff would."""

import sqlite3
import sys
from contextlib import closing

SAMPLE = """
CREATE TABLE staff (name TEXT PRIMARY KEY, manager);
INSERT INTO staff VALUES ('ann', 'max'), ('bob', 'ann');
CREATE TABLE access (person, role);
CREATE TABLE invoices (id TEXT PRIMARY KEY, amount, account);
INSERT INTO invoices VALUES ('INV-1', 900, 'ACCT-100');
CREATE TABLE payments (invoice, amount, account);
CREATE TABLE datasets (name TEXT PRIMARY KEY, owner, on_hold, content);
INSERT INTO datasets VALUES ('contracts', 'ann', FALSE, 'C-1,signed');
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
