"""Whatever goes wrong, the hook exits with 2, gives a reason and prints nothing."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest


def assert_blocks(result, cause):
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def attempt(host):
    return host.send("PreToolUse", **host.call("post"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "not valid JSON"),
        (b"\xff", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"a": 1, "a": 2}', "appears twice"),
        ("[]", "not a JSON object"),
        ("{}", "hook_event_name"),
        ('{"hook_event_name": "PreToolUse", "session_id": ""}', "session_id"),
        ('{"hook_event_name": "pretooluse", "session_id": "s"}', "is not one of"),
    ],
    ids=range(8),
)
def test_unreadable_input(host, guard, given, cause):
    assert_blocks(guard(*host.words(), input=given), cause)


@pytest.mark.parametrize("field", ["tool_name", "tool_input", "tool_use_id"])
def test_an_incomplete_call(host, field):
    assert_blocks(host.send("PreToolUse", **{**host.call("post"), field: None}), field)


def test_arguments_that_the_gate_cannot_read_are_denied(host):
    assert host.verdict("post", amount=float("nan")) == "deny"
    assert host.verdict("post", text="x" * 5_000_000) == "deny"


def test_a_broken_or_missing_policy(host, guard):
    host.policy.write_text("agnets: []")
    assert_blocks(attempt(host), "policy.yaml:1:1: unknown key 'agnets'")
    host.policy.unlink()
    assert_blocks(attempt(host), "can't read the file")
    assert_blocks(guard("hook", host.name, input="{}"), "--policy")


def test_a_bad_flag(host):
    host.options = ["--agnet", "x"]
    assert_blocks(attempt(host), "--agnet")


@pytest.mark.parametrize("url", ["sqlite:///{}", "sqlite:///:memory:", "", "redis://x"])
def test_an_unusable_store(host, url):
    host.store = url.format(host.policy)
    assert_blocks(attempt(host), "store")


def test_a_store_that_fails_during_the_decision(host):
    assert host.verdict("post") == "silent"
    with closing(sqlite3.connect(host.store.removeprefix("sqlite:///"))) as database:
        database.execute("DROP TABLE calls")
    assert_blocks(attempt(host), "the store failed")


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_a_bug_that_prints_and_raises(host, monkeypatch, error):
    def ask(*_):
        print("stray")
        raise error

    monkeypatch.setattr("guard.api.lifecycle.decide", ask)
    assert_blocks(attempt(host), error.__name__)


def test_a_run_imports_only_what_it_needs(claude):
    command = [sys.executable, "-X", "importtime", "-m", "guard", *claude.words()]
    event = claude.event("PreToolUse", **claude.call("post"))
    run = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "clingo" in loaded
    heavy = {"sqlglot", "tree_sitter", "httpx2", "psycopg", "starlette", "joserfc", "jsonschema_rs"}
    assert not loaded & {*heavy, "guard.integrations.hooks.settings"}


def test_a_hook_imports_nothing_heavy_that_its_policy_does_not_need(claude):
    event = claude.event("PreToolUse", **claude.call("Bash", command="git status"))
    command = [sys.executable, "-X", "importtime", "-m", "guard", *claude.words()]
    done = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "clingo" in imported
    assert not imported & {"asyncio", "cryptography", "httpx2", "psycopg", "sqlglot", "tree_sitter"}
