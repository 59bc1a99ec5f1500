"""`guard audit cases`."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, SigningKey, issue_seal
from guard.cli import main
from tests.audit.logs import MARKUP, as_version_1
from tests.providers.servers import verified
from worldstate_providers import sign_claims

KEY = SigningKey.generate()
POLICY = f"""
seal_keys: ["{KEY.public_key}"]
claims:
  order: {{}}
  cleared: {{keys: ["{KEY.public_key}"]}}
budgets:
  refunds: {{limit: 1000, per: [user], window: 24h}}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        preconditions: [args.amount <= order(args.order).total]
        ask_if: [args.amount > 500]
        approvers: [manager]
        spend: {{refunds: args.amount}}
      - {{name: lookup, action: allow, returns: {{labels: [private], trusted: [$.email]}}}}
      - name: mail
        action: allow
        forbid_if: ['session.saw("private") and not trusted(args.to)']
      - {{name: ping, action: allow, preconditions: ['len(started.ping(id=args.id)) < 2']}}
      - {{name: ship, action: allow, preconditions: ['done.lookup(name=args.name)[-1].result.ok']}}
      - {{name: wire, action: allow, preconditions: [cleared(user)]}}
      - {{name: charge, action: allow, preconditions: [len(args.card) == 4], redact: [card]}}
      - {{name: note, action: allow}}
"""
STORE = "sqlite:///guard.db?synchronous=normal"


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(POLICY)
    with Guard.from_file("policy.yaml", store=STORE) as gate:
        yield gate


def run_test():
    return CliRunner().invoke(main, ["test", "recorded.cases.yaml"], catch_exceptions=False)


@pytest.fixture
def cases(audit):
    """Checks that the file passes as it is, and gives what was said and written."""

    def make(*words, **more):
        Path("recorded.cases.yaml").unlink(missing_ok=True)
        result = audit("cases", *(words if "-" in words else ("--store", STORE, *words)), **more)
        assert result.exit_code == 0, result.output
        assert (tested := run_test()).exit_code == 0, tested.output
        return result.output, Path("recorded.cases.yaml").read_text("utf-8")

    return make


def refund(gate, amount, user="ann", **more):
    claims = [verified("order", "A", value={"total": 900, "note": "x"})]
    return gate.decide("refund", {"order": "A", "amount": amount}, user=user, claims=claims, **more)


def a_day(gate):
    made = [first := refund(gate, Decimal("300.5"), call_id="c")]
    made += refund(gate, Decimal("300.5"), call_id="c"), refund(gate, 901), refund(gate, 7, "bob")
    assert gate.revalidate(first.decision_id).valid
    gate.record_result(refund(gate, 400).decision_id, "failed")
    gate.approve(refund(gate, 600).approval_id, "max", ["manager"])
    made += refund(gate, 600), refund(gate, 100), refund(gate, 1, dry_run=True)
    made.append(refund(gate, 500, now=datetime.now(UTC) + timedelta(days=2)))
    for _ in range(2):
        with gate.session(user="cy", goal="Hello", session="s") as session:
            found = session.decide("lookup", {"name": "Bo"})
            gate.record_result(
                found.decision_id, "succeeded", {"email": "bo@x.example", "ok": True}
            )
            made += (session.decide("mail", {"to": f"{e}@x.example"}) for e in ("bo", "al"))
            session.add_to_goal("Tell al@x.example")
            made.append(session.decide("mail", {"to": "al@x.example"}))
    made += (gate.decide("ship", {"name": name}) for name in ("Bo", "Cy"))
    made += (gate.decide("ping", {"id": id}) for id in (1, 2, 1, 1))
    made.append(
        gate.decide(
            "wire", user="di", signed_claims=[sign_claims(KEY, [verified("cleared", "di")])]
        )
    )
    sealed = gate.session(agent_id="a", seal=(seal := issue_seal(KEY, goal="Go", tools=["note"])))
    made += sealed.decide("note"), sealed.decide("lookup")
    gate.revoke_seal(seal)
    made.append(sealed.decide("note"))
    wet = {"tool": "note", "preconditions": [{"predicate": "wet"}]}
    made += gate.verify_action(wet, {"claims": [verified("wet")]}), gate.verify_action(wet, {})
    made.append(gate.decide("note", cancelled=True))
    odd = {MARKUP: ["null", "1", "a: b", "#", "\U000e0041\uffff\x85😀 ", 10**30, {"<<": {}}]}
    return [*made, gate.decide("note", odd)]


def test_every_decision_becomes_a_case_together_and_alone(gate, cases):
    made = a_day(gate)
    said, text = cases()
    assert re.fullmatch(r"recorded.cases.yaml: (\d+) of \1 decisions, in \d+ cases\n", said)
    for decision in made:
        assert decision.decision_hash in text
        said, own = cases("--decision-id", decision.decision_id)
        assert "left out" not in said
        assert decision.decision_hash in own
        assert decision.checks_hash in own


def test_a_case_brings_only_the_calls_that_it_needs(gate, cases):
    refund(gate, 10, now=datetime.now(UTC) - timedelta(days=2))
    refund(gate, 500), refund(gate, 9, "bob"), refund(gate, 500)
    _, text = cases("--decision-id", refund(gate, 1).decision_id)
    assert re.findall(r"amount: (\d+)", text) == ["500", "500", "1"]
    assert text.count(" hash:") == 1


def test_the_cases_notice_a_check_that_is_removed(gate, cases):
    refund(gate, 1)
    cases()
    Path("policy.yaml").write_text(POLICY.replace("ask_if: [args.amount > 500]", "ask_if: []"))
    assert "no longer applies" in run_test().output


def test_what_cannot_be_a_case_is_named(gate, cases):
    secret, unread = gate.decide("charge", {"card": "1234"}), gate.ask("{")
    changed, _ = refund(gate, 450), gate.decide("note")
    Path("policy.yaml").write_text(POLICY.replace("> 500", "> 400"))
    said, _ = cases()
    assert re.search(f"{secret.decision_id}: .*redacted", said)
    assert re.search(f"{unread.decision_id}: .*malformed", said)
    assert re.search(f"{changed.decision_id}: it was allowed, but .* step_up", said)
    assert "1 of 4 decisions" in said


def test_erased_calls_are_named(gate, audit, cases):
    gone, _ = refund(gate, 1), refund(gate, 1, "bob")
    assert audit("erase", "--store", STORE, "--user", "ann", "--yes").exit_code == 0
    assert re.search(f"{gone.decision_id}: .*erased", cases()[0])


def test_version_1(gate, cases):
    refund(gate, 500), refund(gate, 500), refund(gate, 1)
    assert "3 of 3" in cases("-", input=as_version_1(STORE))[0]


def test_no_file_is_overwritten_or_left_empty(gate, audit):
    gate.decide("note")
    assert "no decision matches" in audit("cases", "--store", STORE, "--user", "zoe").output
    assert not list(Path().glob("recorded*"))
    assert audit("cases", "--store", STORE, "-o", "policy.yaml").exit_code == 2
    assert Path("policy.yaml").read_text() == POLICY
