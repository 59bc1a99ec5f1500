from pathlib import Path
from textwrap import dedent

import pytest
from click.testing import CliRunner

from guard.cli import main

POLICY = """\
claims:
  order: {max_age: 5m, sources: [orders-db]}
  locked: {}
budgets:
  refunds: {limit: 1000, window: 24h}
agents:
  - id: "*"
    tools:
      - {name: ping, action: allow}
      - name: refund
        action: allow
        preconditions:
          - {id: within-total, when: args.amount <= order(args.order).total}
          - {id: not-round, when: args.amount != 5000}
        forbid_if: [locked(user)]
        ask_if: [{id: large, when: args.amount > 700}]
        spend: {refunds: args.amount}
"""
HEAD = """\
guard_test: 1
user: ann
given:
  order(17): {total: 900}
cases:
"""


@pytest.fixture(autouse=True)
def _beside_a_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(POLICY, encoding="utf-8")


@pytest.fixture
def run():
    """Saves any cases given, from line 6 of cases.yaml, and runs `guard test`."""

    def run(cases=None, *arguments):
        if cases is not None:
            Path("cases.yaml").write_text(HEAD + dedent(cases).lstrip("\n"), encoding="utf-8")
        return CliRunner().invoke(main, ["test", *arguments], catch_exceptions=False)

    return run
