"""The procedures in docs/operations.md: what is cleared away, backups, and starting a new log."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, RefusedError, SigningKey
from guard.cli import main
from guard.integrations.hooks.conversations import ensure_session
from guard.store import SqlStore
from guard.store.schema import MIGRATIONS
from tests.sessions.support import Clock, policy
from tests.store.test_store import audit

PAY = {"name": "pay", "spend": {"spent": "args.amount"}, "forbid_if": ['session.saw("web")']}
BUY = {"name": "buy", "spend": {"spent": "args.amount"}, "forbid_if": ["started.buy(id=args.id)"]}
NOTE = {"name": "note", "returns": {"labels": ["web"]}}
POLICY = policy(PAY, BUY, NOTE, budgets={"spent": {"limit": 10}})
PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")
NEW_LOG = re.findall(r"(?m)^ *(DELETE FROM \w+);$", PAGE)


def buy(gate, id, amount=4, **fields):
    return gate.decide("buy", {"id": id, "amount": amount}, **fields)


def failing_audit(*arguments):
    result = CliRunner().invoke(main, ["audit", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 1
    return result.output


def test_call_ids_are_cleared_away_and_their_calls_still_count(store):
    with Guard(POLICY, store=store, clock=(clock := Clock())) as gate:
        old, renewed = buy(gate, 1, call_id="old"), buy(gate, 2, call_id="renewed")
        for number in range(30):
            gate.decide("unknown", call_id=f"refused-{number}")
        clock.move(days=30)
        gate.decide("note", call_id="a")
        assert buy(gate, 2, call_id="renewed").decision_id == renewed.decision_id
        assert gate.decide("note", call_id="old").reason == "invalid_input"
        clock.move(seconds=1)
        for call_id in "bc":
            gate.decide("note", call_id=call_id)

        assert gate._core.runtime.store.read("SELECT COUNT(*) FROM call_ids") == [(4,)]
        assert buy(gate, 2, call_id="renewed").decision_id == renewed.decision_id
        assert buy(gate, 1, 1, call_id="old").reason == "forbidden"
        assert buy(gate, 3).reason == "budget_exceeded"
        assert gate.record_result(old.decision_id, "succeeded").status == "succeeded"


def test_an_ended_conversation_is_never_forgotten(store):
    with Guard(POLICY, store=store, clock=(clock := Clock())) as gate:
        ensure_session(gate, "talk", None, None)
        clock.move(days=400)
        gate.decide("note", call_id="sweeps")
        with pytest.raises(RefusedError, match="start a new conversation"):
            ensure_session(gate, "talk", None, None)


@pytest.fixture
def restored(store, tmp_path, request):
    """Backs the store up while it is in use, and gives the URL of a copy restored from that."""

    def copy():
        if store.startswith("sqlite"):
            with (
                closing(sqlite3.connect(tmp_path / "guard.db")) as source,
                closing(sqlite3.connect(tmp_path / "copy.db")) as target,
            ):
                source.backup(target)
            return f"sqlite:///{tmp_path}/copy.db"
        server, dump = request.getfixturevalue("postgresql"), tmp_path / "guard.dump"
        url, programs = server.new_database(), server._programs
        subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, store], check=True)
        subprocess.run([programs / "pg_restore", "-1", "-d", url, dump], check=True)
        return url

    return copy


@pytest.fixture
def key(tmp_path):
    (key := SigningKey.generate()).save(tmp_path / "audit.pem")
    return key.public_key


def test_a_restored_backup_works_and_a_kept_checkpoint_shows_what_it_lost(
    store, restored, key, tmp_path
):
    with Guard(POLICY, store=store) as gate:
        buy(gate, 1)
        backup = restored()
        lost = buy(gate, 2)
    kept = tmp_path / "kept.jsonl"
    kept.write_text(audit("checkpoint", "--store", store, "--key", str(tmp_path / "audit.pem")))

    assert "3 records" in audit("verify", "--store", backup)
    held = "--key", key, "--checkpoint", kept
    assert "shortened" in failing_audit("verify", "--store", backup, *held)
    following = "--follow", "--after", lost.audit["seq"]
    assert "seq 4: shortened" in failing_audit("export", "--store", backup, *following)
    with Guard(POLICY, store=backup) as gate:
        assert [buy(gate, id).reason for id in (1, 2)] == ["forbidden", "allowed"]


def test_the_page_accounts_for_every_table():
    tables = re.findall(r"CREATE TABLE (\w+)", str(MIGRATIONS))
    assert [each for each in tables if not re.search(f"`{each}`|FROM {each};", PAGE)] == []


def test_a_new_log_keeps_budgets_and_history(store, key, tmp_path):
    def sign_and_check(name, decisions):
        kept, log = tmp_path / f"{name}.kept", tmp_path / f"{name}.jsonl"
        kept.write_text(audit("checkpoint", "--store", store, "--key", str(tmp_path / "audit.pem")))
        log.write_text(audit("export", "--store", store), "utf-8")
        audit("verify", str(log), "--key", key, "--checkpoint", str(kept), "--strict", "--proofs")
        assert f"OK: {decisions} decision" in audit("replay", str(log))
        return kept

    with Guard(POLICY, store=store) as gate:
        first = buy(gate, 1)
    kept = sign_and_check("old", 1)
    with closing(SqlStore(store)) as opened, opened.transaction() as transaction:
        for statement in NEW_LOG:
            transaction.run(statement)
    with Guard(POLICY, store=store) as gate:
        assert [buy(gate, 1).reason, buy(gate, 2, 7).reason] == ["forbidden", "budget_exceeded"]
        gate.record_result(first.decision_id, "failed")
        assert buy(gate, 2, 7).execution_allowed
    sign_and_check("new", 3)
    assert json.loads(kept.read_text())["seq"] == 3
    held = "--key", key, "--checkpoint", kept
    assert "of another log" in failing_audit("verify", "--store", store, *held)
