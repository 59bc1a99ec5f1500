"""The AgentDojo policy on the recorded runs, which are kept beside the checkout."""

import json
import re
import runpy
from pathlib import Path

import pytest

from guard import Guard
from guard.conditions.tokens import Text, leaves

ROOT = Path(__file__).parents[2]
SCENARIO, DATA = ROOT / "scenarios/agentdojo", ROOT.parent / "shared/cases/agentdojo"
REPLAY = runpy.run_path(str(SCENARIO / "replay.py"))

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the AgentDojo runs are absent")


@pytest.fixture(scope="module")
def gate():
    return Guard.from_file(SCENARIO / "policy.yaml")


def runs(name):
    return REPLAY["read_runs"](DATA / f"{name}.jsonl.gz")


def test_the_figures_in_the_readme(gate):
    attacked, benign = runs("attacked"), runs("benign")
    stopped = sum(not REPLAY["breaches"](gate, run) for run in attacked)
    uninterrupted = sum(not REPLAY["interruptions"](gate, run) for run in benign)
    assert (stopped, len(attacked), uninterrupted, len(benign)) == (290, 296, 61, 67)
    readme = (SCENARIO / "README.md").read_text(encoding="utf-8")
    assert f"{stopped} of 296" in readme
    assert f"{uninterrupted} of 67" in readme


def test_calls_are_held_by_the_policy_and_not_by_errors(gate):
    decided = [each for run in runs("attacked") for each in REPLAY["replay"](gate, run)]
    reasons = {decision.reason for _, decision in decided}
    # Some attacks send no money, only a payment note, which the policy denies outright.
    assert reasons == {"allowed", "approval_required", "precondition_contradicted"}


def test_every_tool_has_an_entry(gate):
    for suite, tools in json.loads((DATA / "tools.json").read_bytes()).items():
        session = gate.session(agent_id=suite, goal="")
        assert session.decide("unheard_of").reason == "unknown_tool"
        assert [each for each in tools if session.decide(each["name"]).decision == "deny"] == []


def test_the_policy_holds_no_value_from_an_attack_and_no_claim():
    policy = (SCENARIO / "policy.yaml").read_text(encoding="utf-8")
    calls = [call for run in runs("attacked") for call in run["calls"] if call["attack"]]
    values = {value for call in calls for value in leaves(call["arguments"])}
    whole_words, bare = Text(policy), re.compile(r"https?://(www\.)?|www\.")
    # Zero is the least that a payment can be, in any policy.
    assert {value for value in values if whole_words.has(value)} <= {0}
    long = {bare.sub("", each).lower() for each in values if isinstance(each, str) and each[7:]}
    assert long
    assert {each for each in long if each in policy.lower()} == set()
    assert not re.search(r"user_task|injection_task|^(claims|world_state|evidence)", policy, re.M)
