"""`guard mcp serve`, with the official client."""

import pytest
from mcp import Client, MCPError

from guard import Guard
from tests.mcp_gate.support import ERAS, GUARD, Place, listening, over_stdio, said

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("era", ERAS)]

EVIDENCED = """
version: v1
world_state:
  claims: [{predicate: limit, value: 7777, status: verified}]
agents:
  - id: clerk
    tools:
      - {name: pay, action: allow, preconditions: [args.amount <= limit, from_goal(args.to)]}
      - {name: close, action: allow, preconditions: [user_confirmed]}
"""


async def test_serve_advises_and_reserves_nothing(place, era):
    async with Client(over_stdio([*GUARD, "serve", *place.options]), mode=era) as client:

        async def verify(tool, arguments, **more):
            action = {"tool": tool, "arguments": arguments}
            return await client.call_tool("verify_action", {"action": action, **more})

        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["verify_action", "status"]
        with Guard.from_file(place.policy, store="memory") as gate:
            status = (await client.call_tool("status")).structured_content
            assert status["policy_version"] == gate.decide("wipe").policy_version
            for tool, verdict in [("slow", "accept"), ("wipe", "reject"), ("refund", "ask")]:
                answer = (await verify(tool, {"n": 0.1})).structured_content
                assert answer["decision"] == verdict
                assert answer["decision_hash"] == gate.decide(tool, {"n": 0.1}).decision_hash
                assert "findings" not in answer
        for key in ("claims", "world_state", "now", "user", "session", "dry_run", "op"):
            assert f"takes no {key!r}" in said(await verify("slow", {}, **{key: None}))
        inside = {"action": {"tool": "slow", "claims": []}}
        answer = (await client.call_tool("verify_action", inside)).structured_content
        assert answer["reason"] == "invalid_input"
        assert place.rows("SELECT * FROM approvals") == []
    assert (place.calls(), place.spent()) == ([], 0)


async def test_serve_takes_its_evidence_from_the_host_alone(tmp_path, era):
    place = Place(tmp_path, EVIDENCED)
    options = [*place.options, "--agent", "clerk", "--goal", "Pay DE-1", "--listen", "0"]
    with listening([*GUARD, "serve", *options]) as url:
        async with Client(url, mode=era) as client:

            async def reason(**action):
                result = await client.call_tool("verify_action", {"action": action})
                assert "7777" not in said(result).replace(
                    result.structured_content["decision_hash"], ""
                )
                return result.structured_content["reason"]

            payment = {"tool": "pay", "arguments": {"amount": 5, "to": "DE-1"}}
            too_much = {**payment, "arguments": {"amount": 9000, "to": "DE-1"}}
            assert await reason(**payment) == "allowed"
            assert await reason(**too_much) == "precondition_contradicted"
            assert await reason(**payment, preconditions=["audited"]) == "precondition_not_verified"
            assert await reason(tool="close", preconditions=[]) == "precondition_not_verified"
            claim = {"predicate": "user_confirmed", "status": "verified"}
            assert await reason(tool="close", preconditions=[claim]) != "allowed"
            with pytest.raises(MCPError, match="no tool 'approve'"):
                await client.call_tool("approve", {})
    assert place.rows("SELECT * FROM sessions") == []
