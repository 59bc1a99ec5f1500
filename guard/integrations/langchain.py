"""The gate as LangChain middleware. An approval is a LangGraph interrupt."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from pydantic import BaseModel, create_model

from guard.api.session import Session
from guard.integrations import needs_extra
from guard.integrations._frameworks import (
    Gatekeeper,
    NotRunError,
    ToolCall,
    ToolClaims,
    failing_closed,
)

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph.errors import GraphBubbleUp
    from langgraph.types import Command, interrupt

__all__ = ["GuardMiddleware"]

_Reply: TypeAlias = "ToolMessage | Command[Any]"


class GuardMiddleware(AgentMiddleware):
    """Decides every tool call. List it last: what comes after it could change or repeat a call."""

    def __init__(
        self, session: Session, *, claims: ToolClaims = (), wait_seconds: float = 0
    ) -> None:
        super().__init__()
        self._keeper = Gatekeeper(session, claims, None, wait_seconds, pauses_with=GraphBubbleUp)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Reply]
    ) -> _Reply:
        if request.tool:
            self._keeper.check(request.tool.name, request.tool.args_schema)
        try:
            decision = self._keeper.admit(_call(request), interrupt)
        except NotRunError as stopped:
            return _refusal(request, stopped)
        if not _is_error(reply := handler(request)):
            self._keeper.succeeded(decision, _result(reply))
        return reply

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Reply]]
    ) -> _Reply:
        if request.tool:
            await self._keeper.acheck(request.tool.name, request.tool.args_schema)
        try:
            decision = await self._keeper.aadmit(_call(request), interrupt)
        except NotRunError as stopped:
            return _refusal(request, stopped)
        if not _is_error(reply := await handler(request)):
            await self._keeper.asucceeded(decision, _result(reply))
        return reply


def _call(request: ToolCallRequest) -> ToolCall:
    asked = request.tool_call
    if request.tool is None:
        raise NotRunError("There is no such tool.")
    with failing_closed():
        call = ToolCall(asked["name"], asked["args"], asked["id"])
        return call._replace(arguments=_arguments(request.tool, call))


def _arguments(tool: BaseTool, call: ToolCall) -> dict[str, Any]:
    schema, given = tool.args_schema, dict(call.arguments)
    if isinstance(schema, dict):
        return given
    if schema is None:
        return {name: it["default"] for name, it in tool.args.items() if "default" in it} | given
    if not issubclass(schema, BaseModel):
        raise TypeError(f"the tool {tool.name!r} needs a Pydantic 2 schema")
    # LangGraph injects some arguments later. `tool_call_schema` lacks them, but also validators.
    shown: Any = tool.tool_call_schema
    injected: dict[str, Any] = dict.fromkeys(
        schema.model_fields.keys() - shown.model_fields.keys(), (Any, None)
    )
    if injected:
        schema = create_model(schema.__name__, __base__=schema, **injected)
    return {k: it for k, it in call.validated(schema).arguments.items() if k not in injected}


def _refusal(request: ToolCallRequest, stopped: NotRunError) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(stopped), name=call["name"], tool_call_id=call["id"], status="error")


def _is_error(reply: _Reply) -> bool:
    return isinstance(reply, ToolMessage) and reply.status == "error"


def _result(reply: _Reply) -> Any:
    if isinstance(reply, ToolMessage):
        return str(reply.text) or reply.content
    # A tool that updates the graph's state answers the model in one of the update's messages.
    messages = reply.update.get("messages", ()) if isinstance(reply.update, dict) else reply.update
    listed = messages if isinstance(messages, list) else []
    return next((_result(each) for each in reversed(listed) if isinstance(each, ToolMessage)), None)
