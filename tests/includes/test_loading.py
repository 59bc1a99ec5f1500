"""How several files become one policy."""

import json
import shutil

import pytest
from click.testing import CliRunner

from guard import Guard, Limits, PolicyError
from guard.api.core import core_of
from guard.cli import main
from guard.policy import files
from tests.includes.support import PAY, ROOT, errors, gate_of, refund, tools, write

ALLOW = {"name": "refund", "action": "allow"}


def names(gate):
    return sorted(core_of(gate).policy.files.texts)


def test_files_of_one_name_are_told_apart_wherever_the_tree_lies(tmp_path):
    tree = {
        "policy.yaml": ROOT.replace("teams/*", "teams/**/*"),
        "teams/a/rules.yaml": PAY,
        "teams/b/rules.yaml": "\ufeff" + PAY.replace("100", "50").replace("\n", "\r\n"),
    }
    here = refund(gate_of(tmp_path / "here", tree), 500)
    there = refund(gate_of(tmp_path / "far" / "away", tree), 500)
    assert {each.at for each in here.findings} == {"teams/a/rules.yaml:6", "teams/b/rules.yaml:6"}
    assert (here.findings, here.proof) == (there.findings, there.proof)
    assert here.policy_version == "v1"


def test_order_changes_no_hash(tmp_path):
    write(tmp_path, {"x/a.yaml": tools(ALLOW), "y/b.yaml": PAY})
    a, b = tmp_path / "x/a.yaml", tmp_path / "y/b.yaml"
    given = [Guard.from_file([a, b]), Guard.from_file(b, a), Guard.from_file([b, a, b])]
    included = [
        gate_of(tmp_path, {"p.yaml": {"include": each}})
        for each in (["x/a.yaml", "y/b.yaml"], ["y/*", "./y/../x/a.yaml"])
    ]
    whole = Guard(tools({**ALLOW, "forbid_if": ["args.amount > 100"]}))
    for amount in (5, 500):
        assert len({refund(e, amount).decision_hash for e in (*given, *included, whole)}) == 1
    for gates in (given, included):
        assert len({core_of(each).policy.digest for each in gates}) == 1


def test_a_glob_leaves_out_its_own_file_hidden_files_and_cases(tmp_path):
    junk = dict.fromkeys([".#b.yaml", "cases.yaml", "b.cases.yaml", "dir.yaml/x"], "junk")
    root = {**tools(ALLOW), "include": "*.{yaml,yml}"}
    gate = gate_of(tmp_path / "[odd]", {"policy.yaml": root, "B.YML": PAY, **junk})
    assert names(gate) == ["B.YML", "policy.yaml"]


def test_a_file_that_is_reached_twice_is_read_once(tmp_path):
    write(tmp_path, {"teams/a.yaml": "include: ../shared.yaml", "shared.yaml": "define: {a: 1}"})
    (tmp_path / "teams/b.yaml").symlink_to("../shared.yaml")
    assert len(names(gate_of(tmp_path, {"policy.yaml": ROOT}))) == 3


@pytest.mark.parametrize(
    ("tree", "said"),
    [
        ({}, "policy.yaml:2:11: can't read 'teams/*.yaml': No such file"),
        ({"teams/a.yml": PAY}, "policy.yaml:2:11: 'teams/*.yaml' matches no other file"),
        ({"teams/a.yaml": "include: b"}, "teams/a.yaml:1:10: there is no file 'teams/b'"),
        ({"teams/a.yaml": "include: ."}, "write ./*.yaml for a folder's files"),
        ({"teams/a.yaml": 'include: "a\\0[*"'}, "teams/a.yaml:1:10: "),
        ({"teams/a.yaml": "# later"}, "teams/a.yaml:1:1: the file is empty"),
        ({"teams/a.yaml": "- a"}, "teams/a.yaml:1:1: "),
        ({"teams/a.yaml": "a: ["}, "teams/a.yaml:2:1: not valid YAML"),
        ({"teams/a.yaml": "include: [{path: x, grant: false}]"}, "did you mean 'grants'"),
        ({"teams/a.yaml": PAY.replace("args.", "")}, "teams/a.yaml:6:21: unknown name 'amount'"),
        ({"teams/a.yaml": "include: ../policy.yaml"}, "the files include each other"),
        ({"teams/a.yaml": "policy_provider: {type: http, endpoint: x}"}, "can name a provider"),
    ],
)
def test_mistakes_are_placed_in_their_files(tmp_path, tree, said):
    assert said in errors(tmp_path, {"policy.yaml": ROOT, **tree})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("define: {big: 1}", None),
        ("budgets: {b: {limit: 1}}", None),
        ("evidence_routes: {p: {type: file, path: w}}", None),
        ("claims: {locked: {}}", "claims: {Locked: {}}"),
        ("aliases: {a: b}", None),
        ("tool_aliases: {a: b}", None),
        ("rules: [{rule_id: r, premises: [a], conclusion: b}]", None),
        ("default: deny", "default: ask"),
        ("sessions: {idle_timeout: 1h}", "sessions: {approval_timeout: 1h}"),
        ("audience: a", None),
        ("world_state: {claims: []}", "world_state: {type: file, path: w}"),
        ("world_state: {type: file, path: w}", "world_state: {claims: []}"),
    ],
)
def test_a_name_that_is_defined_twice_has_both_places(tmp_path, first, second):
    tree = {"policy.yaml": ROOT, "teams/a.yaml": first, "teams/b.yaml": f"\n{second or first}"}
    assert "defined twice: at teams/a.yaml:1 and teams/b.yaml:2" in errors(tmp_path, tree)


