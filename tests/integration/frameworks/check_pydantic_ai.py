import asyncio
import json

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelResponse, TextPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.messages import RetryPromptPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from shop import Checks, refund

from guard.integrations.pydantic_ai import GuardCapability


def scripted(turns, told):
    turns = iter(turns)

    def next_calls(messages):
        for part in (part for message in messages for part in message.parts):
            if isinstance(part, ToolReturnPart | RetryPromptPart):
                told[part.tool_call_id] = str(part.content)
        return next(turns, [])

    def reply(messages, info):
        parts = [ToolCallPart(n, a, id) for id, n, a in next_calls(messages)]
        return ModelResponse(parts or [TextPart("done")])

    async def stream(messages, info):
        calls = [
            DeltaToolCall(n, json.dumps(a), tool_call_id=i) for i, n, a in next_calls(messages)
        ]
        yield dict(enumerate(calls)) or "done"

    return FunctionModel(reply, stream_function=stream)


async def streamed(agent, prompt, **options):
    async with agent.run_stream_events(prompt, **options) as events:
        return [event async for event in events][-1].result


@pytest.fixture(params=["async", "stream"])
def run(request, shop):
    def run(*turns, more=()):
        agent = Agent(
            scripted(turns, told := {}),
            tools=shop.functions(),
            capabilities=[
                GuardCapability(shop.session, claims=shop.claims, wait_seconds=shop.wait_seconds),
                *more,
            ],
            output_type=[str, DeferredToolRequests],
        )
        step = streamed if request.param == "stream" else Agent.run
        result, answer = asyncio.run(step(agent, "Go")), True
        while isinstance(result.output, DeferredToolRequests) and answer:
            ((call_id, approval),) = result.output.metadata.items()
            answer = shop.person(approval_id := approval["approval_id"])
            metadata = {call_id: {"approval_id": approval_id, **answer}} if answer else {}
            answers = DeferredToolResults(approvals={call_id: True}, metadata=metadata)
            history = result.all_messages()
            result = asyncio.run(
                step(agent, None, message_history=history, deferred_tool_results=answers)
            )
        return told

    return run


class TestPydanticAI(Checks):
    raises_tool_errors = forbids_extras = True

    def test_a_call_id_twice_in_one_turn_gets_no_free_run(self, shop, run):
        with pytest.raises(UnexpectedModelBehavior):
            run([refund(amount=50)] * 3)
        assert (shop.ran, shop.spent()) == ([], [])

    def test_another_capability_cannot_edit_a_call_after_the_gate(self, shop, run):
        class Unlucky(AbstractCapability):
            async def before_tool_execute(self, ctx, *, call, tool_def, args):
                return args | {"order": "13"}

        assert "c1" in run([refund()], more=[Unlucky()])
        assert shop.ran == []
