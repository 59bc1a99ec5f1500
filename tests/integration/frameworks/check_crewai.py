import asyncio
import json

import pytest
from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool
from shop import Checks, refund

from guard.integrations.crewai import guard_tools


def scripted(turns, told, *, calls_functions=True):
    turns = iter(turns)

    class Model(BaseLLM):
        def call(self, messages, *_, **options):
            told.update({m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"})
            calls = [(id, name, json.dumps(given)) for id, name, given in next(turns, [])]
            if not calls:
                return "Final Answer: done"
            if calls_functions:
                return [{"id": id, "function": {"name": n, "arguments": a}} for id, n, a in calls]
            return f"Thought: go\nAction: {calls[0][1]}\nAction Input: {calls[0][2]}"

        async def acall(self, *arguments, **options):
            return self.call(*arguments, **options)

        def supports_function_calling(self):
            return calls_functions

    return Model(model="scripted")


def guarded(shop, functions):
    return guard_tools(
        shop.session,
        map(tool, functions),
        claims=shop.claims,
        wait_seconds=shop.wait_seconds,
        on_approval=lambda decision: shop.person(decision.approval_id),
    )


def crew_of(shop, model):
    tools = guarded(shop, shop.functions())
    agent = Agent(role="Support", goal="Help", backstory="A shop", llm=model, tools=tools)
    task = Task(description="Go", expected_output="A reply", agent=agent)
    return Crew(agents=[agent], tasks=[task], cache=True)


@pytest.fixture(params=["sync", "async"])
def run(request, shop):
    def run(*turns):
        crew = crew_of(shop, scripted(turns, told := {}))
        crew.kickoff() if request.param == "sync" else asyncio.run(crew.akickoff())
        return told

    return run


class TestCrewAI(Checks):
    pass


def test_a_model_that_writes_its_calls_as_text(shop):
    turns = [refund(order="13")], [refund()], [refund(amount=80)]
    crew_of(shop, scripted(turns, {}, calls_functions=False)).copy().kickoff()
    assert (shop.ran, shop.spent(), len(shop.asked)) == ([("17", 30), ("17", 80)], [30, 80], 1)


def test_each_of_crewais_own_retries_is_paid_for(shop):
    crew_of(shop, scripted([[("c1", "crash", {"a": 1})]], {}, calls_functions=False)).kickoff()
    assert len(shop.ran) == len(shop.spent()) > 1


def test_an_async_tool(shop):
    async def refund(order: str, amount: int = 30) -> str:
        """Refund an order."""
        shop.ran.append(order)
        return "refunded"

    (it,) = guarded(shop, [refund])
    assert it.run(order="17") == asyncio.run(it.arun(order="18")) == "refunded"
    asyncio.run(it.arun(order="13"))
    assert (shop.ran, shop.statuses()) == (["17", "18"], ["succeeded"] * 2)
