"""The SQL of an erasure. Each step is short, so that no decision waits for long."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from guard.common.errors import StoreError
from guard.store import chain, databases, rows, statements
from guard.store.sql import SqlStore
from guard.store.sqlite import connect
from worldstate_providers.exact import dumps, reload

MOST_REBUILT_BYTES = 64 * 1024 * 1024
"""Rebuilding a file holds its lock, so beside a gate it is done only if it takes about a second."""

_CALLS_AT_ONCE = 50
_PAGES_AT_ONCE = 500
# SQLite's other writers poll for its lock, and would never find it free.
_PAUSE_SECONDS = 0.02


def pause() -> None:
    time.sleep(_PAUSE_SECONDS)


def calls(store: SqlStore) -> Iterator[list[rows.StoredCall]]:
    query = f"{statements.select(rows.CALLS, whole=True)} WHERE seq > ? ORDER BY seq LIMIT ?"
    after = 0
    while found := store.read(query, after, _CALLS_AT_ONCE):
        yield (page := [statements.row_of(rows.CALLS, each) for each in found])
        after = page[-1].seq


def forget_passed(store: SqlStore, seqs: Sequence[int]) -> None:
    with store.locked() as sql:
        query = "UPDATE calls SET passed = ? WHERE seq = ? AND passed IS NOT NULL"
        sql.run_for_each(query, ((rows.ERASED_LINE, seq) for seq in seqs))


def replace_records(store: SqlStore, stubs: Sequence[tuple[Mapping[str, Any], str]]) -> None:
    """Puts each stub in its record's place, and logs that. A stub comes with the record's hash."""
    seqs = sorted(stub["seq"] for stub, _ in stubs)
    with store.locked() as sql:
        head = chain.head(sql.log)
        marked = [({"erased": head.seq + 1, **stub}, hash) for stub, hash in stubs]
        sql.run_for_each(
            "UPDATE audit SET body = ? WHERE seq = ? AND hash = ? AND body NOT LIKE ?",
            ((dumps(stub), stub["seq"], hash, f"{chain.ERASED}%") for stub, hash in marked),
        )
        for table in ("indexed_decisions", "indexed_pots") if seqs else ():
            sql.run(f"DELETE FROM {table} WHERE seq IN ({statements.marks(seqs)})", *seqs)
        ledger: dict[str, Any] = {"erased_records": seqs}
        # The hash of a version 1 record no longer covers anything, so this record must.
        if old := [{**stub, "hash": hash} for stub, hash in marked if stub["v"] == 1]:
            ledger["stubs"] = {str(each["seq"]): chain.digest_of(each) for each in old}
        sql.log.add(chain.place(chain.entry("erasure", ledger, {}), head))


def forget_pots(store: SqlStore, is_due: Callable[[Any], bool]) -> None:
    """The console's names for pots, each of which is asked about by its `per`."""
    found = store.read("SELECT digest, body FROM indexed_pots")
    due = [[digest] for digest, body in found if is_due(reload(body)["pot"].get("per"))]
    with store.locked() as sql:
        sql.run_for_each("DELETE FROM indexed_pots WHERE digest = ?", due)


def wipe_file(store: SqlStore) -> bool | None:
    """Closes a SQLite store, and wipes its free space and log. Says whether it rebuilt the file.

    Only that removes the scraps that SQLite leaves in a page when it moves rows out of it.
    """
    with store.reading() as reader:
        if reader.is_remote:
            return None
    path = Path(store.read("SELECT file FROM pragma_database_list WHERE name = 'main'")[0][0])
    store.close()
    try:
        with closing(connect(path, "full", create=False)) as connection:
            [(size, pages)] = connection.execute(
                "SELECT * FROM pragma_page_size, pragma_page_count"
            )
            if is_rebuilt := size * pages <= MOST_REBUILT_BYTES or _is_alone(connection):
                connection.execute("VACUUM")
            else:
                _overwrite_free_pages(connection, size)
            _empty_the_log(connection)
    except sqlite3.Error as error:
        raise StoreError(databases.failed(error)) from error
    return bool(is_rebuilt)


def _is_alone(connection: sqlite3.Connection) -> bool:
    """Every open connection to a file with a write-ahead log holds a shared lock on it."""
    connection.executescript("PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE")
    try:
        connection.executescript("BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.OperationalError:
        return False
    finally:
        patience = databases.LOCK_TIMEOUT_SECONDS * 1000
        connection.executescript(f"PRAGMA locking_mode = NORMAL; PRAGMA busy_timeout = {patience}")
    return True


def _overwrite_free_pages(connection: sqlite3.Connection, page_size: int) -> None:
    """A gate zeroes what it frees, but another program or an older release may not have."""
    connection.execute("CREATE TABLE IF NOT EXISTS zeros (bytes BLOB)")
    while free := connection.execute("PRAGMA freelist_count").fetchone()[0]:
        pause()  # Not before counting, or a busy gate would always have freed some more.
        size = min(free + _PAGES_AT_ONCE // 10, _PAGES_AT_ONCE) * page_size
        connection.execute("INSERT INTO zeros VALUES (zeroblob(?))", [size])
    while connection.execute(
        "DELETE FROM zeros WHERE rowid = (SELECT max(rowid) FROM zeros)"
    ).rowcount:
        pause()
    connection.execute("DROP TABLE zeros")


def _empty_the_log(connection: sqlite3.Connection) -> None:
    """Writers wait while this waits for readers, so it tries briefly and often."""
    connection.execute("PRAGMA busy_timeout = 50")
    deadline = time.monotonic() + databases.LOCK_TIMEOUT_SECONDS
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise StoreError(
                "the data is erased, but a long reader, such as a backup, keeps copies of it in the"
                " -wal file; run this again when it has finished"
            )
        pause()
