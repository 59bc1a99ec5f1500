"""The parts of a record, what a reader makes of them, and the limit that both sides share."""

import json
import random
from decimal import Decimal

import pytest

from guard import Guard, Limits
from guard.store import chain
from tests.audit.logs import MARKUP, as_text, rechain, rehash, whole_records
from tests.audit.test_verify import faults, places
from tests.sessions.support import policy, verified
from worldstate_providers.exact import reload

COMMANDS = [("replay",), ("verify", "--proofs")]
TOTAL = "sum(c.args.n + c.result.fee for c in done.pay()) < 1000000"
LISTING = policy("pay", {"name": "total", "preconditions": [TOTAL]})


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


def test_the_reader_words_each_proof_as_the_gate_did(busy):
    records = whole_records(busy.store)
    for name, decision in busy.made.items():
        record = records[decision.audit["seq"] - 1]
        proof, answer = [step.to_dict() for step in decision.proof], decision.to_dict()
        answer["decision"] = decision.decision.replace("accept", "allow")
        if name == "host's constraint":  # The reader has only the record's word for it.
            assert proof[0] | {"source": "recorded"} == record["proof"][0]
            proof[0] = record["proof"][0]
        assert record["proof"] == proof, name
        assert record["case"]["read_set"] == decision.read_set, name
        assert record["answer"] == {key: answer[key] for key in record["answer"]}, name
        assert "checks_hash" in record["answer"]


def test_no_ledger_or_outline_holds_what_a_caller_wrote(busy):
    public = [
        [each["ledger"], each["body"]["content"] if each["kind"] == "outline" else None]
        for each in busy.records
    ]
    text = as_text(public)
    for word in ('"ann"', '"max"', '"s1"', "example", "tx-9", "shop", "refund", '"rain"', "script"):
        assert word in as_text(busy.records)
        assert word not in text
    assert all(each["ledger"].keys() <= chain.LEDGER_FIELDS for each in busy.records)
    assert len({each["body"]["salt"] for each in busy.records}) == len(busy.records)


def test_an_outline_is_logged_once_for_each_shape(audit, export, pay, store):
    pay(store, 1, 2, 300)
    pay(store, 3, 400)
    kinds = [each["kind"] for each in export(store)]
    assert [kinds.count(each) for each in (*chain.ARTIFACT_KINDS, "decision")] == [1, 1, 2, 5]


@pytest.mark.parametrize("withheld", [["body"], ["ledger", "body"]])
def test_the_chain_holds_without_a_part_and_says_that_it_is_gone(audit, parts, withheld):
    parts[6] |= {name: chain.digest_of(parts[6][name]) for name in withheld}
    for command in ("verify --proofs", "replay", "list", "export --format ocsf"):
        [fault] = faults(audit(*command.split(), "-", input=parts))
        assert fault.startswith("seq 7, line 7")
        assert f"withheld: only the digest of its {' and '.join(withheld)}" in fault
    parts[6]["body"] = "0" * 64
    assert ": edited: " in faults(audit("verify", "-", input=parts))[0]


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["body"]["case"]["call"]["arguments"].update(amount=3),
        lambda record: record["ledger"].update(decision="allow"),
        lambda record: record["body"].update(salt=""),
        lambda record: record.update(kind="receipt"),
        lambda record: record.update(note="unhashed"),
    ],
)
def test_the_hash_covers_every_part(audit, parts, edit):
    edit(parts[6])
    [fault] = faults(audit("verify", "-", input=parts))
    assert fault.startswith(f"seq 7, line 7, decision {parts[6]['ledger']['decision_id']}: edited")


def test_a_body_cannot_speak_for_the_ledger(audit, parts):
    parts[7]["body"]["dry_run"] = True
    [fault] = faults(audit("verify", "-", input=rechain(parts)))
    assert "malformed: `dry_run` belongs in the ledger" in fault


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "forge",
    [
        lambda log: log[6]["ledger"].update(decision="allow", reason="allowed"),
        lambda log: log[6]["ledger"].update(outline=log[3]["ledger"]["outline"]),
        lambda log: log[6].update(ledger=log[3]["ledger"]),
        lambda log: log[6]["body"]["case"]["call"]["arguments"].update(amount=3),
        lambda log: log[5]["body"]["content"]["steps"].pop(),
        lambda log: log[5]["body"]["content"]["steps"][0].__setitem__(0, "truth(0,true)"),
    ],
)
def test_a_forgery_in_a_sound_chain_is_named(audit, parts, command, forge):
    forge(parts)
    assert "edited" not in audit("verify", "-", input=rechain(parts)).stdout
    assert all(each.startswith("seq 7,") for each in faults(audit(*command, "-", input=parts)))


def test_a_decision_needs_its_outline(audit, parts):
    del parts[5]
    [fault] = faults(audit("replay", "-", input=rechain(parts)))
    assert "missing: no sound record before it holds its outline" in fault


