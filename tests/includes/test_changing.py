"""Reload, drafts and rollback over several files."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError
from guard.cli import main
from guard.governance import live, saving
from tests.governance.conftest import service  # noqa: F401 (a fixture)
from tests.governance.support import ask, refusal, status
from tests.includes.support import PAY, ROOT, gate_of, refund, write

TREE = {"policy.yaml": ROOT, "teams/pay.yaml": PAY}
LOOSER = PAY.replace("100", "900")


def on_disk(folder):
    return {e.relative_to(folder).as_posix(): e.read_text() for e in folder.rglob("*.yaml")}


def approve(gate, draft, **file):
    review = ask(gate, "validate_draft", draft=draft, **file)
    accepted = [each["id"] for each in review["changes"]]
    return ask(gate, "approve_draft", draft=draft, base=review["base"], accepted=accepted, **file)


def test_the_watcher_waits_for_the_whole_set(tmp_path, monkeypatch):
    clock, gate = SimpleNamespace(now=0), gate_of(tmp_path, TREE)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def after(seconds):
        for _ in range(2):
            gate._core.governed().live._poll_file()
            clock.now += seconds / 2
        return refund(gate, 500).decision, bool(status(gate)["last_error"])

    write(tmp_path, {"teams/pay.yaml": LOOSER})
    assert after(0.5) == ("deny", False)
    write(tmp_path, {"teams/new.yaml": PAY})
    assert after(0.5) == after(2) == ("deny", False)
    assert status(gate)["files"] == ["policy.yaml", "teams/new.yaml", "teams/pay.yaml"]
    for cut in ("", "version: 2\n", PAY[:-5]):
        write(tmp_path, {"teams/new.yaml": cut})
        assert after(2) == ("deny", True)
    (tmp_path / "teams/new.yaml").unlink()
    assert after(2) == ("allow", False)


def test_a_draft_is_saved_to_its_own_file(tmp_path):
    gate, file = gate_of(tmp_path, TREE), "teams/pay.yaml"
    (tmp_path / file).write_bytes(PAY.replace("\n", "\r\n").encode())
    assert ask(gate, "config_text", file=file)["text"] == PAY
    review = ask(gate, "validate_draft", draft=LOOSER, file=file)
    (change,) = review["changes"]
    assert (change["file"], change["line"], change["risk"]) == (file, 6, "high")
    assert review["diff"].startswith(f"--- {file} in v1")
    edited = {change["id"]: "args.amount > 600"}
    ask(gate, "approve_draft", draft=LOOSER, file=file, base=review["base"], edited=edited)
    assert b"> 600" in (saved := (tmp_path / file).read_bytes()) and b"\r\n" in saved  # noqa: PT018
    assert (on_disk(tmp_path)["policy.yaml"], refund(gate, 500).decision) == (ROOT, "allow")
    ask(gate, "approve_alias", aliases={"pay_back": "refund"}, new_version="v2")
    assert gate.decide("pay_back", {"amount": 700}, agent_id="bot").reason == "forbidden"


def test_an_edit_to_any_file_moves_the_base(tmp_path):
    gate = gate_of(tmp_path, TREE)
    write(tmp_path, {"teams/new.yaml": PAY})
    assert refusal(gate, "approve_draft", draft=ROOT, base=status(gate)["revision"]) == "base_moved"


@pytest.mark.parametrize("path", ["other.yaml", "teams/../other.yaml", "teams/new.yaml", "*.yaml"])
def test_a_draft_reaches_no_other_file(tmp_path, path):
    gate = gate_of(tmp_path, {**TREE, "other.yaml": "hidden_word: 1"})
    body = {"draft": PAY, "file": path, "base": status(gate)["revision"]}
    assert refusal(gate, "approve_draft", **body) == "unknown_file"
    assert refusal(gate, "config_text", file=path) == "unknown_file"
    review = ask(gate, "validate_draft", draft=ROOT.replace("teams/*.yaml", f"'{path}'"))
    assert [each["message"] for each in review["errors"]] == [
        f"{path!r} is not one of the policy's files"
    ]


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        ("agents:", "mode: observe\nagents:", "high"),
        ("    tools:", "    mode: observe\n    tools:", "high"),
        ("        forbid_if", "        mode: observe\n        forbid_if", "high"),
        ("[args.amount > 100]", "[{when: args.amount > 100, mode: observe}]", "high"),
        ("[args.amount > 100]", "[{when: args.amount > 100, mode: enforce}]", "low"),
    ],
)
def test_a_move_to_observe_is_a_loosening(tmp_path, old, new, risk):
    gate, body = gate_of(tmp_path, TREE), {"draft": PAY.replace(old, new), "file": "teams/pay.yaml"}
    refund(gate, 500)
    assert ask(gate, "validate_draft", **body)["risk"] == risk
    assert ask(gate, "shadow_draft", **body)["counts"]["newly_allowed"] == (risk == "high")


def test_a_rollback_brings_back_the_whole_set(tmp_path):
    gate = gate_of(tmp_path, TREE)
    ask(gate, "config_history")
    (tmp_path / "teams/pay.yaml").unlink()
    later = {"policy.yaml": ROOT.replace("v1", "v2"), "teams/new.yaml": LOOSER}
    write(tmp_path, later)
    assert ask(gate, "config_reload")["version"] == "v2"
    for tree, decision in ((TREE, "deny"), (later, "allow")):
        ask(gate, "config_rollback")
        assert (on_disk(tmp_path), refund(gate, 500).decision) == (tree, decision)


def test_a_file_that_has_left_the_policy_is_not_overwritten(tmp_path):
    gate = gate_of(tmp_path, TREE)
    approve(gate, ROOT.replace("include: [teams/*.yaml]\n", ""))
    assert status(gate)["files"] == ["policy.yaml"]
    write(tmp_path, {"teams/pay.yaml": LOOSER})
    assert refusal(gate, "config_rollback") == "not_written"
    assert on_disk(tmp_path)["teams/pay.yaml"] == LOOSER


@pytest.mark.parametrize("writes", [1, 2])
def test_half_a_rollback_is_no_policy_and_can_be_finished(tmp_path, monkeypatch, writes):
    def config(*words):
        return CliRunner().invoke(main, ["config", *words, "--store", "sqlite:///g.db"])

    def dies(*arguments, done=[]):  # noqa: B006 (it counts)
        if len(done) == writes:
            raise SystemExit(9)
        done.append(replace_file(*arguments))

    monkeypatch.chdir(write(tmp_path, TREE).parent)
    config("history")
    write(tmp_path, {"policy.yaml": ROOT.replace("v1", "v2"), "teams/pay.yaml": LOOSER})
    replace_file = saving.replace_file
    with monkeypatch.context() as patch:
        patch.setattr(saving, "replace_file", dies)
        assert config("rollback", "v1").exit_code == 9
    with pytest.raises(PolicyError):
        Guard.from_file("policy.yaml")
    assert (config("rollback", "v1").exit_code, on_disk(tmp_path)) == (0, TREE)


def test_the_command_line_drafts_one_of_several_given_files(tmp_path, monkeypatch):
    def config(*words):
        given = "-p", "b/pay.yaml", "-p", "a/root.yaml", "--store", "sqlite:///g.db"
        return CliRunner().invoke(main, ["config", *words, "--file", "./b/pay.yaml", *given])

    root = ROOT.replace("include: [teams/*.yaml]\n", "")
    monkeypatch.chdir(
        write(tmp_path, {"draft": LOOSER, "a/root.yaml": root, "b/pay.yaml": PAY}).parent
    )
    review = json.loads(config("validate-draft", "draft", "--json").stdout)
    ids = review["changes"][0]["id"]
    assert (
        config("approve-draft", "draft", "--base", review["base"], "--accept", ids).exit_code == 0
    )
    assert on_disk(tmp_path) == {"a/root.yaml": root, "b/pay.yaml": LOOSER}
    assert config("show", review["base"]).stdout == PAY


def test_a_providers_file_may_include_and_its_service_may_not(tmp_path, service):  # noqa: F811
    provider = {"policy_provider": {"type": "http", "endpoint": service.url, "poll_seconds": 600}}
    service.body = ROOT
    with gate_of(tmp_path, {**TREE, "policy.yaml": provider}) as gate:
        assert "a service can't include" in status(gate)["last_error"]["message"]
        service.body = ROOT.replace("include: [teams/*.yaml]\n", "")
        write(tmp_path, {"policy.yaml": {**provider, "include": "teams/*.yaml"}})
        ask(gate, "config_reload")
        assert [refund(gate, each).decision for each in (5, 500)] == ["allow", "deny"]
