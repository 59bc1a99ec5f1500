"""The same call has the same decision hash through every front end."""

import json
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from functools import partial

import pytest
from click.testing import CliRunner

from guard import CallStoppedError, Guard
from guard.cli import main
from guard.integrations.hooks.hosts import HOSTS
from tests.audit.logs import whole_records
from tests.server.support import Server

POLICY = """
tool_aliases: {make_refund: refund}
budgets:
  refunds: {limit: 1000, per: [user]}
agents:
  - id: support
    tools:
      - name: refund
        action: allow
        forbid_if: ['args.order.id == "13"']
        ask_if: [args.amount > 50]
        spend: {refunds: args.amount}
        redact: [card]
"""
TOOL, CALLER = "make_refund", {"agent_id": "support", "user": "ann"}
# Fractions, nesting, accents, null and a secret: each is something that a translation could bend.
CALLS = [
    {"order": {"id": order, "tags": ["café", "退款", None, True]}, "amount": amount, "card": "4111"}
    for order, amount in [("17", 19.99), ("13", 20), ("17", 80.1)]
]
OUTCOMES = [("allow", "allowed"), ("deny", "forbidden"), ("step_up", "approval_required")]
SERVER = """
import json, sys
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        names = dict.fromkeys(("order", "amount", "card"), {})
        tool = {"name": "make_refund", "inputSchema": {"type": "object", "properties": names}}
        answer = {"content": [], "tools": [tool], "protocolVersion": "2025-11-25"}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answer}), flush=True)
"""


def store(folder):
    return f"sqlite:///{folder}/guard.db?synchronous=normal"


def options(folder):
    return ["--policy", str(folder / "policy.yaml"), "--store", store(folder)]


def guard(*words, input):
    result = CliRunner().invoke(main, words, input=json.dumps(input))
    assert result.exit_code == 0, result.output
    return result.stdout


def logged(folder):
    records = whole_records(f"sqlite:///{folder}/guard.db")
    return [record["answer"] for record in records if "answer" in record]


def through_check(folder):
    requests = ({"tool": TOOL, "arguments": call, **CALLER} for call in CALLS)
    return [json.loads(guard("check", *options(folder), input=each)) for each in requests]


def through_http(folder):
    with Server(folder, policy=POLICY) as server:
        requests = ({"tool": TOOL, "arguments": call, **CALLER} for call in CALLS)
        return [server.ask("/authorize", each) for each in requests]


def through_authzen(folder):
    common = {
        "subject": {"type": "identity", "id": "ann"},
        "action": {"name": "tools/call"},
        "context": {"agent": "support"},
    }
    with Server(folder, policy=POLICY) as server:
        tools = ({"type": "tool", "id": TOOL, "properties": call} for call in CALLS)
        ask = partial(server.ask, "/access/v1/evaluation")
        return [ask({**common, "resource": tool})["context"] for tool in tools]


def through_mcp_proxy(folder):
    command = [sys.executable, "-m", "guard", "mcp", "proxy", *options(folder)]
    command += ["--agent=support", "--user=ann", "--", sys.executable, "-c", SERVER]
    requests = [("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})]
    requests += [("tools/call", {"name": TOOL, "arguments": call}) for call in CALLS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as proxy:
        for number, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=proxy.stdin, flush=True)
            assert "result" in json.loads(proxy.stdout.readline())
    return logged(folder)


def through_hook(host, folder):
    for number, call in enumerate(CALLS):
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(folder)}
        event |= {"tool_use_id": f"t{number}", "tool_name": TOOL, "tool_input": call}
        guard("hook", host, *options(folder), "--agent=support", "--user=ann", input=event)
    return logged(folder)


def through_protect(folder):
    with Guard(POLICY, store=store(folder)) as gate:

        @gate.session(**CALLER).protect
        def make_refund(order: dict, amount: Decimal, card: str = "4111"):
            return "refunded"

        for call in CALLS:
            with suppress(CallStoppedError):
                make_refund(call["order"], Decimal(str(call["amount"])))
    return logged(folder)


FRONT_ENDS = {
    "guard check": through_check,
    "POST /authorize": through_http,
    "AuthZEN": through_authzen,
    "MCP proxy": through_mcp_proxy,
    **{f"{host} hook": partial(through_hook, host) for host in HOSTS},
    "protect": through_protect,
}


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_the_hash_is_that_of_the_python_api(front_end, tmp_path):
    with Guard(POLICY, store="memory") as gate:
        decisions = [gate.decide(TOOL, call, **CALLER) for call in CALLS]
    assert [(each.decision, each.reason) for each in decisions] == OUTCOMES

    (tmp_path / "policy.yaml").write_text(POLICY)
    # A front end may decide a call twice, as when it revalidates an allow.
    hashes = dict.fromkeys(answer["decision_hash"] for answer in FRONT_ENDS[front_end](tmp_path))
    assert list(hashes) == [each.decision_hash for each in decisions]
