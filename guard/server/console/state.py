"""The open sessions, and how full the budgets are."""

from datetime import UTC, datetime, timedelta
from typing import Any

from guard.policy.model import Policy
from guard.server.console.index import catch_up
from guard.session.budgets import Pots
from guard.session.sessions import StoredSession
from guard.store import Store, microseconds
from worldstate_providers.exact import reload

_MOST_LISTED = 100
_LONGEST_GOAL = 500


def sessions(store: Store, now: datetime, *, with_goals: bool) -> dict[str, Any]:
    """The most lately used first. A goal is the user's own words, which nothing has redacted."""
    still_open, moment = "FROM sessions WHERE expires > ?", microseconds(now)
    query = f"SELECT expires, body, goal {still_open} ORDER BY expires DESC LIMIT {_MOST_LISTED}"
    listed = []
    for expires, body, goal in store.read(query, moment):
        session = StoredSession(**reload(body))
        seals = [seal.id for seal in session.seals()]
        holder = seals[0] if seals else session.uid
        labels = store.read("SELECT DISTINCT label FROM labels WHERE holder = ?", holder)
        [(calls,)] = store.read("SELECT count(*) FROM calls WHERE session = ?", session.uid)
        ends = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=expires)
        listed.append(
            {
                "id": session.id,
                "agent_id": session.agent_id,
                "user": session.user,
                "goal": "\n".join(reload(goal))[:_LONGEST_GOAL] if with_goals else None,
                "sealed": bool(seals),
                "labels": sorted(reload(label) for (label,) in labels),
                "calls": calls,
                "expires_at": ends.isoformat(),
            }
        )
    return {"sessions": listed, "total": store.read(f"SELECT count(*) {still_open}", moment)[0][0]}


def budgets(store: Store, policy: Policy, now: datetime) -> dict[str, Any]:
    """Each budget of the policy, with the totals of the pots that decisions have read lately."""
    unindexed = catch_up(store).size
    pots: dict[str, list[dict[str, Any]]] = {name: [] for name in policy.budgets}
    rows = store.read(f"SELECT body FROM indexed_pots ORDER BY seq DESC LIMIT {_MOST_LISTED}")
    with store.transaction() as transaction:
        for found in (reload(body) for (body,) in rows):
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
