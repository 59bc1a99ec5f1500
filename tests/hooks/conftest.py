import itertools
import json

import pytest
from click.testing import CliRunner

from guard.cli import main

POLICY = """
budgets:
  paid: {limit: 100}
agents:
  - id: "*"
    tools:
      - {name: Bash, allow: "git *", ask: "rm *", argument: command}
      - {name: inbox, action: ask, returns: {labels: [private]}}
      - {name: contacts, action: allow, returns: {trusted: ["$.email"]}}
      - {name: post, action: allow, forbid_if: ['session.saw("private")']}
      - {name: mail, action: allow, ask_if: [not trusted(args.to)]}
      - {name: pay, action: allow, ask_if: [args.amount > 50], spend: {paid: args.amount}}
      - {name: deploy, action: ask, approvers: [manager]}
      - {name: release, action: allow, preconditions: ['session.done.Bash(command="git status")']}
      - {name: refund, action: allow, preconditions: [user_authenticated]}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """No test sees the real home, settings or store."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return folder


@pytest.fixture
def guard():
    return lambda *words, input=None: CliRunner().invoke(main, list(map(str, words)), input=input)


class Host:
    """Sends the events that the real programs send."""

    def __init__(self, name, guard, folder):
        self.name, self._guard, self._ids = name, guard, itertools.count()
        self.policy, self.store = folder / "policy.yaml", f"sqlite:///{folder}/hooks.db"
        self.policy.write_text(POLICY)
        self.session, self.options = "0405e990-be97", []

    def words(self):
        where = ["--policy", str(self.policy), "--store", self.store]
        return ["hook", self.name, *where, "--user", "ann", *self.options]

    def event(self, name, **fields):
        common = {"transcript_path": None, "cwd": "/srv/shop", "permission_mode": "default"}
        return json.dumps({"session_id": self.session, **common, "hook_event_name": name, **fields})

    def send(self, name, **fields):
        return self._guard(*self.words(), input=self.event(name, **fields))

    def tell(self, name, **fields):
        result = self.send(name, **fields)
        assert (result.exit_code, result.stdout, result.stderr) == (0, "", "")

    def call(self, tool, **arguments):
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"t{next(self._ids)}"}

    def before(self, call):
        result = self.send("PreToolUse", **call)
        assert (result.exit_code, result.stderr) == (0, "")
        if not result.stdout:
            return "silent"
        [(key, output)] = json.loads(result.stdout).items()
        assert (key, output["hookEventName"]) == ("hookSpecificOutput", "PreToolUse")
        self.reason = output["permissionDecisionReason"]
        return output["permissionDecision"]

    def after(self, call, response="done"):
        self.tell("PostToolUse", **call, tool_response=response)

    def verdict(self, tool, **arguments):
        return self.before(self.call(tool, **arguments))


@pytest.fixture
def claude(guard, tmp_path):
    return Host("claude", guard, tmp_path)


@pytest.fixture
def codex(guard, tmp_path):
    return Host("codex", guard, tmp_path)


@pytest.fixture
def deepseek(guard, tmp_path):
    return Host("deepseek", guard, tmp_path)


@pytest.fixture(params=["claude", "codex"])
def host(request):
    return request.getfixturevalue(request.param)
