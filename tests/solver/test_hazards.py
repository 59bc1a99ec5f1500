"""Clingo wraps integers, keeps symbols for ever, can't stop grounding and only logs its doubts."""

import re
import subprocess
import sys
from decimal import Decimal

import clingo
import pytest

from guard import Guard, Limits
from guard.common.programs import Programs, shipped_programs
from guard.solver import Solver, SolverError

INT_MIN = -(2**31)


def policy(*preconditions, **more):
    entry = {"name": "pay", "action": "allow", "preconditions": list(preconditions), **more}
    return {"claims": {"owns": {}, "locked": {}}, "agents": [{"id": "*", "tools": [entry]}]}


def owns(card):
    return {"predicate": "owns", "arguments": [card], "status": "verified"}


def solver_for(text):
    return Solver(Programs({"test.lp": text}, {}), memo_facts=1000)


@pytest.fixture
def added(monkeypatch):
    """Every text that reaches clingo."""
    texts, add = [], clingo.Control.add

    def watched(control, *arguments):
        texts.append(arguments[-1])
        return add(control, *arguments)

    monkeypatch.setattr(clingo.Control, "add", watched)
    return texts


@pytest.mark.parametrize(
    ("condition", "arguments", "reason"),
    [
        ("args.a <= 500", {"a": 2**32 + 1}, "precondition_contradicted"),
        ("args.a <= 500", {"a": 2**31}, "precondition_contradicted"),
        ("args.a <= 500", {"a": 2**64 + 1}, "precondition_contradicted"),
        ("args.a + 1 > args.a", {"a": 2**31 - 1}, "allowed"),
        ("args.a * args.a <= 500", {"a": 2**16}, "precondition_contradicted"),
        ("sum(args.a) <= 500", {"a": [2**30] * 4}, "precondition_contradicted"),
        ("args.a / args.b == 2147483648", {"a": INT_MIN, "b": -1}, "allowed"),
        ("args.a / args.b > 0", {"a": 1, "b": 0}, "invalid_input"),
        ("args.a <= 500", {"a": Decimal("500.000000000000000000001")}, "precondition_contradicted"),
        ("time(args.a) > time('2026-01-01')", {"a": "2038-01-19T03:14:08Z"}, "allowed"),
    ],
)
def test_numbers_never_wrap(condition, arguments, reason):
    assert Guard(policy(condition)).decide("pay", arguments).reason == reason


def test_a_claim_about_a_number_is_not_about_its_wrapped_twin():
    gate = Guard(policy("owns(args.card)"))
    assert gate.decide("pay", {"card": 2**32 + 1}, claims=[owns(2**32 + 1)]).reason == "allowed"
    assert gate.decide("pay", {"card": 2**32 + 1}, claims=[owns(1)]).decision == "step_up"


@pytest.mark.parametrize("term", [2**31, -1, True, 1.5, "Variable", "a b", "a\0", "p). q(", ""])
def test_only_small_numbers_and_words_go_in(term):
    with pytest.raises(SolverError, match="small number or a word"):
        solver_for("#show p/1.").answer((("p", term),))


def test_no_text_of_a_call_claim_or_policy_reaches_clingo(added):
    marked = policy("owns(args.zebra)", "args.zebra != 'zebra'", allow="*zebra*", action=None)
    marked["rules"] = [{"rule_id": "zebra", "premises": ["owns(A)"], "conclusion": "zebra(A)"}]
    marked["agents"][0]["tools"][0]["preconditions"].append("zebra(args.zebra)")
    card = 'zebra"). decision(allow). %'
    decision = Guard(marked, limits=Limits(memo_facts=0)).decide(
        "pay", {"zebra": card}, agent_id="zebra", user="zebra", claims=[owns(card)]
    )
    assert decision.reason == "allowed"
    assert "zebra" in " ".join(step.statement for step in decision.proof)
    assert any("asserted(0,positive)." in text for text in added)
    assert not any("zebra" in text for text in added)


