import pytest

from guard.constraints.sql import SqlConstraint

READS = {"verbs": "SELECT", "tables": ["billing", "invoices"], "max_rows": 100}
WRITES = {"tables": ["billing", "invoices"], "max_rows": 100}


def broken(query, base=READS, **keys):
    constraint = SqlConstraint.model_validate(base | keys)
    return " ".join(violation.rule for violation in constraint.violations({"query": query}))


@pytest.mark.parametrize(
    "expression",
    r"""
    count(*), count(DISTINCT id), COUNT (1), pg_catalog.lower(memo), "lower"(memo)
    CASE WHEN (total > 1) THEN (1) ELSE (2) END, coalesce(a, 0), nullif(a, 0), greatest(1, 2)
    CAST(total AS numeric(10, 2)), total::varchar(20), a::character varying(3), a::int[]
    a::timestamp(3) with time zone, a::double precision, 'billing'::regclass, a::my_enum
    now() - interval '30 days', current_date, CURRENT_TIMESTAMP(0), DATE '2026-01-01'
    extract(epoch FROM (a - b)), to_char(a, 'YYYY-MM'), age(a), date_part('day', a), date(a)
    substring(memo FROM 1 FOR 3), trim(BOTH ' ' FROM memo), position('a' IN memo), left(a, 2)
    overlay(memo PLACING 'x' FROM 2), split_part(a, ',', 1), a || 'b', a COLLATE "C"
    string_agg(memo, ', ' ORDER BY id), array_agg(DISTINCT id), mode() WITHIN GROUP (ORDER BY a)
    row_number() OVER (ORDER BY id), lag(a, 1) OVER (PARTITION BY (b) ORDER BY (c) NULLS LAST)
    data->'a'->>'b', data#>>'{a,b}', data @> '{"a": 1}', data ? 'a', data->0, data ?| array['a']
    jsonb_build_object('a', 1), json_agg(billing), row_to_json(billing.*), jsonb_typeof(a)
    ARRAY[1, 2], tags[1], tags[1:2], id = ANY(ARRAY[1]), id <> ALL('{1}'), tags && ARRAY['a']
    ARRAY(SELECT id FROM invoices), EXISTS (SELECT 1 FROM invoices), ROW(1, 2), (a, b) IN ((1, 2))
    a ILIKE '%x%', a NOT LIKE 'x!%' ESCAPE '!', a ~ '^x', a !~* 'y', a SIMILAR TO 'z'
    a IS DISTINCT FROM b, a IS NOT NULL, a IS TRUE, a BETWEEN (1) AND (2), NOT (a OR b), -a % 2
    a LIKE ANY (ARRAY['x']), (a, b) OVERLAPS (c, d), 2 ^ 3, 1.5e3, .5, a & 1, a << 2, +a
    'it''s', E'it\'s\n', $$a;'b$$, $t$ $$ $t$, 'a\', '--', '/*', U&'d\0061t', B'01', X'ff', N'a'
    id AS "delete", id AS update_count, billing.table, "a""b", 说明, $1, %s, %(id)s, :id
    make_interval(days => 3), round(avg(total)::numeric, 2), random(), md5(a), current_user
    to_tsvector('english', a) @@ plainto_tsquery('x'), regexp_replace(a, '\s+', ' ', 'g')
    id /* a /* nested */ comment */, id /*+ not a hint */, id /* sqlglot.meta start=0 */
    """.strip().splitlines(),
)
def test_ordinary_expressions_pass(expression):
    assert broken(f"SELECT {expression} FROM billing LIMIT 1") == ""


