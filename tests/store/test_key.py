"""A copy of the database gives no way to guess a redacted value, and no way round a limit."""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from guard import Guard
from guard.store import rows
from guard.store.keys import KEY_VARIABLE, Keys, shared_key_file
from tests.sessions.support import policy
from tests.store.test_backups import guard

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
SHOWN = json.loads(json.dumps(POLICY).replace('"redact": ["pin"]', '"reveal": ["pin"]'))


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
def file(tmp_path):
    return tmp_path / "guard.db"


def stored_bytes(file):
    return b"".join(e.read_bytes() for e in file.parent.glob("guard.db*") if e.suffix != ".key")


def reasons(gate, *calls, **request):
    return [gate.decide(*each, **request).reason for each in calls]


@contextmanager
def digests_of_secrets(monkeypatch):
    """Collects all that could be worked out from a guess and the database's own salt."""
    found, real = set(), Keys.digest

    def digest(keys, parts):
        made, text = real(keys, parts), str(parts)
        if any(each in text for each in ("4321", "eve", *found)):
            found.add(made)
        return made

    with monkeypatch.context() as patch:
        patch.setattr(Keys, "digest", digest)
        yield found


def test_no_digest_that_could_be_guessed_reaches_the_database(file, monkeypatch):
    with digests_of_secrets(monkeypatch) as guessable, opened(f"sqlite:///{file}") as gate:
        use_secrets(gate)
        assert_all_match(gate)
    key, stored = Path(f"{file}.key"), stored_bytes(file)
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_bytes().strip() not in stored
    assert len(guessable) > 5
    assert not [each for each in guessable if each[:16].encode() in stored]


def test_a_store_with_no_redacted_value_needs_no_key(file):
    with Guard(SHOWN, store=f"sqlite:///{file}") as gate:
        use_secrets(gate)
    assert not Path(f"{file}.key").exists()


def test_without_the_key_only_the_limits_that_need_it_stop(file, monkeypatch):
    store, key = f"sqlite:///{file}", Path(f"{file}.key")
    with opened(store) as gate:
        use_secrets(gate)
        unsettled = gate.decide("find", PIN).decision_id
    secret = key.read_text()
    key.unlink()
    assert "key        missing" in guard("store", "status", "--store", store)
    for wrong in ("", "f" * 64):
        monkeypatch.setenv(KEY_VARIABLE, wrong)
        with opened(store) as gate:
            assert KEY_VARIABLE in gate.decide("once", PIN).findings[0].message
            calls = ("spend", PIN), ("send", {"to": "bob@x.example"}), ("ask", PIN), ("find", PIN)
            assert reasons(gate, *calls, session="s") == [
                *("gate_error", "gate_error", "approval_required", "allowed")
            ]
            gate.record_result(unsettled, "succeeded" if wrong else "unknown", "PIN 4321 is right")
    assert not key.exists()
    assert b"is right" not in stored_bytes(file)
    monkeypatch.setenv(KEY_VARIABLE, secret)
    with opened(store) as gate:
        assert_all_match(gate)


def test_nodes_on_a_server_share_a_key_file_or_the_variable(postgresql, monkeypatch, tmp_path):
    with opened(store := postgresql.new_database()) as first, opened(store) as second:
        use_secrets(first)
        assert_all_match(second)
    secret = shared_key_file().read_text()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for given, reason in [("", "gate_error"), ("short", "gate_error"), (secret, "forbidden")]:
        monkeypatch.setenv(KEY_VARIABLE, given)
        with opened(store) as elsewhere:
            assert elsewhere.decide("once", PIN).reason == reason


@pytest.mark.parametrize("policies", [(SHOWN, POLICY), (POLICY, SHOWN)], ids=["on", "off"])
def test_turning_redact_on_or_off_forgets_nothing(store, policies):
    with Guard(policies[0], store=store) as old, Guard(policies[1], store=store) as new:
        for pin, (first, second) in enumerate([(old, new), (new, old), (old, new)]):
            calls = [(tool, {"pin": pin}) for tool in ("once", "spend")]
            assert reasons(first, *calls) == ["allowed"] * 2
            assert reasons(second, *calls) == ["forbidden", "budget_exceeded"]


def test_nor_does_a_change_of_per_to_what_is_no_argument(file):
    def spends(**keys):
        entry = {"name": "spend", "redact": ["pin"], "spend": {"tries": 1}}
        budgets = {"tries": {"limit": 1, **keys}}
        with Guard(policy(entry, budgets=budgets), store=f"sqlite:///{file}") as gate:
            return gate.decide("spend", PIN, user=PIN["pin"]).reason

    assert spends(per=["args.pin"]) == "allowed"
    assert spends(per=["user"], was_per=["args.pin"]) == "budget_exceeded"


def test_a_lost_key_can_be_forgotten(file):
    store, calls = f"sqlite:///{file}", [("once", PIN), ("spend", PIN)]
    with opened(store) as gate, Guard(SHOWN, store=store) as shown:
        use_secrets(gate)
        shown.decide("once", {"pin": "in clear"})
    Path(f"{file}.key").unlink()
    guard("store", "backup", file.with_name("copy.db"), "--store", store)
    restoring = "store", "restore", file.with_name("copy.db"), "--store", f"{store}2", "--yes"
    assert KEY_VARIABLE in guard(*restoring)
    assert "--yes" in guard("store", "forget-key", "--store", store, status=2)
    guard("store", "forget-key", "--store", store, "--yes")
    with opened(store) as gate:
        assert reasons(gate, *calls * 2) == ["allowed", "allowed", "forbidden", "budget_exceeded"]
        assert gate.decide("once", {"pin": "in clear"}).reason == "forbidden"


def test_the_first_releases_digests_still_match_on_a_server(postgresql):
    import psycopg

    with psycopg.connect(store := postgresql.new_database(), autocommit=True) as database:
        database.execute(OLD_STORE.read_text())
    with opened(store) as gate:
        assert_all_match(gate)


def test_they_match_in_a_file_where_only_the_pot_can_still_be_guessed(file, monkeypatch):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(OLD_STORE.read_text())
        [(pot,)] = database.execute("SELECT pot FROM pots")
    before = stored_bytes(file)
    with digests_of_secrets(monkeypatch) as guessable, opened(f"sqlite:///{file}") as gate:
        assert_all_match(gate)
    assert len([each for each in guessable if each.encode() in before]) > 3
    assert {each for each in guessable if each[:16].encode() in stored_bytes(file)} == {pot}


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
