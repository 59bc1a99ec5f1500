"""`guard config`, and what a write leaves of the file."""

import json
import os
import signal
import subprocess
import sys
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from guard import Guard, RefusedError, StoreError
from guard.cli import main
from guard.governance.history import History
from guard.governance.texts import set_value
from tests.governance.support import SHOP, activate, approval, ask, events, refund, refusal, shop

ALIAS = "approve-alias", "auth_ok=user_authenticated", "--new-version", "v2"
WITH_ALIAS = shop("v2") + "aliases: {auth_ok: user_authenticated}\n"


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


@pytest.fixture
def config(policy, url):
    def run(*arguments, exits=0, policy=policy):
        command = ["config", *arguments, "--policy", str(policy), "--store", url]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result.output

    return run


@pytest.mark.parametrize("mark", [b"", BOM_UTF8])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_write_keeps_comments_bom_line_ends_mode_and_link(config, policy, mark, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode()

    policy.write_bytes(saved(SHOP))
    policy.chmod(0o640)
    (link := policy.with_name("link.yaml")).symlink_to(policy.name)
    config(*ALIAS, policy=link)
    assert policy.read_bytes() == saved(WITH_ALIAS)
    config("rollback", "v1", policy=link)
    assert policy.read_bytes() == saved(SHOP)
    assert link.is_symlink()
    assert policy.stat().st_mode & 0o777 == 0o640
    assert not list(policy.parent.glob(".*"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("aliases:\n  a: b  # é\n# end\nx: 1\n", "aliases:\n  a: b  # é\n  k: v\n# end\nx: 1\n"),
        ("aliases: {}  # none\n", "aliases: {k: v}  # none\n"),
        ("aliases: {😀: b, }\n", "aliases: {😀: b, k: v, }\n"),
        ("aliases:\nx: 1", "aliases: {k: v}\nx: 1"),
        ("---\nx: |\n  text\n...\n", "---\nx: |\n  text\naliases: {k: v}\n...\n"),
        ("x:\n- a\n- b", "x:\n- a\n- b\naliases: {k: v}"),
        ('{\n\t"x": "\\ud83d\\ude00"\n}', '{\n\t"x": "\\ud83d\\ude00",\n "aliases": {"k": "v"}\n}'),
    ],
)
def test_one_value_is_set_and_the_rest_is_left(before, after):
    assert set_value(before, ("aliases", "k"), "v") == after


def test_an_edit_stays_text_and_stays_in_its_place():
    assert set_value("a: 1\n", ("a",), "x\ndefault: ask") == 'a: "x\\ndefault: ask"\n'
    with pytest.raises(RefusedError, match="anchor"):
        set_value("a: &shared {k: 1}\nb: *shared\n", ("a", "k"), 2)


def test_history_diff_and_rollback_of_a_broken_file(config, policy):
    config(*ALIAS, "--approver", "ann", "--note", "the new login")
    assert "by ann  the new login" in config("history")
    assert "added aliases > auth_ok" in config("diff")
    assert "-aliases: {auth_ok" in config("diff", "v2", "v1")
    policy.write_text("agents: [oops")
    assert "last good version: v2" in config("status", exits=1)
    assert "policy.yaml:" in config(*ALIAS, exits=2)
    config("rollback")
    assert policy.read_text() == WITH_ALIAS
    refused = json.loads(config("history", "--json"))["history"][1]
    assert config("show", refused["revision"]) == "agents: [oops"
    policy.unlink()
    config("rollback", "v1")
    assert policy.read_text() == SHOP


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["approve-alias", "a=user_authenticatd", "--new-version", "2"], "did you mean"),
        (["approve-alias", "account_locked=user_authenticated", "--new-version", "2"], "already"),
        (["approve-alias", "a=lookup", "--new-version", "v1"], "version in force"),
        (["approve-alias", "a", "--new-version", "2"], "expected A=B"),
        (["rollback", "v9"], "no version 'v9'"),
        (["rollback"], "no earlier policy"),
    ],
)
def test_a_refusal_changes_nothing(config, policy, arguments, said):
    assert said in config(*arguments, exits=2)
    assert policy.read_text() == SHOP