@pytest.mark.parametrize(
    "query",
    r"""
    SELECT * FROM "billing" LIMIT 0
    SELECT * FROM ONLY billing LIMIT (5)
    SELECT * FROM billing LIMIT 5; -- done
    SELECT * FROM billing LIMIT 5 /* a */ ; /* b */ ;
    SELECT * FROM billing ORDER BY id FETCH FIRST 100 ROWS ONLY
    SELECT * FROM billing OFFSET 500 ROWS FETCH NEXT ROW ONLY
    SELECT * FROM billing OFFSET 500 LIMIT 5
    (SELECT * FROM billing LIMIT 5)
    SELECT id FROM billing UNION ALL SELECT id FROM invoices ORDER BY 1 LIMIT 5
    (SELECT id FROM billing) EXCEPT (SELECT id FROM invoices LIMIT 900) LIMIT 5
    SELECT DISTINCT ON (a) a, b FROM billing GROUP BY ROLLUP (a, b) HAVING (sum(c) > 1) LIMIT 5
    SELECT a FROM billing GROUP BY GROUPING SETS ((a), ()) LIMIT 5
    SELECT sum(a) OVER w FROM billing WINDOW w AS (ORDER BY a) LIMIT 5
    SELECT * FROM billing JOIN invoices USING (id) NATURAL JOIN billing c LIMIT 5
    SELECT * FROM (billing b FULL OUTER JOIN invoices i ON (b.id = i.id)) LIMIT 5
    SELECT * FROM billing payroll, LATERAL (SELECT * FROM invoices) i LIMIT 5
    SELECT g.n, g.g FROM generate_series(1, 5) AS g(n) LIMIT 5
    SELECT t.x, b.id FROM billing b, unnest(b.tags) WITH ORDINALITY t(x, n) LIMIT 5
    SELECT e.key, e.value FROM billing CROSS JOIN LATERAL jsonb_each(data) e LIMIT 5
    SELECT r.a FROM billing, jsonb_to_recordset(data) AS r(a int, b text) LIMIT 5
    SELECT * FROM (VALUES (1, 'a')) AS v(id, name) LIMIT 5
    SELECT * FROM billing TABLESAMPLE SYSTEM (1) LIMIT 5
    WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT * FROM t LIMIT 5
    WITH a AS MATERIALIZED (SELECT 1), b AS (SELECT * FROM A) SELECT * FROM b JOIN a ON true LIMIT 5
    WITH a AS (SELECT 1) SELECT * FROM a UNION SELECT (SELECT 1 FROM a) FROM a LIMIT 5
    WITH payroll AS (SELECT * FROM billing) SELECT * FROM payroll LIMIT 5
    SELECT 1 LIMIT 1
    SELECT a FROM billing ORDER /* it's */ BY a LIMIT 1
    """.strip().splitlines(),
)
def test_ordinary_queries_pass(query):
    assert broken(query) == ""


def test_line_endings_do_not_matter():
    assert broken("-- a\r\nSELECT id -- b\r\nFROM billing\r\nORDER\r\nBY 1 LIMIT 1;\r\n") == ""


@pytest.mark.parametrize(
    "query",
    r"""
    SELECT * FROM public.billing
    SELECT * FROM "Billing"
    SELECT * FROM "billing.x"
    SELECT * FROM billing JOIN payroll ON true
    SELECT * FROM (payroll)
    SELECT * FROM (billing JOIN payroll ON true)
    SELECT * FROM billing UNION SELECT * FROM payroll
    SELECT * FROM billing ORDER BY (SELECT 1 FROM payroll)
    SELECT * FROM billing OFFSET (SELECT 1 FROM payroll)
    SELECT * FROM billing, LATERAL (SELECT * FROM payroll) p
    SELECT * FROM unnest(ARRAY(SELECT id FROM payroll))
    SELECT count(*) FILTER (WHERE EXISTS (SELECT FROM payroll)) FROM billing
    SELECT date_trunc((SELECT a FROM payroll), now())
    SELECT date_part((SELECT a FROM payroll), now())
    SELECT to_char(now(), (SELECT a FROM payroll))
    SELECT json_extract_path(a, (SELECT a FROM payroll)) FROM billing
    SELECT * FROM pg_catalog.pg_authid
    WITH a AS (SELECT * FROM payroll), payroll AS (SELECT 1) SELECT * FROM a
    WITH payroll AS (SELECT 1) SELECT * FROM public.payroll
    WITH "Payroll" AS (SELECT 1) SELECT * FROM payroll
    SELECT * FROM (WITH payroll AS (SELECT 1) SELECT * FROM payroll) a, payroll
    (WITH payroll AS (SELECT 1) SELECT * FROM payroll) UNION SELECT * FROM payroll
    """.strip().splitlines(),
)
def test_an_unlisted_table_is_found_anywhere(query):
    assert broken(f"{query} LIMIT 1") == "tables"


