"""A full disk, and a database that is locked, restarted or gone."""

import json
import resource
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from guard import Guard, StoreError
from guard.store import SqlStore, databases, sqlite
from guard.store.optimistic import SqlTransaction
from tests.sessions.support import policy
from tests.store.test_store import audit

LIMIT = 100_000
PAY = {"name": "pay", "spend": {"spent": "args.amount"}}
ONCE = {**PAY, "name": "once", "forbid_if": ["started.once()"], "ask_if": ["args.amount > 0"]}
POLICY = policy(PAY, ONCE, "note", budgets={"spent": {"limit": LIMIT}})
ONE = {"amount": 1}


def assert_nothing_is_lost(store, answers):
    """Each answer but a `gate_error` is in a sound log, and the budget agrees with that log."""
    assert "reproduced" in audit("replay", "--store", store)
    listed = audit("list", "--store", store, "--kind", "decision", "--format", "json")
    logged = {each["decision_id"]: each for each in map(json.loads, listed.splitlines())}
    for answer in answers:
        if answer["reason"] != "gate_error":
            assert logged[answer["decision_id"]]["decision_hash"] == answer["decision_hash"]
    spent = sum(each["tool"] != "note" and each["reason"] == "allowed" for each in logged.values())
    with Guard(POLICY, store=store) as gate:
        assert gate.decide("pay", {"amount": LIMIT - spent + 1}).reason == "budget_exceeded"
        assert gate.decide("pay", {"amount": LIMIT - spent}).reason == "allowed"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
@pytest.mark.parametrize("room", [0, 100_000])
def test_a_process_whose_files_cannot_grow(tmp_path, room):
    store, file = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", tmp_path / "policy.json"
    file.write_text(json.dumps(POLICY))
    command = [sys.executable, "-m", "guard", "check", "--policy", file, "--store", store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as child:

        def ask(tool):
            print(json.dumps({"tool": tool, "arguments": ONE}), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        before = ask("pay")
        usual = resource.prlimit(child.pid, resource.RLIMIT_FSIZE)
        size = room and (tmp_path / "guard.db-wal").stat().st_size + room
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (size, usual[1]))
        during = [ask(tool) for tool in ["pay", "note", "other"] * (80 if room else 2)]
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, usual)
        after = ask("pay")
    assert [each["reason"] for each in (before, during[-1], after)] == [
        "allowed",
        "gate_error",
        "allowed",
    ]
    assert_nothing_is_lost(store, [before, *during, after])


@pytest.mark.parametrize("threads", [1, 6])
def test_a_database_that_is_full(tmp_path, monkeypatch, threads):
    store, connect = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", sqlite.connect

    def capped(*arguments):
        connection = connect(*arguments)
        connection.execute("PRAGMA max_page_count = 90")
        return connection

    monkeypatch.setattr(sqlite, "connect", capped)
    with Guard(POLICY, store=store) as gate, ThreadPoolExecutor(threads) as pool:
        answers = [gate.decide("pay", ONE).to_dict()]
        answers += pool.map(lambda _: gate.decide("pay", ONE).to_dict(), range(150))
        answers += [gate.decide("pay", {**ONE, "memo": "x" * 400_000}).to_dict()]
        assert {each["reason"] for each in answers[:-1]} == {"allowed", "gate_error"}
        assert "database or disk is full" in answers[-1]["findings"][0]["message"]
        monkeypatch.undo()
        # The connection that is open may still have the cap.
        answers += [gate.decide("pay", ONE).to_dict() for _ in range(2)]
        assert answers[-1]["reason"] == "allowed"
    assert_nothing_is_lost(store, answers)


