"""The store in memory, which ends with its process and keeps no audit log."""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count, islice
from typing import NoReturn

from msgspec import Struct
from msgspec.structs import replace

from guard.common.errors import StoreError
from guard.store import rows
from guard.store.databases import LOCK_TIMEOUT_SECONDS
from guard.store.memory_table import NEVER, Journal, Places, Table
from guard.store.protocol import Transaction
from worldstate_providers.exact import Data, reload

_BY_EXPIRY = None
"""The group of all the rows in a table that expire."""
_NO_LOG = "a store in memory keeps no audit log"


class _Call(Struct, frozen=True):
    call: rows.StoredCall
    request: rows.StoredRequest
    result: str = "null"
    """As JSON, which takes a fraction of the room that its objects would."""
    receipt: rows.Receipt | None = None


class _Passed(Struct):
    """What a call handed to its tool, which is made searchable when it is first searched."""

    call: rows.StoredCall
    source: Callable[[], str] | str

    def searchable(self) -> str:
        if not isinstance(self.source, str):
            self.source = self.source()
        return self.source


def _expiring(expires: int | None) -> Places:
    return () if expires is None else ((_BY_EXPIRY, expires),)


def _approval_places(row: rows.ApprovalRow) -> Places:
    rank = NEVER if row.expires is None else row.expires
    groups = _BY_EXPIRY, row.queue, (row.status, row.queue), (row.status, row.binding)
    return [(group, rank) for group in groups]


class _Tables:
    """A function beside a table says which groups each of its rows is found in."""

    def __init__(self) -> None:
        self.journal: Journal = []
        journal = self.journal
        self.uids = Table[str, str](journal)
        self.sessions = Table[str, rows.SessionRow](journal, lambda row: _expiring(row.expires))
        self.goals = Table[str, list[str]](journal)
        self.revoked = Table[str, bool](journal)
        self.labels = Table[tuple[str, str, int], tuple[str, str, int, int | None]](
            journal, lambda row: ((row[0], row[2]), (row[:2], row[2]), *_expiring(row[3]))
        )
        self.returned = Table[str, Table[str, rows.Returned]](journal)
        self.unread_results = Table[
            int, tuple[str, int, Callable[[], Mapping[str, rows.Returned]]]
        ](journal, lambda row: (row[:2],))
        self.passed = Table[int, _Passed](journal, lambda row: ((row.call.session, row.call.seq),))
        self.seqs = Table[str, int](journal)
        self.calls = Table[int, _Call](journal, lambda row: ((row.call.tool, row.call.seq),))
        self.call_ids = Table[str, rows.CallId](journal, lambda row: _expiring(row.expires))
        self.history_indexes = Table[str, tuple[rows.HistoryIndex, ...]](journal)
        self.history = Table[tuple[str, int], tuple[str, int]](journal, lambda entry: (entry,))
        self.pots = Table[str, rows.Pot](journal)
        self.spends = Table[int, tuple[rows.Spend, ...]](
            journal, lambda spends: [(each.pot, each.moment) for each in spends]
        )
        self.budget_uses = Table[str, bool](journal)
        self.approvals = Table[str, rows.ApprovalRow](journal, _approval_places)
        self.policy_events = Table[int, tuple[str, int, str]](journal, lambda row: (row[:2],))
        self.policy_texts = Table[str, str](journal)
        self.sign_ins = Table[str, rows.SignIn](journal, lambda row: _expiring(row.expires))
        self.clock = Table[None, int](journal)

    def undo(self) -> None:
        for table, key, row in self.journal[::-1]:
            table.put(key, row)
        self.journal.clear()


