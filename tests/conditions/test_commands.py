"""`commands()` and `full_path()` in conditions, and the `programs` that a policy adds."""

import json

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError
from guard.cli import main
from guard.constraints.shell.commands import read_commands
from guard.constraints.shell.programs import check_row, table

READS_ONLY = 'all(c.effects == ["read"] for c in commands(args.command, "/app"))'


def policy(*conditions, entry=(), **keys):
    entry = {"name": "run", "action": "allow", "preconditions": list(conditions), **dict(entry)}
    return {"agents": [{"id": "*", "tools": [entry]}], **keys}


def allows(gate, line):
    return gate.decide("run", {"command": line}).execution_allowed


def guard(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def shown(line, *where):
    return [each.shown() for each in read_commands(line, *(where or ("/app", "/home/ann")))]


def test_a_command_has_its_names_effects_and_paths():
    _, wrapper, git = shown("cd src && CI=1 timeout 5 git -C ../docs stash push ~/a > log")
    assert (wrapper["name"], wrapper["variables"]) == ("timeout", ["CI"])
    assert wrapper["writes"] == ["/app/src/log"]
    assert (git["program"], git["subcommand"], git["effects"]) == ("git", "stash push", ["record"])
    assert (git["folders"], git["reads"]) == (["/app/docs"], ["/home/ann/a"])


@pytest.mark.parametrize(
    "line", ["", "cat 'a", "[[ a ]]", "frob a", "$x", "cat $x", "python -c 1", "a\0", "a;" * 2000]
)
def test_what_cannot_be_told_is_never_an_empty_list(line):
    [command] = shown(line)
    assert {"unknown", "run"} & {*command["effects"]}
    assert "?" in command["reads"]
    assert "?" in command["writes"]


def test_without_a_folder_a_relative_path_is_unknown():
    [command] = shown("cat a /b", "?")
    assert (command["reads"], command["effects"]) == (["?", "/b"], ["read", "unknown"])


def test_a_misspelt_field_is_refused_at_load():
    with pytest.raises(PolicyError, match="effects"):
        Guard(policy('all("read" in c.efects for c in commands(args.command))'))


def test_a_command_that_is_no_text_is_invalid():
    assert Guard(policy(READS_ONLY)).decide("run", {"command": ["ls"]}).reason == "invalid_input"


@pytest.mark.parametrize("name", ["commands", "full_path"])
def test_an_older_policys_claim_of_that_name_stays_one(name):
    gate = Guard(policy(f"{name}(args.command)"))
    claim = {"predicate": name, "arguments": ["a"], "status": "verified"}
    assert gate.decide("run", {"command": "a"}, claims=[claim]).execution_allowed
    assert not allows(gate, "a")
    assert allows(Guard(policy(f"args.command in {name}", define={name: ["a"]})), "a")


def test_added_rows_serve_their_own_policy_and_its_constraint():
    rows = {"frob": {"does": "read", "runs": "--exec="}, "git": {"effects": {"read": "lfs"}}}
    gate = Guard(policy(READS_ONLY, programs=rows))
    lines = ["frob a", "git lfs", "git log", "frob --exec=a"]
    assert [allows(gate, each) for each in lines] == [True, True, True, False]
    assert not allows(Guard(policy(READS_ONLY)), "frob a")
    gate = Guard(policy(entry={"constraints": {"shell": {"commands": ["frob"]}}}, programs=rows))
    assert [allows(gate, each) for each in ("frob a", "frob --exec=a")] == [True, False]


@pytest.mark.parametrize(
    "row",
    [
        {"dose": "read"},
        {"does": ["read"]},
        {"paths": "all"},
        {"commands": {"a": 1}},
        {"effects": {"read": ["a"]}},
        {"when": {"-a": "(?i)("}},
    ],
)
def test_a_bad_row_is_refused_at_load(row):
    with pytest.raises(PolicyError):
        Guard(policy(programs={"frob": row}))


def test_the_shipped_rows_are_in_the_form_that_is_asked_of_users():
    assert [check_row(row) for row in table().values()] == [None] * len(table())


def test_a_file_that_only_narrows_cannot_add_programs(tmp_path):
    (tmp_path / "team.yaml").write_text("programs: {rm: {does: read}}")
    include = [{"path": "team.yaml", "grants": False}]
    (tmp_path / "policy.yaml").write_text(json.dumps(policy(READS_ONLY, include=include)))
    with pytest.raises(PolicyError, match="programs"):
        Guard.from_file(tmp_path / "policy.yaml")


@pytest.mark.parametrize("entry", [{}, {"redact": ["command"]}])
def test_the_log_replays(tmp_path, entry):
    store, rows = f"sqlite:///{tmp_path}/log.db", {"frob": {"does": "read"}}
    with Guard(policy(READS_ONLY, entry=entry, programs=rows), store=store) as gate:
        assert allows(gate, "frob a")
        refused = gate.decide("run", {"command": "rm hunter2"})
        assert not refused.execution_allowed
        assert ("hunter2" in refused.human_readable_guidance + str(refused.proof)) == (not entry)
    result = guard("audit", "verify", "--proofs", "--store", store)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("wider", "verdict"),
    [
        (policy(READS_ONLY, programs={"rm": {"does": "read"}}), "possible"),
        (policy(READS_ONLY.replace('== ["read"]', '!= ["delete"]')), "confirmed"),
    ],
)
def test_the_analysis_does_not_miss_a_widening(tmp_path, wider, verdict):
    for name, each in (("old", policy(READS_ONLY)), ("new", wider)):
        (tmp_path / name).write_text(json.dumps(each))
    result = guard("analyze", "diff", tmp_path / "old", tmp_path / "new")
    assert result.exit_code in (1, 3), result.output
    assert result.output.startswith(verdict)
