"""`since` and `last` in the audit log, and after an erasure, a restore or a migration."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from guard import Guard
from guard.audit.ledger import timeline
from tests.audit.shop import guard
from tests.audit.test_ledger import RELEASED, checked, exported
from tests.sessions.support import policy
from tests.sessions.test_since import AMENDED, APPROVED, LOW, pay, play, rules

STORE = "sqlite:///guard.db?synchronous=normal"
RECENT = "len(started.amend().by(user).within(hours(1))) < 2"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script):
    with closing(sqlite3.connect("guard.db")) as database:
        database.executescript(script)


@pytest.mark.parametrize(
    ("given", "story", "change"),
    [
        (rules(APPROVED), "approve amend", "UPDATE calls SET finished = 1"),
        (rules(APPROVED), "approve amend(", "UPDATE tallies SET calls = 0, open = 0 WHERE open"),
        (rules(forbid_if=[AMENDED]), "approve amend", "UPDATE history SET finished = 1"),
        (rules(LOW), "check=low check=failed", "UPDATE tallies SET failed = 0"),
        (
            rules(LOW),
            "check=low check=high",
            "DELETE FROM history WHERE seq = (SELECT max(seq) FROM history)",
        ),
        (rules(RECENT), "amend amend", "UPDATE history SET moment = 0"),
    ],
)
def test_a_store_that_is_changed_to_allow_a_call_is_found_out(monkeypatch, given, story, change):
    monkeypatch.setattr(timeline, "_SECOND", 1)  # As if the calls were far apart.
    with Guard(given, store=STORE) as gate:
        play(gate, story, user="ann")
        assert not gate.decide("pay", {"po": "a1"}, user="ann").execution_allowed
        assert checked(exported(STORE))[0] == []
        run(change)
        assert gate.decide("pay", {"po": "a1"}, user="ann").execution_allowed
    assert checked(exported(STORE))[0]


def test_each_decision_becomes_a_case_by_itself():
    Path("policy.yaml").write_text(yaml.safe_dump(rules(APPROVED, LOW, RECENT)))
    with Guard.from_file("policy.yaml", store=STORE) as gate:
        made = []
        for story in ("check=low amend( approve amend)", "approve", "check=failed", "check( amend"):
            play(gate, story, user="ann")
            play(gate, "amend", po="b2", user="bob")
            made.append(gate.decide("pay", {"po": "a1"}, user="ann"))
    assert [each.execution_allowed for each in made] == [False, True, False, False]
    for each in made:
        guard("audit", "cases", "--store", STORE, "--decision-id", each.decision_id)
        assert each.decision_hash in Path("recorded.cases.yaml").read_text("utf-8")
        guard("test", "recorded.cases.yaml")
        Path("recorded.cases.yaml").unlink()


@pytest.mark.parametrize("before", [rules(APPROVED, LOW), rules()])
def test_an_erased_amendment_still_voids_an_approval(before):
    with Guard(before, store=STORE) as gate:
        play(gate, "check=low approve", user="max")
        play(gate, "amend check=high", user="ann")
    guard("audit", "erase", "--store", STORE, "--user", "ann", "--yes")
    with Guard(rules(APPROVED, LOW), store=STORE) as gate:
        found = []
        for story in ("", "approve", "check=low"):
            play(gate, story, user="max")
            found.append(len(gate.decide("pay", {"po": "a1"}).findings))
    assert found == [2, 1, 0]
    guard("audit", "verify", "--proofs", "--store", STORE)


def test_the_order_goes_on_after_a_restore():
    with Guard(rules(APPROVED), store=STORE) as gate:
        play(gate, "amend( approve check check check amend)")
    guard("store", "backup", "--store", STORE, "copy.db")
    guard("store", "restore", "--store", "sqlite:///new.db", "copy.db", "--yes")
    with Guard(rules(APPROVED), store="sqlite:///new.db") as gate:
        assert not pay(gate).execution_allowed
        play(gate, "approve")
        assert pay(gate).execution_allowed


def test_the_first_releases_calls_keep_their_order():
    run((RELEASED / "store.sql").read_text("utf-8"))
    later = ["started.refund().since(done.lookup())", "not done.lookup().since(done.lookup())"]
    with Guard(policy("*", {"name": "pay", "preconditions": later}), store=STORE) as gate:
        assert gate.decide("pay").execution_allowed
    guard("audit", "verify", "--store", STORE)
