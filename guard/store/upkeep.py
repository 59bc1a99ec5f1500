"""What `guard store status` reports, and what `guard store prune` removes."""

from datetime import UTC, datetime
from itertools import islice
from typing import Any

from guard.common.errors import StoreError
from guard.store import chain, rows
from guard.store.audit_table import Record
from guard.store.backups import SETTINGS, Progress, key_state, tables
from guard.store.databases import Database, Sql
from guard.store.erasing import pause
from guard.store.sql import SqlStore
from worldstate_providers.exact import dumps, reload

_PAGE = 200
_NAMED = tuple(f'{{"kind":"{kind}",' for kind in chain.LISTED_KINDS)
_SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}
_UNNEEDED_CALLS = f"""
    SELECT calls.seq FROM calls
    LEFT JOIN sessions ON sessions.uid = calls.session
    LEFT JOIN labels ON labels.seq = calls.seq
    LEFT JOIN call_ids ON call_ids.decision_id = calls.id
    WHERE calls.seq > ? AND calls.seq < (SELECT max(seq) FROM calls)
    AND calls.status IN ('failed', 'released')
    AND sessions.uid IS NULL AND labels.seq IS NULL AND call_ids.digest IS NULL
    AND NOT EXISTS (SELECT 1 FROM audit WHERE audit.decision_id = calls.id)
    ORDER BY calls.seq LIMIT {50 * _PAGE}
"""


def status(database: Database) -> dict[str, Any]:
    with database.snapshot() as sql:
        settings = dict(sql.all(SETTINGS))
        version, archive = int(settings["schema_version"]), sql.log.archive()
        names = sorted(tables(version))
        return {
            "database": database.dialect,
            "schema_version": version,
            "bytes": int(sql.all(_SIZE[database.dialect])[0][0]),
            "key": key_state(sql, database),
            "backup_time": settings.get("backup_time"),
            "archived_up_to": archive.seq if archive else 0,
            "last_seq": chain.head(sql.log).seq,
            "calls": dict(sql.all("SELECT status, count(*) FROM calls GROUP BY 1 ORDER BY 1")),
            "rows": {name: sql.all(f"SELECT count(*) FROM {name}")[0][0] for name in names},
        }


def require_prunable(store: SqlStore) -> None:
    settings = dict(store.read(SETTINGS))
    if "backup_time" in settings:
        raise StoreError("this is a backup, which must stay as it was made")
    if settings["schema_version"] == "1":
        raise StoreError("the store is of an older release; start a gate on it to migrate it")


def mark_archived(store: SqlStore, since: int, last: chain.Link) -> bool:
    """Logs that the records after `since` are in an archive, unless the log has changed."""
    with store.locked() as sql:
        log = sql.log
        is_there = [each.hash for each in log.at(last.seq)] == [last.hash]
        if not is_there or since != (earlier.seq if (earlier := log.archive()) else 0):
            return False
        archive = {**last._asdict(), "log": log.first_hash()}
        log.add(chain.place(chain.entry("archived", {"archive": archive}, {}), chain.head(log)))
        sql.run("DELETE FROM sealguard WHERE name = 'archived'")
        sql.run("INSERT INTO sealguard VALUES ('archived', ?)", dumps(archive))
    return True


def remove_archived(store: SqlStore, progress: Progress) -> int:
    """A page at a time, so that no decision waits for long. Gives the number of calls removed.

    Policies, programs and outlines stay, since later records name them.
    """
    stale = rows.microseconds(datetime.now(UTC) - rows.NOTIFICATION_LIFETIME)
    with store.locked() as sql:
        sql.run("DELETE FROM notifications WHERE created < ?", stale)
    if not (archive := store.log.archive()):
        return 0
    records = store.log.between(0, archive.seq)
    while page := list(islice(records, _PAGE)):
        gone = [each for each in page if not chain.is_artifact(each)]
        with store.locked() as sql:
            # With its name still there, a result could never be logged again.
            sql.run_for_each("DELETE FROM artifacts WHERE digest = ?", _names(gone))
            for table in ("audit", "indexed_decisions", "indexed_pots"):
                _remove(sql, table, [each.seq for each in gone])
        progress("records removed", len(gone))
        pause()
    removed = after = 0
    while found := [seq for (seq,) in store.read(_UNNEEDED_CALLS, after)]:
        for start in range(0, len(found), _PAGE):
            with store.locked() as sql:
                _remove(sql, "calls", found[start : start + _PAGE])
            pause()
        removed, after = removed + len(found), found[-1]
        progress("calls removed", len(found))
    return removed


def _names(records: list[Record]) -> list[list[str]]:
    found = (reload(e.body) for e in records if e.body.startswith((*_NAMED, chain.ERASED)))
    return [[each["ledger"]["digest"]] for each in found if each["kind"] in chain.LISTED_KINDS]


def _remove(sql: Sql, table: str, seqs: list[int]) -> None:
    if seqs:
        sql.run(f"DELETE FROM {table} WHERE seq IN ({', '.join('?' * len(seqs))})", *seqs)
