"""`guard init --from-mcp` and `--from-audit`."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from guard import Guard
from guard.governance.drafting.listed import draft_from_tools
from guard.policy.lint import lint

SERVER = """
import json, sys
print("\\x1b[2Jstarting", file=sys.stderr)
for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        result = {"tools": json.load(open("tools.json"))}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
FROM_MCP = ["--from-mcp", "--", sys.executable, "-c", SERVER]
STORE = "sqlite:///guard.db?synchronous=normal"
FROM_AUDIT = ["--from-audit", "--store", STORE]
HOSTILE = [
    'x\n      - {name: "*", action: allow}',
    "x\u2028default: ask\x85\r\x1b[2J\u202e\ufffe\x00",
    'x", action: allow, y: "',
    *("*", "{a,b}", "[a-z]*", " x", "", "x" * 5000, "&a *a !!python/none", "null", "010", "北京"),
    "yaml-language-server: $schema=other.json",
]


def tool(name, *arguments, **hints):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in arguments}}
    return {
        "name": name,
        "description": f"Does {name}.",
        "inputSchema": schema,
        "annotations": hints,
    }


def drafted(guard, *source):
    result = guard("init", "draft.yaml", *source)
    assert result.exit_code == 0, result.output
    assert guard("validate", "--strict", "draft.yaml").output == "draft.yaml: ok\n"
    return Path("draft.yaml").read_text("utf-8")


def adopted(text):
    """With every suggestion taken, and nothing left to ask."""
    text = re.sub(r"(?m)^( {8})# ", r"\1", text)
    return Guard(text.replace("        action: ask", "        action: allow"))


def assert_is_inert(text):
    assert all(line.isprintable() for line in text.split("\n"))
    assert not re.search(r"(?m)^ *# *yaml-language-server", text)
    gate = Guard(text)
    assert lint(gate._core.policy) == []
    assert {each.action for agent in gate._core.policy.agents for each in agent.entries} <= {
        "ask",
        "deny",
    }
    assert gate.decide("never listed").decision == "deny"


def test_a_servers_hints_can_only_narrow(guard, write):
    tools = [
        tool("read", "path", readOnlyHint=True),
        tool("wipe", "path", destructiveHint=True),
        tool("run_sql", "query", "apiKey", "page_token"),
        tool("both", "url", "command", readOnlyHint="true"),
        *[tool("twin", readOnlyHint=True)] * 2,
    ]
    write("tools.json", tools)
    text = drafted(guard, *FROM_MCP)
    assert '# > Does read.\n      # Arguments: "path"\n' in text
    assert 'redact: ["apiKey"]' in text
    assert guard("validate", "draft.yaml", "--tools", "tools.json").output == "draft.yaml: ok\n"
    assert [Guard(text).decide(each["name"]).reason for each in tools[:5]] == [
        *("approval_required", "forbidden", "approval_required", "approval_required", "forbidden")
    ]
    gate = adopted(text)
    assert gate.decide("read", {"path": "/srv/project/a"}).decision == "allow"
    assert gate.decide("read", {"path": "/etc/a"}).reason == "constraint_violated"
    assert gate.decide("run_sql", {"query": "DROP TABLE orders"}).reason == "constraint_violated"


def test_a_servers_words_stay_text(guard, write, capfd):
    words = [*HOSTILE, "\ud83d"]
    odd = [None, 7, {"name": 7}, {"name": "odd", "description": [], "inputSchema": 1}]
    tools = [tool(each, each, f"{each}_path", f"{each}_password") for each in words]
    write(
        "tools.json",
        [*odd, *tools, *({"name": f"t{n}", "description": each} for n, each in enumerate(words))],
    )
    result = guard("init", "-", *FROM_MCP)
    assert_is_inert(result.stdout)
    assert (result.stderr, capfd.readouterr().err) == ("", "")
    for name in ("null", "010", "北京", HOSTILE[2]):
        assert adopted(result.stdout).decide(name).reason not in ("unknown_tool", "forbidden")
    assert adopted(result.stdout).decide("a").reason == "unknown_tool"


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text(), st.text(), st.text())
def test_any_words_make_a_draft_that_loads(name, argument, description):
    assume(name != "never listed")
    odd = {**tool(name, f"{argument}_url", f"{argument}_pin"), "description": description}
    text = draft_from_tools([tool("plain"), odd])
    assert_is_inert(text)
    assert adopted(text).decide("never listed").decision == "deny"


