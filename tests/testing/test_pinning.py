from pathlib import Path

import pytest

from guard import Guard, GuardError
from guard.testing.load import load_suite
from guard.testing.pin import pin
from guard.testing.run import run_case

CASES = Path("cases.yaml")

# «…» is what pinning adds, and ⟦…⟧ what it takes away.
LAYOUTS = """\
# Zürich 🙂
guard_test: 1
anchors:
  - &ping {tool: ping, expect: allow«, hash: HASH, checks_hash: CHECKS»}
cases:
  - tool: ping   # a comment

    expect: allow  # another«
    hash: HASH
    checks_hash: CHECKS»

  # between
  - {name: "é🙂", tool: ping, expect: allow«, hash: HASH, checks_hash: CHECKS» }
  - {"tool": "ping", "expect": "allow"«, "hash": "HASH", "checks_hash": "CHECKS"»,}
  - tool: ping
    hash: '⟦old⟧«HASH»'  # stays
    expect: allow«
    checks_hash: CHECKS»
  - hash:« HASH»
    <<: *ping«
    checks_hash: CHECKS»
  - steps:
    - *ping
    - *ping
    - <<: *ping«
      hash: HASH
      checks_hash: CHECKS»
    - tool: ping
      expect: allow
      result:
        rows:
        - 1«
      hash: HASH
      checks_hash: CHECKS»
    - tool: ping
      expect: allow
      result: |+
        text

«      hash: HASH
      checks_hash: CHECKS
»  - tool: ping
    expect: allow«
    hash: HASH
    checks_hash: CHECKS
checks: {
  CHECKS: []}»"""


def side(keep, drop):
    text = LAYOUTS
    while drop[0] in text:
        text = text[: text.index(drop[0])] + text[text.index(drop[1]) + 1 :]
    answer = Guard.from_file("policy.yaml", store="memory").decide("ping")
    text = text.replace("HASH", answer.decision_hash).replace("CHECKS", answer.checks_hash)
    return text.replace(keep[0], "").replace(keep[1], "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_only_hashes_change(run, encoding, line_end):
    before, after = (
        text.replace("\n", line_end).encode(encoding)
        for text in (side("⟦⟧", "«»"), side("«»", "⟦⟧"))
    )
    CASES.write_bytes(before)
    assert run().exit_code == 1
    assert CASES.read_bytes() == before
    assert run(None, "--update").exit_code == 0
    assert CASES.read_bytes() == after
    assert run().exit_code == 0
    assert "pinned" not in run(None, "--update").output


@pytest.mark.parametrize("wrong", ["expect: deny", "expect: allow, reason: forbidden"])
def test_a_wrong_decision_or_reason_is_never_pinned_over(run, wrong):
    failing = f"- {{tool: ping, {wrong}, hash: old}}\n"
    result = run(failing + "- {tool: ping, expect: allow}\n", "--update")
    assert result.exit_code == 1
    assert "1 passed, 1 failed, 1 hash pinned" in result.output
    assert failing in CASES.read_text()


def test_a_moved_hash_names_the_finding_that_came_or_went(run):
    run("- {tool: refund, arguments: {order: 17, amount: 950}, expect: deny}", "--update")
    policy = Path("policy.yaml")
    policy.write_text(policy.read_text().replace("5000", "950"))
    assert "hash: the finding precondition_contradicted (not-round) is new" in run().output
    assert "re-pinned in 'case 1'" in run(None, "--update").output
    policy.write_text(policy.read_text().replace("950", "5000"))
    assert "(not-round) is gone" in run().output


def test_a_link_and_the_files_mode_survive(run):
    run("- {tool: ping, expect: allow}")
    real = CASES.rename("real.yaml")
    real.chmod(0o640)
    CASES.symlink_to(real)
    assert run(None, "--update").exit_code == 0
    assert CASES.is_symlink()
    assert "hash" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_one_written_step_cannot_hold_two_hashes(run):
    cases = """
        - steps: [&ping {tool: ping, expect: allow}]
        - {agent_id: other, steps: [*ping]}
    """
    result = run(cases, "--update")
    assert result.exit_code == 2
    assert "<<: *name" in result.stderr
    assert "hash" not in CASES.read_text()


def test_a_step_that_is_also_data_is_not_changed(run):
    cases = """
        - &ping {tool: ping, expect: allow}
        - {tool: ping, arguments: {copy: {<<: *ping}}, expect: allow}
    """
    assert "would change more than hashes" in run(cases, "--update").stderr
    assert "hash" not in CASES.read_text()


def test_an_edit_made_during_the_run_is_not_lost(run):
    run("- {tool: ping, expect: allow}\n")
    suite = load_suite(CASES)
    CASES.write_text(edited := CASES.read_text() + "# mine\n")
    with pytest.raises(GuardError, match="changed while"):
        pin(suite, [run_case(suite, suite.cases[0])])
    assert CASES.read_text() == edited
