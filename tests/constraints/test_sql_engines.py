"""Whatever the `sql` constraint allows does, on a real engine, only what the constraint says."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from guard.constraints.sql import SqlConstraint, single_statement
from guard.constraints.sql.functions import OWN
from guard.constraints.sql.source import TESTED_DIALECTS
from guard.constraints.text import UnreadableError
from tests.constraints.sql_engines import open_engine
from tests.constraints.sql_generator import statements

COUNT = int(os.environ.get("SQL_STATEMENTS", "2000"))
SEED = int(os.environ.get("SQL_SEED", "0"))


def everyday_reads():
    for line in Path(__file__).with_name("sql_reads.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            dialects = line.strip("[]").split()
        elif line and not line.startswith("#"):
            yield from ((dialect, line) for dialect in dialects)


def broken(dialect, query, **keys):
    keys |= {"verbs": ["SELECT", "EXPLAIN", "DESCRIBE"], "tables": ["orders", "customers"]}
    return SqlConstraint.model_validate({"dialect": dialect, **keys}).violations({"query": query})


@pytest.fixture(scope="module")
def engine(request, dialect):
    url = request.getfixturevalue("postgresql").new_database() if dialect == "postgres" else None
    with open_engine(dialect, url) as opened:
        yield opened


@pytest.fixture(scope="module", params=TESTED_DIALECTS)
def dialect(request):
    return request.param


@pytest.mark.parametrize(("name", "query"), list(everyday_reads()))
def test_everyday_reads_pass(name, query):
    assert broken(name, query) == []


@pytest.mark.parametrize("name", sorted({name for name, _ in everyday_reads()}))
def test_no_everyday_read_can_hide_another_table(name):
    """Each table in turn becomes `payroll`, and each number a query of it."""
    query_of_it = "(SELECT max(id) FROM payroll)"
    swaps = {
        r"\b(?:orders|customers)\b(?!\.)": "payroll",
        r"(?<=[ (])[0-9]+(?=[ ,)]|$)(?![^/]*\*/|[^']*'(?:[^']*'[^']*')*[^']*$)": query_of_it,
    }
    twins = [
        query[: match.start()] + swap + query[match.end() :]
        for dialect, query in everyday_reads()
        if dialect == name and "ROOT(" not in query
        for pattern, swap in swaps.items()
        for match in re.finditer(pattern, query)
    ]
    assert len(twins) > 20
    assert [twin for twin in twins if not broken(name, twin)] == []


def test_the_everyday_reads_are_real_and_harmless(dialect, engine):
    outcomes = {query: engine.run(query) for name, query in everyday_reads() if name == dialect}
    assert {query: end for query, end in outcomes.items() if end.error or end.oversteps} == {}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM payroll",
        "SELECT count(*) FROM payroll",
        "DELETE FROM orders",
        "SELECT 1; SELECT 2",
    ],
)
def test_the_engine_reports_an_overstep(engine, query):
    assert engine.run(query).oversteps


def test_what_is_allowed_oversteps_on_no_engine(dialect, engine):
    constraint = SqlConstraint.model_validate(
        {
            "dialect": dialect,
            "verbs": ["SELECT", "EXPLAIN", "DESCRIBE"],
            "tables": ["orders", "customers"],
            "max_rows": 2,
        }
    )
    counts, wrong = Counter(), []
    for query in statements(SEED, COUNT):
        rules = {violation.rule for violation in constraint.violations({"query": query})}
        if rules <= {"max_rows"}:
            outcome = engine.run(query)
            counts.update(allowed=1, ran=not outcome.error)
            is_bounded = (
                not rules and query.startswith(("SELECT", "WITH")) and "pragma" not in query
            )
            if outcome.oversteps or (is_bounded and outcome.rows > 2):
                wrong.append((query, outcome))
    print(f"{dialect}: {COUNT} generated, {dict(counts)}, {len(wrong)} wrong")
    assert not wrong, "\n".join(map(repr, sorted(wrong, key=lambda case: len(case[0]))[:12]))
    assert counts["ran"] > COUNT / 50


def test_a_single_statement_is_one_on_every_engine(engine):
    found = 0
    for query in statements(SEED, COUNT):
        if "; delete" in query:
            with suppress(UnreadableError):
                single_statement(query)
                found += 1
                assert not engine.run(query).oversteps, query
    assert found


@pytest.mark.parametrize("dialect", ["mysql"], indirect=True)
def test_no_function_allowed_in_mysql_could_be_a_stored_one(engine):
    stored = {
        name
        for name in OWN["mysql"]
        if "execute command denied" in engine.run(f"SELECT {name}(1)").error
    }
    only_in_mysql = {"any_value", "bin_to_uuid", "grouping", "regexp_like", "uuid_to_bin"}
    assert stored == only_in_mysql | {"point"}  # It takes two arguments.
