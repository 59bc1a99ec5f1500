import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import SigningKey, issue_seal
from guard.cli import main
from guard.common.programs import shipped_programs
from guard.solver.search import SearchLimits
from tests.analysis.support import one_agent

SCENARIOS = Path(__file__).parents[2] / "scenarios"
LEAKY, FIXED = (str(SCENARIOS / "slow_leak" / name) for name in ("policy.yaml", "fixed.yaml"))
TRAVEL = str(SCENARIOS / "sub_agent/policy.yaml")
LEAK = ("--tool", "{send_mail,ticket_*}", "--after-label", "private")


@pytest.fixture
def guard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def test_the_slow_leak_is_found_and_then_proved_gone(guard):
    assert guard("analyze", "reach", LEAKY, *LEAK, "--depth", "3").exit_code == 0
    found = guard("analyze", "reach", LEAKY, *LEAK, "--json", "--witness", "leak.cases.yaml")
    witness = json.loads(found.stdout)["witness"]
    assert (found.exit_code, witness["tool"], len(witness["earlier"])) == (1, "ticket_reply", 3)
    assert guard("test", "leak.cases.yaml").exit_code == 0
    assert guard("analyze", "reach", FIXED, *LEAK).exit_code == 0


def test_a_limit_exits_with_2(guard, monkeypatch):
    monkeypatch.setattr("guard.analysis.bench.SearchLimits", lambda: SearchLimits(facts=20))
    stopped = guard("analyze", "reach", FIXED, *LEAK, "--json")
    assert (stopped.exit_code, json.loads(stopped.stdout)["verdict"]) == (2, "limit")


def test_possible_exits_with_1_and_writes_no_witness(guard):
    unsolvable = 'sha256(args.text) == "00"'
    Path("p.yaml").write_text(
        f"agents: [{{id: a, tools: [{{name: t, action: allow, preconditions: [{unsolvable}]}}]}}]"
    )
    result = guard("analyze", "reach", "p.yaml", "--tool", "t", "--witness", "w.yaml")
    assert (result.exit_code, Path("w.yaml").exists()) == (1, False)
    assert f"depends on: {unsolvable}" in result.stdout


def test_a_seal_is_judged_alike_before_and_after_it_is_signed(guard):
    terms = {"goal": "Book Rome", "agent_id": "booker", "budgets": {"travel": 800}}
    Path("seal.yaml").write_text("\ufeff" + json.dumps(terms) + "\r\n", "utf-8")
    for seal in ("seal.yaml", issue_seal(SigningKey.generate(), **terms)):
        result = guard("analyze", "reach", TRAVEL, "--max-spend", "travel", "--seal", seal)
        assert result.stdout.startswith("confirmed: 800 of travel can be spent")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--tool", "send_mail", "--after-label", "privat"), "did you mean 'private'"),
        (("--tool", "send_mail", "--agent", "nobody"), "no agent 'nobody'"),
        (("--max-spend", "cash"), "no budget 'cash'"),
        (("--tool", "send_mail", "--seal", "absent.yaml"), "neither a file nor a seal"),
        ((), "give --tool"),
    ],
)
def test_a_slip_is_no_proof(guard, options, message):
    result = guard("analyze", "reach", LEAKY, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_proof_about_a_tool_that_no_entry_names_says_so(guard):
    result = guard("analyze", "reach", LEAKY, "--tool", "send_mial")
    assert result.exit_code == 0
    assert "No entry names such a tool; did you mean 'send_mail'" in result.stdout


def test_a_witness_replaces_only_an_earlier_witness(guard):
    Path("mine.yaml").write_text("version: 1\n")
    assert guard("analyze", "diff", FIXED, LEAKY, "--witness", "mine.yaml").exit_code == 2
    assert Path("mine.yaml").read_text() == "version: 1\n"
    for _ in range(2):
        assert guard("analyze", "diff", FIXED, LEAKY, "--witness", "w.yaml").exit_code == 1


def test_odd_text_stays_text(guard):
    odd = 'a"). \x1b[2J\u2028\x85 #: 退款'
    entry = {"name": "delete", "action": "allow", "preconditions": [f"args.s == {odd!r}"]}
    Path("policy.json").write_text(json.dumps(one_agent(entry)))
    result = guard("analyze", "check", "policy.json", "--witness", "w.yaml")
    assert result.stdout.startswith("confirmed: delete by bot is allowed with no evidence")
    assert "\x1b" not in result.stdout
    assert guard("test", "w.yaml").exit_code == 0


def test_a_decision_loads_nothing_of_the_search():
    programs = shipped_programs()
    assert "open.lp" not in {*programs.deciding, *programs.explaining}
    code = "import sys, guard; guard.Guard().decide('x'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"guard.analysis", "guard.solver.search"} & {*modules}
