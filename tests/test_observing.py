"""`mode: observe`, from the answer to the audit log. The laws are in oracle/test_observation.py."""

import json
import threading
from decimal import Decimal

import pytest
import yaml
from click.testing import CliRunner

from guard import Guard, InvalidInputError, PolicyError, SigningKey, issue_seal
from guard.api.core import core_of
from guard.api.decision import outcome_of
from guard.audit.checker import check_proof
from guard.cli import main
from guard.engine.record import as_logged
from guard.integrations.mcp.caller import Caller
from worldstate_providers.example_service import EvidenceService

PAY = {"name": "pay", "action": "allow"}
BIG = {"when": "args.amount > 10", "id": "big", "mode": "observe"}
OBSERVED = {"mode": "observe"}
CASH = {"budgets": {"cash": {"limit": 10}}}


def policy(*tools, agent=(), **keys):
    return {"agents": [{"id": "clerk", "tools": list(tools), **dict(agent)}], **keys}


def verdicts(gate, tool="pay", agent_id="clerk", request=(), **arguments):
    body = {"tool": tool, "agent_id": agent_id, "arguments": arguments, **dict(request)}
    decision = gate.ask(body)
    return decision.reason, decision.observed and decision.observed.reason


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def assert_sound(store):
    run("audit", "verify", "--proofs", "--store", store)
    run("audit", "replay", "--store", store)


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db"


@pytest.mark.parametrize("level", range(4))
def test_the_innermost_mode_wins(level):
    for inner, outer in ("observe", "enforce"), ("enforce", "observe"):
        modes = [{"mode": outer}] * level + [{"mode": inner}] + [{}] * 3
        entry = PAY | modes[2] | {"forbid_if": [{"when": "true"} | modes[3]]}
        reason, _ = verdicts(Guard(policy(entry, agent=modes[1], **modes[0])))
        assert reason == ("allowed" if inner == "observe" else "forbidden")


def test_an_observed_agent_needs_no_grant_and_takes_the_default_along():
    agents = [{"id": "clerk", **OBSERVED}, {"id": "bot"}]
    agents.append({"id": "*", "tools": [{"name": "rm", "action": "deny"}]})
    gate = Guard({"default": "ask", "agents": agents})
    assert verdicts(gate) == ("allowed", "approval_required")
    assert verdicts(gate, agent_id="bot") == ("approval_required", None)
    assert verdicts(gate, "rm")[0] == "forbidden"


def test_another_spelling_escapes_nothing_that_is_enforced():
    rm = {"name": "rm", "action": "deny", "mode": "enforce"}
    gate = Guard(policy(rm, **OBSERVED))
    assert verdicts(gate, "RM") == ("forbidden", "unknown_tool")
    assert verdicts(gate, "rm", "Clerk") == ("forbidden", "unknown_agent")
    assert verdicts(gate, "ls", "stranger") == ("allowed", "unknown_agent")
    gate = Guard(policy(PAY, agent={"mode": "enforce"}, **OBSERVED))
    assert verdicts(gate, "ls", "Clerk") == ("unknown_agent", None)


def test_an_enforced_default_holds_for_an_unknown_agent():
    gate = Guard(policy(default={"deny": ["*.env"], "mode": "enforce"}, **OBSERVED))
    assert verdicts(gate, agent_id="stranger", path=".env") == ("forbidden", "unknown_agent")
    assert verdicts(gate, agent_id="stranger", path="a.md") == ("allowed", "unknown_agent")


def test_an_observed_prohibition_opens_nothing():
    rm, anything = {"name": "rm", "action": "deny"}, {"name": "*", "action": "allow"}
    assert (
        verdicts(Guard(policy(anything, rm, rm | {"name": "RM"} | OBSERVED)), "RM")[0]
        == "forbidden"
    )
    stop = {"name": "*", "action": "deny", **OBSERVED}
    assert verdicts(Guard(policy(stop))) == ("unknown_tool", "forbidden")
    assert verdicts(Guard(policy(stop, default="ask"))) == ("approval_required", "forbidden")


def test_an_observed_entry_that_could_grant_does_so_outside_its_globs():
    gate = Guard(policy({"name": "pay", "allow": ["ann"], **OBSERVED}))
    assert verdicts(gate, to="bob") == ("allowed", "out_of_scope")


