"""Each release's folder must pass for ever. If one fails, fix the code and not the folder."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from guard import Guard, SealError, Session
from tests.compatibility.freeze import THEN, guard
from tests.compatibility.surface import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.txt"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def names(release):
    return json.loads((release / "names.json").read_text())


@pytest.fixture
def restored(release, store):
    dump = (release / "store.sql").read_text("utf-8")
    if store.startswith("sqlite"):
        path = store.removeprefix("sqlite:///").partition("?")[0]
        with closing(sqlite3.connect(path)) as database:
            database.executescript(dump)
    else:
        import psycopg

        with psycopg.connect(store, autocommit=True) as database:
            database.execute(dump)
    return store


def test_there_is_a_release():
    assert RELEASES


def test_every_promised_name_is_still_there(release):
    promised = (release / "surface.txt").read_text("utf-8").splitlines()
    assert sorted({*promised} - surface()) == []


def test_the_pinned_hashes_hold(release, tmp_path):
    assert (release / "cases.yaml").read_text("utf-8").count("hash") == 5
    # One case has "zoë" granted by a claim about "Zoë", and needs the changelog's upgrade step.
    upgrade = "claims: {manages: {case_sensitive: false}}\n"
    (tmp_path / "policy.yaml").write_text(upgrade + (release / "policy.yaml").read_text("utf-8"))
    assert "5 passed" in guard("test", shutil.copy(release / "cases.yaml", tmp_path))


def test_without_the_upgrade_step_only_the_respelt_grant_changes(release):
    command = [sys.executable, "-m", "guard", "test", release]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    assert "4 passed" in printed
    assert "only with its arguments in another case" in printed


def test_the_export_verifies_and_replays(release, names):
    signed = "--key", names["key"], "--checkpoint", release / "checkpoint.jsonl"
    assert "OK: signed" in guard("audit", "verify", release / "export.jsonl", "--proofs", *signed)
    assert "6 decisions reproduced" in guard("audit", "replay", release / "export.jsonl")


def test_the_store_opens_whole(release, names, restored):
    with Guard.from_file(release / "policy.yaml", store=restored, clock=lambda: THEN) as gate:
        session = Session(gate, "open")

        def refund(order, amount, **more):
            return session.decide("refund", {"order": order, "amount": amount}, **more)

        assert [each["id"] for each in gate.approvals()] == [names["pending"]]
        assert session.decide("mail", {"to": "bo@example.org"}).reason == "allowed"
        assert session.decide("mail", {"to": "eve@example.org"}).reason == "forbidden"
        assert refund(" a", 1).reason == "forbidden"
        assert refund("D", 1, call_id="one").reason == "invalid_input"
        assert refund("B", 60).reason == "allowed"
        assert refund("D", 6).reason == "budget_exceeded"
        gate.record_result(names["started"], "failed")
        assert refund("A", 35).reason == "allowed"
        assert gate.session(seal=names["seal"]).decide("lookup").reason == "allowed"
        with pytest.raises(SealError, match="revoked"):
            gate.session(seal=names["revoked"])
    assert "unbroken chain" in guard("audit", "replay", "--store", restored)
