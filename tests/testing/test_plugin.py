import subprocess
import sys
from pathlib import Path

import pytest

from guard.testing.load import load_suite

SCENARIOS = sorted((Path(__file__).parents[2] / "scenarios").glob("*/cases.yaml"))


def pytest_here():
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_each_case_is_a_test(run):
    run("- {name: good, tool: ping, expect: allow}\n- {name: bad, tool: ping, expect: deny}")
    cases = Path("cases.yaml")
    cases.write_text(cases.read_text(), encoding="utf-8-sig", newline="\r\n")
    done = pytest_here()
    assert done.returncode == 1
    assert "cases.yaml::good PASSED" in done.stdout
    assert "cases.yaml:7: bad\n  decision: expected deny, got allow" in done.stdout


def test_a_mistake_is_a_collection_error(run):
    run("- {tool: ping, expect: alow}")
    done = pytest_here()
    assert done.returncode == 2
    assert "cases.yaml:6:24: " in done.stdout


def test_another_projects_files_are_left_alone_and_the_gate_is_not_imported():
    Path("cases.yaml").write_bytes(b"\xff not: [yaml\n# guard_test: 1\n")
    Path("their.cases.yaml").write_text("version: 1\ncases: [{name: theirs}]")
    Path("test_theirs.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    assert 'guard.testing.plugin' in sys.modules\n"
        "    assert not {'clingo', 'guard.common.errors'} & sys.modules.keys()\n"
    )
    done = pytest_here()
    assert done.returncode == 0, done.stdout
    assert "collected 1 item" in done.stdout


@pytest.mark.parametrize("file", SCENARIOS, ids=lambda file: file.parent.name)
def test_every_call_in_a_scenario_is_pinned(file):
    steps = [step for case in load_suite(file).cases for step in case.steps if step.decides]
    assert steps
    assert all(step.pins.keys() == {"hash", "checks_hash"} for step in steps)
