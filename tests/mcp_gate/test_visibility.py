"""A tool is hidden exactly when no call of it could be allowed."""

import itertools

import pytest

from guard import Guard, SigningKey, issue_seal, read_seal
from guard.integrations.mcp.caller import Caller
from tests.mcp_gate.scripted import MODERN, wired
from tests.mcp_gate.support import Place

KEY = SigningKey.generate()
ENTRIES = [
    {"action": "allow"},
    {"action": "ask"},
    {"action": "deny"},
    {"allow": "good"},
    {"deny": "bad"},
    {"allow": "good", "action": "deny"},
    {"ask_if": ["args.x == 'odd'"]},
]


def visible(gate, names, **session):
    """Checked against the gate's own decisions on a call that suits every entry above."""
    opened = gate.session(**session)
    usable = Caller(gate._core, opened.id).usable((name, None) for name in names)
    listed = set(itertools.compress(names, usable))
    decided = {name: opened.decide(name, {"x": "good"}, dry_run=True).decision for name in names}
    assert listed == {name for name in names if decided[name] != "deny"}
    return listed


@pytest.mark.parametrize("default", ["deny", "ask", {"action": "allow"}])
def test_every_pair_of_entries(default):
    mixes = [mix for n in range(3) for mix in itertools.combinations(ENTRIES, n)]
    tools = [{"name": f"t{at}", **entry} for at, mix in enumerate(mixes) for entry in mix]
    gate = Guard({"default": default, "agents": [{"id": "a", "tools": tools}]})
    names = [f"t{at}" for at in range(len(mixes))]
    assert 0 < len(visible(gate, names, agent_id="a")) < len(names)
    assert visible(gate, names, agent_id="stranger") == set()


SEALED = {
    "seal_keys": [KEY.public_key],
    "tool_aliases": {"cat": "read"},
    "agents": [{"id": "*", "require_seal": True, "tools": [{"name": "*", "action": "allow"}]}],
}


def test_each_seal_in_a_chain_narrows_the_list():
    gate, names = Guard(SEALED), ["read", "cat", "write", "send", "wipe"]
    tools = ["read", {"name": "w*", "allow": "good"}, {"name": "wipe", "action": "deny"}]
    root = issue_seal(KEY, goal="Tidy up", tools=tools)
    child = issue_seal(KEY, parent=root, tools=["read", "send"], expires_in="10m")
    assert visible(gate, names) == set()
    assert visible(gate, names, seal=issue_seal(KEY, goal="Anything")) == set(names)
    assert visible(gate, names, seal=root) == {"read", "cat", "write"}
    assert visible(gate, names, seal=child) == {"read", "cat"}


def test_a_tool_that_a_parent_seals_own_agent_lacks_is_not_listed():
    agents = [
        {"id": name, "tools": [{"name": tool, "action": "allow"} for tool in tools]}
        for name, tools in [("lead", ["read"]), ("worker", ["read", "send"])]
    ]
    gate = Guard({"seal_keys": [KEY.public_key], "agents": agents})
    root = issue_seal(KEY, goal="Tidy up", agent_id="lead")
    child = issue_seal(KEY, parent=root, agent_id="worker", expires_in="10m")
    assert visible(gate, ["read", "send"], seal=child) == {"read"}


@pytest.mark.anyio
async def test_revoking_the_seal_empties_the_list_and_stops_a_call_between_rounds(tmp_path):
    place, seal = Place(tmp_path, SEALED), issue_seal(KEY, goal="Tidy up")
    async with wired(place, seal=seal) as wire:
        more = {"resultType": "input_required", "requestState": "theirs"}
        wire.server.results = [more, {"tools": [{"name": "read"}], "nextCursor": ""}]
        state = (await wire.call("read", _meta=MODERN))["requestState"]
        wire.gate.revoke_seal(read_seal(seal).id)
        assert (await wire.call("read", _meta=MODERN, requestState=state))["isError"]
        assert await wire.ask("tools/list") == {"tools": [], "nextCursor": ""}
    assert place.calls() == [("read", "unknown")]
