"""A clock that is wrong frees no spend, revives nothing, and blocks nothing for long."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from guard import Guard, issue_seal
from guard.store import SqlStore
from tests.sessions.support import KEY, START, policy, verified
from tests.store.test_store import audit
from worldstate_providers import CallableProvider

PAY = {"name": "pay", "spend": {"spent": "args.amount"}}
ONE = {"amount": 1}
YEAR = 365 * 24
TIMED = policy(
    PAY,
    "note",
    {"name": "asks", "action": "ask"},
    {"name": "opens", "preconditions": ["signed_in"]},
    {"name": "bids", "preconditions": ['now < time("2030-03-01T13:00:00Z")']},
    budgets={"spent": {"limit": 10, "window": "1h"}},
)


def test_a_spend_is_not_dated_back_and_so_freed_early(clock, store):
    with Guard(TIMED, store=store, clock=clock) as gate:
        assert gate.decide("pay", {"amount": 6}).execution_allowed
        clock.move(hours=-2)
        reasons = [gate.decide("pay", {"amount": each}).reason for each in (5, 4)]
        assert reasons == ["budget_exceeded", "allowed"]
        assert gate.decide("note").execution_allowed
        clock.move(hours=2, seconds=-30)
        assert gate.decide("pay", ONE).reason == "budget_exceeded"
        clock.move(hours=1, seconds=29)
        assert gate.decide("pay", ONE).reason == "budget_exceeded"
        clock.move(seconds=1)
        assert gate.decide("pay", {"amount": 10}).execution_allowed
    assert "7 decisions reproduced" in audit("replay", "--store", store)
    assert "7 proofs checked" in audit("verify", "--proofs", "--store", store)


def approved(gate, clock):
    gate.approve(gate.decide("asks").approval_id, "max")
    return lambda: gate.decide("asks")


def sealed(gate, clock):
    session = gate.session(seal=issue_seal(KEY, goal="Note", now=clock.now))
    return lambda: session.decide("note")


def in_session(gate, clock):
    session = gate.session()
    return lambda: session.decide("note")


def claimed(gate, clock):
    claim = verified("signed_in", expires_at=clock.now + timedelta(hours=1))
    return lambda: gate.decide("opens", claims=[claim])


def observed(gate, clock):
    claim = verified("signed_in", observed_at=clock.now)
    return lambda: gate.decide("opens", claims=[claim])


def before_a_deadline(gate, clock):
    return lambda: gate.decide("bids")


def for_an_hour(prepare, clock, **keys):
    """A call that is allowed for the next hour."""
    keys |= {"seal_keys": [KEY.public_key]} if prepare is sealed else {}
    keys |= {"claims": {"signed_in": {"max_age": "1h"}}} if prepare is observed else {}
    gate = Guard({**TIMED, **keys}, clock=clock, store="memory")
    assert gate.decide("note").execution_allowed
    decide = prepare(gate, clock)
    decide.gate = gate
    return decide


EXPIRING = [approved, sealed, claimed, observed, before_a_deadline]


@pytest.mark.parametrize("back", [20, 3000])
@pytest.mark.parametrize("prepare", [*EXPIRING, in_session])
def test_what_has_expired_stays_expired(clock, prepare, back):
    decide = for_an_hour(
        prepare, clock, sessions={"idle_timeout": "1h" if prepare is in_session else "1d"}
    )
    clock.move(hours=1, seconds=10)
    assert not decide().execution_allowed
    clock.move(seconds=-back)
    assert not decide().execution_allowed


@pytest.mark.parametrize("prepare", EXPIRING)
def test_what_may_have_expired_waits_for_the_clock(clock, prepare):
    decide = for_an_hour(prepare, clock)
    clock.move(hours=-3)
    stopped = decide()
    assert stopped.reason == "gate_error"
    assert "the clock has stepped back" in stopped.findings[0].message
    clock.move(hours=3)
    assert decide().execution_allowed


def test_a_cached_answer_is_not_kept_longer(clock):
    answer = [verified("signed_in")]
    route = CallableProvider(lambda query: list(answer), ["signed_in"], timeout_seconds=60)
    fresh = {**TIMED, "claims": {"signed_in": {"max_age": "10m"}}}
    gate = Guard(fresh, providers=[route], clock=clock, store="memory")
    assert gate.decide("opens").execution_allowed
    answer.clear()
    clock.move(minutes=10, seconds=-1)
    assert gate.decide("opens").execution_allowed
    clock.move(seconds=2)
    assert gate.decide("note").execution_allowed
    for back in (30, 300):
        clock.move(seconds=-back)
        assert not gate.decide("opens").execution_allowed


@contextmanager
def system_clock(*, wall, elapsed=0):
    """Moves the system's clock by `wall` hours, while `elapsed` hours really pass."""
    real_wall, real_elapsed = time.time, time.monotonic

    class Moved(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(hours=wall)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("guard.runtime.clock.datetime", Moved)
        patch.setattr(time, "time", lambda: real_wall() + wall * 3600)
        patch.setattr(time, "monotonic", lambda: real_elapsed() + elapsed * 3600)
        yield


def test_an_idle_gate_notices_a_step():
    gate = Guard(TIMED, store="memory")
    decide = approved(gate, None)
    with system_clock(wall=0.5, elapsed=2):
        assert decide().reason == "gate_error"
    with system_clock(wall=2.5, elapsed=4):
        assert decide().reason == "approval_required"


def pays(gate, *amounts, **request):
    return [gate.decide("pay", {"amount": each}, **request).execution_allowed for each in amounts]


def restarted(store, *amounts):
    with Guard(TIMED, store=store) as gate:
        return pays(gate, *amounts)


def test_so_does_a_new_process_which_goes_on_counting(database):
    assert restarted(database, 4) == [True]
    with system_clock(wall=5):
        assert restarted(database, 4) == [True]
    assert restarted(database, 3, 2) == [False, True]
    with Guard(TIMED, store=database) as gate:
        assert gate.decide("asks").reason == "gate_error"


@pytest.mark.parametrize("before", [[], [3]], ids=["new store", "used store"])
def test_a_process_that_ran_a_year_ahead_blocks_nothing_and_frees_nothing(database, before):
    restarted(database, *before)
    with system_clock(wall=YEAR):
        assert restarted(database, 7 - sum(before)) == [True]
    assert restarted(database, 4, 3, 1) == [False, True, False]
    with Guard(TIMED, store=database) as gate:
        assert approved(gate, None)().execution_allowed
    with system_clock(wall=1.1):
        assert restarted(database, 10, 1) == [True, False]


def test_a_step_ahead_opens_no_window():
    gate = Guard(TIMED, store="memory")
    assert pays(gate, 8) == [True]
    with system_clock(wall=YEAR):
        assert pays(gate, 3, 1) == [False, True]
    assert pays(gate, 2, 1) == [False, True]
    with system_clock(wall=3):
        assert pays(gate, 1) == [False]
    with system_clock(wall=4.1, elapsed=1.1):
        assert pays(gate, 10) == [True]


def test_a_node_goes_by_the_servers_clock(postgresql):
    store = postgresql.new_database()
    assert restarted(store, 8) == [True]
    with system_clock(wall=YEAR):
        assert restarted(store, 3, 1) == [False, True]
    assert restarted(store, 2, 1) == [False, True]


def test_and_follows_when_that_is_put_right(postgresql, monkeypatch):
    store = postgresql.new_database()
    assert restarted(store, 1) == [True]
    monkeypatch.setattr(SqlStore, "time", lambda _: time.time() + YEAR * 3600)
    with Guard(TIMED, store=store) as gate:
        assert pays(gate, 1) == [True]
        monkeypatch.setattr(SqlStore, "time", lambda _: time.time())
        assert restarted(store, 8) == [True]
        with system_clock(wall=0.02, elapsed=0.02):
            assert pays(gate, 1) == [False]
            assert gate.decide("asks").reason == "approval_required"


def test_a_clock_that_goes_wrong_twice_has_both_spends_counted(make, clock, database):
    def pays_a_year_ahead(amount, minutes):
        clock.move(hours=YEAR, minutes=minutes)
        assert pays(make(TIMED, database), amount) == [True]
        clock.move(hours=-YEAR, minutes=-minutes)

    pays_a_year_ahead(1, 60)
    assert pays(gate := make(TIMED, database), 10) == [False]
    clock.move(minutes=50)
    pays_a_year_ahead(9, 0)
    clock.move(minutes=20)
    assert pays(gate, 10) == [False]
    clock.move(minutes=60)
    assert pays(gate, 10) == [True]


def test_a_wrong_now_in_a_request_counts_for_one_window(make, clock, store):
    gate = make(TIMED, store)
    assert pays(gate, 10, now=START + timedelta(hours=YEAR)) == [True]
    clock.move(minutes=59)
    assert pays(gate, 1) == [False]
    clock.move(minutes=1)
    assert pays(gate, 10, 1) == [True, False]


def test_a_gate_that_is_far_behind_frees_no_spend(make, clock, database):
    assert pays(make(TIMED, database), 10) == [True]
    clock.move(hours=-YEAR)
    assert pays(make(TIMED, database), 1) == [False]
    clock.move(hours=YEAR)
    assert pays(make(TIMED, database), 1) == [False]


def test_a_call_that_is_dated_ahead_grants_nothing_and_stops_for_a_while(make, clock):
    recent = "any(c.age < hours(1) for c in started.note())"
    needs, waits = (
        {"name": "needs", "preconditions": [recent]},
        {"name": "waits", "forbid_if": [recent]},
    )
    gate = make(policy("note", needs, waits))
    gate.decide("note", now=START + timedelta(hours=YEAR))
    assert [gate.decide(e).reason for e in ("needs", "waits")] == ["invalid_input", "forbidden"]
    clock.move(hours=1)
    assert gate.decide("waits").execution_allowed


@pytest.mark.parametrize("prepare", [approved, sealed, claimed, observed, in_session])
@pytest.mark.parametrize("was_refused", [True, False])
def test_taking_a_leap_back_revives_nothing_that_was_refused(clock, prepare, was_refused):
    decide = for_an_hour(
        prepare, clock, sessions={"idle_timeout": "1000d" if prepare is sealed else "1h"}
    )
    clock.move(hours=YEAR)
    if was_refused:
        assert not decide().execution_allowed
    decide.gate.decide("note")
    clock.move(hours=-YEAR)
    assert decide().execution_allowed != was_refused


def test_a_step_back_to_before_the_leap_is_not_followed(make, clock):
    gate = make(TIMED)
    for hours in (0, 1, YEAR):
        clock.move(hours=hours)
        gate.decide("note")
    clock.move(hours=-YEAR - 1)
    assert gate.decide("pay", ONE).reason == "gate_error"


def test_nothing_is_swept_by_the_time_of_a_leap(make, clock, database):
    read = {"name": "read", "returns": {"labels": ["web"]}}
    post = {"name": "post", "forbid_if": ["session.saw('web')"]}
    rules = policy(read, post, "pay", {"name": "asks", "action": "ask"}, seal_keys=[KEY.public_key])
    gate = make(rules, database)
    session = gate.session(seal=issue_seal(KEY, goal="Read", now=clock.now))
    session.decide("read")
    paid, waiting = gate.decide("pay", call_id="c1"), gate.decide("asks").approval_id
    clock.move(hours=YEAR)
    gate.session().close()
    early = gate.decide("asks", ONE, call_id="c2").approval_id
    clock.move(hours=-YEAR)
    assert session.decide("post").reason == "forbidden"
    assert gate.decide("pay", call_id="c1").decision_id == paid.decision_id
    assert [each["id"] for each in gate.approvals()] == [waiting]
    assert gate.decide("asks", ONE).approval_id != early
