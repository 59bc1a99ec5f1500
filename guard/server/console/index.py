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

from guard.store import Store, microseconds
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
    user: str | None


class _Session(msgspec.Struct):
    id: str
    seals: msgspec.Raw


class _Case(msgspec.Struct):
    call: _Call | None
    session: _Session | None
    recalled: dict[str, msgspec.Raw]


class _Answer(msgspec.Struct):
    decision: str
    reason: str
    policy_version: str


class Outline(msgspec.Struct):
    """The parts of a decision's record that a list shows. The rest is skipped unparsed."""

    decision_id: str
    logged_at: datetime
    case: _Case
    answer: _Answer
    case_id: Any = None
    approval_id: str | None = None
    revalidates: str | None = None
    dry_run: bool = False


_OUTLINES = msgspec.json.Decoder(Outline)


def outline_of(body: str) -> Outline | None:
    """None for a record of another kind, or a damaged one, which `guard audit verify` reports."""
    try:
        return _OUTLINES.decode(body)
    except msgspec.DecodeError:
        return None


def searchable(text: str) -> str:
    """As it stands inside JSON, which has an escape for the NUL that PostgreSQL can't hold."""
    return dumps(text)[1:-1].casefold()


class Backlog(NamedTuple):
    """The records that are left for later: how many, and the newest one's seq."""

    size: int = 0
    newest: int = 0


def catch_up(store: Store) -> Backlog:
    """Index for a moment."""
    deadline, chunks = time.monotonic() + _SECONDS_AT_ONCE, list(_unindexed(store))
    for at, chunk in enumerate(chunks):
        # A busy gate always has a new first chunk, so the second is what makes headway.
        if at > 1 and time.monotonic() > deadline:
            return Backlog(sum(upto - after for _, after, upto in chunks[at:]), chunk[2])
        _index(store, *chunk)
    return Backlog()


def _unindexed(store: Store) -> Iterator[tuple[int, int, int]]:
    end = store.read("SELECT max(seq) FROM audit")[0][0] or 0
    done = dict(store.read("SELECT chunk, upto FROM indexed_chunks"))
    for chunk in reversed(range(end // _CHUNK + 1)):
        after, upto = done.get(chunk, chunk * _CHUNK), min(end, (chunk + 1) * _CHUNK)
        if after < upto:
            yield chunk, after, upto


def _index(store: Store, chunk: int, after: int, upto: int) -> None:
    rows, counts, pots = [], Counter[tuple[Any, ...]](), dict[str, tuple[int, str]]()
    query = "SELECT seq, body FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq"
    for seq, body in store.read(query, after, upto):
        if (record := outline_of(body)) is None:
            continue
        case, answer, moment = record.case, record.answer, microseconds(record.logged_at)
        session = case.session and dumps(case.session.id)
        rows.append((seq, answer.decision, answer.reason, session, _words(record)))
        if not record.dry_run and not record.revalidates:
            tool = dumps(case.call and case.call.tool[:200])
            counts[moment // HOUR, answer.decision, answer.reason, tool] += 1
            pots |= {dumps(_identity(pot)): (seq, dumps(pot)) for pot in _pots(case)}
    with store.transaction() as transaction:
        done = transaction.first("SELECT upto FROM indexed_chunks WHERE chunk = ?", chunk)
        if done and done[0] != after:
            return  # Another worker was quicker.
        transaction.run_for_each("INSERT INTO indexed_decisions VALUES (?, ?, ?, ?, ?)", rows)
        transaction.run_for_each(
            "INSERT INTO indexed_counts VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (hour, decision, reason, tool)"
            " DO UPDATE SET calls = indexed_counts.calls + excluded.calls",
            ((*key, count) for key, count in counts.items()),
        )
        transaction.run_for_each(
            "INSERT INTO indexed_pots VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE"
            " SET seq = excluded.seq, body = excluded.body WHERE excluded.seq > indexed_pots.seq",
            ((transaction.digest(name), *row) for name, row in pots.items()),
        )
        transaction.run(
            "INSERT INTO indexed_chunks VALUES (?, ?)"
            " ON CONFLICT (chunk) DO UPDATE SET upto = excluded.upto",
            *(chunk, upto),
        )


def _words(record: Outline) -> str:
    call, session = record.case.call, record.case.session
    names = [record.decision_id, record.case_id, record.approval_id, record.revalidates]
    names += [record.answer.reason, record.answer.policy_version, session and session.id]
    names += [call.tool, call.agent_id, call.user] if call else []
    arguments = bytes(call.arguments).decode()[:_SEARCHED_CHARACTERS] if call else ""
    return f"{searchable(' '.join(str(each) for each in names if each))} {arguments.casefold()}"


def _pots(case: _Case) -> Iterator[dict[str, Any]]:
    """The store knows a pot only by a digest. The decisions that read it know its name."""
    for question in case.recalled:
        if question.startswith('["spent",'):
            pot = reload(question)[1]
            seals = reload(bytes(case.session.seals)) if case.session and "seal" in pot else ()
            ceilings = (each["budgets"] for each in seals if each["id"] == pot["seal"])
            yield {"pot": pot, "ceiling": next(ceilings, {}).get(pot["budget"])}


def _identity(found: dict[str, Any]) -> list[Any]:
    pot = found["pot"]
    return [pot["budget"], pot.get("seal"), plain(pot.get("per"))]
