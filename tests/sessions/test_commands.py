"""`guard seal` and `guard approvals`."""

import json
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, SigningKey, issue_seal, read_seal
from guard.cli import main
from tests.sessions.support import KEY, START, policy

STORE = "sqlite:///guard.db?synchronous=normal"
POLICY = policy(
    {"name": "pay", "ask_if": ["args.amount > 5"], "approvers": ["manager"], "redact": ["card"]},
    {"name": "p*", "approvers": ["finance", "owner"]},
    budgets={"money": {"limit": 100}},
    seal_keys=[KEY.public_key],
)
SPEC = "goal: Pay José\nuser: ann\ntools: [pay]\nbudgets: {money: 0.1}\n"
ISSUE = "seal", "issue", "spec.yaml", "--key", "key.pem"


def guard(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def issue(spec, *options):
    Path("spec.yaml").write_bytes(spec.encode())
    return guard(*ISSUE, *options)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("key.pem")
    Path("policy.json").write_text(json.dumps(POLICY))


@pytest.fixture
def gate():
    with Guard(POLICY, store=STORE) as opened:
        yield opened


def test_keygen_prints_only_the_public_key_and_overwrites_nothing():
    printed = guard("seal", "keygen", "--out", "new.pem").output
    assert guard("seal", "keygen", "--out", "new.pem").exit_code == 2
    assert printed == SigningKey.load("new.pem").public_key + "\n"
    assert stat.S_IMODE(Path("new.pem").stat().st_mode) == 0o600


@pytest.mark.parametrize("spec", [SPEC, "\ufeff" + SPEC.replace("\n", "\r\n\r\n")])
def test_an_issued_seal_opens_a_session(gate, spec):
    token = issue(spec, "--policy", "policy.json").output
    assert (read_seal(token).goal, str(read_seal(token).budgets["money"])) == ("Pay José", "0.1")
    session = gate.session(seal=token)
    reasons = [session.decide(tool, {"amount": 1}).reason for tool in ("pay", "ping")]
    assert reasons == ["allowed", "outside_seal"]


def test_a_parent_is_a_token_or_a_file():
    root = issue(SPEC).stdout
    Path("root.seal").write_text(f"\ufeff{root}\r\n", encoding="utf-8")
    for parent in (root, "root.seal"):
        child = read_seal(issue("agent_id: helper", "--parent", parent).stdout)
        assert (child.parent.id, child.user, child.agent_id) == (
            read_seal(root).id,
            "ann",
            "helper",
        )
    assert "neither a file nor a seal" in issue(SPEC, "--parent", "rot.seal").stderr
    assert "neither a file nor a seal" in issue(SPEC, "--parent", "").stderr
    expired = issue_seal(KEY, goal="Old", now=START.replace(year=2020))
    assert "has expired" in issue(SPEC, "--parent", expired).stderr


@pytest.mark.parametrize(
    ("spec", "errors"),
    [
        ("", ["1:1: error: expected a mapping"]),
        ("user: ann", ["1:1: error: a seal needs a goal"]),
        ("goal: a\ntools:\n", ["2:1: error: `tools` has no value"]),
        ("goal: a\ngoal: b", ["2:1: error: "]),
        ("goal: a\ntool: [pay]", ["2:1: error: unknown key 'tool'"]),
        (
            "goal: a\nexpires_in: soon\nbudgets: {mony: 1}\ntools: [{name: pay, ask_if: [1 +]}]",
            ["2:13: error: expected a duration", "3:11: error: unknown budget", "4:"],
        ),
    ],
)
def test_mistakes_in_a_spec_are_located_and_reported_together(spec, errors):
    result = issue(spec, "--policy", "policy.json")
    lines = [line for line in result.stderr.splitlines() if "hint:" not in line]
    assert (result.exit_code, result.stdout, len(lines)) == (2, "", len(errors)), lines
    for line, error in zip(lines, errors, strict=True):
        assert line.startswith(f"spec.yaml:{error}")


def test_the_policy_is_asked_about_the_key_and_the_tools():
    warned = issue("goal: a\ntools: [bay]", "-p", "policy.json")
    assert "spec.yaml:2:9: warning: the policy has no entry for 'bay'" in warned.stderr
    assert read_seal(warned.stdout).tools == ["bay"]
    Path("key.pem").write_bytes(SigningKey.generate().pem())
    refused = issue(SPEC, "-p", "policy.json")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "`seal_keys`" in refused.stderr


def test_inspect_shows_the_chain_and_says_what_it_checked():
    root = issue_seal(KEY, goal="Pay\x1b[2J\nvalid")
    result = guard("seal", "inspect", issue_seal(KEY, parent=root, tools=["pay"]))
    assert f"child of {read_seal(root).id}" in result.stdout
    assert r'goal     "Pay\u001b[2J\nvalid"' in result.stdout
    assert "not checked: whether the key is trusted" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("token", "flaw"),
    [
        (issue_seal(SigningKey.generate(), goal="a"), "seal_keys"),
        (issue_seal(KEY, goal="a", now=START.replace(year=2020)), "has expired"),
        (issue_seal(KEY, goal="a", budgets={"mony": 1}), "did you mean 'money'"),
        (issue_seal(KEY, goal="a").rpartition(".")[0] + "." + "A" * 86, "signature"),
    ],
    ids=["untrusted", "expired", "misfit", "forged"],
)
def test_inspect_fails_on_a_flaw(token, flaw):
    result = guard("seal", "inspect", token, "--policy", "policy.json")
    assert result.exit_code == 1
    assert flaw in result.stdout.splitlines()[-1]


