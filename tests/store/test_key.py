"""A copy of the database gives no way to guess a redacted value, and no way round a limit."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path

import pytest

from guard import Guard, StoreError
from guard.store import rows
from guard.store.keys import KEY_VARIABLE
from tests.sessions.support import policy
from tests.store.test_store import audit

OLD_STORE = Path(__file__).with_name("secrets-0.1.0.sql")
"""What release 0.1.0 stored of `use_secrets`, less its audit log."""
NOW = datetime(2030, 1, 1, tzinfo=UTC)
PIN, MAILBOX = {"pin": "4321"}, "eve@x.example"
POLICY = policy(
    {"name": "once", "redact": ["pin"], "forbid_if": ["started.once(pin=args.pin)"]},
    {"name": "spend", "redact": ["pin"], "spend": {"tries": 1}},
    {"name": "ask", "action": "ask", "redact": ["pin"]},
    {"name": "find", "redact": ["pin"], "returns": {"trusted": ["$[*]"]}},
    {"name": "send", "preconditions": ["trusted(args.to)"]},
    budgets={"tries": {"limit": 1, "per": ["args.pin"]}},
)


def use_secrets(gate):
    """Leaves a digest of each kind."""
    session = gate.session(session="s")
    once = session.decide("once", PIN).decision_id
    gate.record_result(once, "succeeded", "4321")
    session.decide("spend", PIN, call_id="c1")
    gate.approve(session.decide("ask", PIN).approval_id, "max", scope="session")
    found = session.decide("find", {"pin": MAILBOX}).decision_id
    gate.record_result(found, "succeeded", [MAILBOX, "bob@x.example"])


def assert_all_match(gate):
    calls = [(tool, pin) for tool in ("once", "spend", "ask") for pin in (PIN, {"pin": "1"})]
    calls += [("send", {"to": each}) for each in (MAILBOX, "bob@x.example")]
    assert [gate.decide(*each, session="s", dry_run=True).reason for each in calls] == [
        *("forbidden", "allowed", "budget_exceeded", "allowed", "allowed", "approval_required"),
        *("precondition_contradicted", "allowed"),
    ]
    assert gate.decide("spend", PIN, session="s", call_id="c1").to_dict()["repeats"]
    once = calls_in(gate)[0]
    assert gate.record_result(once.id, "succeeded", "4321").to_dict() == once.receipt


def calls_in(gate):
    with gate._core.runtime.store.reading() as reader:
        return sorted(reader.scan(rows.CALLS), key=lambda call: call.seq)


def opened(store):
    return Guard(POLICY, store=store, clock=lambda: NOW)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    return tmp_path / "guard.db"


def stored_bytes(file):
    return b"".join(e.read_bytes() for e in file.parent.glob("guard.db*") if e.suffix != ".key")


def test_a_file_gets_a_key_of_its_own_which_the_database_does_not_hold(file):
    with opened(f"sqlite:///{file}") as gate:
        use_secrets(gate)
        assert_all_match(gate)
        salt = gate._core.runtime.store.run(lambda transaction: transaction.salt)
    key, stored = Path(f"{file}.key"), stored_bytes(file)
    assert key.stat().st_mode & 0o777 == 0o600
    assert not any(e in stored for e in (key.read_bytes().strip(), salt, salt.hex().encode()))


def test_a_store_does_not_decide_without_its_key(file, monkeypatch):
    store, key = f"sqlite:///{file}", Path(f"{file}.key")
    with opened(store) as gate:
        use_secrets(gate)
    secret = key.read_text()
    key.unlink()
    with pytest.raises(StoreError, match="key is missing"):
        opened(store)
    assert not key.exists()
    assert "unbroken chain" in audit("verify", "--store", store)
    key.write_text("f" * 64)
    with pytest.raises(StoreError, match="not this store's"):
        opened(store)
    monkeypatch.setenv(KEY_VARIABLE, secret)
    with opened(store) as gate:
        assert_all_match(gate)


def test_nodes_on_a_server_need_the_same_key(postgresql, monkeypatch):
    store = postgresql.new_database()
    for secret, problem in [("", "on every node"), ("short", "32 characters")]:
        monkeypatch.setenv(KEY_VARIABLE, secret)
        with pytest.raises(StoreError, match=problem):
            opened(store)
    monkeypatch.setenv(KEY_VARIABLE, "a" * 32)
    with opened(store) as first, opened(store) as second:
        use_secrets(first)
        assert_all_match(second)
    monkeypatch.setenv(KEY_VARIABLE, "b" * 32)
    with pytest.raises(StoreError, match="not this store's"):
        opened(store)


def test_the_first_releases_digests_still_match_on_a_server(postgresql):
    import psycopg

    with psycopg.connect(store := postgresql.new_database(), autocommit=True) as database:
        database.execute(OLD_STORE.read_text())
    with opened(store) as gate:
        assert_all_match(gate)


def test_they_match_in_a_file_and_can_no_longer_be_guessed(file):
    dump = OLD_STORE.read_text()
    salt = re.search(r"'salt','(\w+)'", dump)[1]
    guess = blake2b(b'["4321"]', digest_size=20, key=bytes.fromhex(salt)).hexdigest()
    digests = set(re.findall(r"\b[0-9a-f]{40}\b|(?:\w{4}#){7}", dump))
    assert guess in digests
    with closing(sqlite3.connect(file)) as database:
        database.executescript(dump)
    with opened(f"sqlite:///{file}") as gate:
        stored = stored_bytes(file)
        assert_all_match(gate)
        receipts = {call.receipt["result_digest"] for call in calls_in(gate) if call.receipt}
    assert {each for each in (salt, *digests) if each.encode() in stored} <= receipts


def test_a_settled_call_keeps_digests_only_for_the_keys_of_history(file):
    with opened(f"sqlite:///{file}") as gate:
        use_secrets(gate)
        gate.record_result(gate.decide("once", {"pin": "9"}).decision_id, "failed")
        kept = [
            (e.tool, bool(e.body["hidden"]["pin"] + e.body["hidden_parts"])) for e in calls_in(gate)
        ]
    assert kept == [("once", True), ("spend", True), ("find", False), ("once", False)]


@pytest.mark.parametrize(
    ("key", "reason"), [("args.pin", "forbidden"), ("exact(args.pin)", "allowed")]
)
def test_a_key_that_is_added_later_takes_such_a_call_for_a_match(file, key, reason):
    with opened(store := f"sqlite:///{file}") as gate:
        gate.record_result(gate.decide("find", {**PIN, "card": 1}).decision_id, "succeeded")
    find = {"name": "find", "forbid_if": [f"started.find(pin={key}, card=exact(args.card))"]}
    after = {"name": "after", "preconditions": ["done.find(pin=args.pin)"]}
    with Guard(policy({**find, "redact": ["pin"]}, after), store=store) as gate:
        assert gate.decide("after", PIN).reason == "precondition_contradicted"
        assert gate.decide("find", {**PIN, "card": 1}).reason == reason
        assert gate.decide("find", {**PIN, "card": 2}).reason == "allowed"


def test_no_hash_in_an_answer_depends_on_a_redacted_value():
    def answers(pin):
        gate = opened("memory")
        made = [gate.decide(tool, {"pin": pin}) for tool in ("once", "spend", "ask")]
        return [(each.decision_hash, each.input_digest) for each in made]

    assert answers("4321") == answers("1234")
