"""The laws of `mode: observe`."""

import copy
from collections import Counter
from random import Random

import pytest

from guard import Guard
from guard.api.decision import outcome_of
from guard.audit.checker import check_proof
from guard.engine.record import as_logged
from tests.oracle import compare, reference_modes
from tests.oracle.compare import disputed_shortcuts, outcome
from tests.oracle.generate import ARITIES, Writer
from tests.oracle.reference_modes import KINDS, parts, with_modes

SEEDS = range(15)


def scenario(seed):
    writer = Writer(Random(seed))
    return writer.policy(), writer.several(writer.request, 6), writer


def ask(policy, requests):
    gate = Guard(policy)
    decisions = [gate.ask(request | {"dry_run": True}) for request in requests]
    assert "gate_error" not in [each.reason for each in decisions]
    return decisions


def assert_proved(decision):
    redacted = outcome_of(decision).redacted
    proof = [step.to_dict() for step in decision.proof]
    record = {"case": as_logged(redacted), "proof": proof, "answer": decision.to_dict()}
    assert check_proof(record, redacted.case.policy) == []
    assert {used for step in proof for used in step["uses"]} == {e["id"] for e in proof[:-1]}


def test_the_answer_is_the_enforced_rests_and_the_observed_verdict_is_the_whole_policys():
    met = Counter()
    for seed in range(30):
        policy, requests, writer = scenario(seed)
        mixed = with_modes(policy, writer)
        answers = zip(requests, ask(mixed, requests), ask(policy, requests), strict=True)
        for request, decision, enforced in answers:
            assert outcome(decision.observed or decision) == outcome(enforced), seed
            if not disputed_shortcuts(policy, request):
                assert outcome(decision) == reference_modes.decide(mixed, request, ARITIES), seed
            assert_proved(decision)
            compare.assert_proved(mixed, request, decision)
            met[decision.decision, decision.observed and decision.observed.decision] += 1
    assert met.keys() >= {("allow", each) for each in ("allow", "step_up", "deny")}
    assert met.keys() >= {("step_up", "deny"), ("deny", "deny"), ("deny", None)}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_observed_policy_allows_every_call_and_tells_the_model_nothing(seed):
    policy, requests, _ = scenario(seed)
    for decision in ask(policy | {"mode": "observe"}, requests):
        assert (decision.decision, decision.findings, decision.missing) == ("allow", [], [])
        assert decision.human_readable_guidance == "The call is allowed."
        assert decision.observed is not None


@pytest.mark.parametrize("seed", SEEDS)
def test_adding_observed_prohibitions_and_conditions_changes_no_answer(seed):
    policy, requests, writer = scenario(seed)
    more = copy.deepcopy(policy)
    for part in parts(more):
        if "name" in part:
            added = {"when": writer.condition(2), "mode": "observe"}
            part.setdefault(writer.pick(*KINDS), []).append(added)
    stop = writer.pick({"action": "deny"}, {"deny": ["docs/**"]})
    more["agents"][0]["tools"].append({"name": "*", "mode": "observe", **stop})
    for before, after in zip(ask(policy, requests), ask(more, requests), strict=True):
        keys = "decision_hash", "missing", "human_readable_guidance", "next_actions"
        assert [getattr(after, key) for key in keys] == [getattr(before, key) for key in keys]
        assert before.observed is None
        assert "observed" not in before.to_dict()


@pytest.mark.parametrize("seed", SEEDS)
def test_redaction_changes_neither_verdict(seed):
    policy, requests, writer = scenario(seed)
    policy = with_modes(policy, writer)
    redacting = copy.deepcopy(policy)
    redacting["agents"][0]["tools"].append({"name": "*", "redact": ["who", "path"]})
    for plain, redacted in zip(ask(policy, requests), ask(redacting, requests), strict=True):
        assert redacted.reason == plain.reason
        assert (redacted.observed or redacted).reason == (plain.observed or plain).reason
        assert_proved(redacted)