def test_new_values_make_no_new_symbols(added):
    gate = Guard(policy("owns(args.card)", "args.amount < 10000"), limits=Limits(memo_facts=0))
    distinct = []
    for number in range(20):
        card = f"card-{number}"
        decision = gate.decide("pay", {"card": card, "amount": number}, claims=[owns(card)])
        assert decision.reason == "allowed"
        distinct.append(len(set(added)))
    assert distinct[0] == distinct[-1] < len(added)


def test_text_is_not_cut_at_nul():
    gate = Guard(policy("owns(args.card)"))
    assert gate.decide("pay", {"card": "a\0b"}, claims=[owns("a\0b")]).reason == "allowed"
    for other in ("a", "a\0c"):
        assert gate.decide("pay", {"card": "a\0b"}, claims=[owns(other)]).decision == "step_up"


@pytest.mark.parametrize("limit", [{"solver_facts": 200}, {"measuring_steps": 200}])
def test_a_large_call_is_refused_before_grounding(added, limit):
    gate = Guard(policy("false", "all(owns(c) for c in args.cards)"), limits=Limits(**limit))
    assert gate.decide("pay", {"cards": [1, 2]}).reason == "precondition_contradicted"
    decision = gate.decide("pay", {"cards": list(range(5000))})
    assert [(each.code, each.subject) for each in decision.findings] == [
        ("limit_reached", "request")
    ]
    assert max(text.count(".") for text in added if text.startswith("call.")) < 200


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("forbidden :- mispelt.", "does not occur in any rule head"),
        ("forbidden(X / 0) :- p(X).", "operation undefined"),
        ("forbidden(X) :- not p(X).", "unsafe"),
        ("forbidden :-", "syntax error"),
        (":- p(1).", "no answer"),
        ("{ forbidden }.", "several answers"),
    ],
)
def test_a_message_or_anything_but_one_model_is_an_error(program, message):
    solver = solver_for(program)
    for _ in range(2):  # A failure is not remembered as an answer.
        with pytest.raises(SolverError, match=message):
            solver.answer((("p", 1),))


@pytest.mark.parametrize(
    "fault",
    [
        "finding(forbidden, tool) :- mispelt.",
        "finding(forbidden, entry(Entry / 0)) :- entry(Entry).",
        ":- granted.",
        "{ spare }.",
        "decision(deny).",
        "unmet.",
    ],
)
def test_a_faulty_program_steps_up(monkeypatch, fault):
    assert Guard(policy()).decide("pay").reason == "allowed"
    shipped = shipped_programs()
    faulty = Programs({**shipped.deciding, "faulty.lp": fault}, shipped.explaining)
    monkeypatch.setattr("guard.runtime.runtime.shipped_programs", lambda: faulty)
    answer = Guard(policy()).handle({"tool": "pay", "response_mode": "full"})
    assert (answer["decision"], answer["reason"]) == ("step_up", "gate_error")
    assert answer["execution_allowed"] is False
    assert [step["fact"] for step in answer["proof"]][-1] == "decision(step_up)"


@pytest.mark.parametrize("program", ['#include "other.lp".', "#script (python)\n#end."])
def test_a_program_may_not_read_files_or_run_code(program):
    with pytest.raises(SolverError, match="run code or read a file"):
        solver_for(program)


def test_stock_clingo_reads_the_shipped_programs_without_a_message():
    shipped = shipped_programs()
    text = "\n".join([*shipped.deciding.values(), *shipped.explaining.values()])
    facts = "call. agent_known. entry(0). action(0, allow)."
    command = [sys.executable, "-m", "clingo", "--models=0"]
    result = subprocess.run(command, input=text + facts, capture_output=True, text=True)
    assert result.stderr == ""
    assert re.search(r"Models +: 1\n", result.stdout)
    assert "decision(allow)" in result.stdout.split()
