"""A database that is faulty, slow or oversized allows nothing, and the route gets over it."""

import os
import socket
import sqlite3
import subprocess
import sys
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from tests.conftest import missing_server
from tests.evidence.support import policy
from tests.evidence.test_sql import FORBIDDEN, OWN_ORDER, OWNER, gate_for, reasons, sql, value_of
from tests.providers.databases import PASSWORD, Shop
from tests.providers.servers import PATIENCE
from tests.providers.test_http_connections import eventually
from tests.store.servers import PGBOUNCER, Proxy, pgbouncer
from worldstate_providers import ProviderError
from worldstate_providers.exact import dumps
from worldstate_providers.sql.databases import DATABASES

on_servers = pytest.mark.parametrize("shop", ["postgresql", "mariadb"], indirect=True)
ENDLESS = "SELECT a.id, :id AS asked FROM orders a" + "".join(f", orders t{n}" for n in range(30))


@pytest.fixture
def orders(shop):
    shop.run(
        "CREATE TABLE orders (id int PRIMARY KEY, user_id text)",
        "INSERT INTO orders VALUES (17, 'ann'), (18, 'bob'), (19, 'bob')",
    )
    return shop


def failure(decision):
    assert (decision.decision, decision.reason) == ("step_up", "evidence_unavailable")
    return " ".join(each.message for each in decision.findings)


def test_a_bad_answer_lifts_no_prohibition(orders, decide):
    for query, keys, cause in [
        ("SELECT id FROM missing WHERE id = :id", {}, "refused the query"),
        ("SELECT id FROM orders WHERE id > :id", {}, "several rows"),
        ("SELECT id FROM orders WHERE id > :id", {"rows": "many", "max_rows": 2}, "over 2 rows"),
        (ENDLESS, {"rows": "many"}, "over 1000 rows"),
        ("SELECT id, user_id AS id FROM orders WHERE id = :id", {}, "two columns one name"),
        (f"SELECT :id AS id, '{'x' * 200}' AS x", {"max_reply_bytes": 199}, "past a limit"),
        ("SELECT :id AS id, '{' AS x", {"json_columns": "x"}, "not JSON"),
        ("SELECT id FROM orders WHERE id = :id", {"json_columns": "x"}, "no column x"),
        (OWNER, {"url_from_env": "NOT_SET"}, "not set"),
    ]:
        assert cause in failure(decide(gate_for(query, FORBIDDEN, **keys), {"id": 5}))


def test_nothing_is_written(orders):
    queries = [
        "DELETE FROM orders WHERE id = :id RETURNING id",
        "WITH gone AS (DELETE FROM orders WHERE id = :id RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders WHERE id = :id RETURNING id",
        "SELECT wipe() AS gone, :id AS id",
    ]
    if orders.kind == "postgresql":
        orders.run(
            "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql"
        )
        lifting = gate_for("SELECT set_config('default_transaction_read_only', 'off', false), :id")
        reasons(lifting, 1)
    elif orders.kind == "mariadb":
        orders.run("CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM orders; RETURN 1; END")
    for query in queries:
        assert reasons(gate_for(query, FORBIDDEN), 17) == ["evidence_unavailable"]
    assert len(orders.run("SELECT id FROM orders")) == 3


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_another_database_is_asked_by_the_standard(orders, monkeypatch):
    monkeypatch.delitem(DATABASES, "postgresql")
    monkeypatch.setenv("SHOP_DB", orders.url.replace("postgresql:", "postgresql+psycopg:"))
    assert reasons(gate_for(OWNER), 17, 18, 17) == [
        "allowed",
        "precondition_contradicted",
        "allowed",
    ]
    deleting = "WITH gone AS (DELETE FROM orders WHERE id = :id RETURNING id) SELECT * FROM gone"
    with pytest.raises(ProviderError, match="ReadOnlySqlTransaction"):
        value_of(deleting)


def test_the_deadline_ends_a_slow_query_on_the_server_too(orders, decide):
    gate = gate_for(f"SELECT sum(id) AS n FROM ({ENDLESS}) x", FORBIDDEN, timeout_seconds=0.3)
    assert "did not answer within 0.3 s" in failure(decide(gate, {"id": 5}))
    running = {
        "postgresql": "SELECT FROM pg_stat_activity WHERE state = 'active' AND query ~ 't2.,'",
        "mariadb": "SELECT 1 FROM information_schema.processlist WHERE info LIKE '%t2_,%'",
    }.get(orders.kind)
    assert not running or eventually(lambda: len(orders.run(running)) == 1)


def test_the_deadline_covers_a_lock_and_the_wait_for_a_connection(orders):
    gate = gate_for(OWNER, timeout_seconds=0.5)
    assert eventually(lambda: reasons(gate, 17) == ["allowed"])
    lock, unlock = {
        "sqlite": (["BEGIN EXCLUSIVE"], "ROLLBACK"),
        "postgresql": (["BEGIN", "LOCK orders"], "ROLLBACK"),
        "mariadb": (["LOCK TABLES orders WRITE"], "UNLOCK TABLES"),
    }[orders.kind]
    orders.run(*lock)
    with ThreadPoolExecutor(25) as threads:
        answers = threads.map(lambda _: reasons(gate, 17)[0], range(25), timeout=PATIENCE)
        assert set(answers) == {"evidence_unavailable"}
    orders.run(unlock)
    assert eventually(lambda: reasons(gate, 17) == ["allowed"])


