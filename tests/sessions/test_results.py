"""After the allow: asking again, revalidation and receipts."""

import pytest

from guard import InvalidInputError, RefusedError
from tests.sessions.support import policy, verified
from worldstate_providers import CallableProvider

PAY = {
    "name": "pay",
    "spend": {"money": "args.amount"},
    "forbid_if": ["started.pay(amount=args.amount)"],
}
BUDGETS = {"money": {"limit": 100}}
POLICY = policy(PAY, budgets=BUDGETS)
ALL = {"amount": 100}


def with_world(*claims):
    entry = {**PAY, "preconditions": ["account(user).open", "known(user)"]}
    return policy(entry, budgets=BUDGETS, world_state={"claims": claims})


def test_a_receipt_is_given_once_and_repeated_on_request(make, clock, store):
    gate = make(POLICY, store=store)
    id = gate.decide("pay", ALL).decision_id
    receipt = gate.record_result(id, "succeeded", {"ok": 1}, external_execution_id="tx-1")
    assert receipt.to_dict() == {
        "decision_id": id,
        "status": "succeeded",
        "external_execution_id": "tx-1",
        "recorded_at": "2030-03-01T12:00:00+00:00",
        "result_digest": receipt.result_digest,
    }
    clock.move(hours=1)
    assert gate.record_result(id, "succeeded", {"ok": 1}, external_execution_id="tx-1") == receipt
    for status, result in ("succeeded", {"ok": 2}), ("failed", {"ok": 1}), ("unknown", None):
        with pytest.raises(RefusedError) as refused:
            gate.record_result(id, status, result, external_execution_id="tx-1")
        assert refused.value.code == "already_settled"
    assert gate.decide("pay", {"amount": 1}).reason == "budget_exceeded"


def test_only_an_allow_has_a_result(make):
    gate = make(POLICY)
    for decision in gate.decide("pay", {"amount": 101}), gate.decide("pay", ALL, dry_run=True):
        with pytest.raises(RefusedError, match="no allowed call"):
            gate.record_result(decision.decision_id, "succeeded")


def test_a_call_id_names_one_call_until_its_result(make):
    gate = make(policy({"name": "pay", "spend": PAY["spend"]}, budgets={"money": {"limit": 200}}))
    first = gate.decide("pay", ALL, call_id="c")
    assert gate.decide("pay", ALL, call_id="c").decision_id == first.decision_id
    assert gate.decide("pay", {"amount": 1}, call_id="c").reason == "invalid_input"
    assert gate.decide("pay", ALL, call_id="c", user="bob").reason == "invalid_input"
    gate.record_result(first.decision_id, "succeeded")
    second = gate.decide("pay", ALL, call_id="c")
    assert second.execution_allowed
    assert second.decision_id != first.decision_id
    assert gate.session().decide("pay", ALL, call_id="c").reason == "budget_exceeded"


def test_revalidation_keeps_the_calls_own_reservation_and_approval(make, clock, store):
    gate = make(policy({**PAY, "action": "ask"}, budgets=BUDGETS), store=store)
    gate.approve(gate.decide("pay", ALL).approval_id, "max")
    id = gate.decide("pay", ALL).decision_id
    for _ in range(2):
        clock.move(hours=2)
        assert gate.revalidate(id).valid
    assert gate.decide("pay", {"amount": 1}).reason == "budget_exceeded"
    with pytest.raises(TypeError):
        bool(gate.revalidate(id))


@pytest.mark.parametrize(
    ("value", "reason"),
    [({"open": True, "tier": 2}, "allowed"), ({"open": False}, "precondition_contradicted")],
)
def test_revalidation_names_the_claims_that_changed(make, database, value, reason):
    def gate_with(value):
        claims = verified("account", "ann", value=value), verified("known", "ann")
        return make(with_world(*claims), store=database)

    before = gate_with({"open": True})
    again = gate_with(value).revalidate(before.decide("pay", ALL, user="ann").decision_id)
    assert (again.changed, again.decision.reason) == (['account("ann")'], reason)
    assert again.valid == (reason == "allowed")
    assert before.decide("pay", ALL, user="ann").execution_allowed != again.valid


def test_revalidation_asks_the_provider_again_and_moves_the_spend(make):
    totals = [60, 90, 101]
    provider = CallableProvider(lambda _: [verified("total", value=totals.pop(0))], ["total"])
    entries = {"name": "settle", "spend": {"money": "total"}}, PAY
    gate = make(policy(*entries, budgets=BUDGETS), providers=[provider])
    id = gate.decide("settle").decision_id
    assert gate.revalidate(id).to_dict() == {
        "valid": True,
        "changed": ["total"],
        "reason": "allowed",
    }
    assert gate.decide("pay", {"amount": 11}).reason == "budget_exceeded"
    assert gate.revalidate(id).decision.reason == "budget_exceeded"
    assert gate.decide("pay", ALL).execution_allowed