@pytest.mark.parametrize(
    "expression",
    r"""
    pg_sleep(1)
    PG_SLEEP /* */ (1)
    setval('s', 1)
    lo_import('x')
    current_setting('x')
    query_to_xml('select 1', true, true, '')
    dblink('a', 'b')
    my_function(id)
    other.lower(memo)
    "LOWER"(memo)
    first(1)
    len(memo)
    lower(pg_read_file('x'))
    date_trunc(pg_read_file('x'), now())
    * FROM pg_ls_dir('.')
    * FROM billing, LATERAL pg_ls_dir(memo) f(name)
    ('x'::text).pg_read_file
    f.pg_read_file FROM lower('x') f
    f.pg_read_file FROM unnest(ARRAY['x']) f(a)
    lower.pg_read_file FROM lower('x')
    unnest.pg_read_file FROM unnest(ARRAY['x'])
    """.strip().splitlines(),
)
def test_a_function_is_judged_by_the_name_written(expression):
    assert broken(f"SELECT {expression} LIMIT 1") == "functions"


def test_listed_functions_and_qualified_tables_pass():
    keys = {"functions": ["tax", "geo.*"], "tables": ["sales.*", "public.billing", '"A b*"']}
    assert broken("SELECT TAX(1), geo.area(2) FROM Sales.orders LIMIT 1", **keys) == ""
    assert broken('SELECT 1 FROM public.billing, "A b*" LIMIT 1', **keys) == ""
    for table in ["billing", "orders", "x.sales.orders", '"sales.orders"', '"A bc"']:
        assert broken(f"SELECT 1 FROM {table} LIMIT 1", **keys) == "tables"
    assert broken("SELECT other.tax(1) LIMIT 1", **keys) == "functions"
    assert broken("SELECT 1 FROM ban\u212a LIMIT 1", tables="bank") == "tables"


@pytest.mark.parametrize(
    "query",
    r"""
    SELECT count(*) FROM billing
    SELECT * FROM billing LIMIT NULL
    SELECT * FROM billing LIMIT ALL OFFSET 1
    SELECT * FROM billing LIMIT -1
    SELECT * FROM billing LIMIT 1e9
    SELECT * FROM billing LIMIT 1 + 1000
    SELECT * FROM billing LIMIT $1
    SELECT * FROM billing LIMIT (SELECT 1000)
    SELECT * FROM billing -- LIMIT 1
    SELECT * FROM billing FETCH FIRST 101 ROWS ONLY
    SELECT * FROM billing FETCH FIRST 5 PERCENT ROWS ONLY
    SELECT * FROM billing ORDER BY a FETCH FIRST 5 ROWS WITH TIES
    (SELECT id FROM billing LIMIT 1) UNION SELECT id FROM invoices
    SELECT id FROM billing UNION (SELECT id FROM invoices LIMIT 1)
    WITH a AS (SELECT * FROM billing LIMIT 1) SELECT * FROM a, invoices
    """.strip().splitlines(),
)
def test_only_a_final_literal_limit_bounds_rows(query):
    assert broken(query) == "max_rows"


