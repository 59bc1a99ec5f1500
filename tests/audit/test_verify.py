import json
import random
import subprocess
import sys
from contextlib import closing

import pytest

from guard.cli import _audit_run
from guard.store import SqlStore
from tests.audit.logs import as_text, rechain, rehash


def faults(result):
    assert result.exit_code == 1, result.output
    lines = result.output.splitlines()
    return [line.removeprefix("fault: ") for line in lines if line.startswith("fault: ")]


def test_a_store_and_its_export_verify_alike(audit, busy):
    from_store = audit("verify", "--proofs", "--store", busy.store)
    assert from_store.exit_code == 0, from_store.output
    assert f"{len(busy.records)} records in an unbroken chain" in from_store.stdout
    assert busy.records[-1]["hash"] in from_store.stdout
    assert audit("verify", "--proofs", busy.file).stdout == from_store.stdout


def test_verify_loads_no_solver(busy):
    program = (
        "import sys; sys.modules['clingo'] = sys.modules['guard.solver'] = None\n"
        "from guard.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "audit", "verify", "--proofs", busy.file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "proofs checked" in done.stdout


@pytest.mark.parametrize("command", ["verify", "replay", "list", "export"])
def test_an_edited_record_is_named(audit, records, command):
    records[4]["case"]["call"]["arguments"]["amount"] = 3
    [fault] = faults(audit(command, "-", input=records))
    assert fault.startswith(f"seq 5, line 5, decision {records[4]['decision_id']}: edited")


def test_an_edit_with_a_new_hash_is_caught_by_the_next_record(audit, records):
    records[4]["answer"]["decision"] = "allow"
    rehash(records[4])
    [fault] = faults(audit("verify", "-", input=records))
    assert fault.startswith(f"seq 5, line 5, decision {records[4]['decision_id']}: edited")


def test_an_edited_seq_is_one_fault(audit, records):
    records[3]["seq"] = 900
    [fault] = faults(audit("verify", "-", input=records))
    assert "line 4" in fault


@pytest.mark.parametrize(
    ("order", "place", "kind"),
    [
        ([1, 2, 3, 5, 6], "seq 4:", "missing"),
        ([1, 2, 6], "seq 3 to 5:", "missing"),
        ([1, 2, 4, 3, 5, 6], "seq 3, line 4, decision", "out of order"),
        ([1, 2, 4, 5, 6, 3], "seq 3, line 6, decision", "out of order"),
        ([1, 2, 3, 4, 4, 5, 6], "seq 4, line 5, decision", "duplicated"),
    ],
)
def test_records_out_of_place_are_named(audit, records, order, place, kind):
    [fault] = faults(audit("verify", "-", input=[records[seq - 1] for seq in order]))
    assert fault.startswith(place)
    assert f": {kind}: " in fault


def test_a_torn_last_line(audit, records):
    [fault] = faults(audit("verify", "-", input=as_text(records)[:-200]))
    assert fault.startswith("line 6, after seq 5: torn")


def test_a_duplicate_key_is_refused_though_the_hash_would_match(audit, records):
    text = as_text(records).replace('"decision":"deny"', '"decision":"allow","decision":"deny"')
    [fault] = faults(audit("verify", "-", input=text))
    assert "'decision' appears twice" in fault


def test_a_file_saved_another_way_verifies(audit, records):
    lines = [json.dumps(dict(reversed(each.items())), indent=None) for each in records]
    text = "\ufeff" + "\r\n\r\n".join(lines).replace('"amount": 300', '"amount": 3.00e2')
    assert audit("verify", "-", input=text.encode()).exit_code == 0
    assert audit("replay", "-", input=text.encode()).exit_code == 0


def test_a_policy_must_match_its_digest(audit, records):
    digest = records[0]["digest"]
    records[0]["content"]["text"] += "# changed"
    rehash(records[0])
    records[1]["prev"] = records[0]["hash"]
    rehash(records[1])
    assert records[0]["digest"] == digest
    [fault] = faults(audit("verify", "-", input=records[:2]))
    assert fault == "seq 1, line 1: edited: the policy record has another digest"


def test_a_decision_needs_its_policy(audit, records):
    [fault] = faults(audit("replay", "-", input=rechain(records[1:])))
    assert "missing: no sound record before it holds its policy" in fault


def test_a_newer_record_is_refused(audit, records):
    records[5]["v"] = 3
    [fault] = faults(audit("verify", "-", input=rechain(records)))
    assert "version 3" in fault
    assert "upgrade" in fault


def test_a_forged_proof_passes_the_chain_but_not_the_checker(audit, records):
    records[4]["proof"], records[4]["answer"] = records[3]["proof"], records[3]["answer"]
    assert audit("verify", "-", input=rechain(records)).exit_code == 0
    for fault in faults(audit("verify", "--proofs", "-", input=records)):
        assert f"decision {records[4]['decision_id']}: unsound proof" in fault


@pytest.mark.parametrize("command", ["verify", "replay"])
def test_an_empty_log_does_not_pass(audit, command):
    assert faults(audit(command, "-", input="\n")) == [
        "the log: empty: it holds no record, so nothing was checked"
    ]


@pytest.mark.parametrize(
    "line",
    [b"[]", b"{}", b"\xff\xfe", b"[" * 100_000, b'{"v":1e999999999}', b'{"v":"\\ud800"}', b"NaN"],
    ids=lambda line: repr(line[:20]),
)
def test_a_malformed_line_hides_nothing_after_it(audit, records, line):
    text = as_text(records[:3]).encode() + line + b"\n" + as_text(records[3:]).encode()
    [fault] = faults(audit("verify", "-", input=text))
    assert fault.startswith("line 4, after seq 3: malformed")


def places(value):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize(
    "command",
    ["verify --proofs", "replay", "list", "export --format ocsf", "show 3", "show 3 --format html"],
)
def test_no_forged_field_gives_a_traceback(audit, records, command):
    rng = random.Random(command)
    text = as_text(records[:3])
    statuses = set()
    for _ in range(25):
        forged = list(map(json.loads, text.splitlines()))
        holder, key = rng.choice(list(places(forged[2])))
        holder[key] = rng.choice([None, -1, True, "", "\x00", [], [[7]], {}, {"id": 1}, 10**30])
        rehash(forged[2])
        statuses.add(audit(*command.split(), "-", input=forged).exit_code)
    assert statuses - {0}
    assert statuses <= {0, 1, 2}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("UPDATE audit SET body = replace(body, 'deny', 'allow') WHERE seq = 6", "seq 6, decision"),
        ("UPDATE audit SET body = '{' WHERE seq = 6", "seq 6, decision"),
        ("UPDATE audit SET decision_id = NULL WHERE seq = 6", "seq 6, decision"),
        ("DELETE FROM audit WHERE seq = 6", "seq 6: missing"),
        ("UPDATE audit SET seq = 9 WHERE seq = 7", "seq 7, decision"),
        (
            "CREATE TABLE t AS SELECT * FROM audit WHERE seq = 6; UPDATE t SET seq = 0;"
            " INSERT INTO audit SELECT * FROM t",
            "seq 6",
        ),
    ],
)
def test_a_change_in_the_database_is_named(audit, pay, tmp_path, change, named):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    pay(store, 1, 200, 3)
    with closing(SqlStore(store)) as opened, opened.locked() as transaction:
        for statement in change.split(";"):
            transaction.run(statement)
    [fault] = faults(audit("verify", "--store", store))
    assert fault.startswith(named)


