"""`type: sql`, on each database."""

from decimal import Decimal

import pytest

from guard import Guard, PolicyError
from tests.evidence.support import policy
from tests.providers.servers import PATIENCE
from worldstate_providers import Literal, Query

OWNER = "SELECT user_id FROM orders WHERE id = :id"
OWN_ORDER = {"preconditions": ["found(args.id) and found(args.id).user_id == user"]}
FORBIDDEN = {"forbid_if": ["found(args.id)"]}
UUID = "0b9e3f5c-1d2a-4c3b-8a7f-6e5d4c3b2a19"


def sql(query, **keys):
    usual = {"type": "sql", "url_from_env": "SHOP_DB", "parameters": ["id"]}
    return {**usual, "query": query, "timeout_seconds": PATIENCE, **keys}


def gate_for(query, entry=OWN_ORDER, top=None, **keys):
    return Guard(policy(entry, evidence_routes={"found": sql(query, **keys)}, **top or {}))


def value_of(query, argument=17, **keys):
    (route,) = gate_for(query, **keys)._core.runtime._sources.routes["found"]
    asked = Query((Literal(predicate="found", arguments=[argument]),))
    return route.provider.fetch(asked).claims[0].value


def reasons(gate, *arguments):
    return [gate.decide("act", {"id": each}, user="ann").reason for each in arguments]


@pytest.fixture
def orders(shop):
    shop.run(
        "CREATE TABLE orders (id int PRIMARY KEY, code varchar(40), user_id varchar(40))",
        "INSERT INTO orders VALUES (17, 'Ab3X', 'ann'), (18, 'eve', 'bob'), (1, '007', 'ann'),"
        " (0, '42', 'ann')",
    )
    return shop


def test_a_row_is_the_value_and_no_row_a_denial(orders, decide):
    gate = gate_for(OWNER)
    answers = [decide(gate, {"id": each}).reason for each in (17, "17", 17.0, 18, 19)]
    assert answers == ["allowed"] * 3 + ["precondition_contradicted"] * 2
    orders.run("UPDATE orders SET user_id = 'bob'")
    assert decide(gate, {"id": 17}).decision == "deny"


def test_arguments_are_values_and_colons_elsewhere_are_text(orders):
    query = """/* :a; */ SELECT ':b; 5%' AS note, user_id FROM orders -- it's :c
               WHERE (code = :id OR :id = '%s :id') AND id = 17; -- done"""
    assert (
        value_of(query, "Ab3X") == value_of(query, "%s :id") == {"note": ":b; 5%", "user_id": "ann"}
    )
    for text in ("' OR ''='", "\\' OR 1=1 -- ", "%", "Ab3X'; DROP TABLE orders; --"):
        assert value_of(query, text) is None
    assert reasons(gate_for(query), "Ab3X\0") != ["allowed"]


def test_a_grant_needs_the_rows_own_spelling(orders):
    by_id, by_code = gate_for(OWNER), gate_for("SELECT user_id FROM orders WHERE code = :id")
    mistyped = "17abc", "017", " 17", "17 ", "+17", "17.0", "1.7e1", "0x11", "1_7", "abc", ""
    assert "allowed" not in reasons(by_id, *mistyped, True, False, 17.4, 17 + 2**64)
    nearly = Decimal("17.00000000000000000001")
    assert "allowed" not in reasons(
        by_id, nearly, str(nearly), "0" * 300 + "17", f"{17:032}", "17e"
    )
    assert "allowed" not in reasons(by_code, "ab3x", "Ab3X ", "Áb3X", 0, 7, "7", "042")
    assert reasons(by_code, "Ab3X", "007", "42", 42) == ["allowed"] * 4


def test_a_uuid_grants_only_in_its_usual_form(shop):
    shop.run(
        "CREATE TABLE orders (id uuid, user_id text)",
        f"INSERT INTO orders VALUES ('{UUID}', 'ann')",
    )
    assert value_of("SELECT id FROM orders WHERE id = :id", UUID) == {"id": UUID}
    assert "allowed" not in reasons(gate_for(OWNER), UUID.replace("-", ""), f"{{{UUID}}}", "x")


