"""The gate around OpenAI Agents function tools. An approval is an interruption of the run."""

import copy
import inspect
import json
from collections.abc import Iterable
from typing import Any

from guard.api.session import Session
from guard.engine.explain.guidance import rejection_in_words
from guard.integrations import needs_extra
from guard.integrations._frameworks import (
    Gatekeeper,
    NotRunError,
    ToolCall,
    ToolClaims,
    failing_closed,
)

with needs_extra("openai-agents"):
    from agents import FunctionTool, RunContextWrapper, RunState, Tool, ToolApprovalItem
    from agents.function_schema import function_schema
    from agents.tool import (
        default_tool_error_function,
        invoke_function_tool,
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext

__all__ = ["GuardedTools"]


class GuardedTools:
    """`tools` holds guarded copies of the given tools, for an `Agent`."""

    def __init__(
        self,
        session: Session,
        tools: Iterable[Tool],
        *,
        claims: ToolClaims = (),
        wait_seconds: float = 0,
    ) -> None:
        self._keeper = Gatekeeper(session, claims, None, wait_seconds)
        self._guarded = [_Guarded(self._keeper, tool) for tool in tools]
        self.tools: list[Tool] = [each.tool for each in self._guarded]

    async def approval(self, item: ToolApprovalItem) -> dict[str, Any] | None:
        """The gate's approval that an interruption waits for, or None if it waits for none."""
        for each in self._guarded:
            if item.qualified_name == each.tool.qualified_name:
                return await each.wanted_approval(item.arguments or "", item.call_id)
        return None

    async def answer(
        self, state: RunState[Any, Any], item: ToolApprovalItem, **answer: Any
    ) -> None:
        """Give a person's answer, as the arguments of `Guard.approve`, to the gate and the run."""
        approval = await self._keeper.aapprove(answer)
        if approval["status"] == "granted":
            state.approve(item)
        elif approval["status"] == "rejected":
            state.reject(item, rejection_message=rejection_in_words(approval["note"]))


class _Guarded:
    def __init__(self, keeper: Gatekeeper, tool: Tool) -> None:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"only a FunctionTool can be guarded, not a {type(tool).__name__}")
        self._keeper, self._original = keeper, tool
        function = getattr(tool, "__wrapped__", None)
        self._schema = function and function_schema(
            function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False
        )
        schema = self._schema.params_pydantic_model if self._schema else tool.params_json_schema
        keeper.check(tool.qualified_name, schema)
        # The SDK turns a tool's exception into text, which would pass for a result.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)
        self._raising.timeout_seconds = None
        self.tool = copy.copy(tool)
        self.tool.needs_approval, self.tool.on_invoke_tool = self._needs_approval, self._invoke

    async def wanted_approval(self, text: str, call_id: str | None) -> dict[str, Any] | None:
        try:
            with failing_closed():
                return await self._keeper.awanted_approval(self._call(text, call_id))
        except NotRunError:
            return None  # No approval would help, and `_invoke` decides again.

    async def _needs_approval(
        self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str
    ) -> bool:
        own, text = self._original.needs_approval, json.dumps(given)
        if await self.wanted_approval(text, call_id):
            return True
        if not callable(own):
            return own
        # As in the SDK, the tool's own test is not trusted with arguments that are yet to change.
        try:
            if self._call(text, call_id).arguments != given:
                return True
        except NotRunError:
            return True
        answer = own(context, given, call_id)
        return bool(await answer if inspect.isawaitable(answer) else answer)

    async def _invoke(self, context: ToolContext[Any], text: str) -> Any:
        try:
            decision = await self._keeper.aadmit(self._call(text, context.tool_call_id))
        except NotRunError as stopped:
            if self.tool.output_json_schema is None:
                return str(stopped)
            # Only text that has been through the SDK's own failure handling may break the schema.
            message = await self._failure_text(context, stopped)
            is_default = message == default_tool_error_function(context, stopped)
            return str(stopped) if is_default else message
        try:
            result = await invoke_function_tool(
                function_tool=self._raising, context=context, arguments=text
            )
        except Exception as error:
            return await self._failure_text(context, error)
        await self._keeper.asucceeded(decision, result)
        return result

    async def _failure_text(self, context: ToolContext[Any], error: Exception) -> str:
        message = await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._original, context=context, error=error
        )
        if message is None:
            raise error
        return message

    def _call(self, text: str, call_id: str | None) -> ToolCall:
        try:
            call = ToolCall(self.tool.qualified_name, json.loads(text or "{}"), call_id)
        except (ValueError, RecursionError):
            raise NotRunError("The arguments are not valid JSON.") from None
        return call.validated(self._schema.params_pydantic_model) if self._schema else call
