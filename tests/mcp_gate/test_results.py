"""What is recorded of a call, however it ends."""

import pytest

from guard.integrations.mcp.caller import Caller
from guard.integrations.mcp.endpoint import NotSentError, UpstreamError
from guard.integrations.mcp.frames import Frame, ProtocolError, notification, request
from tests.mcp_gate.scripted import MODERN, text, wired
from tests.mcp_gate.support import until

pytestmark = pytest.mark.anyio

MORE = {"resultType": "input_required", "requestState": "theirs"}


@pytest.mark.parametrize(
    ("result", "status", "value"),
    [
        ({**text("[1]"), "structuredContent": {"a": 2}}, "succeeded", {"a": 2}),
        (text('{"a": 1.5}'), "succeeded", {"a": 1.5}),
        (text("plain"), "succeeded", "plain"),
        ({"content": [*text("a")["content"], *text("2")["content"]]}, "succeeded", ["a", 2]),
        ({"content": [{"type": "image"}]}, "succeeded", None),
        (text("x" * 5_000_000), "succeeded", None),
        (text("half an emoji \ud83d"), "succeeded", None),
        ({**text("no"), "isError": True}, "unknown", None),
        ({"error": {"code": -32602, "message": "no"}}, "unknown", None),
        ({"resultType": "of a later revision"}, "unknown", None),
        (UpstreamError("gone"), "unknown", None),
        (NotSentError("never left"), "released", None),
    ],
)
async def test_only_a_call_that_never_left_gets_its_spend_back(place, wire, result, status, value):
    wire.server.results = [result]
    answer = await wire.call("slow")
    assert "error" in answer if isinstance(result, Exception) else result.items() <= answer.items()
    assert place.calls() == [("slow", status)]
    assert status == "released" or place.results() == [value]
    assert place.spent() == (status != "released")


async def test_concurrent_calls_hold_the_budget(place, wire):
    wire.server.results = [text("done")] * 15
    for _ in range(15):
        wire.start("tools/call", name="pay", arguments={"amount": 10})
    answers = [await wire.next() for _ in range(15)]
    assert sum("isError" in each["result"] for each in answers) == 5
    assert (len(wire.server.received), place.spent()) == (10, 100)


async def test_a_call_cancelled_before_it_left_spends_nothing(place, wire):
    task = wire.start("tools/call", name="slow")
    await wire.tell(method="notifications/cancelled", params={"requestId": 1})
    await task
    assert (wire.server.received, wire.inbox.empty(), place.spent()) == ([], True, 0)


async def test_a_call_cancelled_later_keeps_its_spend_and_its_id(place, wire):
    task = wire.start("tools/call", name="slow")
    await until(lambda: wire.server.received)
    with pytest.raises(ProtocolError, match="already in use"):
        wire.relay.start(request("1", "ping", {}), wire.inbox.put)
    await wire.tell(method="notifications/cancelled", params={"requestId": 1, "reason": "bored"})
    await task
    assert wire.server.received[-1]["params"] == {"requestId": 1, "reason": "bored"}
    assert (place.calls(), place.spent(), wire.inbox.empty()) == ([("slow", "unknown")], 1, True)
    with pytest.raises(ProtocolError, match="already in use"):
        wire.relay.start(request(1, "ping", {}), wire.inbox.put)


async def test_a_legacy_task_is_settled_by_its_result(place, wire):
    wire.server.results = [{"task": {"taskId": "t", "status": "working"}}, text("7"), text("8")]
    await wire.call("slow", task={})
    assert place.calls() == [("slow", "unknown")]
    for _ in range(2):
        await wire.ask("tasks/result", taskId="t")
        assert (place.calls(), place.results(), place.spent()) == ([("slow", "succeeded")], [7], 1)
    refusal = await wire.call("wipe", task={})
    assert refusal["error"]["message"].startswith("The call is denied.")


