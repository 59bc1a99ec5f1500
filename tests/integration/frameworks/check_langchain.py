import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import BaseModel, field_validator
from shop import MANAGER, Checks, refund

from guard import Guard
from guard.integrations.langchain import GuardMiddleware

CONFIG = {"configurable": {"thread_id": "1"}}


def asking(calls):
    return AIMessage("", tool_calls=[{"id": id, "name": n, "args": a} for id, n, a in calls])


def scripted(turns, told):
    turns = iter(turns)

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *_, **options):
            told.update({m.tool_call_id: m.text for m in messages if isinstance(m, ToolMessage)})
            reply = asking(calls) if (calls := next(turns, None)) else AIMessage("done")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return Model()


def agent_of(shop, turns, told, tools=None):
    return create_agent(
        scripted(turns, told),
        tools or shop.functions(),
        middleware=[
            GuardMiddleware(shop.session, claims=shop.claims, wait_seconds=shop.wait_seconds)
        ],
        checkpointer=InMemorySaver(),
    )


async def streamed(agent, message):
    async for _ in agent.astream(message, CONFIG, stream_mode="messages"):
        pass


@pytest.fixture(params=["sync", "async", "stream"])
def run(request, shop):
    def run(*turns, tools=None):
        told, message = {}, {"messages": "Go"}
        agent = agent_of(shop, turns, told, tools)
        while True:
            if request.param == "sync":
                agent.invoke(message, CONFIG)
            elif request.param == "async":
                asyncio.run(agent.ainvoke(message, CONFIG))
            else:
                asyncio.run(streamed(agent, message))
            if not (pauses := agent.get_state(CONFIG).interrupts):
                return told
            approval_id = pauses[0].value["approval_id"]
            answer = shop.person(approval_id)
            message = Command(resume={"approval_id": approval_id, **answer} if answer else True)

    return run


class TestLangChain(Checks):
    raises_tool_errors = True

    def test_injected_arguments_are_left_out_and_validators_kept(self, shop, run):
        class Refund(BaseModel):
            order: str
            amount: int = 30
            state: Annotated[dict, InjectedState]

            @field_validator("order")
            @classmethod
            def without_hash(cls, order):
                return order.lstrip("#")

        @tool("refund", args_schema=Refund, description="Refund an order.")
        def with_state(order, amount, state):
            shop.ran.append((order, "messages" in state))

        @tool("refund", description="Refund an order.")
        def with_runtime(order: str, amount: int, runtime: ToolRuntime):
            shop.ran.append(runtime.tool_call_id)

        run([refund(order="#13")], [refund("c2", order="#17", state={})], tools=[with_state])
        run([refund("c3", amount=5)], tools=[with_runtime])
        assert shop.ran == [("17", True), "c3"]

    def test_a_handled_error_is_unknown(self, shop, run):
        @tool(description="Fail halfway.")
        def crash():
            raise ToolException("halfway")

        crash.handle_tool_error = True
        assert run([("c1", "crash", {})], tools=[crash]) == {"c1": "halfway"}
        assert shop.statuses() == ["unknown"]


def test_an_answer_does_not_pass_to_a_later_approval(shop):
    agent = agent_of(shop, [[refund(amount=80)]], told := {})
    (pause,) = agent.invoke({"messages": "Go"}, CONFIG)["__interrupt__"]
    approval_id = pause.value["approval_id"]
    shop.gate.approve(approval_id, **MANAGER, granted=False)
    agent.invoke(Command(resume={"approval_id": approval_id, **MANAGER}), CONFIG)
    assert (told, shop.ran) == ({"c1": "The call is denied. A person has rejected this call."}, [])


def test_a_tool_node_that_swallows_errors(shop):
    guard = GuardMiddleware(shop.session, claims=shop.claims)
    node = ToolNode(shop.functions(), wrap_tool_call=guard.wrap_tool_call, handle_tool_errors=True)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    graph = graph.compile(InMemorySaver())
    graph.invoke({"messages": [asking([refund(order="13"), ("c2", "crash", {})])]}, CONFIG)
    paused = graph.invoke({"messages": [asking([refund("c3", amount=80)])]}, CONFIG)
    assert (shop.ran, shop.statuses()) == (["crash"], ["unknown"])
    approval_id = paused["__interrupt__"][0].value["approval_id"]
    graph.invoke(Command(resume={"approval_id": approval_id, **MANAGER}), CONFIG)
    assert (shop.ran, shop.spent()) == (["crash", ("17", 80)], [1, 80])


def test_secrets_are_found_in_a_commands_message():
    @tool
    def lookup(runtime: ToolRuntime) -> Command:
        """Finds a customer."""
        found = ToolMessage('{"ssn": "078-05-1120"}', tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [found]})

    entries = [
        {"name": "lookup", "action": "allow", "returns": {"secret": ["$.ssn"]}},
        {"name": "mail", "action": "allow", "forbid_if": ["leaks(args)"]},
    ]
    session = Guard({"agents": [{"id": "*", "tools": entries}]}).session()
    model = scripted([[("c1", "lookup", {})]], {})
    create_agent(model, [lookup], middleware=[GuardMiddleware(session)]).invoke({"messages": "Go"})
    assert session.decide("mail", {"body": "078051120"}).reason == "forbidden"
