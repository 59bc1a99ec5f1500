"""The server's tools, as one client is shown them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from guard.api.core import Core
from guard.common.errors import Problem
from guard.common.render import safe
from guard.engine.request import DEFAULT_AGENT
from guard.evidence.steps import in_thread
from guard.integrations.mcp import frames
from guard.integrations.mcp.endpoint import LOG
from guard.integrations.mcp.frames import Frame, Json, ProtocolError, object_in
from guard.integrations.mcp.mirroring import mirrored_arguments
from guard.policy.plan import Seals
from guard.policy.tools import check_tools
from guard.runtime.runtime import Runtime
from guard.session.sessions import Sessions
from guard.store import Transaction

_SECONDS_BETWEEN_LOOKS = 0.25


class Catalogue:
    def __init__(self, core: Core, session_id: str) -> None:
        self._core, self._session_id = core, session_id
        self._schemas: dict[str, Json] = {}
        self._is_current = False
        """Whether the server has left its list alone since it was last asked for."""
        self._listed_under: str | None = None
        self._logged: set[Problem] = set()

    @property
    def follows_policy(self) -> bool:
        return bool(self._core.governor and self._core.governor.follows_policy)

    def greeting(self, answer: Frame) -> Frame:
        """Under a live policy the list can change, even if the server's own can't."""
        offered = object_in(answer.result, "capabilities")
        if not (self.follows_policy and "tools" in offered):
            return answer
        offered = {**offered, "tools": {**object_in(offered, "tools"), "listChanged": True}}
        return answer.changed(result={**answer.result, "capabilities": offered})

    async def usable_part(self, request: Frame, answer: Frame) -> Frame:
        tools = [
            tool
            for tool in answer.result["tools"]
            if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        ]
        schemas = {tool["name"]: object_in(tool, "inputSchema") for tool in tools}
        self._schemas = self._schemas | schemas if self._is_current else schemas
        self._is_current = True
        self._listed_under = self._listed_under or self._core.policy.digest
        if not answer.result.get("nextCursor"):
            await self._log_problems()
        usable = await in_thread(usable_tools, self._core.runtime, self._session_id, schemas)
        result = {**answer.result, "tools": [tool for tool in tools if tool["name"] in usable]}
        if request.is_modern:
            # The list is now this caller's, so no shared cache may hand it to another.
            result = {"resultType": "complete", "ttlMs": 0, **result, "cacheScope": "private"}
            if self.follows_policy:
                result["ttlMs"] = 0
        return answer.changed(result=result)

    async def _log_problems(self) -> None:
        """What `validate --tools` finds. It stops nothing: a policy may cover many servers."""
        errors, warnings, _ = await in_thread(check_tools, self._core.policy, {**self._schemas})
        for problem in sorted({*errors, *warnings} - self._logged):
            self._logged.add(problem)
            LOG.warning("%s", " ".join(safe(line.strip()) for line in str(problem).split("\n")))

    def outdate(self) -> None:
        self._is_current = False

    async def policy_changes(self) -> AsyncIterator[None]:
        """Each time that the policy is no longer the one that the client's list was made under."""
        while self.follows_policy:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if self._listed_under not in (None, digest := self._core.policy.digest):
                self._listed_under = digest
                yield

    def checked(self, call: Frame) -> Frame:
        """A lenient server must not take a name for another than the one that was decided on."""
        name, arguments = call.params["name"], object_in(call.params, "arguments")
        schema = self._schemas.get(name)
        flaw = frames.miscased(arguments, object_in(schema, "properties"))
        if schema is None:
            flaw = frames.miscased([name], self._schemas)
        if flaw:
            raise ProtocolError(frames.INVALID_PARAMS, flaw)
        if not call.is_modern:
            return replace(call, mirrored=None)
        return replace(
            call, mirrored=mirrored_arguments(call, schema if self._is_current else None)
        )


def usable_tools(runtime: Runtime, session_id: str, names: Iterable[str]) -> set[str]:
    """Leaves out the tools that are denied whatever the arguments and the evidence.

    This grants nothing: a call is decided, listed or not.
    """
    policy, now = runtime.policy, runtime.clock()

    def read(transaction: Transaction) -> tuple[str | None, Seals]:
        sessions = Sessions(transaction, policy, now)
        session = sessions.use(session_id)
        return session.agent_id, sessions.view(session, now).seals

    agent_id, seals = runtime.store.run(read)

    def is_usable(tool: str) -> bool:
        plan = policy.plan(agent_id or DEFAULT_AGENT, tool).under(seals)
        return "refused" not in runtime.solver.answer(plan.at_best()).model

    return {name for name in names if is_usable(policy.tool_aliases.get(name, name))}
