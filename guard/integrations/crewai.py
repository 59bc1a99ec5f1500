"""The gate around CrewAI's tools. CrewAI can't pause a tool call, so a callback approves.

CrewAI's `before_tool_call` hook won't do: it sees arguments before they are converted, can't tell
the model why a call was stopped, and is asked once for a tool that raises and is run again.
"""

import asyncio
import inspect
from collections.abc import Iterable
from typing import Any

from guard.api.protect import ApprovalCallback
from guard.api.session import Session
from guard.integrations import needs_extra
from guard.integrations._frameworks import Gatekeeper, NotRunError, ToolCall, ToolClaims

with needs_extra("crewai"):
    from crewai.tools import BaseTool
    from crewai.tools.tool_failure import ToolFailure
    from crewai.utilities.string_utils import sanitize_tool_name

__all__ = ["guard_tools"]


def guard_tools(
    session: Session,
    tools: Iterable[BaseTool],
    *,
    claims: ToolClaims = (),
    on_approval: ApprovalCallback | None = None,
    wait_seconds: float = 0,
) -> list[BaseTool]:
    """Guarded tools, for an agent or a task. The options are as in `Session.protect`."""
    if inspect.iscoroutinefunction(on_approval):
        raise TypeError("CrewAI needs a plain `on_approval`")
    keeper, guarded = Gatekeeper(session, claims, on_approval, wait_seconds), list[BaseTool]()
    for tool in tools:
        keeper.check(sanitize_tool_name(tool.name), tool.args_schema)
        settings = {name: getattr(tool, name) for name in BaseTool.model_fields}
        # A cached result would be handed out with no decision.
        settings["cache_function"] = _never
        guarded.append(_GuardedTool(keeper, tool, **settings))
    return guarded


class _GuardedTool(BaseTool):
    _keeper: Gatekeeper
    _tool: BaseTool

    def __init__(self, keeper: Gatekeeper, tool: BaseTool, /, **settings: Any) -> None:
        super().__init__(**settings)
        self._keeper, self._tool = keeper, tool

    def _run(self, /, **arguments: Any) -> Any:
        try:
            decision = self._keeper.admit(ToolCall(sanitize_tool_name(self.name), arguments))
        except NotRunError as stopped:
            return ToolFailure(message=str(stopped))
        result = self._tool._run(**arguments)  # noqa: SLF001 (`run` converts them again)
        result = asyncio.run(result) if asyncio.iscoroutine(result) else result
        if not isinstance(result, ToolFailure):
            self._keeper.succeeded(decision, result)
        return result

    async def _arun(self, /, **arguments: Any) -> Any:
        try:
            decision = await self._keeper.aadmit(ToolCall(sanitize_tool_name(self.name), arguments))
        except NotRunError as stopped:
            return ToolFailure(message=str(stopped))
        result = await self._tool._arun(**arguments)  # noqa: SLF001 (as `_run`)
        if not isinstance(result, ToolFailure):
            await self._keeper.asucceeded(decision, result)
        return result

    def format_output_for_agent(self, raw_result: Any) -> str:
        return self._tool.format_output_for_agent(raw_result)


def _never(*_: object) -> bool:
    return False
