import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError
from guard.cli import main
from tests.analysis.support import one_agent

NOTE = {"name": "add_note", "action": "allow"}
IDLE = {"name": "get", "action": "allow", "preconditions": ["args.n < 5", "args.n < 9"]}
UNGUARDED = "needs_no_evidence/bot/add_note"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(policy, *options):
        Path("policy.json").write_text(json.dumps(policy, indent=1))
        words = ["analyze", "check", "policy.json", *options]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout) if options else result.stdout

    return run


def names(answer):
    return sorted(each["name"] or each["code"] for each in answer["findings"])


def test_a_waived_finding_is_shown_and_passes(check):
    status, said = check(one_agent(NOTE))
    assert status == 1
    assert f'name: "{UNGUARDED}"' in said
    policy = one_agent(NOTE, waivers={UNGUARDED: "Notes are\x1b internal."})
    status, said = check(policy)
    assert status == 0
    assert "none: No findings, apart from 1 waived." in said
    assert "waived: add_note by bot is allowed with no evidence" in said
    assert "because: Notes are" in said
    assert "\x1b" not in said
    assert check(policy, "--json")[1]["waived"][0]["name"] == UNGUARDED


def test_a_waiver_covers_its_own_finding_only(check):
    policy = one_agent(NOTE, NOTE | {"name": "add_user"}, waivers={UNGUARDED: "Internal."})
    status, answer = check(policy, "--json")
    assert (status, names(answer)) == (1, ["needs_no_evidence/bot/add_user"])


def test_every_kind_can_be_waived_by_a_name_that_outlives_a_move(check):
    dead = {"name": "dead", "action": "allow", "preconditions": ["args.n > 1", "args.n < 1"]}
    long = {"name": "get", "forbid_if": [f"args.n > 5 and args.s == '{'x' * 3000}'"]}
    tools = [NOTE, IDLE, dead, long, {"name": "{put,set}_*", "action": "allow"}]
    world = {"claims": [{"predicate": "p", "value": n, "status": "verified"} for n in (1, 2)]}

    def policy(entries):
        return {"agents": [{"id": "*", "tools": entries}], "world_state": world}

    found = names(check(policy(tools), "--json")[1])
    assert {
        "conflict/p",
        "never_allowed/*/dead",
        "never_matters/*/get/precondition args.n < 9",
        "needs_no_evidence/*/{put,set}_*",
    } < {*found}
    moved = policy(tools[::-1]) | {"waivers": dict.fromkeys(found, "Known.")}
    status, answer = check(moved, "--json")
    assert (status, len(answer["waived"])) == (0, len(found))


def test_a_waiver_that_matches_nothing_fails(check):
    status, said = check(one_agent(NOTE, waivers={UNGUARDED + "s": "Internal."}))
    assert status == 1
    assert f"matches no finding; did you mean '{UNGUARDED}'" in said
    status, answer = check(one_agent(waivers={UNGUARDED: "Gone."}), "--json")
    assert (status, names(answer)) == (1, ["unused_waiver"])
    assert answer["findings"][0]["at"].startswith("policy.json:")


@pytest.mark.parametrize("reason", ["", "  ", None, True])
def test_a_waiver_needs_a_reason(reason):
    with pytest.raises(PolicyError):
        Guard(one_agent(NOTE, waivers={UNGUARDED: reason}))


def test_a_waiver_changes_no_decision():
    waivers = {UNGUARDED: "Internal.", "never_matters/bot/get/precondition args.n < 9": "Kept."}
    plain, waiving = Guard(one_agent(NOTE, IDLE)), Guard(one_agent(NOTE, IDLE, waivers=waivers))
    for call in (("add_note", {}), ("get", {"n": 7}), ("get", {"n": 10})):
        was, now = (gate.decide(*call, agent_id="bot") for gate in (plain, waiving))
        assert was.decision_hash == now.decision_hash


def test_a_file_that_only_narrows_waives_only_its_own(check):
    own = {"name": "get", "forbid_if": [{"id": "huge", "when": "args.n > 100"}]}
    theirs = "never_matters/bot/get/precondition args.n < 9"
    waivers = dict.fromkeys([UNGUARDED, theirs, "never_matters/bot/get/huge"], "Ours.")
    Path("team.json").write_text(json.dumps(one_agent(own, waivers=waivers)))
    policy = one_agent(NOTE, IDLE, include=[{"path": "team.json", "grants": False}])
    status, answer = check(policy, "--json")
    assert (status, names(answer)) == (1, [UNGUARDED, theirs, "unused_waiver", "unused_waiver"])
    assert [each["name"] for each in answer["waived"]] == ["never_matters/bot/get/huge"]
    assert check(policy | {"include": ["team.json"]})[0] == 0
