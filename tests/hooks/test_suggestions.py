"""`guard hook suggest`, under the shipped policy."""

from pathlib import Path

import pytest
import yaml

from tests.hooks.test_events import approve_as_told

POLICY = Path(".sealguard/policy.yaml")


@pytest.fixture
def send(guard, host, project):
    """Has the agent try a command, which then runs."""
    assert guard("hook", "install", host.name, "--store", host.store).exit_code == 0
    host.policy = POLICY

    def send(command, *, runs=True, **fields):
        call = host.call("Bash", command=command) | {"cwd": str(project)} | fields
        said = host.before(call)
        if runs and said == "deny" and "approvals approve" in host.reason:
            assert approve_as_told(guard, host, "--approver=ann") == 0
            host.before(call)
        if runs:
            host.after(call)
        return said

    return send


def test_what_was_approved_is_proposed_and_then_allowed(guard, host, send):
    assert "Nothing to suggest" in guard("hook", "suggest").stdout
    for each in ("python tools/seed.py --small", "npm run dev", "ls && npm run dev | tail -1"):
        send(each)
    send("npm run storybook", runs=False)
    if host.name == "claude":
        send("npm run preview", permission_mode="bypassPermissions")
    before, printed = POLICY.read_text(), guard("hook", "suggest").stdout
    assert yaml.safe_load(printed) == ["npm run dev", "python tools/seed.py --small"]
    assert POLICY.read_text() == before
    pasted = "".join(f"\n    {line}" for line in printed.splitlines())
    POLICY.write_text(before.replace("also_allowed: []", f"also_allowed:{pasted}"))
    host.session = "another"
    assert send("npm run dev") == "silent"
    assert send("npm run dev -- --host", runs=False) != "silent"
    assert "Nothing to suggest" in guard("hook", "suggest").stdout


def test_nothing_risky_or_wider_than_the_command_is_proposed(guard, send):
    for each in [
        *("git push origin main", "git reset --hard", "rm -rf build", "pip install x"),
        *("npm run deploy", "terraform destroy", "python /opt/other.py", "curl example.com"),
        *("python -c pass", "echo 1 | python", "echo 1 | mytool", "python - <<E\n1\nE"),
        *("mytool *", "mytool $X", "mytool 'a b'", "mytool '\x1b[2J\"\n- x'", "mytool \u0430"),
    ]:
        assert send(each) != "silent", each
    assert "Nothing to suggest" in guard("hook", "suggest").stdout


def test_a_policy_without_the_list_is_told_so(guard, claude):
    guard("hook", "install", "claude", "-p", claude.policy)
    result = guard("hook", "suggest")
    assert (result.exit_code, "no list `also_allowed`" in result.stderr) == (2, True)