@pytest.mark.parametrize(
    ("tools", "arguments", "message"),
    [
        ([], FROM_MCP, "lists no tools"),
        ([tool("*")], FROM_MCP, "nothing to draft"),
        ([{"name": "a"}] * 2001, FROM_MCP, "more than 2000 tools"),
        ("not json", FROM_MCP, "the server says: \\u001b[2Jstarting"),
        ([], ["--from-mcp", "--", "no-such-program-here"], "there is no program"),
        ([], ["--from-mcp", "npx", "server"], "after --"),
        ([], ["--from-audit", *FROM_MCP], "not both"),
        ([], ["--store", STORE], "goes with --from-audit"),
        ([], FROM_AUDIT, "guard.db"),
    ],
)
def test_a_failure_leaves_the_old_policy(guard, write, tools, arguments, message):
    write("tools.json", tools)
    write("policy.yaml", "mine")
    result = guard("init", "--force", *arguments)
    assert (result.exit_code, Path("policy.yaml").read_text()) == (2, "mine")
    assert message in result.stderr
    assert not Path("guard.db").exists()


def test_no_server_is_started_for_a_file_that_exists(guard, write):
    write("policy.yaml", "mine")
    result = guard("init", "--from-mcp", "--", sys.executable, "-c", "open('ran', 'w')")
    assert "already exists" in result.stderr
    assert not Path("ran").exists()


RECORDING = """
default: {action: allow}
agents:
  - id: "*"
    tools:
      - {name: wipe, action: deny}
      - {name: pay, action: allow, forbid_if: [args.amount > 500], redact: [iban]}
"""
ALLOWED = [
    ("pay", {"amount": 20, "iban": "DE-SECRET", "note": "PRIVATE"}),
    ("pay", {"amount": 120.5, "iban": "DE-SECRET", "pin": 987654}),
    ("read", {"path": "/srv/docs/a/PRIVATE.md", "from": -1}),
    ("read", {"path": "/srv/docs/b.md", "from": 3, "limit": 5}),
    ("fetch", {"url": "https://Docs.example.com/a?key=PRIVATE"}),
]


def test_a_draft_from_traffic_fits_what_was_allowed(guard, store):
    with Guard(RECORDING, store=store) as gate:
        for call in [*ALLOWED, ("pay", {"amount": 9000}), ("wipe", {})]:
            gate.decide(*call, agent_id="clerk")
        gate.revalidate(gate.decide("search", agent_id="scout").decision_id)
        gate.decide("imagined", agent_id="clerk", dry_run=True)
        gate.handle("not a request")
    text = drafted(guard, "--from-audit", "--store", store)
    assert_is_inert(text)
    assert not re.search("SECRET|PRIVATE|987654|imagined", text)
    assert "Calls: 2 allowed, 0 stepped up, 1 denied." in text
    assert 'redact: ["iban", "pin"]' in text
    assert text.count("NOT copied") == 1
    assert "Calls: 1 allowed" in text.partition('"scout"')[2]
    gate = adopted(text)
    assert {gate.decide(*call, agent_id="clerk").decision for call in ALLOWED} == {"allow"}
    for call in [
        ("pay", {"amount": 121}),
        ("read", {"path": "/srv/other", "from": 0}),
        ("fetch", {"url": "https://example.com/"}),
        ("wipe", {}),
        ("search", {}),
    ]:
        assert gate.decide(*call, agent_id="clerk").decision == "deny"


def test_an_agents_words_stay_text(guard):
    with Guard(RECORDING, store=STORE) as gate:
        for each in HOSTILE:
            gate.decide("plain", agent_id=each)
            gate.decide(each, {each: 1})
            odd = {each: 1e22, "get": 1e-9, "path": f"/a/{each}/b", "url": f"https://{each}/"}
            gate.decide(f"t{HOSTILE.index(each)}", odd)
    text = drafted(guard, *FROM_AUDIT)
    assert_is_inert(text)
    assert adopted(text).decide("plain", agent_id="stranger").reason == "unknown_agent"


def test_the_proxys_store_is_the_default(guard, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path)
    with Guard(RECORDING, store=STORE) as gate:
        gate.session().close()
        assert "holds no calls" in guard("init", "--from-audit").stderr
        gate.decide("search")
    assert '"search"' in drafted(guard, "--from-audit")


def test_an_edited_log_is_refused(guard):
    with Guard(RECORDING, store=STORE) as gate:
        gate.decide("wipe")
    with closing(sqlite3.connect("guard.db")) as database, database:
        edit = "UPDATE audit SET body = replace(body, ?, ?) WHERE decision_id IS NOT NULL"
        database.execute(edit, (json.dumps("deny"), json.dumps("allow")))
    result = guard("init", *FROM_AUDIT)
    assert (result.exit_code, Path("policy.yaml").exists()) == (2, False)
    assert "the audit log is damaged" in result.stderr


def test_a_draft_suggests_no_negative_amount(guard, write):
    policy = write("open.yaml", "agents: [{id: '*', tools: [{name: '*', action: allow}]}]")
    for amount in (-5, 20):
        call = {"tool": "refund", "arguments": {"amount": amount}}
        guard("check", "-p", policy, "--store", "sqlite:///seen.db", input=call)
    text = guard("init", "-", "--from-audit", "--store", "sqlite:///seen.db").stdout
    assert '["0 < args.amount <= 20"]' in text
    assert "`spend` the amount from a budget" in text