def test_a_requests_own_conditions_and_the_gates_failures_are_enforced():
    gate = Guard(policy(PAY, **OBSERVED))
    assert verdicts(gate, request={"cancelled": True}) == ("cancelled", "cancelled")
    assert verdicts(gate, request={"arguments": 5}) == ("invalid_input", None)
    action = {"tool": "pay", "preconditions": ["signed_in"]}
    assert gate.verify_action(action, agent_id="clerk").decision == "ask"
    assert gate.verify_action({"tool": "rm"}, agent_id="clerk").observed.decision == "reject"


def test_nothing_observed_asks_or_adds_an_approver(sqlite):
    asking = {"name": "pay", "action": "ask", "approvers": ["cfo"], "confirm": "user", **OBSERVED}
    enforced = PAY | {"ask_if": ["args.amount > 5", BIG | {"approvers": ["cfo"]}]}
    with Guard(policy(asking, enforced), store=sqlite) as gate:
        assert verdicts(gate, amount=1) == ("allowed", "approval_required")
        assert gate.approvals() == []
        assert verdicts(gate, amount=50)[0] == "approval_required"
        (waiting,) = gate.approvals()
        assert (waiting["roles"], len(waiting["findings"])) == ([], 1)
        gate.approve(waiting["id"], "bob")
        assert verdicts(gate, amount=50) == ("allowed", "approval_required")
    assert_sound(sqlite)
    report = json.loads(run("audit", "report", "--store", sqlite, "--format", "json"))
    assert {row["rule"] for row in report["tables"]["observed"]["rows"]} == {"pay", "big"}


def test_the_report_counts_a_rule_by_what_it_alone_would_have_done(sqlite):
    entry = PAY | {"forbid_if": [BIG], "ask_if": [{"when": "true", "id": "any", **OBSERVED}]}
    with Guard(policy(entry), store=sqlite) as gate:
        verdicts(gate, amount=50)
    report = json.loads(run("audit", "report", "--store", sqlite, "--format", "json"))
    rows = report["tables"]["observed"]["rows"]
    assert {e["rule"]: (e["step_up"], e["deny"]) for e in rows} == {"big": (0, 1), "any": (1, 0)}


def test_an_enforced_request_keeps_its_observed_entrys_approvers():
    entry = PAY | OBSERVED | {"approvers": ["cfo"], "ask_if": [BIG | {"mode": "enforce"}]}
    gate = Guard(policy(entry))
    verdicts(gate, amount=50)
    assert gate.approvals()[0]["roles"] == [["cfo"]]


def test_evidence_is_fetched_and_its_loss_stops_nothing(tmp_path):
    world = tmp_path / "world.yaml"
    world.write_text("version: one\nclaims: [{predicate: frozen, status: verified}]")
    entry = PAY | {"forbid_if": [{"when": "frozen", **OBSERVED}]}
    with EvidenceService(world) as service:
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        routes = {"frozen": {"type": "http", "endpoint": service.url}}
        routed = policy(entry, evidence_routes=routes)
        with Guard(routed) as gate:
            assert verdicts(gate) == ("allowed", "forbidden")
        service.shutdown()
    with Guard(routed) as gate:
        assert verdicts(gate) == ("allowed", "evidence_unavailable")
    read = {"name": "read", "action": "allow", "forbid_if": ["frozen"]}
    standing = policy(entry, read, claims={"frozen": {}}, world_state=routes["frozen"])
    with Guard(standing) as gate:
        assert verdicts(gate) == ("allowed", "evidence_unavailable")
        assert verdicts(gate, "read") == ("evidence_unavailable", None)


def test_a_call_that_ran_past_an_observed_budget_still_spends(store):
    entry = PAY | OBSERVED | {"spend": {"cash": "args.amount"}}
    tip = {"name": "tip", "action": "allow", "spend": {"cash": 1}}
    with Guard(policy(entry, tip, **CASH), store=store) as gate:
        assert verdicts(gate, amount=8) == ("allowed", "allowed")
        for unusable in "lots", -5:
            assert verdicts(gate, amount=unusable) == ("allowed", "invalid_input")
        assert verdicts(gate, "tip") == ("allowed", None)
        assert verdicts(gate, amount=8) == ("allowed", "budget_exceeded")
        assert verdicts(gate, amount=0) == ("allowed", "budget_exceeded")
        assert verdicts(gate, "tip") == ("budget_exceeded", None)
    assert_sound(store)


