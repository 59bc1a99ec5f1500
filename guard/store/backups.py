"""Copies a store into a backup, and a backup into an empty database.

A backup is a SQLite file with the store's own tables, whichever database it came from.
"""

import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from msgspec import json

from guard.common.errors import StoreError
from guard.common.files import creating
from guard.common.wording import counted
from guard.store import chain, schema
from guard.store.databases import Database, Sql, Statement
from guard.store.migration import keys_of
from guard.store.rows import STORE_KEY

Progress: TypeAlias = Callable[[str, int], None]
"""Is told what is being done, and how many more of them have been."""

_PAGE = 100
SETTINGS = "SELECT name, value FROM sealguard"
_ONLY_IN_A_BACKUP = "backup_time", "backup_checksum"
_SQLITE_HEADER = b"SQLite format 3\0"


class Backup(NamedTuple):
    time: str | None
    """None for a plain copy of a SQLite store."""
    records: int
    """The seq of the last, counting those that are not yet chained."""
    settings: dict[str, str]


def back_up(database: Database, path: Path, progress: Progress) -> Backup:
    """From one snapshot, for which no decision waits. It replaces no file."""
    with creating(path) as draft, _file(draft, "rw") as copy, database.snapshot() as source:
        settings = dict(source.all(SETTINGS))
        time = settings.get("backup_time") or datetime.now(UTC).isoformat(timespec="seconds")
        copy.run("PRAGMA journal_mode = OFF")
        copy.run("BEGIN")
        checksum = _copy(source, copy, "sqlite", _version(settings), progress)
        settings |= {"backup_time": time, "backup_checksum": checksum}
        copy.run_for_each("INSERT INTO sealguard VALUES (?, ?)", settings.items())
        copy.run("COMMIT")
        return _described(copy)


def describe(path: Path) -> Backup:
    with _backup(path) as backup:
        return _described(backup)


def require_empty(database: Database, sql: Sql, backup: Backup) -> None:
    """A restore never takes the place of a store, whose later spends would be spent again."""
    if not sql.all(schema.HAS_SETTINGS[database.dialect]):
        return
    last, own = chain.head(sql.log).seq, dict(sql.all(SETTINGS))
    is_same = all(own.get(name) == backup.settings.get(name) for name in ("store_id", "salt"))
    later = f", with {counted(last - backup.records, 'record')} that the backup lacks"
    what = "this store" + later * (last > backup.records) if is_same else "another store"
    raise StoreError(f"the database holds {what}; restore into a new file or an empty database")


def restore(path: Path, database: Database, progress: Progress) -> None:
    """In one transaction, so that a restore that fails or is killed leaves no store."""
    with _backup(path) as source, database.locked(is_migration=True) as sql:
        source.run("BEGIN")
        require_empty(database, sql, backup := _described(source))
        settings, version = dict(backup.settings), _version(backup.settings)
        time, expected = (settings.pop(name, None) for name in _ONLY_IN_A_BACKUP)
        checksum = _copy(source, sql, database.dialect, version, progress)
        if expected not in (None, checksum):
            raise StoreError(f"{path} has changed since it was made, or is damaged")
        if version > 1:  # An older store is left as its own release would open it.
            sql.resume_numbers()
            _chain_pending(sql, chain.entry("restored", {}, {"backup_time": time}))
            # A gate that is still running remembers a later state, and this shuts it out.
            settings["restored"] = secrets.token_hex(16)
        sql.run_for_each("INSERT INTO sealguard VALUES (?, ?)", settings.items())


def key_state(sql: Sql, database: Database) -> str:
    """Whether the store's key is `found` or `missing`, or `none` has been needed so far."""
    settings = dict(sql.all(SETTINGS))
    query = "SELECT value FROM secrecy WHERE name = ?"
    if _version(settings) == 1 or not (noted := sql.all(query, STORE_KEY)):
        return "none"
    return "found" if keys_of(settings, database).named(noted[0][0]) else "missing"


