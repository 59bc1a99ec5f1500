import re
import shlex
import subprocess
import sys
from contextlib import closing

import pytest

from guard import Guard
from guard.store import SqlStore
from tests.audit.logs import whole_records


def records(host, kind):
    return [each for each in whole_records(host.store) if each["kind"] == kind]


def approve_as_told(guard, host, *more):
    words = shlex.split(re.search("`guard (.*) --approver NAME", host.reason)[1])
    return guard(*words, *more).exit_code


def test_an_allow_is_silent_and_a_deny_says_why(host):
    assert host.verdict("Bash", command="git status") == "silent"
    assert host.verdict("launch") == "deny"
    assert "does not grant the tool" in host.reason


def test_missing_evidence_is_not_put_to_the_user(host):
    assert host.verdict("refund") == "deny"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": "git status", "description": "Zustand ändern"}),
        ("Bash", {"command": "rm x"}),
        ("pay", {"amount": 100.10}),
    ],
)
def test_the_hash_is_that_of_the_library(host, tool, arguments):
    host.verdict(tool, **arguments)
    expected = Guard.from_file(host.policy, store="memory").decide(tool, arguments).decision_hash
    assert [each["answer"]["decision_hash"] for each in records(host, "decision")] == [expected]


def test_prompts_make_the_goal(host):
    host.tell("UserPromptSubmit", prompt="Write to bo@example.com")
    host.tell("UserPromptSubmit", prompt="and to cy@example.com", source="user")
    assert host.verdict("mail", to=["bo@example.com", "cy@example.com"]) == "silent"
    assert host.verdict("mail", to="di@example.com") != "silent"


@pytest.mark.parametrize(
    "fields",
    [
        {"source": "system"},
        {"source": "sdk"},
        {"source": "schedule_wakeup"},
        {"agent_id": "a1"},
        {"prompt": "<task-notification> bo@example.com </task-notification>"},
    ],
)
def test_a_prompt_that_no_person_wrote_earns_no_trust(claude, fields):
    claude.tell("UserPromptSubmit", **{"prompt": "Write to bo@example.com", **fields})
    assert claude.verdict("mail", to="bo@example.com") == "ask"


def test_a_programs_prompts_can_be_trusted_on_request(claude):
    claude.options = ["--trust-sdk-prompts"]
    claude.tell("UserPromptSubmit", prompt="Write to bo@example.com", source="sdk")
    assert claude.verdict("mail", to="bo@example.com") == "silent"


def test_a_result_is_recorded(host, store):
    host.store = store
    call = host.call("contacts")
    assert host.before(call) == "silent"
    host.after(call, {"email": "bo@example.com"})
    assert host.verdict("mail", to="bo@example.com") == "silent"


@pytest.mark.parametrize("response", ["x" * 5_000_000, "half a pair \ud83d"], ids=["large", "cut"])
def test_a_call_counts_even_if_its_result_cannot_be_kept(claude, response):
    claude.before(call := claude.call("Bash", command="git status"))
    claude.after(call, response)
    assert claude.verdict("release") == "silent"


def test_a_failure_keeps_its_spend_and_meets_no_prerequisite(claude):
    for call in (claude.call("pay", amount=60), claude.call("Bash", command="git status")):
        claude.before(call)
        claude.tell("PostToolUseFailure", **call, error="Exit code 1")
    assert [claude.verdict("pay", amount=41), claude.verdict("release")] == ["deny", "deny"]


def test_codex_does_not_say_whether_a_command_succeeded(codex):
    codex.before(call := codex.call("Bash", command="git status"))
    codex.after(call, "fatal: not a git repository")
    assert codex.verdict("release") == "deny"


def test_a_review_spends_nothing(codex):
    assert codex.before({**codex.call("pay", amount=50), "review_only": True}) == "silent"
    assert [codex.verdict("pay", amount=50) for _ in range(3)] == ["silent", "silent", "deny"]


def test_a_confirmed_call_counts_once_and_a_declined_one_not_at_all(claude, guard, store):
    claude.store = store
    assert claude.verdict("pay", amount=99) == "ask"
    call = claude.call("pay", amount=60)
    assert claude.before(call) == "ask"
    claude.after(call)
    claude.after(call)
    assert [claude.verdict("pay", amount=each) for each in (41, 40)] == ["deny", "silent"]
    assert [each["approver"] for each in records(claude, "approval")] == ["ann"]
    assert guard("audit", "verify", "--store", store).exit_code == 0


def test_a_confirmed_call_labels_the_session_and_approves_no_other(claude):
    call = claude.call("inbox")
    assert claude.before(call) == "ask"
    assert claude.verdict("post") == "silent"
    claude.after(call)
    assert [claude.verdict("post"), claude.verdict("inbox")] == ["deny", "ask"]


def test_a_call_edited_at_the_prompt_counts_as_it_ran(claude):
    call = claude.call("pay", amount=60)
    assert claude.before(call) == "ask"
    claude.after({**call, "tool_input": {"amount": 90}})
    assert [claude.verdict("pay", amount=each) for each in (11, 10)] == ["deny", "silent"]