class MemoryStore:
    """A `Store` in dicts, behind one lock."""

    is_durable = False

    def __init__(self) -> None:
        self.tables, self.salt, self.serials = _Tables(), secrets.token_bytes(32), count(1)
        self._lock, self._process = threading.Lock(), os.getpid()
        self._last_written, self._is_closed = 0, False

    @property
    def log(self) -> NoReturn:
        raise StoreError(_NO_LOG)

    def transaction(self) -> "MemoryTransaction":
        return MemoryTransaction(self)

    reading = transaction

    def is_unchanged_since(self, mark: int) -> bool:
        return self._last_written <= mark and not self._is_closed

    def close(self) -> None:
        self._is_closed = True

    def begin(self) -> int:
        """Takes the lock, and gives the transaction its mark."""
        if self._process != os.getpid():
            # A thread of the parent may have been halfway through a transaction.
            self._process, self._lock = os.getpid(), threading.Lock()
            self.tables.undo()
        if self._is_closed:
            raise StoreError("the store is closed")
        if not self._lock.acquire(timeout=2 * LOCK_TIMEOUT_SECONDS):
            raise StoreError("the store is busy")
        return next(self.serials)

    def end(self, mark: int, *, commit: bool) -> None:
        try:
            if not commit:
                self.tables.undo()
            elif self.tables.journal:
                self._last_written = mark
                self.tables.journal.clear()
        finally:
            self._lock.release()


