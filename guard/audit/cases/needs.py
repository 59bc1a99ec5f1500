"""Finds the earlier records that decisions rest on, and groups those that share any."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from guard.audit.artifacts import Artifacts, first_line
from guard.audit.calls import call_of, has_run, is_recheck, is_undone, pots_read
from guard.audit.records import Entry, Record
from guard.audit.shelf import Shelf
from guard.common.errors import LimitError
from guard.engine.lookups import FAILED
from worldstate_providers.exact import reload
from worldstate_providers.spelling import plain

MOST_CALLS = 5000
"""About as many as a cases file has room for."""
_MOST_LISTED = 1_000_000


class Needs:
    """Keeps each record that a later decision may need, on disk."""

    def __init__(
        self, shelf: Shelf, artifacts: Artifacts, skip: Callable[[int, str], None]
    ) -> None:
        """`skip` is told the seq of a wanted decision that can't be a case, and why."""
        self._shelf, self._artifacts, self._skip = shelf, artifacts, skip
        self.wanted: dict[int, str] = {}
        """Each decision's id, by its seq."""
        self._leaders: dict[int, int] = {}
        """Each decision that is needed, with another of its group."""
        self._asked_last: dict[str, int] = {}
        """For each pot or count, the last wanted decision whose earlier calls have been found."""
        self._asking: dict[int, list[str]] = {}
        self._calls: dict[int, Record] = {}
        self._listed = 0

    def add(self, entry: Entry, *, is_wanted: bool) -> None:
        record, shelf, seq = entry.record, self._shelf, entry.seq
        if not entry.is_intact or entry.kind in ("omitted", "withheld"):
            return
        self._artifacts.add(entry)
        if is_wanted and record["kind"] == "decision":
            if len(self.wanted) == MOST_CALLS:
                raise LimitError(
                    f"over {MOST_CALLS} decisions match; add a filter, such as --since"
                )
            self.wanted[seq] = record["decision_id"]
        if entry.kind == "session_opened":
            shelf.put("openings", record.get("session"), seq)
        elif record["kind"] in ("receipt", "released", "approval") or (
            record["kind"] == "decision" and record.get("revalidates") and not has_run(record)
        ):
            event = {name: value for name, value in record.items() if name not in ("case", "proof")}
            shelf.put("events", id := call_of(record), [*(shelf.get("events", id) or ()), event])
        if entry.kind == "decision":
            with suppress(ValueError, LookupError):  # What is forged is named once it is wanted.
                self._add_decision(record, is_wanted)

    def _add_decision(self, record: Record, is_wanted: bool) -> None:
        shelf, seq, case = self._shelf, record["seq"], record["case"]
        is_new_call = has_run(record) and not is_recheck(record)
        asks = record.get("approval_id") and not shelf.get("firsts", record["approval_id"])
        if not (is_wanted or is_new_call or asks):
            return
        # Calls to one tool are chained, and so are the spends from one pot.
        chains = [*map(plain, pots_read(record)), *map(plain, _tools_counted(record))]
        chains += [plain(case["call"]["tool"])] if case["call"] else []
        before = [[each, shelf.get("latest", each)] for each in chains]
        for each in [*map(plain, pots_read(record)), chains[-1]] if is_new_call else ():
            shelf.put("latest", each, seq)
        if is_new_call or asks:
            shelf.put("firsts", record["approval_id" if asks else "decision_id"], seq)
        opening = case["session"] and shelf.get("openings", case["session"]["id"])
        shelf.put("calls", seq, {**record, "proof": None, "before": before, "opening": opening})

    def groups(self) -> Iterator[list[Record]]:
        """Decisions in order, each with its whole `case`, and the `events` on its call."""
        for seq in self.wanted:
            try:
                self._take(seq)
            except (ValueError, LookupError, TypeError, LimitError) as error:
                self._skip(seq, first_line(error))
        groups: dict[int, list[Record]] = {}
        for seq in sorted(self._calls):
            groups.setdefault(self._leader(seq), []).append(self._calls[seq])
        return (each for each in groups.values() if any(e["seq"] in self.wanted for e in each))

    def _take(self, wanted: int) -> None:
        record = self._whole(wanted)
        found, joined = {wanted: record}, {wanted}
        waiting = [record]
        while waiting:
            each = waiting.pop()
            # A call that only sets the scene needs no more than to be allowed.
            is_exact = each is record or each["case"]["approval"] or not has_run(each)
            for seq in filter(None, self._needed(each, with_spends=bool(is_exact))):
                if seq not in joined and seq not in self._calls:
                    try:
                        waiting.append(found.setdefault(seq, self._whole(seq)))
                    except ValueError as error:
                        raise ValueError(f"it needs seq {seq}, but {error}") from None
                joined.add(seq)
            if len(self._calls) + len(found) > 2 * MOST_CALLS:
                raise LimitError("the earlier calls that it needs don't fit in one file")
        self._calls |= found
        self._asked_last |= dict.fromkeys(self._asking.get(wanted, ()), wanted)
        for seq in joined:
            self._leaders[self._leader(seq)] = self._leader(wanted)

    def _whole(self, seq: int) -> Record:
        if (record := self._shelf.get("calls", seq)) is None:
            raise ValueError("its call is erased, or can't be read")
        case = record["case"]
        if not case["call"]:
            raise ValueError("its request was malformed, and the log doesn't hold it")
        if case["gate_failed"]:
            raise ValueError("the gate itself failed")
        if record.get("ran_anyway"):
            raise ValueError("the host ran it although it was refused")
        events = self._shelf.get("events", record["decision_id"]) or []
        if self._listed > _MOST_LISTED:
            raise LimitError("the decisions before it have listed too many calls for one file")
        case = self._artifacts.case(record)
        self._listed += sum(len(each) for each in case["recalled"].values() if type(each) is list)
        return {**record, "case": case, "events": events}

    def _needed(self, record: Record, *, with_spends: bool) -> Iterator[int | None]:
        case = record["case"]
        ids = [call_of(record)] if is_recheck(record) else []
        ids += [case["approval"]["id"]] if case["approval"] else []
        for text, answer in case["recalled"].items():
            kind, *about = reload(text)
            if kind == "history":
                ids += [each["id"] for each in answer if "id" in each]
                if answer == [FAILED]:
                    yield from self._counted(record, text, 0)
            elif kind in ("returned", "label") and answer:
                ids.append(answer["call"])
            elif kind == "count" and answer[0]:
                ids += filter(None, [answer[2]])
                yield from self._counted(record, text, answer[0])
            elif kind == "spent" and answer and with_spends:
                yield from self._spends(record, *about)
        for id in ids:
            if not (seq := self._shelf.get("firsts", id)):
                raise ValueError(f"it needs the call {id}, which the log doesn't hold")
            yield seq

    def _spends(self, record: Record, pot: Any, since: str | None) -> Iterator[int | None]:
        start = since and datetime.fromisoformat(since)
        for each in self._earlier(record, plain(pot), repr(plain(pot))):
            if start and datetime.fromisoformat(each["case"]["now"]) < start:
                return
            yield each["seq"]

    def _counted(self, record: Record, query: str, count: int) -> Iterator[int]:
        """The log has only the number of these calls, so they are found by their arguments.

        Where their order or their users matter, the newest may not be those that were counted.
        """
        _, tool, keys, options = reload(query)
        session = record["opening"] if options.get("session") else None
        takes_all = bool(options.get("timed") or options.get("by"))
        question = [tool, keys] if takes_all else query
        for each in self._earlier(record, plain(tool), f"{question} {session}"):
            if not (count or takes_all) or (session and each["seq"] < session):
                return
            arguments = each["case"]["call"]["arguments"]
            is_same = all(plain(arguments.get(name)) == plain(key) for name, key in keys.items())
            if each.get("has_the_rest") or (is_same and session in (None, each["opening"])):
                events = self._shelf.get("events", each["decision_id"]) or ()
                count -= not any(e["seq"] < record["seq"] and is_undone(e) for e in events)
                yield each["seq"]

    def _earlier(self, record: Record, chain: Any, question: str) -> Iterator[Record]:
        """The calls of a chain, newest first, as far as a decision that has found the rest."""
        known = self._asked_last.get(question, 0)
        known = known if known < record["seq"] else 0
        self._asking.setdefault(record["seq"], []).append(question)
        while seq := next((seq for name, seq in record["before"] if name == chain), None):
            if seq <= known:
                yield {**self._calls[known], "has_the_rest": True}
                return
            yield (record := self._shelf.get("calls", seq))

    def _leader(self, seq: int) -> int:
        leaders = self._leaders
        while (up := leaders.setdefault(seq, seq)) != seq:
            leaders[seq], seq = leaders[up], up
        return seq


def _tools_counted(record: Record) -> list[str]:
    recalled = record["case"]["recalled"].items()
    return [reload(q)[1] for q, it in recalled if q.startswith('["count",') or it == [FAILED]]
