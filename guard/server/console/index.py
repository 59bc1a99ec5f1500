"""A small index of the audit log, for searching and counting. It decides nothing.

It is brought up to date when somebody looks, a chunk at a time and newest first, so that a
decision pays nothing for it and the first page of a long log is there at once.
"""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from guard.store import microseconds
from guard.store.log_index import Counted, Indexed, LogIndex
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain

HOUR = 3600 * 10**6

_CHUNK = 250
_SECONDS_AT_ONCE = 0.25
_SEARCHED_CHARACTERS = 1000


class _Call(msgspec.Struct):
    agent_id: str
    tool: str
    arguments: msgspec.Raw
    user: str | None = None


class _Session(msgspec.Struct):
    id: str
    seals: msgspec.Raw


class _Case(msgspec.Struct):
    call: _Call | None = None
    session: _Session | None = None
    recalled: dict[str, msgspec.Raw] = {}


class _Answer(msgspec.Struct):
    policy_version: str
    decision: str = ""
    reason: str = ""


class Outline(msgspec.Struct):
    """The parts of a decision's record that a list shows. The rest is skipped unparsed."""

    decision_id: str
    logged_at: datetime
    case: _Case
    answer: _Answer
    case_id: Any = None
    trace_id: str | None = None
    approval_id: str | None = None
    revalidates: str | None = None
    dry_run: bool = False


class _Ledger(msgspec.Struct):
    decision_id: str
    logged_at: datetime
    decision: str
    reason: str
    approval_id: str | None = None
    revalidates: str | None = None
    dry_run: bool = False


class _Body(msgspec.Struct):
    case: _Case
    answer: _Answer
    case_id: Any = None
    trace_id: str | None = None


class _Parts(msgspec.Struct):
    ledger: _Ledger
    body: _Body


def outline_of(body: str) -> Outline | None:
    """None for a record of another kind, or a damaged one, which `guard audit verify` reports."""
    try:
        if not body.startswith('{"kind":"decision","v":2,'):
            return msgspec.json.decode(body, type=Outline)
        parts = msgspec.json.decode(body, type=_Parts)
    except msgspec.DecodeError:
        return None
    ledger, answer = asdict(parts.ledger), parts.body.answer
    answer.decision, answer.reason = ledger.pop("decision"), ledger.pop("reason")
    return Outline(**ledger, **asdict(parts.body))


def searchable(text: str) -> str:
    """As it stands inside JSON, which has an escape for the NUL that PostgreSQL can't hold."""
    return dumps(text)[1:-1].casefold()


class Backlog(NamedTuple):
    """The records that are left for later: how many, and the newest one's seq."""

    size: int = 0
    newest: int = 0


def catch_up(index: LogIndex) -> Backlog:
    """Index for a moment."""
    deadline, chunks = time.monotonic() + _SECONDS_AT_ONCE, list(_unindexed(index))
    for at, chunk in enumerate(chunks):
        # A busy gate always has a new first chunk, so the second is what makes headway.
        if at > 1 and time.monotonic() > deadline:
            return Backlog(sum(upto - after for _, after, upto in chunks[at:]), chunk[2])
        _index(index, *chunk)
    return Backlog()


def _unindexed(index: LogIndex) -> Iterator[tuple[int, int, int]]:
    (end, _), done = index.log.last() or (0, None), index.chunks()
    for chunk in reversed(range(end // _CHUNK + 1)):
        after, upto = done.get(chunk, chunk * _CHUNK), min(end, (chunk + 1) * _CHUNK)
        if after < upto:
            yield chunk, after, upto


def _index(index: LogIndex, chunk: int, after: int, upto: int) -> None:
    rows, counts, pots = [], Counter[Counted](), dict[str, tuple[int, str]]()
    for seq, _, _, body in index.log.between(after, upto):
        if (record := outline_of(body)) is None:
            continue
        case, answer, moment = record.case, record.answer, microseconds(record.logged_at)
        session = dumps(case.session.id) if case.session else None
        rows.append(Indexed(seq, answer.decision, answer.reason, session, _words(record)))
        if not record.dry_run and not record.revalidates:
            tool = dumps(case.call and case.call.tool[:200])
            counts[Counted(moment // HOUR, answer.decision, answer.reason, tool)] += 1
            pots |= {dumps(_identity(pot)): (seq, dumps(pot)) for pot in _pots(case)}
    index.add(chunk, after, upto, rows, counts, pots)


def _words(record: Outline) -> str:
    call, session = record.case.call, record.case.session
    names = [record.decision_id, record.case_id, record.approval_id, record.revalidates]
    names.append(record.trace_id)
    names += [record.answer.reason, record.answer.policy_version, session and session.id]
    names += [call.tool, call.agent_id, call.user] if call else []
    arguments = bytes(call.arguments).decode()[:_SEARCHED_CHARACTERS] if call else ""
    return f"{searchable(' '.join(str(each) for each in names if each))} {arguments.casefold()}"


def _pots(case: _Case) -> Iterator[dict[str, Any]]:
    """The store knows a pot only by a digest. The decisions that read it know its name."""
    for question in case.recalled:
        if question.startswith('["spent",') and "value" not in (pot := reload(question)[1]):
            seals = reload(bytes(case.session.seals)) if case.session and "seal" in pot else ()
            ceilings = (each["budgets"] for each in seals if each["id"] == pot["seal"])
            yield {"pot": pot, "ceiling": next(ceilings, {}).get(pot["budget"])}


def _identity(found: dict[str, Any]) -> list[Any]:
    pot = found["pot"]
    return [pot["budget"], pot.get("seal"), plain(pot.get("per"))]
