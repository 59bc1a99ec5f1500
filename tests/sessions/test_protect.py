import asyncio
import inspect
import typing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from guard import NeedsApprovalError, PermissionDeniedError
from tests.sessions.support import policy, verified

POLICY = policy(
    {
        "name": "pay",
        "deny": "eve",
        "ask_if": ["args.amount > 50"],
        "spend": {"money": "args.amount"},
    },
    {"name": "wire", "action": "ask", "approvers": ["manager"]},
    {"name": "login", "preconditions": ["known(args.to)"]},
    {"name": "probe", "preconditions": ["[c.result for c in done.pay()] == args.results"]},
    {"name": "book", "deny": "first"},
    {"name": "echo", "preconditions": ["args == expected"]},
    budgets={"money": {"limit": 100}},
)


class DeclinedError(Exception):
    pass


@pytest.fixture
def gate(make):
    return make(POLICY)


@pytest.fixture
def session(gate):
    return gate.session(user="ann")


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["plain", "async"])
def protected(request, session, ran):
    """Makes a protected `pay`, which the test calls in the same way whichever kind it is."""

    def pay(to, amount=10):
        ran.append(amount)
        if to in (errors := {"declined": DeclinedError, "slow": TimeoutError}):
            raise errors[to]
        return object() if to == "opaque" else f"paid {to}"

    async def pay_later(to, amount=10):
        await asyncio.sleep(0)
        return pay(to, amount)

    def wrap(**options):
        if request.param == "plain":
            return session.protect(pay, **options)
        function = session.protect(**{"tool": "pay", **options})(pay_later)
        return lambda *args, **kwargs: asyncio.run(function(*args, **kwargs))

    return wrap


def has_room(session, amount):
    return session.decide("pay", {"amount": amount}, dry_run=True).reason != "budget_exceeded"


def test_it_decides_with_defaults_runs_and_records(protected, session, ran):
    assert protected()("bob") == "paid bob"
    assert ran == [10]
    assert [has_room(session, amount) for amount in (90, 91)] == [True, False]
    assert session.decide("probe", {"results": ["paid bob"]}).execution_allowed


@pytest.mark.parametrize(
    ("tool", "call", "error", "reason"),
    [
        ("pay", ("eve",), PermissionDeniedError, "forbidden"),
        ("pay", ("bob", 101), PermissionDeniedError, "budget_exceeded"),
        ("pay", ("bob", -1), PermissionDeniedError, "invalid_input"),
        ("pay", (object(),), PermissionDeniedError, "invalid_input"),
        ("pay", (iter(["eve"]),), PermissionDeniedError, "invalid_input"),
        ("login", ("bob",), PermissionDeniedError, "precondition_not_verified"),
        ("pay", ("bob", 60), NeedsApprovalError, "approval_required"),
    ],
)
def test_nothing_but_an_allow_runs_it(protected, ran, tool, call, error, reason):
    with pytest.raises(error) as stopped:
        protected(tool=tool)(*call)
    assert (stopped.value.decision.reason, stopped.value.code, ran) == (reason, reason, [])
    assert str(stopped.value) == stopped.value.decision.human_readable_guidance


@pytest.mark.parametrize(
    ("to", "error", "is_released"),
    [("declined", DeclinedError, True), ("slow", TimeoutError, False)],
)
def test_an_exception_keeps_the_spend_unless_it_had_no_effect(
    protected, session, to, error, is_released
):
    with pytest.raises(error):
        protected(no_effect=DeclinedError)(to)
    assert has_room(session, 100) == is_released
    assert session.decide("probe", {"results": []}).execution_allowed == is_released


def test_a_result_that_is_not_data_is_returned_and_recorded_as_null(protected, session):
    assert type(protected()("opaque")) is object
    assert session.decide("probe", {"results": [None]}).execution_allowed


@pytest.mark.parametrize(
    ("tool", "answer", "runs"),
    [
        ("pay", True, True),
        *(("pay", answer, False) for answer in (False, None, "no", 1)),
        ("wire", True, False),
        ("wire", {"approver": "max", "roles": ["manager"]}, True),
    ],
)
def test_a_callback_may_answer_the_approval(protected, ran, tool, answer, runs):
    function = protected(tool=tool, on_approval=lambda decision: answer)
    if runs:
        function("bob", 60)
    else:
        with pytest.raises(NeedsApprovalError):
            function("bob", 60)
    assert ran == [60] * runs


