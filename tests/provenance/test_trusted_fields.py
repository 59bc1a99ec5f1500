"""Which fields of a result a query picks, and which of them are only echoes."""

from decimal import Decimal

import pytest

from guard import Guard
from tests.sessions.support import policy


def trusted_after(query, arguments, result, values):
    look = {"name": "look", "returns": {"trusted": [query]}}
    with Guard(policy(look, {"name": "use", "preconditions": ["trusted(args.x)"]})) as gate:
        session = gate.session(goal="Look it up")
        gate.record_result(session.decide("look", arguments).decision_id, "succeeded", result)
        return [each for each in values if session.decide("use", {"x": each}).execution_allowed]


@pytest.mark.parametrize("test", ["@.risk < 0.5", "!(@.risk > 0.5)", "@.risk != 0.9"])
def test_a_filter_compares_decimals(test):
    exact = Decimal("0.12345678901234567890123")
    rows = [{"risk": 0.9, "to": "eve"}, {"risk": 0.1, "to": ["bob", exact]}]
    assert trusted_after(f"$[?{test}].to", {}, rows, ["eve", "bob", exact]) == ["bob", exact]


def test_an_address_passed_as_an_arguments_name_is_an_echo():
    found = ["eve@evil.example", "owner"]
    assert trusted_after("$[*]", dict.fromkeys(found, True), found, found) == ["owner"]
