"""A loosening of a policy that reads shell commands is confirmed with a real line."""

import pytest

from guard import Guard
from guard.analysis.diff import diff
from guard.api.core import core_of
from tests.sessions.support import policy

SHELL = 'commands(args.command, "/shop", "/home/ann")'


def bash(secrets, effects):
    entry = {
        "name": "Bash",
        "forbid_if": [f"any(matches(p, {secrets}) for c in {SHELL} for p in c.reads)"],
        "ask_if": [f"any(e not in {effects} for c in {SHELL} for e in c.effects)"],
    }
    return core_of(Guard(policy(entry))).policy


@pytest.mark.parametrize(
    ("secrets", "effects", "command"),
    [(["[.]pem$"], ["read"], ".key"), (["[.]pem$", "[.]key$"], ["read", "delete"], "rm x")],
)
def test_a_dropped_secret_or_an_added_effect(secrets, effects, command):
    answer = diff(bash(["[.]pem$", "[.]key$"], ["read"]), bash(secrets, effects))
    assert answer.verdict == "confirmed"
    assert command in answer.witness.calls[-1]["arguments"]["command"]
