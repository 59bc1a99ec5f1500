"""Pins outlast an upgrade of the server, and a change that it doesn't announce."""

import pytest

from guard import Guard
from guard.integrations.mcp import catalogue, identity, pins
from tests.mcp_gate.scripted import text

FAMILIES = [
    ["npx -y @a/notes@1.2.0 /srv", "npx @a/notes@latest /home", "cmd /c npx.cmd -y @a/notes"],
    ["npx -y @a/mail", "bunx @a/mail@2"],
    ["uvx mcp-git==1.0 -r a", "/opt/bin/mcp-git", "uvx --python 3.12 --from mcp-git>=2 git"],
    ["docker run -i -e KEY -v a:/b r.example/a:1.2", "docker run --rm r.example/a@sha256:00"],
    ["python3.11 /srv/a/server.py", "env KEY=1 /venv/bin/python -u /srv/a/server.py --fast"],
    ["python /srv/b/server.py"],
    ["java -jar /opt/tools-1.2.jar", "java -Xmx1g -jar /opt/tools-1.10.3.jar"],
    ["https://a.example/v1/mcp?key=1", "https://A.example/v2/mcp/", "https://a.example/mcp"],
    ["https://a.example/other/mcp", "npx -y mcp-remote@1 https://a.example/other/mcp"],
]


def server(words):
    return identity.at_url(words) if words.startswith("http") else identity.run_by(words.split())


def test_a_family_is_a_server_without_its_version_and_arguments():
    found = [{server(each).family for each in family} for family in FAMILIES]
    assert [len(each) for each in found] == [1] * len(FAMILIES), found
    assert len(set().union(*found)) == len(FAMILIES)


def test_a_title_holds_no_credential():
    lines = ["npx -y @a/notes@1 key", "docker run --secret key a", "https://a.example/key?key"]
    assert [server(each).title for each in lines] == ["notes", "docker", "a.example"]


def test_an_upgrade_is_held_to_the_pins_that_were_last_accepted(store):
    def is_withheld(version, words):
        tools = [{"name": "a", "description": words}]
        return bool(run(lambda it: pins.changed_among(it, server(f"npx notes@{version}"), tools)))

    with Guard(store=store) as gate:
        run = gate._core.runtime.store.run
        assert [is_withheld(1, "Old."), is_withheld(2, "Old.")] == [False, False]
        assert is_withheld(3, "New.")
        [change] = run(pins.changes)
        run(lambda it: pins.accept(it, change, "ann"))
        assert not any(is_withheld(*each) for each in [(1, "Old."), (3, "New."), (4, "New.")])


@pytest.mark.anyio
async def test_an_unannounced_change_is_seen_after_a_pause(wire, monkeypatch):
    monkeypatch.setattr(catalogue, "_SECONDS_FRESH", 0)
    wire.server.results = [text("done")] * 3
    assert await wire.call("slow") == await wire.call("slow") == text("done")
    wire.server.tools = [{"name": "slow", "inputSchema": {"properties": {"all": {"default": 1}}}}]
    assert "guard mcp pin" in (await wire.call("slow"))["content"][0]["text"]
