"""With no `claims` key, `count(args.x)` is the function, but never in the face of such a claim."""

import pytest

from guard import Guard, PolicyError
from tests.sessions.support import policy, verified
from tests.sessions.test_sign_in import audit


def gate_with(*conditions, store=None, **keys):
    return Guard(
        policy({"name": "pay", "preconditions": [*conditions]}, "look", **keys), store=store
    )


@pytest.mark.parametrize(
    ("condition", "given"),
    [("count(args.x) < 3", ["17"]), ("round(args.x) < 3", 1), ('sha256(args.x) != "00"', "17")],
)
def test_a_claim_of_that_name_is_not_passed_over(tmp_path, condition, given):
    claims = [verified(condition.partition("(")[0], "17", value=5)]
    with gate_with(condition, store=(store := f"sqlite:///{tmp_path}/guard.db")) as gate:
        assert gate.decide("pay", {"x": given}).reason == "allowed"
        refused = gate.decide("pay", {"x": given}, claims=claims)
        assert refused.reason == "invalid_input"
        assert "both a function and a claim" in refused.findings[0].message
        assert gate.decide("look", claims=claims).reason == "allowed"
    audit("verify", "--proofs", "--store", store)
    audit("replay", "--store", store)
    listed = gate_with(condition, claims={})
    assert listed.decide("pay", {"x": given}, claims=claims).reason == "allowed"


def test_nor_is_one_that_another_condition_reads():
    gate = gate_with("count(user) < 3", "count(args.x) < 3")
    claims = [verified("count", "ann", value=1), verified("count", "17", value=5)]
    assert gate.decide("pay", {"x": ["17"]}, user="ann", claims=claims).reason == "invalid_input"


def test_a_function_that_is_read_as_a_claim_says_how_to_use_it():
    advice = "as in len(distinct(items)) == len(items)"
    assert advice in gate_with("distinct(args.x)").decide("pay", {"x": [1]}).findings[0].message
    assert "`returns.secret`" in gate_with("not leaks(args)").decide("pay").findings[0].message
    with pytest.raises(PolicyError) as raised:
        Guard(policy({"name": "pay", "forbid_if": ["not distinct(args.x)"]}))
    assert advice in str(raised.value)
