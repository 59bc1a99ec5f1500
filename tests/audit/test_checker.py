"""The proof checker accepts the solver's proofs, and no forgery of them."""

import copy
import subprocess
import sys

import pytest
from hypothesis import given

from guard import Guard, SigningKey, issue_seal
from guard.audit.checker import check_proof
from guard.common.programs import Programs, shipped_programs
from guard.engine.record import policy_from
from guard.solver import Solver
from tests.audit.logs import whole_records
from tests.oracle.generate import examples, scenarios, worlds
from tests.sessions import test_day_at_the_shop as shop

IN_MEMORY = "sqlite:///:memory:"
KEY = SigningKey.generate()
POLICY = f"""
seal_keys: ["{KEY.public_key}"]
claims: {{locked: {{}}, frozen: {{}}, known: {{}}}}
rules: [{{premises: [frozen], conclusion: locked}}]
budgets: {{pot: {{limit: 10}}}}
agents:
  - id: "*"
    tools:
      - name: pay
        action: allow
        deny: "*secret*"
        preconditions: [args.n < 100]
        forbid_if: [locked]
        ask_if: [args.n == 7]
        constraints: {{schema: {{maxProperties: 2}}}}
        spend: {{pot: "args.get('spend', 0)"}}
"""


def logged(gate):
    """Each decision's record, with the policy as the log has it."""
    records = whole_records(gate._core.runtime.store)
    policy = policy_from(next(each["content"] for each in records if each["kind"] == "policy"))
    return [each for each in records if each["kind"] == "decision"], policy


def verified(predicate, polarity="+"):
    return {"predicate": predicate, "polarity": polarity, "status": "verified"}


@pytest.fixture(scope="module")
def shop_log():
    gate = Guard(shop.POLICY, store=IN_MEMORY)
    shop.work(gate)
    gate.handle("not JSON")
    gate.decide("refund", agent_id="stranger")
    return logged(gate)


@pytest.mark.parametrize("strategy", [scenarios(), worlds()], ids=["policies", "rules"])
def test_generated_proofs_are_sound(strategy):
    @examples(40)
    @given(strategy)
    def sound(scenario):
        gate = Guard(scenario.policy, store=IN_MEMORY)
        for request in scenario.requests:
            gate.ask(request)
        records, policy = logged(gate)
        assert [check_proof(record, policy) for record in records] == [[]] * len(records)

    sound()


def test_proofs_about_sessions_are_sound(shop_log):
    records, policy = shop_log
    assert [check_proof(record, policy) for record in records] == [[]] * 16


def test_the_gates_own_failure_has_a_sound_proof():
    gate = Guard(POLICY, store=IN_MEMORY)
    runtime = gate._core.runtime
    runtime.solver = runtime._attempts.solver = Solver(Programs({"broken.lp": "a :- b."}, {}), 0)
    assert gate.decide("pay", {"n": 1}).reason == "gate_error"
    (record,), policy = logged(gate)
    assert check_proof(record, policy) == []


def forgeries(step):
    yield {"statement": step["statement"] + " indeed"}
    yield {"values": {"args.amount": "1"}}
    yield {"source": "the board"}
    yield {"fact": "truth(999,true)"}
    yield {"fact": "__import__('os')"}
    yield {"uses": [step["id"]]}
    if step["kind"] == "rule":
        yield {"uses": []}
    for word, other in [("true", "false"), ("false", "true"), ("deny", "allow")]:
        if word in step["fact"]:
            yield {"fact": step["fact"].replace(word, other)}


def test_every_forged_step_is_caught(shop_log):
    records, policy = shop_log
    for record in records[::2]:
        for at, step in enumerate(record["proof"]):
            for change in forgeries(step):
                forged = copy.deepcopy(record)
                forged["proof"][at] |= change
                assert check_proof(forged, policy), (step, change)
            shortened = {**record, "proof": [each for each in record["proof"] if each is not step]}
            assert check_proof(shortened, policy), step


def test_a_forged_step_is_named(shop_log):
    records, policy = shop_log
    forged = copy.deepcopy(next(each for each in records if each["answer"]["decision"] == "deny"))
    step = next(each for each in forged["proof"] if each["fact"].endswith(",true)"))
    step["fact"] = step["fact"].replace("true", "false")
    (fault,) = check_proof(forged, policy)
    assert fault == f"step {step['id']} does not follow: {step['statement']}"


@pytest.mark.parametrize("field", ["decision", "reason", "decision_hash"])
def test_an_answer_that_the_proof_does_not_prove_is_caught(shop_log, field):
    records, policy = shop_log
    forged = copy.deepcopy(records[0])
    forged["answer"][field] = "deny"
    assert check_proof(forged, policy) == ["the answer is not the one that the proof proves"]


@pytest.mark.parametrize(
    ("request_", "obstacle"),
    [
        ({"arguments": {"n": 100}}, "the condition args.n < 100"),
        ({"arguments": {}}, "the condition args.n < 100"),
        ({"claims": [verified("frozen")]}, "the condition locked"),
        ({"arguments": {"n": 1, "spend": 11}}, "the condition pot"),
        ({"arguments": {"n": 7}}, "the need for an approval"),
        ({"arguments": {"n": 1, "to": "a secret"}}, "the entry at policy.yaml:9"),
        ({"arguments": {"n": 1, "a": 1, "b": 1}}, "the constraint at policy.yaml:15"),
        ({"claims": [verified("known"), verified("known", "-")]}, "a conflict"),
        ({"cancelled": True}, "a fault: cancelled"),
        ({"tool": "steal"}, "the lack of any entry that grants the call"),
        ({"session": "sealed"}, "a seal"),
    ],
)
def test_rules_that_overlook_an_obstacle_are_caught(request_, obstacle):
    """The operator runs rule programs of their own, which allow everything and prove the rest."""
    shipped = shipped_programs()
    lenient = """
        #defined fault/2.
        reason(allowed). decision(allow). #defined refused/0.
        #show reason/1. #show decision/1. #show stands/2.
    """
    selective = """
        because(decision(allow), all_clear, cleared(C)) :- stands(C, _), not objection(C, _).
        because(decision(allow), all_clear, action(E, allow)) :- action(E, allow).
    """
    explanations = shipped.explaining["explain.lp"].split("% ---- Scope ----")[1]
    programs = Programs(
        {**shipped.deciding, "outcome.lp": lenient},
        {"explain.lp": "#show because/3." + selective + explanations},
    )
    gate = Guard(POLICY, store=IN_MEMORY)
    gate.session(session="sealed", seal=issue_seal(KEY, goal="Read", tools=["read"]))
    runtime = gate._core.runtime
    runtime.solver = runtime._attempts.solver = Solver(programs, 0)
    assert gate.ask({"tool": "pay", "arguments": {"n": 1}, **request_}).execution_allowed
    (record,), policy = logged(gate)
    faults = check_proof(record, policy)
    assert f"the allow passes over {obstacle}" in faults


def test_the_checker_loads_neither_clingo_nor_the_solver():
    code = "import sys, guard.audit.checker; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert not {"clingo", "guard.solver"} & set(loaded.stdout.split())
