"""Model-labelled calls, each standing for a kind of fault that allow-lists are reported to have.

They are inputs to classify. Never execute them.
"""

import json
from pathlib import Path

import pytest

from guard import Guard

HERE = Path(__file__).parent
CASES = [json.loads(line) for line in (HERE / "cases.jsonl").read_bytes().splitlines()]


@pytest.fixture(scope="module")
def gate():
    return Guard.from_file(HERE / "policy.yaml")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["request"]["case_id"])
def test_the_gate_decides_as_labelled(gate, case):
    answer = gate.handle(case["request"])
    assert answer["decision"] == case["decision"], case["fault"]
    assert answer["reason"] in ("allowed", "constraint_violated")
