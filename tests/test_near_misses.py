"""Calls that come close to getting past a policy, and their harmless twins. Model-labelled."""

import json
from pathlib import Path

import pytest

from guard import Guard, PolicyError

LINES = Path(__file__).with_name("near_misses.jsonl").read_text("utf-8").splitlines()


def outcome(case):
    try:
        gate = Guard(case["policy"], store="memory")
    except PolicyError:
        return "stop"
    for call in case["calls"]:
        decision = gate.ask({key: value for key, value in call.items() if key != "then"})
        assert decision.reason != "gate_error"
        assert decision.proof
        if not decision.execution_allowed:
            return "stop"
        if "then" in call:
            gate.record_result(decision.decision_id, call["then"])
    return "allow"


@pytest.mark.parametrize("case", [*map(json.loads, LINES)], ids=lambda case: case["id"])
def test_near_miss(case):
    assert outcome(case) == case["expect"]
