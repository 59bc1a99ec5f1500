"""Transactions that overlap on a database: which conflict, which don't, and who goes together."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import timedelta

import pytest
from msgspec.structs import replace

from guard import Guard, RefusedError, StoreError, issue_seal
from guard.store import SqlStore, chain, databases, rows
from guard.store.databases import Conflict
from guard.store.groups import Member
from guard.store.optimistic import SqlTransaction
from tests.audit.logs import whole_records
from tests.sessions.support import KEY, Clock, policy
from tests.store.test_contract import call, samples

POLICY = policy(
    {"name": "pay", "spend": {"spent": "args.amount"}},
    {"name": "once", "forbid_if": ["started.once(id=args.id)"]},
    {"name": "ship", "preconditions": ["done.once(id=args.id)"]},
    {"name": "browse", "returns": {"labels": ["web"]}},
    {"name": "mail", "forbid_if": ['session.saw("web")']},
    {"name": "asks", "action": "ask"},
    budgets={"spent": {"limit": 10}},
    seal_keys=[KEY.public_key],
)


def pot(name, total):
    return replace(samples(1)[rows.POTS], pot=name, total=total)


@pytest.fixture
def opened(store):
    with closing(SqlStore(store)) as opened:
        yield opened


@pytest.fixture
def gates(store):
    with Guard(POLICY, store=store) as first, Guard(POLICY, store=store) as second:
        yield first, second


@pytest.fixture
def overtaken(monkeypatch):
    """Has `other` happen between the reads and the commit of what comes next."""
    changes = SqlTransaction.changes

    def by(other):
        def late(transaction):
            if transaction.entries:
                monkeypatch.setattr(SqlTransaction, "changes", changes)
                other()
            return changes(transaction)

        monkeypatch.setattr(SqlTransaction, "changes", late)

    return by


def test_a_spend_is_seen(gates, overtaken):
    overtaken(lambda: gates[1].decide("pay", {"amount": 6}))
    assert gates[0].decide("pay", {"amount": 6}).reason == "budget_exceeded"


def test_so_is_a_release_so_nobody_is_refused_while_there_is_room(gates, overtaken):
    paid = gates[1].decide("pay", {"amount": 6})
    overtaken(lambda: gates[1].record_result(paid.decision_id, "failed"))
    assert gates[0].decide("pay", {"amount": 6}).reason == "allowed"


def test_a_lookup_that_found_nothing_has_a_version_too(gates, overtaken):
    gates[0].decide("once", {"id": 0})
    overtaken(lambda: gates[1].decide("once", {"id": 1}))
    assert gates[0].decide("once", {"id": 1}).reason == "forbidden"


def test_a_result_changes_history(gates, overtaken):
    assert not gates[0].decide("ship", {"id": 1}).execution_allowed
    started = gates[1].decide("once", {"id": 1})
    overtaken(lambda: gates[1].record_result(started.decision_id, "succeeded"))
    assert gates[0].decide("ship", {"id": 1}).execution_allowed


def test_a_label_that_was_only_read_counts(gates, overtaken):
    session = gates[0].session()
    overtaken(lambda: gates[1].decide("browse", session=session.id))
    assert session.decide("mail").reason == "forbidden"


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("is_overtaken", [False, True])
def test_so_does_a_revocation_though_the_seal_is_cached(gates, overtaken, is_overtaken, dry_run):
    session = gates[0].session(seal=(seal := issue_seal(KEY, goal="Mail")))
    assert session.decide("mail").execution_allowed
    (overtaken if is_overtaken else lambda now: now())(lambda: gates[1].revoke_seal(seal))
    assert session.decide("mail", dry_run=dry_run).reason == "seal_invalid"


def test_a_cached_session_is_neither_kept_open_nor_kept_closed(gates):
    (session := gates[0].session(session="s", user="ann")).decide("mail")
    gates[1].handle({"op": "close_session", "session": "s"})
    assert session.decide("mail").reason == "invalid_input"
    gates[1].session(session="s", user="bob")
    assert gates[0].decide("mail", session="s", user="bob").execution_allowed


def test_an_approval_is_used_once(gates, overtaken):
    gates[0].approve(gates[0].decide("asks").approval_id, "max")
    overtaken(lambda: gates[1].decide("asks"))
    assert gates[0].decide("asks").reason == "approval_required"


def test_or_not_at_all_if_it_is_withdrawn(gates, overtaken):
    gates[0].approve(asked := gates[0].decide("asks").approval_id, "max")
    overtaken(lambda: gates[1].approve(asked, "max", granted=False))
    assert gates[0].decide("asks").reason == "approval_rejected"


def test_or_if_it_expires_while_the_commit_is_kept_waiting(store, monkeypatch):
    clock, is_stale = Clock(), databases.Changes.is_stale

    def late(changes):
        monkeypatch.undo()
        clock.move(days=1)
        changes.made_at -= 2
        return is_stale(changes)

    with Guard(POLICY, store=store, clock=clock) as gate:
        gate.approve(gate.decide("asks").approval_id, "max")
        monkeypatch.setattr(databases.Changes, "is_stale", late)
        assert gate.decide("asks").reason == "approval_required"


def test_a_spend_that_is_redated_while_it_is_released_comes_back_only_once(store, monkeypatch):
    clock, find = Clock(), SqlTransaction.find
    hourly = {**POLICY, "budgets": {"spent": {"limit": 10, "window": "1h"}}}

    def pay(amount, **request):
        return second.decide("pay", {"amount": amount}, **request)

    def late(transaction, index, *group, **bounds):
        found = find(transaction, index, *group, **bounds)
        if index is rows.SPENDS_BY_CALL:
            monkeypatch.undo()
            assert all(pay(0).execution_allowed for _ in "12")
        return found

    with (
        Guard(hourly, store=store, clock=clock) as first,
        Guard(hourly, store=store, clock=clock) as second,
    ):
        for _ in range(17):  # So that the pot's running total moves on.
            pay(0)
        misdated = pay(10, now=clock.now + timedelta(days=365))
        clock.move(hours=2)
        monkeypatch.setattr(SqlTransaction, "find", late)
        first.record_result(misdated.decision_id, "failed")
        assert [pay(each).reason for each in (10, 1)] == ["allowed", "budget_exceeded"]


def test_a_call_is_settled_once(gates, overtaken):
    paid = gates[0].decide("pay", {"amount": 6}).decision_id
    overtaken(lambda: gates[1].record_result(paid, "succeeded"))
    with pytest.raises(RefusedError, match="already"):
        gates[0].record_result(paid, "failed")
    assert gates[0].decide("pay", {"amount": 6}).reason == "budget_exceeded"


def test_a_call_id_is_claimed_once(gates, overtaken):
    overtaken(lambda: gates[1].decide("pay", {"amount": 6}, call_id="c"))
    assert gates[0].decide("pay", {"amount": 6}, call_id="c").repeats


def test_calls_on_their_own_keys_never_conflict(gates, overtaken, monkeypatch):
    """Though they share a session, a tool, the clock's mark and the order of calls."""
    session = gates[0].session()
    for number, gate in enumerate(gates):
        gate.decide("once", {"id": -1 - number}, session=session.id)
    monkeypatch.setattr(Conflict, "__init__", lambda *_: pytest.fail("there was a conflict"))
    overtaken(lambda: gates[1].decide("once", {"id": 1}, session=session.id, call_id="a"))
    assert session.decide("once", {"id": 2}, call_id="b").execution_allowed
    overtaken(lambda: gates[1].decide("pay", {"amount": 1}))
    assert session.decide("pay", {"amount": 1}, dry_run=True).reason == "allowed"


