"""Who a client is to the gate: its session, which may be shared, and what it may use."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from guard.api.core import Core, core_of
from guard.api.gate import Guard
from guard.api.session import Session
from guard.common.errors import GuardError, InvalidInputError, RefusedError
from guard.engine.case import Call, SessionView
from guard.engine.encode.scope import measure_scope
from guard.engine.request import DEFAULT_AGENT, empty_case
from guard.integrations.mcp.frames import Json
from guard.integrations.mcp.wildcards import unnamed
from guard.policy.plan import Plan
from guard.policy.tools import MCP_METHODS
from guard.session.sessions import StoredSession, goal_of
from guard.store import Transaction


def join(gate: Guard, name: str, agent_id: str | None, **who: Any) -> Session:
    """Opens the session that several proxies share, or takes it up if it is open.

    It names no agent unless a seal does, so that each proxy can be its own.
    """
    try:
        return gate.session(session=name, agent_id=who["seal"] and agent_id, **who)
    except RefusedError as error:
        if error.code != "session_exists":
            raise
    runtime = core_of(gate).runtime

    def lacks_goal(transaction: Transaction) -> bool:
        found = runtime.sessions(transaction).use(name)
        found.caller(agent_id, None)
        if who["user"] not in (None, found.user) or who["seal"] not in (None, found.seal):
            raise InvalidInputError("the session is open with another --user or --seal")
        return who["goal"] not in (None, *goal_of(transaction, found))

    session = Session(gate, name)
    if runtime.store.run(lacks_goal):
        session.add_to_goal(who["goal"])
    return session


class Caller(NamedTuple):
    core: Core
    session: str
    agent_id: str | None = None
    is_shared: bool = False

    @property
    def follows_policy(self) -> bool:
        return bool(self.core.governor and self.core.governor.follows_policy)

    def stored(self) -> tuple[StoredSession, SessionView]:
        runtime = self.core.runtime

        def read(transaction: Transaction) -> tuple[StoredSession, SessionView]:
            session = (sessions := runtime.sessions(transaction)).use(self.session)
            return session, sessions.view(session, runtime.clock())

        return runtime.store.run(read)

    def plan(self, tool: str, session: StoredSession, view: SessionView) -> Plan:
        policy, agent_id = self.core.policy, self.agent_id or session.agent_id or DEFAULT_AGENT
        return policy.plan(agent_id, policy.tool_aliases.get(tool, tool)).under(view.seals)

    def usable(self, calls: Iterable[tuple[str, Json | None]]) -> list[bool]:
        """False for a call that is denied whatever the evidence. None stands for any arguments.

        This grants nothing: a call is decided, listed or not.
        """
        runtime, (session, view) = self.core.runtime, self.stored()

        def is_usable(name: str, arguments: Json | None) -> bool:
            plan = self.plan(name, session, view)
            if name in MCP_METHODS and (fault := unnamed(name, plan)) and not fault.is_observed:
                return False
            facts = plan.at_best()
            if arguments is not None:
                case = empty_case(plan.policy, runtime.limits)
                case.call = Call(plan.agent_id, plan.tool, arguments, session.user, ())
                case.session = view
                try:
                    facts = (*plan.scope.facts, *measure_scope(plan, case, case.call).found)
                except GuardError:
                    return False
            return "refused" not in runtime.solver.answer(facts).model

        return [is_usable(*each) for each in calls]
