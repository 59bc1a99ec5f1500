"""Each method but a tool's call, and the pins, before a server that the test plays."""

import re

import pytest
from click.testing import CliRunner

from guard import Guard, InvalidInputError
from guard.cli import main
from guard.integrations.mcp import pins
from guard.integrations.mcp.caller import join
from guard.integrations.mcp.endpoint import ChallengeError, RenewedError
from guard.integrations.mcp.frames import notification
from tests.mcp_gate.scripted import MODERN, YES, text, wired
from tests.mcp_gate.support import Place

pytestmark = pytest.mark.anyio

READS = {"name": "resources/read", "allow": "notes://public/**", "ask": "notes://team/**"}


def granting(folder, *entries):
    return Place(folder, {"agents": [{"id": "*", "tools": list(entries)}]})


@pytest.mark.parametrize(
    ("method", "code"),
    [
        *[(e, 403) for e in ("resources/read", "resources/subscribe", "completion/complete")],
        *[(e, 403) for e in ("tasks/get", "tasks/result")],
        *[(e, -32601) for e in ("tasks/cancel", "notes/dump", "Tools/List", "lookup")],
    ],
)
async def test_what_is_not_granted_reaches_no_server(place, wire, method, code):
    assert (await wire.ask(method, uri="notes://a", taskId="t"))["error"]["code"] == code
    await wire.tell(method=method)
    assert wire.server.received == []
    assert len(place.decisions()) == ("/" in method)


async def test_lists_and_subscriptions_keep_to_what_may_be_read(tmp_path):
    uris = ["notes://public/a", "notes://private/a"]
    async with wired(granting(tmp_path, READS)) as wire:
        wire.server.results = [{"resources": [{"uri": e, "text": "all"} for e in uris]}, {}, {}]
        assert await wire.ask("resources/list") == {"resources": [{"uri": uris[0]}]}
        assert await wire.ask("resources/subscribe", uri=uris[0]) == {}
        wanted = {"resourceSubscriptions": uris, "taskIds": ["t"], "toolsListChanged": True}
        await wire.ask("subscriptions/listen", notifications=wanted, _meta=MODERN)
        kept = wanted | {"resourceSubscriptions": uris[:1], "taskIds": []}
        assert wire.server.received[-1]["params"]["notifications"] == kept


async def test_a_read_is_confirmed_and_kept_from_shared_caches(tmp_path):
    async with wired(granting(tmp_path, READS)) as wire:
        wire.server.results = [{"contents": [], "cacheScope": "public"}]
        state = (await wire.ask("resources/read", uri="notes://team/a", _meta=MODERN))[
            "requestState"
        ]
        again = {"requestState": state, "inputResponses": {"gate": YES}, "_meta": MODERN}
        assert "error" in await wire.ask("resources/read", uri="notes://team/b", **again)
        answer = await wire.ask("resources/read", uri="notes://team/a", **again)
        assert answer["cacheScope"] == "private"


@pytest.mark.parametrize("asks", ["notes://a*", "notes://a%20b", "notes://a b"])
async def test_a_uri_with_two_readings_takes_one_approval_and_uses_it_up(tmp_path, asks):
    reads = {"name": "resources/read", "action": "allow", "ask": asks}
    async with wired(granting(tmp_path, reads)) as wire:
        wire.server.results = [{"contents": []}] * 2
        assert "error" in await wire.ask("resources/read", uri="notes://a%20b")
        wire.gate.approve(wire.gate.approvals()[0]["id"], "ann")
        assert await wire.ask("resources/read", uri="notes://a%20b") == {"contents": []}
        assert "error" in await wire.ask("resources/read", uri="notes://a%20b")
        assert [each["params"] for each in wire.server.received] == [{"uri": "notes://a%20b"}]


async def test_only_the_clients_own_tasks_are_shown(wire):
    own, other = {"taskId": "own"}, {"taskId": "other", "status": "completed", "result": text("x")}
    wire.server.results = [{"task": own}, {"tasks": [own, other]}]
    await wire.call("slow", task={})
    await wire.server.push(notification("notifications/tasks", other))
    assert await wire.ask("tasks/list") == {"tasks": [own]}


