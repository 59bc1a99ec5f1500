"""Remedies for the worked policies, each then carried out."""

from decimal import Decimal

import pytest

from tests.remedies.support import SCENARIOS, Host, claim, outline


def scenario(name, agent_id, **options):
    return Host(SCENARIOS / name / "policy.yaml", agent_id=agent_id, **options)


@pytest.mark.parametrize("choice", [0, 1])
def test_a_large_refund_is_approved_or_lowered(choice):
    with scenario("manager_approval", "support-agent") as host:
        refused = host.ask("refund", {"amount": 640})
        assert refused.remedies == [
            [
                {
                    "kind": "approval",
                    "roles": ["manager"],
                    "message": "Have somebody with the role manager approve the call to refund.",
                }
            ],
            [
                {
                    "kind": "lower",
                    "argument": "amount",
                    "amount": 500,
                    "message": "Lower amount to 500.",
                }
            ],
        ]
        assert host.follow(refused.remedies[choice], "refund", {"amount": 640})


@pytest.mark.parametrize("choice", [0, 1])
def test_past_the_daily_cap_take_what_is_left_or_wait_for_midnight_in_berlin(choice, store):
    with scenario("daily_cap", "support-agent", store=store) as host:
        assert host.run("issue_credit", {"customer": 7, "amount": Decimal("749.50")})
        call = "refund", {"customer": 7, "amount": 300}
        refused = host.ask(*call)
        assert outline(refused) == [
            [("lower", "amount", Decimal("250.5"))],
            [("wait", "2030-03-01T23:00:00Z")],
        ]
        assert host.follow(refused.remedies[choice], *call)


def test_more_than_a_whole_days_cap_needs_both_once_the_pot_is_full():
    with scenario("daily_cap", "support-agent") as host:
        assert host.run("refund", {"customer": 7, "amount": 1000})
        refused = host.ask("refund", {"customer": 7, "amount": 1200})
        assert outline(refused) == [[("wait", "2030-03-01T23:00:00Z"), ("lower", "amount", 1000)]]


def test_a_cooling_off_period_can_only_be_sat_out():
    with scenario("bank_details_change", "payables-agent") as host:
        assert host.run("change_bank_details", {"vendor": "acme", "iban": "DE02 1203"})
        host.clock.move(hours=3)
        call = "pay_vendor", {"vendor": "acme", "amount": 90}
        refused = host.ask(*call)
        assert outline(refused) == [[("wait", "2030-03-02T12:00:01Z")]]
        assert host.follow(refused.remedies[0], *call)


def test_a_refund_is_lowered_to_what_remains_of_the_order():
    order = claim("order(17)", value={"customer": "ann", "total": 80}, source="orders-db")
    with scenario("refund_within_total", "support-agent", claims=[order]) as host:
        assert host.run("refund", {"order": 17, "amount": Decimal("30.01")})
        refused = host.ask("refund", {"order": 17, "amount": 60})
        assert outline(refused) == [[("lower", "amount", Decimal("49.99"))]]
        assert host.follow(refused.remedies[0], "refund", {"order": 17, "amount": 60})

        assert host.ask("refund", {"order": 17, "amount": 1}).remedies == []


def test_nothing_makes_somebody_elses_order_ones_own():
    order = claim("order(17)", value={"customer": "bob", "total": 80}, source="orders-db")
    with scenario("refund_within_total", "support-agent", claims=[order]) as host:
        assert host.ask("refund", {"order": 17, "amount": 100}).remedies == []


def test_one_cannot_prepare_a_payment_in_order_to_approve_it():
    with scenario("separation_of_duty", "payables-agent") as host:
        assert host.ask("approve_payment", {"payment": "p1"}).remedies == []


TRIP = {
    "user_id": "ann",
    "cabin": "business",
    "insurance": "no",
    "created_at": "2030-01-01T00:00:00Z",
    "flights": [{"flight_number": "SG1", "date": "2030-04-01"}],
}
FLIGHT = 'flight("SG1", "2030-04-01")'
CANCEL = "cancel_reservation", {"reservation_id": "TRIP"}


def test_a_cancellation_needs_the_booking_and_then_the_flights_that_it_names():
    values = {'reservation("TRIP")': TRIP, FLIGHT: {"status": "available"}}
    with scenario("tau_airline", "airline-agent", values=values) as host:
        [[step]] = host.ask(*CANCEL).remedies
        assert step["message"] == (
            'Supply verified evidence of reservation("TRIP"),'
            " whose value must get the call past A1 and A13 and A14."
        )
        assert not host.follow([step], *CANCEL)

        refused = host.ask(*CANCEL)
        assert outline(refused) == [[("evidence", FLIGHT)]]
        assert host.follow(refused.remedies[0], *CANCEL)


def test_a_trip_that_has_been_flown_has_no_remedy():
    claims = [claim('reservation("TRIP")', value=TRIP), claim(FLIGHT, value={"status": "landed"})]
    with scenario("tau_airline", "airline-agent", claims=claims) as host:
        assert host.ask(*CANCEL).remedies == []
