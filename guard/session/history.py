"""Answers what conditions ask about earlier calls, from the indexes of each of a tool's names."""

from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from msgspec.structs import replace

from guard.common.errors import LimitError
from guard.common.lanes import Lane, needs
from guard.conditions.session_syntax import BY
from guard.conditions.values import identity
from guard.engine.lookups import (
    FAILED,
    UNFILED,
    CallCount,
    Count,
    EarlierCalls,
    HistoryOptions,
    HistoryQuery,
)
from guard.policy.model import Policy
from guard.session.dates import FAR, is_ahead
from guard.session.history_index import ERASED, Index, build, index_name
from guard.session.renames import names_of, spellings_of
from guard.session.timeline import Bounds, Timeline
from guard.store import Transaction, Unprepared, rows
from guard.store.rows import HistoryEntry, StoredCall
from worldstate_providers.exact import reload
from worldstate_providers.spelling import plain

_QUICKLY_LISTED = 50

_Found: TypeAlias = tuple[HistoryEntry, bool]
"""An entry, and whether its shelf `is_sure`."""


class _Shelf(NamedTuple):
    """The calls under one history key."""

    key: str
    is_sure: bool
    """Whether they were surely made to the tool that was asked about."""
    calls: int
    open: int
    is_erased: bool
    """Whether they were erased before they could be filed, so that any of them may match."""
    failed: int

    def states(self, options: HistoryOptions) -> list[int]:
        """The values of `open` under which it has a call that may be meant."""
        return [0] * (self.calls > self.open) + [1] * (self.open > 0 and not options.succeeded)


