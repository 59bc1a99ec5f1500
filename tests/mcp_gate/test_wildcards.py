"""What `*` and `default` grant besides tools, and what a server may ask of the client's model."""

import pytest
from click.testing import CliRunner

from guard import SigningKey, issue_seal
from guard.cli import main
from guard.integrations.mcp import frames
from tests.mcp_gate.scripted import MODERN, wired
from tests.mcp_gate.support import Place

pytestmark = pytest.mark.anyio

ALL, DEFAULT = {"name": "*", "action": "allow"}, {"default": {"action": "allow"}}
NOTES = {"name": "read", "deny": "private/**"}
READS = {"name": "resources/read", "deny": "notes://other/**"}
SAMPLE, URI = "sampling/createMessage", "notes://private/pay"


def granting(folder, *entries, **rest):
    return Place(folder, {"agents": [{"id": "*", "tools": list(entries)}], **rest})


@pytest.mark.parametrize(
    ("entries", "rest", "is_read"),
    [
        ([NOTES], DEFAULT, False),
        ([ALL, {"name": "read", "action": "deny"}], {}, False),
        ([ALL, {"name": "read", "action": "ask"}], {}, False),
        ([ALL | {"deny": "payroll"}], {}, False),
        ([ALL, {"name": "read", "forbid_if": ['args.name == "pay"']}], {}, False),
        ([ALL, {"name": "read", "returns": {"labels": ["private"]}}], {}, False),
        ([NOTES, READS | {"mode": "observe"}], DEFAULT, False),
        ([NOTES, {"name": "prompts/get", "action": "allow"}], DEFAULT, False),
        ([ALL], {}, True),
        ([], DEFAULT, True),
        ([NOTES, READS], DEFAULT, True),
        ([NOTES, {"name": "resources/*", "action": "allow"}], {}, True),
        ([ALL, NOTES | {"mode": "observe"}], {}, True),
        ([NOTES], DEFAULT | {"mode": "observe"}, True),
    ],
)
async def test_a_wildcard_opens_no_way_around_a_tools_rule(tmp_path, entries, rest, is_read):
    async with wired(place := granting(tmp_path, *entries, **rest)) as wire:
        wire.server.results = [{"resources": [{"uri": URI}]}, {"contents": []}]
        assert bool((await wire.ask("resources/list"))["resources"]) == is_read
        answer = await wire.ask("resources/read", uri=URI)
        assert len(wire.server.received) == 1 + is_read
        assert is_read or "an entry with the name resources/read" in answer["error"]["message"]
    for words in (["verify", "--proofs"], ["replay"]):
        done = CliRunner().invoke(main, ["audit", *words, "--store", place.store])
        assert done.exit_code == 0, done.output


@pytest.mark.parametrize(
    ("entries", "context", "is_passed"),
    [
        ([], "none", True),
        ([], "allServers", False),
        ([ALL, NOTES], "allServers", False),
        ([{"name": SAMPLE, "action": "allow"}], "allServers", True),
        ([{"name": SAMPLE, "action": "allow", "forbid_if": ["args.maxTokens > 5"]}], "none", False),
    ],
)
async def test_sampling_is_decided_in_both_eras(tmp_path, entries, context, is_passed):
    asked = frames.request("s", SAMPLE, {"messages": [], "maxTokens": 9, "includeContext": context})
    async with wired(granting(tmp_path, {"name": "slow", "action": "allow"}, *entries)) as wire:
        await wire.server.push(asked)
        if is_passed:
            assert await wire.next() == asked.data
        else:
            assert [(e["id"], e["error"]["code"]) for e in wire.server.received] == [("s", 403)]
        wire.server.results = [{"resultType": "input_required", "inputRequests": {"a": asked.data}}]
        assert ("inputRequests" in await wire.call("slow", _meta=MODERN)) == is_passed


@pytest.mark.parametrize("is_named", [False, True])
async def test_nor_does_a_seals_wildcard(tmp_path, is_named):
    key = SigningKey.generate()
    seal = issue_seal(key, goal="Tidy up", tools=["*", NOTES, *["resources/read"] * is_named])
    async with wired(granting(tmp_path, ALL, seal_keys=[key.public_key]), seal=seal) as wire:
        wire.server.results = [{"contents": []}]
        assert ("contents" in await wire.ask("resources/read", uri=URI)) == is_named
