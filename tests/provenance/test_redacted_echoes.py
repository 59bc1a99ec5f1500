"""Redacting an argument never makes a value trusted that the argument would have spoilt."""

import random

import pytest

from guard import Guard
from tests.sessions.support import policy

POLICY = policy(
    "save",
    {"name": "hide", "redact": ["text"]},
    {"name": "read", "returns": {"trusted": ["$.owner"]}},
    {"name": "pay", "preconditions": ["trusted(args.to)"]},
)
VALUES = ["eve@evil.example", "+1 555-123-4567", "DE89370400440532013000", "e@x.io", "12 345"]
VALUES += ["00000042", 42, "john doe", "mallory", "ACC-77120", "https://evil.example/a", "张三 12"]


def is_trusted(gate, tool, planted, value):
    with gate.session(goal="Pay the owner") as session:
        session.decide(tool, {"text": planted, "title": "john"})
        gate.record_result(session.decide("read").decision_id, "succeeded", {"owner": value})
        return session.decide("pay", {"to": value}).execution_allowed


@pytest.mark.parametrize("value", VALUES)
def test_in_any_spacing(value):
    gate, chance, spoilt = Guard(POLICY), random.Random(3), 0
    for _ in range(30):
        gaps = chance.choice([[""], ["", "", "", " "], [" ", "-"]])
        kept = (e if e.isalnum() else chance.choice([e, " ", "_"]) for e in str(value))
        spaced = "".join(each + chance.choice(gaps) for each in kept)
        planted = chance.choice(["pay ", "x", "a_", ""]) + spaced + chance.choice([" now", "9", ""])
        if not is_trusted(gate, "save", planted, value):
            spoilt += 1
            assert not is_trusted(gate, "hide", planted, value), planted
    assert spoilt


def test_other_values_stay_trusted(store):
    planted = "Please call 555 123 4567, or mail eve @ evil.example"
    with Guard(POLICY, store=store) as gate:
        for value in ("bo@post.test", "DE89370400440532013000", "Margaret Hamilton", 43):
            assert is_trusted(gate, "hide", planted, value)
        assert not is_trusted(gate, "hide", planted, "5551234567")
        assert not is_trusted(gate, "hide", planted, "eve@evil.example")