@pytest.mark.parametrize("condition", ["forbid_if", "preconditions"])
def test_no_respelling_lifts_a_prohibition(orders, condition):
    entry = FORBIDDEN if condition == "forbid_if" else {"preconditions": ["not found(args.id)"]}
    stopped = "forbidden" if condition == "forbid_if" else "precondition_contradicted"
    by_code = gate_for("SELECT 1 AS one FROM orders WHERE code = :id", entry)
    assert set(reasons(by_code, "eve", "Eve", " EVE ", "ｅｖｅ", "e\u200bve", 42, "042", 42.0)) == {
        stopped
    }
    assert reasons(by_code, "ann", "Ann", 43) == ["allowed"] * 3
    by_id = gate_for(OWNER, entry)
    assert set(reasons(by_id, 17, "17", "017", " 17", "17.0", "１７", "1.7e1")) == {stopped}
    assert reasons(by_id, 19, "19", "019") == ["allowed"] * 3
    # SQLite holds text beside numbers, so it can say that there is no such row.
    assert reasons(by_id, "17abc") == [
        "allowed" if orders.kind == "sqlite" else "evidence_unavailable"
    ]


def test_a_claim_that_can_both_grant_and_stop(orders):
    entry = {"forbid_if": ["found(args.id) and found(args.id).user_id != user"]}
    by_code = gate_for("SELECT user_id FROM orders WHERE code = :id", entry)
    assert reasons(by_code, "Ab3X", "007", "none", "eve") == ["allowed"] * 3 + ["forbidden"]
    assert "allowed" not in reasons(by_code, "EVE", "eve ")
    by_id = gate_for(OWNER, entry)
    assert reasons(by_id, 17, "17", 19, 18) == ["allowed"] * 3 + ["forbidden"]
    assert "allowed" not in reasons(by_id, "018", "18 ")


def test_a_prohibition_behind_a_rule_or_an_alias(orders):
    top = {"aliases": {"listed": "found"}}
    top["rules"] = [{"premises": ["listed(X)"], "conclusion": "barred(X)"}]
    query, entry = "SELECT id FROM orders WHERE code = :id", {"forbid_if": ["barred(args.id)"]}
    gate = gate_for(query, entry, top)
    assert reasons(gate, "eve", " EVE", "Ab3X", "Ann") == ["forbidden"] * 3 + ["allowed"]


def test_a_prohibition_on_a_flag_or_an_enum(shop):
    if shop.kind == "postgresql":
        shop.run("CREATE TYPE money_kind AS ENUM ('EUR', 'USD')")
    kind = {"postgresql": "money_kind", "mariadb": "enum('EUR', 'USD')", "sqlite": "text"}[
        shop.kind
    ]
    shop.run(f"CREATE TABLE t (flag boolean, kind {kind})", "INSERT INTO t VALUES (true, 'EUR')")
    for column, there, absent in (("flag", True, False), ("kind", "EUR", "USD")):
        gate = gate_for(f"SELECT flag FROM t WHERE {column} = :id", FORBIDDEN)
        assert reasons(gate, there, absent) == ["forbidden", "allowed"]


@pytest.mark.parametrize("shop", ["mariadb"], indirect=True)
def test_the_databases_own_loose_match_stops_and_can_be_let_grant(orders):
    query = "SELECT user_id FROM orders WHERE code = :id"
    assert reasons(gate_for(query, FORBIDDEN), "ab3x") == ["forbidden"]
    either = {"forbid_if": ["found(args.id) and found(args.id).user_id == user"]}
    assert reasons(gate_for(query, either), "ab3x", "none") == ["evidence_unavailable", "allowed"]
    any_case = {"claims": {"found": {"case_sensitive": False}}}
    assert reasons(gate_for(query, top=any_case), "ab3x") == ["allowed"]


