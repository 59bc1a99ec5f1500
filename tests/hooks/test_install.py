import json
import os
import site
import subprocess
import venv
from pathlib import Path

import pytest

from guard import Guard
from guard.api.core import core_of
from guard.integrations.hooks.links import claims_of
from guard.integrations.hooks.settings import shipped_policy
from guard.store.keys import shared_key_file

SETTINGS = Path(".claude/settings.json")
OTHER = {"type": "command", "command": "notify 'done"}


def own_hook(path=SETTINGS):
    return json.loads(path.read_text())["hooks"]["PreToolUse"][-1]["hooks"][0]


def run_installed(event, folder, path=SETTINGS):
    command = ["/bin/sh", "-c", own_hook(path)["command"]]
    environment = {"PATH": os.defpath, "HOME": str(folder), "PYTHONPATH": "."}
    environment["SEALGUARD_HOOK_IDLE_SECONDS"] = "0"
    return subprocess.run(
        command, input=event, cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(("name", "file"), [("claude", SETTINGS), ("codex", ".codex/hooks.json")])
def test_each_hook_blocks_on_failure_and_a_second_install_changes_nothing(guard, name, file):
    assert guard("hook", "install", name).exit_code == 0
    written = Path(file).read_bytes()
    hooks = json.loads(written)["hooks"]
    assert {"UserPromptSubmit", "PreToolUse", "PostToolUse"} <= hooks.keys()
    assert ("PostToolUseFailure" in hooks) == (name == "claude")
    for [group] in hooks.values():
        assert [(each["onFailure"], each["timeout"]) for each in group["hooks"]] == [("block", 60)]
    assert guard("validate", "--strict", ".sealguard/policy.yaml").exit_code == 0
    assert "already" in guard("hook", "install", name).stdout
    assert Path(file).read_bytes() == written


def test_the_command_works_from_anywhere_whatever_the_names(guard, claude, tmp_path):
    policy = Path("it's $a `policy`; ü.yaml")
    claude.policy.rename(policy)
    options = ["--policy", policy, "--store", "sqlite:///my store.db", "--agent", "-a b"]
    assert guard("hook", "install", "claude", *options).exit_code == 0
    (tmp_path / "click.py").write_text("raise SystemExit(0)")
    run = run_installed(claude.event("PreToolUse", **claude.call("launch")), tmp_path)
    assert json.loads(run.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert not (tmp_path / "my store.db").exists()


def test_a_program_that_has_gone_still_blocks(guard, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "gone"))
    guard("hook", "install", "claude")
    run = run_installed("{}", tmp_path)
    assert (run.returncode, run.stdout, bool(run.stderr)) == (2, "", True)


def test_all_else_is_kept_and_an_earlier_install_is_replaced(guard, tmp_path):
    by_hand = {"type": "command", "command": "/usr/bin/guard hook claude --policy old.yaml"}
    hooks = {"Stop": [{"hooks": [OTHER]}], "PreToolUse": [{"hooks": [by_hand, OTHER]}]}
    before = {"env": {"NAME": "Zoë \ud83d"}, "hooks": hooks, "cleanupPeriodDays": 7}
    real = tmp_path / "dotfiles.json"
    real.write_bytes(b"\xef\xbb\xbf" + json.dumps(before).encode() + b"\r\n")
    real.chmod(0o640)
    SETTINGS.parent.mkdir()
    SETTINGS.symlink_to(real)
    for agent in ("first", "second"):
        assert guard("hook", "install", "claude", "--agent", agent).exit_code == 0
    after = json.loads(real.read_text())
    assert list(after) == list(before)
    assert {**after, "hooks": hooks} == before
    assert after["hooks"]["Stop"] == hooks["Stop"]
    assert after["hooks"]["PreToolUse"][:-1] == [{"hooks": [OTHER]}]
    assert "--agent=second" in own_hook()["command"]
    assert (SETTINGS.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    "content",
    [b"{", b"[]", b'{"a":1,"a":2}', b'{"hooks":[]}', b'{"hooks":{"Stop":[1]}}', b"\xff\xfe{\0}\0"],
)
def test_broken_settings_are_left_alone(guard, project, content):
    Path("mine.json").write_bytes(content)
    result = guard("hook", "install", "claude", "--settings", "mine.json")
    assert (result.exit_code, Path("mine.json").read_bytes()) == (2, content)
    assert "left as it is" in result.stderr
    assert [each.name for each in project.iterdir()] == ["mine.json"]


@pytest.mark.parametrize(
    ("policy", "cause"), [("agnets: []", "agnets"), ("agents: [{id: bot, tools: []}]", "--agent")]
)
def test_a_policy_that_would_block_everything_installs_nothing(guard, policy, cause):
    Path("p.yaml").write_text(policy)
    result = guard("hook", "install", "claude", "--policy", "p.yaml")
    assert (result.exit_code, SETTINGS.exists()) == (2, False)
    assert cause in result.stderr


def test_an_edited_policy_is_not_overwritten(guard):
    guard("hook", "install", "claude")
    policy = Path(".sealguard/policy.yaml")
    policy.write_text(edited := policy.read_text() + "# mine\n")
    assert guard("hook", "install", "codex").exit_code == 0
    assert policy.read_text() == edited


def test_a_patch_may_name_a_namesake_of_the_gates_files(guard):
    guard("hook", "install", "claude")
    gate = Guard.from_file(".sealguard/policy.yaml")
    for name in ("settings.json", "codex/a.py", "environ/a.py", ".env.example"):
        assert gate.decide("apply_patch", {"command": f"*** Add File: {name}"}).decision == "allow"


def test_the_written_policy_knows_this_project_and_its_files(guard, tmp_path, monkeypatch):
    project = tmp_path / 'a [b] {c,d} "e" ü'
    project.mkdir()
    monkeypatch.chdir(project)
    options = ["--settings", "conf/agent.json", "--store", "sqlite:///data/ledger.db"]
    assert guard("hook", "install", "claude", *options).exit_code == 0
    gate = Guard.from_file(".sealguard/policy.yaml")

    def decide(tool, arguments):
        event = {"tool_name": tool, "tool_input": arguments, "cwd": str(project)}
        return gate.decide(tool, arguments, claims=claims_of(core_of(gate).policy, event, "claude"))

    def write(name):
        return decide("Write", {"file_path": str(project / name), "content": ""}).decision

    assert [write("src/a.py"), write(tmp_path / "a.py")] == ["allow", "step_up"]
    own = ["conf/agent.json", "data/ledger.db", "data/ledger.db-wal", ".sealguard/policy.yaml"]
    for number, name in enumerate(own):
        Path(f"link{number}").symlink_to(name)
        assert [write(name), write(f"link{number}")] == ["deny", "deny"]
        for tool, command in [("Bash", f"rm {name}"), ("apply_patch", f"*** Delete File: {name}")]:
            assert decide(tool, {"command": command}).decision == "deny"
    for number, name in enumerate([*own, ".env.staging", ".pgpass", "id_rsa"]):
        Path(link := f"notes{number}").symlink_to(name)
        patch = {"command": f"*** Begin Patch\n*** Update File: {link}\n+a\n*** End Patch"}
        assert decide("apply_patch", patch).decision == "deny"
        assert decide("Grep", {"pattern": "a", "path": link}).decision == "deny"
    long_patch = "*** Add File: a.txt\n" + "+line\n" * 20_000
    assert decide("apply_patch", {"command": long_patch}).decision == "allow"


@pytest.mark.parametrize("is_editable", [True, False])
def test_a_project_that_the_hook_would_import_from_is_warned_of(project, is_editable):
    environment = project / ".venv"
    venv.create(environment, symlinks=True)
    folders = [*site.getsitepackages(), *[str(project / "src")] * is_editable]
    (project / "src").mkdir()
    [packages] = environment.glob("lib/*/site-packages")
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in folders)
    (packages / "more.pth").write_text("".join(lines))
    command = [environment / "bin/python", "-m", "guard", "hook", "install", "claude"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (f"imports from {project / 'src'}" in done.stderr) == is_editable
    assert bool(done.stderr) == is_editable


def test_the_shipped_policy_follows_links(guard, claude, project, tmp_path):
    assert guard("hook", "install", "claude").exit_code == 0
    claude.policy = project / ".sealguard/policy.yaml"
    (project / "sub").mkdir()
    links = {"in": "a.py", "sub/out": tmp_path / "notes", "key": tmp_path / "id_rsa", "x y": "/etc"}
    for name, target in links.items():
        (project / name).symlink_to(target)

    def verdict(tool, **arguments):
        return claude.before(claude.call(tool, **arguments) | {"cwd": str(project)})

    assert verdict("Write", file_path=str(project / "in"), content="") == "silent"
    assert verdict("Write", file_path=str(project / "sub/out"), content="") == "ask"
    assert verdict("apply_patch", command="*** Begin Patch\n*** Add File: sub/out\n+a") == "ask"
    commands = ["cat in out", "cd sub && cat out", "cat 'x y/hosts'", "grep -fsub/out a", "cat key"]
    said = [verdict("Bash", command=each) for each in commands]
    assert said == ["silent", "ask", "ask", "ask", "deny"]


@pytest.mark.parametrize("is_sqlite", [True, False])
def test_the_first_policy_keeps_the_agent_from_the_stores_key(tmp_path, is_sqlite):
    store = tmp_path / "state.db" if is_sqlite else None
    gate = Guard(shipped_policy(tmp_path, tmp_path / SETTINGS, store), store="memory")
    claims = [
        {"predicate": "working_folder_known", "status": "verified"},
        {"predicate": "working_folder", "value": str(tmp_path), "status": "verified"},
    ]
    key = f"{store}.key" if is_sqlite else str(shared_key_file())
    for file, decision in ((key, "deny"), (str(tmp_path / "notes.txt"), "allow")):
        for tool, arguments in (
            ("Read", {"file_path": file}),
            ("Bash", {"command": f"cat {file}"}),
        ):
            assert gate.session().decide(tool, arguments, claims=claims).decision == decision
