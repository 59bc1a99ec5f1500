import asyncio
from contextlib import suppress

import pytest
from agents import Agent, Runner, RunState, WebSearchTool, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel
from shop import Checks, directly, refund

from guard import RefusedError
from guard.integrations.openai_agents import GuardedTools


def scripted(turns, told):
    steps = [[function_call(n, a, call_id=id) for id, n, a in calls] for calls in turns]
    return ScriptedModel([*steps, [assistant_message("done")]])


async def step(agent, message, streams):
    if not streams:
        return await Runner.run(agent, message)
    result = Runner.run_streamed(agent, message)
    async for _ in result.stream_events():
        pass
    return result


@pytest.fixture(params=["async", "stream"])
def run(request, shop):
    async def run(turns, tools):
        guarded = GuardedTools(
            shop.session, tools, claims=shop.claims, wait_seconds=shop.wait_seconds
        )
        agent = Agent("support", model=(model := scripted(turns, {})), tools=guarded.tools)
        result = await step(agent, "Go", request.param == "stream")
        while result.interruptions:
            state = await RunState.from_string(agent, result.to_state().to_string())
            (item,) = state.get_interruptions()
            approval = await guarded.approval(item)
            approval_id = approval and approval["approval_id"]
            state.approve(item)
            if (answer := shop.person(approval_id)) and approval:
                with suppress(RefusedError):
                    await guarded.answer(state, item, approval_id=approval_id, **answer)
            result = await step(agent, state, request.param == "stream")
        return {it["call_id"]: it["output"] for it in model.calls[-1].input if "output" in it}

    return lambda *turns, tools=None: asyncio.run(
        run(turns, tools or map(function_tool, shop.functions()))
    )


class TestOpenAIAgents(Checks):
    runs_of_three_twins = 1

    @pytest.mark.parametrize(("given", "pauses"), [({"amount": 5}, 0), ({"amount": 9}, 1), ({}, 1)])
    def test_a_tools_own_approval_still_applies(self, shop, run, given, pauses):
        async def is_nine(context, arguments, call_id):
            return arguments.get("amount") == 9

        run([refund(**given)], tools=[function_tool(shop.functions()[0], needs_approval=is_nine)])
        assert shop.asked == [(None, [], [])] * pauses
        assert len(shop.ran) == len(shop.spent()) == 1

    def test_a_tool_with_an_output_schema_can_be_refused(self, shop, run):
        class Receipt(BaseModel):
            order: str

        @function_tool(name_override="refund", output_type=Receipt)
        def typed(order: str, amount: int = 30) -> Receipt:
            return Receipt(order=order)

        assert run([refund(order="13")], [refund("c2")], tools=[typed]) == {
            "c1": directly(order="13", amount=30).human_readable_guidance,
            "c2": '{"order":"17"}',
        }

    def test_a_timeout_is_unknown(self, shop, run):
        @function_tool(timeout=3)
        async def crash() -> None:
            await asyncio.Event().wait()

        assert "timed out" in run([("c1", "crash", {})], tools=[crash])["c1"]
        assert shop.statuses() == ["unknown"]


def test_a_hosted_tool_is_refused(shop):
    with pytest.raises(TypeError, match="WebSearchTool"):
        GuardedTools(shop.session, [WebSearchTool()])
