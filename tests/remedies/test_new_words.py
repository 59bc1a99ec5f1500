"""Remedies beside identifiers, results, budgets, approvals, attached claims and secrets."""

from datetime import timedelta

import pytest

from tests.remedies.support import claim, outline
from tests.remedies.test_guidance import AMOUNTS, CHECKED, Shop, steps

CHECK = ("call", "check", {"po": 7})


def kinds(decision):
    return [[step["kind"] for step in plan] for plan in decision.remedies]


@pytest.mark.parametrize(
    "name",
    [
        *("id", "order", "order_id", "orderId", "orderID", "order_number", "account", "invoice"),
        *("refund_account", "payment_id", "ticket", "port", "zip", "year", "status", "address"),
        *("alias", "max_id", "订单号"),
    ],
)
@pytest.mark.parametrize("value", [9500, "9500"])
def test_an_identifier_is_never_lowered(name, value):
    refused = Shop(f"args['{name}'] < 9000", top=AMOUNTS).pay(**{name: value})
    assert (refused.reason, refused.remedies) == ("precondition_contradicted", [])
    assert steps(refused) == []


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        *((name, f"args['{name}'] <= 10") for name in ("amount", "unitPrice", "nights", "金额")),
        ("stake", "args.stake * 2 <= 20"),
        ("amount", "args.amount <= 10 or approved(args.amount) and false"),
    ],
)
def test_an_amount_is(name, condition):
    assert outline(Shop(condition).pay(**{name: 12})) == [[("lower", name, 10)]]


def test_a_number_that_is_looked_up_by_is_no_amount():
    assert Shop("args.po + 1 < 5", "not done.amend(po=args.po)").pay().remedies == []


def test_a_distinct_budget_is_waited_for_and_its_values_are_not_lowered():
    top = {"budgets": {"orders": {"limit": 1, "distinct": True, "window": "1h"}}} | AMOUNTS
    shop = Shop(top=top, spend={"orders": "args.po"})
    shop.run("pay", po=6)
    assert (kinds(shop.pay()), shop.steps()) == ([["wait"]], [])


def test_a_limit_that_lacks_its_claim_asks_for_it():
    shop = Shop(top={"budgets": {"money": {"limit": "cap(user)"}}}, spend={"money": "args.amount"})
    assert outline(shop.pay(amount=5)) == [[("evidence", 'cap("ann")')]]


def test_a_result_that_a_prohibition_reads_is_hoped_for_but_never_run_over():
    shop = Shop(forbid_if=["last.check(po=args.po).result.risk == 'high'"])
    assert outline(shop.pay()) == [[CHECK]]
    shop.run("check", {"risk": "high"})
    assert shop.pay().remedies == []


def test_no_call_helps_while_an_amendment_is_open():
    shop = Shop(f"{CHECKED}.since(started.amend(po=args.po))")
    shop.run("amend", status=None)
    assert shop.pay().remedies == []


def test_a_confirmation_needs_a_user_and_a_rejection_stands():
    shop = Shop(confirm="user")
    assert shop.gate.decide("pay", {"po": 7}).remedies == []
    asked = shop.pay()
    assert outline(asked) == [[("approval", [], True)]]
    shop.gate.approve(asked.approval_id, "ann", granted=False)
    assert (shop.pay().reason, shop.pay().remedies) == ("approval_rejected", [])
    shop.clock.now += timedelta(days=2)
    assert kinds(shop.pay()) == [["approval"]]


def test_attached_claims_count_and_are_not_contradicted():
    session = Shop("mfa(user)", "kyc(user)", CHECKED).gate.session(user="ann")
    session.attach_claims([claim('mfa("ann")')])
    (plan,) = outline(session.decide("pay", {"po": 7}))
    assert sorted(plan) == [CHECK, ("evidence", 'kyc("ann")')]
    session.attach_claims([claim('not kyc("ann")')])
    assert session.decide("pay", {"po": 7}).remedies == []


def test_a_step_may_return_secrets_and_none_gets_a_leak_through():
    shop = Shop(CHECKED, check={"returns": {"secret": ["$.ssn"]}}, forbid_if=["leaks(args)"])
    session = shop.gate.session()
    assert outline(session.decide("pay", {"po": 7})) == [[CHECK]]
    found = session.decide("check", {"po": 8})
    shop.gate.record_result(found.decision_id, "succeeded", {"ssn": "078-05-1120"})
    refused = session.decide("pay", {"po": 7, "note": "078051120"})
    assert (refused.reason, refused.remedies, steps(refused)) == ("forbidden", [], [])
