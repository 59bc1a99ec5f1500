"""The airline's policy on write calls from tau2-bench (Sierra Research), through `guard check`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
POLICY = ROOT / "scenarios/tau_airline/policy.yaml"
DATA = ROOT.parent / "shared/cases/airline"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"the airline's calls are not at {DATA}")


def read(name):
    return [json.loads(line) for line in (DATA / name).read_text("utf-8").splitlines()]


def check(lines):
    command = [sys.executable, "-m", "guard", "check", "--policy", POLICY]
    done = subprocess.run(command, input=lines, capture_output=True, check=True, timeout=120)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_every_decision_and_every_rule_broken():
    answers = [
        {
            "case_id": answer["case_id"],
            "decision": answer["decision"],
            "rules_broken": sorted(finding["subject"] for finding in answer["findings"]),
        }
        for answer in check((DATA / "requests.jsonl").read_bytes())
    ]
    expected = read("expected.jsonl")
    assert len(expected) == 117
    assert answers == [{**each, "rules_broken": sorted(each["rules_broken"])} for each in expected]


def test_without_claims_calls_on_a_reservation_step_up_and_name_it():
    allowed = {each["case_id"] for each in read("expected.jsonl") if each["decision"] == "allow"}
    requests = [
        {**request, "claims": []}
        for request in read("requests.jsonl")
        if request["case_id"] in allowed and "reservation_id" in request["arguments"]
    ]
    assert len(requests) == 66
    answers = check("\n".join(map(json.dumps, requests)).encode())
    for request, answer in zip(requests, answers, strict=True):
        assert (answer["decision"], answer["reason"]) == ("step_up", "precondition_not_verified")
        assert f'reservation("{request["arguments"]["reservation_id"]}")' in answer["missing"]
