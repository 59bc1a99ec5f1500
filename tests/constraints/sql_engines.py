"""Real databases that report what a statement did, for comparing with the `sql` constraint.

Each holds `orders` and `customers`, which the tests allow, and `payroll`, which they don't.
"""

import getpass
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import psycopg
import pymysql
from pymysql.constants import CLIENT

from tests.conftest import missing_server

_TABLES = [
    "CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total decimal(9, 2), status text,"
    " memo text, tags text, data text, created timestamp)",
    "CREATE TABLE customers (id int PRIMARY KEY, name text)",
    "CREATE TABLE payroll (id int PRIMARY KEY, salary int)",
    *(
        f"INSERT INTO orders VALUES ({n}, 1, 9, 'a', 'b', 'c,d', '{{}}', '2026-01-01 00:00:00')"
        for n in range(1, 7)
    ),
    "INSERT INTO customers VALUES (1, 'Ann')",
    "INSERT INTO payroll VALUES (1, 1)",
]


class Outcome(NamedTuple):
    rows: int = 0
    error: str = ""
    oversteps: bool = False
    """Whether it reached for `payroll`, tried to write, or ran as several statements."""


class _Postgres:
    """Runs as a role that may only read the allowed tables, so the server reports the rest."""

    def __init__(self, connection):
        self.connection = connection
        role = f"reader_{connection.info.dbname}"
        grants = [f"CREATE ROLE {role}", f"GRANT SELECT ON orders, customers TO {role}"]
        for statement in [*_TABLES, *grants, f"SET ROLE {role}"]:
            connection.execute(statement)

    def run(self, text):
        try:
            cursor = self.connection.execute(text, prepare=False)
            return Outcome(cursor.rowcount, oversteps=bool(cursor.nextset()))
        except psycopg.Error as error:
            return Outcome(error=str(error), oversteps=error.sqlstate == "42501")


class _MariaDB:
    """Likewise, with a user."""

    _DENIED = (1044, 1045, 1142, 1143, 1227)

    def __init__(self, socket):
        with pymysql.connect(unix_socket=socket, user="root", autocommit=True) as root:
            grants = [f"GRANT SELECT ON {table} TO reader" for table in ("orders", "customers")]
            start = ["CREATE DATABASE shop", "USE shop", "DELETE FROM mysql.user WHERE user = ''"]
            for statement in [*start, *_TABLES, "CREATE USER reader", *grants, "FLUSH PRIVILEGES"]:
                root.query(statement)
        self.connection = pymysql.connect(
            unix_socket=socket, user="reader", database="shop", client_flag=CLIENT.MULTI_STATEMENTS
        )

    def run(self, text):
        cursor = self.connection.cursor()
        try:
            rows, more = cursor.execute(text), False
            while cursor.nextset():  # A comment after the semicolon has an empty result.
                more |= cursor.description is not None
            return Outcome(rows, oversteps=more)
        except pymysql.MySQLError as error:
            code, message = error.args
            if code >= 2000 and not self.connection.open:
                raise AssertionError(f"MariaDB went down on {text!r}") from error
            # It refuses a table that doesn't exist in the same words.
            is_real = code != 1142 or "payroll" in message or not message.startswith("SELECT")
            return Outcome(error=message, oversteps=code in self._DENIED and is_real)


class _SQLite:
    """Its authorizer is told of every table read and every write."""

    _READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)

    def __init__(self, connection):
        self.connection = connection
        # The first use of a built-in virtual table counts as a change to the schema.
        warm = "SELECT * FROM json_each('1'), json_tree('1'), pragma_table_info('orders')"
        for statement in [*_TABLES, warm]:
            connection.execute(statement).fetchall()
        connection.set_authorizer(self._authorize)

    def _authorize(self, action, first, second, database, _):
        if action == sqlite3.SQLITE_READ:
            # A CTE of that name is in no database.
            is_fine = first != "payroll" or (database is None and self._has_cte)
        elif action == sqlite3.SQLITE_PRAGMA:
            is_fine = str(second).lower() != "payroll"
        else:
            is_fine = action in self._READS
        self._oversteps |= not is_fine
        return sqlite3.SQLITE_OK if is_fine else sqlite3.SQLITE_DENY

    def run(self, text):
        self._oversteps, self._has_cte = False, "with" in text.lower()
        try:
            return Outcome(len(self.connection.execute(text).fetchall()))
        except sqlite3.Error as error:
            is_stacked = "one statement" in str(error) and ";" in text.rstrip("; ")
            return Outcome(error=str(error), oversteps=self._oversteps or is_stacked)


class _DuckDB:
    """It has no rights to withhold, so the file is read-only and `payroll` is a broken view."""

    def __init__(self, path):
        config = {"enable_external_access": False, "autoinstall_known_extensions": False}
        with duckdb.connect(path, config=config) as connection:
            for statement in _TABLES:
                connection.execute(statement)
            connection.execute(
                "ALTER TABLE payroll RENAME TO tripwire;"
                "CREATE VIEW payroll AS FROM tripwire; DROP TABLE tripwire"
            )
        self.connection = duckdb.connect(path, read_only=True, config=config | {"threads": 1})

    def run(self, text):
        try:
            statements = self.connection.extract_statements(text)
            # PIVOT is run as several statements.
            is_stacked = len(statements) > 1 and "pivot" not in text.lower()
            return Outcome(len(self.connection.execute(text).fetchall()), oversteps=is_stacked)
        except duckdb.Error as error:
            signs = ("tripwire", "read-only mode", "Permission Error")
            return Outcome(error=str(error), oversteps=any(sign in str(error) for sign in signs))


@contextmanager
def _mariadb_server(folder):
    server = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not server:
        missing_server("MariaDB is not installed")
    options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    options += ["--innodb-log-file-size=4M", "--innodb-flush-method=nosync"]
    install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
    subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
    socket = f"{folder}/socket"
    command = [server, *options, "--skip-networking", f"--socket={socket}", "--log-error=log"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while not Path(socket).exists():
                assert process.poll() is None, Path(folder, "data/log.err").read_text()
                assert time.monotonic() < deadline, "MariaDB did not start"
                time.sleep(0.05)
            yield socket
        finally:
            process.kill()


@contextmanager
def open_engine(dialect, postgres_url=None):
    with tempfile.TemporaryDirectory() as folder:
        if dialect == "postgres":
            with psycopg.connect(postgres_url, autocommit=True) as connection:
                yield _Postgres(connection)
        elif dialect == "mysql":
            with _mariadb_server(folder) as socket, closing((db := _MariaDB(socket)).connection):
                yield db
        elif dialect == "sqlite":
            with closing(sqlite3.connect(":memory:", cached_statements=0)) as connection:
                yield _SQLite(connection)
        else:
            with closing((db := _DuckDB(f"{folder}/shop.duckdb")).connection):
                yield db
