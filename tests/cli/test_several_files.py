"""Cases and analysis take a policy of several files, as the gate does."""

from pathlib import Path

import pytest

from tests.includes.support import tools

BOTH = ("--policy", "a.yaml", "--policy", "b.yaml")


@pytest.fixture(autouse=True)
def _files(write):
    write("a.yaml", tools({"name": "refund", "action": "allow"}))
    for name, most in (("b.yaml", 100), ("c.yaml", 200)):
        write(name, tools({"name": "refund", "forbid_if": [f"args.amount > {most}"]}))


def test_recorded_cases_name_every_file(guard):
    store = "--store", "sqlite:///g.db"
    call = {"agent_id": "bot", "tool": "refund", "arguments": {"amount": 150}}
    assert "forbidden" in guard("check", *BOTH, *store, input=call).output
    assert guard("audit", "cases", *BOTH, *store).exit_code == 0
    assert "1 passed" in guard("test", "recorded.cases.yaml").output
    Path("b.yaml").unlink()
    assert "there is no policy at 'b.yaml'" in guard("test", "recorded.cases.yaml").output


def test_analysis_reads_every_file(guard, write):
    diff = "analyze", "diff", "a.yaml", "a.yaml", "--witness", "w.cases.yaml"
    assert guard(*diff, "--old", "c.yaml", "--new", "b.yaml").exit_code == 0
    assert guard(*diff, "--old", "b.yaml", "--new", "c.yaml").exit_code == 1
    assert "c.yaml" in Path("w.cases.yaml").read_text()
    assert "1 passed" in guard("test", "w.cases.yaml").output
    write("no.yaml", tools({"name": "refund", "action": "deny"}))
    assert guard("analyze", "reach", "a.yaml", "b.yaml", "--tool", "refund").exit_code == 1
    assert guard("analyze", "reach", "a.yaml", "no.yaml", "--tool", "refund").exit_code == 0