@pytest.mark.parametrize(
    "command",
    ["verify --proofs", "replay", "list", "export --format ocsf", "export --format flat", "show 4"],
)
def test_no_forged_field_gives_a_traceback(audit, parts, command):
    rng, text = random.Random(command), as_text(parts[:4])
    for _ in range(25):
        forged = list(map(json.loads, text.splitlines()))
        holder, key = rng.choice(list(places(record := forged[rng.choice([2, 3, 3])])))
        holder[key] = rng.choice([None, -1, True, "", "\x00", [], [[7]], {}, {"id": 1}, 10**30])
        rehash(record)
        assert audit(*command.split(), "-", input=forged).exit_code in (0, 1, 2)


def test_a_flat_export_has_the_fields_of_version_1(audit, busy):
    flat = audit("export", busy.file, "--format", "flat").stdout.splitlines()
    decision = busy.made["untrusted"]
    record = reload(flat[decision.audit["seq"] - 1])
    assert (record["hash"], record["answer"]["decision"]) == (decision.audit["hash"], "deny")
    assert record["proof"] == [step.to_dict() for step in decision.proof]
    assert "salt" not in record
    for log in (["--store", busy.store], [busy.file]):
        resumed = audit("export", *log, "--format", "flat", "--after", 12)
        assert resumed.stdout.splitlines() == flat[12:]
    assert "only an export in the jsonl" in audit("verify", "-", input=flat[0]).output


@pytest.mark.parametrize("argument", [1, True, "1", Decimal("1.50"), MARKUP])
def test_a_claim_is_read_back_as_it_was_sent(url, argument):
    claims = [verified("ok", argument), verified("ok", 1, source="bank", value=[{"a": [1]}])]
    with Guard(policy({"name": "t", "preconditions": ["ok(args.n)"]}), store=url) as gate:
        decision = gate.decide("t", {"n": 1 if argument in (1, "1") else argument}, claims=claims)
    logged = whole_records(url)[-1]["case"]["read_set"]
    assert chain.canonical(logged) == chain.canonical(decision.read_set)


def test_lists_replay_however_their_calls_come_and_go(audit, store):
    rng, started, made = random.Random(1), [], []
    with Guard(LISTING, store=store) as one, Guard(LISTING, store=store) as other:
        for number in range(60):
            gate = rng.choice([one, other])
            if rng.random() < 0.6 or not started:
                user = rng.choice([None, "ann"])
                started.append(gate.decide("pay", {"n": number}, user=user).decision_id)
            if rng.random() < 0.6:
                status = rng.choice(["succeeded"] * 3 + ["failed"])
                gate.record_result(started.pop(rng.randrange(len(started))), status, {"fee": 1})
            made.append(gate.decide("total", dry_run=True))
        seq = made[-1].audit["seq"]
    for command in COMMANDS:
        result = audit(*command, "--store", store)
        assert result.exit_code == 0, result.output
    for log, text in (["--store", store], None), (["-"], audit("export", "--store", store).stdout):
        shown = reload(audit("show", seq, *log, "--json", input=text).stdout)
        assert shown["proof"] == [step.to_dict() for step in made[-1].proof]


@pytest.mark.parametrize(
    ("kind", "said"),
    [("decision", "holds the call"), ("result", "holds the result"), ("listing", "the listing")],
)
def test_replay_takes_an_earlier_call_from_its_own_records(audit, export, url, kind, said):
    with Guard(LISTING, store=url) as gate:
        for number in range(5):
            paid = gate.decide("pay", {"n": number})
            gate.record_result(paid.decision_id, "succeeded", {"fee": 1})
        gate.decide("total")
    records = export(url)
    first = next(each for each in records if each["kind"] == kind)
    if kind == "decision":
        first["body"]["case"]["call"]["arguments"]["n"] = 10**7
        assert "replay gives" in faults(audit("replay", "-", input=rechain(records)))[-1]
    records.remove(first)
    for command in COMMANDS:
        found = faults(audit(*command, "-", input=rechain(records)))
        [fault] = [each for each in found if ": inconsistent: " not in each]
        assert said in fault


def nested(depth):
    return [nested(depth - 1)] if depth else '"]]]\\'


def test_a_record_that_could_not_be_read_is_not_written(audit, url, monkeypatch):
    rules = policy({"name": "pay", "spend": {"pot": "1"}}, budgets={"pot": {"limit": 3}})
    with Guard(rules, store=url, limits=Limits(request_depth=300)) as gate:
        assert gate.decide("pay", {"a": nested(240)}).reason == "allowed"
        monkeypatch.setattr(chain, "MAX_RECORD_BYTES", 100_000)
        for arguments in ({"a": "x" * 100_000}, {"a": nested(260)}):
            assert gate.decide("pay", arguments).reason == "limit_reached"
        assert gate.decide("pay", {"a": "9" * 2000, "b": 10**999}).reason == "allowed"
        assert [gate.decide("pay").reason for _ in "ab"] == ["allowed", "budget_exceeded"]
    assert "OK: 6 decisions reproduced" in audit("replay", "--store", url).stdout