def test_pages_of_a_store_join_up(audit, pay, store, monkeypatch):
    monkeypatch.setattr("guard.store.audit_table._PAGE", 2)
    monkeypatch.setattr("guard.store.audit_table._SEARCHED", 1)
    for decision in pay(store, 1, 2, 3, 4):
        assert decision.decision_id in audit("show", decision.decision_id, "--store", store).stdout
    assert "7 records in an unbroken chain" in audit("verify", "--store", store).stdout


def test_progress_goes_to_stderr(audit, busy, monkeypatch):
    monkeypatch.setattr(_audit_run, "_PROGRESS_SECONDS", 0)
    result = audit("verify", "--store", busy.store)
    assert result.stderr.startswith("1 record read (1%)")
    assert "%)" not in result.stdout


def test_faults_past_a_hundred_are_counted(audit):
    result = audit("verify", "-", input="x\n" * 150)
    assert len(faults(result)) == 100
    assert "150 faults" in result.stdout


def test_the_log_must_be_named_once_and_exist(audit, busy, tmp_path):
    for arguments, said in [
        ([], "name one log"),
        ([busy.file, "--store", busy.store], "name one log"),
        (["--store", f"sqlite:///{tmp_path}/typo.db"], "there is no store"),
        ([busy.file.with_name("guard.db")], "--store sqlite:///"),
    ]:
        result = audit("verify", *arguments)
        assert (result.exit_code, said in result.stderr) == (2, True)
    assert not (tmp_path / "typo.db").exists()
