"""The gate as a Pydantic AI capability. An approval is a deferred tool request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guard.api.session import Session
from guard.integrations import needs_extra
from guard.integrations._frameworks import Gatekeeper, NotRunError, ToolCall, ToolClaims

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["GuardCapability"]


class GuardCapability(AbstractCapability[Any]):
    """Decides every call to the agent's function tools and toolsets."""

    def __init__(
        self, session: Session, *, claims: ToolClaims = (), wait_seconds: float = 0
    ) -> None:
        super().__init__()
        self._keeper = Gatekeeper(session, claims, None, wait_seconds, pauses_with=ApprovalRequired)

    @classmethod
    def get_serialization_name(cls) -> None:
        """A session can't be written in an agent spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`: other capabilities' hooks run inside it, and may edit arguments.
        return _GuardedToolset(toolset, self._keeper)


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    wrapped: AbstractToolset[Any]
    keeper: Gatekeeper

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        schema = tool.tool_def.parameters_json_schema
        if "properties" in schema:
            # The schema has aliases, and spreads out a lone model. The call has the real names.
            names = dict.fromkeys(tool_args, True) | schema["properties"]
            await self.keeper.acheck(name, {**schema, "properties": names})

        def pause(approval: dict[str, Any]) -> object:
            answer = ctx.tool_call_metadata if ctx.tool_call_approved else None
            if isinstance(answer, Mapping) and "approval_id" in answer:
                return answer
            raise ApprovalRequired(approval)

        try:
            decision = await self.keeper.aadmit(ToolCall(name, tool_args, ctx.tool_call_id), pause)
        except NotRunError as stopped:
            raise ToolFailed(str(stopped)) from None
        result = await self.wrapped.call_tool(name, tool_args, ctx, tool)
        value = result.return_value if isinstance(result, ToolReturn) else result
        await self.keeper.asucceeded(decision, value)
        return result