def test_policies_that_share_a_store_keep_their_own_histories(config, tmp_path):
    config(*ALIAS)
    (other := tmp_path / "other.yaml").write_text(shop("o1"))
    assert "no version 'v1'" in config("rollback", "v1", policy=other, exits=2)


def test_a_label_that_was_used_twice_is_not_guessed_at(policy):
    with Guard.from_file(policy) as gate:
        first = activate(gate, shop("v1", 900))["previous"]
        activate(gate, shop("v2"))
        assert refusal(gate, "config_rollback", version="v1") == "ambiguous_version"
        ask(gate, "config_rollback", version=first["revision"][:8])
        assert policy.read_text() == SHOP


def test_near_misses_are_suggested_and_never_applied(policy, any_store):
    sent = [{"predicate": name, "status": "verified"} for name in ("auth_ok", "weather_fine")]
    with Guard.from_file(policy, store=any_store) as gate:
        for tool in ("look_up", "launch_rocket"):
            gate.decide(tool)
        for amount in (1, 2):
            refund(gate, amount, sent)
        found = ask(gate, "alias_candidates")["candidates"]
        assert [(c["kind"], c["alias"], c["target"], c["count"]) for c in found] == [
            ("predicate", "auth_ok", "user_authenticated", 2),
            ("tool", "look_up", "lookup", 1),
        ]
        assert refund(gate, 1, sent).decision == "step_up"
        ask(gate, "approve_alias", aliases={c["alias"]: c["target"] for c in found}, new_version=2)
        assert refund(gate, 1, sent).decision == gate.decide("look_up").decision == "allow"
        assert ask(gate, "alias_candidates")["candidates"] == []


@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_concurrent_edit_is_not_overwritten(policy, monkeypatch, moment):
    with Guard.from_file(policy) as gate:
        body = approval(gate, shop("v2"))
        if moment == "before":
            policy.write_text(shop("theirs"))
        else:
            monkeypatch.setattr(os, "fsync", lambda _: policy.write_text(shop("theirs")))
        assert refusal(gate, "approve_draft", **body) == "base_moved"
        assert policy.read_text() == shop("theirs")
        assert events(gate) == [("loaded", "v1")]


def test_of_racing_writers_one_wins(policy):
    gates = [Guard.from_file(policy) for _ in range(6)]
    bodies = [approval(gate, shop(f"w{at}")) for at, gate in enumerate(gates)]
    with ThreadPoolExecutor(6) as threads:
        requests = ({"op": "approve_draft", **body} for body in bodies)
        answers = list(threads.map(Guard.handle, gates, requests))
    (winner,) = (each["version"] for each in answers if "error" not in each)
    assert policy.read_text() == shop(winner)


KILLED_AT_EACH_STEP = """
import json, os, signal, sys
from guard import Guard
from guard.common import files
from guard.governance import history, live

path, url, body = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
watched = {files.__file__, history.__file__, live.__file__}
steps_left = None

def trace(frame, event, _):
    global steps_left
    if frame.f_code.co_filename not in watched:
        return None
    steps_left -= event == "line"
    if steps_left < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return trace

Guard.from_file(path).handle({"op": "validate_draft", "draft": body["draft"]})
for line in sys.stdin:
    if not (child := os.fork()):
        gate, steps_left = Guard.from_file(path, store=url), int(line)
        sys.settrace(trace)
        os._exit("error" in gate.handle({"op": "approve_draft", **body}))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_a_kill_at_any_line_of_an_apply_leaves_the_old_file_or_the_new(policy, url):
    new, left = shop("v2", 5), set()
    body = json.dumps(approval(Guard(SHOP), new))
    command = [sys.executable, "-c", KILLED_AT_EACH_STEP, policy, url, body]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for step in range(1000):
            policy.write_text(SHOP)
            print(step, file=run.stdin, flush=True)
            if (code := int(run.stdout.readline())) != -signal.SIGKILL:
                break
            left.add(policy.read_text())
    assert (code, left) == (0, {SHOP, new})
    with Guard.from_file(policy, store=url) as gate:
        assert ask(gate, "config_rollback")["version"] == "v1"
    assert CliRunner().invoke(main, ["audit", "verify", "--store", url]).exit_code == 0


def test_a_draft_on_the_command_line(config, policy):
    (draft := policy.with_name("draft.yaml")).write_text(shop("v2", "+"))
    assert "draft.yaml:15:" in config("validate-draft", str(draft), exits=1)
    assert "draft.yaml:15:" in config("shadow-draft", str(draft), exits=2)
    draft.write_text(shop("v2", 500))
    review = json.loads(config("validate-draft", str(draft), "--json"))
    limit, version = (each["id"] for each in review["changes"])
    approve = "approve-draft", str(draft), "--base", review["base"], "--accept", version
    assert limit in config(*approve, exits=2)
    config(*approve, "--edit", f"{limit}=args.amount >= 200")
    assert refund(Guard.from_file(policy), 200).reason == "forbidden"


def test_a_reviewer_is_shown_the_whole_of_a_change(config, policy):
    long = f"100 and args.note != '{'x' * 300}' and args.to != 'eve'"
    entry = {"name": "wire", "ask_if": [f"args.amount > {long}"], "action": "allow"}
    (draft := policy.with_name("draft.yaml")).write_text(f"{SHOP}      - {json.dumps(entry)}\n")
    assert """args.to != 'eve'"], "action": "allow"}""" in config("validate-draft", str(draft))