def test_names_and_standing_claims_are_shared(tmp_path):
    def standing(name):
        return {"world_state": {"claims": [{"predicate": name, "status": "verified"}]}}

    root = tools({**ALLOW, "preconditions": ["both"]}, include="*.yaml")
    tree = {"p.yaml": root, "a.yaml": standing("a"), "b.yaml": standing("b")}
    assert refund(
        gate_of(tmp_path, {**tree, "c.yaml": "define: {both: a and b}"}), 1
    ).execution_allowed


def test_a_route_reads_from_its_own_files_folder(tmp_path):
    tree = {"policy.yaml": ROOT}
    for team in "ab":
        route = {f"{team}_says": {"type": "file", "path": "world.json"}}
        entry = {"name": "refund", "preconditions": [f"{team}_says"]}
        tree[f"{team}/p.yaml"] = tools(entry, evidence_routes=route)
        tree[f"{team}/world.json"] = {
            "claims": [{"predicate": f"{team}_says", "status": "verified"}]
        }
    tree["policy.yaml"] = ROOT.replace("teams/*.yaml", "'*/p.yaml'")
    assert refund(gate_of(tmp_path, tree), 1).decision == "allow"


def test_a_files_mode_covers_only_that_file(tmp_path):
    tree = {"policy.yaml": ROOT, "teams/a.yaml": f"mode: observe\n{PAY}"}
    gate = gate_of(tmp_path, {**tree, "teams/b.yaml": PAY.replace("100", "900")})
    assert [refund(gate, each).decision for each in (500, 1000)] == ["allow", "deny"]
    assert gate.decide("other", agent_id="bot").decision == "deny"


def test_the_limits_are_on_the_whole(tmp_path, monkeypatch):
    root = write(tmp_path, {"policy.yaml": ROOT, **{f"teams/{n}.yaml": PAY for n in range(5)}})
    with pytest.raises(PolicyError, match="larger than 400 bytes"):
        Guard.from_file(root, limits=Limits(policy_bytes=400))
    monkeypatch.setattr(files, "MOST_FILES", 5)
    with pytest.raises(PolicyError, match="larger than 5 files"):
        Guard.from_file(root)


def test_a_text_reads_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"policy.yaml": ROOT, "teams/a.yaml": PAY}).parent)
    for policy in (ROOT, {"include": [str(tmp_path / "teams/a.yaml")]}):
        with pytest.raises(PolicyError, match="is not one of the policy's files"):
            Guard(policy)


def test_the_commands_take_several_and_the_log_needs_none(tmp_path, monkeypatch):
    def run(*words, input=None):
        return CliRunner().invoke(main, list(map(str, words)), input=input)

    monkeypatch.chdir(tmp_path)
    narrow = {"include": [{"path": "t/*.yaml", "grants": False}]}
    write(tmp_path / "p", {"a.yaml": tools(ALLOW), "b.yaml": narrow, "t/pay.yaml": PAY})
    call = {"tool": "refund", "agent_id": "bot", "arguments": {"amount": 500}}
    store = "--store", "sqlite:///g.db"
    checked = run("check", "-p", "p/b.yaml", "-p", "p/a.yaml", *store, input=json.dumps(call))
    assert checked.stdout, checked.output
    assert json.loads(checked.stdout)["findings"][0]["at"] == "t/pay.yaml:6"
    assert run("validate", "-p", "p/a.yaml", "-p", "p/b.yaml", "--strict").exit_code == 0
    shutil.rmtree(tmp_path / "p")
    for command in (["verify", "--proofs"], ["replay"]):
        assert (done := run("audit", *command, *store)).exit_code == 0, done.output


def test_tests_and_analysis_know_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = {"name": "big", "tool": "refund", "agent_id": "bot", "arguments": {"amount": 500}}
    cases = {"guard_test": 1, "cases": [{**case, "expect": "deny"}]}
    write(tmp_path / "old", {"policy.yaml": ROOT, "teams/a.yaml": PAY, "cases.yaml": cases})
    write(tmp_path / "new", {"policy.yaml": ROOT, "teams/a.yaml": PAY.replace("100", "200")})
    tested = CliRunner().invoke(main, ["test", "old"])
    assert "old/teams/a.yaml:6:21: warning" in tested.output, tested.output
    for old, new, status in (("old", "new", 1), ("new", "old", 0)):
        words = ["analyze", "diff", f"{old}/policy.yaml", f"{new}/policy.yaml"]
        assert CliRunner().invoke(main, words).exit_code == status
