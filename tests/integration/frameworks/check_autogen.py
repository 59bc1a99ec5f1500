import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, RequestUsage
from autogen_core.tools import BaseStreamTool, FunctionTool, StaticWorkbench, Workbench
from autogen_ext.models.replay import ReplayChatCompletionClient
from shop import Checks, refund

from guard.integrations.autogen import GuardedWorkbench, guard_tools


def scripted(turns, told):
    class Model(ReplayChatCompletionClient):
        async def create(self, messages, **options):
            for message in messages:
                if isinstance(message, FunctionExecutionResultMessage):
                    told.update({it.call_id: it.content for it in message.content})
            return await super().create(messages, **options)

    replies = [
        CreateResult(
            finish_reason="function_calls",
            content=[FunctionCall(id, json.dumps(a), n) for id, n, a in calls],
            usage=RequestUsage(0, 0),
            cached=False,
        )
        for calls in turns
    ]
    info = dict.fromkeys(["vision", "json_output", "structured_output"], False)
    return Model([*replies, "done"], info | {"function_calling": True, "family": "unknown"})


class Streaming(BaseStreamTool):
    def __init__(self, function):
        self._tool = tool = FunctionTool(function, "")
        super().__init__(tool.args_type(), tool.return_type(), tool.name, "")

    async def run(self, args, cancellation_token):
        raise AssertionError("the streaming path was not taken")

    async def run_stream(self, args, cancellation_token):
        yield await self._tool.run(args, cancellation_token)


def drive(turns, **options):
    agent = AssistantAgent("support", scripted(turns, told := {}), max_tool_iterations=9, **options)
    asyncio.run(agent.run(task="Go"))
    return told


@pytest.fixture(params=["function", "stream"])
def run(request, shop):
    async def on_approval(decision):
        return shop.person(decision.approval_id)

    def run(*turns):
        tools = map(Streaming, shop.functions()) if request.param == "stream" else shop.functions()
        tools = guard_tools(
            shop.session,
            tools,
            claims=shop.claims,
            wait_seconds=shop.wait_seconds,
            on_approval=on_approval,
        )
        return drive(turns, tools=tools)

    return run


class TestAutoGen(Checks):
    pass


def test_a_workbench(shop):
    inner = StaticWorkbench([FunctionTool(function, "") for function in shop.functions()])
    remote = type(
        "Remote", (Workbench,), {n: getattr(inner, n) for n in Workbench.__abstractmethods__}
    )
    options = {"claims": shop.claims, "on_approval": lambda it: shop.person(it.approval_id)}
    turns = [refund(order="13", amount=5)], [refund("c2", amount=80)], [("c3", "crash", {})]
    drive(turns, workbench=GuardedWorkbench(shop.session, remote(), **options))
    assert (shop.ran, shop.spent()) == ([("17", 80), "crash"], [1, 80])
    assert shop.statuses() == ["succeeded", "unknown"]
    with pytest.raises(TypeError, match="guard_tools"):
        GuardedWorkbench(shop.session, inner)
