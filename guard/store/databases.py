"""The little that differs between SQLite and PostgreSQL: connecting, locking and placeholders."""

import os
import re
import sqlite3
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from guard.common.errors import StoreError

LOCK_TIMEOUT_SECONDS = 30
MEMORY = "memory"
"""The store that ends with its process, and keeps no audit log."""

_WRITE_LOCK = int.from_bytes(b"sealgard", "big")
_SQLITE_URL = re.compile(r"sqlite:///(?P<path>[^?]+)(?:\?synchronous=(?P<sync>full|normal))?", re.I)


class Database(NamedTuple):
    connect: Callable[[], Any]
    errors: tuple[type[Exception], ...]
    begin: str
    """Starts a transaction that holds the one write lock."""
    placeholder: str = "?"
    can_reconnect: bool = True


def is_in_memory(url: str | None) -> bool:
    """Whether no other connection can reach the store."""
    return url is None or url == MEMORY or ":memory:" in url


def database_at(url: str, *, create: bool) -> Database:
    if url == MEMORY:
        raise StoreError("a store in memory can't be read from another process")
    if url.lower().startswith(("postgresql://", "postgres://")):
        return _postgresql(url)
    if not (parts := _SQLITE_URL.fullmatch(url)):
        raise StoreError(
            "a store is sqlite:///FILE, with ?synchronous=normal if you like, postgresql://... "
            "or memory"
        )
    if parts["path"] == ":memory:":
        return Database(_memory, (sqlite3.Error,), "BEGIN", can_reconnect=False)
    path = Path(parts["path"]).expanduser().absolute()
    if not create and not path.exists():
        raise StoreError(f"there is no store at {path}")
    synchronous = parts["sync"] or "full"
    errors = sqlite3.Error, OSError
    return Database(lambda: _sqlite(path, synchronous, create), errors, "BEGIN IMMEDIATE")


def _memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


def _sqlite(path: Path, synchronous: str, create: bool) -> sqlite3.Connection:
    # Closing any descriptor of a file drops the process's locks on it, so only a new one is opened.
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    if create:
        _make_private(path.resolve())
    connection = sqlite3.connect(
        path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    # SQLite doesn't wait for the lock that turns WAL on, and a new file's users race for it.
    # A reader leaves the mode alone: the file it was pointed at may be somebody else's database.
    for attempts_left in reversed(range(100 if create else 0)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.05)
    connection.execute(f"PRAGMA synchronous = {synchronous}")
    return connection


def _make_private(path: Path) -> None:
    """SQLite gives the files that it makes later the mode of the database."""
    for file in (Path(f"{path}{ending}") for ending in ("", "-wal", "-shm", "-journal")):
        with suppress(FileNotFoundError):
            if _is_open_to_others(file):
                with suppress(OSError):
                    file.chmod(file.stat().st_mode & stat.S_IRWXU)
                # Some file systems take the change and ignore it.
                if _is_open_to_others(file):
                    raise StoreError(
                        f"others can read or write {file}, and its mode can't be changed; "
                        "have its owner run chmod 600 on it, or move the store"
                    )


def _is_open_to_others(file: Path) -> bool:
    mode = file.stat().st_mode
    return os.name == "posix" and stat.S_ISREG(mode) and bool(mode & (stat.S_IRWXG | stat.S_IRWXO))


def _postgresql(url: str) -> Database:
    try:
        import psycopg
    except ImportError:
        raise StoreError("PostgreSQL needs the extra: pip install 'sealguard[postgres]'") from None

    def connect() -> Any:
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message would quote the URL, password and all.
            raise StoreError("the PostgreSQL URL can't be read") from None
        timeouts = {"connect_timeout": 10, "tcp_user_timeout": LOCK_TIMEOUT_SECONDS * 1000}
        settings: dict[str, Any] = {**timeouts, "client_encoding": "UTF8", **given}
        connection = psycopg.connect(autocommit=True, **settings)
        # A process that hangs while it holds the lock must not stop every other one.
        connection.execute(
            f"SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';"
            f" SET idle_in_transaction_session_timeout = '{2 * LOCK_TIMEOUT_SECONDS}s'"
        )
        return connection

    # At a stricter level, the snapshot would be taken before the lock is won.
    begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
    return Database(connect, (psycopg.Error,), begin, placeholder="%s")
