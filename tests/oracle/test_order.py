"""`since`, `last`, `by` and `within` against the reference, the proof checker and the log."""

from collections import Counter

import pytest
from click.testing import CliRunner

from guard.cli import main
from guard.session import timeline
from tests.oracle.compare_sessions import Story
from tests.oracle.generate_order import OrderWriter


@pytest.fixture(autouse=True)
def _marks_in_short_stories(monkeypatch):
    monkeypatch.setattr(timeline, "_FEW", 1)


def test_stories_of_overlapping_calls_agree():
    met = Counter()
    for seed in range(20):
        met.update(reason for _, reason in Story(seed, writer=OrderWriter).play(150))
    assert met.keys() == {"allowed", "forbidden", "precondition_contradicted", "invalid_input"}


def test_their_log_replays_and_its_proofs_and_ledger_hold(tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    for seed in range(20, 24):
        assert list(Story(seed, store, OrderWriter).play(100))
    for command in (["replay"], ["verify", "--proofs"]):
        result = CliRunner().invoke(main, ["audit", *command, "--store", store])
        assert result.exit_code == 0, result.output
        assert "a moment apart" not in result.output