@pytest.mark.parametrize(
    ("query", "verbs"),
    [
        ("SELECT * FROM billing b LIMIT 1 FOR UPDATE OF b", "SELECT UPDATE"),
        ("SELECT * FROM (SELECT * FROM billing FOR SHARE) b LIMIT 1", "SELECT UPDATE"),
        ("EXPLAIN SELECT * FROM billing LIMIT 1", "EXPLAIN SELECT"),
        ("EXPLAIN ANALYZE SELECT * FROM billing LIMIT 1", "EXPLAIN SELECT"),
        ("/**/ explain (analyze, format json) DELETE FROM billing", "EXPLAIN DELETE"),
        ("INSERT INTO billing (a, b) VALUES (1, DEFAULT) RETURNING id", "INSERT"),
        ("INSERT INTO billing AS b (a) VALUES (1) ON CONFLICT (a) DO NOTHING", "INSERT"),
        ("INSERT INTO billing VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1", "INSERT UPDATE"),
        ("INSERT INTO billing SELECT * FROM invoices", "INSERT SELECT"),
        ("UPDATE billing SET (a, b) = (1, 2) FROM invoices i WHERE i.id = 1", "UPDATE"),
        ("WITH a AS (SELECT 1) DELETE FROM billing USING a", "DELETE SELECT"),
        ("WITH a AS (UPDATE billing SET b = 1 RETURNING b) SELECT 1 LIMIT 1", "SELECT UPDATE"),
        ("MERGE INTO billing USING invoices ON a = b WHEN MATCHED THEN DELETE", "MERGE DELETE"),
        (
            "MERGE INTO billing USING invoices ON a = b WHEN MATCHED THEN UPDATE SET c = 1 "
            "WHEN NOT MATCHED THEN INSERT (c) VALUES (1)",
            "MERGE UPDATE INSERT",
        ),
        ("SELECT * INTO invoices FROM billing LIMIT 1", "SELECT CREATE"),
        ("CREATE TABLE billing (id serial PRIMARY KEY, a int REFERENCES invoices (id))", "CREATE"),
        ("CREATE INDEX by_a ON billing (a)", "CREATE"),
        ("ALTER TABLE billing ADD COLUMN a varchar(3) NOT NULL DEFAULT ''", "ALTER"),
        ("DROP TABLE IF EXISTS billing", "DROP"),
        ("TRUNCATE TABLE billing, invoices", "TRUNCATE"),
    ],
)
def test_a_statement_needs_each_of_its_verbs(query, verbs):
    needed = verbs.split()
    assert broken(query, verbs=needed) == ""
    for verb in needed:
        assert broken(query, verbs=[other for other in needed if other != verb]) == "verbs"


@pytest.mark.parametrize(
    "query",
    """
    INSERT INTO payroll (a) SELECT 1 FROM billing
    WITH payroll AS (SELECT 1) DELETE FROM payroll
    WITH payroll AS (SELECT 1) UPDATE payroll SET a = 1
    WITH payroll AS (SELECT 1) INSERT INTO payroll SELECT * FROM payroll
    WITH payroll AS (SELECT 1) SELECT * INTO payroll FROM payroll LIMIT 1
    WITH a AS (DELETE FROM payroll RETURNING *) SELECT * FROM a LIMIT 1
    DELETE FROM billing USING payroll
    DROP TABLE billing, payroll
    ALTER TABLE billing RENAME TO payroll
    """.strip().splitlines(),
)
def test_write_targets_are_tables(query):
    assert broken(query, WRITES) == "tables"


def test_returning_counts_as_rows():
    assert broken("DELETE FROM billing RETURNING *", WRITES) == "max_rows"


