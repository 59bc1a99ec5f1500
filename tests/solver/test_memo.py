"""The memo from shape to answer: what shares an entry, its bound, and threads."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from guard import Guard, Limits
from guard.api.decision import outcome_of
from guard.common.programs import Programs, shipped_programs
from guard.solver import Solver

ECHO = Programs({"echo.lp": "seen(Number) :- given(Number). #show seen/1."}, {})
POLICY = """
agents:
  - id: "*"
    tools:
      - name: pay
        action: allow
        preconditions: ["all(owns(card) for card in args.cards)"]
        ask_if: [args.amount > 50]
"""


def shape(first, size=1):
    return tuple(("given", number) for number in range(first, first + size))


def pay(gate, amount, cards, owned):
    claims = [{"predicate": "owns", "arguments": [card], "status": "verified"} for card in owned]
    return gate.decide("pay", {"amount": amount, "cards": cards}, claims=claims)


def test_calls_that_differ_only_in_values_share_one_solve():
    gate = Guard(POLICY)
    reasons = [pay(gate, n, [f"card-{n}"], [f"card-{n}"]).reason for n in range(100)]
    assert reasons == ["allowed"] * 51 + ["approval_required"] * 49
    assert gate._core.runtime.solver.misses == 2


def test_a_remembered_answer_is_worded_for_the_call_at_hand():
    gate = Guard(POLICY)
    first, second = pay(gate, 1, ["a"], []), pay(gate, 1, ["b"], [])
    assert (first.missing, second.missing) == (['owns("a")'], ['owns("b")'])
    assert gate._core.runtime.solver.misses == 1


def test_a_bound_of_zero_turns_the_memo_off():
    solver = Solver(ECHO, memo_facts=0)
    assert solver.answer(shape(7)).model == solver.answer(shape(7)).model == {"seen": ((7,),)}
    assert solver.misses == 2


@pytest.mark.parametrize("size", [1, 100])
def test_the_memo_holds_no_more_facts_than_its_bound(size):
    solver = Solver(ECHO, memo_facts=500)
    for first in range(60):
        solver.answer(shape(first, size))
        assert sum(len(answer.facts) for _, answer in solver._memo.items()) <= 500
    solver.answer(shape(59, size))
    assert solver.misses == 60
    assert solver.answer(shape(0, size)).model["seen"][0] == (0,)
    assert solver.misses == 61


def test_a_shape_larger_than_the_memo_is_answered_and_evicts_nothing():
    solver = Solver(ECHO, memo_facts=500)
    solver.answer(shape(0))
    assert len(solver.answer(shape(0, 600)).model["seen"]) == 600
    solver.answer(shape(0))
    assert solver.misses == 2


@pytest.mark.parametrize("memo_facts", [0, 200, Limits().memo_facts])
def test_threads_get_the_answers_that_one_thread_gets(memo_facts):
    calls = [(n * 7 % 100, list(range(n % 4)), range(n % 3)) for n in range(36)]

    def answer(gate, call):
        decision = pay(gate, *call)
        return decision.reason, decision.decision_hash, decision.proof

    alone, shared = Guard(POLICY), Guard(POLICY, limits=Limits(memo_facts=memo_facts))
    expected = [answer(alone, call) for call in calls]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda call: answer(shared, call), calls)) == expected
    finally:
        sys.setswitchinterval(interval)
    assert len({reason for reason, *_ in expected}) == 3


def test_a_kept_grounding_answers_as_a_fresh_one_does():
    gate, kept = Guard(POLICY), Solver(shipped_programs(), 10_000)
    fresh = Solver(shipped_programs(), 0)
    calls = product([1, 99, "x"], [[], ["a"], ["a", "b"], ["b", "a", "a"]], [[], ["a"], ["b", "A"]])
    for call in calls:
        facts = outcome_of(pay(gate, *call)).redacted.facts
        assert kept.answer(facts).model == fresh.answer(facts).model
        assert kept.answer(facts).because() == fresh.answer(facts).because()
    assert 0 < len(kept._deciding._idle.items()) < kept.misses / 3
