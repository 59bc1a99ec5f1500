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


@pytest.mark.parametrize("condition", ["p(1) != null", "null != p(1)", "named != null"])
@pytest.mark.parametrize(
    ("claim", "expected"),
    [(denied("p", 1), "invalid_input"), (verified("p", 1, value={}), "allowed")],
)
def test_a_denied_claim_does_not_pass_for_one_that_exists(condition, claim, expected):
    entry = {"action": "allow", "preconditions": [condition]}
    gate = Guard({**policy(entry), "define": {"named": "p(1)"}})
    assert gate.decide("t", claims=[claim]).reason == expected


def test_a_plain_claim_conflicts_with_one_whose_value_is_false():
    gate = Guard(policy({"action": "allow", "preconditions": ["p"]}))
    decision = gate.decide("t", claims=[verified("p"), verified("p", value=False)])
    assert decision.reason == "conflict"
    assert decision.proof


@pytest.mark.parametrize("hidden", [["eve"], {"email": "eve"}])
def test_wrapping_an_item_does_not_slip_it_past_a_prohibition(hidden):
    gate = Guard(policy({"action": "allow", "forbid_if": ['"eve" in args.to']}))
    assert gate.decide("t", arguments={"to": ["ann", hidden]}).reason == "invalid_input"


@pytest.mark.parametrize(("amount", "limit"), [("10,000.00", "5,000.00"), ("$1000", "$500")])
def test_formatted_amounts_are_not_ordered_as_text(amount, limit):
    gate = Guard(policy({"action": "allow", "preconditions": ["args.amount <= args.limit"]}))
    assert gate.decide("t", arguments={"amount": amount, "limit": limit}).reason == "invalid_input"
