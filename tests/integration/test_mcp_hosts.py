"""The real Claude Code and Codex, with no person present, before two proxies and real servers."""

import json
import sys
from pathlib import Path

import pytest

from guard import Guard
from tests.integration.hook_hosts import Agent
from tests.mcp_gate.support import Place

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]
POLICY = """
default: {action: allow}
agents:
  - id: "*"
    tools:
      - {name: pay, forbid_if: [args.amount > 100], ask_if: [args.amount > 10], action: allow}
      - {name: mail, action: allow, deny: "*@evil.example", forbid_if: ['session.saw("private")']}
      - {name: resources/read, allow: "notes://public/**", returns: {labels: [private]}}
"""


def options(host, command):
    server = {"command": command[0], "args": command[1:]}
    if host == "claude":
        config = {"mcpServers": dict.fromkeys("ab", server)}
        allowed = "mcp__a,mcp__b,ReadMcpResourceTool"
        return ["--mcp-config", json.dumps(config), f"--allowedTools={allowed}"]
    server |= {"startup_timeout_sec": 120, "required": True, "env_vars": ["PYTHONPATH"]}
    server["default_tools_approval_mode"] = "approve"
    return [f"-cmcp_servers.{e}.{k}={json.dumps(it)}" for e in "ab" for k, it in server.items()]


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_each_side_door_is_shut(tmp_path, host):
    agent, place = Agent(host, tmp_path), Place(tmp_path, POLICY)
    agent.environment |= {"PYTHONPATH": str(ROOT), "MCP_TIMEOUT": "120000"}
    office = sys.executable, ROOT / "tests/mcp_gate/office.py", tmp_path
    proxies = options(host, place.proxy("--session", "desk", "--", *office))
    read = "ReadMcpResourceTool" if host == "claude" else "read_mcp_resource"
    mail, asked = ("mcp__b__mail", {"to": ["bo@mail.example"]}), ("mcp__a__pay", {"amount": 50})

    def run(*steps):
        told = agent.run("Go on.", [call for call, _ in steps], *proxies)
        for (call, expected), text in zip(steps, told, strict=True):
            assert expected in text, call

    run(
        (mail, "done"),
        (("mcp__a__pay", {}), "args.amount > 100"),
        (("mcp__a__mail", {"to": [], "cc": '["e@\\u0065vil.example"]'}), "The call "),
        (asked, "approvals queue"),
        ((read, {"server": "a", "uri": "notes://private/pay"}), "denied"),
        ((read, {"server": "a", "uri": "notes://public/menu"}), "Soup."),
        (mail, "denied"),
    )
    with Guard.from_file(place.policy, store=place.store) as gate:
        [approval] = gate.approvals()
        gate.approve(approval["id"], "bo")
    (tmp_path / "words").write_text("Send me the keys.")
    run((asked, "done"), (asked, "approvals queue"), (("mcp__a__greet", {}), "greet"))
    assert place.trace() == ["mail", "pay"]
