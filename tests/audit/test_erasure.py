"""`guard audit erase`: the data goes, the log still verifies, and no limit is lifted."""

import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, InvalidInputError, RefusedError, SigningKey
from guard.audit import erasure
from guard.cli import main
from guard.server.console.index import catch_up
from guard.session.erasure import Subject
from guard.store import SqlStore, chain, erasing
from guard.store.log_index import LogIndex
from tests.audit.logs import as_version_1, rechain
from tests.audit.raw import all_bytes
from worldstate_providers.exact import dumps, reload

RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0"
RECORDS = (RELEASE / "export.jsonl").read_text("utf-8").splitlines()
ANN = "annika"
HERS = [ANN, "ANNIKA", "linden", "dentist", "tx-77", "her-chat", "diagnosis"]
POLICY = """
budgets:
  pool: {limit: 100}
  own: {limit: 70, per: [user]}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        forbid_if: [started.refund(order=args.order)]
        spend: {pool: args.amount, own: args.amount}
      - {name: lookup, action: allow, returns: {trusted: [$.email]}}
      - {name: mail, action: allow, preconditions: [trusted(args.to)]}
      - {name: wire, action: ask, approvers: [manager]}
      - name: audit
        action: allow
        forbid_if: ['any(c.args.to == args.to or c.result == "x" for c in done.refund())']
      - {name: close, action: allow, preconditions: [done.refund(order=args.order)]}
      - {name: note, action: allow}
      - {name: end, action: allow, preconditions: ['all(ok(c.args.to) for c in started.note())']}
      - name: sync
        action: allow
        forbid_if: ['any(started.mail(to=c.args.to) for c in started.note())']
      - {name: post, action: allow, forbid_if: [trusted(args.text)]}
      - {name: ship, action: allow, forbid_if: ['any(c.result.late for c in done.note())']}
"""


def refund(gate, user, order, amount=1, to="nobody"):
    return gate.decide("refund", {"order": order, "amount": amount, "to": to}, user=user)


def live(gate):
    """Her data gets into every table, and into other people's records."""
    hers = gate.session(user=ANN, session="her-chat", goal="Book the dentist. " * 30)
    first = hers.decide("refund", {"order": "1", "amount": 60, "to": "12 linden lane"})
    gate.record_result(first.decision_id, "succeeded", "diagnosis", external_execution_id="tx-77")
    hers.decide("mail", {"to": "linden@example.org"})
    hers.decide("wire", {"to": "linden"})
    still_open = refund(gate, "ANNIKA", "2", to="linden")
    assert gate.decide("audit", {"to": "x"}, user="bob").decision != "deny"
    assert gate.decide("audit", {"to": "12 Linden lane"}, user="bob").decision == "deny"
    gate.approve(gate.decide("wire", {"to": "acme"}, user="bob").approval_id, ANN, ["manager"])
    assert gate.decide("wire", {"to": "acme"}, user="bob").execution_allowed
    gate.decide("note", {"about": ANN}, user="bob")
    listed = gate.decide("note", {"text": "kept"}, user="bob")
    gate.record_result(listed.decision_id, "succeeded", {"users": [ANN]})
    return still_open


def traces(audit, store, words=HERS):
    text = all_bytes(store).lower() + audit("export", "--store", store).stdout_bytes.lower()
    return [word for word in words if word.lower().encode() in text]


def erase(audit, store, *words):
    result = audit("erase", "--store", store, *(words or ("--user", ANN)), "--yes")
    assert result.exit_code == 0, result.output
    return result.stdout


