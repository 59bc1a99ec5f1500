import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from guard.cli import main


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def guard():
    """Runs the command in this process. An exception that escapes it fails the test."""

    def run(*arguments, input=None, **options):
        text = json.dumps(input) if isinstance(input, dict) else input
        return CliRunner().invoke(main, arguments, input=text, catch_exceptions=False, **options)

    return run


@pytest.fixture
def write():
    def save(name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        Path(name).write_text(text, encoding="utf-8")
        return name

    return save


@pytest.fixture
def shop(guard):
    """The policy that `guard init` writes."""
    assert guard("init").exit_code == 0
    return "policy.yaml"


@pytest.fixture
def refund():
    """A request for a refund under `shop`, on an order whose total is 900."""

    def request(amount, **arguments):
        order = {"arguments": ["A-17"], "value": {"customer": "ann", "total": 900}}
        return {
            "tool": "refund",
            "user": "ann",
            "arguments": {"order": "A-17", "amount": amount, **arguments},
            "claims": [
                {"predicate": "user_authenticated", "status": "verified"},
                {"predicate": "order", "status": "verified", **order},
            ],
        }

    return request
