"""Runs each framework's checks, its example in the manual and mypy, in its own environment."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.conftest import missing_server
from tests.test_docs import blocks_in

ROOT = Path(__file__).parents[2]
CHECKS = Path(__file__).with_name("frameworks")
ENVIRONMENTS = {
    "langchain": "shared",
    "openai_agents": "shared",
    "pydantic_ai": "shared",
    "autogen": "shared",
    "crewai": "crewai",
}
QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}

pytestmark = pytest.mark.integration


@pytest.fixture
def python(tmp_path):
    def run(environment, *arguments, cwd=tmp_path):
        program = ROOT / ".tools" / "frameworks" / environment / "bin" / "python"
        if not (program.parents[1] / ".installed").exists():
            missing_server("run tests/integration/setup_frameworks.sh")
        home = {"HOME": str(tmp_path), "PATH": os.defpath, "PYTHONPATH": str(CHECKS)}
        done = subprocess.run(
            [program, *arguments],
            cwd=cwd,
            env=home | QUIET,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("framework", ENVIRONMENTS)
def test_adapter(framework, python, tmp_path):
    settings = tmp_path / "pytest.ini"
    settings.touch()
    options = [f"--config-file={settings}", f"--confcutdir={CHECKS}", f"--basetemp={tmp_path}/runs"]
    checks = CHECKS / f"check_{framework}.py"
    print(python(ENVIRONMENTS[framework], "-m", "pytest", "-q", "--tb=short", *options, checks))


@pytest.mark.parametrize("framework", ENVIRONMENTS)
def test_example(framework, python, tmp_path):
    """The page's first `py` block, then the framework's, with a scripted model for `model`."""
    blocks = list(blocks_in((ROOT / "docs" / "frameworks.md").read_text("utf-8")))
    (policy,) = (block.text for block in blocks if block.title == "policy.yaml")
    (tmp_path / "policy.yaml").write_text(policy)
    start, *examples = (block.text for block in blocks if block.language == "py")
    (example,) = (text for text in examples if f"guard.integrations.{framework} " in text)
    assert len(examples) == len(ENVIRONMENTS)
    model = (
        f"import shop, check_{framework} as checks\n"
        "model = checks.scripted([[('c1', 'refund', {'order': '17', 'amount': 80})]], {})\n"
    )
    script = "\n".join([model, start, example, "assert not shop.CONNECTIONS"])
    printed = python(ENVIRONMENTS[framework], "-c", script)
    assert re.findall(r"(?m)^(?:Approve|Refunding) .*", printed) == [
        "Approve refund {'amount': 80, 'order': '17'}?",
        "Refunding 80 on order 17",
    ]


@pytest.mark.parametrize("environment", sorted({*ENVIRONMENTS.values()}))
def test_types(environment, python):
    names = [name for name, home in ENVIRONMENTS.items() if home == environment]
    files = [f"guard/integrations/{name}.py" for name in names]
    cache = f"--cache-dir=.tools/frameworks/{environment}/mypy-cache"
    python(environment, "-m", "mypy", cache, "--follow-imports=silent", *files, cwd=ROOT)
