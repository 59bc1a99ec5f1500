"""PostgreSQL: a lock for each key, a commit in one round trip, and a sequencer for the chain.

The commit itself is the function `sealguard_commit`, in `commit_function.py`.
"""

import atexit
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from msgspec import json
from msgspec.structs import astuple

from guard.common.errors import StoreError
from guard.common.forking import PerProcess
from guard.common.lanes import Lane, needs
from guard.store import chain, databases
from guard.store.databases import (
    OTHER_STORE,
    STAMP,
    Busy,
    Changes,
    Channel,
    Conflict,
    Lost,
    Query,
    Read,
    Sql,
    Statement,
    Verdicts,
    failed,
)
from guard.store.keys import shared_key_file
from guard.store.postgres_pool import Broken, Pool, Rejected, Wire

# Release 0.1.0 takes the same lock for every write, so a migration never runs beside one.
_LOG_LOCK = int.from_bytes(b"sealgard", "big")
_CHAINED_AT_ONCE = 1000
_MIGRATION_SECONDS = 3600
_SHORTEST_HOLD_SECONDS = 5
_WAITED_TOO_LONG = "55P03", "40P01", "57014"

# At a stricter level, the snapshot would be taken before a lock is won.
_LATEST: Query = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", ()
_SNAPSHOT: Query = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", ()
_BEGIN: Query = "BEGIN", ()
_COMMIT: Query = "COMMIT", ()
_SET_NUMBER = "SELECT setval('numbers', greatest(?, nextval('numbers')))"
# The queue is often empty when it is analysed, and yet may have many dead rows.
_BY_INDEX: Query = (
    "SELECT set_config('enable_seqscan', 'off', TRUE), set_config('jit', 'off', TRUE)",
    (),
)
_UNCHAINED: list[Query] = [
    (STAMP, ()),
    ("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", ()),
    (
        "SELECT number, place, kind, ledger_digest, body_digest, once,"
        " (SELECT 1 FROM artifacts WHERE digest = once)"
        f" FROM pending ORDER BY number, place LIMIT {_CHAINED_AT_ONCE}",
        (),
    ),
]
# An entry's text stays on the server, so a large one costs the sequencer's process nothing.
_CHAIN = (
    "WITH placed (number, place, seq, hash, form) AS (VALUES {}),"
    " taken AS (DELETE FROM pending USING placed"
    "  WHERE (pending.number, pending.place) = (placed.number, placed.place)"
    "  RETURNING seq, decision_id, hash, format(form, ledger, body) AS text, once),"
    " named AS (INSERT INTO artifacts SELECT once, seq FROM taken WHERE seq > 0 AND once <> '')"
    " INSERT INTO audit SELECT seq, decision_id, hash, text, 2 FROM taken WHERE seq > 0"
)
_FORGET_COMMITS: Query = "DELETE FROM commits WHERE at < now() - interval '1 hour'", ()


