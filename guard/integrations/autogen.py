"""The gate around AutoGen's tools and workbenches. AutoGen can't pause, so a callback approves."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import Any

from guard.api.decision import Decision
from guard.api.protect import ApprovalCallback
from guard.api.session import Session
from guard.integrations import needs_extra
from guard.integrations._frameworks import Gatekeeper, NotRunError, ToolCall, ToolClaims

with needs_extra("autogen"):
    from autogen_core import CancellationToken
    from autogen_core.tools import (
        BaseTool,
        FunctionTool,
        StaticWorkbench,
        StreamTool,
        TextResultContent,
        ToolResult,
        ToolSchema,
        Workbench,
    )

__all__ = ["GuardedWorkbench", "guard_tools"]


def guard_tools(
    session: Session,
    tools: Iterable[BaseTool[Any, Any] | Callable[..., Any]],
    *,
    claims: ToolClaims = (),
    on_approval: ApprovalCallback | None = None,
    wait_seconds: float = 0,
) -> list[BaseTool[Any, Any] | Callable[..., Any]]:
    """Guarded tools, for an agent's `tools`. The options are as in `Session.protect`."""
    keeper = Gatekeeper(session, claims, on_approval, wait_seconds)
    made = (it if isinstance(it, BaseTool) else FunctionTool(it, it.__doc__ or "") for it in tools)
    return [(_StreamTool if isinstance(it, StreamTool) else _Tool)(keeper, it) for it in made]


class _Tool(BaseTool[Any, Any]):
    """A refusal is raised: a workbench shows its text to the model as an error."""

    def __init__(self, keeper: Gatekeeper, tool: BaseTool[Any, Any]) -> None:
        super().__init__(tool.args_type(), tool.return_type(), tool.name, tool.description)
        keeper.check(tool.name, tool.args_type())
        self._keeper, self._tool = keeper, tool

    @property
    def schema(self) -> ToolSchema:
        return self._tool.schema

    def return_value_as_string(self, value: Any) -> str:
        return self._tool.return_value_as_string(value)

    async def save_state_json(self) -> Mapping[str, Any]:
        return await self._tool.save_state_json()

    async def load_state_json(self, state: Mapping[str, Any]) -> None:
        await self._tool.load_state_json(state)

    async def run(self, args: Any, cancellation_token: CancellationToken) -> Any:
        given = args.model_dump(by_alias=True, exclude_unset=True)
        return await self.run_json(given, cancellation_token)

    async def run_json(
        self,
        args: Mapping[str, Any],
        cancellation_token: CancellationToken,
        call_id: str | None = None,
    ) -> Any:
        decision = await self._admit(args, call_id)
        result = await self._tool.run_json(args, cancellation_token, call_id)
        await self._keeper.asucceeded(decision, result)
        return result

    async def _admit(self, args: Mapping[str, Any], call_id: str | None) -> Decision:
        call = ToolCall(self.name, args, call_id)
        return await self._keeper.aadmit(call.validated(self.args_type()))


class _StreamTool(_Tool):
    async def run_json_stream(
        self,
        args: Mapping[str, Any],
        cancellation_token: CancellationToken,
        call_id: str | None = None,
    ) -> AsyncGenerator[Any, None]:
        assert isinstance(self._tool, StreamTool)
        decision, last = await self._admit(args, call_id), None
        async for last in self._tool.run_json_stream(args, cancellation_token, call_id):
            yield last
        await self._keeper.asucceeded(decision, last)


class GuardedWorkbench(Workbench):
    """Guards a workbench that passes arguments on as they are, such as `McpWorkbench`."""

    def __init__(
        self,
        session: Session,
        workbench: Workbench,
        *,
        claims: ToolClaims = (),
        on_approval: ApprovalCallback | None = None,
        wait_seconds: float = 0,
    ) -> None:
        if isinstance(workbench, StaticWorkbench):
            raise TypeError("a StaticWorkbench converts arguments; give its tools to `guard_tools`")
        self._keeper, self._workbench = (
            Gatekeeper(session, claims, on_approval, wait_seconds),
            workbench,
        )

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        try:
            decision = await self._keeper.aadmit(ToolCall(name, arguments or {}, call_id))
        except NotRunError as stopped:
            guidance = TextResultContent(content=str(stopped))
            return ToolResult(name=name, result=[guidance], is_error=True)
        result = await self._workbench.call_tool(name, arguments, cancellation_token, call_id)
        if not result.is_error:
            await self._keeper.asucceeded(decision, result.to_text(replace_image="[image]"))
        return result

    async def list_tools(self) -> list[ToolSchema]:
        for tool in (tools := await self._workbench.list_tools()):
            await self._keeper.acheck(tool["name"], tool.get("parameters"))
        return tools

    async def start(self) -> None:
        await self._workbench.start()

    async def stop(self) -> None:
        await self._workbench.stop()

    async def reset(self) -> None:
        await self._workbench.reset()

    async def save_state(self) -> Mapping[str, Any]:
        return await self._workbench.save_state()

    async def load_state(self, state: Mapping[str, Any]) -> None:
        await self._workbench.load_state(state)