def test_a_requests_own_claims_age_and_can_be_replaced(make, clock):
    gate = make(policy({"name": "pay", "preconditions": ["known"]}))
    claims = [verified("known", expires_at="2030-03-01T12:05:00Z")]
    first, second = (gate.decide("pay", claims=claims).decision_id for _ in "12")
    assert gate.revalidate(first).valid
    clock.move(minutes=5)
    assert gate.revalidate(first).to_dict() == {
        "valid": False,
        "changed": ["known"],
        "reason": "precondition_not_verified",
    }
    assert gate.revalidate(second, claims=[verified("known")]).valid


@pytest.mark.parametrize("change", [{"action": "deny"}, {"action": "ask"}, {"allow": "nothing"}])
def test_a_stricter_policy_releases_the_call_for_good(make, database, change):
    gate = make(POLICY, store=database)
    id = gate.decide("pay", ALL).decision_id
    stricter = make(policy(PAY | change, budgets=BUDGETS), store=database)
    assert not stricter.revalidate(id).valid
    assert not gate.revalidate(id).valid
    with pytest.raises(RefusedError, match="released"):
        gate.record_result(id, "succeeded")
    assert gate.decide("pay", ALL).execution_allowed


def test_revalidation_keeps_an_actions_own_conditions(make):
    gate = make(policy("pay"))
    action = {"tool": "pay", "preconditions": ["known"]}
    id = gate.verify_action(action, {"claims": [verified("known")]}).decision_id
    assert gate.revalidate(id).valid
    assert not gate.revalidate(id, claims=[]).valid


@pytest.mark.parametrize("reopened_by", [None, "ann", "bob"])
def test_a_call_whose_session_has_ended_is_released(make, reopened_by):
    gate = make(POLICY)
    with gate.session(session="s", user="ann") as session:
        id = session.decide("pay", ALL).decision_id
    if reopened_by:
        gate.session(session="s", user=reopened_by)
    assert not gate.revalidate(id).valid
    assert gate.decide("pay", ALL).execution_allowed


@pytest.mark.parametrize(
    ("checks", "valid"),
    [
        ({}, True),
        ({"forbid_if": ["args.get('card', '') == 'stolen'"]}, False),
        ({"deny": "stolen"}, False),
        ({"spend": {"money": "len(args.get('card', ''))"}}, False),
    ],
)
def test_another_process_does_not_guess_at_a_redacted_argument(make, database, checks, valid):
    rules = policy({"name": "pay", "redact": ["card"], **checks}, budgets=BUDGETS)
    gate = make(rules, store=database)
    id = gate.decide("pay", {"card": "4111"}).decision_id
    assert gate.revalidate(id).valid
    assert make(rules, store=database).revalidate(id).valid == valid


def test_another_process_needs_the_claims_that_held_a_secret(make, database):
    rules = policy({"name": "pay", "redact": ["card"]})
    allowed = make(rules, store=database).decide(
        "pay", {"card": "4111"}, claims=[verified("owns", "4111")]
    )
    with pytest.raises(InvalidInputError, match="send `claims`"):
        make(rules, store=database).revalidate(allowed.decision_id)


@pytest.mark.parametrize(
    ("card", "echo"),
    [
        ("4111222233334444", "charged 4111222233334444."),
        ("4111222233334444", "card 4111 2222 3333 4444 ok"),
        ({"number": "4111222233334444", "month": 12}, 4111222233334444),
        ("sk_live-4111", "bad key=sk_live-4111, sorry"),
    ],
)
def test_another_process_keeps_an_echoed_secret_out_of_history(make, database, card, echo):
    readers = [
        {"name": name, "preconditions": [f'exact(done.pay())[0].result.{name} != ""']}
        for name in ("echo", "note")
    ]
    rules = policy({"name": "pay", "redact": ["card"]}, *readers)
    allowed = make(rules, store=database).decide("pay", {"card": card})
    other = make(rules, store=database)
    other.record_result(allowed.decision_id, "succeeded", {"note": "12 items", "echo": echo})
    assert other.decide("note").reason == "allowed"
    assert "an earlier result is redacted" in other.decide("echo").findings[0].message


def test_dry_runs_and_repeats_are_marked(make):
    gate = make(policy("pay"))
    tried, first, again = (gate.decide("pay", call_id="c", dry_run=n == 0) for n in range(3))
    assert (tried.dry_run, tried.to_dict()["dry_run"], tried.repeats) == (True, True, None)
    assert not {"dry_run", "repeats"} & first.to_dict().keys()
    assert again.repeats == again.to_dict()["repeats"] == first.decision_id
    assert gate.handle({"tool": 5, "dry_run": True})["dry_run"]


@pytest.mark.parametrize("word", ["done", "started"])
def test_the_result_of_an_open_call_is_unknown_and_not_null(make, word):
    limit = f'count(c.result == "wrong" for c in {word}.check_pin()) >= 2'
    gate = make(policy({"name": "check_pin", "forbid_if": [limit]}), store="memory")
    first = gate.decide("check_pin")
    assert gate.decide("check_pin").decision == "step_up"
    gate.record_result(first.decision_id, "succeeded", "right")
    assert gate.decide("check_pin").decision == "allow"
