"""The proof checker must itself refuse a step that doesn't follow."""

from dataclasses import replace

from guard import Guard
from tests.oracle.compare import assert_proved
from tests.oracle.generate import ARITIES, NOW
from tests.oracle.proof_checker import Checker
from tests.oracle.reference import knowledge_of


def test_the_checker_notices_a_dropped_premise_or_a_flipped_truth():
    entry = {"name": "pay", "action": "allow", "forbid_if": ["locked"]}
    entry["preconditions"] = ["above('ann', 'cy') and args.amount > 1"]
    policy = {
        "claims": {name: {} for name in ARITIES},
        "rules": [
            {
                "rule_id": "two-up",
                "premises": ["manages(A, B)", "manages(B, C)"],
                "conclusion": "above(A, C)",
            }
        ],
        "agents": [{"id": "*", "tools": [entry]}],
    }
    claims = [
        {"predicate": "manages", "arguments": pair, "status": "verified"}
        for pair in (["ann", "bob"], ["bob", "cy"])
    ]
    request = {"tool": "pay", "arguments": {"amount": 2}, "claims": claims, "now": NOW}
    decision = Guard(policy).ask(request)
    assert decision.reason == "allowed"
    assert_proved(policy, request, decision)

    checker, proof = Checker(decision, knowledge_of(policy, request, ARITIES)), decision.proof
    flips = {"true": "false", "false": "true", "positive": "negative"}
    for at, step in enumerate(proof):
        forged = [replace(step, uses=step.uses[1:])] if step.uses else []
        forged += [
            replace(step, fact=step.fact.replace(*flip))
            for flip in flips.items()
            if flip[0] in step.fact
        ]
        for each in forged:
            assert each in checker.faulty_steps([*proof[:at], each])
