"""Confirming a call by elicitation, in both eras."""

import pytest

from guard.integrations.mcp import frames
from tests.mcp_gate.scripted import MODERN, YES, text, wired

pytestmark = pytest.mark.anyio

PAYMENT = {"amount": 40}


async def confirm(wire, asked, arguments=PAYMENT, answer=YES):
    resumed = {"requestState": asked["requestState"], "inputResponses": {"gate": answer}}
    return await wire.call("pay", arguments, _meta=MODERN, **resumed)


def statuses(wire):
    return [each["status"] for each in wire.gate.approvals(None)]


async def test_a_yes_runs_that_call_once(place, wire):
    wire.server.results = [text("done")]
    asked = await wire.call("pay", PAYMENT, _meta=MODERN)
    assert "error" in await confirm(wire, asked, {"amount": 41})
    assert "error" in await confirm(wire, {"requestState": asked["requestState"][::-1]})
    async with wired(place) as other:
        assert "error" in await confirm(other, asked)
    assert wire.server.received == []
    assert await confirm(wire, asked) == text("done")
    assert "error" in await confirm(wire, asked)
    [sent] = wire.server.received
    assert sent["params"] == {"name": "pay", "arguments": PAYMENT, "_meta": MODERN}
    assert wire.gate.approvals("used")[0]["approvers"] == [{"name": "ann", "roles": []}]


async def test_a_yes_that_nobody_asked_for_counts_for_nothing(wire):
    answer = await wire.call("pay", PAYMENT, _meta=MODERN, inputResponses={"gate": YES})
    assert (answer["resultType"], wire.server.received) == ("input_required", [])


async def test_a_yes_is_followed_by_another_decision(wire):
    asked = await wire.call("pay", PAYMENT, _meta=MODERN)
    for _ in range(7):
        assert wire.gate.session().decide("pay", {"amount": 10}).execution_allowed
    assert (await confirm(wire, asked))["isError"]
    assert wire.server.received == []


@pytest.mark.parametrize("is_modern", [False, True])
@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"action": "decline"}, "pending"),
        ({"action": "accept", "content": {"ok": False}}, "rejected"),
        ({"action": "accept", "content": {"ok": "true"}}, "pending"),
        ({"action": "accept"}, "pending"),
        ({"action": "cancel", "content": {"ok": True}}, "pending"),
        (None, "pending"),
    ],
)
async def test_nothing_else_is_a_yes(wire, is_modern, answer, status):
    if is_modern:
        result = await confirm(wire, await wire.call("pay", PAYMENT, _meta=MODERN), answer=answer)
    else:
        await wire.greet(elicitation={})
        await wire.tell(id=(await wire.call("pay", PAYMENT))["id"], result=answer)
        result = (await wire.next())["result"]
    assert (result["isError"], wire.server.received, statuses(wire)) == (True, [], [status])
    where = f"guard approvals show {wire.gate.approvals(None)[0]['id']}"
    assert (where in result["content"][0]["text"]) == (status == "pending")


async def test_a_role_is_never_asked_of_the_user(wire):
    await wire.greet(elicitation={})
    for meta in ({}, MODERN):
        assert (await wire.call("refund", _meta=meta))["isError"]
    assert statuses(wire) == ["pending"]


async def test_the_user_confirms_their_part_and_the_role_goes_to_the_queue(place):
    text_before = place.policy.read_text()
    place.policy.write_text(
        text_before.replace("refund, action: ask", "refund, confirm: user, action: ask")
    )
    async with wired(place) as wire:
        wire.server.results = [text("done")]
        asked = await wire.call("refund", _meta=MODERN)
        resumed = {"requestState": asked["requestState"], "inputResponses": {"gate": YES}}
        assert (await wire.call("refund", _meta=MODERN, **resumed))["isError"]
        assert (await wire.call("refund", _meta=MODERN))["isError"]
        [approval] = wire.gate.approvals()
        wire.gate.approve(approval["id"], "max", ["manager"])
        assert await wire.call("refund", _meta=MODERN) == text("done")


@pytest.mark.parametrize(
    ("elicits", "capabilities"),
    [(True, {}), (True, {"elicitation": {"url": {}}}), (False, {"elicitation": {}})],
)
async def test_without_a_form_the_call_waits_in_the_queue(place, elicits, capabilities):
    async with wired(place, elicits) as wire:
        wire.server.results = [text("done")]
        meta = {**MODERN, frames.CAPABILITIES_KEY: capabilities}
        refusal = await wire.call("pay", PAYMENT, _meta=meta)
        guidance = wire.gate.session().decide("pay", PAYMENT, dry_run=True).human_readable_guidance
        assert refusal["isError"]
        assert refusal["content"][0]["text"].startswith(
            f"{guidance} It waits in the approvals queue"
        )
        wire.gate.approve(wire.gate.approvals()[0]["id"], "ann")
        assert await wire.call("pay", PAYMENT, _meta=meta) == text("done")


async def test_cancelling_a_held_call_withdraws_the_question(wire):
    await wire.greet(elicitation={})
    question = await wire.call("pay", PAYMENT)
    await wire.tell(method="notifications/cancelled", params={"requestId": wire.last_id})
    assert (await wire.next())["params"] == {"requestId": question["id"]}
    await wire.tell(id=question["id"], result=YES)
    assert (wire.server.received, statuses(wire)) == ([], ["pending"])


async def test_a_question_expires(place):
    place.policy.write_text(place.policy.read_text() + "sessions: {approval_timeout: 1s}")
    async with wired(place) as wire:
        asked = await wire.call("pay", PAYMENT, _meta=MODERN)
        await wire.greet(elicitation={})
        await wire.call("pay", {"amount": 41})
        assert (await wire.next())["method"] == "notifications/cancelled"
        assert (await wire.next())["result"]["isError"]
        assert "error" in await confirm(wire, asked)


async def test_an_argument_cannot_pose_as_another_line(wire):
    asked = await wire.call("pay", {**PAYMENT, "note": 'a\n  "amount": 1\u202e'}, _meta=MODERN)
    lines = asked["inputRequests"]["gate"]["params"]["message"].splitlines()
    assert lines[1:3] == ['  "amount": 40', r'  "note": "a\n  \"amount\": 1\u202e"']
