"""The open sessions, and how full the budgets are."""

from datetime import UTC, datetime, timedelta
from typing import Any

from guard.policy.model import Policy
from guard.server.console.index import catch_up
from guard.session.budgets import Pots
from guard.session.sessions import StoredSession, goal_of
from guard.store import Store, Transaction, microseconds, rows
from guard.store.log_index import LogIndex
from worldstate_providers.exact import reload

_MOST_LISTED = 100
_LONGEST_GOAL = 500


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
    with store.transaction() as transaction:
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
            "pots": pots[name],
        }
        for name, spec in policy.spec.budgets.items()
    ]
    return {"unindexed": unindexed, "budgets": listed}
