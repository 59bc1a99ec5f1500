"""A prohibition's claim is not absent merely because the call spells its argument oddly."""

import pytest

from guard import Guard
from guard.audit.checker import check_proof
from guard.engine.record import policy_from
from guard.policy.lint import lint
from tests.audit.logs import whole_records
from worldstate_providers import StaticProvider

POLICY = """
rules: [{premises: ["sanctioned(A)"], conclusion: "blocked(A)"}]
agents: [{id: "*", tools: [{name: pay, action: allow, forbid_if: [blocked(args.to)]}]}]
"""


def claims(predicate):
    names = ["eve", 17, "zo\u00eb"]
    return [{"predicate": predicate, "arguments": [name], "status": "verified"} for name in names]


@pytest.mark.parametrize("predicate", ["blocked", "sanctioned"])
@pytest.mark.parametrize("to", ["eve ", "\teve", "e\u200bve", "ｅｖｅ", "17.0", "017"])
def test_another_spelling_of_a_blocked_name_is_forbidden(predicate, to):
    decision = Guard(POLICY).decide("pay", {"to": to}, claims=claims(predicate))
    assert decision.reason == "forbidden"


@pytest.mark.parametrize("to", ["bob ", "007", "18.0"])
def test_an_odd_spelling_of_anyone_else_is_absent(to):
    assert Guard(POLICY).decide("pay", {"to": to}, claims=claims("sanctioned")).execution_allowed


def test_the_doubt_is_in_the_record():
    gate = Guard(POLICY, store="sqlite:///:memory:")
    gate.decide("pay", {"to": "eve "}, claims=claims("sanctioned"))
    records = whole_records(gate._core.runtime.store)
    policy = next(each["content"] for each in records if each["kind"] == "policy")
    assert check_proof(records[-1], policy_from(policy)) == []


def test_an_undeclared_premise_under_a_prohibition_gets_a_warning():
    (warning,) = lint(Guard(POLICY)._core.policy)
    assert warning.message == "`forbid_if` rests on the undeclared premise 'sanctioned'"


@pytest.mark.parametrize("claimed", ["Jos\u00e9", "Jose\u0301"])
@pytest.mark.parametrize("called", ["JOS\u00c9", "jose\u0301"])
def test_an_accent_matches_however_it_was_saved(claimed, called):
    claim = {"predicate": "sanctioned", "arguments": [claimed], "status": "verified"}
    assert Guard(POLICY).decide("pay", {"to": called}, claims=[claim]).reason == "forbidden"


def test_a_policy_saved_with_loose_accents_forbids_the_same():
    gate = Guard(POLICY.replace("blocked(args.to)", "'args.to == \"Jose\u0301\"'"))
    assert gate.decide("pay", {"to": "Jos\u00e9"}).reason == "forbidden"


@pytest.mark.parametrize("saved", ["Jos\u00e9", "Jose\u0301"])
@pytest.mark.parametrize("called", ["Jos\u00e9", "Jose\u0301"])
@pytest.mark.parametrize("argument", ["args.to", '"NAME"'])
def test_a_case_sensitive_claim_matches_however_its_accent_was_saved(saved, called, argument):
    policy = f"""
    claims: {{blocked: {{case_sensitive: true}}}}
    world_state: {{claims: [{{predicate: blocked, arguments: [NAME], status: verified}}]}}
    agents: [{{id: "*", tools: [{{name: pay, action: allow, forbid_if: ['blocked({argument})']}}]}}]
    """
    assert Guard(policy.replace("NAME", saved)).decide("pay", {"to": called}).reason == "forbidden"


@pytest.mark.parametrize("claimed", ["Jos\u00e9", "Jose\u0301"])
@pytest.mark.parametrize("called", ["JOS\u00c9", "jose\u0301"])
def test_a_provider_finds_a_claim_however_its_accent_was_saved(claimed, called):
    claim = {"predicate": "sanctioned", "arguments": [claimed], "status": "verified"}
    gate = Guard(POLICY, providers=[StaticProvider({"claims": [claim]}, ["sanctioned"])])
    assert gate.decide("pay", {"to": called}).reason == "forbidden"


@pytest.mark.parametrize("saved", ["num\u00e9ro", "nume\u0301ro"])
@pytest.mark.parametrize("called", ["num\u00e9ro", "nume\u0301ro"])
def test_an_argument_is_redacted_however_its_accent_was_saved(saved, called):
    gate = Guard(POLICY.replace("action: allow", f"action: allow, redact: [{saved}]"))
    hashes = {gate.decide("pay", {"to": "ann", called: card}).decision_hash for card in "12"}
    assert hashes == {gate.decide("pay", {"to": "ann"}).decision_hash}
