"""A store of release 0.1.0 is migrated whole or not at all, and that release is then shut out."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from guard import Guard
from guard.store import SqlStore
from tests.compatibility import test_releases as kept
from tests.compatibility.test_releases import names, restored  # noqa: F401
from tests.sessions.support import policy
from tests.store.test_store import audit

ROOT = Path(__file__).parents[2]
KILLED = """
import os, signal, sys
from guard.store import SqlStore, databases

def counted(sql, text, *values):
    left.pop() if left else os.kill(os.getpid(), signal.SIGKILL)
    return sql.all(text, *values)

left, databases.Sql.run = [None] * int(sys.argv[2]), counted
SqlStore(sys.argv[1])
"""


@pytest.fixture
def release():
    return ROOT / "tests/compatibility/0.1.0"


def test_a_migration_that_is_killed_changes_nothing(release, names, restored):  # noqa: F811
    def state():
        with closing(SqlStore(restored, create=False)) as store:
            tables = "sealguard", "audit", "calls", "pots", "history", "sessions", "approvals"
            return [sorted(store.read(f"SELECT * FROM {each}"), key=repr) for each in tables]

    before, statements = state(), 1
    while end := subprocess.run(
        [sys.executable, "-c", KILLED, restored, str(statements)]
    ).returncode:
        assert end == -signal.SIGKILL
        assert state() == before
        statements += 4
    assert statements > 12
    kept.test_the_store_opens_whole(release, names, restored)
    held = "--key", names["key"], "--checkpoint", str(release / "checkpoint.jsonl")
    assert "signed up to" in audit("verify", "--store", restored, *held)


@pytest.fixture(scope="module")
def old_source(tmp_path_factory):
    from benchmarks.release import COMMIT, PACKAGES

    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, *PACKAGES], capture_output=True)
    if archive.returncode:
        pytest.skip("release 0.1.0 is not in this checkout's history")
    folder = tmp_path_factory.mktemp("old")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def test_a_gate_of_that_release_that_is_still_running_is_shut_out(store, old_source, tmp_path):
    pay = {"name": "pay", "spend": {"spent": "args.amount"}}
    (file := tmp_path / "policy.json").write_text(
        json.dumps(policy(pay, "note", budgets={"spent": {"limit": 10}}))
    )
    command = [sys.executable, "-m", "guard", "check", "--policy", file, "--store", store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=old_source, text=True, **pipes) as old:

        def ask(**request):
            print(json.dumps(request), file=old.stdin, flush=True)
            return json.loads(old.stdout.readline())

        paid = ask(tool="pay", arguments={"amount": 6})
        assert paid["reason"] == "allowed"
        with Guard.from_file(file, store=store) as gate:
            for request in (
                {"op": "record_result", "decision_id": paid["decision_id"], "status": "failed"},
                {"op": "open_session"},
            ):
                assert "error" in ask(**request)
            for tool in ("note", "pay", "unknown"):
                assert ask(tool=tool, arguments={"amount": 1})["reason"] == "gate_error"
            reasons = [gate.decide("pay", {"amount": each}).reason for each in (5, 4)]
            assert reasons == ["budget_exceeded", "allowed"]
    assert "3 decisions" in audit("replay", "--store", store)
