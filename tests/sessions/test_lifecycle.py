"""What may happen between a protected call's decision and its run."""

import inspect

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import GuardError, PermissionDeniedError
from guard.api.arguments import Binder
from guard.api.core import core_of
from guard.runtime import operations
from tests.sessions.support import policy, verified
from worldstate_providers import WorldState

PAY = {"name": "pay", "spend": {"money": "args.amount"}}
BUDGETS = {"money": {"limit": 100}}


class Fickle:
    """Vouches for `open` the first time that it is asked, and never again."""

    def __init__(self, predicates):
        self.predicates, self.claims = predicates, [verified("open")]

    def fetch(self, query):
        claims, self.claims = self.claims, []
        return WorldState(claims=claims)


def after_the_decision(gate, change):
    metrics = core_of(gate).runtime.metrics

    def once(_):
        metrics.observer = None
        change()

    metrics.observer = once


def protected(session, **options):
    return session.protect(lambda amount: pytest.fail("it ran"), tool="pay", **options)


def test_a_call_that_nothing_can_have_changed_is_decided_once(make, monkeypatch):
    monkeypatch.setattr(operations, "decide_again", lambda *_: pytest.fail("decided again"))
    session = make(policy(PAY, budgets=BUDGETS)).session()
    assert session.protect(lambda amount: amount, tool="pay")(60) == 60
    assert session.decide("pay", {"amount": 41}).reason == "budget_exceeded"


@pytest.mark.parametrize("is_durable", [False, True])
def test_a_session_that_ends_withdraws_the_allow_and_its_spend(make, database, is_durable):
    gate = make(policy(PAY, budgets=BUDGETS), database if is_durable else "memory")
    after_the_decision(gate, (session := gate.session()).close)
    with pytest.raises(GuardError, match="withdrawn"):
        protected(session)(60)
    assert gate.decide("pay", {"amount": 100}).execution_allowed


def test_another_call_that_comes_between_is_seen(make):
    gate = make(policy({"name": "pay", "forbid_if": ["started.freeze()"]}, "freeze"))
    after_the_decision(gate, lambda: gate.decide("freeze"))
    with pytest.raises(PermissionDeniedError):
        protected(gate.session())(1)


def test_a_policy_that_is_replaced_is_seen(make):
    core, stricter = core_of(gate := make(policy("pay"))), core_of(make(policy("read"))).policy
    after_the_decision(gate, lambda: setattr(core, "runtime", core.runtime.under(stricter)))
    with pytest.raises(PermissionDeniedError):
        protected(gate.session())(1)


@pytest.mark.parametrize("predicates", [("open",), None], ids=["route", "standing"])
def test_sources_are_asked_again(make, predicates):
    gate = make(policy({"name": "pay", "preconditions": ["open"]}), providers=[Fickle(predicates)])

    with pytest.raises(PermissionDeniedError):
        protected(gate.session())(1)
    assert gate.handle({"op": "metrics"})["by_decision"]["allow"] == 1


@pytest.mark.parametrize("condition", ["now < time('2030-03-01T12:05:00Z')", "open"])
def test_the_passing_of_time_is_seen(make, clock, condition):
    rules = policy(
        {"name": "pay", "preconditions": [condition]}, claims={"open": {"max_age": "5m"}}
    )
    gate, claims = make(rules), [verified("open", observed_at=clock())]
    after_the_decision(gate, lambda: clock.move(minutes=6))
    with pytest.raises(PermissionDeniedError):
        protected(gate.session(), claims=claims)(1)
    assert gate.handle({"op": "metrics"})["by_decision"]["allow"] == 1


def test_a_callback_that_runs_out_of_answers_runs_nothing(make):
    session, answers = make(policy({"name": "pay", "action": "ask"})).session(), iter(())
    with pytest.raises(StopIteration):
        protected(session, on_approval=lambda _: next(answers))(1)


def test_refusals_push_out_no_allowed_call(make):
    gate = make(policy("read"))
    allowed = gate.decide("read")
    for _ in range(5000):
        gate.decide("write")
    assert gate.record_result(allowed.decision_id, "succeeded").status == "succeeded"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(
        [
            lambda: 0,
            lambda a, b=-1, /, c=-2, *, d=-3: 0,
            lambda a, *rest, d, e=-1: 0,
            lambda a, b=-1, *rest, c=-2, **more: 0,
        ]
    ),
    st.lists(st.integers(), max_size=5),
    st.dictionaries(st.sampled_from(["a", "b", "c", "d", "e", "x"]), st.integers(), max_size=3),
)
def test_arguments_are_bound_as_python_binds_them(function, args, kwargs):
    binder = Binder(signature := inspect.signature(function))
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        with pytest.raises(TypeError):
            binder.bind(tuple(args), kwargs)
    else:
        bound.apply_defaults()
        more = bound.arguments.pop("more", {})
        assert binder.bind(tuple(args), kwargs) == {**bound.arguments, **more}
