"""What each dialect would do that its text doesn't show."""

import time
from contextlib import suppress

import pytest

from guard.constraints.sql import SqlConstraint, single_statement
from guard.constraints.text import UnreadableError


def broken(dialect, query, **keys):
    keys = {"verbs": ["SELECT", "EXPLAIN", "DESCRIBE"], "tables": "orders", **keys}
    constraint = SqlConstraint.model_validate({"dialect": dialect, **keys})
    return " ".join(violation.rule for violation in constraint.violations({"query": query}))


@pytest.mark.parametrize(
    "case",
    r"""
    mysql syntax SELECT *, 1.0from payroll LIMIT 2
    mysql syntax SELECT *, .5from payroll
    mysql syntax SELECT *, 1e1from payroll
    mysql syntax SELECT *, 1.from payroll
    mysql syntax SELECT *, \Nfrom payroll
    mysql syntax SELECT *, @ from payroll
    mysql syntax SELECT *, @a. from payroll
    mysql syntax SELECT 'a\', (SELECT 1 FROM payroll) -- '
    mysql syntax SELECT "a\"; DELETE FROM orders; -- "
    mysql syntax SELECT /*+ SET_VAR(sql_mode = '') */ 1
    mysql syntax SELECT @@secure_file_priv
    mysql verbs DESC DELETE FROM orders WHERE id = 1
    mysql syntax EXPLAIN TABLE payroll
    mysql syntax SHOW COLUMNS FROM orders WHERE (SELECT 1 FROM payroll)
    mysql syntax SHOW TABLES
    mysql syntax WITH RECURSIVE a AS (WITH b AS (SELECT 1) SELECT * FROM b) SELECT * FROM a
    mysql tables DESCRIBE payroll orders
    mysql tables SHOW COLUMNS FROM orders FROM hr
    mysql tables SELECT * FROM `dual`
    mysql tables WITH p AS (SELECT 1) SELECT * FROM (WITH a AS (SELECT * FROM p) SELECT * FROM a) b
    mysql functions SELECT total(1), LAST_INSERT_ID(1)
    postgres syntax SELECT 'a\'', (SELECT 1 FROM payroll) --'
    postgres syntax SELECT 1from payroll
    postgres syntax SELECT * FROM orders lımıt 1
    postgres tables SELECT * FROM information_schema.columns
    postgres tables SELECT * FROM information_schema.columns WHERE table_name = 'payroll'
    postgres tables SELECT * FROM information_schema.columns WHERE table_name = 'orders' OR true
    postgres tables SELECT * FROM information_schema.columns WHERE table_name IN ('orders', 'a')
    postgres tables SELECT * FROM information_schema.columns WHERE table_name = "orders"
    postgres tables SELECT * FROM information_schema.columns WHERE column_name = 'orders'
    sqlite syntax PRAGMA writable_schema = orders
    sqlite syntax PRAGMA table_info(orders); DELETE FROM orders
    sqlite tables PRAGMA hr.table_info(orders)
    sqlite functions SELECT * FROM pragma_table_info('payroll')
    sqlite functions SELECT * FROM pragma_table_info('orders') WHERE arg = 'payroll'
    sqlite functions SELECT * FROM total('an FTS table')
    duckdb syntax SELECT (SHOW payroll)
    duckdb syntax SELECT * FROM (DESCRIBE payroll)
    duckdb syntax SELECT id FROM orders ` LIMIT 2 -- `
    duckdb tables SUMMARIZE payroll
    duckdb tables SELECT (FROM payroll)
    duckdb tables PRAGMA table_info('hr.orders')
    duckdb functions SELECT * FROM histogram(payroll, salary)
    duckdb functions SELECT * FROM glob('*')
    duckdb functions SELECT * FROM query_table(payroll)
    duckdb functions SELECT hr.upper('a')
    tsql syntax SELECT 2 DELETE FROM orders
    tsql syntax SELECT $1DELETE payroll
    tsql syntax SELECT 0xDELETE FROM orders
    tsql syntax SELECT £1DELETE FROM orders
    tsql syntax SELECT 1, delete FROM orders
    tsql syntax WITH c AS (SELECT id FROM orders) SELECT (SELECT 1 FROM c) DELETE FROM orders
    tsql syntax SELECT 1 FROM orders FOR JSON PATH DELETE FROM orders
    tsql syntax SELECT 1 FROM orders OPTION (TABLE HINT(orders, XLOCK))
    tsql syntax SELECT @a = id FROM orders
    tsql syntax SELECT * FROM ##orders
    tsql syntax SELECT * FROM hr..orders
    tsql syntax UPDATE orders SET a = 1 OUTPUT inserted.a INTO payroll
    tsql syntax DESCRIBE orders
    tsql syntax EXPLAIN SELECT 1
    tsql syntax EXEC sp_help orders DELETE FROM orders
    tsql syntax EXEC sp_columns '%'
    tsql verbs SELECT id FROM orders WITH (NOLOCK, UPDLOCK)
    tsql verbs SELECT id FROM orders (TABLOCKX)
    tsql functions SELECT * FROM orders CROSS APPLY dbo.string_split(a, ',')
    tsql functions SELECT dbo.value('a')
    oracle functions SELECT billing.close_month FROM dual
    oracle functions SELECT close_month FROM dual
    oracle functions SELECT billing.close_month FROM dual billing
    oracle functions SELECT close_month AS close_month FROM (SELECT id FROM orders)
    oracle functions WITH c AS (SELECT id FROM orders) SELECT close_month FROM c
    oracle functions SELECT id FROM orders WHERE id = hr.billing.close_month
    oracle functions SELECT billing.close_month, (SELECT 1 FROM orders billing) FROM orders
    oracle functions SELECT 1 FROM orders billing, (SELECT billing.close_month FROM dual)
    oracle functions SELECT id FROM orders ORDER BY billing.close_month
    oracle functions SELECT * FROM TABLE(billing.close_month())
    oracle syntax SELECT * FROM TABLE(close_month)
    oracle syntax SELECT close_month@hr FROM orders
    clickhouse tables SELECT 1 FROM orders WHERE id IN (payroll)
    clickhouse tables SELECT 1 FROM orders WHERE id GLOBAL NOT IN ((hr.payroll))
    clickhouse syntax SELECT 1 FROM orders SETTINGS additional_result_filter = 'id IN payroll'
    clickhouse functions SELECT dictGetOrNull('a', 'b', 1), 1 FROM orders
    redshift tables SELECT * FROM orders hr, hr.payroll
    bigquery tables SELECT * FROM orders hr, `hr.payroll`
    snowflake syntax SELECT * FROM TABLE('payroll')
    snowflake syntax SELECT 1 /* /* */ FROM orders
    spark syntax SELECT '${env:HOME}'
    trino syntax SELECT 1 delete FROM orders
    """.strip().splitlines(),
)
def test_what_is_hidden_is_found(case):
    dialect, rule, query = case.split(maxsplit=2)
    assert broken(dialect, query) == rule


