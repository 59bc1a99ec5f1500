"""Gives each of a host's conversations one session, and never a second that has forgotten it."""

from contextlib import suppress

from guard import Guard, RefusedError
from guard.api.core import core_of
from guard.conditions import nodes
from guard.policy.model import Policy
from guard.session.call_ids import add_conversation, has_seen_conversation
from guard.store import Transaction


def ensure_session(gate: Guard, session: str, agent_id: str | None, user: str | None) -> None:
    """Opens the session on first sight, whichever of several racing hooks comes first."""
    runtime = core_of(gate).runtime

    def look(transaction: Transaction) -> tuple[bool, bool]:
        was_seen = has_seen_conversation(transaction, session)
        with suppress(RefusedError):
            runtime.sessions(transaction).use(session)
            return was_seen, True
        return was_seen, False

    with runtime.store.reading() as reader:  # Nearly every event needs no commit here.
        if all(look(reader)):
            return
    was_seen, is_open = runtime.store.run(look)
    if not is_open:
        if was_seen and _depends_on_past(runtime.policy):
            raise RefusedError(
                "unknown_session",
                "this conversation was forked, or its session has ended, so the policy can't tell "
                "what the agent has already seen and done; start a new conversation",
            )
        try:
            gate.session(session=session, agent_id=agent_id, user=user)
        except RefusedError as error:
            if error.code != "session_exists":
                raise
    # Only after the opening, so that a racing hook can't take a new session for an ended one.
    if not was_seen:
        mark_seen(gate, session)


def mark_seen(gate: Guard, session: str) -> None:
    core_of(gate).runtime.store.run(lambda transaction: add_conversation(transaction, session))


def _depends_on_past(policy: Policy) -> bool:
    """Whether a fresh session could allow more. A lost goal or trusted value only allows less."""
    entries = [entry for agent in policy.agents for entry in agent.entries]
    entries += filter(None, [policy.default])
    roots = [condition.node for entry in entries for condition in entry.conditions]
    roots += [amount for entry in entries for amount in entry.spend.values()]
    roots += [part for budget in policy.budgets.values() for part in budget.per]
    return any(
        isinstance(node, (nodes.SessionField, nodes.Leaks))
        or (isinstance(node, nodes.History) and node.in_session)
        or (isinstance(node, nodes.Provenance) and node.test == "saw")
        for root in roots
        for node in nodes.descendants(root)
    )
