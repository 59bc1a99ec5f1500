"""What the console's pages show: decisions, open sessions, budgets, and a trial call."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from guard.api.core import Core
from guard.api.decision import outcome_of
from guard.audit.artifacts import kept_artifacts
from guard.audit.logs import StoreLog
from guard.audit.records import Entry, read_row
from guard.audit.shapes import MAX_SEQ
from guard.common.errors import RefusedError
from guard.governance import governance_of
from guard.governance.bodies import Draft
from guard.governance.drafts import load_draft
from guard.governance.scenarios import InertGates, lacks_of
from guard.policy.model import Policy
from guard.server.console.index import HOUR, Outline, catch_up, outline_of, searchable
from guard.server.operations import require_only
from guard.session.budgets import Pots
from guard.session.sessions import StoredSession, goal_of
from guard.store import Store, Transaction, microseconds, rows
from guard.store.audit_table import Record
from guard.store.chain import LISTED_KINDS
from guard.store.log_index import Filter, LogIndex
from worldstate_providers.claims import Exact, Label, Strict
from worldstate_providers.exact import dumps, reload

_SEARCHED_AT_ONCE = 100_000
_MOST_RANKED = 6
_MOST_RELATED = 100
_LONGEST_PREVIEW = 200
_SHOWN_OF_A_CASE = ("call", "session", "approval", "read_set")

_Seq = Annotated[int, Field(strict=True, ge=1, le=MAX_SEQ)]
_MOST_LISTED = 100
_LONGEST_GOAL = 500
_REHEARSED = ("tool", "arguments", "agent_id", "user", "claims")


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
        if any(each.kind == "erased" for each in entries):
            raise RefusedError("unknown_decision", "the decision's record has been erased")
        raise RefusedError("unknown_decision", "the log holds no such decision that can be read")
    related = _entries(log.of_decision(entry.record["decision_id"])) if is_seq else entries
    with kept_artifacts(StoreLog(log)) as artifacts:
        record = {**artifacts.whole(entry), "hash": entry.hash}
    # The rest of a case holds the session's goal and earlier results, which no page shows.
    case = {name: record["case"].get(name) for name in _SHOWN_OF_A_CASE}
    return {
        "record": {**record, "case": case},
        "is_intact": entry.is_intact and all(each.is_intact for each in related),
        "related": [
            {name: value for name, value in each.record.items() if name not in ("case", "proof")}
            for each in related
            if each.seq != entry.seq and each.kind not in LISTED_KINDS
        ],
    }


def _entries(rows: Iterator[Record]) -> list[Entry]:
    read = (read_row(*row) for row in islice(rows, _MOST_RELATED))
    return [each for each in read if isinstance(each, Entry)]


def sessions(store: Store, now: datetime, *, with_goals: bool) -> dict[str, Any]:
    """The most lately used first. A goal is the user's own words, which nothing has redacted."""
    with store.reading() as reader:
        index, moment = rows.SESSIONS_BY_EXPIRY, microseconds(now)
        found = reader.find(index, None, after=moment, most=_MOST_LISTED, reverse=True)
        listed = [_session(reader, row, with_goals) for row in found]
        return {"sessions": listed, "total": reader.count(index, None, after=moment)}


def _session(reader: Transaction, row: rows.Session, with_goal: bool) -> dict[str, Any]:
    seals = (session := StoredSession.of(row)).seals()
    labels = reader.find(rows.LABELS_BY_HOLDER, seals[0].id if seals else session.uid)
    ends = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=row.expires)
    return {
        "id": session.id,
        "agent_id": session.agent_id,
        "user": session.user,
        "goal": "\n".join(goal_of(reader, session))[:_LONGEST_GOAL] if with_goal else None,
        "sealed": bool(seals),
        "labels": sorted({each.label for each in labels}),
        "calls": reader.count(rows.CALLS_BY_SESSION, session.uid),
        "expires_at": ends.isoformat(),
    }


def budgets(store: Store, index: LogIndex, policy: Policy, now: datetime) -> dict[str, Any]:
    """Each budget of the policy, with the totals of the pots that decisions have read lately."""
    unindexed = catch_up(index).size
    pots: dict[str, list[dict[str, Any]]] = {name: [] for name in policy.budgets}
    read_lately = index.pots(_MOST_LISTED)
    with store.reading() as transaction:
        for found in map(reload, read_lately):
            pot, is_seals = found["pot"], "seal" in found["pot"]
            budget = policy.budgets.get(pot["budget"])
            if budget and (is_seals or len(pot["per"]) == len(budget.per)):
                since = None if is_seals else budget.since(now)
                spent = Pots(transaction, policy.budgets).spent(pot, since, 0)
                limit = found["ceiling"] if is_seals else policy.spec.budgets[pot["budget"]].limit
                pots[pot["budget"]].append({**pot, "spent": spent, "limit": limit})
    written = policy.source.data.get("budgets") or {}
    listed = [
        {
            "name": name,
            "limit": spec.limit,
            "per": list(spec.per),
            "window": written.get(name, {}).get("window"),
            "over": spec.over,
            **({"distinct": True} if spec.distinct else {}),
            "pots": pots[name],
        }
        for name, spec in policy.spec.budgets.items()
    ]
    return {"unindexed": unindexed, "budgets": listed}


class Trial(Draft):
    tool: Label
    arguments: Exact = None
    agent_id: Label | None = None
    user: Label | None = None
    goal: Label | None = None
    claims: Exact = None


def as_dry_run(body: dict[str, Any]) -> dict[str, Any]:
    """In no session, because even a dry run keeps one from expiring."""
    require_only(_REHEARSED, body, "the playground sends")
    return {**body, "dry_run": True, "response_mode": "full"}


def try_call(core: Core, trial: Trial) -> dict[str, Any]:
    """One call under a draft, on a gate with no past that reaches nothing outside.

    The answer is full, and has `lacks`: what a real gate would have fetched or checked as well.
    """
    draft = load_draft(governance_of(core).live, trial)
    gates = InertGates(core.runtime, draft)
    with gates.fresh(core.runtime.clock, trusts_key=False) as scratch:
        session = scratch.session(agent_id=trial.agent_id, user=trial.user, goal=trial.goal)
        decision = scratch.decide(
            trial.tool,
            trial.arguments,
            session=session.id,
            claims=trial.claims or (),
            dry_run=True,
            response_mode="full",
        )
        lacks = [each._asdict() for each in lacks_of(outcome_of(decision).redacted)]
        return {**decision.to_dict(), "lacks": lacks}
