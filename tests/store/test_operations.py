"""What docs/operations.md says is cleared away, and what is kept."""

import re
from pathlib import Path

import pytest

from guard import Guard, RefusedError
from guard.integrations.hooks.conversations import ensure_session
from guard.store.schema import MIGRATIONS
from tests.sessions.support import Clock, policy

PAY = {"name": "pay", "spend": {"spent": "args.amount"}, "forbid_if": ['session.saw("web")']}
BUY = {"name": "buy", "spend": {"spent": "args.amount"}, "forbid_if": ["started.buy(id=args.id)"]}
NOTE = {"name": "note", "returns": {"labels": ["web"]}}
POLICY = policy(PAY, BUY, NOTE, budgets={"spent": {"limit": 10}})
PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")


def buy(gate, id, amount=4, **fields):
    return gate.decide("buy", {"id": id, "amount": amount}, **fields)


def test_call_ids_are_cleared_away_and_their_calls_still_count(store):
    with Guard(POLICY, store=store, clock=(clock := Clock())) as gate:
        old, renewed = buy(gate, 1, call_id="old"), buy(gate, 2, call_id="renewed")
        for number in range(30):
            gate.decide("unknown", call_id=f"refused-{number}")
        for _ in range(60):  # After a leap, nothing would be cleared away for a while.
            clock.move(hours=12)
            gate.decide("note")
        gate.decide("note", call_id="a")
        assert buy(gate, 2, call_id="renewed").decision_id == renewed.decision_id
        assert gate.decide("note", call_id="old").reason == "invalid_input"
        clock.move(seconds=1)
        for call_id in "bc":
            gate.decide("note", call_id=call_id)

        assert gate._core.runtime.store.read("SELECT COUNT(*) FROM call_ids") == [(4,)]
        assert buy(gate, 2, call_id="renewed").decision_id == renewed.decision_id
        assert buy(gate, 1, 1, call_id="old").reason == "forbidden"
        assert buy(gate, 3).reason == "budget_exceeded"
        assert gate.record_result(old.decision_id, "succeeded").status == "succeeded"


def test_an_ended_conversation_is_never_forgotten(store):
    with Guard(POLICY, store=store, clock=(clock := Clock())) as gate:
        ensure_session(gate, "talk", None, None)
        clock.move(days=400)
        gate.decide("note", call_id="sweeps")
        with pytest.raises(RefusedError, match="start a new conversation"):
            ensure_session(gate, "talk", None, None)


def test_the_page_accounts_for_every_table():
    tables = re.findall(r"CREATE TABLE (\w+)", str(MIGRATIONS))
    assert [each for each in tables if f"`{each}`" not in PAGE and each != "history_indexes"] == []