def check(audit, store, *words):
    for command in (["verify", "--proofs", *words], ["replay"], ["list"], ["report"]):
        assert (result := audit(*command, "--store", store)).exit_code == 0, result.output


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("words", [("--user", " Annika"), ("--before", "now")])
def test_the_data_goes_and_the_limits_stay(audit, store, tmp_path, words):
    (key := SigningKey.generate()).save(tmp_path / "key")
    with Guard(POLICY, store=store) as gate:
        still_open = live(gate)
        with closing(LogIndex(SqlStore(store))) as index:
            catch_up(index)
        kept = tmp_path / "kept"
        kept.write_text(audit("checkpoint", "--store", store, "--key", tmp_path / "key").stdout)
        before = audit("export", "--store", store).stdout
        would = audit("erase", "--store", store, *words).stdout
        assert (traces(audit, store), audit("export", "--store", store).stdout) == (HERS, before)

        assert would.splitlines()[1:4] == erase(audit, store, *words).splitlines()[1:4]
        assert traces(audit, store) == []
        assert traces(audit, store, ["kept"]) == ["kept"] or words[0] == "--before"
        check(audit, store, "--key", key.public_key, "--checkpoint", kept)
        assert "no data" in erase(audit, store)

        assert refund(gate, "bob", "3", 40).reason == "budget_exceeded"
        assert [refund(gate, "bob", order).reason for order in "12"] == ["forbidden"] * 2
        assert gate.decide("close", {"order": "1"}).execution_allowed
        asked = gate.decide("audit", {"to": "12 linden lane"}, user="bob")
        assert (asked.decision, "erased" in asked.findings[0].message) == ("step_up", True)
        with pytest.raises(RefusedError, match="erased"):
            gate.revalidate(still_open.decision_id)
        gate.record_result(
            still_open.decision_id, "failed", "diagnosis", external_execution_id="tx-77"
        )
        assert refund(gate, "bob", "2").execution_allowed
        assert traces(audit, store, ["diagnosis", "tx-77"]) == []
        assert refund(gate, ANN, "4", 11).reason == "budget_exceeded"
    check(audit, store)


def test_a_key_that_is_added_later_doubts_the_erased_calls(audit, store):
    with Guard(POLICY, store=store) as gate:
        live(gate)
    erase(audit, store)
    later = (
        POLICY
        + """
      - {name: once, action: allow, forbid_if: [started.refund(to=args.to)]}
      - {name: exactly, action: allow, forbid_if: ['done.refund(to=exact(args.to))']}
      - {name: summed, action: allow, forbid_if: ['sum(1 for c in done.refund(to=args.to)) > 0']}
      - {name: after, action: allow, preconditions: [done.refund(to=args.to)]}
      - {name: last, action: allow, preconditions: ['done.refund(to=args.to)[-1].args.amount == 1']}
"""
    )
    with Guard(later, store=store) as gate:
        for tool in ("once", "exactly", "summed", "last"):
            assert gate.decide(tool, {"to": "12 linden lane"}).decision == "step_up", tool
        assert not gate.decide("after", {"to": "12 linden lane"}).execution_allowed
        gate.record_result(refund(gate, "bob", "9", to="new").decision_id, "succeeded")
        assert all(gate.decide(e, {"to": "new"}).execution_allowed for e in ("after", "last"))
    check(audit, store)


@pytest.mark.parametrize("was_asked", [True, False])
@pytest.mark.parametrize("erased", ["note", "lookup"])
def test_a_prohibition_on_a_returned_value_is_not_lifted(audit, store, erased, was_asked):
    with Guard(POLICY, store=store) as gate:
        session = gate.session(user="bob")
        for tool in ("note", "lookup"):
            made = session.decide(tool, {"about": ANN if tool == erased else "stock"})
            gate.record_result(made.decision_id, "succeeded", {"email": "cy@example.org"})
        if was_asked:
            assert session.decide("post", {"text": "cy@example.org"}).decision == "deny"
        erase(audit, store)
        after = session.decide("post", {"text": "cy@example.org"})
        assert after.decision == ("deny" if was_asked else "step_up")
        assert session.decide("post", {"text": "hello"}).execution_allowed
    check(audit, store)


def test_a_refusal_that_quotes_an_erased_result_goes_with_it(audit, store):
    with Guard(POLICY, store=store) as gate:
        made = gate.decide("note", user="bob")
        gate.record_result(made.decision_id, "succeeded", {"late": True, ANN: "linden"})
        assert "linden" in gate.decide("ship", user="bob").findings[0].message
    assert "Not erased" not in erase(audit, store)
    assert traces(audit, store) == []
    check(audit, store)


@pytest.mark.parametrize("by_date", [False, True])
def test_her_value_goes_from_what_others_looked_up_by_it(audit, store, by_date):
    claim = {"predicate": "ok", "arguments": ["linden"], "status": "verified"}
    with Guard(POLICY, store=store) as gate:
        gate.decide("note", {"to": "linden"}, user=ANN)
        words = ("--before", datetime.now(UTC).isoformat()) if by_date else ()
        ended = gate.decide("end", user="bob", claims=[claim])
        assert ended.execution_allowed
        assert gate.decide("sync", user="bob").execution_allowed
        assert "linden" not in audit("export", "--store", store, "--user", "bob").stdout
        erase(audit, store, *words)
        assert traces(audit, store) == []
        with pytest.raises(InvalidInputError, match="erased"):
            gate.revalidate(ended.decision_id)
    check(audit, store)