def test_a_draft_that_is_swapped_after_its_review_is_refused(config, policy):
    (draft := policy.with_name("draft.yaml")).write_text(shop("v1", 101))
    review = json.loads(config("validate-draft", str(draft), "--json"))
    (id,) = (each["id"] for each in review["changes"])
    draft.write_text(shop("v1", 10**6))
    approve = "approve-draft", str(draft), "--base", review["base"], "--accept", id
    assert "makes no change" in config(*approve, exits=2)
    assert policy.read_text() == SHOP
    assert len(id) * 4 >= 128


def test_a_label_cannot_pose_as_another_policys_revision(policy):
    with Guard.from_file(policy) as gate:
        first = ask(gate, "config_status")["revision"]
        activate(gate, shop(json.dumps(first), 900))
        assert refusal(gate, "config_rollback", version=first) == "ambiguous_version"


def test_a_file_that_was_cut_off_is_no_version_to_go_back_to(config, policy):
    config("history")
    policy.write_text("version: v2\n")
    assert "no `agents`" in config("status", exits=1)
    assert "v2" not in config("history")
    config("rollback")
    assert policy.read_text() == SHOP


def test_a_gate_follows_an_approved_return_to_the_starter(config, policy, url):
    (draft := policy.with_name("draft.yaml")).write_text("version: v2\n")
    with Guard.from_file(policy, store=url) as gate:
        review = approval(gate, draft.read_text())
        accept = ",".join(review["accepted"])
        config("approve-draft", str(draft), "--base", review["base"], "--accept", accept)
        assert ask(gate, "config_reload")["version"] == "v2"
    assert "version: v2" in config("status")


def test_a_gate_that_lags_does_not_mislead_a_rollback(config, policy, url):
    with Guard.from_file(policy, store=url) as gate:
        config(*ALIAS)
        config("approve-alias", "look_up=lookup", "--new-version", "v3")
        assert [version for _, version in events(gate)] == ["v1", "v2", "v3"]
    assert "is now v2" in config("rollback")


def test_a_mistyped_path_is_not_taken_for_an_empty_history(config, policy):
    assert "can't read" in config("history", policy=policy.with_name("polcy.yaml"), exits=2)


def test_the_approver_is_recorded_once_the_store_is_back(policy, monkeypatch):
    def fail(*_, **__):
        raise StoreError("the store is down")

    with Guard.from_file(policy) as gate:
        assert events(gate) == [("loaded", "v1")]
        with monkeypatch.context() as patch:
            patch.setattr(History, "add", fail)
            ask(gate, "approve_draft", **approval(gate, shop("v2")), approver="ann")
        latest = ask(gate, "config_history")["history"][0]
    assert (latest["event"], latest["by"]) == ("draft_approved", "ann")


def test_aliases_on_the_command_line(config, policy, url):
    assert config("aliases") == "No near misses.\n"
    with Guard.from_file(policy, store=url) as gate:
        gate.decide("look_up")
    assert config("aliases") == "look_up=lookup  (tool, 1 decision)\n"
    assert policy.read_text() == SHOP