class PostgreSQL:
    """A `Database` on a server."""

    dialect, is_remote = "postgresql", True

    def __init__(self, url: str) -> None:
        self._pool, self._is_closed = PerProcess(partial(Pool, url)), False
        self.key_file: Path | None = shared_key_file()
        self.stamp: str | None = None
        self._has_committed = False
        _OPEN.add(self)

    def read(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        merged, split = _merged(queries)
        return split(self._repeatable([_SNAPSHOT, *merged], patience)[1:])

    def commit(self, group: Sequence[Changes]) -> Verdicts:
        """It waits for no lock, since the whole group would have to."""
        self._has_committed = True
        try:
            with self._wire() as wire:
                return _commit(wire, self.stamp, [_LATEST, _limits(lock=0.001)], [], group)
        except StoreError as error:
            return [StoreError(str(error)) for _ in group]

    @contextmanager
    def holding(self, keys: dict[str, bool], seconds: float) -> Iterator[Channel]:
        wanted = [(key, None, 0 if keys[key] else None) for key in sorted(keys)]
        locking: Query = "SELECT sealguard_lock(?)", [json.encode(wanted).decode()]
        limits = _limits(idle=_SHORTEST_HOLD_SECONDS + 4 * seconds)
        with self._wire() as wire:
            yield _Held(wire, self.stamp, [_BEGIN, _LATEST, limits, locking])

    @contextmanager
    def locked(self, *, is_migration: bool = False) -> Iterator[Sql]:
        seconds = _MIGRATION_SECONDS if is_migration else databases.LOCK_TIMEOUT_SECONDS
        locking = f"SELECT pg_advisory_xact_lock({_LOG_LOCK})", ()
        with self._transaction([_LATEST, _limits(seconds, 60), locking], seconds) as send:
            while not is_migration and len(placing := self._placing(*send(_UNCHAINED))):
                send(list(Statement(_CHAIN, placing).queries()))
                if len(placing) < _CHAINED_AT_ONCE:
                    break
            yield Sql(send, _SET_NUMBER)

    @contextmanager
    def snapshot(self) -> Iterator[Sql]:
        with self._transaction([_SNAPSHOT], databases.LOCK_TIMEOUT_SECONDS) as send:
            yield Sql(send, _SET_NUMBER)

    def chain(self, *, wait: bool) -> bool:
        """Entries go in the order of their numbers, each drawn while its keys were locked."""
        locking = f"SELECT pg_{'' if wait else 'try_'}advisory_xact_lock({_LOG_LOCK})", ()
        opening = [
            _BEGIN,
            _LATEST,
            _limits(idle=_SHORTEST_HOLD_SECONDS),
            locking,
            _BY_INDEX,
            *_UNCHAINED,
        ]
        with self._wire() as wire:
            while True:
                answers = wire.send(opening, databases.LOCK_TIMEOUT_SECONDS if wait else 0)
                if answers[3] == [(False,)]:
                    return False
                placing = self._placing(*answers[5:])
                chaining = Statement(_CHAIN, placing).queries() if placing else ()
                wire.send([*chaining, _FORGET_COMMITS, _COMMIT], databases.LOCK_TIMEOUT_SECONDS)
                if len(placing) < _CHAINED_AT_ONCE:
                    return True

    def has_committed(self, token: str) -> bool:
        """Takes the token, and so waits for the commit if that is running, or else shuts it out."""
        claim = (
            "INSERT INTO commits VALUES (?, FALSE)"
            " ON CONFLICT (token) DO UPDATE SET at = now() RETURNING has_happened"
        )
        return bool(self._repeatable([_LATEST, (claim, [token])])[1][0][0])

    def time(self) -> float:
        return float(self.read([("SELECT extract(epoch FROM clock_timestamp())", ())])[0][0][0])

    def close(self) -> None:
        self._is_closed = True
        _OPEN.discard(self)
        self._pool().close()

    def leave(self) -> None:
        """For a process that ends without closing. Later, the pool would wait for dead threads."""
        with suppress(StoreError):
            if self._has_committed:
                self.chain(wait=False)
        self._pool().disconnect()

    def _placing(self, stamp: list[Any], last: list[Any], found: list[Any]) -> list[Sequence[Any]]:
        """The rows for `_CHAIN`. An entry that the log has already gets the seq 0."""
        if self.stamp and stamp != [(self.stamp,)]:
            raise StoreError(OTHER_STORE)
        head = chain.Link(*last[0]) if last else chain.Link(0, chain.BEFORE_THE_FIRST)
        placing, named = list[Sequence[Any]](), set[str]()
        for number, place, kind, ledger_digest, body_digest, once, is_logged in found:
            if once and (is_logged or once in named):
                placing.append((number, place, 0, "", ""))
                continue
            named.add(once)
            form = chain.Entry(kind, None, "%1$s", "%2$s", ledger_digest, body_digest)
            record = chain.place(form, head)
            head = chain.Link(record.seq, record.hash)
            placing.append((number, place, *head, record.body))
        return placing

    def _repeatable(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        """For what may be done twice. An idle connection may have been cut without a word."""
        with suppress(Broken), self._wire() as wire:
            return wire.send(queries, patience)
        with self._wire() as wire:
            return wire.send(queries, patience)

    @contextmanager
    def _transaction(self, opening: list[Query], patience: float) -> Iterator[Read]:
        with self._wire() as wire:
            wire.send([_BEGIN, *opening], patience)
            yield partial(wire.send, patience=patience)
            wire.send([_COMMIT], patience)

    @contextmanager
    def _wire(self) -> Iterator[Wire]:
        needs(Lane.THREAD)
        if self._is_closed:
            raise StoreError("the store is closed")
        with self._pool().wire() as wire:
            yield wire


_OPEN = WeakSet[PostgreSQL]()


@atexit.register
def _leave_all() -> None:
    for database in list(_OPEN):
        database.leave()


class _Held:
    """A transaction that takes its locks along with its first read."""

    def __init__(self, wire: Wire, stamp: str | None, opening: list[Query]) -> None:
        self._wire, self._stamp, self._opening = wire, stamp, opening

    def read(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        opening, self._opening = self._opening, []
        patience = databases.LOCK_TIMEOUT_SECONDS if opening else 0
        merged, split = _merged(queries)
        try:
            return split(self._wire.send([*opening, *merged], patience)[len(opening) :])
        except (Broken, Rejected) as error:
            if isinstance(error, Broken) or error.sqlstate in _WAITED_TOO_LONG:
                raise Conflict from error
            raise

    def commit(self, group: Sequence[Changes]) -> Verdicts:
        """A further lock is out of order, so a long wait for it could be a deadlock."""
        before = [*self._opening, _limits(lock=0.2)]
        return _commit(self._wire, self._stamp, before, [_COMMIT], group)


def _merged(
    queries: Sequence[Query],
) -> tuple[list[Query], Callable[[list[list[Any]]], list[list[Any]]]]:
    """Makes one query of all with the same SQL, since planning is most of what each one costs.

    The function that comes with them gives each of the original queries its rows.
    """
    places = defaultdict[str, list[int]](list)
    for at, (sql, _) in enumerate(queries):
        places[sql].append(at)
    merged: list[Query] = []
    for sql, same in places.items():
        if len(same) == 1:
            merged.append(queries[same[0]])
            continue
        width = sql.count("?")
        inner = sql.replace("?", "{}").format(*(f"given.column{n + 2}" for n in range(width)))
        given = ", ".join([f"(?{', ?' * width})"] * len(same))
        # OFFSET keeps the planner from mixing the two, so the rows of each stay in their order.
        outer = (
            f"SELECT given.column1, it.* FROM (VALUES {given}) given, LATERAL ({inner} OFFSET 0) it"
        )
        merged.append((outer, [value for at in same for value in (at, *queries[at][1])]))

    def split(found: list[list[Any]]) -> list[list[Any]]:
        answers: list[list[Any]] = [[] for _ in queries]
        for same, rows in zip(places.values(), found, strict=True):
            if len(same) == 1:
                answers[same[0]] = rows
            for row in rows if len(same) > 1 else ():
                answers[row[0]].append(row[1:])
        return answers

    return merged, split


def _limits(lock: float | None = None, idle: float = 60) -> Query:
    """How long to wait for a lock, and how long a process that hangs may keep its own."""
    setting = (
        "SELECT set_config('lock_timeout', ?, TRUE),"
        " set_config('idle_in_transaction_session_timeout', ?, TRUE)"
    )
    seconds = lock or databases.LOCK_TIMEOUT_SECONDS, idle
    return setting, [str(round(1000 * each)) for each in seconds]


def _commit(
    wire: Wire, stamp: str | None, before: list[Query], after: list[Query], group: Sequence[Changes]
) -> Verdicts:
    verdicts, members, text = (
        dict[int, Any](),
        dict[int, Any](),
        partial(wire.text, is_numbered=True),
    )
    for at, changes in enumerate(group):
        if changes.is_stale():
            verdicts[at] = Conflict()
            continue
        try:
            members[at] = _member(changes, text)
        except (StoreError, ValueError) as error:
            verdicts[at] = StoreError(str(error))
    call = (
        "SELECT * FROM sealguard_commit(?, ?)",
        [stamp, json.encode([*members.values()]).decode()],
    )
    try:
        answers = wire.send([*before, call, *after])[len(before)]
        verdicts |= {at: _verdict(*answer) for at, answer in zip(members, answers, strict=True)}
    except Broken as error:
        verdicts |= {at: Lost(str(error)) for at in members}
    except Rejected as error:
        verdicts |= {at: _verdict(error.sqlstate, error.detail) for at in members}
    return [verdicts[at] for at in range(len(group))]


def _member(changes: Changes, text: Callable[[Query], bytes]) -> dict[str, Any]:
    read, written = changes.read, changes.written
    return {
        "token": changes.token,
        "keys": [(k, read.get(k), 1 if k in written else None) for k in sorted({*read, *written})],
        "statements": [text(each).decode() for it in changes.statements for each in it.queries()],
        "entries": [astuple(entry)[:7] for entry in changes.entries],
    }


def _verdict(sqlstate: str | None, detail: str) -> StoreError | None:
    if sqlstate is None:
        return None
    if sqlstate == "SG001":
        return Conflict(detail.split())
    return Busy() if sqlstate in _WAITED_TOO_LONG else StoreError(failed(detail))