@pytest.mark.parametrize("is_pushed", [False, True])
async def test_a_modern_task_is_settled_when_it_completes(place, wire, is_pushed):
    working = {"taskId": "t", "status": "working"}
    completed = {"taskId": "t", "status": "completed", "result": text("7")}
    wire.server.results = [{"resultType": "task", **working}, working, completed]
    await wire.call("slow", _meta=MODERN)
    await wire.ask("tasks/get", taskId="t", _meta=MODERN)
    assert place.calls() == [("slow", "unknown")]
    if is_pushed:
        await wire.server.push(notification("notifications/tasks", completed))
    else:
        await wire.ask("tasks/get", taskId="t", _meta=MODERN)
    assert (place.calls(), place.results(), place.spent()) == ([("slow", "succeeded")], [7], 1)


async def test_rounds_spend_once_and_each_runs_once(place, wire):
    wire.server.results = [MORE, {"resultType": "input_required", "inputRequests": {}}, text("ok")]

    async def again(asked, **arguments):
        state = asked["requestState"]
        return await wire.call(
            "slow", arguments, _meta=MODERN, requestState=state, inputResponses={"a": {}}
        )

    first = await wire.call("slow", _meta=MODERN)
    assert "error" in await again(MORE)
    assert "error" in await again(first, other=1)
    second = await again(first)
    assert "error" in await again(first)
    assert await again(second) == text("ok")
    assert "error" in await again(second)
    sent = [each["params"] for each in wire.server.received]
    assert [each.get("requestState") for each in sent] == [None, "theirs", None]
    assert [each.get("inputResponses") for each in sent] == [None, {"a": {}}, {"a": {}}]
    assert (place.calls(), place.spent()) == ([("slow", "succeeded")], 1)


async def test_a_later_round_that_never_left_releases_nothing(place, wire):
    wire.server.results = [MORE, NotSentError("gone")]
    state = (await wire.call("slow", _meta=MODERN))["requestState"]
    await wire.call("slow", _meta=MODERN, requestState=state)
    assert (place.calls(), place.spent()) == ([("slow", "unknown")], 1)


async def test_rounds_come_to_an_end(place, wire):
    wire.server.results = [MORE] * 30
    answer = await wire.call("slow", _meta=MODERN)
    while "requestState" in answer:
        answer = await wire.call("slow", _meta=MODERN, requestState=answer["requestState"])
    assert "more than 16 times" in answer["error"]["message"]
    assert (len(wire.server.received), place.spent()) == (17, 1)


async def test_a_result_that_no_decision_reads_is_recorded_after_the_answer(place):
    async with wired(place, is_shared=False) as wire:
        wire.server.results = [text("done")] * 3
        await wire.call("lookup")
        assert place.calls() == [("lookup", "succeeded")]
        await wire.call("slow")
        await until(lambda: ("slow", "succeeded") in place.calls())
        await wire.call("survey")
    assert place.calls()[-1] == ("survey", "succeeded")


async def test_a_result_that_another_policy_may_read_is_recorded_first(place, monkeypatch):
    for is_shared in (True, False):
        monkeypatch.setattr(Caller, "follows_policy", not is_shared)
        async with wired(place, is_shared=is_shared) as wire:
            wire.server.results = [text("done")]
            await wire.call("slow")
            assert place.calls()[-1] == ("slow", "succeeded")


async def test_closing_settles_what_is_open(place):
    async with wired(place) as wire:
        wire.server.results = [MORE]
        await wire.call("survey", _meta=MODERN)
        wire.start("tools/call", name="slow")
        await until(lambda: len(wire.server.received) == 2)
    assert (place.calls(), place.spent()) == ([("survey", "unknown"), ("slow", "unknown")], 2)


async def test_a_failing_store_runs_nothing(place, wire):
    place.rows("ALTER TABLE audit RENAME TO lost")
    assert (await wire.call("slow"))["isError"]
    assert wire.server.received == []
    place.rows("ALTER TABLE lost RENAME TO audit")


async def test_other_messages_go_by(wire):
    asked = {"jsonrpc": "2.0", "id": 1, "method": "roots/list"}
    await wire.server.push(Frame(asked))
    assert await wire.next() == asked
    await wire.tell(id=1, result={"roots": []})
    assert wire.server.received == [{"jsonrpc": "2.0", "id": 1, "result": {"roots": []}}]
