"""The agent skill. tests/test_docs.py runs the examples in its references."""

import re
import shlex

import pytest
import yaml
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from tests.governance.support import SHOP
from tests.test_docs import ROOT, blocks_in

FOLDER = ROOT / "skills/draft-policy"
_, HEADER, BODY = (FOLDER / "SKILL.md").read_text("utf-8").split("---\n", 2)


def test_it_has_the_standard_form():
    header = yaml.safe_load(HEADER)
    assert header["name"] == FOLDER.name
    assert 0 < len(header["description"]) <= 1024
    linked = {FOLDER / link for link in re.findall(r"\]\(([^)]+)\)", BODY)}
    assert linked == set(FOLDER.glob("references/*"))


def test_it_is_granted_only_reading_and_checking():
    granted = re.findall(r"\w+(?:\(.*?\))?", yaml.safe_load(HEADER)["allowed-tools"])
    assert granted == ["Read", "Bash(guard validate:*)", "Bash(guard test:*)"]


@pytest.fixture
def run(policy, monkeypatch):
    """In a folder with a policy in force, and the worked example's draft."""
    monkeypatch.chdir(policy.parent)
    monkeypatch.setenv("XDG_STATE_HOME", str(policy.parent / "state"))
    (policy.parent / "policy-draft").mkdir()
    for block in blocks_in((FOLDER / "references/example.md").read_text("utf-8")):
        if block.title:
            (policy.parent / block.title).write_text(block.text, encoding="utf-8")
    return lambda command: CliRunner().invoke(main, shlex.split(command)[1:])


def test_its_commands_work_and_activate_nothing(run, policy):
    commands = [line for block in blocks_in(BODY) for line in block.text.splitlines()]
    validated, tested, reviewed, shadowed = map(run, commands)
    assert validated.exit_code == tested.exit_code == reviewed.exit_code == 0
    assert "high    added agent support" in reviewed.output
    assert "-> deny (precondition_contradicted)" in shadowed.output
    assert policy.read_text() == SHOP


def test_a_case_cannot_activate_a_draft(run, policy):
    step = "{op: approve_draft, draft: 'agents: []', base: any}"
    policy.with_name("cases.yaml").write_text(f"guard_test: 1\ncases: [{{steps: [{step}]}}]")
    assert "unknown op 'approve_draft'" in run("guard test cases.yaml").output
    assert policy.read_text() == SHOP


def test_its_common_rules_load():
    page = (FOLDER / "references/language.md").read_text("utf-8")
    rules = re.findall(r"^\| .* \| `(preconditions|forbid_if|budgets)` \| `(.*)` \|$", page, re.M)
    assert len(rules) > 15
    for key, text in rules:
        entry = {"name": "*", "action": "allow", "returns": {"secret": ["$.ssn"]}}
        entry |= {"spend": {"b": 1}} if key == "budgets" else {key: [text]}
        budgets = {"b": yaml.safe_load(text)} if key == "budgets" else {}
        Guard({"budgets": budgets, "agents": [{"id": "*", "tools": [entry]}]}, store="memory")
