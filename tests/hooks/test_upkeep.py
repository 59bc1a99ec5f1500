"""`guard hook status` and `uninstall`, and the installed command in each shell."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from guard.integrations.hooks import client, command_line
from guard.integrations.hooks.answering import Setup
from guard.integrations.hooks.hosts import HOSTS
from tests.conftest import missing_server
from tests.hooks import residents
from tests.hooks.test_install import OTHER, SETTINGS, own_hook

_TOOLS = Path(__file__).parents[2] / ".tools/powershell/bin"
AWKWARD = 'it\'s "a" $b `c` %d% (e) & f; ü+\\ “g”'


def shell(name):
    if not (program := shutil.which(name) or shutil.which(name, path=_TOOLS)):
        missing_server(f"{name} is not installed")
    return [program, "-NoProfile", "-Command"] if name == "pwsh" else [program, "-c"]


def run_in(name, event, idle="0"):
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    environment = os.environ | quiet | ({client.IDLE_VARIABLE: idle} if idle else {})
    command = [*shell(name), own_hook()["command"]]
    return subprocess.run(command, input=event, env=environment, capture_output=True, text=True)


def stand_in_for_host(tmp_path, monkeypatch, name, version):
    (program := tmp_path / "bin" / name).parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\necho '{version}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.defpath}")


@pytest.fixture
def installed(guard, tmp_path, monkeypatch):
    stand_in_for_host(tmp_path, monkeypatch, "claude", "2.1.358 (Claude Code)")
    assert guard("hook", "install", "claude").exit_code == 0
    yield
    residents.end_all(tmp_path)


def faults(guard):
    result = guard("hook", "status")
    found = [line.split(None, 1)[1] for line in result.stdout.splitlines() if "FAULT" in line]
    assert result.exit_code == bool(found), result.output
    return "\n".join(found)


@pytest.mark.parametrize("name", ["sh", "bash", "pwsh"])
def test_the_command_runs_in_each_shell_whatever_the_paths(guard, claude, tmp_path, name):
    (folder := tmp_path / AWKWARD.replace("\\", "")).mkdir()
    (folder / "env").symlink_to(sys.prefix)
    (folder / "guard").symlink_to(Path(client.__file__).parents[2])
    for each in ("rules", "worldstate_providers"):
        (folder / each).symlink_to(Path(client.__file__).parents[3] / each)
    policy = claude.policy.rename(tmp_path / AWKWARD.replace("f;", ".yaml"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.executable", str(folder / "env/bin/python"))
        patch.setattr(client, "__file__", str(folder / "guard/integrations/hooks/client.py"))
        assert guard("hook", "install", "claude", "-p", policy, "--user", AWKWARD).exit_code == 0
    run = run_in(name, claude.event("PreToolUse", **claude.call("pay", amount=60, to="Zoë")))
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"
    asked = json.loads(guard("approvals", "list", "--json").stdout)
    assert (asked["user"], asked["arguments"]["to"]) == (AWKWARD, "Zoë")
    (folder / "guard").unlink()
    broken = run_in(name, "{}")
    (folder / "env").unlink()
    for run in (broken, run_in(name, "{}")):
        assert (run.returncode, run.stdout, bool(run.stderr)) == (2, "", True)
    assert "Removed" in guard("hook", "uninstall").stdout


def test_a_windows_command_has_nothing_that_cmd_or_powershell_would_act_on(monkeypatch):
    monkeypatch.setattr(command_line, "PurePath", PureWindowsPath)
    monkeypatch.setattr("sys.executable", r"C:\Program Files (x86)\O'Neil & Co\python.exe")
    policy = PureWindowsPath(r"D:\100% a&b^\policy.yaml")
    setup = Setup(HOSTS["codex"], (policy,), r"sqlite:///C:\Users\Ann Lee\guard.db")
    line = command_line.hook_command(setup)
    program, _, rest = line.partition(" -E ")
    assert program == '''C:/"Program Files (x86)/O'Neil & Co/python.exe"'''
    assert not set(rest) & set("%&|<>^'\\")
    assert command_line.read_command(line, setup.host).words == setup.words()
    script = (
        "[Management.Automation.Language.Parser]::ParseInput($env:LINE, [ref]$null, [ref]$null)"
    )
    script += ".EndBlock.Statements[0].PipelineElements[0].GetCommandName()"
    read = subprocess.check_output([*shell("pwsh"), script], env=os.environ | {"LINE": line})
    assert read.decode().strip() == "C:/Program Files (x86)/O'Neil & Co/python.exe"


@residents.on_linux
def test_status_finds_the_resident_gate_and_uninstall_ends_it(guard, claude, installed, tmp_path):
    assert (faults(guard), "not running" in guard("hook", "status").stdout) == ("", True)
    assert run_in("sh", claude.event("UserPromptSubmit", prompt="Hi"), idle="").returncode == 0
    [id] = residents.process_ids(tmp_path)
    assert f"process {id}" in guard("hook", "status").stdout
    assert guard("hook", "uninstall").exit_code == 0
    assert residents.has_ended(id)
    assert (SETTINGS.exists(), Path(".sealguard/policy.yaml").exists()) == (False, True)
    assert guard("hook", "status").exit_code == 1


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"PreToolUse"', '"Stop"', "no hook sees every PreToolUse"),
        ('"matcher": "*"', '"matcher": "Bash"', "no hook sees every PreToolUse"),
        ('"timeout": 60', '"timeout": 10', "before the hook's own deadline"),
        ('"block"', '"continue"', "may run though the hook has failed"),
        ('{\n  "hooks"', '{"disableAllHooks": true, "hooks"', "disableAllHooks"),
        (sys.executable, "/gone/python", "has gone"),
        ("policy.yaml", "gone.yaml", "can't read the file"),
        (" --store=", " --stor=", "can't use '--stor'"),
    ],
    ids=range(8),
)
def test_status_finds_a_broken_install(guard, installed, old, new, fault):
    SETTINGS.write_text(SETTINGS.read_text().replace(old, new))
    assert fault in faults(guard)


def test_status_finds_a_broken_store_and_a_host_that_fails_open(guard, tmp_path, monkeypatch):
    guard("hook", "install", "codex", "--store=sqlite:///guard.db")
    stand_in_for_host(tmp_path, monkeypatch, "codex", "codex-cli 0.177.3")
    assert faults(guard) == ""
    stand_in_for_host(tmp_path, monkeypatch, "codex", "codex-cli 0.152.1")
    Path("guard.db").write_text("Not a database at all. " * 99)
    assert [line.split()[0] for line in faults(guard).splitlines()] == ["store", "host"]


def test_a_hook_of_the_first_release_runs_and_is_checked_and_replaced(guard, claude, installed):
    new = own_hook()["command"]
    old = f"{sys.executable} -E -P -m guard {' '.join(claude.words())} || exit 2"
    SETTINGS.write_text(SETTINGS.read_text().replace(json.dumps(new), json.dumps(old)))
    assert '"deny"' in run_in("sh", claude.event("PreToolUse", **claude.call("launch"))).stdout
    assert (faults(guard), "is slow" in guard("hook", "status").stdout) == ("", True)
    guard("hook", "install", "claude")
    assert SETTINGS.read_text().count('command":') == SETTINGS.read_text().count(client.__file__)


@pytest.mark.parametrize("indent", [4, "\t"])
def test_uninstall_leaves_the_file_as_it_was(guard, indent):
    hooks = {"Stop": [], "PreToolUse": [{"matcher": "Bash", "hooks": [OTHER]}]}
    SETTINGS.parent.mkdir()
    for data in ({"env": {"A": "ü"}}, {"hooks": hooks, "model": "opus"}):
        SETTINGS.write_text(before := json.dumps(data, indent=indent, ensure_ascii=False))
        guard("hook", "install", "claude")
        guard("hook", "install", "codex", "--answer-allow", "--settings", SETTINGS)
        assert guard("hook", "uninstall", "--settings", SETTINGS).exit_code == 0
        assert SETTINGS.read_text() == before
