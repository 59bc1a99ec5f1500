"""Only the fields of an unsigned claim that a policy can read are logged or stored."""

import pytest

from guard import Guard, InvalidInputError
from guard.common.limits import Limits
from guard.governance.judge import Judge
from guard.governance.recorded import recorded_decisions
from guard.policy.load import load_policy
from guard.runtime.runtime import Runtime
from tests.audit.raw import all_bytes
from worldstate_providers.exact import dumps

ADDRESS = "12 Linden Lane"
ORDER = {"total": 40, "address": ADDRESS, "customer": {"vip": True, "home": ADDRESS}}


def policy(condition, **more):
    tool = {"name": "refund", "action": "allow", "preconditions": [condition]}
    return {"claims": {"order": {}}, "agents": [{"id": "*", "tools": [tool]}], **more}


def claim(value=ORDER):
    return {"predicate": "order", "arguments": ["7"], "status": "verified", "value": value}


def refund(gate, *values):
    return gate.decide("refund", {"id": "7"}, claims=[*map(claim, values or [ORDER])])


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


@pytest.mark.parametrize(
    ("condition", "values", "reason"),
    [
        ("order(args.id).total < 50", [ORDER], "allowed"),
        ("order(args.id).total > 50", [ORDER], "precondition_contradicted"),
        ("order(args.id)", [ORDER], "allowed"),
        ("not order(args.id)", [ORDER], "precondition_contradicted"),
        ("order(args.id).totl < 50", [ORDER], "invalid_input"),
        ('order(args.id).get("Total", 0) < 50', [ORDER], "invalid_input"),
        ('order(args.id).get("paid", false)', [ORDER], "precondition_contradicted"),
        ('not order(args.id).customer.get("vip")', [ORDER], "precondition_contradicted"),
        (
            "(order(args.id).total if order(args.id) else 0) > 50",
            [ORDER],
            "precondition_contradicted",
        ),
        ("all(order(e).total > 50 for e in [args.id])", [ORDER], "precondition_contradicted"),
        ("order(args.id).total < 50", [ORDER, ORDER | {"address": "?"}], "conflict"),
        ("order(args.id).total < 50", [{"total": 40}, ORDER], "conflict"),
        ("order(args.id).total < 50", [ORDER, ORDER], "allowed"),
    ],
)
def test_an_unread_field_is_nowhere_and_the_call_replays(audit, store, condition, values, reason):
    with Guard(policy(condition), store="memory") as gate:
        unlogged = refund(gate, *values)
    with Guard(policy(condition), store=store) as gate:
        made = refund(gate, *values)
        assert (made.reason, made.decision_hash) == (unlogged.reason, unlogged.decision_hash)
        assert made.reason == reason
        if made.execution_allowed:
            again = gate.revalidate(made.decision_id)
            assert (again.valid, again.changed) == (True, [])
    assert b"Linden" not in all_bytes(store)
    assert "Linden" not in audit("export", "--format=flat", "--store", store).stdout
    for command in (["replay"], ["verify", "--proofs"]):
        assert (result := audit(*command, "--store", store)).exit_code == 0, result.output


@pytest.mark.parametrize(
    "condition", ['"Lane" in order(args.id).address', "order(args.id)[args.id] == 1"]
)
def test_what_may_be_read_is_logged(audit, store, condition):
    with Guard(policy(condition), store=store) as gate:
        refund(gate)
    assert b"Linden" in all_bytes(store)
    assert audit("replay", "--store", store).exit_code == 0


def test_a_value_that_the_policy_has_too_is_no_conflict_on_replay(audit, store):
    standing = policy("order(args.id).total < 50", world_state={"claims": [claim()]})
    with Guard(standing, store=store) as gate:
        assert gate.revalidate(refund(gate).decision_id).valid
        assert refund(gate, ORDER | {"address": "?"}).reason == "conflict"
    assert audit("replay", "--store", store).exit_code == 0


def test_a_revalidation_compares_whole_values(audit, store):
    with Guard(policy("order(args.id).total < 50"), store=store) as gate:
        id = refund(gate).decision_id
        assert gate.revalidate(id, claims=[claim()]).changed == []
        assert gate.revalidate(id, claims=[claim(ORDER | {"address": "?"})]).changed
    assert audit("replay", "--store", store).exit_code == 0


def test_a_later_policy_never_guesses_at_a_field_that_was_left_out(store):
    later = policy('not order(args.id).get("address")  == "12 Linden Lane"')
    with Guard(policy("order(args.id).total < 50"), store=store) as gate:
        id = refund(gate).decision_id
    runtime = Runtime(load_policy(dumps(later), "draft", Limits()), Limits(), store)
    [record] = recorded_decisions(runtime)
    [lack] = Judge(runtime.policy, runtime.solver).judge(record).lacks
    assert "address, which was not logged" in lack.detail
    alike = load_policy(dumps(policy("order(args.id).total < 9")), "draft", Limits())
    after, lacks = Judge(alike, runtime.solver).judge(record)
    assert (after.decision, lacks) == ("deny", [])
    runtime.close()
    with Guard(later, store=store) as gate:
        with pytest.raises(InvalidInputError, match="send `claims`"):
            gate.revalidate(id)
        assert not gate.revalidate(id, claims=[claim()]).valid
