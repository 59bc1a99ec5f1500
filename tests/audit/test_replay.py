import subprocess
import sys

import pytest

from guard import Guard
from tests.audit.logs import CARD, as_version_1, rechain
from tests.providers.servers import verified
from worldstate_providers import CallableProvider

OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        raise SystemExit(f"replay reached out: {event}")

sys.addaudithook(refuse)
from guard.cli import main
main()
"""


def test_the_busy_log_has_what_it_should(busy):
    reasons = {name: decision.reason for name, decision in busy.made.items()}
    assert {name for name, reason in reasons.items() if reason == "allowed"} == {
        *("lookup", "trusted", "approved", "derived", "globs", "symlinks", "dry run", "own rules")
    }
    assert set(reasons.values()) == {
        *("allowed", "conflict", "seal_invalid", "forbidden", "unknown_tool", "out_of_scope"),
        *("outside_seal", "constraint_violated", "budget_exceeded", "precondition_contradicted"),
        *("gate_error", "cancelled", "invalid_input", "limit_reached", "evidence_unavailable"),
        *("precondition_not_verified", "approval_required"),
    }
    for decision in busy.made.values():
        record = busy.records[decision.audit["seq"] - 1]
        assert record["hash"] == decision.audit["hash"]
        assert record["body"]["answer"]["decision_hash"] == decision.decision_hash
    assert CARD not in busy.file.read_text("utf-8")


def test_a_fresh_process_reproduces_every_decision_offline(busy, tmp_path):
    command = [sys.executable, "-c", OFFLINE, "audit", "replay", "-"]
    done = subprocess.run(command, input=busy.file.read_bytes(), capture_output=True, cwd=tmp_path)
    said = done.stdout.decode()
    assert done.returncode == 0, said + done.stderr.decode()
    decisions = sum(record["kind"] == "decision" for record in busy.records)
    assert f"OK: {decisions} decisions reproduced." in said
    assert "5 decisions used recorded measurements in place of redacted arguments" in said
    assert "2 decisions used the recorded verdict of a host's constraint" in said
    assert "1 decision recorded a failure of the gate" in said
    assert "differ" not in said


def test_a_store_replays(audit, pay, store):
    pay(store, 1, 200)
    assert "OK: 2 decisions reproduced." in audit("replay", "--store", store).stdout


@pytest.mark.parametrize(
    "condition",
    [
        "[key for key in args.data][0] == 'z'",
        "all(args.data[key] > 1 for key in args.data)",
        "args.data == {}",
        "args.data.z / 3 > 1",
        "trusted(args.data)",
        "started.pay()[0].args.data == 1",
        "price == 1",
    ],
)
def test_the_order_of_keys_and_spelling_of_numbers_are_not_needed(audit, tmp_path, condition):
    store, data = f"sqlite:///{tmp_path}/guard.db", {"z": 1.0, "a": 0.50}
    tools = [{"name": "pay", "action": "allow"}, {"name": "test", "preconditions": [condition]}]
    claims = [{"predicate": "price", "status": "verified", "value": data}]
    with Guard({"agents": [{"id": "*", "tools": tools}]}, store=store) as gate:
        session = gate.session(goal="Pay")
        session.decide("pay", {"data": data})
        session.decide("test", {"data": data}, claims=claims)
    result = audit("replay", "--store", store)
    assert "OK: 2 decisions reproduced." in result.stdout


def forge_answer(record):
    record["answer"].update(decision="allow", reason="allowed")


def forge_argument(record):
    record["case"]["call"]["arguments"]["amount"] = 301


def forge_values(record):
    record["proof"][0]["values"] = {"args.amount": "3"}


def forge_rule(record):
    record["proof"][-1]["rule"] = "all_clear"


def forge_words(record):
    record["proof"][0]["statement"] = "all is well"


def forge_extra_step(record):
    record["proof"].append({**record["proof"][-1], "id": 99})


def forge_case(record):
    del record["case"]["read_set"]


@pytest.mark.parametrize(
    ("forge", "said"),
    [
        (forge_answer, 'the decision: the record has "allow", and replay gives "deny"'),
        (forge_argument, "the decision hash"),
        (forge_values, "`values` of proof step 1"),
        (forge_rule, "`rule` of proof step"),
        (forge_words, "`statement` of proof step 1"),
        (forge_extra_step, "the number of proof steps"),
        (forge_case, "can't be replayed: it lacks 'read_set'"),
    ],
)
def test_a_forgery_in_a_sound_chain_is_named(audit, records, forge, said):
    forge(records[4])
    result = audit("replay", "-", input=rechain(records))
    assert result.exit_code == 1
    fault, _ = result.stdout.splitlines()
    assert f"seq 5, line 5, decision {records[4]['decision_id']}" in fault
    assert said in fault


def test_a_measurement_is_taken_on_trust_only_where_the_policy_redacts(audit, tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db"
    entry = "{name: pay, action: allow, preconditions: [args.amount <= 100], redact: [amount]}"
    with Guard(f"agents: [{{id: '*', tools: [{entry}]}}]", store=store) as gate:
        gate.decide("pay", {"amount": 5})
    records = as_version_1(store)
    records[0]["content"]["text"] = records[0]["content"]["text"].replace(", redact: [amount]", "")
    policy_version = Guard(records[0]["content"]["text"]).decide("pay").policy_version
    records[2]["answer"]["policy_version"] = policy_version
    result = audit("replay", "-", input=rechain(records))
    assert result.exit_code == 1
    assert "the policy redacts nothing of this tool" in result.stdout


def test_after_an_upgrade_only_wording_may_differ(audit, records):
    records[1]["content"]["deciding"]["outcome.lp"] += "% as it was last year\n"
    forge_words(records[4])
    result = audit("replay", "-", input=rechain(records))
    assert result.exit_code == 0, result.output
    assert "4 decisions used rule programs that differ from the installed ones" in result.stdout
    assert "1 decision differed only in wording" in result.stdout
    forge_values(records[4])
    assert audit("replay", "-", input=rechain(records)).exit_code == 1


@pytest.mark.parametrize(
    ("added", "said"),
    [(":- call.", "no answer"), ('#include "other.lp".', "would run code or read a file")],
)
def test_it_is_the_recorded_programs_that_run(audit, records, added, said):
    records[1]["content"]["deciding"]["outcome.lp"] += added
    result = audit("replay", "-", input=rechain(records))
    assert result.exit_code == 1
    assert result.stdout.count(said) == 4


DERIVED = """
claims: {flagged: {}, listed: {}, holds: {}}
world_state: {claims: [STANDING]}
rules:
  - {rule_id: one, premises: ["flagged(A)"], conclusion: "risky(A)"}
  - {rule_id: two, premises: ["holds(A, B)", "listed(B)"], conclusion: "risky(A)"}
