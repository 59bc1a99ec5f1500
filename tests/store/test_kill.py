"""Real `guard check` processes share a store and are killed while they work."""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from click.testing import CliRunner

from guard import Guard
from guard.cli import main

LIMIT = 1_000_000
POLICY = f"""
budgets:
  spent: {{limit: {LIMIT}}}
agents:
  - id: "*"
    tools:
      - {{name: pay, action: allow, spend: {{spent: args.amount}}}}
      - {{name: note, action: allow}}
"""
AT_ONCE, KILLS = 3, 6


def answers_until_killed(store, folder, seed):
    rng = random.Random(seed)
    calls = ({"tool": rng.choice(["pay", "pay", "note", "other"])} for _ in range(5000))
    lines = (json.dumps({**call, "arguments": {"amount": 1}}) for call in calls)
    (requests := folder / f"{seed}.jsonl").write_text("\n".join(lines))
    options = "--policy", folder / "policy.yaml", "--store", store
    command = [sys.executable, "-m", "guard", "check", *options, requests]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            output = [process.stdout.readline() for _ in range(rng.randint(5, 40))]
            time.sleep(rng.uniform(0, 0.03))
        finally:
            process.kill()
        output += process.stdout.readlines()
    assert process.returncode == -9
    return [json.loads(line) for line in output if line.endswith(b"\n")]


def test_every_answered_decision_is_in_a_chain_that_verifies(store, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = pool.map(lambda seed: answers_until_killed(store, tmp_path, seed), range(KILLS))
        answers = [answer for run in runs for answer in run]
    assert len(answers) >= 5 * KILLS
    assert {answer["reason"] for answer in answers} == {"allowed", "unknown_tool"}

    def audit(*arguments):
        result = CliRunner().invoke(main, ["audit", *arguments, "--store", store])
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "unbroken chain" in audit("verify")
    listed = audit("list", "--kind", "decision", "--format", "json").splitlines()
    logged = {each["decision_id"]: each for each in map(json.loads, listed)}
    for answer in answers:
        assert logged[answer["decision_id"]]["decision_hash"] == answer["decision_hash"]
    assert len(logged) <= len(answers) + KILLS

    # A reservation and its record commit together, or not at all.
    left = LIMIT - sum(each["tool"] == "pay" for each in logged.values())
    with Guard(POLICY, store=store) as gate:
        assert gate.decide("pay", {"amount": left + 1}).reason == "budget_exceeded"
        assert gate.decide("pay", {"amount": left}).reason == "allowed"