@pytest.mark.parametrize("by_id", [False, True])
def test_revoke_stops_an_open_session(gate, by_id):
    root = issue_seal(KEY, goal="a")
    child, id = issue_seal(KEY, parent=root), read_seal(root).id
    session, inspect = gate.session(seal=child), ("seal", "inspect", child, "--store", STORE)
    assert guard(*inspect, "-p", "policy.json").stdout.endswith("\nvalid\n")
    revoked = guard("seal", "revoke", id if by_id else root, "--store", STORE)
    assert revoked.stdout == f"revoked {id}\n"
    assert session.decide("ping").reason == "seal_invalid"
    assert guard(*inspect).stdout.endswith(f"invalid: the seal {id} has been revoked\n")


@pytest.mark.parametrize(
    "command",
    [
        "approvals list",
        "approvals show 1",
        "approvals approve 1 --approver max",
        "approvals reject 1 --approver max",
        f"seal revoke {'0' * 32}",
    ],
)
def test_a_store_that_does_not_exist_is_not_created(command):
    result = guard(*command.split(), "--store", "sqlite:///typo/guard.db")
    assert (result.exit_code, Path("typo").exists()) == (2, False)
    assert "there is no store at" in result.stderr


def test_an_empty_database_is_not_made_into_a_store(store):
    for _ in range(2):
        assert guard("approvals", "list", "--store", store).exit_code == 2


def test_show_has_every_character_of_what_would_run(gate):
    hidden = "\x1b[2K\r\n\x9b\u202e\u200d\xad\xa0\ufe0f\u3164\U000e0041"
    arguments = {"amount": 2**64 + 1, f"to{hidden}": f"{'x' * 500}{hidden}é", "card": "4111-1111"}
    id = gate.decide("pay", arguments, user=f"ann{hidden}").approval_id
    shown, listed, as_json = (
        guard("approvals", *command, "--store", STORE).stdout
        for command in (["show", id], ["list"], ["show", id, "--json"])
    )
    for text in (shown, listed, as_json):
        assert text.replace("\n", "").isprintable()
        assert not {*"\ufe0f\u3164"} & {*text}
        assert "4111-1111" not in text
    assert listed.count("\n") == 1
    assert '"card" is redacted' in shown
    del arguments["card"]
    pairs = [line.removeprefix("  argument") for line in shown.splitlines() if '": ' in line]
    assert json.loads(f"{{{','.join(pairs)}}}") == json.loads(as_json)["arguments"] == arguments


def test_approvers_answer_in_turn(gate):
    session = gate.session(user="ann")
    id = session.decide("pay", {"amount": 6}).approval_id

    def approve(name, role):
        options = "--approver", name, "--role", role, "--scope", "session", "--store", STORE
        return guard("approvals", "approve", id, *options).output

    assert "own user" in approve("ann", "manager")
    assert "needs the role" in approve("joe", "intern")
    assert approve("max", "manager") == f"{id} is pending; it still needs finance or owner\n"
    assert approve("fay", "finance") == f"{id} is granted\n"
    assert [session.decide("pay", {"amount": 6}).reason for _ in "12"] == ["allowed"] * 2
    assert guard("approvals", "list", "--store", STORE).stdout == ""
    assert "standing" in guard("approvals", "list", "--status", "all", "--store", STORE).stdout


def test_reject(gate):
    id = gate.decide("pay", {"amount": 6}).approval_id
    answer = id, "--approver", "max", "--role", "manager", "--role", "owner", "--store", STORE
    assert guard("approvals", "reject", *answer).stdout == f"{id} is rejected\n"
    assert guard("approvals", "approve", *answer).exit_code == 2
    assert gate.decide("pay", {"amount": 6}).reason == "approval_rejected"
    assert "there is no approval" in guard("approvals", "show", "nothing", "--store", STORE).stderr
