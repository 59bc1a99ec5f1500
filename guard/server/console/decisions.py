"""Recorded decisions: counted, searched, and one in full."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from guard.audit.records import MAX_SEQ, Entry, read_row
from guard.common.errors import RefusedError
from guard.server.console.index import HOUR, Outline, catch_up, outline_of, searchable
from guard.store import microseconds
from guard.store.audit_table import Record
from guard.store.log_index import Filter, LogIndex
from worldstate_providers.claims import Label, Strict
from worldstate_providers.exact import dumps, reload

_SEARCHED_AT_ONCE = 100_000
_MOST_RANKED = 6
_MOST_RELATED = 100
_LONGEST_PREVIEW = 200
_SHOWN_OF_A_CASE = ("call", "session", "approval", "read_set")

_Seq = Annotated[int, Field(strict=True, ge=1, le=MAX_SEQ)]


class Period(Strict):
    hours: Annotated[int, Field(strict=True, ge=1, le=31 * 24)] = 24


class Search(Strict):
    words: Annotated[str, Field(strict=True, max_length=200)] = ""
    decision: Literal["allow", "step_up", "deny"] | None = None
    reason: Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")] | None = None
    session: Label | None = None
    before: _Seq = MAX_SEQ
    limit: Annotated[int, Field(strict=True, ge=1, le=100)] = 50


class Wanted(Strict):
    id: Annotated[str, Field(pattern=r"^([0-9]{1,18}|[0-9a-f]{32})$")]
    """A record's seq, or a decision's id."""


def overview(index: LogIndex, period: Period, now: datetime) -> dict[str, Any]:
    """Counts by the hour, less dry runs and revalidations."""
    unindexed, last = catch_up(index).size, microseconds(now) // HOUR
    first = last - period.hours + 1
    tools = index.counts_by_tool(first, _MOST_RANKED)
    return {
        "unindexed": unindexed,
        "first_hour": first,
        "last_hour": last,
        "hours": index.counts("hour", first),
        "reasons": [each for each in index.counts("reason", first) if each[1] != "allow"],
        "tools": [(reload(tool), *rest) for tool, *rest in tools],
    }


def search(index: LogIndex, asked: Search) -> dict[str, Any]:
    """Newest first. One request reads a bounded stretch of the log, and says where to go on."""
    backlog = catch_up(index)
    floor = max(index.newest(asked.before) - _SEARCHED_AT_ONCE, backlog.newest)
    session, words = asked.session and dumps(asked.session), map(searchable, asked.words.split())
    wanted = Filter(asked.decision, asked.reason, session, list(words))
    rows = index.search(floor, asked.before, wanted, asked.limit)
    is_full = len(rows) == asked.limit
    return {
        "unindexed": backlog.size,
        "decisions": [_line(seq, record) for seq, body in rows if (record := outline_of(body))],
        "next": rows[-1][0] if is_full else min(floor + 1, asked.before) if floor else None,
    }


def _line(seq: int, record: Outline) -> dict[str, Any]:
    call = record.case.call
    return {
        "seq": seq,
        "logged_at": record.logged_at.isoformat(),
        "decision": record.answer.decision,
        "reason": record.answer.reason,
        **{name: getattr(call, name, None) for name in ("tool", "agent_id", "user")},
        "preview": call and bytes(call.arguments).decode()[:_LONGEST_PREVIEW],
        "dry_run": record.dry_run,
        "revalidates": record.revalidates,
    }


def one(index: LogIndex, wanted: Wanted) -> dict[str, Any]:
    """Read from the log itself and held to its hash, with the later records of the same call."""
    is_seq, log = len(wanted.id) < 32, index.log
    entries = _entries(log.at(int(wanted.id)) if is_seq else log.of_decision(wanted.id))
    if not (entry := next((each for each in entries if each.kind == "decision"), None)):
        raise RefusedError("unknown_decision", "the log holds no such decision that can be read")
    related = _entries(log.of_decision(entry.record["decision_id"])) if is_seq else entries
    record = entry.exported()
    # The rest of a case holds the session's goal and earlier results, which no page shows.
    case = {name: record["case"].get(name) for name in _SHOWN_OF_A_CASE}
    return {
        "record": {**record, "case": case},
        "is_intact": entry.is_intact and all(each.is_intact for each in related),
        "related": [
            {name: value for name, value in each.record.items() if name not in ("case", "proof")}
            for each in related
            if each.seq != entry.seq
        ],
    }


def _entries(rows: Iterator[Record]) -> list[Entry]:
    read = (read_row(*row) for row in islice(rows, _MOST_RELATED))
    return [each for each in read if isinstance(each, Entry)]
