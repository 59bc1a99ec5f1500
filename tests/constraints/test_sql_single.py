import pytest

from guard.constraints.sql import single_statement
from guard.constraints.text import UnreadableError


@pytest.mark.parametrize(
    "statement",
    [
        line.strip()
        for line in r"""
    SELECT * FROM orders WHERE memo = 'a; DELETE FROM b -- c'
    SELECT 'it''s', "a;b", a /* c; */ FROM orders
    SELECT 'it\'s' FROM orders
    SELECT a FROM orders WHERE b LIKE 'c' ESCAPE '\'
    SELECT data #>> '{a,b}', tags[1] FROM orders
    SELECT open, close, if(a, 1, 2), o.set, @update FROM prices o ORDER BY close
    SELECT TOP 1 (SELECT 1), coalesce((SELECT 1), 2) FROM orders WITH (NOLOCK) FOR JSON PATH
    SELECT 1 UNION ALL SELECT 2 EXCEPT (SELECT 3)
    SELECT * FROM orders WHERE id IN (SELECT 1) FOR UPDATE
    WITH a AS (SELECT 1), b AS (SELECT 2) SELECT * FROM a
    WITH a AS (SELECT 1) UPDATE orders SET b = 1
    EXPLAIN ANALYZE SELECT 1
    INSERT INTO orders (a) SELECT 1
    INSERT INTO orders VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1
    INSERT INTO orders VALUES (1) ON DUPLICATE KEY UPDATE b = 1
    MERGE INTO a USING b ON c = d WHEN MATCHED THEN UPDATE SET e = 1 WHEN MATCHED THEN DELETE
    CREATE TABLE IF NOT EXISTS a AS SELECT 1
    ALTER TABLE a ALTER COLUMN b SET NOT NULL
    ALTER TABLE a DROP COLUMN b, DROP COLUMN c
    DROP TABLE IF EXISTS a
    GRANT SELECT, UPDATE ON a TO b
    SHOW CREATE TABLE a
    """.strip().splitlines()
    ],
)
def test_one_statement_is_returned_bare(statement):
    assert single_statement(statement) == statement
    assert single_statement(f" -- a\r\n/* b */ {statement} /* c */ ; -- d\n") == statement


@pytest.mark.parametrize(
    "text",
    [
        *("", " ;", "-- a", "SELECT 'a", "SELECT 1\0", "SELECT 1" + " " * 100_000),
        "SELECT 1; DELETE FROM orders",
        "SELECT 2 DELETE FROM orders",
        "SELECT 2DELETE FROM orders",
        "SELECT 2eUPDATE orders SET a = 1",
        "SELECT £2DELETE FROM orders",
        "SELECT 1, £ DELETE FROM orders",
        "SELECT 1e+ TRUNCATE TABLE orders",
        "SELECT 2\u3000DELETE FROM orders",
        "SELECT 1 do UPDATE orders SET a = 1",
        "SELECT 1 SELECT 2",
        "SELECT 1 (SELECT 2)",
        "SELECT 1 EXEC('a')",
        "SELECT 1 a DISABLE TRIGGER b ON c",
        "INSERT INTO a VALUES (1) SELECT 2",
        "WITH a AS (SELECT 1) SELECT * FROM a DELETE FROM orders",
        "ALTER TABLE a ADD b int DROP TABLE c",
        r"SELECT 'a\'; DELETE FROM orders -- '",
        r"SELECT 'a\''; DELETE FROM orders -- '",
        "SELECT $a$'$a$; DELETE FROM orders -- '",
        "SELECT [']; DELETE FROM orders -- ']",
        "SELECT @a('); DELETE FROM orders -- ')",
        "SELECT 1; 'a",
        "SELECT `'`; DELETE FROM orders -- '",
        "SELECT 1 # '\n; DELETE FROM orders -- '",
        "SELECT 1 --1; DELETE FROM orders",
        "SELECT 1 -- a\r; DELETE FROM orders",
        "SELECT 1 /* /* */; DELETE FROM orders -- */",
        "SELECT 1 /*! UNION SELECT 2 */",
        "SELECT * FROM orders # WHERE id = 1",
    ],
    ids=lambda text: ascii(text[:50]),
)
def test_anything_else_is_unreadable(text):
    with pytest.raises(UnreadableError):
        single_statement(text)
