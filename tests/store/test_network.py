"""PostgreSQL across a network: round trips, answers that are lost, silence, and PgBouncer."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from guard import Guard, StoreError
from guard.store import SqlStore, databases, traffic
from tests.audit.logs import whole_records
from tests.conftest import missing_server
from tests.sessions.support import policy
from tests.store.servers import PGBOUNCER, Proxy, pgbouncer
from tests.store.test_store import audit

REFUND = {
    "name": "refund",
    "spend": {"spent": "args.amount"},
    "forbid_if": ["started.refund(order=args.order)"],
}
MAIL = {"name": "mail", "forbid_if": ["any(started.mail(to=each) for each in args.to)"]}
POLICY = policy(REFUND, MAIL, "note", budgets={"spent": {"limit": 100, "window": "24h"}})
_OWN = b"SET TRANSACTION"
ALL = {"order": 1, "amount": 100}


@pytest.fixture
def url(postgresql):
    return postgresql.new_database()


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def gate(proxy):
    with Guard(POLICY, store=proxy.url) as gate:
        assert gate.decide("refund", {"order": 0, "amount": 0}).execution_allowed
        yield gate


def events(url):
    return [each["kind"] for each in whole_records(url) if "decision_id" in each][1:]


@pytest.mark.parametrize("is_async", [False, True])
def test_round_trips(gate, proxy, is_async):
    """Less those that all calls share: the sequencer's, and a look at the clock's mark."""

    def trips(action, *arguments):
        proxy.sent.clear()
        answer = action(*arguments)
        answer = asyncio.run(answer) if is_async else answer
        assert answer == "ran" or answer.reason == "allowed"
        own = [each for each in [*proxy.sent] if each[5:].startswith(_OWN)]
        return sum(b"name = 'clock'" not in each for each in own)

    def refund(order, amount):
        return "ran"

    async def arefund(order, amount):
        return "ran"

    def decide(asked):
        return asked.adecide if is_async else asked.decide

    for call in (("mail", {"to": ["a"]}), ("note", {}), ("refund", {"order": -1, "amount": 0})):
        gate.decide(*call)  # The first call of a tool reads what history knows of it.
    session = gate.session()
    protected = session.protect(arefund if is_async else refund, tool="refund")
    assert trips(decide(gate), "note") == 1
    assert trips(decide(gate.session()), "refund", {"order": 1, "amount": 1}) == 3
    assert trips(decide(session), "refund", {"order": 2, "amount": 1}) == 2
    assert trips(protected, 3, 1) == 7
    assert trips(decide(gate), "mail", {"to": [f"{n}@example.org" for n in range(300)]}) <= 4


def test_the_sequencer_shares_its_round_trips(gate, proxy):
    proxy.sent.clear()
    decisions = [gate.decide("note") for _ in range(50)]
    first = decisions[0].audit["seq"]
    assert len(proxy.sent) <= 2 * len(decisions)
    assert [each.audit["seq"] for each in decisions] == list(range(first, first + 50))


@pytest.mark.parametrize("fault", ["request", "answer", "late"])
def test_a_commit_that_is_cut_off_counts_once(gate, proxy, url, fault):
    proxy.faults.append(fault)
    assert gate.decide("refund", {"order": 1, "amount": 50}).execution_allowed
    assert gate.decide("refund", {"order": 2, "amount": 50}).execution_allowed
    assert (events(url), [*proxy.faults]) == (["decision"] * 2, [])


def test_a_commit_that_arrives_after_it_was_given_up_is_shut_out(gate, proxy, url):
    proxy.faults.append("late")  # This call reads no key, so only its token can stop it.
    assert gate.decide("note").execution_allowed
    proxy.deliver.set()
    time.sleep(0.3)
    assert events(url) == ["decision"]


@pytest.mark.parametrize(
    ("fault", "logged"), [("request", []), ("answer", ["decision", "released"])]
)
def test_if_nobody_can_tell_it_is_undone_once_they_can(gate, proxy, url, fault, logged):
    proxy.stays_cut = True
    proxy.faults.append(fault)
    assert gate.decide("refund", ALL).reason == "gate_error"
    proxy.is_cut = False
    assert gate.decide("refund", ALL).execution_allowed
    assert events(url) == [*logged, "decision"]


def test_without_a_further_call_on_that_node(gate, proxy, url, monkeypatch):
    monkeypatch.setattr(traffic, "_RETRY_SECONDS", 0.05)
    proxy.stays_cut = True
    proxy.faults.append("answer")
    assert gate.decide("refund", ALL).reason == "gate_error"
    with Guard(POLICY, store=url) as other:
        assert other.decide("refund", ALL).reason == "forbidden"
        proxy.is_cut, deadline = False, time.monotonic() + 30
        while not other.decide("refund", ALL).execution_allowed:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_protected_call_whose_second_check_is_lost_keeps_nothing(gate, proxy):
    @gate.session().protect
    def refund(order, amount):
        return "ran"

    proxy.stays_cut = True
    proxy.faults.extend([None, "answer"])
    with pytest.raises(StoreError):
        refund(**ALL)
    proxy.is_cut = False
    assert refund(**ALL) == "ran"


def test_silence_hangs_neither_calls_nor_closing_nor_opening(proxy, monkeypatch):
    monkeypatch.setattr("guard.store.postgres_pool.SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(databases, "LOCK_TIMEOUT_SECONDS", 0.5)
    url = f"{proxy.url}&connect_timeout=2"
    gate, closed = Guard(POLICY, store=url), Guard(POLICY, store=url)
    unchained = [each.decide("note") for each in (gate, closed)]
    proxy.is_silent = True
    with ThreadPoolExecutor(9) as threads:
        calls = [("note", {}), ("refund", ALL)] * 2
        answers = [threads.submit(gate.decide, *call) for call in calls]
        answers += [threads.submit(asyncio.run, gate.adecide(*call)) for call in calls[:2]]
        opening, ending = threads.submit(Guard, store=url), threads.submit(closed.close)
        assert {each.result(30).reason for each in answers} == {"gate_error"}
        assert isinstance(opening.exception(30), StoreError)
        ending.result(30)
    proxy.is_silent = False
    with gate:
        reasons = (gate.decide("refund", ALL).reason for _ in range(5))
        assert "allowed" in reasons
        assert unchained[0].audit


def test_a_process_may_end_without_closing_its_gate(url):
    script = "import sys, guard; gate = guard.Guard(store=sys.argv[1]); gate.decide('search')"
    ended = subprocess.run([sys.executable, "-c", script, url], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
    with closing(SqlStore(url, create=False)) as store:
        assert store.read("SELECT count(*) FROM pending") == [(0,)]


def test_pgbouncer_in_transaction_mode(url):
    if not PGBOUNCER:
        missing_server("PgBouncer is not installed")
    import psycopg

    with psycopg.connect(url, autocommit=True) as admin:
        name = url.rpartition("/")[2]
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    with pgbouncer(url, connections=2) as pooled:
        with Guard(POLICY, store=pooled) as first, Guard(POLICY, store=pooled) as second:

            def refund(order):
                with (first, second)[order % 2].session() as session:
                    return session.decide("refund", {"order": order, "amount": 4}).reason

            with ThreadPoolExecutor(8) as threads:
                reasons = sorted(threads.map(refund, range(40)))
        assert reasons == ["allowed"] * 25 + ["budget_exceeded"] * 15
        assert "40 decisions reproduced" in audit("replay", "--store", pooled)
        # Two open transactions take both of the server's connections.
        with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
            for left_behind in (
                "SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val"
                " AND name NOT LIKE 'transaction%'",
                "SELECT name FROM pg_prepared_statements",
                "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
            ):
                found = {name for each in (one, other) for (name,) in each.execute(left_behind)}
                assert found <= {"client_encoding", "application_name"}
