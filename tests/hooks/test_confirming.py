"""`confirm: user` at a coding agent's prompt."""

from tests.hooks.test_events import approve_as_told, records


def test_the_user_is_asked_once_no_role_is_outstanding(claude, guard):
    entry = "action: allow, confirm: user, ask_if: [{when: args.big, approvers: manager}]"
    text = claude.policy.read_text().replace("action: ask, approvers: [manager]", entry)
    claude.policy.write_text(text)
    assert claude.verdict("deploy", big=False) == "ask"
    assert claude.verdict("deploy", big=True) == "deny"
    assert approve_as_told(guard, claude, "--approver", "max", "--role", "manager") == 0
    call = claude.call("deploy", big=True)
    assert claude.before(call) == "ask"
    claude.after(call)
    answers = [(each["approver"], each["status"]) for each in records(claude, "approval")]
    assert answers == [("max", "pending"), ("ann", "granted")]


def test_a_rejected_call_that_ran_all_the_same_is_logged_soundly(codex, guard):
    call = codex.call("inbox")
    assert codex.before(call) == "deny"
    where = "--store", codex.store
    id = guard("approvals", "list", *where).output.split()[0]
    guard("approvals", "reject", id, "--approver", "ann", "--note", "Not mine", *where)
    assert codex.verdict("inbox") == "deny"
    assert "Not mine" in codex.reason
    codex.after(call)
    assert codex.verdict("post") == "deny"
    assert guard("audit", "verify", "--proofs", *where).exit_code == 0
