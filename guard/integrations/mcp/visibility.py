"""Which tools are worth listing. This grants nothing: a call is decided, listed or not."""

from collections.abc import Iterable

from guard.api.gate import Guard
from guard.engine.request import DEFAULT_AGENT
from guard.session.sessions import Sessions


def usable_tools(gate: Guard, session_id: str, names: Iterable[str]) -> set[str]:
    """Leaves out the tools that are denied whatever the arguments and the evidence."""
    policy, now = gate._policy, gate._runtime.clock()
    with gate._runtime.store.transaction() as transaction:
        sessions = Sessions(transaction, policy, now)
        session = sessions.use(session_id)
        seals = sessions.view(session, now).seals

    def is_usable(tool: str) -> bool:
        plan = policy.plan(session.agent_id or DEFAULT_AGENT, tool).under(seals)
        return "refused" not in gate._runtime.solver.answer(plan.at_best()).model

    return {name for name in names if is_usable(policy.tool_aliases.get(name, name))}
