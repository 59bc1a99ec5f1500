"""`guard store prune`: what stays, and how an archive and the live log check out."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from guard import Guard, PolicyError, SealError, issue_seal
from guard.audit.archive import prune
from guard.store import SqlStore, upkeep
from tests.compatibility.freeze import THEN
from tests.sessions.support import KEY, policy
from tests.store.test_backups import BUY, RELEASE, buy, guard

NOTE = {"name": "note", "returns": {"labels": ["web"]}}
MAIL = {"name": "mail", "forbid_if": ['session.saw("web")']}
TOTAL = {"name": "total", "preconditions": ["sum(c.result.n for c in done.buy()) == 5"]}
KEYS = {"budgets": {"spent": {"limit": 10}}, "seal_keys": [KEY.public_key]}
POLICY = policy(BUY, NOTE, MAIL, TOTAL, "other", **KEYS)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


def pruned(store, file, before="now", status=0):
    words = "--store", store, "--before", before, "--archive", file
    return guard("store", "prune", *words, status=status)


def joined(folder, store, *archives):
    live = guard("audit", "export", "--store", store)
    text = "".join([*(each.read_text("utf-8") for each in archives), live])
    (file := folder / "joined.jsonl").write_text(text, "utf-8")
    return file


def sign(store, folder):
    if not (key := folder / "audit.pem").exists():
        KEY.save(key)
    with (kept := folder / "kept.jsonl").open("a") as file:
        file.write(guard("audit", "checkpoint", "--store", store, "--key", key))
    return "--key", KEY.public_key, "--checkpoint", kept


def test_every_limit_and_prohibition_still_holds(store, tmp_path):
    with Guard(POLICY, store=store) as gate:
        gate.revoke_seal(revoked := issue_seal(KEY, goal="Buy"))
        session = gate.session()
        gate.record_result(session.decide("note").decision_id, "failed")
        gate.record_result(buy(gate, 1).decision_id, "succeeded", {"n": 5})
        gate.record_result(buy(gate, 3).decision_id, "failed")
        retried = gate.decide("other", call_id="again")
        gate.record_result(retried.decision_id, "failed")
        gate.record_result(gate.decide("other", {"to": "bo"}).decision_id, "succeeded")
        still_open = buy(gate, 2)
        assert "Removed 1 call that" in pruned(store, tmp_path / "a.jsonl")

        assert [buy(gate, id, 1).reason for id in (1, 2)] == ["forbidden", "forbidden"]
        assert buy(gate, 3).reason == "budget_exceeded"
        assert session.decide("mail").reason == "forbidden"
        with pytest.raises(SealError, match="revoked"):
            gate.session(seal=revoked)
        gate.record_result(still_open.decision_id, "failed")
        assert [gate.decide("total").reason, buy(gate, 3, 6).reason] == ["allowed", "allowed"]
    later = policy(BUY, {"name": "other", "forbid_if": ["done.other(to=args.to)"]}, **KEYS)
    with Guard(later, store=store) as gate:
        assert gate.decide("other", {"to": "bo"}).reason == "forbidden"
    whole = joined(tmp_path, store, tmp_path / "a.jsonl")
    assert "13 decisions reproduced" in (said := guard("audit", "replay", whole))
    assert "unchecked" not in said
    for command in (["replay"], ["verify", "--proofs"]):
        assert "1 decision went unchecked" in guard("audit", *command, "--store", store)


def test_archives_and_the_live_log_verify_as_one(store, tmp_path):
    archives = [tmp_path / f"{number}.jsonl" for number in range(3)]
    with Guard(POLICY, store=store) as gate:
        for archive in archives:
            gate.decide("other", {"secretless": archive.name}, user="ann")
            last, cut = gate.decide("mail").audit, datetime.now(UTC).isoformat()
            gate.decide("unknown")
            held = sign(store, tmp_path)
            assert f"to {last['seq']} into" in pruned(store, archive, cut)
            assert archive.name not in guard("audit", "export", "--store", store)
        held = sign(store, tmp_path)
    assert "3 decisions" not in guard("audit", "replay", archives[0])
    said = guard("audit", "verify", joined(tmp_path, store, *archives), *held, "--strict")
    assert "starts after" not in said
    assert "9 decisions reproduced" in guard("audit", "replay", tmp_path / "joined.jsonl")
    assert "starts after" in guard("audit", "verify", joined(tmp_path, store, *archives[1:]), *held)
    said = guard("audit", "verify", "--store", store, "--proofs", *held, "--strict")
    assert f"starts after seq {last['seq']}; the archive before it ends in {last['hash']}" in said
    assert f"log        seq {last['seq'] + 1} to" in guard("store", "status", "--store", store)
    assert "fault" not in guard("audit", "list", "--store", store, "--limit", 5)
    gap = joined(tmp_path, store, archives[0], archives[2])
    assert "missing" in guard("audit", "verify", gap, status=1)


@pytest.mark.parametrize("part", ["archive", "live"])
def test_no_other_record_can_go_missing(url, tmp_path, part):
    with Guard(POLICY, store=url) as gate:
        made = [gate.decide("other") for _ in range(2)]
        cut = datetime.now(UTC).isoformat()
        made += [gate.decide("other") for _ in range(2)]
    pruned(url, archive := tmp_path / "a.jsonl", cut)
    file = joined(tmp_path, url, *[archive] * (part == "archive"))
    gone = made[0 if part == "archive" else 2].decision_id
    file.write_text("".join(each for each in file.read_text().splitlines(True) if gone not in each))
    assert ": missing: " in guard("audit", "verify", file, status=1)


def test_what_was_signed_cannot_be_called_archived(url, tmp_path):
    with Guard(POLICY, store=url) as gate:
        gate.decide("other")
        held = sign(url, tmp_path)
        with closing(SqlStore(url)) as store, store.locked() as sql:
            sql.run("DELETE FROM audit WHERE seq > 3")
        gate.decide("other", {"instead": 1})
        pruned(url, tmp_path / "a.jsonl")
        assert "rewritten" in guard("audit", "verify", "--store", url, *held, status=1)
        pruned(url, tmp_path / "b.jsonl")
        assert "its record is archived" in guard("audit", "verify", "--store", url, *held, status=1)
    signing = "--store", url, "--key", tmp_path / "audit.pem", *held[2:]
    assert "missing" in guard("audit", "checkpoint", *signing, status=1)


def test_a_signed_log_is_archived_only_as_far_as_it_is_signed(url, tmp_path):
    with Guard(POLICY, store=url) as gate:
        signed = gate.decide("other").audit["seq"]
        held = sign(url, tmp_path)
        gate.decide("other")
    said = pruned(url, tmp_path / "a.jsonl")
    assert f"seq 1 to {signed} into" in said
    assert "run `guard audit checkpoint` first" in said
    guard("audit", "verify", tmp_path / "a.jsonl", *held, "--strict")
    guard("audit", "verify", "--store", url, *held)


def test_a_damaged_log_or_a_file_in_the_way_removes_nothing(url, tmp_path):
    with Guard(POLICY, store=url) as gate:
        gate.decide("other", {"n": 1})
    (taken := tmp_path / "taken").write_text("mine")
    assert "already exists" in pruned(url, taken, status=2)
    assert "No record is due" in pruned(url, tmp_path / "a.jsonl", "2020-01-01")
    with closing(SqlStore(url)) as store:
        with store.locked() as sql:
            sql.run("UPDATE audit SET body = replace(body, ?, ?)", '"n":1', '"n":2')
        assert "the log is damaged" in pruned(url, tmp_path / "a.jsonl", status=2)
        assert len(store.read("SELECT seq FROM audit")) == 4
    assert (taken.read_text(), [*tmp_path.glob("a.jsonl*")]) == ("mine", [])


@pytest.mark.parametrize("step", ["records archived", "records removed"])
def test_a_prune_that_is_stopped_loses_nothing_and_can_go_on(store, tmp_path, monkeypatch, step):
    def stop(what, more):
        if what == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(upkeep, "_PAGE", 5)
    with Guard(POLICY, store=store) as gate:
        made = [gate.decide("other").decision_id for _ in range(6)]
    with closing(SqlStore(store)) as opened:
        with pytest.raises(KeyboardInterrupt):
            prune(opened, datetime.now(UTC), tmp_path / "a.jsonl", stop)
        guard("audit", "verify", "--store", store)
        pruned(store, tmp_path / "b.jsonl")
        assert not any(id in str(opened.read("SELECT body FROM audit")) for id in made)
    archives = sorted(tmp_path.glob("?.jsonl"))
    assert "6 decisions reproduced" in guard("audit", "replay", joined(tmp_path, store, *archives))


def old_store(folder, script=""):
    with closing(sqlite3.connect(folder / "old.db")) as database:
        database.executescript((RELEASE / "store.sql").read_text("utf-8") + script)
    return f"sqlite:///{folder}/old.db"


def test_a_log_of_both_versions_is_one_log(tmp_path):
    url, names = old_store(tmp_path), json.loads((RELEASE / "names.json").read_text())
    assert "older release" in pruned(url, tmp_path / "a.jsonl", status=2)
    rules = policy(
        "refund", {"name": "sum", "preconditions": ["started.refund()[0].args.amount == 30"]}
    )
    with Guard(rules, store=url, clock=lambda: THEN) as gate:
        assert gate.decide("sum").reason == "allowed"
    held = "--key", names["key"], "--checkpoint", RELEASE / "checkpoint.jsonl"
    for archives in ([], [tmp_path / "a.jsonl"]):
        assert all("Moved" in pruned(url, each) for each in archives)
        whole = joined(tmp_path, url, *archives)
        assert "7 proofs checked" in guard("audit", "verify", whole, "--proofs", *held)
        assert "7 decisions reproduced" in guard("audit", "replay", whole)
        for form in ("ocsf", "flat"):
            guard("audit", "export", whole, "--format", form)
    # Only the archived records said which budget the old spends were from.
    renamed = (RELEASE / "policy.yaml").read_text("utf-8").replace("refunds:", "paid:")
    with pytest.raises(PolicyError, match="refunds"):
        Guard(renamed, store=url, clock=lambda: THEN)


def test_calls_from_before_a_new_log_of_release_0_1_0_replay(tmp_path):
    url = old_store(tmp_path, "DELETE FROM audit; DELETE FROM artifacts;")
    rules = policy(
        "refund", {"name": "sum", "preconditions": ["started.refund()[0].args.amount == 30"]}
    )
    with Guard(rules, store=url, clock=lambda: THEN) as gate:
        assert [gate.decide("sum").reason for _ in "ab"] == ["allowed", "allowed"]
    assert "2 decisions reproduced" in guard("audit", "replay", "--store", url)
