"""Which tools are worth listing. This grants nothing: a call is decided, listed or not."""

from collections.abc import Iterable

from guard.engine.request import DEFAULT_AGENT
from guard.runtime.runtime import Runtime
from guard.session.sessions import Sessions


def usable_tools(runtime: Runtime, session_id: str, names: Iterable[str]) -> set[str]:
    """Leaves out the tools that are denied whatever the arguments and the evidence."""
    policy, now = runtime.policy, runtime.clock()
    with runtime.store.transaction() as transaction:
        sessions = Sessions(transaction, policy, now)
        session = sessions.use(session_id)
        seals = sessions.view(session, now).seals

    def is_usable(tool: str) -> bool:
        plan = policy.plan(session.agent_id or DEFAULT_AGENT, tool).under(seals)
        return "refused" not in runtime.solver.answer(plan.at_best()).model

    return {name for name in names if is_usable(policy.tool_aliases.get(name, name))}
