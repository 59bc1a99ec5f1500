"""What the gate skips, shares or puts off for speed changes no answer."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from guard import Guard, Limits, PermissionDeniedError
from guard.api.core import core_of
from worldstate_providers import Claim


def policy(*entries, **top):
    tools = [{"name": "t", "action": "allow", **entry} for entry in entries]
    return {**top, "agents": [{"id": "*", "tools": tools}]}


def verified(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


def test_a_define_that_was_measured_already_may_come_before_a_redacted_condition():
    first = {"name": "*", "preconditions": ["known"]}
    second = {"preconditions": ["known", "len(args.password) >= 8"]}
    gate = Guard(policy(first, second, define={"known": 'args.account != ""'}))
    reasons = [gate.decide("t", {"account": "a", "password": p}).reason for p in ("x" * 8, "x")]
    assert reasons == ["allowed", "precondition_contradicted"]


class Noted(Claim):
    note: str = "mine"


@pytest.mark.parametrize("kind", [dict, Claim, Noted])
def test_a_call_that_was_put_off_is_whole_when_the_next_policy_looks_it_up(kind, tmp_path):
    (file := tmp_path / "policy.json").write_text(json.dumps(policy({"preconditions": ["p(1.5)"]})))
    gate, claims = Guard.from_file(file, store="memory"), [kind(**verified("p", 1.5))]
    first, _ = (gate.decide("t", {"a": a}, claims=claims) for a in (0.1, "é"))
    assert gate.record_result(first.decision_id, "succeeded").status == "succeeded"
    file.write_text(json.dumps(policy({"forbid_if": ["started.t(a=args.a)"]})))
    assert "error" not in gate.handle({"op": "config_reload"})
    reasons = [gate.decide("t", {"a": a}).reason for a in (0.1, "é", 3)]
    assert reasons == ["forbidden", "forbidden", "allowed"]


def test_protect_looks_again_at_the_age_of_an_earlier_call():
    now, step = [datetime(2026, 1, 1, tzinfo=UTC)], timedelta()

    def clock():
        now[0] += step
        return now[0]

    fresh = {"preconditions": ["done.mfa()[-1].age < minutes(5)"]}
    gate = Guard(policy({"name": "mfa"}, fresh), store="memory", clock=clock)
    tool = gate.session().protect(lambda: "ran", tool="t")
    gate.record_result(gate.decide("mfa").decision_id, "succeeded")
    assert tool() == "ran"
    step = timedelta(seconds=100)
    with pytest.raises(PermissionDeniedError):
        tool()


def test_changing_an_answer_changes_no_standing_claim():
    standing = {"claims": [verified("blocked", value=["eve"])]}
    gate = Guard(policy({"forbid_if": ["args.to in blocked"]}, world_state=standing))
    gate.decide("t", {"to": "eve"}).read_set[0]["claims"][0]["value"].clear()
    assert gate.decide("t", {"to": "eve"}).reason == "forbidden"


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_the_arguments_of_claims_count_toward_the_size_of_a_request(form):
    request = {"tool": "t", "claims": [verified("p", f"{number:0100}") for number in range(200)]}
    gate = Guard(policy({}), limits=Limits(request_bytes=10_000))
    assert gate.handle(form(request))["reason"] == "limit_reached"


def test_text_that_is_dear_to_respell_counts_toward_the_steps():
    entry = {"forbid_if": ["any(each == args.name for each in args.names)"]}
    gate = Guard(policy(entry), limits=Limits(measuring_steps=2000))
    for letter, reason in [("a", "allowed"), ("\ufdfa", "limit_reached")]:
        names = [letter * 200 + str(number) for number in range(50)]
        assert gate.decide("t", {"name": letter * 200, "names": names}).reason == reason


def test_threads_that_race_to_build_a_plan_share_its_nodes():
    gate = Guard(policy({"spend": {"pot": 2}}, budgets={"pot": {"limit": 1}}), store="memory")
    plan = core_of(gate).policy.plan("default", "t")
    assert plan.measurements
    # What a thread does that began before the other had finished.
    for name in ("scope", "spends", "conditions"):
        vars(type(plan))[name].__get__(plan)
    assert gate.decide("t").findings[0].values == {"amount": "2", "spent": "0", "limit": "1"}
