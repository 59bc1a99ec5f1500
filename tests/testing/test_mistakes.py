from pathlib import Path

import pytest

CALL = "tool: ping, expect: allow"


@pytest.mark.parametrize(
    ("case", "column", "message", "hint"),
    [
        ("{tool: ping, expect: alow}", 24, "not 'alow'", "did you mean 'allow'?"),
        ("{tool: ping}", 3, "the key 'expect' is missing", ""),
        (f"{{{CALL}, reason: forbiden}}", 39, "not 'forbiden'", "did you mean 'forbidden'?"),
        (f"{{{CALL}, argumnts: {{}}}}", 31, "unknown key 'argumnts'", "did you mean 'arguments'?"),
        (f"{{{CALL}, claims: [{{predicate: p}}]}}", 40, "the key 'status' is missing", ""),
        (f"{{{CALL}, given: {{ordr(1): 1}}}}", 39, "no claim 'ordr'", "did you mean 'order'?"),
        (f"{{{CALL}, given: {{order: 1}}}}", 39, "'order' has 1 argument", ""),
        (f"{{{CALL}, given: {{order(A): 1}}}}", 39, "can't be an argument", "quote a constant"),
        (f"{{{CALL}, given: {{not p: true}}}}", 39, "takes no `not`", "CLAIM: false"),
        (f"{{{CALL}, now: 2026-01-01T09:00}}", 36, "has no time zone", ""),
        (f"{{{CALL}, advance: 5}}", 40, "expected a duration", ""),
        ("{tool: ping, expect: deny, result: 1}", 30, "only an allowed call", ""),
        ("{aprove: a}", 4, "unknown key 'aprove'", "did you mean 'approve'?"),
        ("{op: aprove}", 8, "unknown op", "did you mean 'approve'?"),
        ("{approve: a, revalidate: a}", 3, "a step does one thing", ""),
        ("{approve: a, approver: m}", 13, "no earlier call", "give the call a `name`"),
        ("{open_session: s, seal: x}", 27, "no earlier seal", "issue_seal"),
        ("{steps: [{open_session: s}]}", 3, "the case expects nothing", ""),
        ("{issue_seal: s, tools: 0, error: invalid_input}", 26, "expected a list", ""),
        ("{steps: []}", 3, "the case expects nothing", ""),
        (f"{{step: [{{{CALL}}}]}}", 4, "unknown key 'step'", "did you mean 'steps'?"),
        ("ping", 3, "expected a mapping", ""),
    ],
)
def test_a_mistake_is_located(run, case, column, message, hint):
    result = run(f"- {case}")
    assert result.exit_code == 2
    errors = result.stderr.split("cases.yaml:")
    assert any(e.startswith(f"6:{column}: ") and message in e and hint in e for e in errors), errors


def test_all_mistakes_come_together_and_other_files_still_run(run):
    run(f"- {{{CALL}}}")
    Path("cases.yaml").rename("good.cases.yaml")
    result = run(f"""
        - steps:
            - {{name: first, {CALL}}}
            - {{name: first, {CALL}}}
            - {{record_result: frist, status: failed}}
        - {{name: case 1, {CALL}}}
    """)
    assert result.exit_code == 2
    assert result.stderr.count("error:") == 3
    assert "did you mean 'first'?" in result.stderr
    assert "1 passed, 1 file with errors" in result.stdout


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "guard_test: 1"),
        ("cases: []", "guard_test: 1"),
        ("guard_test: 2\nnovelty: 1", "only version 1"),
        ("guard_test: 1\npolicy: polcy.yaml\ncases: []", "did you mean 'policy.yaml'?"),
        ("guard_test: 1\ncases: [", "not valid YAML"),
    ],
)
def test_a_file_that_cannot_be_used(run, text, said):
    Path("cases.yaml").write_text(text)
    result = run()
    assert result.exit_code == 2
    assert said in result.stderr


def test_a_mistake_in_the_policy_points_at_the_policy(run):
    Path("policy.yaml").write_text("agnets: []")
    assert run(f"- {{{CALL}}}").stderr.startswith("policy.yaml:1:1: error: unknown key")
