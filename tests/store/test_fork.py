"""A gate that is made before a fork, and used on both sides of it."""

import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from guard import Guard, issue_seal
from guard.common.forking import new_lock
from tests.audit.logs import whole_records
from tests.sessions.support import KEY, policy

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]

PAY = {"name": "pay", "spend": {"spent": 1}}
POLICY = policy(PAY, "note", budgets={"spent": {"limit": 10}})


def forked(work):
    """Starts the work in a child, and gives a function that waits for its result."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(40)
            os.write(writing, pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writing)

    def result():
        with os.fdopen(reading, "rb") as pipe:
            data = pipe.read()
        os.waitpid(child, 0)
        return pickle.loads(data)

    return result


def answers(gate, tool, count):
    return [(it.decision_id, it.reason) for it in (gate.decide(tool) for _ in range(count))]


def test_the_parent_may_close_while_the_child_decides(store):
    def child():
        first = answers(gate, "pay", 2)
        os.write(to_parent, b".")
        os.read(from_parent, 1)
        return first + answers(gate, "pay", 5)

    (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
    gate = Guard(POLICY, store=store)
    given, result = answers(gate, "pay", 1), forked(child)
    os.read(from_child, 1)
    given += answers(gate, "pay", 1)
    gate.close()
    os.write(to_child, b".")
    given += result()
    with Guard(POLICY, store=store) as later:
        given += answers(later, "pay", 3)
    assert [reason for _, reason in given].count("allowed") == 10
    logged = [each["decision_id"] for each in whole_records(store) if each["kind"] == "decision"]
    assert sorted(logged) == sorted(id for id, _ in given)


def test_the_child_may_close_while_the_parent_decides(store):
    with Guard(POLICY, store=store) as gate:
        gate.decide("pay")
        forked(gate.close)()
        assert [reason for _, reason in answers(gate, "pay", 10)][-2:] == [
            "allowed",
            "budget_exceeded",
        ]


def test_a_fork_while_other_threads_decide_leaves_nothing_locked(store):
    def work():
        given = []
        while not is_over.is_set():
            given += answers(gate, "pay", 1) + answers(gate, "note", 1)
        return given

    is_over = threading.Event()
    with Guard(POLICY, store=store) as gate, ThreadPoolExecutor(3) as threads:
        workers = [threads.submit(work) for _ in range(3)]
        try:
            children = [forked(lambda: answers(gate, "note", 2)) for _ in range(8)]
            given = [answer for result in children for answer in result()]
        finally:
            is_over.set()
        assert {reason for _, reason in given} == {"allowed"}
        given += [answer for each in workers for answer in each.result()]
    logged = [each["decision_id"] for each in whole_records(store) if each["kind"] == "decision"]
    assert sorted(logged) == sorted(id for id, _ in given)


def test_a_fork_waits_for_locks_whatever_their_order():
    def nest(outer, inner):
        while not is_over.is_set():
            with outer, inner:
                pass

    is_over, (a, b, c, d) = threading.Event(), [new_lock() for _ in range(4)]
    with ThreadPoolExecutor(2) as threads:
        threads.submit(nest, a, b), threads.submit(nest, d, c)
        try:
            for _ in range(5):
                assert forked(lambda: all(each.acquire(False) for each in (a, b, c, d)))()
        finally:
            is_over.set()


def test_a_child_can_import_what_another_thread_was_importing(tmp_path, monkeypatch):
    waits = f"import os, time\nif os.getpid() == {os.getpid()}: time.sleep(0.5)\nWHOLE = True"
    (tmp_path / "slow_module.py").write_text(waits)
    monkeypatch.syspath_prepend(tmp_path)
    with ThreadPoolExecutor(1) as threads:
        importing = threads.submit(import_module, "slow_module")
        while "slow_module" not in sys.modules and not importing.done():
            time.sleep(0.001)
        assert forked(lambda: import_module("slow_module").WHOLE)()


@pytest.mark.parametrize("url", ["memory", "sqlite:///:memory:"])
def test_a_budget_in_memory_stays_the_parents(url):
    with Guard(POLICY, store=url) as gate:
        refused = forked(lambda: [each.message for each in gate.decide("pay").findings])()
        assert "a forked process" in refused[0]
        assert gate.decide("pay").execution_allowed


def test_a_child_has_sessions_of_its_own_and_none_of_its_parents():
    def child():
        own, sealed = gate.session(), gate.session(seal=issue_seal(KEY, goal="Pay"))
        decisions = [each.decide("pay") for each in (session, own, own, sealed)]
        return [each.reason for each in (*decisions, gate.decide("asks"), gate.decide("note"))]

    budgets = {"spent": {"limit": 1, "per": ["session.id"]}}
    asks = {"name": "asks", "action": "ask"}
    gate = Guard(policy(PAY, asks, "note", budgets=budgets, seal_keys=[KEY.public_key]))
    gate.approve(gate.decide("asks").approval_id, "max")
    session = gate.session()
    assert forked(child)() == [
        *("invalid_input", "allowed", "budget_exceeded", "gate_error"),
        *("approval_required", "allowed"),
    ]
    assert session.decide("pay").execution_allowed
    assert gate.decide("asks").execution_allowed