@on_servers
def test_a_server_that_falls_silent_or_drops_its_connections(orders, decide, monkeypatch):
    with Proxy(orders.url) as proxy:
        url = proxy.url if orders.kind == "postgresql" else proxy.url.partition("?")[0]
        monkeypatch.setenv("SHOP_DB", url)
        gate = gate_for(OWNER, timeout_seconds=0.4)
        assert eventually(lambda: reasons(gate, 17) == ["allowed"])
        proxy.is_silent = True
        for _ in ("on an open connection", "while connecting"):
            assert "did not answer within" in failure(decide(gate, {"id": 17}))
        proxy.is_silent = False
        gate = gate_for(OWNER)
        assert decide(gate, {"id": 17}).reason == "allowed"
        proxy.cut()
        proxy.is_cut = False
        assert decide(gate, {"id": 17}).reason == "allowed"


@on_servers
def test_the_first_call_after_a_restart_is_answered(orders, request):
    gate, server = gate_for(OWNER), request.getfixturevalue(orders.kind)
    assert reasons(gate, 17) == ["allowed"]
    server.stop()
    server.start()
    assert reasons(gate, 17) == ["allowed"]


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_a_pooler_lends_others_no_setting(orders, monkeypatch):
    if not PGBOUNCER:
        missing_server("PgBouncer is not installed")
    with pgbouncer(orders.url, 1) as url, closing(Shop("postgresql", url)) as application:
        monkeypatch.setenv("SHOP_DB", url.replace("postgresql:", "postgres:"))
        gate = gate_for(OWNER)
        assert reasons(gate, *[17] * 8) == ["allowed"] * 8
        application.run("UPDATE orders SET user_id = 'bob'")
        assert application.run("SHOW statement_timeout") == [("0",)]
        assert reasons(gate, 17) == ["precondition_contradicted"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_and_its_parent_keep_their_answers_apart(orders):
    code = """
import os, sys
from tests.evidence.test_sql import OWNER, gate_for, reasons
gate = gate_for(OWNER)
reasons(gate, 17)
asked = 17 if (child := os.fork()) else 18
os.write(1, " ".join({*reasons(gate, *[asked] * 30), ""}).encode() + b" ")
if child:
    os.wait()
    print(*reasons(gate, 17))
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=2 * PATIENCE)
    assert sorted(said.split()) == ["allowed", "allowed", "precondition_contradicted"]


def test_a_sqlite_file_is_beside_the_policy_and_is_never_made(tmp_path):
    route = sql(OWNER, url_from_env=None, url="sqlite:///my%23 shop.db")
    text = dumps(policy(FORBIDDEN, evidence_routes={"found": route}))
    (tmp_path / "policy.json").write_text(text)
    gate, file = Guard.from_file(tmp_path / "policy.json"), tmp_path / "my# shop.db"
    assert "is missing" in failure(gate.decide("act", {"id": 17}))
    assert not file.exists()
    for number, reason in ((18, "allowed"), (17, "forbidden")):
        with closing(sqlite3.connect(tmp_path / "new.db")) as new:
            new.execute(f"CREATE TABLE orders AS SELECT {number} AS id, 'ann' AS user_id")
        (tmp_path / "new.db").replace(file)
        assert reasons(gate, 17, "17") == [reason] * 2
    file.unlink()
    assert reasons(gate, 19) == ["evidence_unavailable"]


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+asyncpg", "mysql", "mariadb"])
@pytest.mark.parametrize(
    "rest",
    [
        f"ann:{PASSWORD}@127.0.0.1:PORT/shop",
        f"ann:a@{PASSWORD}@127.0.0.1:PORT/shop",
        f"ann@127.0.0.1:PORT/shop?password={PASSWORD}",
        f"127.0.0.1:{PASSWORD}/shop",
    ],
)
def test_no_failure_shows_the_password(scheme, rest, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "SHOP_DB", f"{scheme}://{rest}".replace("PORT", str(held.getsockname()[1]))
        )
        with pytest.raises(ProviderError, match="SHOP_DB") as raised:
            value_of(OWNER)
    said = [*traceback.format_exception(raised.value), raised.value.detail, caplog.text]
    assert PASSWORD not in "".join(said)


def test_the_log_replays_without_the_database(orders, tmp_path, monkeypatch):
    store = f"sqlite:///{tmp_path}/guard.db"
    with Guard(policy(OWN_ORDER, evidence_routes={"found": sql(OWNER)}), store=store) as gate:
        reasons(gate, 17, 18, 20, "x")
    monkeypatch.delenv("SHOP_DB")
    for words in (["verify", "--proofs"], ["replay"], ["export"]):
        result = CliRunner().invoke(main, ["audit", *words, "--store", store])
        assert result.exit_code == 0, result.output
    assert '"source":"$SHOP_DB"' in result.output
    assert PASSWORD not in result.output


def test_a_huge_row_is_not_received(orders):
    huge = "hex(zeroblob(50000000))" if orders.kind == "sqlite" else "repeat('x', 15000000)"
    query = f"SELECT CASE WHEN id = 18 THEN {huge} END AS x FROM orders WHERE id = :id"
    gate = gate_for(query, FORBIDDEN, max_reply_bytes=1000)
    assert reasons(gate, 17) == ["forbidden"]
    tracemalloc.start()
    try:
        words = failure(gate.decide("act", {"id": 18}))
        assert tracemalloc.get_traced_memory()[1] < 5_000_000, words
    finally:
        tracemalloc.stop()
    assert reasons(gate, 17, 20) == ["forbidden", "allowed"]