def test_values_stay_exact(shop):
    is_sqlite, is_postgresql = shop.kind == "sqlite", shop.kind == "postgresql"
    total = "80.51" if is_sqlite else "12345678901234567890.123456789"
    sent = {"sqlite": "2026-01-31T09:30:00.000001Z", "mariadb": "2026-01-31 09:30:00.000001"}
    shop.run(
        "SET time_zone = '+00:00'" if shop.kind == "mariadb" else "SELECT 1",
        "CREATE TABLE t (id int, total decimal(30, 9), big bigint, rate float8, paid boolean,"
        f" day date, hour time, sent {'timestamptz' if is_postgresql else 'timestamp(6)'},"
        " meta json, memo text, lines_ text, nothing_ json)",
        f"INSERT INTO t VALUES (17, {total}, {2**63 - 1}, 0.1, true, '2026-01-31', '09:30:00',"
        " :sent, :meta, '[1]', '[0.10]', NULL)",
        sent=sent.get(shop.kind, "2026-01-31 11:30:00.000001+02"),
        meta='{"n": [0.12345678901234567890123, 123456789012345678901234567890], "é": "字"}',
    )
    found = value_of("SELECT * FROM t WHERE id = :id", json_columns=["lines_"])
    assert found == {
        "id": 17,
        "total": Decimal(total),
        "big": 2**63 - 1,
        "rate": Decimal("0.1"),
        "paid": True,
        "day": "2026-01-31",
        "hour": "09:30:00",
        "sent": "2026-01-31T09:30:00.000001Z",
        "meta": {
            "n": [Decimal("0.12345678901234567890123"), 123456789012345678901234567890],
            "é": "字",
        },
        "memo": "[1]",
        "lines_": [Decimal("0.10")],
        "nothing_": None,
    }
    assert found["paid"] is True
    assert value_of("SELECT x.meta AS m FROM t AS x WHERE id = :id") == {"m": found["meta"]}


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_postgresqls_own_types(shop):
    query = """SELECT :id::int + 1 AS next, interval '1 month' AS wait, ARRAY[1.10, NULL] AS list,
               '{"a": 0.10000000000000000001}'::jsonb AS b, '\\xff'::bytea AS raw,
               '::1'::inet AS ip"""
    assert value_of(query) == {
        "next": 18,
        "wait": "1 mon",
        "list": [Decimal("1.10"), None],
        "b": {"a": Decimal("0.10000000000000000001")},
        "raw": "ff",
        "ip": "::1",
    }
    assert reasons(gate_for("SELECT 'NaN'::numeric AS n, :id AS id"), 1) == ["evidence_unavailable"]


def test_many_rows(orders):
    query = "SELECT id FROM orders WHERE user_id = :id ORDER BY id DESC"
    assert value_of(query, "ann", rows="many", max_rows=3) == [{"id": 17}, {"id": 1}, {"id": 0}]
    assert value_of(query, "bob", rows="many") == [{"id": 18}]
    assert value_of(query, "eve", rows="many") is None


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"url": "sqlite:///a.db"}, "one of `url` and `url_from_env`"),
        ({"url_from_env": "postgres://ann:hunter2@127.0.0.1/a"}, "not its value"),
        ({"url_from_env": None, "url": "postgres://ann:hunter2@127.0.0.1/a"}, "holds a password"),
        ({"url_from_env": None, "url": "mysql://127.0.0.1/a?password=hunter2"}, "holds a password"),
        ({"url_from_env": None, "url": "host=127.0.0.1 password=hunter2"}, "must start like"),
        ({"url_from_env": None, "url": "sqlite://"}, "must name a file"),
        ({"url_from_env": None, "url": "postgers://127.0.0.1/a"}, "scheme"),
        ({"query": "SELECT 1"}, "never uses the parameter :id"),
        ({"query": "SELECT :id, :other"}, ":other, which `parameters` lacks"),
        ({"query": "SELECT :id; DELETE FROM orders"}, "one statement"),
        ({"query": "SELECT :id, :b", "parameters": ["id", "b"]}, "a name for each argument"),
        ({"querry": "SELECT 1"}, "did you mean .query"),
        ({"type": "sqll"}, "did you mean .sql"),
        ({"top": {"claims": {"found": {"sources": ["shop"]}}}}, "needs a `source`"),
        ({"top": {"world_state": sql(OWNER)}}, "under `evidence_routes`"),
    ],
)
def test_mistakes_are_refused_at_load(keys, cause):
    with pytest.raises(PolicyError, match=cause) as raised:
        gate_for(**{"query": OWNER, **keys})
    assert "hunter2" not in str(raised.value)


def test_claims_carry_the_routes_source(orders):
    gate = gate_for(OWNER, top={"claims": {"found": {"sources": ["shop"]}}}, source="shop")
    assert reasons(gate, 17) == ["allowed"]
