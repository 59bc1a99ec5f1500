import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AIRLINE = ROOT.parent / "shared/cases/airline/requests.jsonl"
ESCAPES = ["a\ndecision(allow).", "a\rdecision(allow).", "%* a", "*% decision(allow). %*", "a\0b"]


def solve(program):
    """The decisions that stock clingo shows, in all the program's answers."""
    clingo = [sys.executable, "-m", "clingo", "--models=0", "--outf=2"]
    solved = subprocess.run(clingo, input=program.encode(), capture_output=True)
    assert solved.stderr == b""
    answers = json.loads(solved.stdout)["Call"][0]["Witnesses"]
    return [atom for answer in answers for atom in answer["Value"] if atom.startswith("decision(")]


@pytest.mark.parametrize(("amount", "decision"), [(40, "allow"), (700, "step_up"), (901, "deny")])
def test_stock_clingo_reaches_the_decision(guard, shop, refund, amount, decision):
    program = guard("compile", "-p", shop, "-", input=refund(amount)).stdout
    assert solve(program) == [f"decision({decision})"]
    assert f"%     args.amount = {amount}\n" in program
    assert re.search(r'^% Atom \d+: order\("A-17"\)$', program, re.M)


def test_the_facts_decide_and_not_a_comment(guard, shop, refund):
    program = guard("compile", "-p", shop, "-", input=refund(40)).stdout
    assert solve(program.replace("\nagent_known.\n", "\n")) == ["decision(deny)"]


def test_a_call_in_a_session(guard, write):
    conditions = ["from_goal(args.to)", "not started.send(to=args.to)"]
    entry = {"name": "send", "action": "allow", "preconditions": conditions}
    policy = write("p.json", {"agents": [{"id": "*", "tools": [entry]}]})
    options = ("-p", policy, "--store", "sqlite:///state.db", "-")
    guard("check", *options, input={"op": "open_session", "session": "s", "goal": "Write to ann"})
    call = {"tool": "send", "session": "s", "arguments": {"to": "ann"}}
    program = guard("compile", *options, input=call).stdout
    assert solve(program) == ["decision(allow)"]
    assert '% Value 0: "ann"' in program
    assert "% Lookup 0: " in program


def test_an_unreadable_request(guard):
    program = guard("compile", "-", input="{").stdout
    assert solve(program) == ["decision(step_up)"]
    assert "% Fault 0: not valid JSON" in program


@pytest.mark.parametrize("text", ESCAPES)
def test_text_cannot_leave_its_comment(guard, write, text):
    rule = {"rule_id": text, "premises": ["given"], "conclusion": "derived"}
    conditions = ["derived", "args.text == 'b'", "knows(args.text)"]
    entry = {"name": "*", "action": "allow", "preconditions": conditions}
    policy = {"version": text, "rules": [rule], "agents": [{"id": "*", "tools": [entry]}]}
    claims = [{"predicate": "given", "status": "verified"}]
    request = {"tool": text, "agent_id": text, "args_text": text, "claims": claims}
    program = guard("compile", "-p", write("p.json", policy), "-", input=request).stdout
    assert "% Instance 0: of the rule" in program
    assert solve(program) == ["decision(deny)"]


@pytest.mark.parametrize("command", ["compile", "explain"])
def test_a_redacted_argument_stays_out(guard, write, command):
    conditions = ["args.card == 'other'", "owns(args.card)"]
    entry = {"action": "allow", "preconditions": conditions, "redact": ["card"]}
    request = {"tool": "x", "arguments": {"card": "4111-secret"}}
    output = guard(command, "-p", write("p.json", {"default": entry}), "-", input=request).stdout
    assert "precondition_contradicted" in output
    assert "4111-secret" not in output


@pytest.mark.skipif(not AIRLINE.exists(), reason="the airline cases are not beside the checkout")
def test_airline_calls_agree_with_the_gate(guard):
    policy = str(ROOT / "scenarios/tau_airline/policy.yaml")
    for request in AIRLINE.read_text("utf-8").splitlines()[::15]:
        decision = json.loads(guard("check", "-p", policy, input=request).stdout)["decision"]
        program = guard("compile", "-p", policy, "-", input=request).stdout
        assert solve(program) == [f"decision({decision})"]