class MemoryTransaction(Transaction):
    """A `Transaction` that changes the tables at once, and undoes that if its block raises."""

    def __init__(self, store: MemoryStore) -> None:
        self._store, self._tables, self.salt, self.mark = store, store.tables, store.salt, 0

    def __enter__(self) -> "MemoryTransaction":
        self.mark = self._store.begin()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._store.end(self.mark, commit=error is None)

    @property
    def log(self) -> NoReturn:
        raise StoreError(_NO_LOG)

    def session(self, id: str) -> rows.SessionRow | None:
        return self._tables.sessions.get(self._tables.uids.get(id, ""))

    def session_by_uid(self, uid: str) -> rows.SessionRow | None:
        return self._tables.sessions.get(uid)

    def add_session(self, session: rows.SessionRow, goal: list[str]) -> None:
        self._tables.uids.put(session.id, session.uid)
        self._tables.sessions.put(session.uid, session)
        self.set_goal(session.uid, goal)

    def prolong_session(self, uid: str, expires: int) -> None:
        sessions = self._tables.sessions
        sessions.put(uid, replace(sessions.rows[uid], expires=expires))

    def expired_sessions(self, now: int, most: int) -> list[rows.SessionRow]:
        return list(islice(self._tables.sessions.find(_BY_EXPIRY, end=now + 1), most))

    def count_open_sessions(self, now: int) -> int:
        return self._tables.sessions.count(_BY_EXPIRY, now + 1)

    def open_sessions(self, now: int, most: int) -> list[rows.SessionRow]:
        uids = islice(self._tables.sessions.keys(_BY_EXPIRY, now + 1, reverse=True), most)
        return [self._tables.sessions.rows[uid] for uid in uids]

    def remove_session(self, uid: str) -> None:
        tables = self._tables
        tables.uids.put(tables.sessions.rows[uid].id, None)
        for by_uid in (tables.sessions, tables.goals, tables.returned):
            by_uid.put(uid, None)
        for grouped in (tables.labels, tables.unread_results, tables.approvals, tables.passed):
            grouped.remove(uid)

    def goal(self, uid: str) -> list[str]:
        return list(self._tables.goals.get(uid, ()))

    def set_goal(self, uid: str, goal: list[str]) -> None:
        self._tables.goals.put(uid, goal)

    def is_revoked(self, seal_id: str) -> bool:
        return seal_id in self._tables.revoked.rows

    def revoke(self, seal_id: str) -> None:
        self._tables.revoked.put(seal_id, True)

    def labels(self, holder: str) -> set[str]:
        return {label for _, label, _ in self._tables.labels.keys(holder)}

    def add_label(self, holder: str, label: str, seq: int, expires: int | None) -> None:
        self._tables.labels.put((holder, label, seq), (holder, label, seq, expires))

    def remove_expired_labels(self, now: int) -> None:
        self._tables.labels.remove(_BY_EXPIRY, now + 1)

    def first_labelled(self, holder: str, label: str, less_call: int) -> tuple[str, str] | None:
        for *_, seq in self._tables.labels.keys((holder, label)):
            if seq != less_call:
                call = self._tables.calls.rows[seq].call
                return call.id, call.tool
        return None

    def _returned(self, uid: str) -> Table[str, rows.Returned]:
        """A session's returned values, with those of the results that nobody had asked about."""
        tables = self._tables
        if (known := tables.returned.get(uid)) is None:
            tables.returned.put(uid, known := Table(tables.journal))
        for _, _, values in tables.unread_results.find(uid):
            for digest, returned in values().items():
                if digest not in known.rows:
                    known.put(digest, returned)
        tables.unread_results.remove(uid)
        return known

    def returned(self, uid: str, digest: str) -> rows.Returned | None:
        return self._returned(uid).get(digest)

    def set_returned(self, uid: str, digest: str, returned: rows.Returned) -> None:
        self._returned(uid).put(digest, returned)

    def add_returned(self, uid: str, values: Callable[[], Mapping[str, rows.Returned]]) -> None:
        serial = next(self._store.serials)
        self._tables.unread_results.put(serial, (uid, serial, values))

    def _passed(self, uid: str, last: int) -> Iterator[rows.Passed]:
        for each in self._tables.passed.find(uid, end=last + 1):
            yield rows.Passed(each.searchable(), each.call.body["args"])

    def passed_size(self, uid: str, last: int) -> int:
        return sum(len(each.searchable) for each in self._passed(uid, last))

    def has_passed_all(self, uid: str, last: int, parts: Sequence[str]) -> bool:
        return any(all(part in text for part in parts) for text, _ in self._passed(uid, last))

    def passed_any(self, uid: str, last: int, parts: Sequence[str], most: int) -> list[rows.Passed]:
        calls = self._passed(uid, last)
        return list(islice((e for e in calls if any(part in e.searchable for part in parts)), most))

    def call(self, id: str) -> rows.StoredCall | None:
        seq = self._tables.seqs.get(id)
        return self._tables.calls.rows[seq].call if seq else None

    def latest_call(self) -> int:
        return len(self._tables.calls.rows)

    def add_call(
        self, call: rows.StoredCall, request: rows.StoredRequest, passed: Callable[[], str] | None
    ) -> None:
        self._tables.seqs.put(call.id, call.seq)
        self._tables.calls.put(call.seq, _Call(call, request))
        if passed:
            self._tables.passed.put(call.seq, _Passed(call, passed))

    def count_calls(self, uid: str) -> int:
        return self._tables.passed.count(uid)

    def set_body(self, seq: int, body: rows.CallBody) -> None:
        row = self._tables.calls.rows[seq]
        self._tables.calls.change(seq, replace(row, call=replace(row.call, body=body)))

    def set_status(self, seq: int, status: str) -> None:
        row = self._tables.calls.rows[seq]
        self._tables.calls.change(seq, replace(row, call=replace(row.call, status=status)))

    def request(self, seq: int) -> rows.StoredRequest:
        return self._tables.calls.rows[seq].request

    def receipt(self, seq: int) -> rows.Receipt | None:
        return self._tables.calls.rows[seq].receipt

    def set_result(self, seq: int, result_json: str, receipt: rows.Receipt) -> None:
        calls = self._tables.calls
        calls.change(seq, replace(calls.rows[seq], result=result_json, receipt=receipt))

    def call_id(self, digest: str) -> rows.CallId | None:
        return self._tables.call_ids.get(digest)

    def set_call_id(self, digest: str, call_id: rows.CallId) -> None:
        self._tables.call_ids.put(digest, call_id)

    def remove_expired_call_ids(self, now: int, most: int) -> None:
        self._tables.call_ids.remove(_BY_EXPIRY, now + 1, most)

    def calls_to(self, tool: str, after: int, most: int) -> list[rows.StoredCall]:
        return [row.call for row in islice(self._tables.calls.find(tool, after + 1), most)]

    def history_indexes(self, tool: str) -> Sequence[rows.HistoryIndex]:
        return self._tables.history_indexes.get(tool, ())

    def add_history_index(self, tool: str, index: rows.HistoryIndex) -> None:
        self._tables.history_indexes.put(tool, (*self.history_indexes(tool), index))

    def add_history(self, entries: Iterable[tuple[str, int]]) -> None:
        for entry in entries:
            self._tables.history.put(entry, entry)

    def remove_history(self, entries: Iterable[tuple[str, int]]) -> None:
        for entry in entries:
            self._tables.history.put(entry, None)

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[tuple[rows.StoredCall, Data]]:
        calls, entries = self._tables.calls.rows, self._tables.history.keys(digest)
        found = (calls[seq] for _, seq in entries if seq != less_call)
        wanted = islice((row for row in found if row.call.status in statuses), most)
        return [(row.call, reload(row.result) if results else None) for row in wanted]

    def pot(self, key: str) -> rows.Pot | None:
        return self._tables.pots.get(key)

    def set_pot(self, key: str, pot: rows.Pot) -> None:
        self._tables.pots.put(key, pot)

    def spends_of(self, seq: int) -> list[rows.Spend]:
        return list(self._tables.spends.get(seq, ()))

    def add_spend(self, spend: rows.Spend) -> None:
        self._tables.spends.put(spend.seq, (*self.spends_of(spend.seq), spend))

    def remove_spends(self, seq: int) -> None:
        self._tables.spends.put(seq, None)

    def budget_uses(self) -> list[str]:
        return list(self._tables.budget_uses.rows)

    def add_budget_use(self, use: str) -> None:
        if use not in self._tables.budget_uses.rows:
            self._tables.budget_uses.put(use, True)

    def amounts_between(self, key: str, start: int, end: int) -> list[Decimal]:
        calls = self._tables.spends.find(key, start, end)
        return [spend.amount for spends in calls for spend in spends if spend.pot == key]

    def approval(self, id: str) -> rows.ApprovalRow | None:
        return self._tables.approvals.get(id)

    def approvals(self) -> list[rows.ApprovalRow]:
        return list(self._tables.approvals.rows.values())

    def pending_approvals(self, binding: str, now: int) -> list[rows.ApprovalRow]:
        return list(self._tables.approvals.find(("pending", binding), now + 1))

    def count_pending_approvals(self, queue: str, now: int) -> int:
        return self._tables.approvals.count(("pending", queue), now + 1)

    def set_approval(self, approval: rows.ApprovalRow) -> None:
        self._tables.approvals.put(approval.id, approval)

    def remove_expired_approvals(self, now: int) -> None:
        self._tables.approvals.remove(_BY_EXPIRY, now + 1)

    def granted_approvals(self, queue: str) -> list[rows.ApprovalRow]:
        find = self._tables.approvals.find
        return [*find(("granted", queue)), *find(("standing", queue))]

    def policy_events(self, policy: str, before: int, most: int) -> list[str]:
        events = self._tables.policy_events
        seqs = islice(events.keys(policy, end=before, reverse=True), most)
        return [events.rows[seq][2] for seq in seqs]

    def latest_policy_event(self) -> int:
        return len(self._tables.policy_events.rows)

    def add_policy_event(self, seq: int, policy: str, event: str) -> None:
        self._tables.policy_events.put(seq, (policy, seq, event))

    def policy_text(self, revision: str) -> str:
        return self._tables.policy_texts.rows[revision]

    def add_policy_text(self, revision: str, text: str) -> None:
        self._tables.policy_texts.put(revision, text)

    def sign_in(self, digest: str) -> rows.SignIn | None:
        return self._tables.sign_ins.get(digest)

    def add_sign_in(self, digest: str, sign_in: rows.SignIn) -> None:
        self._tables.sign_ins.put(digest, sign_in)

    def remove_sign_in(self, digest: str) -> None:
        self._tables.sign_ins.put(digest, None)

    def remove_expired_sign_ins(self, now: int) -> None:
        self._tables.sign_ins.remove(_BY_EXPIRY, now + 1)

    def clock(self) -> int:
        return self._tables.clock.get(None, 0)

    def advance_clock(self, second: int) -> None:
        self._tables.clock.put(None, max(second, self.clock()))