def test_whichever_statement_fails_the_approval_and_the_budget_are_untouched(store, monkeypatch):
    changes, answers = SqlTransaction.changes, []

    def failing_at(number):
        def spoilt(transaction):
            if number <= len((made := changes(transaction)).statements):
                made.statements.insert(number, databases.Statement("NOT SQL", [[]]))
            return made

        return spoilt

    with Guard(POLICY, store=store) as gate:
        session = gate.session(goal="Pay")
        gate.approve(session.decide("once", ONE).approval_id, "max")
        for number in range(100):
            with monkeypatch.context() as patch:
                patch.setattr(SqlTransaction, "changes", failing_at(number))
                answers.append(session.decide("once", ONE, call_id="c1").to_dict())
            if answers[-1]["reason"] != "gate_error":
                break
        assert len(answers) > 6
        assert answers[-1]["reason"] == "allowed"
        assert session.decide("once", ONE).reason == "forbidden"
    assert_nothing_is_lost(store, answers)


def test_a_locked_database_uses_up_nothing(store, monkeypatch):
    other = SqlStore(store)
    monkeypatch.setattr(databases, "LOCK_TIMEOUT_SECONDS", 0.3)
    with Guard(POLICY, store=store) as gate, closing(other):
        paid = gate.decide("pay", ONE)
        gate.approve(gate.decide("once", ONE).approval_id, "max")
        with other.locked() as sql:
            if store.startswith("postgresql"):
                sql.run("LOCK versions IN EXCLUSIVE MODE")
            assert gate.decide("once", ONE).reason == "gate_error"
            with pytest.raises(StoreError):
                gate.revalidate(paid.decision_id)
        approved = gate.decide("once", ONE)
        assert approved.execution_allowed
        assert gate.record_result(paid.decision_id, "succeeded").status == "succeeded"
    assert_nothing_is_lost(store, [paid.to_dict(), approved.to_dict()])


def test_a_server_that_crashes_under_load(postgresql):
    store, answers, is_over = postgresql.new_database(), [], threading.Event()

    def work():
        with Guard(POLICY, store=store) as gate:
            while not is_over.wait(0.01):
                answers.append(gate.decide("pay", ONE).to_dict())
            assert gate.decide("note").execution_allowed

    def wait_for(reason):
        start, deadline = len(answers), time.monotonic() + 60
        while sum(each["reason"] == reason for each in answers[start:]) < 10:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    SqlStore(store).close()
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work) for _ in range(3)]
        try:
            for _ in range(2):
                wait_for("allowed")
                postgresql.stop()
                try:
                    wait_for("gate_error")
                finally:
                    postgresql.start()
            wait_for("allowed")
        finally:
            is_over.set()
    for worker in workers:
        worker.result()
    assert_nothing_is_lost(store, answers)


def test_a_database_that_comes_back_empty_resets_no_budget(postgresql):
    import psycopg

    store = postgresql.new_database()
    server, _, name = store.rpartition("/")
    with (
        Guard(POLICY, store=store) as gate,
        psycopg.connect(f"{server}/postgres", autocommit=True) as admin,
    ):
        assert gate.decide("pay", {"amount": LIMIT}).execution_allowed
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        admin.execute(f"ALTER DATABASE {name} RENAME TO {name}_away")
        admin.execute(f"CREATE DATABASE {name}")
        assert "no Sealguard store" in gate.decide("pay", ONE).findings[0].message
        SqlStore(store).close()
        assert "another store" in gate.decide("pay", ONE).findings[0].message
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"ALTER DATABASE {name}_away RENAME TO {name}")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert gate.decide("pay", ONE).reason == "budget_exceeded"


def test_nor_does_a_file_whose_volume_is_away(tmp_path):
    volume, away = tmp_path / "volume", tmp_path / "away"
    with Guard(POLICY, store=f"sqlite:///{volume}/guard.db") as gate:
        assert gate.decide("pay", {"amount": LIMIT}).execution_allowed
        with suppress(StoreError):
            gate._core.runtime.store.read("Any failure drops the connection")
        volume.rename(away)
        assert gate.decide("pay", ONE).reason == "gate_error"
        shutil.rmtree(volume, ignore_errors=True)
        away.rename(volume)
        assert gate.decide("pay", ONE).reason == "budget_exceeded"
