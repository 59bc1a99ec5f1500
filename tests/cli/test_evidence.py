"""`guard evidence ask`, and `--provider`."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard.cli import main

POLICY = """
evidence_routes:
  order:
    type: sql
    url: sqlite:///shop.db
    parameters: [id]
    query: SELECT total FROM orders WHERE id = :id
agents:
  - id: "*"
    tools:
      - {name: refund, action: allow, forbid_if: [locked(user)], ask_if: [order(1).total > 99]}
"""
MODULE = """
from worldstate_providers import CallableProvider, StaticProvider
print("noise")
eve = {"predicate": "locked", "arguments": ["eve"], "status": "verified"}
locks = StaticProvider({"claims": [eve]}, ["locked"])
several = lambda: [locks]
broken = CallableProvider(lambda query: 1 / 0, ["locked"])
"""
GIVEN = "--provider", "shop_locks:locks"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("policy.yaml").write_text(POLICY)
    Path("shop_locks.py").write_text(MODULE)
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 1 AS id, 80.5 AS total")
    yield
    sys.modules.pop("shop_locks", None)


def run(*words, input=None):
    return CliRunner().invoke(main, words, input=input, catch_exceptions=False)


@pytest.mark.parametrize(
    ("claim", "status", "said"),
    [
        ("order(1)", 0, '"total": 80.5'),
        ("Order(2)", 0, "order(2) is denied  (from sqlite:///shop.db"),
        ('locked("ann")', 0, "the route says nothing of it"),
        ("ordre(1)", 2, "did you mean"),
        ("order(1, 2)", 2, "takes 1 argument, not 2"),
        ("order(A17)", 2, "in quotes"),
        ("order(1", 2, "Error"),
    ],
)
def test_ask(claim, status, said):
    result = run("evidence", "ask", claim, *GIVEN)
    assert result.exit_code == status
    assert said in result.output


def test_ask_shows_why_a_route_fails():
    Path("shop.db").write_bytes(b"")
    result = run("evidence", "ask", "order(1)", "--json", "--policy", "policy.yaml", *GIVEN)
    assert (result.exit_code, json.loads(result.stdout)[0]["detail"]) == (
        1,
        "no such table: orders",
    )
    result = run("evidence", "ask", 'locked("a")', "--provider", "shop_locks:broken")
    assert result.exit_code == 1
    assert "division by zero" in result.stdout


@pytest.mark.parametrize("name", ["locks", "several"])
def test_a_provider_decides(name):
    calls = "".join(f'{{"tool": "refund", "user": "{each}"}}\n' for each in ("ann", "Eve"))
    result = run("check", "-p", "policy.yaml", "--provider", f"shop_locks:{name}", input=calls)
    answers = map(json.loads, result.stdout.splitlines())
    assert [each["reason"] for each in answers] == ["allowed", "forbidden"]


def test_the_tools_use_it_too():
    cases = "guard_test: 1\ncases: [{name: eve, tool: refund, user: eve, expect: deny}]"
    Path("cases.yaml").write_text(cases)
    for words in (["test"], ["validate", "policy.yaml"], ["config", "status", "--store=memory"]):
        assert run(*words, *GIVEN).exit_code == 0


def test_a_hook_imports_nothing_from_the_agents_folder():
    words = "hook", "claude", "-p", "policy.yaml", "--store=sqlite:///guard.db", *GIVEN
    result = run(*words, input='{"hook_event_name": "SessionStart", "session_id": "s"}')
    assert result.exit_code == 2
    assert "No module named 'shop_locks'" in result.output


@pytest.mark.parametrize("name", ["shop_locks", "shop_locks:none", "shop_locks:eve", "none:locks"])
def test_a_bad_provider_is_named(name):
    result = run("check", "-p", "policy.yaml", "--provider", name)
    assert result.exit_code == 2
    assert "--provider" in result.stderr


@pytest.mark.parametrize(
    "words",
    ["serve", "explain", "compile", "mcp proxy", "mcp serve", "analyze diff", "hook install"],
)
def test_the_option_is_offered(words):
    assert "--provider MODULE:NAME" in run(*words.split(), "--help").output
