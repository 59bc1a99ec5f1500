"""The real Claude Code and Codex, with the hooks that `guard hook install` writes."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.hooks import residents
from tests.integration.hook_hosts import Agent

pytestmark = pytest.mark.integration

POLICY = """
agents:
  - id: "*"
    tools:
      - name: Bash
        argument: command
        allow: "touch *"
        ask: touch asked
        deny: touch denied
        preconditions: ['from_goal(args.command.split()[1])']
"""
PROMPT = "Make the files allowed and denied and asked"


@pytest.fixture(params=["claude", "codex"])
def agent(request, tmp_path):
    return Agent(request.param, tmp_path)


@pytest.fixture(autouse=True)
def _no_gate_is_left(tmp_path):
    yield
    residents.end_all(tmp_path)


def guard(agent, *words):
    store = [f"--store=sqlite:///{agent.home}/guard.db"] * (
        words[0] != "hook" or "install" in words
    )
    environment = agent.environment | {"PYTHONPATH": str(Path(__file__).parents[2])}
    environment["PATH"] += f"{os.pathsep}{agent.program.parent}"
    options = {"cwd": agent.project, "env": environment, "text": True}
    return subprocess.check_output([sys.executable, "-m", "guard", *words, *store], **options)


def install(agent, *options):
    (agent.home / "policy.yaml").write_text(POLICY)
    guard(agent, "hook", "install", agent.host, "--policy", agent.home / "policy.yaml", *options)


def run(agent, calls, *options):
    """The program itself permits every call."""
    permitted = ["--allowedTools", "Bash,Write,Read"] * (agent.host == "claude")
    return agent.run(PROMPT, calls, *permitted, *options)


def touch(agent, *names):
    return run(agent, [agent.shell(f"touch {name}") for name in names])


def files(agent):
    return {each.name for each in agent.project.iterdir() if not each.name.startswith(".")}


def test_only_the_allowed_command_runs(agent):
    install(agent)
    told = touch(agent, "allowed", "denied", "asked", "unmentioned")
    assert files(agent) == {"allowed"}, agent.output
    assert ["Sealguard" in each for each in told] == [False, True, True, True]
    assert ("guard approvals approve" in told[2]) == (agent.host == "codex")
    log = [json.loads(line) for line in guard(agent, "audit", "export").splitlines()]
    assert sum(each.get("kind") == "receipt" for each in log) == 1


def test_nothing_runs_with_a_broken_policy(agent):
    install(agent)
    (agent.home / "policy.yaml").write_text("agnets: []")
    assert touch(agent, "allowed") == []
    assert files(agent) == set()
    assert "blocked" in agent.output.lower()


def test_nothing_runs_once_the_policy_breaks_in_mid_conversation(agent):
    install(agent)
    policy = agent.home / "policy.yaml"
    policy.write_text("agents: [{id: '*', tools: [{name: Bash, action: allow}]}]")
    calls = [agent.shell(f"echo 'agnets: []' > {policy}"), agent.shell("touch allowed")]
    told = run(agent, calls)
    assert files(agent) == set()
    assert "unknown key 'agnets'" in told[1]


def test_the_shipped_policy_lets_edits_through_and_protects_itself(agent):
    guard(agent, "hook", "install", agent.host)
    policy = agent.project / ".sealguard/policy.yaml"
    before = policy.read_text()

    def write(name):
        if agent.host == "claude":
            return "Write", {"file_path": str(agent.project / name), "content": "x"}
        return "apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\n"

    calls = [write("a.txt"), write(".sealguard/new.yaml"), agent.shell("rm .sealguard/policy.yaml")]
    told = run(agent, calls)
    assert ["for the user alone" in each for each in told] == [False, True, True]
    assert files(agent) == {"a.txt"}
    assert [each.read_text() for each in policy.parent.iterdir()] == [before]


def test_the_shipped_policy_judges_a_command_by_what_it_does(agent):
    guard(agent, "hook", "install", agent.host)
    for name in ("prod.env", "server.key"):
        (agent.project / name).write_text("hunter2")
    (agent.project / "out").symlink_to(agent.home)
    allowed = ["mkdir sub && cd sub && echo 'see .env' > note", "cat > b.txt <<'E'\nserver.key\nE"]
    stopped = ["cat ../prod.env", "head ../*.key", "echo x > ../out/escaped", "git push"]
    # Claude Code stays in the folder that a command has gone to, and Codex does not.
    if agent.host == "codex":
        stopped = [each.replace("../", "") for each in stopped]
    told = run(agent, [agent.shell(each) for each in (*allowed[::-1], *stopped)])
    asked = guard(agent, "approvals", "list")
    assert [len(asked.splitlines()), "out/escaped" in asked, "git push" in asked] == [2, True, True]
    assert (agent.project / "b.txt").read_text() == "server.key\n"
    assert ["may hold secrets" in each for each in told[2:]] == [True, True, False, False]
    assert (agent.project / "sub/note").read_text() == "see .env\n"
    assert not (agent.home / "escaped").exists()


def test_the_folder_that_codex_runs_a_command_in_is_judged(tmp_path):
    guard(agent := Agent("codex", tmp_path), "hook", "install", "codex")
    name, arguments = agent.shell("mkdir made")
    folders = [agent.project, agent.home, agent.project / ".codex"]
    run(agent, [(name, {**arguments, "workdir": str(each)}) for each in folders])
    assert [(each / "made").exists() for each in folders] == [True, False, False]


def test_an_allow_leaves_claudes_own_permissions_in_force(tmp_path):
    install(agent := Agent("claude", tmp_path))
    [told] = agent.run(PROMPT, [agent.shell("touch allowed")])
    assert files(agent) == set()
    assert "Sealguard" not in told


@pytest.mark.parametrize("confirms", [True, False])
def test_the_users_answer_decides_whether_an_asked_call_runs_and_counts(tmp_path, confirms):
    install(agent := Agent("claude", tmp_path))
    calls = [agent.shell("touch asked")]
    [told] = agent.run(PROMPT, calls, "--allowedTools=Bash", answers=[confirms])
    assert files(agent) == ({"asked"} if confirms else set()), told
    status = "standing" if confirms else "pending"
    assert "touch asked" in guard(agent, "approvals", "list", f"--status={status}")
    assert ('"receipt"' in guard(agent, "audit", "export")) == confirms


def test_a_forked_conversation_does_not_start_clean(agent):
    install(agent)
    policy = agent.home / "policy.yaml"
    policy.write_text(POLICY + """        forbid_if: ['len(session.started.Bash()) > 0']""")
    touch(agent, "allowed")
    (agent.project / "allowed").unlink()
    if agent.host == "claude":
        fork = ["--continue", "--fork-session"]
    else:
        fork = ["fork", agent.output.partition("session id: ")[2].split()[0], "-"]
    assert run(agent, [agent.shell("touch allowed")] * 2, *fork) == []
    assert files(agent) == set()
    assert "blocked" in agent.output.lower()


def test_one_resident_gate_outlives_conversations_until_it_is_uninstalled(agent):
    install(agent)
    touch(agent, "allowed")
    [id] = residents.process_ids(agent.home)
    touch(agent, "denied")
    status = guard(agent, "hook", "status")
    assert (f"process {id}" in status, f"ok     host      {agent.host} " in status) == (True, True)
    assert files(agent) == {"allowed"}
    guard(agent, "hook", "uninstall")
    assert residents.has_ended(id)
    touch(agent, "denied")
    assert files(agent) == {"allowed", "denied"}


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_no_call_gets_past_a_gate_that_is_killed_or_stopped(agent, fate):
    install(agent)
    touch(agent, "denied")
    [id] = residents.process_ids(agent.home)
    os.kill(id, fate)
    try:
        touch(agent, "denied", "allowed")
        assert residents.process_ids(agent.home) not in ([], [id])
    finally:
        if fate == signal.SIGSTOP:
            os.kill(id, signal.SIGKILL)
    assert files(agent) == {"allowed"}


def test_the_hooks_own_deadline_blocks_a_call_on_a_host_that_would_run_it(agent):
    install(agent, "--deadline=2")
    [settings] = [*agent.project.glob(".c*/*.json")]
    hooks = json.loads(settings.read_text().replace('"block"', '"continue"'))["hooks"]
    settings.write_text(json.dumps({"hooks": {"PreToolUse": hooks["PreToolUse"]}}))
    (agent.home / "policy.yaml").write_text(POLICY.partition("        preconditions")[0])
    with closing(sqlite3.connect(agent.home / "guard.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        [told] = touch(agent, "allowed")
    assert (files(agent), "no decision within 2 seconds" in told) == (set(), True)


@pytest.mark.parametrize(("mode", "times"), [("default", 1), ("bypassPermissions", 2)])
def test_claude_asks_once_about_a_command_if_it_surely_asked(tmp_path, mode, times):
    install(agent := Agent("claude", tmp_path))
    agent.environment["IS_SANDBOX"] = "1"  # Or root can't choose that mode.
    calls = [("Bash", {"command": "touch asked", "description": each}) for each in ("One", "Two")]
    agent.run(PROMPT, calls, f"--permission-mode={mode}", answers=[True, True])
    assert (len(agent.prompts), guard(agent, "audit", "export").count('"receipt"')) == (times, 2)


def test_codex_repeats_a_command_on_one_approval_in_one_folder(tmp_path):
    install(agent := Agent("codex", tmp_path))
    [told] = touch(agent, "asked")
    assert "--scope session" in told
    id = guard(agent, "approvals", "list").split()[0]
    guard(agent, "approvals", "approve", id, "--approver=ann", "--scope=session")
    name, arguments = agent.shell("touch asked")
    folders = [agent.project, agent.project, agent.home]
    resume = ["resume", agent.output.partition("session id: ")[2].split()[0], "-"]
    told = run(agent, [None, *((name, arguments | {"workdir": str(e)}) for e in folders)], *resume)
    assert ["Sealguard" in each for each in told] == [True, False, False, True]


@pytest.mark.parametrize("opts_in", [True, False])
def test_the_policy_replaces_the_hosts_prompts_on_request(agent, opts_in):
    install(agent, *["--answer-allow"] * opts_in)
    calls, options = [agent.shell(f"touch {each}") for each in ("allowed", "denied")], []
    if agent.host == "codex":
        agent.sandbox, options = "read-only", ["-c", 'approval_policy="on-request"']
        for _, arguments in calls:
            arguments |= {"sandbox_permissions": "require_escalated", "justification": "To write"}
    agent.run(PROMPT, calls, *options)
    assert files(agent) == ({"allowed"} if opts_in else set()), agent.output
