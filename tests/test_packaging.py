"""Builds the wheel, and uses it away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A pure wheel is installed by unpacking it. The dependencies are this environment's."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def python(installed, tmp_path):
    def run(*arguments, input=""):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"},
            input=input,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_wheel_holds_the_two_packages_and_the_rules(installed):
    (metadata,) = installed.glob("*.dist-info")
    assert {path.name for path in installed.iterdir()} == {
        "guard",
        "worldstate_providers",
        metadata.name,
    }
    shipped, written = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
        for folder in (installed / "guard/rules", ROOT / "rules")
    )
    assert Path("search/open.lp") in shipped
    assert shipped == written
    assert len(list(installed.glob("*/py.typed"))) == 2
    assert Distribution.at(metadata).entry_points["guard"].value == "guard.cli:main"


def test_the_wheel_holds_the_consoles_files(installed):
    shipped, written = (
        {path.relative_to(root) for path in root.glob("guard/server/console/static/**/*")}
        for root in (installed, ROOT)
    )
    assert Path("guard/server/console/static/index.html") in shipped
    assert shipped == written


def test_it_runs_outside_the_checkout(python, installed):
    assert Path(python("-c", "import guard; print(guard.__file__)")).is_relative_to(installed)
    assert "deny: precondition_contradicted" in python("-m", "guard", "demo")
    answer = json.loads(python("-m", "guard", "check", input='{"tool": "approve_payment"}'))
    assert "payee_verified" in answer["missing"]
    python("-m", "guard", "init")
    python("-m", "guard", "validate", "--strict", "policy.yaml")
