"""`leaks` and `mode: observe` in stories, against the reference, the proof checker and the log."""

from collections import Counter

import pytest
from click.testing import CliRunner

from guard.cli import main
from tests.oracle.compare_sessions import Story
from tests.oracle.generate_watching import ModeWriter, SecretWriter


def test_stories_with_secrets_agree():
    met = Counter()
    for seed in range(10):
        story = Story(seed, writer=SecretWriter)
        list(story.play(200))
        met += story.model.leaks
    assert min(met[each] for each in (True, False, None)) > 10


def test_stories_with_observed_rules_agree():
    met = Counter()
    for seed in range(10):
        story = Story(seed, writer=ModeWriter)
        list(story.play(200))
        met += story.met
    let_through = {word for (op, word), number in met.items() if op == "observed" and number}
    assert let_through >= {"allowed", "forbidden", "approval_required", "budget_exceeded"}


@pytest.mark.parametrize("writer", [SecretWriter, ModeWriter])
def test_their_log_replays_and_its_proofs_and_ledger_hold(tmp_path, writer):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    for seed in range(20, 22):
        assert list(Story(seed, store, writer).play(120))
    for command in (["replay"], ["verify", "--proofs"]):
        result = CliRunner().invoke(main, ["audit", *command, "--store", store])
        assert result.exit_code == 0, result.output
