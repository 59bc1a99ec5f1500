"""Kleene's logic, and when a claim that nobody makes counts as absent."""

import itertools

import pytest

from guard import Guard
from tests.policy.support import decide, denied, policy, truth, verified

LACKING = "precondition_not_verified"
RANKS = {"precondition_contradicted": 0, LACKING: 1, "allowed": 2}
LAWS = {
    "p and q": min,
    "p or q": max,
    "not p": lambda p, _: 2 - p,
    "all([p, q])": min,
    "p if q else not p": lambda p, q: [2 - p, 1, p][q],
}


@pytest.mark.parametrize("inside_a_comparison", [False, True])
@pytest.mark.parametrize("condition", LAWS)
def test_truth_tables(condition, inside_a_comparison):
    text = f"(1 if ({condition}) else 0) == 1" if inside_a_comparison else condition
    gate = Guard(policy({"action": "allow", "preconditions": [text]}))
    for ranks in itertools.product(range(3), repeat=2):
        claims = [
            verified(name) if rank else denied(name)
            for name, rank in zip("pq", ranks, strict=True)
            if rank != 1
        ]
        assert RANKS[gate.decide("t", claims=claims).reason] == LAWS[condition](*ranks)


@pytest.mark.parametrize(
    ("kind", "fires"), [("forbid_if", "forbidden"), ("ask_if", "approval_required")]
)
@pytest.mark.parametrize(
    ("condition", "claims", "expected"),
    [
        ("p", [], "allowed"),
        ("p", [denied("p")], "allowed"),
        ("p", [verified("p", status="observed")], "allowed"),
        ("p", [verified("p")], "fires"),
        ("p", [verified("p", expires_at="2026-01-01T00:00:00Z")], LACKING),
        ("derived", [], "allowed"),
        ("derived", [verified("p", expires_at="2026-01-01T00:00:00Z")], LACKING),
        ("not p", [], LACKING),
        ("not not p", [], LACKING),
        ("not named", [], LACKING),
        ("named or not named", [], LACKING),
        ("not p", [denied("p")], "fires"),
        ("p and args.absent", [], "allowed"),
        ("p or args.absent", [], "invalid_input"),
        ("q(args.absent)", [], "invalid_input"),
        ("q([1])", [], "invalid_input"),
        ("q(null)", [], "invalid_input"),
        ("q(1) > 5", [], LACKING),
        ("q(1) > 5", [verified("q", "1", value=6)], "fires"),
        ("q(1).a > 5", [verified("q", 1, value={})], "invalid_input"),
        ("any(q(x) for x in [1, 2])", [], "allowed"),
        ("any(q(x) for x in [1, 2])", [verified("q", 2)], "fires"),
        ("any(not q(x) for x in [1, 2])", [verified("q", 2)], LACKING),
        ({"predicate": "q", "arguments": [1], "polarity": "-"}, [denied("q", 1)], "fires"),
    ],
)
def test_absence(kind, fires, condition, claims, expected):
    keys = {
        "declared": {"p": {}, "q": {}},
        "define": {"named": "p"},
        "rules": [{"premises": ["p"], "conclusion": "derived"}],
    }
    reason = decide(kind, condition, claims=claims, **keys).reason
    assert reason == (fires if expected == "fires" else expected)


def test_a_claim_whose_value_is_false_does_not_say_yes():
    assert truth("p", claims=[verified("p", value=False)]) is not True


@pytest.mark.parametrize(
    ("note", "reason"), [(None, "allowed"), ("", "allowed"), ("x", "forbidden")]
)
def test_or_falls_back_to_a_constant(note, reason):
    entry = {"name": "t", "action": "allow", "forbid_if": ['(args.get("note") or "-") != "-"']}
    gate = Guard({"agents": [{"id": "*", "tools": [entry]}]})
    assert gate.decide("t", {"note": note}).reason == reason
