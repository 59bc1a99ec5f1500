"""A yes that is remembered, and the host's own prompts."""

import shlex

import pytest

from tests.hooks.test_events import approve_as_told, records


def say_yes(claude, command="rm x", before=None, after=None, **arguments):
    call = claude.call("Bash", command=command, **arguments)
    assert claude.before(call | (before or {})) == "ask"
    claude.after(call | (before or {}) | (after or {}))


def add_to_shell_entry(host, keys):
    text = host.policy.read_text().replace("argument: command", f"argument: command, {keys}")
    host.policy.write_text(text)


@pytest.mark.parametrize("may_vary", ["", "description"])
def test_a_yes_covers_that_command_in_that_folder_and_conversation(claude, guard, store, may_vary):
    claude.store = store
    add_to_shell_entry(claude, f"approval_may_vary: [{may_vary}]")
    say_yes(claude, description="Tidy up")
    for description in ("Tidy up", "Once more"):
        call = claude.call("Bash", command="rm x", description=description)
        assert claude.before(call) == "allow"
        claude.after(call)
    assert claude.verdict("Bash", command="rm x y", description="Tidy up") == "ask"
    assert claude.verdict("Bash", command="rm x", dangerouslyDisableSandbox=True) == "ask"
    again = {"command": "rm x", "description": "Tidy up"}
    assert claude.before(claude.call("Bash", **again) | {"cwd": "/srv"}) == "ask"
    claude.session = "another"
    assert claude.verdict("Bash", **again) == "ask"
    assert len(records(claude, "receipt")) == 3
    for check in (["verify", "--proofs"], ["replay"]):
        assert guard("audit", *check, "--store", store).exit_code == 0


def test_the_folder_is_the_one_that_the_command_started_in(claude):
    say_yes(claude, after={"cwd": "/srv/shop/sub"})
    assert claude.before(claude.call("Bash", command="rm x") | {"cwd": "/srv/shop/sub"}) == "ask"
    assert claude.verdict("Bash", command="rm x") == "allow"


def test_a_command_that_failed_had_its_yes_too(claude):
    claude.before(call := claude.call("Bash", command="rm x"))
    claude.tell("PostToolUseFailure", **call, error="Exit code 1")
    assert claude.verdict("Bash", command="rm x") == "allow"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *(({"permission_mode": e}, {}) for e in ("bypassPermissions", "auto", "dontAsk", None)),
        ({"permission_mode": "auto"}, {"permission_mode": "default"}),
        ({}, {"permission_mode": "bypassPermissions"}),
        ({}, {"tool_input": {"command": "rm y"}}),
        ({}, {"tool_use_id": "other"}),
        ({}, {"is_interrupt": True}),
    ],
    ids=str,
)
def test_a_run_that_proves_no_yes_is_not_remembered(claude, before, after):
    say_yes(claude, before=before, after=after)
    assert [claude.verdict("Bash", command=f"rm {e}") for e in "xy"] == ["ask", "ask"]


def test_the_log_names_no_user_who_may_not_have_been_asked(claude):
    say_yes(claude, before={"permission_mode": "auto"})
    assert [e["approver"] for e in records(claude, "approval")] == ["claude in the mode auto"]


@pytest.mark.parametrize("keys", ["confirm: user", "spend: {soft: 1}"])
def test_a_confirmation_and_an_overrun_are_asked_each_time(claude, keys):
    add_to_shell_entry(claude, keys)
    text = claude.policy.read_text().replace("budgets:", "budgets:\n  soft: {limit: 0, over: ask}")
    claude.policy.write_text(text)
    say_yes(claude)
    assert claude.verdict("Bash", command="rm x") == "ask"


def test_a_yes_answers_no_new_question_and_can_be_withdrawn(claude, guard):
    add_to_shell_entry(claude, """ask_if: ['session.saw("private")']""")
    say_yes(claude)
    claude.before(call := claude.call("inbox"))
    claude.after(call)
    say_yes(claude, description="a")
    where = "--store", claude.store
    id = guard("approvals", "list", "--status=standing", *where).stdout.splitlines()[-1].split()[0]
    assert guard("approvals", "reject", id, "--approver=ann", *where).exit_code == 0
    assert claude.verdict("Bash", command="rm x", description="b") == "ask"


def test_on_codex_the_yes_is_the_approval_that_the_message_asks_for(codex, guard):
    assert codex.verdict("Bash", command="rm x") == "deny"
    rest = shlex.split(codex.reason.partition("--approver NAME")[2].partition("`")[0])
    assert approve_as_told(guard, codex, "--approver=ann", *rest) == 0
    assert codex.before(codex.call("Bash", command="rm x") | {"cwd": "/srv"}) == "deny"
    assert [codex.verdict("Bash", command="rm x") for _ in range(2)] == ["silent"] * 2


def test_the_policy_may_replace_claudes_prompts_but_not_while_it_is_observed(claude):
    claude.options = ["--answer-allow"]
    said = [claude.verdict("Bash", command=each) for each in ("git log", "rm x", "ls")]
    assert said == ["allow", "ask", "deny"]
    assert claude.before(claude.call("post") | {"permission_mode": "plan"}) == "silent"
    claude.policy.write_text(claude.policy.read_text() + "mode: observe")
    said = [claude.verdict("Bash", command=each) for each in ("git log", "rm x", "ls")]
    assert said == ["allow", "silent", "silent"]


def test_codexs_prompt_is_answered_only_for_a_call_that_was_just_allowed(codex):
    def permits(command, **fields):
        given = {"command": command, "description": "It needs the network"}
        result = codex.send("PermissionRequest", tool_name="Bash", tool_input=given, **fields)
        assert result.exit_code == 0
        return '"behavior": "allow"' in result.stdout

    codex.verdict("Bash", command="git log")
    assert not permits("git log")
    codex.options = ["--answer-allow"]
    codex.policy.write_text(codex.policy.read_text() + "mode: observe")
    codex.before(call := codex.call("Bash", command="git fetch"))
    assert codex.verdict("Bash", command="rm x") == "silent"
    assert [permits("git fetch"), permits("git fetch", cwd="/srv")] == [True, False]
    assert [permits("rm x"), permits("git gc")] == [False, False]
    codex.after(call)
    assert not permits("git fetch")


@pytest.mark.parametrize(
    "command", ["npm test", "ls && uv run pytest", "./a.sh", "git commit -m a"]
)
def test_code_that_the_agent_may_have_written_does_not_leave_codexs_sandbox_unasked(codex, command):
    codex.options = ["--answer-allow"]
    codex.policy.write_text('agents: [{id: "*", tools: [{name: Bash, action: allow}]}]')
    for line, is_answered in ((command, False), ("git add a", True)):
        assert codex.verdict("Bash", command=line) == "silent"
        said = codex.send("PermissionRequest", tool_name="Bash", tool_input={"command": line})
        assert (said.exit_code, bool(said.stdout)) == (0, is_answered)