class History:
    """The allowed calls as one call sees them, which leaves out `own`, its earlier allow.

    `now` is the gate's time, unless the call has brought its own.
    """

    def __init__(
        self,
        transaction: Transaction,
        policy: Policy,
        uid: str | None,
        own: StoredCall | None,
        now: datetime | None,
        own_values: dict[Index, set[Any]],
    ) -> None:
        self._own_values = own_values
        """What `own` is filed under. It is kept between lookups, since a list has many."""
        self._transaction, self._policy, self._uid = transaction, policy, uid
        self._own, self._own_seq, self._now = own, own.seq if own else 0, now
        self._far = rows.microseconds(now) + FAR // timedelta.resolution if now else None
        self._known_bounds: dict[HistoryOptions, Bounds] = {}

    def count(self, query: CallCount, *, is_redacted: bool) -> Count:
        shelves, erased = self._split(query, is_redacted)
        calls, still_open = sum(e.calls for e in shelves), sum(e.open for e in shelves)
        count = (calls - still_open, 0) if query.options.succeeded else (calls, still_open)
        if query.options.latest == "finished":
            return self._with_last_finished(count, shelves, erased)
        last: list[_Found] = []
        if query.options.latest:
            last = self._last_begun(shelves)
            last = [each for each in last if self._admits(each[0], query.options)]
        # Where reads are round trips, this one should not have to wait for the count.
        elif not query.options.timed and (calls or self._transaction.is_remote):
            last = self._end(shelves, query.options, -1)
        latest = last[0][0].id if last else None
        return (*count, latest, UNFILED) if erased else (*count, latest)

    def listed(self, query: EarlierCalls, most: int, *, is_redacted: bool) -> list[dict[str, Any]]:
        """The calls as conditions see them, oldest first."""
        if query.options.latest:
            return self._last(query, most, list(self._shelves(query, is_redacted)))
        (shelves, erased), options = self._split(query, is_redacted), query.options
        size = sum(each.calls - each.open * options.succeeded for each in shelves)
        _require_few(min(size, abs(options.take) or size), most, query)
        if options.take or options.timed:
            found = self._calls(self._end(shelves, options, options.take), options)
        else:
            statuses = ("succeeded",) if options.succeeded else ("succeeded", "started", "unknown")
            list_under = partial(self._transaction.history, results=options.results)
            found = []
            for key, is_sure, *_ in shelves:
                found += ((e, is_sure) for e in list_under(key, statuses, self._own_seq, most))
            found.sort(key=lambda each: each[0].seq)
        if erased and len(found) == -options.take > 0:  # Older ones can't be among the last few.
            erased *= self._end(erased, options, -1)[0][0].seq > found[0][0].seq
        return [self._item(call, query, sure) for call, sure in found] + [UNFILED] * bool(erased)

    def _split(
        self, query: HistoryQuery[Any], is_redacted: bool
    ) -> tuple[list[_Shelf], list[_Shelf]]:
        """The shelves of the calls that match, and those that have erased calls."""
        shelves, succeeded = list(self._shelves(query, is_redacted)), query.options.succeeded
        if query.options.timed and self._bounds(query.options) != Bounds():
            shelves = [self._narrowed(each, query.options) for each in shelves]
        erased = [each for each in shelves if each.is_erased and each.calls > each.open * succeeded]
        return [each for each in shelves if not each.is_erased], erased

    def _shelves(self, query: HistoryQuery[Any], is_redacted: bool) -> Iterator[_Shelf]:
        transaction, options, own = self._transaction, query.options, self._own
        keys = query.keys if options.by is None else {**query.keys, BY: options.by}
        wanted, only_sure = Index.of(options, keys), options.succeeded or options.exact == "call"
        values = {
            name: transaction.digest(keys[name] if wanted.is_exact else plain(keys[name]))
            for name in wanted.names
        }
        choices = [values]
        if options.by is not None and not only_sure:  # A call with no user may be anybody's.
            choices.append({**values, BY: transaction.digest(None)})
        for tool, is_sure in (names_of if only_sure else spellings_of)(
            transaction, self._policy, query.tool
        ):
            if only_sure and not is_sure:
                continue
            index = wanted.as_stored(tool, is_redacted=is_redacted)
            over = index.outer_key(transaction).over
            if [] not in (gaps := tool.indexes.get(index_name(index), ())):
                raise Unprepared(partial(build, tool.name, index))
            owned: Container[Any] = ()
            if own and own.tool == tool.name:
                if index not in self._own_values:
                    self._own_values[index] = set(index.values_of(transaction, own))
                owned = self._own_values[index]
            for gap, given in product(gaps, choices):
                if gap == ERASED and given is not values:
                    continue
                kept = tuple(None if name in gap else over(value) for name, value in given.items())
                key = index.key(transaction, tool.name, self._uid, gap if gap == ERASED else kept)
                tally = transaction.get(rows.TALLIES, key) or rows.Tally(key, 0, 0, 0, [])
                less = kept in owned and gap != ERASED  # In a rehearsal, the tally is still empty.
                calls, still_open = max(tally.calls - less, 0), max(tally.open - less, 0)
                yield _Shelf(key, is_sure, calls, still_open, gap == ERASED, tally.failed)

    def _end(self, shelves: list[_Shelf], options: HistoryOptions, take: int) -> list[_Found]:
        """The first few entries or, for a negative number, the last. With 0, all of them."""
        find = partial(self._transaction.find, most=abs(take) + bool(self._own), reverse=take < 0)

        def entries(shelf: _Shelf) -> list[HistoryEntry]:
            if options.timed:
                return self._timed_end(shelf, options, take)
            if options.succeeded:
                return find(rows.HISTORY_BY_STATE, (shelf.key, 0))
            return find(rows.HISTORY_BY_DIGEST, shelf.key)

        found = [(e, it.is_sure) for it in shelves for e in entries(it) if e.seq != self._own_seq]
        found.sort(key=lambda each: each[0].seq)
        return found[take:] if take <= 0 else found[:take]

    def _calls(self, found: list[_Found], options: HistoryOptions) -> list[tuple[StoredCall, bool]]:
        def read() -> list[tuple[StoredCall, bool]]:
            get = partial(self._transaction.get, rows.CALLS, whole=options.results)
            return [(call, is_sure) for entry, is_sure in found if (call := get(entry.seq))]

        if found[1:]:
            self._transaction.prefetch(read)
        return read()

    # ---- Calls after another call, or after a time ----

    def _bounds(self, options: HistoryOptions) -> Bounds:
        if options not in self._known_bounds:
            start = options.start and rows.microseconds(datetime.fromisoformat(options.start))
            self._known_bounds[options] = Bounds(
                max(map(self._finish_of, options.after), default=None),
                # Release 0.1.0's calls have the seq of the last call that began before they ended.
                max((self._call(id).seq - 1 for id in options.not_before), default=None),
                start - 1 if isinstance(start, int) else None,
            )
        return self._known_bounds[options]

    def _call(self, id: str) -> StoredCall:
        [call] = self._transaction.find(rows.CALLS_BY_ID, id)
        return call

    def _finish_of(self, id: str) -> int:
        whole = self._transaction.get(rows.CALLS, seq := self._call(id).seq, whole=True)
        return (whole and whole.finished) or seq

    def _admits(self, entry: HistoryEntry, options: HistoryOptions) -> bool:
        """A call dated far ahead grants nothing, and else has the time when that was first seen."""
        bounds = self._bounds(options)
        if options.start and self._far is not None and (entry.moment or 0) > self._far:
            if options.exact == "call":
                return False
            seen = self._seen(self._call(entry.id))
            entry = replace(entry, moment=rows.microseconds(datetime.fromisoformat(seen)))
        return bounds.admits(entry) and entry.id not in options.not_before

    def _left_out(self, key: str, is_open: int, options: HistoryOptions) -> set[HistoryEntry]:
        """The entries within the bounds that don't count.

        They are the call's own, some that are misdated, and any that would come after itself.
        """
        transaction, found = self._transaction, set[HistoryEntry]()
        if options.start and self._far is not None:
            ahead = transaction.find(rows.HISTORY_BY_MOMENT, (key, is_open), after=self._far)
            found.update(each for each in ahead if not self._admits(each, options))
        seqs = [self._own_seq] if is_open else [self._call(id).seq for id in options.not_before]
        found.update(filter(None, (transaction.get(rows.HISTORY, (key, e)) for e in seqs if e)))
        return set(filter(self._bounds(options).admits, found))

    def _narrowed(self, shelf: _Shelf, options: HistoryOptions) -> _Shelf:
        counts = [0, 0]
        for is_open in shelf.states(options):
            timeline = Timeline(self._transaction, shelf.key, is_open, self._bounds(options))
            less = len(self._left_out(shelf.key, is_open, options))
            is_found = options.exists and timeline.ends_in(less + 1)
            counts[is_open] = 1 if is_found else timeline.count() - less
        return shelf._replace(calls=sum(counts), open=counts[1])

    def _timed_end(self, shelf: _Shelf, options: HistoryOptions, take: int) -> list[HistoryEntry]:
        found = []
        for is_open in shelf.states(options):
            left_out = self._left_out(shelf.key, is_open, options)
            timeline = Timeline(self._transaction, shelf.key, is_open, self._bounds(options))
            more = len(left_out) * ((take > 0) - (take < 0))
            found += [each for each in timeline.entries(take + more) if each not in left_out]
        return found

    def _last_begun(self, shelves: list[_Shelf]) -> list[_Found]:
        """Of those that have succeeded."""
        return self._end(shelves, HistoryOptions(True, False, False, timed=True), -1)

    def _with_last_finished(
        self, count: tuple[int, int], shelves: list[_Shelf], erased: list[_Shelf]
    ) -> Count:
        """An erased call may match, so it may be the one. None is named while any is open."""
        if count[1] or any(each.open for each in erased):
            return (*count, None) if count[1] else (*count, None, UNFILED)
        find = partial(self._transaction.find, after=0, most=1, reverse=True)
        ends = [
            (entry.finished, entry.seq, entry.id, shelf.is_erased)
            for shelf in (*shelves, *erased)
            for entry in (find(rows.HISTORY_BY_FINISH, (shelf.key, 0)) if shelf.calls else ())
        ]
        *_, id, is_erased = max(ends, default=(None, False))
        return (*count, id, UNFILED) if is_erased else (*count, id)

    def _last(self, query: EarlierCalls, most: int, shelves: list[_Shelf]) -> list[dict[str, Any]]:
        """The bounds never bring an earlier call forward: it is the latest, or none."""
        options = query.options
        if still_open := [each._replace(calls=each.open) for each in shelves if each.open]:
            found = self._end(still_open, HistoryOptions(False, False, False, timed=True), -1)
        else:
            begun = self._last_begun(shelves)
            failed = max(each.failed for each in shelves) if options.latest == "tried" else 0
            if failed and (not begun or failed >= begun[0][0].seq):
                return [FAILED]
            if not begun:
                return []
            after = (begun[0][0].finished or 0) - 1
            find = partial(self._transaction.find, after=after, most=most + 1)
            found = [
                (entry, shelf.is_sure)
                for shelf in shelves
                for entry in (find(rows.HISTORY_BY_FINISH, (shelf.key, 0)) if shelf.calls else ())
            ]
            _require_few(len(found), most, query)
            found.sort(key=lambda each: each[0].seq)
            admitted = [self._admits(entry, options) for entry, _ in found]
            # For a call to be surely within the bounds, so must be each that it overlaps.
            if not (all(admitted) if options.after else any(admitted)):
                return []
        if any(entry.digest == e.key for entry, _ in found for e in shelves if e.is_erased):
            return [UNFILED]
        return [self._item(call, query, sure) for call, sure in self._calls(found, options)]

    # ---- One call ----

    def _seen(self, call: StoredCall) -> str:
        """When a gate first found the call to be dated far ahead."""
        assert self._now is not None
        if "seen" not in (body := call.body):
            body = {**body, "seen": self._now.isoformat()}
            self._transaction.update(rows.CALLS, call.seq, body=body)
        return body["seen"]

    def _item(self, call: StoredCall, query: EarlierCalls, is_sure: bool) -> dict[str, Any]:
        body = call.body
        item: dict[str, Any] = {"id": call.id, "args": body["args"], "agent": body["agent"]}
        item |= {"session": body["session"], "time": body["time"], "order": call.seq}
        if self._now and is_ahead(datetime.fromisoformat(body["time"]), self._now):
            item |= {"time": self._seen(call), "misdated": True}
        if "erased" in body:
            del item["args"], item["session"]
            item["erased"] = True
        if body["user"]:  # A call with no user must not pass for somebody else's.
            item["user"] = body["user"]
        if body["hidden"]:
            item["redacted"] = sorted(body["hidden"])
        if "unlogged" in body:
            item["unlogged"] = True
        if "withheld" in body:
            item["withheld"] = body["withheld"]
        if call.status != "succeeded":
            item["open"] = True
        is_sure &= query.options.by in (None, body["user"])
        if not (is_sure and (query.options.is_exact or self._is_exactly(call, query))):
            item["respelt"] = True
        if query.options.results:
            item["result"] = reload(call.result or "null")
            item |= {"unkept": True} if call.result is None and call.status != "started" else {}
        return item

    def _is_exactly(self, call: StoredCall, query: EarlierCalls) -> bool:
        body, digest, matches = call.body, self._transaction.digest, self._transaction.keys.matches
        return body["tool"] == call.tool and all(
            any(matches(each, digest(value)) for each in body["hidden"][name][:1])
            if name in body["hidden"]
            else identity(body["args"].get(name)) == identity(value)
            for name, value in query.keys.items()
        )


def _require_few(size: int, most: int, query: EarlierCalls) -> None:
    if size > most:
        raise LimitError(
            f"more than {most} earlier calls to {query.tool} match; add a key or a budget"
        )
    if size > _QUICKLY_LISTED:
        needs(Lane.HEAVY)