agents:
  - id: "*"
    tools: [{name: pay, action: allow, forbid_if: [risky(user)], redact: [card]}]
"""
EXPIRED = "{predicate: flagged, arguments: [ann], status: verified, expires_at: 2020-01-01T00:00Z}"


@pytest.mark.parametrize(
    ("standing", "routed", "answer", "sent"),
    [
        ("", ["flagged"], [], []),
        ("", ["flagged"], [verified("flagged", "ann", polarity="-")], []),
        ("", ["flagged"], [], [verified("flagged", "ann", polarity="-", source=CARD)]),
        (EXPIRED, [], [], [verified("flagged", "ann", polarity="-")]),
        ("", ["listed"], [], [verified("holds", "ann", CARD)]),
    ],
)
def test_evidence_that_kept_a_rule_from_firing_is_logged(
    audit, tmp_path, standing, routed, answer, sent
):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    providers = [CallableProvider(lambda query: answer, routed)] if routed else []
    with Guard(DERIVED.replace("STANDING", standing), store=store, providers=providers) as gate:
        assert gate.decide("pay", {"card": CARD}, user="ann", claims=sent).reason == "allowed"
    assert "OK: 1 decision reproduced." in audit("replay", "--store", store).stdout
    assert "OK: 1 proof checked." in audit("verify", "--proofs", "--store", store).stdout
    assert CARD not in audit("export", "--store", store).stdout