def test_a_confirmed_call_counts_though_the_budget_went_meanwhile(claude, guard):
    call = claude.call("pay", amount=60)
    assert claude.before(call) == "ask"
    assert claude.verdict("pay", amount=45) == "silent"
    claude.after(call)
    assert claude.verdict("pay", amount=1) == "deny"
    for check in ("verify", "replay"):
        assert guard("audit", check, "--store", claude.store).exit_code == 0


def test_a_call_that_was_never_put_to_the_user_counts_but_is_not_approved(host):
    host.after(host.call("inbox"))
    assert host.verdict("post") == "deny"
    assert records(host, "approval") == []


def test_a_refused_call_that_ran_earns_no_trust(claude):
    claude.policy.write_text(
        claude.policy.read_text().replace("contacts, action: allow", "contacts, action: deny")
    )
    call = claude.call("contacts")
    assert claude.before(call) == "deny"
    for _ in range(2):
        claude.after(call, {"email": "bo@example.com"})
    assert claude.verdict("mail", to="bo@example.com") == "ask"
    assert [each["status"] for each in records(claude, "receipt")] == ["unknown"]


def test_deepseeks_report_of_a_refused_call_counts_for_nothing(deepseek, guard):
    call = deepseek.call("inbox")
    assert deepseek.before(call) == "deny"
    deepseek.after(call, "Error: Sealguard: The call can't run yet.")
    assert deepseek.verdict("post") == "silent"
    assert approve_as_told(guard, deepseek, "--approver", "ann") == 0
    assert [deepseek.verdict("inbox"), deepseek.verdict("post")] == ["silent", "deny"]


def test_a_full_queue_changes_neither_who_is_asked_nor_what_counts(claude):
    claude.policy.write_text(claude.policy.read_text() + "sessions: {max_pending_approvals: 0}")
    assert claude.verdict("deploy") == "deny"
    call = claude.call("inbox")
    assert claude.before(call) == "ask"
    claude.after(call)
    assert claude.verdict("post") == "deny"


def test_codex_is_told_how_to_get_an_approval(codex, guard):
    assert codex.verdict("Bash", command="rm x") == "deny"
    assert approve_as_told(guard, codex, "--approver", "ann") == 0
    assert [codex.verdict("Bash", command="rm x") for _ in range(2)] == ["silent", "deny"]


def test_the_users_own_yes_does_not_stand_in_for_a_role(host, guard):
    assert host.verdict("deploy") == "deny"
    assert "the role manager" in host.reason
    assert approve_as_told(guard, host, "--approver", "ann", "--role", "manager") == 2
    assert approve_as_told(guard, host, "--approver", "max", "--role", "manager") == 0
    assert host.verdict("deploy") == "silent"


def test_the_model_is_not_shown_a_database_url(codex, postgresql):
    codex.store = postgresql.new_database()
    assert codex.verdict("deploy") == "deny"
    assert "--store URL" in codex.reason


def expire_sessions(host):
    with closing(SqlStore(host.store)) as store, store.locked() as sql:
        sql.run("UPDATE sessions SET expires = 0")
    with Guard(store=host.store) as later:
        later.session()


def test_an_expired_session_does_not_come_back_clean(claude):
    claude.before(call := claude.call("inbox"))
    claude.after(call)
    expire_sessions(claude)
    for result in (
        claude.send("UserPromptSubmit", prompt="Go on"),
        claude.send("PreToolUse", **claude.call("post")),
    ):
        assert (result.exit_code, result.stdout) == (2, "")
        assert "start a new conversation" in result.stderr
    claude.session = "another"
    assert claude.verdict("post") == "silent"


def test_a_fork_does_not_start_clean(host):
    host.tell("SessionStart", source="fork")
    assert host.send("PreToolUse", **host.call("post")).exit_code == 2


def test_an_expired_session_reopens_if_the_policy_reads_nothing_of_it(claude):
    claude.policy.write_text("agents: [{id: '*', tools: [{name: post, action: allow}]}]")
    claude.verdict("post")
    expire_sessions(claude)
    assert claude.verdict("post") == "silent"


def test_racing_processes_share_one_session_and_one_budget(claude):
    command = [sys.executable, "-m", "guard", *claude.words()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    processes = [subprocess.Popen(command, text=True, **pipes) for _ in range(4)]
    for process in processes:
        with process.stdin:
            process.stdin.write(claude.event("PreToolUse", **claude.call("pay", amount=40)))
        process.stdin = None
    outputs = [process.communicate(timeout=120) for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert sorted('"deny"' in out for out, _ in outputs) == [False, False, True, True]
    assert len(records(claude, "session_opened")) == 1


def test_a_result_is_found_by_call_id_only_for_its_own_agent():
    gate = Guard("agents: [{id: '*', tools: [{name: post, action: allow}]}]")
    allowed = gate.decide("post", agent_id="a", call_id="c1")
    body = {"op": "record_result", "call_id": "c1", "status": "succeeded"}
    assert gate.handle(body)["error"]["code"] == "unknown_call"
    assert gate.handle({**body, "decision_id": "1f"})["error"]["code"] == "invalid_input"
    assert gate.handle({**body, "agent_id": "a"})["decision_id"] == allowed.decision_id
