import json
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE

import pytest

GUARD = [sys.executable, "-m", "guard"]


def test_version(guard):
    assert guard("--version").stdout == f"sealguard {version('sealguard')}\n"


def test_help_lists_the_commands_and_no_private_module(guard):
    listed = guard("--help").stdout.partition("Commands:")[2].strip().partition("\n\n")[0]
    names = {line.split()[0] for line in listed.splitlines()}
    assert names >= {"check", "compile", "demo", "explain", "init", "schema", "validate"}
    assert not any(name.startswith("_") for name in names)


@pytest.mark.parametrize("is_from_environment", [False, True])
def test_commands_share_a_default_store(guard, write, monkeypatch, is_from_environment):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: Path("state"))
    monkeypatch.setenv("SEALGUARD_STORE", "sqlite:///ours.db" * is_from_environment)
    store = "sqlite:///ours.db" if is_from_environment else "sqlite:///state/guard.db"
    assert "there is no store" in guard("approvals", "list").stderr
    policy = write("policy.yaml", "{default: ask, agents: [{id: default}]}")
    asked = json.loads(guard("check", "-p", policy, "--store", store, input={"tool": "x"}).stdout)
    assert asked["approval_id"] in guard("approvals", "list").stdout
    assert asked["decision_id"] in guard("audit", "list").stdout
    assert asked["decision_id"] in guard("audit", "export").stdout
    assert guard("config", "history").exit_code == 0
    assert Path("state").exists() is not is_from_environment
    assert guard("audit", "verify").exit_code == 2


@pytest.mark.parametrize(
    "command",
    [["explain", "-"], ["audit", "list", "log.jsonl"], ["audit", "show", "1", "log.jsonl"]],
)
def test_json_is_short_for_a_format(guard, write, command):
    guard("check", "--store", "sqlite:///guard.db", input={"tool": "x"})
    write("log.jsonl", guard("audit", "export", "--store", "sqlite:///guard.db").stdout)

    def keys(*options):
        printed = guard(*command, *options, input={"tool": "x"}).stdout
        return list(json.JSONDecoder().raw_decode(printed)[0])

    assert keys("--json") == keys("--format", "json") == keys("--json", "--format", "JSON")
    other = "table" if "list" in command else "tree"
    assert "not both" in guard(*command, "--json", "--format", other).stderr


def test_a_misspelt_command_gets_a_near_match(guard):
    result = guard("valdate")
    assert result.exit_code == 2
    assert "did you mean 'validate'?" in result.stderr
    assert guard("_common").exit_code == 2


def test_a_command_imports_no_other():
    script = "import sys, guard.cli; guard.cli.main(['schema'], standalone_mode=False); "
    script += "sys.exit('guard.cli.validate' in sys.modules or 'sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize("command", ["check", "explain", "compile"])
def test_a_bad_policy_is_a_located_message_and_no_answer(guard, write, command):
    result = guard(command, "-p", write("p.yaml", "agnets: []"), "-", input={"tool": "x"})
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("p.yaml:1:1: error: unknown key 'agnets'")


def test_a_missing_policy_never_falls_back_to_the_starter(guard):
    for name in ("gone.yaml", ""):
        result = guard("check", "--policy", name, input={"tool": "x"})
        assert (result.exit_code, result.stdout) == (2, "")
        assert "can't read the file" in result.stderr


def test_a_closed_pipe_ends_it_quietly():
    with subprocess.Popen([*GUARD, "check"], stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert process.communicate(b'{"tool": "x"}\n' * 3)[1] == b""
    assert process.returncode != 0


def test_ctrl_c_ends_it_quietly():
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*GUARD, "check"], stdin=PIPE, stdout=PIPE, stderr=PIPE, preexec_fn=as_in_a_terminal
    ) as process:
        process.stdin.write(b'{"tool": "x"}\n')
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        # Python notices a signal that lands just before a read only when that read returns.
        assert process.communicate(timeout=60) == (b"", b"")
        assert process.returncode == 130


def test_demo_shows_each_decision_and_a_proof_on_one_screen(guard, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = guard("demo").stdout.splitlines()
    decisions = [line.split()[0] for line in lines if "  refund(" in line or "  run_sql(" in line]
    assert decisions == ["allow", "deny", "allow", "step_up", "step_up", "deny"]
    assert any(line.endswith("│ args.amount = 120") for line in lines)
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 80


def test_colour_is_for_terminals_that_want_it(guard, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" not in guard("demo").stdout
    assert "\x1b" in guard("demo", color=True).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in guard("demo", color=True).stdout


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ([], "policy.yaml"),
        (["a/b.yml"], "a/b.yml"),
        (["."], "policy.yaml"),
        (["d"], "d/policy.yaml"),
    ],
)
def test_init_writes_a_policy_with_no_warnings(guard, given, written):
    assert guard("init", *given).exit_code == 0
    assert guard("validate", "--strict", written).stdout == f"{written}: ok\n"
    assert guard("init", "-").stdout == Path(written).read_text("utf-8")


def test_init_overwrites_only_when_forced(guard, write):
    write("policy.yaml", "mine")
    result = guard("init")
    assert (result.exit_code, Path("policy.yaml").read_text()) == (2, "mine")
    assert "--force" in result.stderr
    assert guard("init", "--force").exit_code == 0
    assert "agents:" in Path("policy.yaml").read_text()


@pytest.mark.parametrize("path", ["file/policy.yaml", "policy.json"])
def test_init_says_why_it_cannot_write(guard, write, path):
    write("file", "")
    result = guard("init", path)
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: ")
    assert "--force" not in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "check --store a --store=b",
        "explain --format json --format tree -",
        "init --from-audit --store a --store b",
        "audit verify --store a --store b",
        "hook claude --store a --store b",
        "mcp proxy --store a --store b -- server",
    ],
)
def test_a_repeated_option_is_refused(guard, line):
    result = guard(*line.split(), input="")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "is given twice" in result.stderr


def test_only_a_command_that_enforces_needs_a_store(guard, write):
    policy = write("p.yaml", "{budgets: {calls: {limit: 1}}, agents: []}")
    result = guard("check", "-p", policy, input={"tool": "x"})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--store memory" in result.stderr
    for words in (["check", "--store", "memory"], ["explain"], ["compile"]):
        assert guard(*words, "-p", policy, "-", input={"tool": "x"}).exit_code == 0
    assert guard("validate", policy).exit_code == 0
    hook = guard("hook", "install", "claude", "-p", policy, "--store", "memory")
    assert "can't be in memory" in hook.stderr


def test_the_first_policy_refunds_no_more_than_an_order_cost(guard, shop, refund):
    def decisions(*requests):
        lines = "\n".join(map(json.dumps, requests))
        answers = guard("check", "-p", shop, "--store", "memory", input=lines).stdout
        return [json.loads(line)["decision"] for line in answers.splitlines()]

    assert decisions(*map(refund, [-5, 400, 400, 100, 401])) == [
        *("deny", "allow", "step_up", "allow", "deny")
    ]
    assert decisions(refund(5) | {"user": "eve"}) == ["deny"]
