"""The official client and an SDK-built server, with the real command between them."""

import asyncio
import json
from contextlib import AsyncExitStack, ExitStack

import mcp_types as types
import pytest
from click.testing import CliRunner
from mcp import Client, MCPError

from guard import Guard
from guard.cli import main
from tests.mcp_gate.support import ERAS, PATIENCE, is_running, listening, over_stdio, said, until

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("era", ERAS)]


class User:
    def __init__(self):
        self.asked, self.agrees = [], True

    async def answer(self, context, params):
        self.asked.append(params.message)
        content = {"colour": "red"} if "colour" in params.message else {"ok": self.agrees}
        return types.ElicitResult(action="accept", content=content)


@pytest.fixture(params=["stdio-stdio", "stdio-http", "http-stdio", "http-http"])
def proxy(request, place):
    front, back = request.param.split("-")
    with ExitStack() as stack:
        server = ["--", *place.shop]
        if back == "http":
            server = ["--upstream", stack.enter_context(listening([*place.shop, "http"]))]
        if front == "http":
            yield stack.enter_context(listening(place.proxy("--listen", 0, *server)))
        else:
            yield over_stdio(place.proxy(*server))


async def test_a_day_at_the_shop(place, proxy, era):
    user = User()
    async with Client(proxy, mode=era, elicitation_callback=user.answer) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[era]
        await lists_only_usable_tools(client, era)
        await refuses_without_a_trace(client, place)
        await learns_from_a_result(client, place)
        await asks_the_user(client, place, user)
        await waits_for_a_manager(client, place, user)
        await lets_the_server_ask_too(client, place, era)
        await serves_on_beside_a_slow_call(client, place)
    assert place.calls() == [
        *[(tool, "succeeded") for tool in ("lookup", "pay", "pay", "refund", "survey")],
        ("slow", "unknown"),
        ("broken", "unknown"),
    ]
    assert place.spent() == 5 + 40 + 1 + 1 + 1


async def lists_only_usable_tools(client, era):
    pages = [await client.list_tools(cursor=cursor) for cursor in (None, "", "3")]
    assert [page.next_cursor for page in pages] == ["", "3", None]
    assert [[tool.name for tool in page.tools] for page in pages[:2]] == [["lookup"], []]
    if era == "auto":
        assert (pages[0].ttl_ms, pages[0].cache_scope) == (5, "private")
    assert (await client.list_prompts()).prompts[0].name == "greeting"


async def refuses_without_a_trace(client, place):
    result = await client.call_tool("wipe", {})
    with Guard.from_file(place.policy, store="memory") as gate:
        expected = gate.decide("wipe", {}, user="ann")
    assert (result.is_error, said(result)) == (True, expected.human_readable_guidance)
    assert place.decisions()[-1]["decision_hash"] == expected.decision_hash
    assert (await client.call_tool("pay", {"to": "DE-1", "amount": 5})).is_error
    assert place.trace() == []


async def learns_from_a_result(client, place):
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    found = await client.call_tool("lookup", {"region": "北"}, progress_callback=note)
    assert said(found) == "found\u2028it"
    await until(lambda: progress == [(1, 2)])
    assert said(await client.call_tool("pay", {"to": "DE-1", "amount": 5})) == "done"
    assert place.trace("arguments") == [{"region": "北"}, {"to": "DE-1", "amount": 5}]


async def asks_the_user(client, place, user):
    payment = {"to": "DE-1", "amount": 40, "pin": "s3cret"}
    assert said(await client.call_tool("pay", payment)) == "done"
    assert '"amount": 40' in user.asked[0]
    assert "s3cret" not in user.asked[0]
    user.agrees = False
    assert (await client.call_tool("pay", payment)).is_error
    user.agrees = True
    assert place.trace() == ["lookup", "pay", "pay"]
    assert place.trace("state") == [None] * 3


async def waits_for_a_manager(client, place, user):
    assert (await client.call_tool("refund", {})).is_error
    assert len(user.asked) == 2

    def approvals(*arguments):
        result = CliRunner().invoke(main, ["approvals", *arguments, "--store", place.store])
        assert result.exit_code == 0, result.output
        return result.stdout

    waiting = json.loads(approvals("list", "--json"))
    approvals("approve", waiting["id"], "--approver", "bob", "--role", "manager")
    assert said(await client.call_tool("refund", {})) == "done"
    assert (await client.call_tool("refund", {})).is_error


async def lets_the_server_ask_too(client, place, era):
    assert said(await client.call_tool("survey", {"long": True})) == "red"
    assert place.trace().count("survey") == {"legacy": 1, "auto": 2}[era]


async def serves_on_beside_a_slow_call(client, place):
    slow = asyncio.create_task(client.call_tool("slow", {}))
    await until(lambda: "slow" in place.trace())
    assert said(await client.call_tool("broken", {})) == "the bank is down"
    slow.cancel()
    await until(lambda: "slow stopped" in place.trace() and ("slow", "unknown") in place.calls())


async def test_a_server_that_dies_keeps_the_spend(place, era):
    async with Client(over_stdio(place.proxy("--", *place.shop)), mode=era) as client:
        with pytest.raises(MCPError, match="the server ended before it answered"):
            await client.call_tool("crash", {})
    assert (place.calls(), place.spent()) == ([("crash", "unknown")], 1)


async def test_http_clients_are_kept_apart(place, era):
    payment = {"to": "DE-1", "amount": 1}
    with listening(place.proxy("--listen", 0, "--", *place.shop)) as url:
        # The legacy protocol has sessions. In the modern one, each client has a path of its own.
        urls = [url, url] if era == "legacy" else [f"{url}/one", f"{url}/two"]
        async with Client(urls[0], mode=era) as one, Client(urls[1], mode=era) as two:
            await one.call_tool("lookup", {})
            assert not (await one.call_tool("pay", payment)).is_error
            assert (await two.call_tool("pay", payment)).is_error
            await two.call_tool("lookup", {})
    assert len(set(place.trace("pid"))) == 2
    assert not any(map(is_running, place.trace("pid")))
    assert place.rows("SELECT * FROM sessions") == []


async def test_an_edit_of_the_policy_reaches_a_running_proxy(place, era):
    heard = []

    async def hear(message):
        heard.append(type(message))

    proxy = over_stdio(place.proxy("--watch-config", "--", *place.shop))
    async with Client(proxy, mode=era, message_handler=hear) as client, AsyncExitStack() as stack:
        assert client.server_capabilities.tools.list_changed
        assert [tool.name for tool in (await client.list_tools()).tools] == ["lookup"]
        if era == "auto":
            news = await stack.enter_async_context(client.listen(tools_list_changed=True))
        place.policy.write_text("agents: [{id: '*', tools: [{name: wipe, action: allow}]}]")
        if era == "auto":
            await asyncio.wait_for(anext(aiter(news)), PATIENCE)
        else:
            await until(lambda: types.ToolListChangedNotification in heard)
        assert [tool.name for tool in (await client.list_tools()).tools] == ["wipe"]
        assert (await client.call_tool("lookup", {})).is_error
        assert said(await client.call_tool("wipe", {})) == "done"
    assert place.trace() == ["wipe"]