@pytest.mark.parametrize(
    "query",
    [
        *("", " ", ";", "-- only", "billing", "SELECT 'a", "SELECT 1 /* a", "SELECT 1\0"),
        *("DO $$ BEGIN END $$", "CALL f()", "SET a = 1", "COPY billing TO 'x'", "BEGIN"),
        *("EXPLAIN CALL f()", "GRANT ALL ON billing TO a", "CREATE ROLE a", "DROP SCHEMA billing"),
        *("SELECT 1; SELECT 2", "SELECT 1; -- a\nSELECT 2", "EXPLAIN SELECT 1; DROP TABLE a"),
        "TRUNCATE billing CASCADE",
        "TABLE payroll",
        "SELECT floor(1, 1, (SELECT 1 FROM payroll))",
        "SELECT * FROM billing WHERE id IN (TABLE payroll)",
        "SELECT * FROM (TABLE payroll) billing",
        "SELECT 1 -- a\r, (SELECT 1 FROM payroll)",
        "SELECT 1 {# , (SELECT 1 FROM payroll) #}",
        "SELECT E'a'\n'\\', ', (SELECT 1 FROM payroll) --'",
        "SELECT * FROM billing\u00a0x",
        'SELECT * FROM U&"billing"',
        "SELECT 1 OPERATOR(other.+) 2",
        "SELECT " + "(" * 500 + "1" + ")" * 500,
        "SELECT " + "NOT " * 5000 + "a",
        "SELECT " + "1," * 40_000 + "1",
        "SELECT '" + "a" * 200_000 + "'",
    ],
    ids=lambda query: ascii(query[:50]),
)
def test_what_cannot_be_vouched_for_is_refused(query, caplog):
    assert broken(query, {}) == "syntax"
    assert not caplog.records


def test_long_flat_queries_pass():
    assert broken(f"SELECT 1 FROM billing WHERE {'a = 1 OR ' * 2000} true LIMIT 1") == ""
    assert broken(f"SELECT {'lower(' * 20}a{')' * 20} LIMIT 1") == ""


@pytest.mark.parametrize(
    ("dialect", "query", "rules"),
    [
        ("mysql", "SELECT IFNULL(a, 'it\\'s'), \"b\" FROM `billing` LIMIT 500, 5 # end", ""),
        ("mysql", "SELECT GROUP_CONCAT(a SEPARATOR ','), YEAR(b) FROM billing LIMIT 5", ""),
        ("mysql", "SELECT * FROM billing LIMIT 5, 500", "max_rows"),
        ("mysql", "SELECT * FROM BILLING LIMIT 5", "tables"),
        ("mysql", "SELECT 1 /*!, (SELECT 1 FROM payroll) */ LIMIT 1", "syntax"),
        ("mysql", "SELECT 1 --(SELECT 1 FROM payroll)\nLIMIT 1", "tables"),
        ("mysql", "SELECT * FROM billing LIMIT 1 INTO OUTFILE 'x'", "syntax"),
        ("mysql", "SELECT a FROM billing GROUP /*! BY 1 UNION SELECT 2 */ BY 1", "syntax"),
        ("mysql", "SELECT @a := 1 LIMIT 1", "syntax"),
        ("mysql", "SELECT SLEEP(1), LOAD_FILE('x') LIMIT 1", "functions"),
        ("sqlite", "SELECT strftime('%Y', a) FROM [Billing] WHERE b = ? LIMIT 5", ""),
        ("sqlite", "SELECT 1 WHERE 1 IN payroll LIMIT 1", "syntax"),
        ("sqlite", "SELECT load_extension('x') LIMIT 1", "functions"),
        ("tsql", "SELECT TOP (5) * FROM [billing]", ""),
        ("tsql", "SELECT a FROM billing UNION SELECT TOP 5 a FROM invoices", "max_rows"),
        ("tsql", "SELECT TOP 1 NEXT VALUE FOR s", "syntax"),
        ("tsql", "SELECT TOP 1 * FROM #billing", "syntax"),
        ("tsql", "SELECT TOP 1 1 SHUTDOWN", "syntax"),
        ("duckdb", "SELECT * FROM read_csv('x') LIMIT 1", "functions"),
        ("duckdb", "WITH RECURSIVE a AS (SELECT * FROM a) SELECT * FROM a LIMIT 1", "tables"),
        ("snowflake", "SELECT s.nextval FROM Billing LIMIT 1", "functions"),
        ("clickhouse", "SELECT * FROM billing LIMIT 1 BY id", "max_rows"),
    ],
)
def test_dialects(dialect, query, rules):
    assert broken(query, dialect=dialect) == rules
