"""Checks each count and list of earlier calls against the calls that the log allowed.

It goes by their own arguments. One whose key is redacted or erased may match any lookup, so an
answer must hold every call that surely matches, and none that can't.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

import msgspec

from guard.audit.ledger.books import Books, key_of, moment_of
from guard.audit.ledger.calls import RAN, Call, Calls, Made
from guard.audit.ledger.decided import Decided
from guard.audit.ledger.timeline import Lookup, TimelineCheck
from guard.common.wording import brief, counted
from guard.conditions.session_syntax import BY
from guard.conditions.tokens import leaves
from guard.engine.lookups import FAILED, UNFILED, HistoryOptions
from guard.runtime.listings import NotLoggedError
from worldstate_providers.spelling import plain, plain_text

_ERASED = b"erased"
_MOST_KEYS = 100_000
_LATEST = 2**62
_VAGUE = "read earlier calls whose keys are erased or redacted"


class _Index(NamedTuple):
    is_exact: bool
    in_session: bool
    names: tuple[str, ...]
    is_timed: bool


class HistoryCheck:
    def __init__(self, books: Books, calls: Calls) -> None:
        self._books, self._calls = books, calls
        self._indexes: dict[str, dict[_Index, set[tuple[bool, ...]]]] = {}
        """For each tool, how it has been looked up, and which of the keys some call lacks."""
        self._timeline = TimelineCheck(books, calls)
        books.run(
            "CREATE TABLE filed (key, open, seq, finished, moment, PRIMARY KEY (key, open, seq))"
            " WITHOUT ROWID"
        )
        for column in ("finished", "moment"):
            where = "WHERE moment IS NOT NULL"
            books.run(f"CREATE INDEX filed_by_{column} ON filed (key, open, {column}) {where}")
        books.run("CREATE TABLE tallies (key PRIMARY KEY, calls, open, seq, failed) WITHOUT ROWID")

    def file(self, call: Call, was: str | None = None) -> None:
        """After a call is allowed or dated anew, or its status has changed."""
        self._timeline.note_time()
        if call.made is None:
            return self._file(_ERASED, call, was, is_timed=True)
        self._books.note_spelling(call.made.known_as)
        for index in self._indexes.get(call.made.known_as, ()):
            for key in self._keys(index, call.made):
                self._file(key, call, was, is_timed=index.is_timed)
        return None

    def decided(self, it: Decided) -> None:
        orders: dict[int, int] = {}
        lookup = None
        for (tag, tool, keys, options), answer in it.answers("count", "history"):
            lookup = self._lookup(it, tool, keys, msgspec.convert(options, HistoryOptions))
            try:
                items = it.artifacts.listings.items(answer)
            except NotLoggedError as error:
                self._books.lacks(error)
                continue
            if UNFILED in items[-1:]:
                items = items[:-1]
                if self._books.has_erasure:  # The gate could no longer tell which calls match.
                    lookup = lookup._replace(sure=[], vague=[*lookup.sure, *lookup.vague])
                    if lookup.options.latest:
                        self._books.leave(_VAGUE)
                        continue
            if tag == "history":
                self._check_list(it, lookup, keys, items, orders)
            elif lookup.options.timed:
                self._check_timed_count(lookup, *items)
            else:
                self._check_count(lookup, *items)
        if lookup and orders:
            self._timeline.ordered(lookup, orders)

    def _lookup(
        self, it: Decided, tool: str, keys: Mapping[str, Any], options: HistoryOptions
    ) -> Lookup:
        assert it.made is not None
        # Release 0.1.0 matched other spellings than today's, so only the exact ones are sure.
        is_old, only_sure = it.record["v"] == 1, options.succeeded or options.exact == "call"
        choices = [keys if options.by is None else {**keys, BY: options.by}]
        choices += [{**keys, BY: None}] * (options.by is not None and not only_sure)
        names = tuple(sorted(choices[0]))
        index = _Index(options.is_exact or is_old, options.session, names, options.timed)
        session = it.made.session if index.in_session else None
        found = Lookup(tool, options, [], [_ERASED], it.own, it.moment)
        tools = (self._books.names_of if is_old else self._books.spellings_of)(it.policy, tool)
        for (name, is_sure), given in product(tools.items(), choices):
            if is_sure or not only_sure:
                values = [key_of(given[e] if index.is_exact else plain(given[e])) for e in names]
                found.sure.append(key_of(name, index, session, values))
                for gap in self._gaps(name, index):
                    kept = [None if e else value for e, value in zip(gap, values, strict=True)]
                    found.vague.append(key_of(name, index, session, kept))
        return found

    def _check_timed_count(self, lookup: Lookup, calls: int, still_open: int, latest: Any) -> None:
        call = self._calls.get(latest) if latest else None
        if latest and not self._matching(lookup, call):
            return self._books.unexplained(
                None, f"its last call to {brief(lookup.tool)} is not one"
            )
        if any(self._tally(lookup, lookup.vague)[:2]):
            self._books.leave(_VAGUE)
        return self._timeline.count(lookup, calls, still_open, call)

    def _check_count(self, lookup: Lookup, calls: int, still_open: int, latest: Any) -> None:
        books, said = self._books, f"it counted {counted(calls, 'call')} to {brief(lookup.tool)}"
        done, running, seq = self._tally(lookup, lookup.sure)
        more_done, more_running, _ = self._tally(lookup, lookup.vague)
        detail = (
            f"{said}, {still_open} of them open, but the log has {done + running} and {running}"
        )
        if calls - still_open < done or still_open < running:
            books.contradicts(seq, detail)
        elif calls - still_open > done + more_done or still_open > running + more_running:
            books.unexplained(seq, detail)
        elif calls and not self._matching(lookup, call := self._calls.get(latest)):
            books.unexplained(
                call.changed if call else None, f"{said}, and the latest is not one of them"
            )
        elif more_done or more_running:
            books.leave(_VAGUE)

    def _check_list(
        self,
        it: Decided,
        lookup: Lookup,
        keys: Mapping[str, Any],
        items: list[Any],
        orders: dict[int, int],
    ) -> None:
        books, said, calls = self._books, f"its list of calls to {brief(lookup.tool)}", []
        if lookup.options.latest and items == [FAILED]:
            return self._timeline.last(lookup, [], has_failed=True)
        for item in items:
            call = self._calls.get(item.get("$call") or item["id"])
            if call and call.status in RAN and (flaw := _flaw(it, call, item, keys)):
                return books.contradicts(call.changed, f"{said} has one with {flaw}")
            if call and call.status not in RAN:
                return books.contradicts(call.changed, f"{said} has one that is {call.status}")
            if not self._matching(lookup, call):
                books.unexplained(
                    call.seq if call else None, f"{said} has one that the log doesn't"
                )
            is_plain = item.keys().isdisjoint(("respelt", "erased"))
            if is_plain and call and call.made and lookup.options.by not in (None, call.made.user):
                return books.contradicts(call.seq, f"{said} has one by another user")
            calls += [call] if call else []
            orders |= {call.seq: item["order"]} if call and "order" in item else {}
        take, seqs = lookup.options.take, [call.seq for call in calls]
        if seqs != sorted(set(seqs)) or len(items) > abs(take) > 0:
            return books.contradicts(None, f"{said} repeats one, or is out of order")
        if lookup.options.timed and len(calls) < len(items):
            return None  # One is from before the log.
        if lookup.options.latest:
            return self._timeline.last(lookup, calls, has_failed=False)
        if lookup.options.timed:
            return self._timeline.listed(lookup, calls)
        sure = self._seqs(lookup)
        # Calls further from the end were not asked for. One from before the log is older than any.
        if len(items) == take > 0:
            sure = [seq for seq in sure if seqs and seq <= seqs[-1]]
        elif len(seqs) == -take > 0:
            sure = [seq for seq in sure if seq >= seqs[0]]
        if lacking := set(sure).difference(seqs):
            books.contradicts(min(lacking), f"{said} leaves one out")
        elif any(self._tally(lookup, lookup.vague)[:2]):
            books.leave(_VAGUE)
        return None

    def _tally(self, lookup: Lookup, keys: list[bytes]) -> tuple[int, int, int | None]:
        """How many calls have succeeded, how many are open, and the last record to change that."""
        done = running = changed = 0
        for key in keys:
            if row := self._books.first("SELECT calls, open, seq FROM tallies WHERE key = ?", key):
                done, running, changed = (
                    done + row[0] - row[1],
                    running + row[1],
                    max(changed, row[2]),
                )
                running -= bool(lookup.own and self._is_filed(key, lookup.own))
        return done, 0 if lookup.options.succeeded else running, changed or None

    def _seqs(self, lookup: Lookup) -> list[int]:
        """The calls that surely match: all, or at least as many as are taken from one end."""
        take, own = lookup.options.take, lookup.own and lookup.own.seq
        order = f"ORDER BY seq {'DESC' * (take < 0)} LIMIT ?"
        query = f"SELECT seq FROM filed WHERE key = ? AND open = ? AND seq IS NOT ? {order}"
        states = (0,) if lookup.options.succeeded else (0, 1)
        shelves = product(lookup.sure, states)
        return [seq for e in shelves for (seq,) in self._books.run(query, *e, own, abs(take) or -1)]

    def _matching(self, lookup: Lookup, call: Call | None) -> bool:
        if call is None or call == lookup.own:
            return False
        is_wanted = call.status == "succeeded" or not lookup.options.succeeded
        return is_wanted and any(self._is_filed(e, call) for e in (*lookup.sure, *lookup.vague))

    def _is_filed(self, key: bytes, call: Call) -> bool:
        query = "SELECT 1 FROM filed WHERE key = ? AND open = ? AND seq = ?"
        return bool(self._books.first(query, key, call.status != "succeeded", call.seq))

    def _gaps(self, tool: str, index: _Index) -> set[tuple[bool, ...]]:
        """The first lookup by some keys files the earlier calls under them."""
        if index not in (indexes := self._indexes.setdefault(tool, {})):
            indexes[index] = set()
            for call in self._calls.to(tool):
                for key in self._keys(index, call.made) if call.made else ():
                    self._file(key, call, None, is_timed=index.is_timed)
        return indexes[index]

    def _keys(self, index: _Index, made: Any) -> Iterator[bytes]:
        if (index.in_session and not made.session) or (
            index.is_exact and made.tool != made.known_as
        ):
            return
        choices = [_values(made, name, is_exact=index.is_exact) for name in index.names]
        if prod(map(len, choices)) > _MOST_KEYS:
            choices = [{None}] * len(choices)
        if any(gap := tuple(None in each for each in choices)):
            self._indexes[made.known_as][index].add(gap)
        for values in product(*choices):
            yield key_of(made.known_as, index, made.session if index.in_session else None, values)

    def _file(self, key: bytes, call: Call, was: str | None, *, is_timed: bool) -> None:
        run, calls, still_open = self._books.run, 0, 0
        if was in RAN:
            run("DELETE FROM filed WHERE key = ? AND open = 1 AND seq = ?", key, call.seq)
            calls = still_open = -1
        if call.status in RAN:
            is_open = call.status != "succeeded"
            moment = (moment_of(call.time) if call.time else _LATEST) if is_timed else None
            place = key, is_open, call.seq, _LATEST if is_open else call.changed, moment
            run("INSERT INTO filed VALUES (?, ?, ?, ?, ?)", *place)
            calls, still_open = calls + 1, still_open + is_open
        run(
            "INSERT INTO tallies VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET"
            " calls = calls + excluded.calls, open = open + excluded.open,"
            " seq = max(seq, excluded.seq), failed = max(failed, excluded.failed)",
            *(key, calls, still_open, call.changed, call.changed * (call.status == "failed")),
        )


def _values(made: Made, name: str, *, is_exact: bool) -> set[bytes | None]:
    """What a call is found by under one name. None stands for a value that isn't known."""
    if name == BY:
        return {key_of((made.user or None) if is_exact else plain(made.user or None))}
    wanted = plain_text(name)
    if any(plain_text(each) == wanted for each in made.withheld):
        return {None}
    given = [value for key, value in made.arguments.items() if plain_text(key) == wanted]
    if is_exact:
        return set() if given and name not in made.arguments else {key_of(made.arguments.get(name))}
    items = leaves([each for each in given if isinstance(each, (list, dict))])
    return {key_of(plain(each)) for each in (*(given or [None]), *items)}


def _flaw(it: Decided, call: Call, item: Mapping[str, Any], keys: Mapping[str, Any]) -> str | None:
    """How a listed call differs from its own records."""
    made, is_old = call.made, it.record["v"] == 1
    if call.time and "misdated" not in item and moment_of(item["time"]) != moment_of(call.time):
        return "another time"
    if not is_old and ("open" in item) != (call.status != "succeeded"):
        return "another status"
    if call.status == "started" and (item.get("result") is not None or "$result" in item):
        return "a result that was never recorded"
    if made is None or ("erased" in item and "args" not in item):
        return None
    if "$call" not in item and (
        key_of(item["args"], item["agent"], item.get("user"))
        != key_of(made.arguments, made.agent, made.user or None)
    ):
        return "other arguments, or another caller"
    if not is_old and it.policy.edition > 1 and made.withheld and "redacted" not in item:
        return "no mark of what was redacted"
    shown = [name for name in keys if not made.withheld]
    is_exact = all(key_of(made.arguments.get(name)) == key_of(keys[name]) for name in shown)
    return None if is_old or is_exact or "respelt" in item else "no mark of its other spelling"