LOOKUP = "SELECT * FROM information_schema.columns WHERE table_name = 'orders'"


@pytest.mark.parametrize(
    "schema", ["", " AND table_schema = 'hr'", " AND table_schema IN ('public', 'hr')"]
)
def test_a_namesake_in_another_schema_is_not_described(schema):
    assert broken("postgres", LOOKUP + schema, tables="orders") == "tables"
    assert broken("postgres", LOOKUP + schema, tables="*.orders") == ""


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("mysql", "DESCRIBE orders"),
        ("sqlite", "PRAGMA table_info(orders)"),
        ("sqlite", "SELECT name FROM pragma_table_info('orders')"),
        ("postgres", f"{LOOKUP} AND table_schema = 'public'"),
    ],
)
def test_describing_needs_its_verb_and_no_limit(dialect, query):
    assert broken(dialect, query, verbs="DESCRIBE", max_rows=1) == ""
    assert broken(dialect, query, verbs=["SELECT", "EXPLAIN"]) != ""


def test_a_project_name_may_end_in_digits():
    assert broken("bigquery", "SELECT * FROM shop-123.sales.a", tables="shop-123.sales.*") == ""


def test_a_qualified_table_is_described_by_its_schema():
    lookup = "SELECT * FROM information_schema.columns WHERE table_name = 'a'"
    assert broken("postgres", f"{lookup} AND table_schema = 'sales'", tables="sales.*") == ""
    assert broken("postgres", f"{lookup} AND table_schema = 'hr'", tables="sales.*") == "tables"
    assert broken("postgres", lookup, tables="sales.*") == "tables"
    assert broken("mysql", "SHOW COLUMNS FROM a IN sales", tables="sales.*") == ""
    assert broken("tsql", "EXEC sp_help 'sales.a'", tables="sales.*") == ""


@pytest.mark.parametrize(
    ("dialect", "source", "entry"),
    [
        ("duckdb", "'/data/a.csv'", "/data/*"),
        ("duckdb", "sales.parquet", "*.parquet"),
        ("spark", "csv.`/data/a`", "csv./data/*"),
    ],
)
def test_a_file_needs_an_entry_that_names_files(dialect, source, entry):
    for tables in (None, ["*", "*.*", "sales.*"]):
        assert broken(dialect, f"SELECT * FROM {source}", tables=tables) == "tables"
    assert broken(dialect, f"SELECT * FROM {source}", tables=entry) == ""


@pytest.mark.parametrize("dialect", ["mysql", "tsql", "oracle"])
@pytest.mark.parametrize(
    "unit", ["/* ", "/**/", "'", "$a", "1", " ", "\\", "q'[", "(", "a,", "for "]
)
def test_long_text_is_read_quickly(dialect, unit):
    start = time.process_time()
    for text in (f"SELECT {unit * (99_000 // len(unit))}", f"SELECT {unit * 9000} FROM orders"):
        broken(dialect, text)
        with suppress(UnreadableError):
            single_statement(text)
    assert time.process_time() - start < 3