def test_a_rejection_leaves_nothing_pending(protected, gate):
    with pytest.raises(PermissionDeniedError, match="rejected"):
        protected(on_approval=lambda _: {"approver": "max", "granted": False})("bob", 60)
    assert [each["status"] for each in gate.approvals(None)] == ["rejected"]


def test_arguments_that_change_during_the_approval_are_decided_afresh(protected, ran):
    to = ["bob"]
    with pytest.raises(NeedsApprovalError):
        protected(on_approval=lambda _: to.append("joe") or True)(to, 60)
    assert ran == []


def test_claims_may_depend_on_the_arguments(protected):
    function = protected(tool="login", claims=lambda given: [verified("known", given["to"])])
    assert function("bob") == "paid bob"


def test_an_allow_that_goes_stale_before_the_run_is_withdrawn(gate, protected, clock, ran):
    gate._core.runtime.metrics.observer = lambda _: clock.move(minutes=5)
    claims = [verified("known", "bob", expires_at="2030-03-01T12:05:00Z")]
    with pytest.raises(PermissionDeniedError):
        protected(tool="login", claims=claims)("bob")
    assert ran == []


def test_a_cancelled_task_keeps_its_spend(session):
    @session.protect(on_approval=lambda _: asyncio.sleep(0, True))
    async def pay(amount):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(pay(60))
    assert not has_room(session, 41)


def test_signatures_and_hints_are_kept(session):
    def pay(to: "Path", /, amount: Decimal = Decimal(1), *, memo: str | None = None) -> str:
        """Pays."""

    async def wire(to: "list[date]") -> None: ...

    for function in (pay, wire):
        wrapped = session.protect(function)
        assert inspect.signature(wrapped) == inspect.signature(function)
        assert typing.get_type_hints(wrapped) == typing.get_type_hints(function)
        assert (wrapped.__name__, wrapped.__doc__) == (function.__name__, function.__doc__)
        assert inspect.iscoroutinefunction(wrapped) == (function is wire)


def test_methods_are_decided_without_their_object(session):
    class Desk:
        @session.protect
        def book(self, seat):
            return seat

        @classmethod
        @session.protect(tool="book")
        def by_class(cls, seat):
            return seat

        @session.protect(tool="book")
        async def later(self, seat):
            return seat

        def bare(self, seat):
            return seat

    desk = Desk()
    bound = session.protect(desk.bare, tool="book")
    for method in (desk.book, Desk.by_class, bound, lambda seat: asyncio.run(desk.later(seat))):
        assert method("economy") == "economy"
        with pytest.raises(PermissionDeniedError):
            method(seat="first")


@pytest.mark.parametrize("function", [lambda cls: cls, lambda self: self])
@pytest.mark.parametrize("value", ["first", ["first"]])
def test_an_argument_that_is_merely_named_like_an_object_is_seen(session, function, value):
    with pytest.raises(PermissionDeniedError):
        session.protect(function, tool="book")(value)


def test_every_kind_of_argument_reaches_the_policy_as_data(session):
    @dataclass
    class Trip:
        day: date
        ticket: Path

    expected = {"trip": {"day": "2030-01-02", "ticket": "a"}, "rest": [1, [2]], "note": "x"}

    @session.protect(claims=[verified("expected", value=expected)])
    def echo(trip, /, *rest, **more):
        return trip

    trip = Trip(date(2030, 1, 2), Path("a"))
    assert echo(trip, 1, {2}, note="x") is trip
    with pytest.raises(TypeError, match="given twice"):
        echo(trip, trip="another")


def test_what_cannot_be_protected_is_refused_at_once(session):
    def lines():
        yield "line"

    async def approve(decision): ...

    with pytest.raises(TypeError, match="generator"):
        session.protect(lines)
    with pytest.raises(TypeError, match="plain `on_approval`"):
        session.protect(lambda: None, on_approval=approve)
    with pytest.raises(TypeError, match="exception types"):
        session.protect(no_effect=["ValueError"])