def test_an_error_that_came_of_torn_reads_is_not_raised(opened):
    def move(db):
        total = (db.get(rows.POTS, "a") or pot("a", 0)).total + 1
        db.put(rows.POTS, pot("a", total))
        db.put(rows.POTS, pot("b", total))

    def compare(db):
        first = db.get(rows.POTS, "a").total
        if first == 1:
            opened.run(move)
        assert db.get(rows.POTS, "b").total == first
        return first

    opened.run(move)
    assert opened.run(compare) == 2


def test_a_slow_transaction_gets_through_a_stream_of_quick_ones(store, opened):
    def add(pause, db):
        total = (db.get(rows.POTS, "pot") or pot("pot", 0)).total
        is_over.wait(pause)
        db.put(rows.POTS, pot("pot", total + 1))
        tries.append(pause)

    def stream():
        with closing(SqlStore(store)) as other:
            done = 0
            while not is_over.wait(0.001):
                other.run(lambda db: add(0, db))
                done += 1
            return done

    is_over, tries = threading.Event(), []
    with ThreadPoolExecutor(2) as threads:
        streams = [threads.submit(stream) for _ in range(2)]
        try:
            while len(tries) < 10 and not any(each.done() for each in streams):
                is_over.wait(0.01)
            opened.run(lambda db: add(0.1, db))
        finally:
            is_over.set()
    assert tries.count(0.1) <= 4
    with opened.reading() as db:
        assert db.get(rows.POTS, "pot").total == 1 + sum(each.result() for each in streams)


