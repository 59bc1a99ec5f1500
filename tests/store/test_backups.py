"""`guard store backup`, `restore` and `status`."""

import json
import os
import pty
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, Session, StoreError
from guard.cli import main
from guard.store import SqlStore, backups, chain
from guard.store.sql import database_at
from tests.compatibility.freeze import THEN
from tests.sessions.support import policy

BUY = {"name": "buy", "spend": {"spent": "args.amount"}, "forbid_if": ["started.buy(id=args.id)"]}
POLICY = policy(BUY, {"name": "ask", "action": "ask"}, "note", budgets={"spent": {"limit": 10}})
RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0"


def guard(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def buy(gate, id, amount=4):
    return gate.decide("buy", {"id": id, "amount": amount})


def restore(backup, url, status=0):
    return guard("store", "restore", backup, "--store", url, "--yes", status=status)


@pytest.fixture(params=["into sqlite", "into postgresql"])
def empty(request, tmp_path):
    if request.param == "into sqlite":
        return f"sqlite:///{tmp_path}/new/guard.db?synchronous=normal"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def backup(tmp_path):
    with Guard(POLICY, store=(url := f"sqlite:///{tmp_path}/old.db")) as gate:
        buy(gate, 1)
    guard("store", "backup", tmp_path / "backup.db", "--store", url)
    return tmp_path / "backup.db"


def test_a_store_moves_whole_between_any_two_databases(store, empty, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "_PAGE", 2)
    with Guard(POLICY, store=store) as gate:
        session = gate.session(session="s\0'?", goal="Ünï %s")
        first, asked = buy(gate, "A", 3), session.decide("ask")
        for id in ("b", "C"):
            gate.record_result(buy(gate, id, 1).decision_id, "succeeded", {"a": "\0"})
        guard("store", "backup", (file := tmp_path / "a b?.db"), "--store", store)
    assert file.stat().st_mode & 0o077 == 0
    assert "is forgotten" in restore(file, empty)
    with Guard(POLICY, store=empty) as gate:
        assert [buy(gate, "a", 1).reason, buy(gate, 2, 6).reason] == [
            "forbidden",
            "budget_exceeded",
        ]
        gate.record_result(first.decision_id, "failed")
        assert buy(gate, 2, 8).reason == "allowed"
        gate.approve(asked.approval_id, "max")
        assert gate.decide("ask", session=session.id).reason == "allowed"
    assert "8 decisions reproduced" in guard("audit", "replay", "--store", empty)
    assert "restored from a backup at seq" in guard("audit", "verify", "--store", empty)


def test_a_call_after_a_restore_comes_after_every_result(store, empty, tmp_path):
    find = {"name": "find", "returns": {"trusted": ["$.to"]}}
    mailing = policy(find, "note", {"name": "mail", "preconditions": ["trusted(args.to)"]})
    with Guard(mailing, store=store) as gate:
        session = gate.session()
        for n, call in enumerate([session.decide("find") for _ in range(4)]):
            gate.record_result(call.decision_id, "succeeded", to := {"to": f"ann{n}@example.org"})
    guard("store", "backup", (file := tmp_path / "backup.db"), "--store", store)
    restore(file, empty)
    with Guard(mailing, store=empty) as gate:
        resumed = Session(gate, session.id)
        assert [resumed.decide(tool, to).reason for tool in ("note", "mail")] == ["allowed"] * 2


def test_a_backup_is_one_state_and_no_decision_waits_for_it(store, empty, tmp_path):
    rules = policy(BUY, budgets={"spent": {"limit": 1000}})
    with Guard(rules, store=store) as gate, closing(database_at(store, create=False)) as database:
        made = [buy(gate, id, 1) for id in range(3)]

        def meanwhile(what, more):
            thread = threading.Thread(target=lambda: made.append(buy(gate, len(made), 1)))
            thread.start()
            thread.join(20)
            assert not thread.is_alive()

        backups.back_up(database, tmp_path / "backup.db", meanwhile)
    assert len(made) > 6
    assert all(each.execution_allowed for each in made)
    restore(tmp_path / "backup.db", empty)
    with Guard(rules, store=empty) as gate:
        assert [buy(gate, 2, 1).reason, buy(gate, 3, 998).reason] == [
            "forbidden",
            "budget_exceeded",
        ]
        assert buy(gate, 3, 997).reason == "allowed"
    assert "6 decisions reproduced" in guard("audit", "replay", "--store", empty)


def test_records_that_had_no_place_yet_are_chained_on_restoring(postgresql, empty, tmp_path):
    with Guard(POLICY, store=(url := postgresql.new_database())) as gate:
        assert buy(gate, 1).audit
    with closing(SqlStore(url)) as store, store.locked():  # The sequencer has to wait.
        store.run(lambda each: each.append(chain.entry("late", {}, {})))
        guard("store", "backup", tmp_path / "backup.db", "--store", url)
    restore(tmp_path / "backup.db", empty)
    listed = guard("audit", "list", "--store", empty, "--json").splitlines()
    assert [json.loads(each)["kind"] for each in listed[-2:]] == ["late", "restored"]


def test_a_restore_replaces_no_store(store, tmp_path, backup):
    with Guard(POLICY, store=store) as gate:
        buy(gate, 1)
        guard("store", "backup", tmp_path / "own.db", "--store", store)
        assert buy(gate, 2).audit
        said = restore(tmp_path / "own.db", store, 2)
        assert "holds this store, with 1 record that the backup lacks" in said
        assert "holds another store" in restore(backup, store, 2)
        assert buy(gate, 3).reason == "budget_exceeded"


def test_a_restore_must_be_accepted(backup, tmp_path):
    said = guard("store", "restore", backup, "--store", f"sqlite:///{tmp_path}/new.db", status=2)
    assert "budgets can be spent" in said
    assert "--yes" in said
    assert not (tmp_path / "new.db").exists()


def test_a_gate_that_outlives_a_restore_decides_nothing(postgresql, tmp_path):
    import psycopg

    with Guard(POLICY, store=(url := postgresql.new_database())) as gate:
        guard("store", "backup", tmp_path / "backup.db", "--store", url)
        assert buy(gate, 1).audit
        with psycopg.connect(url, autocommit=True) as database:
            database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        restore(tmp_path / "backup.db", url)
        assert buy(gate, 2).reason == "gate_error"


def damage_a_row(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DELETE FROM spends")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (damage_a_row, "has changed since it was made"),
        (lambda file: os.truncate(file, file.stat().st_size // 2), "can't be used"),
        (lambda file: file.write_text("{}"), "not a backup"),
        (lambda file: file.write_text(""), "not a backup"),
    ],
)
def test_a_damaged_backup_leaves_no_store(backup, empty, tmp_path, damage, said):
    damage(Path(shutil.copy(backup, tmp_path / "bad.db")))
    assert said in restore(tmp_path / "bad.db", empty, 2)
    restore(backup, empty)


KILLED = """
import os, sys
from guard.cli import main
from guard.store import backups

pages = backups._pages
backups._pages = lambda sql, name, *more: os._exit(9) if name == "pots" else pages(sql, name, *more)
main()
"""


def test_a_killed_command_leaves_nothing_half_made(backup, empty, tmp_path):
    old, again = f"sqlite:///{tmp_path}/old.db", tmp_path / "again.db"
    for words in (["backup", again, "--store", old], ["restore", backup, "--store", empty, "-y"]):
        killed = subprocess.run(
            [sys.executable, "-c", KILLED, "store", *words], capture_output=True
        )
        assert killed.returncode == 9
        assert not again.exists() or words[0] == "restore"
        guard("store", *words)
    with Guard(POLICY, store=empty) as gate:
        assert buy(gate, 1).reason == "forbidden"


def test_a_backup_replaces_no_file_and_makes_no_store(backup, tmp_path):
    old, before = f"sqlite:///{tmp_path}/old.db", backup.read_bytes()
    for file, url, said in [
        (backup, old, "already exists"),
        (tmp_path / "old.db", old, "already exists"),
        (tmp_path / "no" / "b.db", old, "no such folder"),
        (tmp_path / "b.db", f"sqlite:///{tmp_path}/typo.db", "there is no store"),
        (tmp_path / "b.db", "memory", "in memory"),
    ]:
        assert said in guard("store", "backup", file, "--store", url, status=2)
    assert backup.read_bytes() == before
    assert not [*tmp_path.glob("b.db*"), *tmp_path.glob("typo*"), *tmp_path.glob("*.partial")]


@pytest.mark.parametrize("is_plain_copy", [False, True])
def test_a_store_of_release_0_1_0_is_copied_as_it_is(empty, tmp_path, is_plain_copy):
    with closing(sqlite3.connect(file := tmp_path / "old.db")) as database:
        database.executescript((RELEASE / "store.sql").read_text("utf-8"))
    if not is_plain_copy:
        guard("store", "backup", tmp_path / "backup.db", "--store", f"sqlite:///{file}")
        file = tmp_path / "backup.db"
    restore(file, empty)
    assert "schema version 1" in guard("store", "status", "--store", empty)
    assert guard("audit", "export", "--store", empty) == (RELEASE / "export.jsonl").read_text(
        "utf-8"
    )
    with Guard.from_file(RELEASE / "policy.yaml", store=empty, clock=lambda: THEN) as gate:
        refund = gate.decide("refund", {"order": "A", "amount": 1}, session="open")
    assert refund.reason == "forbidden"


def test_a_backup_is_not_used_as_a_store(backup, empty, tmp_path):
    with pytest.raises(StoreError, match="guard store restore"):
        Guard(POLICY, store=f"sqlite:///{backup}")
    words = "--store", f"sqlite:///{backup}", "--before", "now", "--archive", tmp_path / "a"
    assert "is a backup" in guard("store", "prune", *words, status=2)
    restore(backup, empty)


def test_status(store):
    with Guard(POLICY, store=store) as gate:
        gate.record_result(buy(gate, 1).decision_id, "succeeded")
        seq = buy(gate, 2).audit["seq"]
    status = json.loads(guard("store", "status", "--store", store, "--json"))
    assert status["calls"] == {"started": 1, "succeeded": 1}
    assert (status["last_seq"], status["rows"]["audit"], status["key"]) == (seq, seq, "none")
    assert f"log        seq 1 to {seq}\n" in guard("store", "status", "--store", store)


def test_progress_shows_only_on_a_terminal(backup, tmp_path):
    words = [sys.executable, "-m", "guard", "store", "backup", "--store", f"sqlite:///{backup}"]
    assert subprocess.run([*words, tmp_path / "a.db"], capture_output=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run([*words, tmp_path / "b.db"], stdout=subprocess.PIPE, stderr=terminal, check=True)
    assert b"rows copied" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
