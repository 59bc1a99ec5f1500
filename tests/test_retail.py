"""The shop's policy on write calls from tau2-bench (Sierra Research), and on their faulty twins."""

import json
from pathlib import Path

import pytest

from guard import Guard

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared/cases/retail"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"the shop's calls are not at {DATA}")


def test_every_decision_and_the_rule_that_each_refusal_names():
    requests, labels = (
        (DATA / name).read_text("utf-8").splitlines()
        for name in ("requests.jsonl", "expected.jsonl")
    )
    assert len(labels) == 377
    with Guard.from_file(ROOT / "scenarios/tau_retail/policy.yaml", store="memory") as gate:
        for answer, label in zip(map(gate.handle, requests), map(json.loads, labels), strict=True):
            assert answer["case_id"] == label["case_id"]
            assert answer["execution_allowed"] == label["allow"], label
            if not label["allow"]:
                assert label["rule"] in [each["subject"] for each in answer["findings"]], label