def test_no_amount_is_so_large_that_it_breaks_an_observed_pot(sqlite):
    entry = PAY | OBSERVED | {"spend": {"cash": "args.amount"}}
    with Guard(policy(entry, **CASH), store=sqlite) as gate:
        for amount in *[Decimal("9e999")] * 3, Decimal("1e-100"), *[10**999] * 3, 1:
            assert verdicts(gate, amount=amount)[0] == "allowed"
    assert_sound(sqlite)


@pytest.mark.parametrize("redact", [[], ["fee"]])
def test_an_enforced_entry_is_held_only_to_its_own_share_of_a_budget(sqlite, redact):
    fee = {"name": "pay", "spend": {"cash": "args.fee"}, "redact": redact, **OBSERVED}
    with Guard(policy(PAY | {"spend": {"cash": 3}}, fee, **CASH), store=sqlite) as gate:
        assert verdicts(gate, fee=1) == ("allowed", "allowed")
        assert verdicts(gate) == ("allowed", "invalid_input")
        assert verdicts(gate, fee=20) == ("allowed", "budget_exceeded")
        last = gate.decide("pay", {"fee": 0}, agent_id="clerk")
    assert last.findings[0].values["spent"] == "30"
    assert len(last.observed.findings) == 1
    assert_sound(sqlite)


def test_seals_are_enforced_under_an_observed_policy(sqlite):
    key = SigningKey.generate()
    entry = PAY | {"spend": {"cash": "args.amount"}, "forbid_if": ["args.amount == 2"]}
    sealed = policy(entry, agent={"require_seal": True}, seal_keys=[key.public_key], **CASH)
    with Guard(sealed | OBSERVED, store=sqlite) as gate:

        def reason(seal, tool="pay", **arguments):
            return gate.session(agent_id="clerk", seal=seal).decide(tool, arguments).reason

        assert verdicts(gate, amount=1)[0] == "seal_invalid"
        tools = [{"name": "pay", "forbid_if": ["args.amount == 3"]}]
        seal = issue_seal(key, goal="Pay", tools=tools, budgets={"cash": 5})
        assert reason(seal, amount=2) == "allowed"
        assert reason(seal, amount=3) == reason(seal, "rm") == "outside_seal"
        assert reason(seal, amount=4) == "budget_exceeded"
        parent = issue_seal(key, goal="Pay", agent_id="clerk")
        child = gate.session(seal=issue_seal(key, parent=parent, agent_id="helper"))
        assert child.decide("pay", {"amount": 1}).reason == "allowed"
        assert child.decide("pay", {"amount": 2}).reason == "outside_seal"
    assert_sound(sqlite)
    for tool in PAY | OBSERVED, PAY | {"forbid_if": [BIG]}:
        with pytest.raises(InvalidInputError, match="mode"):
            issue_seal(key, goal="Pay", tools=[tool])


def test_labels_apply_and_the_proxy_lists_what_may_run():
    mail = {"name": "mail", "action": "deny", "returns": {"labels": ["private"]}}
    post = {"name": "post", "mode": "enforce", "forbid_if": ["session.saw('private')"]}
    rm = {"name": "rm", "action": "deny", "mode": "enforce"}
    gate = Guard(policy(mail, post, rm, **OBSERVED))
    session = gate.session(agent_id="clerk")
    names = ["mail", "post", "other", "rm"]
    usable = Caller(core_of(gate), session.id).usable((name, None) for name in names)
    assert usable == [True, True, True, False]
    reasons = [session.decide(tool).reason for tool in ("post", "mail", "post")]
    assert reasons == ["allowed", "allowed", "forbidden"]


def test_the_checks_hash_moves_when_a_check_becomes_observed():
    def checks(*tools, **keys):
        decision = Guard(policy(*tools, **keys)).decide("pay", {"amount": 1}, agent_id="clerk")
        return decision.checks, decision.checks_hash

    enforced, observed = (
        checks(PAY | {"forbid_if": [BIG | {"mode": e}]}) for e in (None, "observe")
    )
    assert (enforced[0], observed[0]) == (("forbid_if big",), ("observed: forbid_if big",))
    assert enforced[1] != observed[1]
    assert checks(PAY) != checks(PAY, **OBSERVED)


