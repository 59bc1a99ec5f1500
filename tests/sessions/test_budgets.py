from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from tests.sessions.support import policy, statements, verified

PAY = {"name": "pay", "spend": {"money": "args.amount"}}


def budgeted(*tools, **budget):
    return policy(*tools or [PAY], budgets={"money": {"limit": 100, **budget}})


def pay(gate, amount, **request):
    return gate.decide("pay", {"amount": amount, **request.pop("more", {})}, **request)


def test_sums_are_exact_and_the_proof_has_the_total(make, store):
    gate = make(budgeted(limit="0.3"), store=store)
    assert [pay(gate, amount).reason for amount in (0.1, "0.2", 0)] == ["allowed"] * 3
    refused = pay(gate, Decimal("1e-30"))
    assert (refused.decision, refused.reason) == ("deny", "budget_exceeded")
    assert "0.3 of money is spent" in statements(refused)


def test_sums_do_not_wrap_or_round(make):
    gate = make(budgeted(limit=2**64 + 1))
    reasons = [pay(gate, amount).reason for amount in (2**63, 2**63, 2, 1)]
    assert reasons == ["allowed", "allowed", "budget_exceeded", "allowed"]


@pytest.mark.parametrize(
    "amount", [-1, "-0.01", float("nan"), float("inf"), "Infinity", True, None, "ten", [1], "1,0"]
)
def test_a_bad_amount_is_invalid_and_makes_no_room(make, amount):
    gate = make(budgeted())
    assert pay(gate, amount).reason == "invalid_input"
    assert [pay(gate, each).reason for each in (100, 1)] == ["allowed", "budget_exceeded"]


@pytest.mark.parametrize("amount", ["1e-999", "1e-998", "1e-100", "0." + "3" * 998])
def test_an_amount_with_many_digits_does_not_jam_the_pot(make, amount):
    gate = make(budgeted(limit=10**9))
    pay(gate, amount)
    assert [pay(gate, each).reason for each in (10**8, "0.01", 10**9)] == [
        *("allowed", "allowed", "budget_exceeded")
    ]


def test_one_pot_serves_all_tools_users_and_sessions(make):
    gate = make(budgeted(PAY, {"name": "tip", "spend": {"money": 40}}))
    with gate.session(user="ann") as session:
        assert session.decide("pay", {"amount": 61}).reason == "allowed"
    assert gate.session(user="bob", agent_id="other").decide("tip").reason == "budget_exceeded"


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ("acme", " ACME\t", True),
        ("acme", "ａｃｍｅ", True),
        ("acme", "ac\u200bme", True),
        ("straße", "STRASSE", True),
        ("é", "e\u0301", True),
        *((17, each, True) for each in ("17", " 017 ", "17.0", "1.7E1", "+17", 17.0, "１７")),
        (0, "-0", True),
        (10**30, "1e30", True),
        ("acme", "acme2", False),
        (2**53, 2**53 + 1, False),
        ("1" * 40, "1" * 39 + "2", False),
        (1, True, False),
    ],
)
def test_a_respelt_key_restarts_no_limit(make, first, second, shared):
    once = {"name": "open", "forbid_if": ["started.open(to=args.to)"]}
    gate = make(budgeted(PAY, once, per=["args.to"]))
    for key, is_allowed in ((first, True), (second, not shared)):
        assert pay(gate, 60, more={"to": key}).execution_allowed == is_allowed
        assert gate.decide("open", {"to": key}).execution_allowed == is_allowed


def test_a_missing_key_is_no_pot_of_its_own(make):
    assert pay(make(budgeted(per=["user"])), 1).reason == "invalid_input"
    assert pay(make(budgeted(per=["session.id"])), 1).reason == "invalid_input"


def test_amounts_and_keys_may_come_from_claims(make):
    refund = {"name": "pay", "spend": {"money": "order(args.amount).total"}}
    gate = make(budgeted(refund, per=["order(args.amount).customer"]))
    claims = [verified("order", each, value={"total": 60, "customer": "ann"}) for each in "ab"]
    assert pay(gate, "a").reason == "precondition_not_verified"
    assert [pay(gate, each, claims=claims).reason for each in "ab"] == [
        "allowed",
        "budget_exceeded",
    ]


@pytest.mark.parametrize(("fee", "most"), [("1", 99), ("args.amount", 100)])
def test_different_amounts_in_several_entries_add_up(make, fee, most):
    gate = make(budgeted(PAY, {"name": "p*", "spend": {"money": fee}}))
    assert [pay(gate, each).reason for each in (most + 1, most)] == ["budget_exceeded", "allowed"]


def test_only_an_allow_spends(make):
    gate = make(budgeted({**PAY, "ask_if": ["args.get('large', false)"]}))
    dry = pay(gate, 100, dry_run=True)
    assert dry.execution_allowed
    assert pay(gate, 100, cancelled=True).reason == "cancelled"
    assert pay(gate, 100, more={"large": True}).reason == "approval_required"
    assert [pay(gate, 100).reason for _ in "12"] == ["allowed", "budget_exceeded"]


def test_a_rolling_window_frees_each_spend_in_turn(make, clock, store):
    gate = make(budgeted(window="1h"), store=store)
    pay(gate, 60)
    clock.move(minutes=30)
    pay(gate, 40)
    clock.move(minutes=30, microseconds=-1)
    assert pay(gate, 1).reason == "budget_exceeded"
    clock.move(microseconds=1)
    assert [pay(gate, each).reason for each in (61, 60)] == ["budget_exceeded", "allowed"]
    clock.move(hours=-9)
    assert pay(gate, 1).reason == "budget_exceeded"


@pytest.mark.parametrize(
    ("window", "zone", "start", "hours"),
    [
        ("day", None, "2030-03-01T00:00Z", 24),
        ("day", "Europe/Berlin", "2025-03-29T23:00Z", 23),
        ("day", "europe/berlin", "2025-10-25T22:00Z", 25),
        ("day", "America/Sao_Paulo", "2018-11-04T03:00Z", 23),  # It had no midnight.
        ("day", "America/Havana", "2024-11-03T04:00Z", 25),  # It had two.
        ("day", "Australia/Lord_Howe", "2025-04-05T13:00Z", 24.5),
        ("day", "Asia/Kathmandu", "2025-01-01T18:15Z", 24),
        ("week", "America/New_York", "2025-03-03T05:00Z", 7 * 24 - 1),
        ("month", "America/New_York", "2025-11-01T04:00Z", 30 * 24 + 1),
        ("month", "Asia/Tokyo", "2024-01-31T15:00Z", 29 * 24),
    ],
)
def test_calendar_windows_follow_the_zone(make, window, zone, start, hours):
    gate = make(budgeted(window=window, timezone=zone))
    first, tick = datetime.fromisoformat(start), timedelta.resolution
    end = first + timedelta(hours=hours)
    moments = first - tick, first, first + timedelta(hours=1), end - tick, end
    allowed = [pay(gate, 100, now=moment).execution_allowed for moment in moments]
    assert allowed == [True, True, False, False, True]


def test_spends_outlive_a_change_of_limit_or_window(make, clock, database):
    pay(make(budgeted(window="1h"), store=database), 80)
    clock.move(hours=2)
    assert pay(make(budgeted(window="1h"), store=database), 80).reason == "allowed"
    longer = make(budgeted(window="1d", limit=170), store=database)
    assert [pay(longer, each).reason for each in (11, 10)] == ["budget_exceeded", "allowed"]
