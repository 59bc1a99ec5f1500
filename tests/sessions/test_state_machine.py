"""The gate against a model that keeps a list of calls and adds it up afresh each time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from guard import Guard, RefusedError
from tests.sessions.support import Clock, policy

HOUR = timedelta(hours=1)
POLICY = policy(
    {
        "name": "pay",
        "forbid_if": ["args.invoice != null and started.pay(invoice=args.invoice)"],
        "ask_if": ["args.amount > 4"],
        "spend": {"hourly": "args.amount", "daily": "args.amount"},
    },
    {"name": "ship", "preconditions": ["done.pay(invoice=args.invoice)"]},
    budgets={
        "hourly": {"limit": 10, "per": ["user"], "window": "1h"},
        "daily": {"limit": 15, "window": "day", "over": "ask"},
    },
)
INVOICES = st.sampled_from([None, None, "a", " A", "b"])
PICK = st.integers(0, 3)


@dataclass(eq=False)
class Call:
    request: tuple
    call_id: str | None
    id: str
    spent_at: datetime
    approved: frozenset
    status: str = "started"


def alike(request):
    user, invoice, amount = request
    return user, invoice and invoice.strip().lower(), amount


@dataclass(eq=False)
class Approval:
    request: tuple
    shown: frozenset
    expires: datetime
    status: str = "pending"


def newest(items, pick):
    return items[-1 - pick % len(items)]


class Payments(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.clock = Clock()
        self.clock.move(hours=11)
        self.gate = Guard(POLICY, store=store, clock=self.clock)
        # As between gates whose clocks differ.
        self.gate._core.runtime.clock.may_step_back = True
        self.calls, self.approvals, self.call_ids, self.asked = [], {}, {}, []

    def teardown(self):
        self.gate.close()

    def live(self, own=None):
        gone = ("failed", "released")
        return [call for call in self.calls if call is not own and call.status not in gone]

    def hourly(self, user, own=None):
        recent = (each for each in self.live(own) if each.spent_at > self.clock.now - HOUR)
        return sum(each.request[2] for each in recent if each.request[0] == user)

    def expect(self, request, own):
        """The reason, what would need approval, and the approvals that might be used up."""
        (user, invoice, amount), now, others = request, self.clock.now, self.live(own)
        paid = {each.request[1].strip().lower() for each in others if each.request[1]}
        if invoice and invoice.strip().lower() in paid:
            return "forbidden", None, []
        if self.hourly(user, own) + amount > 10:
            return "budget_exceeded", None, []
        today = sum(each.request[2] for each in others if each.spent_at.date() >= now.date())
        asks = frozenset(["large"] * (amount > 4) + ["overrun"] * (today + amount > 15))
        if own and asks <= own.approved:
            return "allowed", asks, []
        rejected = (e for e in self.approvals.values() if e.status == "rejected")
        if any(alike(each.request) == alike(request) and now < each.expires for each in rejected):
            return "approval_rejected", asks, []
        if not asks:
            return "allowed", asks, []
        usable = [
            id
            for id, each in self.approvals.items()
            if (each.request, each.status) == (request, "granted")
            and asks <= each.shown
            and now < each.expires
        ]
        return "allowed" if usable else "approval_required", asks, usable

    def use_one(self, usable, call):
        if usable:
            [id] = {each["id"] for each in self.gate.approvals("used")} & {*usable}
            self.approvals[id].status, call.approved = "used", self.approvals[id].shown

    @rule(
        user=st.sampled_from(["ann", "bob"]),
        invoice=INVOICES,
        amount=st.sampled_from([0, Decimal("0.1"), Decimal("3.9"), 4, 4, 5, 6]),
        call_id=st.sampled_from([None, None, "x", "y", "z"]),
        dry_run=st.sampled_from([False, False, False, True]),
    )
    def pay(self, user, invoice, amount, call_id, dry_run):
        request = user, invoice, amount
        self.asked.append((*request, call_id))
        arguments = {"invoice": invoice, "amount": amount}
        decision = self.gate.decide("pay", arguments, user=user, call_id=call_id, dry_run=dry_run)
        if call_id and not dry_run:
            self.call_ids.setdefault(call_id, request)
        if self.call_ids.get(call_id, request) != request:
            assert decision.reason == "invalid_input"
            return
        open_calls = (each for each in self.calls if each.status == "started")
        own = next((each for each in open_calls if call_id and each.call_id == call_id), None)
        reason, asks, usable = self.expect(request, own)
        assert decision.reason == reason
        assert bool(decision.approval_id) == (reason == "approval_required" and not dry_run)
        now = self.clock.now
        if decision.approval_id:
            fresh = Approval(request, asks, now + HOUR)
            known = self.approvals.setdefault(decision.approval_id, fresh)
            assert (known.request, known.shown, known.status) == (request, asks, "pending")
        elif reason == "allowed" and not dry_run:
            if not own:
                self.calls.append(own := Call(request, call_id, decision.decision_id, now, set()))
            assert decision.decision_id == own.id
            own.spent_at = now
            self.use_one(usable, own)

    @precondition(lambda self: self.asked)
    @rule(pick=PICK, dry_run=st.booleans())
    def pay_again(self, pick, dry_run):
        self.pay(*newest(self.asked, pick), dry_run)

    @rule(invoice=st.sampled_from(["a", " A", "b"]))
    def ship(self, invoice):
        paid = any((each.request[1], each.status) == (invoice, "succeeded") for each in self.calls)
        assert self.gate.decide("ship", {"invoice": invoice}).execution_allowed == paid

    @rule(minutes=st.sampled_from([-61, -30, -1, 1, 30, 59, 60]))
    def move_the_clock(self, minutes):
        self.clock.move(minutes=minutes)

    @rule(minutes=st.sampled_from([30, 60, 120]))
    def jump_ahead_and_back(self, minutes):
        self.clock.move(minutes=minutes)
        self.the_total_is_the_models()
        self.clock.move(minutes=-minutes)

    @precondition(lambda self: self.calls)
    @rule(pick=PICK, status=st.sampled_from(["succeeded", "failed", "unknown"]))
    def record(self, pick, status):
        call = newest(self.calls, pick)
        if call.status in ("started", "unknown", status):
            assert self.gate.record_result(call.id, status).status == status
            call.status = status
        else:
            with pytest.raises(RefusedError, match="already"):
                self.gate.record_result(call.id, status)

    @precondition(lambda self: self.calls)
    @rule(pick=PICK)
    def revalidate(self, pick):
        call = newest(self.calls, pick)
        if call.status == "released":
            assert not self.gate.revalidate(call.id).valid
        elif call.status != "started":
            with pytest.raises(RefusedError, match="already"):
                self.gate.revalidate(call.id)
        else:
            reason, _, usable = self.expect(call.request, call)
            assert self.gate.revalidate(call.id).decision.reason == reason
            call.status = "started" if reason == "allowed" else "released"
            call.spent_at = self.clock.now
            self.use_one(usable, call)

    @precondition(lambda self: self.approvals)
    @rule(pick=PICK, granted=st.sampled_from([True, True, False]), retry=st.booleans())
    def answer(self, pick, granted, retry):
        id, approval = newest(list(self.approvals.items()), pick)
        is_open = approval.status == "pending" or (approval.status == "granted" and not granted)
        if is_open and self.clock.now < approval.expires:
            approval.status = "granted" if granted else "rejected"
            assert self.gate.approve(id, "max", granted=granted)["status"] == approval.status
        else:
            with pytest.raises(RefusedError, match="the approval is"):
                self.gate.approve(id, "max", granted=granted)
        if retry:
            self.pay(
                *next(each for each in self.asked[::-1] if each[:3] == approval.request), False
            )

    @invariant()
    def the_total_is_the_models(self):
        probe = self.gate.decide("pay", {"invoice": None, "amount": 11}, user="ann", dry_run=True)
        read = next(s for step in probe.proof if "of hourly is spent" in (s := step.statement))
        assert Decimal(read.split()[0]) == self.hourly("ann")


def run(new_store, examples):
    run_state_machine_as_test(
        lambda: Payments(new_store()),
        settings=settings(
            max_examples=examples,
            stateful_step_count=60,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_in_memory():
    run(lambda: "memory", 25)


def test_on_postgresql(postgresql):
    run(postgresql.new_database, 2)