def test_a_forged_observed_verdict_is_noticed():
    decision = Guard(policy(PAY | {"forbid_if": [BIG]})).decide(
        "pay", {"amount": 50}, agent_id="clerk"
    )
    evaluation, answer = outcome_of(decision).redacted, decision.to_dict(full=True)
    record = {"case": as_logged(evaluation), "proof": answer["proof"], "answer": answer}
    assert check_proof(record, evaluation.case.policy) == []
    enforcing = Guard(policy(PAY | {"forbid_if": [BIG | {"mode": "enforce"}]}))
    assert check_proof(record, core_of(enforcing).runtime.policy)
    for forged in None, {"decision": "allow", "reason": "allowed", "findings": []}:
        assert check_proof(
            record | {"answer": answer | {"observed": forged}}, evaluation.case.policy
        )


def test_the_log_and_the_metrics_say_what_would_have_been_stopped(sqlite):
    with Guard(policy(PAY | {"forbid_if": [BIG]}), store=sqlite) as gate:
        ids = [gate.decide("pay", {"amount": e}, agent_id="clerk").decision_id for e in (1, 20, 30)]
        counts = gate.handle({"op": "metrics"})["observed"]
    assert {each["reason"]: each["count"] for each in counts} == {"allowed": 1, "forbidden": 2}
    report = json.loads(run("audit", "report", "--store", sqlite, "--format", "json"))
    (row,) = report["tables"]["observed"]["rows"]
    assert (row["rule"], row["deny"], row["example"]) == ("big", 2, ids[2])
    for form in "text", "html":
        assert "Observed rules" in run("audit", "report", "--store", sqlite, "--format", form)
    listed = run("audit", "list", "--observed", "--store", sqlite, "--format", "json")
    assert [json.loads(line)["decision_id"] for line in listed.splitlines()] == ids[1:]
    events = run("audit", "export", "--store", sqlite, "--format", "ocsf").splitlines()
    assert [json.loads(each)["disposition"] for each in events[-1:]] == ["Detected"]
    assert "everything enforced, deny: forbidden" in run("audit", "show", ids[1], "--store", sqlite)


@pytest.mark.parametrize(
    ("expected", "status"),
    [("deny", 0), ({"reason": "forbidden", "findings": ["big"]}, 0), ("allow", 1)],
)
def test_a_case_can_expect_an_observed_verdict(tmp_path, expected, status):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy(PAY | {"forbid_if": [BIG]})))
    case = {"decide": "pay", "arguments": {"amount": 50}, "expect": "allow", "observed": expected}
    cases = {"guard_test": 1, "agent_id": "clerk", "cases": [case]}
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    run("test", tmp_path / "cases.yaml", status=status)


def test_an_observed_finding_that_quotes_another_user_is_erased_with_them(sqlite):
    same = {"when": "all(c.args.to == args.to for c in done.pay())", **OBSERVED}
    with Guard(policy(PAY | {"preconditions": [same]}), store=sqlite) as gate:
        for user in "ann", "bob":
            decision = gate.decide("pay", {"to": f"{user}-account"}, agent_id="clerk", user=user)
            gate.record_result(decision.decision_id, "succeeded")
    assert "ann-account" in decision.observed.findings[0].message
    assert "ann-account" not in run("audit", "export", "--store", sqlite, "--user", "bob")
    run("audit", "erase", "--store", sqlite, "--user", "ann", "--yes")
    assert "ann-account" not in run("audit", "export", "--store", sqlite)


@pytest.mark.parametrize("lack", [{"preconditions": ["ok"]}, {"spend": {"cash": "args.amount"}}])
def test_observed_rules_change_no_remedy(lack):
    def remedies(*more):
        gate = Guard(policy(PAY | lack, *more, claims={"ok": {}}, **CASH), store="memory")
        return gate.decide("pay", {"amount": 50}, agent_id="clerk").remedies

    observed = {"name": "pay", "preconditions": ["not ok"], "forbid_if": ["args.amount > 1"]}
    assert remedies(observed | OBSERVED) == remedies() != []


def test_another_process_can_revalidate_without_a_secret_that_only_observation_reads(sqlite):
    entry = PAY | {"redact": ["amount"], "forbid_if": [BIG]}
    with Guard(policy(entry), store=sqlite) as first, Guard(policy(entry), store=sqlite) as second:
        allowed = first.decide("pay", {"amount": 50}, agent_id="clerk")
        assert second.revalidate(allowed.decision_id).valid
    assert_sound(sqlite)


def test_an_unknown_mode_is_an_error():
    with pytest.raises(PolicyError, match="observe"):
        Guard(policy(PAY | {"mode": "watch"}))