def test_tasks_and_threads_on_two_gates_empty_one_pot_exactly(store, gates):
    async def tasks(gate):
        return await asyncio.gather(*(gate.adecide("pay", {"amount": "0.25"}) for _ in range(20)))

    with ThreadPoolExecutor(10) as threads:
        runs = [threads.submit(asyncio.run, tasks(gate)) for gate in gates]
        answers = list(threads.map(lambda gate: gate.decide("pay", {"amount": "0.25"}), gates * 10))
    answers += [answer for run in runs for answer in run.result()]
    assert sorted(each.reason for each in answers) == ["allowed"] * 40 + ["budget_exceeded"] * 20
    logged = [each for each in whole_records(store) if each["kind"] == "decision"]
    assert [each["pots"][0][2] * 4 for each in logged] == [*range(40), *[40] * 20]


def test_numbers_are_given_in_the_order_of_commits(opened):
    def add(db, name):
        db.add_call(rows.StoredCall(db.next_seq(), name, "t", None, "started", {}, {}), None)

    with opened.transaction() as slow:
        add(slow, "slow")
        opened.run(lambda db: add(db, "quick"))
    with opened.reading() as db:
        found = db.find(rows.CALLS_BY_TOOL, "t")
    assert [(each.id, each.seq < 100) for each in found] == [("quick", True), ("slow", True)]


def test_a_group_is_one_commit_and_no_members_failure_harms_another(opened, monkeypatch):
    def revoking(name, *also):
        with opened.reading() as db:
            db.get(rows.POTS, name[0])
            db.put(rows.POTS, pot(name[0], 1))
            db.add(rows.REVOKED_SEALS, rows.RevokedSeal(name))
            db.add(rows.CALLS, *also)
            db.append(chain.entry("seal_revoked", {"seal": name}, {}))
            return Member(commits, db.changes())

    opened.run(lambda db: db.add(rows.CALLS, samples(1)[rows.CALLS]))
    commits, commit, sizes = opened._traffic().commits, opened._database.commit, []
    monkeypatch.setattr(
        opened._database, "commit", lambda group: sizes.append(len(group)) or commit(group)
    )
    members = [revoking("a"), revoking("a too"), revoking("b", call(1)), revoking("c")]
    commits._is_sending = True
    futures = [each.start() for each in members]
    commits._is_sending = False
    wait(futures, 60)
    errors = [type(each.exception()) for each in futures]
    assert (sizes[0], errors) == (4, [type(None), Conflict, StoreError, type(None)])
    assert sorted(opened.read("SELECT id FROM revoked_seals")) == [("a",), ("c",)]
    assert [each["seal"] for each in whole_records(opened)] == ["a", "c"]


def test_a_key_that_is_held_stops_only_those_who_need_it(postgresql, monkeypatch):
    monkeypatch.setattr(databases, "LOCK_TIMEOUT_SECONDS", 0.3)
    url = postgresql.new_database()
    with Guard(POLICY, store=url) as gate, closing(SqlStore(url)) as other:
        gate.decide("pay", {"amount": 1})
        [(key,)] = other.read("SELECT key FROM versions WHERE key LIKE 'pot:%'")
        with other._database.holding({key: True}, 60) as held:
            held.read([("SELECT 1", ())])
            assert gate.decide("once", {"id": 1}).audit
            assert gate.decide("pay", {"amount": 1}, dry_run=True).reason == "allowed"
            assert gate.decide("pay", {"amount": 1}).reason == "gate_error"
        assert gate.decide("pay", {"amount": 9}).reason == "allowed"


def test_a_process_that_hangs_loses_its_keys(postgresql, monkeypatch):
    monkeypatch.setattr("guard.store.postgres._SHORTEST_HOLD_SECONDS", 0.3)
    url = postgresql.new_database()
    with Guard(POLICY, store=url) as gate, closing(SqlStore(url)) as other:
        gate.decide("pay", {"amount": 1})
        [(key,)] = other.read("SELECT key FROM versions WHERE key LIKE 'pot:%'")
        with other._database.holding({key: True}, 0) as held:
            held.read([("SELECT 1", ())])
            assert gate.decide("pay", {"amount": 9}).reason == "allowed"
            with pytest.raises(Conflict):
                held.read([("SELECT 1", ())])
