import shutil
from pathlib import Path

import pytest

PING = "- {tool: ping, expect: allow}\n"


def refund(amount, rest):
    return f"{{tool: refund, arguments: {{order: 17, amount: {amount}}}, {rest}}}"


def steps(*each):
    return "- steps:\n" + "".join(f"  - {step}\n" for step in each)


def test_a_mismatch_shows_both_sides_and_the_values_compared(run):
    result = run(f"- {refund(901, 'name: big, expect: allow, findings: [large, other]')}\n{PING}")
    assert result.exit_code == 1
    for line in (
        "FAIL cases.yaml:6: big",
        "  decision: expected allow, got deny",
        "    - other",
        "    + within-total",
        "    args.amount = 901",
        "cases.yaml: 1 passed, 1 failed",
    ):
        assert line in result.output.splitlines()


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        (steps(refund(800, "expect: step_up, reason: invalid_input")), "got approval_required"),
        (steps(refund(5, "expect: step_up, given: {order(17): null}, missing: []")), "+ order(17)"),
        (steps("{tool: ping, expect: allow, hash: 0}"), "hash: the call, the reason or"),
        (steps("{tool: ping, expect: allow, answer: {execution_allowed: 1}}"), "1, got true"),
        (steps("{tool: ping, expect: allow, answer: {reasn: x}}"), "did you mean 'reason'"),
        (steps("{open_session: s, error: session_exists}"), "expected session_exists, got none"),
        (steps("close_session: s", PING[2:]), "expected none, got unknown_session"),
        (steps("{name: a, tool: ping, expect: allow}", "{approve: a, approver: m}"), "no approval"),
        (
            steps("{name: a, tool: ping, expect: allow}", "{revalidate: a, expect: invalid}"),
            "got v",
        ),
        (steps("{issue_seal: s, error: invalid_input}", "revoke_seal: s"), "was not issued"),
        (steps("{now: 9999-12-01T00:00:00Z, advance: 9w}", PING[2:]), "the year 9999"),
    ],
)
def test_each_expectation_can_fail(run, cases, said):
    result = run(cases)
    assert result.exit_code == 1
    assert said in result.output


def test_a_merged_expectation_fails_at_the_step_and_not_at_its_anchor(run):
    result = run("- &ping {tool: ping, expect: allow}\n- {<<: *ping, tool: other}")
    assert "FAIL cases.yaml:7: case 2" in result.output


def test_a_case_ends_at_its_first_wrong_step(run):
    result = run(steps(PING[2:], *["{tool: ping, expect: deny}"] * 2))
    assert result.output.count("FAIL") == 1
    assert "step 2 (ping)" in result.output


def test_cases_share_no_state_and_no_clock(run):
    case = steps(
        "open_session: s",
        refund(600, "expect: allow"),
        refund(600, "expect: deny, reason: budget_exceeded"),
        "advance: 24h",
        refund(600, "expect: allow"),
    )
    assert "cases.yaml: 3 passed\n" in run(case * 3).output


def test_given_claims_are_overridden_by_case_and_step(run):
    cases = f"""
        - given: {{'LOCKED("Ann")': true}}
          steps:
            - {refund(5, "expect: deny, reason: forbidden")}
            - {refund(5, "expect: allow, user: bo")}
            - {refund(5, '''expect: allow, given: {'locked("ann")': false}''')}
            - {refund(5, '''expect: deny, user: bo, given: {'order("17")': {total: 4}}''')}
    """
    assert run(cases).exit_code == 0


def test_requests_may_be_written_as_on_the_wire(run):
    action = "{tool: refund, arguments: {order: 17, amount: 5}}"
    bare = "{predicate: order, arguments: [18], value: {total: 9}, status: verified}"
    cases = steps(
        f"{{name: a, op: verify_action, action: {action}, expect: accept}}",
        "{op: record_result, decision_id: a, status: failed, answer: {status: failed}}",
        f"{{tool: refund, arguments: {{order: 18, amount: 5}}, claims: [{bare}], expect: step_up}}",
        refund(800, "expect: step_up"),
        "{list_approvals: pending, answer: {approvals: [{tool: refund}]}}",
        "{tool: ping, claims: 7, expect: step_up, reason: invalid_input}",
    )
    result = run(cases)
    assert result.exit_code == 0, result.output


def test_conditions_count_as_exercised_only_when_seen_true_and_false(run):
    unknown = refund(5, "expect: step_up, given: {order(17): null}")
    cases = f"- {refund(5, 'expect: allow')}\n- {refund(800, 'expect: step_up')}\n- {unknown}\n"
    result = run(cases)
    assert result.exit_code == 0
    assert (
        "policy.yaml:13:13: warning: the precondition `within-total` never stops" in result.output
    )
    assert "the budget `refunds` never stops a call" in result.output
    assert "`large`" not in result.output
    assert "1 of 5 conditions exercised both ways" in result.output
    assert run(None, "--strict").exit_code == 1
    assert "`large` is never true or false" in run(PING).output
    assert "`large` never lets a call through" in run(f"- {refund(800, 'expect: step_up')}").output


def test_files_that_name_one_policy_share_its_coverage(run):
    run(f"- {refund(800, 'expect: step_up')}")
    Path("deep/er").mkdir(parents=True)
    text = "policy: ../../policy.yaml\n" + Path("cases.yaml").read_text()
    Path("deep/er/small.cases.yml").write_text(text.replace("800", "5").replace("step_up", "allow"))
    shutil.copytree("deep", ".hidden")
    assert "\n2 passed; 1 of 5" in run(None, ".", "cases.yaml").output


def test_a_seals_ceiling_does_not_exercise_the_policys_budget(run):
    result = run(
        steps(
            "{issue_seal: s, goal: Refund., budgets: {refunds: 1}}",
            "{open_session: chat, seal: s}",
            refund(5, "session: chat, expect: deny, reason: budget_exceeded"),
        )
    )
    assert result.exit_code == 0
    assert "the budget `refunds` never stops a call" in result.output


def test_an_empty_run_fails(run):
    assert run().exit_code == 2
    Path("cases.yaml").write_text("guard_test: 1\ncases: []")
    assert "the file has no cases" in run().output
    assert run().exit_code == 2
    Path("empty").mkdir()
    assert run(PING, "cases.yaml", "empty").exit_code == 2


def test_names_reach_the_terminal_as_text(run):
    result = run('- {name: "a\\e[2Jb", tool: ping, expect: deny}')
    assert "a\\u001b[2Jb" in result.output