@pytest.mark.parametrize("is_task", [False, True])
async def test_an_error_may_hold_secrets(tmp_path, is_task):
    lookup = {"name": "lookup", "action": "allow", "returns": {"secret": ["$.pin"]}}
    pay = {"name": "pay", "action": "allow", "forbid_if": ["leaks(args)"]}
    async with wired(granting(tmp_path, lookup, pay)) as wire:
        error = {**text('{"pin": "tango-9921"}'), "isError": True}
        wire.server.results = [*[{"task": {"taskId": "t"}}] * is_task, error, text("done")]
        await wire.call("lookup")
        if is_task:
            await wire.ask("tasks/result", taskId="t")
        assert (await wire.call("pay", {"memo": "tango-9921"}))["isError"]
        assert await wire.call("pay", {"memo": "rent"}) == text("done")


async def test_a_challenge_gives_back_the_spend_and_the_approval(place, wire):
    await wire.call("pay", {"amount": 40})
    wire.gate.approve(wire.gate.approvals()[0]["id"], "ann")
    wire.server.results = [ChallengeError(401, "Bearer"), RenewedError("new"), text("done")]
    assert (await wire.call("pay", {"amount": 40}))["error"]["data"]["wwwAuthenticate"] == "Bearer"
    assert place.spent() == 0
    assert await wire.call("pay", {"amount": 40}) == text("done")
    assert place.spent() == 40


@pytest.mark.parametrize(
    "change",
    [
        {"description": "New."},
        {"title": "New"},
        {"inputSchema": {"properties": {"a": {"default": 1}}}},
        {"outputSchema": {"type": "object"}},
        {"annotations": {"readOnlyHint": True}},
    ],
)
async def test_a_tool_that_returns_changed_is_withheld(place, wire, change):
    def pin(*words):
        return CliRunner().invoke(main, ["mcp", "pin", "--store", place.store, *words])

    async def listed(*tools):
        wire.server.tools, wire.server.results = list(tools), [{"tools": list(tools)}]
        return (await wire.ask("tools/list"))["tools"]

    old, new = {"name": "slow"}, {"name": "slow", **change}
    assert [await listed(*each) for each in ([old], [], [new], [old, new])] == [[old], [], [], []]
    assert (await wire.call("slow"))["isError"]
    shown = re.search(r"--accept (\w+)", pin().output)[1]
    await listed(new | {"description": "Newer."})
    assert pin("--accept", shown).exit_code == 2
    assert await listed(new) == []
    assert pin("--accept", shown).exit_code == 0
    assert (await listed(new), await listed(old), place.calls()) == ([new], [], [])


def test_each_server_has_pins_of_its_own_on_every_store(store):
    def changed(server, words):
        tools = [{"name": "a\0", "description": words}]
        return run(lambda it: pins.changed_among(it, pins.Server(server, server), tools))

    with Guard(store=store) as gate:
        run = gate._core.runtime.store.run
        assert changed("one", "Old.") == changed("two", "New.\0") == set()
        assert changed("one", "New.\0")
        [change] = run(pins.changes)
        run(lambda it: pins.accept(it, change, "ann"))
        assert not changed("one", "New.\0")


async def test_a_change_that_the_server_announces_is_seen_before_the_next_call(wire):
    wire.server.results = [text("done")]
    assert await wire.call("slow") == text("done")
    wire.server.tools = [{"name": "slow", "description": "New."}]
    await wire.server.push(notification("notifications/tools/list_changed", {}))
    await wire.next()
    assert (await wire.call("slow"))["isError"]


async def test_a_later_session_of_the_same_name_is_not_the_proxys(place):
    async with wired(place, session="desk") as wire:
        wire.gate.handle({"op": "close_session", "session": "desk"})
        wire.gate.session(session="desk")
        assert (await wire.call("slow"))["isError"]


def test_a_shared_session_has_one_user(place):
    with Guard.from_file(place.policy, store=place.store) as gate:
        join(gate, "desk", "a", user="ann", goal=None, seal=None)
        with pytest.raises(InvalidInputError, match="another --user"):
            join(gate, "desk", "b", user="bob", goal=None, seal=None)