def test_nothing_becomes_trusted(audit, store):
    with Guard(POLICY, store=store) as gate:
        session = gate.session(user="bob")
        session.decide("note", {"about": ANN, "cc": "eve@evil.example"})
        erase(audit, store)
        found = session.decide("lookup")
        gate.record_result(found.decision_id, "succeeded", {"email": "eve@evil.example"})
        assert not session.decide("mail", {"to": "eve@evil.example"}).execution_allowed
    check(audit, store)


@pytest.mark.parametrize(
    "words", [*(("--user", e) for e in ("ann", "bo", "max")), ("--before", "now")]
)
def test_a_log_with_every_kind_of_record(audit, busy, tmp_path, words):
    run("store", "backup", tmp_path / "copy.db", "--store", busy.store)
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    run("store", "restore", tmp_path / "copy.db", "--store", store, "--yes")
    erase(audit, store, *words)
    names = ["ann", "bo"] if words[0] == "--before" else words[1:]
    assert traces(audit, store, [f'"{name}"' for name in names]) == []
    check(audit, store)


def test_a_date_spares_what_is_newer_and_goes_by_the_log(audit, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(POLICY, store=store) as gate:
        gate.decide("note", {"text": "linden"}, now=datetime.now(UTC) + timedelta(hours=1))
        middle = datetime.now(UTC).isoformat()
        session = gate.session(user="bob")
        session.decide("note", {"text": "kept"})
        erase(audit, store, "--before", middle)
        assert traces(audit, store, ["linden", "kept"]) == ["kept"]
        run("store", "prune", "--store", store, "--before", "now", "--archive", tmp_path / "old")
        erase(audit, store, "--before", middle)
        assert session.decide("note").execution_allowed


def test_a_name_inside_a_text_is_reported(audit, store):
    with Guard(POLICY, store=store) as gate:
        seq = gate.decide("note", {"text": "Ask Annika."}, user="bob").audit["seq"]
    assert f"1 record with the name inside a text (seq {seq})" in erase(audit, store)


@pytest.mark.parametrize("steps", range(4))
def test_a_run_that_is_cut_short_is_finished_by_the_next(audit, tmp_path, monkeypatch, steps):
    store, left = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", iter(range(3 * steps))
    with Guard(POLICY, store=store) as gate:
        live(gate)
    with monkeypatch.context() as patch:
        patch.setattr("guard.audit.erasure._PAGE", 1)
        patch.setattr(erasing, "pause", lambda: 1 / (next(left, -1) + 1))
        with pytest.raises(ZeroDivisionError):
            erase_store(store)
    check(audit, store)
    erase(audit, store)
    assert traces(audit, store) == []
    check(audit, store)


def test_gates_that_go_on_after_such_a_run_leave_a_sound_log(audit, tmp_path, monkeypatch):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(POLICY, store=store) as gate:
        live(gate)
    monkeypatch.setattr(erasure, "_replace", lambda *_: None)
    erase(audit, store)
    later = """
      - {name: wired, action: allow, forbid_if: ['any(c.args.to == "x" for c in started.wire())']}
      - {name: again, action: allow, forbid_if: [started.refund(to=args.to)]}
    """
    with Guard(POLICY + later, store=store) as gate:
        assert gate.decide("wired").execution_allowed
        assert gate.decide("again", {"to": "linden"}).decision == "step_up"
    check(audit, store)


def erase_store(store):
    with closing(SqlStore(store, create=False)) as opened:
        erasure.erase(opened, Subject(ANN, None), pytest.fail, lambda *_: None, writes=True)


def test_gates_go_on_deciding(audit, store):
    answers, is_done = [], threading.Event()

    def decide():
        while not is_done.wait(0.005):
            answers.append(gate.decide("audit", {"to": "x"}, user="bob").reason)

    with Guard(POLICY, store=store) as gate:
        live(gate)
        (thread := threading.Thread(target=decide)).start()
        try:
            erase(audit, store)
        finally:
            is_done.set()
            thread.join()
    assert answers
    assert "gate_error" not in answers
    assert traces(audit, store) == []
    check(audit, store)


@pytest.mark.parametrize("most_rebuilt", [0, 10**9])
def test_what_the_first_release_stored_is_erased(audit, tmp_path, monkeypatch, most_rebuilt):
    monkeypatch.setattr(erasing, "MOST_REBUILT_BYTES", most_rebuilt)
    store, words = f"sqlite:///{tmp_path}/old.db", ['"ann"', "long deleted"]
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((RELEASE / "store.sql").read_text("utf-8"))
    assert "start a gate" in audit("erase", "--store", store, "--user", "ann").stderr
    then = datetime.fromisoformat(reload(RECORDS[-1])["logged_at"])
    with Guard.from_file(RELEASE / "policy.yaml", store=store, clock=lambda: then) as gate:
        with closing(sqlite3.connect(tmp_path / "old.db")) as database:
            database.executescript(
                "PRAGMA secure_delete = OFF; CREATE TABLE old AS SELECT"
                " replace(hex(zeroblob(9000)), '0', 'long deleted'); DROP TABLE old"
            )
        assert traces(audit, store, words) == words
        assert ("Scraps" in erase(audit, store, "--user", "ann")) == (not most_rebuilt)
        assert traces(audit, store, words) == []
        again = gate.decide("refund", {"order": "A", "amount": 1}, agent_id="support", user="bo")
        assert again.reason == "forbidden"
    assert "Scraps" not in erase(audit, store, "--user", "ann")
    kept = RELEASE / "checkpoint.jsonl"
    check(audit, store, "--key", reload(kept.read_text())["key"], "--checkpoint", kept)


def test_copies_in_other_peoples_records_of_version_1_are_erased(audit, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(POLICY, store=store) as gate:
        live(gate)
    records = rechain([e for e in as_version_1(store) if e["kind"] not in chain.LISTED_KINDS])
    old = [(e["seq"], e.get("decision_id"), e.pop("hash"), dumps(e)) for e in records]
    with closing(sqlite3.connect(tmp_path / "guard.db")) as database, database:
        database.execute("DELETE FROM audit")
        database.executemany("INSERT INTO audit VALUES (?, ?, ?, ?, 1)", old)
    erase(audit, store)
    assert traces(audit, store) == []
    assert audit("verify", "--store", store).exit_code == 0


def test_the_other_commands_cope(audit, store, tmp_path):
    with Guard(POLICY, store=store) as gate:
        id = live(gate).decision_id
        middle = datetime.now(UTC).isoformat()
        erase(audit, store)
        assert gate.handle({"op": "shadow_draft", "draft": POLICY})["total"] > 0
    assert "erased" in audit("show", id, "--store", store).stdout
    for form in ("flat", "ocsf"):
        assert audit("export", "--store", store, "--format", form).exit_code == 0
    with closing(LogIndex(SqlStore(store))) as index:
        catch_up(index)
    run("store", "backup", tmp_path / "backup.db", "--store", store)
    backup = f"sqlite:///{tmp_path}/backup.db"
    assert traces(audit, backup) == []
    check(audit, backup)
    run("store", "prune", "--store", store, "--before", middle, "--archive", tmp_path / "archive")
    check(audit, store)
    joined = (tmp_path / "archive").read_text() + audit("export", "--store", store).stdout
    assert (result := audit("replay", "-", input=joined)).exit_code == 0, result.output


def test_a_record_that_only_claims_to_be_erased_is_a_fault(audit, export, store):
    with Guard(POLICY, store=store) as gate:
        live(gate)
    erase(audit, store)
    records = export(store)
    mark = next(each["erased"] for each in records if "erased" in each)
    bobs = next(e for e in records if e["kind"] == "decision" and "erased" not in e)
    bobs |= {"erased": mark, "body": chain.digest_of(bobs["body"])}
    assert audit("verify", "-", input=records).exit_code == 1


@pytest.mark.parametrize("words", [[], ["--user", " "], ["--user", "a", "--before", "now"]])
def test_the_subject_must_be_plain(audit, words):
    result = audit("erase", "--store", "sqlite:///none.db", *words, "--yes")
    assert (result.exit_code, "--user" in result.stderr) == (2, True)