def tables(version: int) -> dict[str, tuple[list[str], list[str]]]:
    """The columns and the key of each table that both databases have, less the settings."""
    with closing(sqlite3.connect(":memory:")) as empty:
        for statement in schema.statements("sqlite", 0, version):
            empty.execute(statement)
        found = {}
        for (name,) in empty.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            columns = empty.execute("SELECT pk, name FROM pragma_table_info(?)", [name]).fetchall()
            found[name] = [each for _, each in columns], [e for at, e in sorted(columns) if at]
        return found


def _version(settings: dict[str, str]) -> int:
    version = settings.get("schema_version", "")
    if not (version.isdecimal() and 1 <= int(version) <= len(schema.MIGRATIONS)):
        raise StoreError(f"the store has schema version {version}; upgrade Sealguard to open it")
    return int(version)


def _copy(source: Sql, target: Sql, dialect: str, version: int, progress: Progress) -> str:
    """Gives a checksum of the rows that ignores their order, which is each database's own."""
    target.run("CREATE TABLE sealguard (name TEXT PRIMARY KEY, value TEXT)")
    for statement in schema.statements(dialect, 0, version):
        target.run(statement)
    checksum = 0
    for name, (columns, key) in tables(version).items():
        insert = f"INSERT INTO {name} ({', '.join(columns)}) VALUES {{}}"
        for page in _pages(source, name, columns, key):
            for text, values in Statement(insert, page).queries():
                target.run(text, *values)
            digests = (blake2b(json.encode((name, row)), digest_size=16).digest() for row in page)
            checksum += sum(map(int.from_bytes, digests))
            progress("rows copied", len(page))
    return f"{checksum:x}"


def _pages(sql: Sql, table: str, columns: list[str], key: list[str]) -> Iterator[list[Any]]:
    select, order = f"SELECT {', '.join(columns)} FROM {table}", ", ".join(key)
    where, last = "", list[Any]()
    while page := sql.all(f"{select} {where} ORDER BY {order} LIMIT {_PAGE}", *last):
        yield page
        where = f"WHERE ({order}) > ({', '.join('?' * len(key))})"
        last = [page[-1][columns.index(each)] for each in key]


def _chain_pending(sql: Sql, last: chain.Entry) -> None:
    """A backup of PostgreSQL may hold records that were committed and had no place yet."""
    columns, key = tables(len(schema.MIGRATIONS))["pending"]
    waiting = (row[2:] for page in _pages(sql, "pending", columns, key) for row in page)
    for entry in (*(chain.Entry(*row) for row in waiting), last):
        if not (entry.once and sql.log.has_artifact(entry.once)):
            sql.log.add(record := chain.place(entry, chain.head(sql.log)))
            if entry.once:
                sql.log.add_artifact(entry.once, record.seq)
    sql.run("DELETE FROM pending")


def _described(backup: Sql) -> Backup:
    settings = dict(backup.all(SETTINGS))
    waiting = backup.all("SELECT count(*) FROM pending")[0][0] if _version(settings) > 1 else 0
    return Backup(settings.get("backup_time"), chain.head(backup.log).seq + waiting, settings)


@contextmanager
def _backup(path: Path) -> Iterator[Sql]:
    with path.open("rb") as file:
        is_database = file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    with _file(path, "ro") as backup:
        if not (is_database and backup.all(schema.HAS_SETTINGS["sqlite"])):
            raise StoreError(f"{path} is not a backup of a store; `guard store backup` makes one")
        yield backup


@contextmanager
def _file(path: Path, mode: str) -> Iterator[Sql]:
    try:
        address = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:

            def read(queries: Any) -> list[list[Any]]:
                try:
                    return [connection.execute(*query).fetchall() for query in queries]
                except sqlite3.Error as error:
                    raise StoreError(f"the backup can't be used: {error}") from None

            yield Sql(read, "")
    except sqlite3.Error as error:
        raise StoreError(f"the backup can't be opened: {error}") from None
