import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from guard import Guard, StoreError
from guard.cli import main
from guard.store import SqlStore, databases, schema
from guard.store.schema import MIGRATIONS
from worldstate_providers.exact import reload

POLICY = """
budgets:
  spent: {limit: 10, per: [user]}
agents:
  - id: "*"
    tools:
      - {name: note, action: allow}
      - name: pay
        action: allow
        preconditions: [not started.pay(order=args.order), args.card != ""]
        ask_if: [args.amount > 5]
        spend: {spent: args.amount}
        returns: {trusted: [$.card]}
        redact: [card]
"""


def audit(*arguments):
    result = CliRunner().invoke(main, ["audit", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def settings(url):
    with closing(SqlStore(url)) as store:
        return dict(store.read("SELECT name, value FROM sealguard"))


def test_a_migration_runs_once_and_an_older_release_then_refuses(store, monkeypatch):
    before = settings(store)
    assert before["schema_version"] == str(len(MIGRATIONS))
    with monkeypatch.context() as newer:
        newer.setattr(schema, "MIGRATIONS", (*MIGRATIONS, ("CREATE TABLE later (n BIGINT)",)))
        upgraded = {**before, "schema_version": str(len(MIGRATIONS) + 1)}
        assert settings(store) == settings(store) == upgraded
    with pytest.raises(StoreError, match="upgrade Sealguard"):
        Guard(POLICY, store=store)


def test_a_failed_migration_changes_nothing(store, monkeypatch):
    before = settings(store)
    with monkeypatch.context() as newer:
        broken = "DROP TABLE audit", "NOT SQL"
        newer.setattr(schema, "MIGRATIONS", (*MIGRATIONS, broken))
        with pytest.raises(StoreError):
            SqlStore(store)
    assert settings(store) == before
    with Guard(POLICY, store=store) as gate:
        assert gate.decide("note").execution_allowed


def test_many_may_open_a_new_store_at_once(store):
    together = threading.Barrier(8)

    def store_id(_):
        together.wait()
        return settings(store)["store_id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(store_id, range(8)))) == 1


def test_a_failed_transaction_leaves_nothing(store):
    def write_twice(opened):
        with opened.locked() as sql:
            sql.run_for_each("INSERT INTO revoked_seals VALUES (?)", [["a"], ["a"]])

    with closing(SqlStore(store)) as opened:
        with pytest.raises(StoreError):
            write_twice(opened)
        assert opened.read("SELECT id FROM revoked_seals") == []


def test_a_locked_file_gives_gate_error_and_then_recovers(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "LOCK_TIMEOUT_SECONDS", 0.2)
    store = f"sqlite:///{tmp_path}/guard.db"
    with Guard(POLICY, store=store) as gate, closing(SqlStore(store)) as other:
        assert gate.decide("note").execution_allowed
        with other.locked():
            stopped = gate.decide("note")
            assert "4 records" in audit("verify", "--store", store)
        assert (stopped.reason, stopped.audit) == ("gate_error", None)
        assert gate.decide("note").audit["seq"] == 5


def test_the_logs_lock_stops_no_decision_on_a_server(postgresql):
    store = postgresql.new_database()
    with Guard(POLICY, store=store) as gate, closing(SqlStore(store)) as other, other.locked():
        decisions = [gate.decide("note") for _ in range(2)]
        assert all(each.execution_allowed for each in decisions)
        assert other.read("SELECT count(*) FROM audit") == [(0,)]
    assert [each.audit["seq"] for each in decisions] == [4, 5]  # Though the gate has closed.


def test_a_closed_store_gives_gate_error(store):
    gate = Guard(POLICY, store=store)
    gate.close()
    assert gate.decide("note").reason == "gate_error"


def test_a_stopped_server_gives_gate_error_until_it_is_back(postgresql):
    url = postgresql.new_database()
    with Guard(POLICY, store=url) as busy, Guard(POLICY, store=url) as idle:
        assert busy.decide("note").execution_allowed
        postgresql.stop()
        try:
            assert [busy.decide("note").reason for _ in range(2)] == ["gate_error"] * 2
        finally:
            postgresql.start()
        assert busy.decide("note").execution_allowed
        assert idle.decide("note").execution_allowed
    assert "6 records" in audit("verify", "--store", url)


def test_an_auditor_needs_only_the_right_to_read(postgresql):
    url = postgresql.new_database()
    with Guard(POLICY, store=url) as gate:
        gate.decide("note")
    with closing(SqlStore(url)) as store, store.locked() as sql:
        sql.run("CREATE ROLE auditor LOGIN")
        sql.run("GRANT SELECT ON sealguard, audit TO auditor")
    assert "1 decision reproduced" in audit("replay", "--store", url.replace("guard@", "auditor@"))


def test_odd_text_is_kept_exactly(store):
    text = "a\x00b %s ? '; -- \\u0000 退款 🎉\u2028" + "x" * 400
    with Guard(POLICY, store=store) as gate:
        session = gate.session(agent_id=text, user=text, goal=text, session=text)
        call = {"order": text, "amount": 6, "card": "4111111111111111", text: text}
        gate.approve(session.decide("pay", call).approval_id, f"boss {text}", [text])
        allowed = session.decide("pay", call, call_id=text, case_id=text)
        assert allowed.execution_allowed
        gate.record_result(allowed.decision_id, "succeeded", text, external_execution_id=text)
        assert session.decide("pay", {**call, "amount": 1}).reason == "precondition_contradicted"
    record = reload(audit("show", allowed.decision_id, "--store", store, "--format", "json"))
    assert record["case"]["call"]["arguments"][text] == record["case"]["call"]["user"] == text
    assert "3 decisions reproduced" in audit("replay", "--store", store)


def test_a_redacted_value_is_nowhere_in_the_database(store, tmp_path, request):
    secret, visible = "4111111111111111", "order-5555555555"
    with Guard(POLICY, store=store) as gate:
        session = gate.session(user="ann", goal="Pay")
        call = {"order": visible, "amount": 6, "card": secret}
        claims = [{"predicate": "holds", "arguments": [secret], "status": "verified"}]
        gate.approve(session.decide("pay", call, claims=claims).approval_id, "max")
        allowed = session.decide("pay", call, claims=claims, call_id="c1")
        assert gate.revalidate(allowed.decision_id).valid
        gate.record_result(allowed.decision_id, "succeeded", {"card": secret})
        if store.startswith("sqlite"):
            stored = b"".join(file.read_bytes() for file in tmp_path.glob("guard.db*"))
        else:
            dump = [request.getfixturevalue("postgresql").programs / "pg_dump", store]
            stored = subprocess.run(dump, capture_output=True, check=True).stdout
    assert visible.encode() in stored
    assert secret.encode() not in stored


def test_a_new_file_is_private_and_synchronous(tmp_path):
    for suffix, level in [("", 2), ("?synchronous=normal", 1)]:
        with closing(SqlStore(f"sqlite:///{tmp_path}/new/guard.db{suffix}")) as store:
            assert store.read("PRAGMA synchronous") == [(level,)]
            assert store.read("PRAGMA fullfsync") == [(1,)]
    assert (tmp_path / "new/guard.db").stat().st_mode & 0o777 == 0o600


def test_a_reader_leaves_another_database_as_it_was(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE things (name TEXT)")
    before = file.read_bytes()
    with pytest.raises(StoreError, match="holds no Sealguard store"):
        SqlStore(f"sqlite:///{file}", create=False)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "url",
    ["guard.db", "mysql://u:hunter2@h/db", "sqlite:///a?synchronous=off", "postgres://u:hunter2@["],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(StoreError) as refused:
        SqlStore(url)
    assert "hunter2" not in str(refused.value)
