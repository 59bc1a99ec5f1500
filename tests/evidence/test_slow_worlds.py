"""A standing world that takes long holds up only the calls that read a claim."""

import asyncio
import json
import threading
import time

from guard import Guard
from worldstate_providers import CallableProvider, FileProvider

POLICY = """
claims: {locked: {}}
agents:
  - id: clerk
    tools:
      - {name: unrelated, action: allow}
      - {name: related, action: allow, forbid_if: [locked(user)]}
"""


def write_world(folder, version, *locked):
    users = [*locked, *(f"user {number}" for number in range(2000))]
    claims = [{"predicate": "locked", "arguments": [each], "status": "verified"} for each in users]
    (folder / "new.json").write_text(json.dumps({"version": version, "claims": claims}))
    (folder / "new.json").replace(folder / "world.json")


def test_while_a_large_file_is_read_only_its_readers_wait(tmp_path, monkeypatch):
    (tmp_path / "p.yaml").write_text(f"{POLICY}world_state: {{type: file, path: world.json}}")
    write_world(tmp_path, "1")
    gate, may_load, loads = Guard.from_file(tmp_path / "p.yaml"), threading.Event(), []
    # Only the session says who the agent is, and so which conditions there are.
    session = gate.session(agent_id="clerk", user="ann")
    assert session.decide("related").reason == "allowed"

    def load(self, raw, load=FileProvider._load):
        loads.append(may_load.wait(60))
        return load(self, raw)

    async def main():
        waiting = [asyncio.create_task(session.adecide("related")) for _ in range(100)]
        for _ in range(10):
            unrelated = await session.adecide("unrelated")
            assert (unrelated.reason, unrelated.world_version) == ("allowed", None)
        assert not any(each.done() for each in waiting)
        may_load.set()
        return {(each.reason, each.world_version) for each in await asyncio.gather(*waiting)}

    monkeypatch.setattr(FileProvider, "_load", load)
    write_world(tmp_path, "2", "ann")
    assert asyncio.run(main()) == {("forbidden", "2")}
    (tmp_path / "p.yaml").write_text(f"version: next\n{(tmp_path / 'p.yaml').read_text()}")
    assert gate.handle({"op": "config_reload"})["version"] == "next"
    assert session.decide("related").reason == "forbidden"
    assert loads == [True]


def test_a_slow_source_is_asked_only_by_the_calls_that_read_it():
    asked = []

    def world(_):
        asked.append(time.sleep(0.06))
        return [{"predicate": "locked", "arguments": ["ann"], "status": "verified"}]

    session = Guard(POLICY, providers=[CallableProvider(world)]).session(
        agent_id="clerk", user="ann"
    )
    tools = ["related", "unrelated", "unrelated", "related"]
    reasons = [session.decide(tool).reason for tool in tools]
    assert (reasons, len(asked)) == (["forbidden", "allowed", "allowed", "forbidden"], 2)
