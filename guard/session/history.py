"""Answers what conditions ask about earlier calls, from the indexes of each of a tool's names."""

from collections.abc import Container, Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from guard.common.errors import LimitError
from guard.common.lanes import Lane, needs
from guard.conditions.values import identity
from guard.engine.lookups import (
    UNFILED,
    CallCount,
    Count,
    EarlierCalls,
    HistoryOptions,
    HistoryQuery,
)
from guard.policy.model import Policy
from guard.session.dates import is_ahead
from guard.session.history_index import ERASED, Index, build, index_name
from guard.session.renames import names_of
from guard.store import Transaction, Unprepared, rows
from guard.store.rows import StoredCall
from worldstate_providers.exact import reload
from worldstate_providers.spelling import plain

_QUICKLY_LISTED = 50


class _Shelf(NamedTuple):
    """The calls under one history key."""

    key: str
    is_sure: bool
    """Whether they were surely made to the tool that was asked about."""
    calls: int
    open: int
    is_erased: bool
    """Whether they were erased before they could be filed, so that any of them may match."""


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

    def count(self, query: CallCount, *, is_redacted: bool) -> Count:
        shelves, erased = self._split(query, is_redacted)
        calls, still_open = sum(e.calls for e in shelves), sum(e.open for e in shelves)
        # Where reads are round trips, this one should not have to wait for the count.
        last = self._end(shelves, query.options, -1) if calls or self._transaction.is_remote else []
        latest = last[0][0].id if last else None
        count = (calls - still_open, 0) if query.options.succeeded else (calls, still_open)
        return (*count, latest, UNFILED) if erased else (*count, latest)

    def listed(self, query: EarlierCalls, most: int, *, is_redacted: bool) -> list[dict[str, Any]]:
        """The calls as conditions see them, oldest first."""
        (shelves, erased), options = self._split(query, is_redacted), query.options
        size = sum(each.calls - each.open * options.succeeded for each in shelves)
        if (size := min(size, abs(options.take) or size)) > most:
            raise LimitError(
                f"more than {most} earlier calls to {query.tool} match; add a key or a budget"
            )
        if size > _QUICKLY_LISTED:
            needs(Lane.HEAVY)
        found: list[tuple[StoredCall, bool]] = []
        if options.take:
            for entry, is_sure in self._end(shelves, options, options.take):
                call = self._transaction.get(rows.CALLS, entry.seq, whole=options.results)
                found += [(call, is_sure)] if call else []
        else:
            statuses = ("succeeded",) if options.succeeded else ("succeeded", "started", "unknown")
            list_under = partial(self._transaction.history, results=options.results)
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
        erased = [each for each in shelves if each.is_erased and each.calls > each.open * succeeded]
        return [each for each in shelves if not each.is_erased], erased

    def _shelves(self, query: HistoryQuery[Any], is_redacted: bool) -> Iterator[_Shelf]:
        transaction, options, own = self._transaction, query.options, self._own
        wanted = Index(options.is_exact, options.session, tuple(sorted(query.keys)))
        values = {
            name: transaction.digest(value if wanted.is_exact else plain(value))
            for name, value in sorted(query.keys.items())
        }
        for tool, is_sure in names_of(transaction, self._policy, query.tool):
            if not is_sure and (options.succeeded or options.exact == "call"):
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
            for gap in gaps:
                kept = tuple(None if name in gap else over(value) for name, value in values.items())
                key = index.key(transaction, tool.name, self._uid, gap if gap == ERASED else kept)
                tally = transaction.get(rows.TALLIES, key) or rows.Tally(key, 0, 0)
                less = kept in owned and gap != ERASED  # In a rehearsal, the tally is still empty.
                calls, still_open = max(tally.calls - less, 0), max(tally.open - less, 0)
                yield _Shelf(key, is_sure, calls, still_open, gap == ERASED)

    def _end(
        self, shelves: list[_Shelf], options: HistoryOptions, take: int
    ) -> list[tuple[rows.HistoryEntry, bool]]:
        """The first few entries or, for a negative number, the last."""
        find = partial(self._transaction.find, most=abs(take) + bool(self._own), reverse=take < 0)
        found = [
            (entry, is_sure)
            for key, is_sure, *_ in shelves
            for entry in (
                find(rows.HISTORY_BY_STATE, (key, 0))
                if options.succeeded
                else find(rows.HISTORY_BY_DIGEST, key)
            )
            if entry.seq != self._own_seq
        ]
        found.sort(key=lambda each: each[0].seq)
        return found[take:] if take < 0 else found[:take]

    def _item(self, call: StoredCall, query: EarlierCalls, is_sure: bool) -> dict[str, Any]:
        body = call.body
        item: dict[str, Any] = {"id": call.id, "args": body["args"], "agent": body["agent"]}
        item |= {"session": body["session"], "time": body["time"]}
        if self._now and is_ahead(datetime.fromisoformat(body["time"]), self._now):
            if "seen" not in body:
                body = {**body, "seen": self._now.isoformat()}
                self._transaction.update(rows.CALLS, call.seq, body=body)
            item |= {"time": body["seen"], "misdated": True}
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
