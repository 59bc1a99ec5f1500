"""An auditor measures a path's text again, and takes only a link's refusal from the record."""

import os

import pytest

from guard import Guard
from guard.common.programs import shipped_programs
from guard.engine.evaluation import evaluate
from guard.engine.record import case_from, policy_from, whole_case
from guard.solver import Solver
from tests.audit.test_recorded import COMMANDS, forged
from tests.policy.support import policy


@pytest.fixture(params=["constraint", "globs"])
def logged(request, export, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "out").symlink_to(tmp_path)
    entry = {
        "constraint": {"action": "allow", "constraints": {"path": {"roots": str(root)}}},
        "globs": {"allow": f"{root}/**", "argument": "paths"},
    }[request.param]

    def decide(*names, **more):
        store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
        with Guard(policy(entry), store=store) as gate:
            gate.decide("t", {"paths": [f"{root}/{name}" for name in names], **more})
        return export(store)

    return decide


@pytest.mark.parametrize("more", [{}, {"password": "correct horse"}])
@pytest.mark.parametrize(
    ("names", "decision"), [(["a"], "allow"), (["out/a"], "deny"), (["out/a", "../a"], "deny")]
)
def test_an_audit_reads_no_link(audit, logged, tmp_path, monkeypatch, names, decision, more):
    records = logged(*names, **more)
    assert records[3]["ledger"]["decision"] == decision
    assert more or ("recorded" in records[3]["body"]["case"]) == (names == ["out/a"])
    seen, real = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path, **keys: seen.append(path) or real(path, **keys))
    for command in COMMANDS:
        result = audit(*command, "-", input=records)
        assert result.exit_code == 0, result.output
    assert not [path for path in seen if str(tmp_path) in str(path)]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("logged", ["constraint"], indirect=True)
def test_a_record_cannot_excuse_what_the_text_breaks(audit, logged, command):
    result = audit(*command, "-", input=forged(logged("../a"), {"0/constraints/0": []}))
    assert result.exit_code == 1
    assert "the measurement 0/constraints/0 is given" in result.stdout


@pytest.mark.parametrize("logged", ["globs"], indirect=True)
def test_a_recorded_link_cannot_grant(logged):
    records = logged("../a")
    data = whole_case(records[3]["body"]["case"], records[3]["ledger"]["now"])
    data["recorded"]["0/links"] = ["allow"]
    case = case_from(data, policy_from(records[0]["body"]["content"]))
    assert evaluate(case, Solver(shipped_programs(), 1000)).reason == "out_of_scope"
