"""Racers ask for more than there is. Exactly what there is must be handed out."""

import multiprocessing
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from guard import Guard, SigningKey, issue_seal
from tests.sessions.support import policy, verified
from worldstate_providers import CallableProvider

RACERS = 4
ROUNDS = 8


def rules(key):
    return policy(
        {"name": "spend", "spend": {"money": "args.amount"}},
        {"name": "sealed", "spend": {"calls": 1}},
        {"name": "retry", "spend": {"retries": 1}},
        {"name": "undo", "spend": {"undone": 1}},
        {"name": "pay", "forbid_if": ["started.pay(invoice=args.invoice)"]},
        {"name": "wire", "action": "ask"},
        budgets={
            "money": {"limit": "2.05"},
            "calls": {"limit": 1000},
            "retries": {"limit": ROUNDS},
            "undone": {"limit": RACERS},
        },
        seal_keys=[key],
    )


def race(gate, barrier, racer):
    """Everybody asks for the same things at the same moment."""
    answers = []
    for at in range(ROUNDS):
        requests = [
            {"tool": "spend", "arguments": {"amount": "0.1"}},
            {"tool": "sealed", "session": f"child-{racer}"},
            {"tool": "pay", "arguments": {"invoice": " " * racer + str(at)}},
            {"tool": "wire", "arguments": {"number": at}},
            {"tool": "retry", "call_id": f"call-{at}"},
            {"tool": "undo"},
        ]
        for request in requests:
            barrier.wait(timeout=60)
            decision = gate.decide(**request)
            answers.append((request["tool"], at, decision.reason, decision.decision_id))
        if decision.execution_allowed:
            gate.record_result(decision.decision_id, "failed")
    return answers


def race_alone(key, store, barrier, racer):
    with Guard(rules(key), store=store) as gate:
        return race(gate, barrier, racer)


def prepare(gate, key):
    root = issue_seal(key, goal="Work", budgets={"calls": 17})
    for racer in range(RACERS):
        gate.session(session=f"child-{racer}", seal=issue_seal(key, parent=root))
    for at in range(ROUNDS):
        gate.approve(gate.decide("wire", {"number": at}).approval_id, "max")


def check(gate, futures):
    answers = [answer for future in futures for answer in future.result()]
    asked = RACERS * ROUNDS
    assert Counter((tool, reason) for tool, _, reason, _ in answers) == {
        ("spend", "allowed"): 20,
        ("spend", "budget_exceeded"): asked - 20,
        ("sealed", "allowed"): 17,
        ("sealed", "budget_exceeded"): asked - 17,
        ("pay", "allowed"): ROUNDS,
        ("pay", "forbidden"): asked - ROUNDS,
        ("wire", "allowed"): ROUNDS,
        ("wire", "approval_required"): asked - ROUNDS,
        ("retry", "allowed"): asked,
        ("undo", "allowed"): asked,
    }
    for name in ("pay", "wire", "retry"):
        won = {(at, id) for tool, at, reason, id in answers if (tool, reason) == (name, "allowed")}
        assert sorted(at for at, _ in won) == list(range(ROUNDS))
    assert len(gate.approvals("used")) == len(gate.approvals("pending")) == ROUNDS
    rest = [gate.decide("spend", {"amount": amount}).reason for amount in ("0.06", "0.05")]
    assert rest == ["budget_exceeded", "allowed"]


def race_threads(store):
    key, barrier = SigningKey.generate(), threading.Barrier(RACERS)
    with Guard(rules(key.public_key), store=store) as gate, ThreadPoolExecutor(RACERS) as pool:
        prepare(gate, key)
        # Two share a gate, and so its lock. With a database, the others have only that.
        futures = [
            pool.submit(race_alone, key.public_key, store, barrier, racer)
            if store != "memory" and racer > 1
            else pool.submit(race, gate, barrier, racer)
            for racer in range(RACERS)
        ]
        check(gate, futures)


def test_threads_in_memory():
    race_threads("memory")


def test_threads(store):
    race_threads(store)


def test_what_is_spent_while_evidence_is_on_its_way_counts(make):
    def answer(query):
        assert gate.decide("quick").execution_allowed
        return [verified("checked")]

    entries = {"name": "slow", "preconditions": ["checked"]}, "quick"
    rules = policy(*entries, {"name": "*", "spend": {"calls": 1}}, budgets={"calls": {"limit": 1}})
    gate = make(rules, providers=[CallableProvider(answer, ["checked"], timeout_seconds=60)])
    assert [finding.code for finding in gate.decide("slow").findings] == ["budget_exceeded"]


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(RACERS, context) as pool:
        yield manager, pool


def test_processes(store, processes):
    key, (manager, pool) = SigningKey.generate(), processes
    with Guard(rules(key.public_key), store=store) as gate:
        prepare(gate, key)
        given = key.public_key, store, manager.Barrier(RACERS)
        check(gate, [pool.submit(race_alone, *given, racer) for racer in range(RACERS)])
