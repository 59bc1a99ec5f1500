"""Which tools are worth listing. This grants nothing: a call is decided, listed or not."""

from collections.abc import Iterable

from guard.api.gate import Guard
from guard.common.errors import PolicyError
from guard.engine.request import DEFAULT_AGENT
from guard.session.sessions import Sessions


def usable_tools(gate: Guard, session_id: str, names: Iterable[str]) -> set[str]:
    """Leaves out the tools that are denied whatever the arguments and the evidence."""
    policy, now = gate._policy, gate._runtime.clock()
    with gate._runtime.store.transaction() as transaction:
        sessions = Sessions(transaction, policy, now)
        session = sessions.use(session_id)
        seals = sessions.view(session, now).seals
    if any(seal["flaw"] for seal in seals):
        return set()
    try:
        scopes = [scope for seal in seals if (scope := policy.seal_scope(seal))]
    except PolicyError:
        return set()

    def is_usable(tool: str) -> bool:
        own = policy.plan(session.agent_id or DEFAULT_AGENT, tool)
        sealed = [scope.entries_for(tool) for scope in scopes]
        return (
            any(entry.can_grant for entry in own.entries)
            and not any(entry.always_denies for entry in own.entries)
            and (bool(seals) or not own.needs_seal)
            and all(entries and all(each.can_grant for each in entries) for entries in sealed)
        )

    return {name for name in names if is_usable(policy.tool_aliases.get(name, name))}
