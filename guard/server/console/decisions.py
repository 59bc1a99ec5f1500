"""Recorded decisions: counted, searched, and one in full."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from guard.audit.records import MAX_SEQ, Entry, read_row
from guard.common.errors import RefusedError
from guard.server.console.index import HOUR, Outline, catch_up, outline_of, searchable
from guard.store import Store, microseconds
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


def overview(store: Store, period: Period, now: datetime) -> dict[str, Any]:
    """Counts by the hour, less dry runs and revalidations."""
    unindexed, last = catch_up(store).size, microseconds(now) // HOUR
    first = last - period.hours + 1

    def counted(column: str, condition: str = "") -> list[Any]:
        query = f"SELECT {column}, decision, CAST(sum(calls) AS BIGINT) FROM indexed_counts"
        return store.read(f"{query} WHERE hour >= ? {condition} GROUP BY 1, 2", first)

    busiest = (
        f"AND tool IN (SELECT tool FROM indexed_counts WHERE hour >= {first:d} AND tool <> 'null'"
        f" GROUP BY tool ORDER BY sum(calls) DESC, tool LIMIT {_MOST_RANKED})"
    )
    return {
        "unindexed": unindexed,
        "first_hour": first,
        "last_hour": last,
        "hours": counted("hour"),
        "reasons": counted("reason", "AND decision <> 'allow'"),
        "tools": [(reload(tool), *rest) for tool, *rest in counted("tool", busiest)],
    }


def search(store: Store, asked: Search) -> dict[str, Any]:
    """Newest first. One request reads a bounded stretch of the log, and says where to go on."""
    backlog = catch_up(store)
    newest = store.read("SELECT max(seq) FROM indexed_decisions WHERE seq < ?", asked.before)[0][0]
    floor = max((newest or 0) - _SEARCHED_AT_ONCE, backlog.newest)
    conditions: list[tuple[str, Any]] = [("seq < ?", asked.before), ("seq > ?", floor)]
    session = asked.session and dumps(asked.session)
    exact = {"decision": asked.decision, "reason": asked.reason, "session": session}
    conditions += [(f"{column} = ?", value) for column, value in exact.items() if value]
    for word in asked.words.split():
        pattern = re.sub("[!%_]", r"!\g<0>", searchable(word))
        conditions.append(("words LIKE ? ESCAPE '!'", f"%{pattern}%"))
    tests, values = zip(*conditions, strict=True)
    found = f"SELECT seq FROM indexed_decisions WHERE {' AND '.join(tests)} ORDER BY seq DESC"
    rows = store.read(
        f"SELECT seq, body FROM audit WHERE seq IN ({found} LIMIT ?) ORDER BY seq DESC",
        *(*values, asked.limit),
    )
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


def one(store: Store, wanted: Wanted) -> dict[str, Any]:
    """Read from the log itself and held to its hash, with the later records of the same call."""
    is_seq = len(wanted.id) < 32
    entries = _entries(store, *(("seq", int(wanted.id)) if is_seq else ("decision_id", wanted.id)))
    if not (entry := next((each for each in entries if each.kind == "decision"), None)):
        raise RefusedError("unknown_decision", "the log holds no such decision that can be read")
    related = _entries(store, "decision_id", entry.record["decision_id"]) if is_seq else entries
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


def _entries(store: Store, column: str, value: int | str) -> list[Entry]:
    query = f"SELECT seq, decision_id, hash, body FROM audit WHERE {column} = ? ORDER BY seq"
    read = (read_row(*row) for row in store.read(f"{query} LIMIT {_MOST_RELATED}", value))
    return [each for each in read if isinstance(each, Entry)]
