"""Async code does quick work in place, and slow work where it holds up nothing."""

import asyncio
import threading
from datetime import UTC, datetime

import pytest

from guard import Guard
from guard.common.lanes import Lane, lane_of
from guard.evidence.steps import in_thread
from worldstate_providers import Claim

POLICY = """
agents:
  - id: "*"
    tools:
      - name: pairs
        action: allow
        preconditions: ["all(a + b > 0 for a in args.n for b in args.n)"]
"""


@pytest.mark.parametrize(
    ("arguments", "thread"),
    [
        ({"n": [2]}, "MainThread"),
        ({"n": [-1]}, "guard_"),
        ({"n": [2], "note": "x" * 5000}, "guard_"),
        ({"n": [2], "note": "x" * 50_000}, "guard-heavy"),
        ({"n": [2] * 200}, "guard-heavy"),
    ],
    ids=["quick", "a new shape", "longer", "large", "small but slow"],
)
def test_a_call_is_decided_in_the_lane_that_it_needs(arguments, thread):
    gate, threads = Guard(POLICY), []
    gate.decide("pairs", {"n": [1]})
    gate._core.runtime.metrics.observer = lambda _: threads.append(threading.current_thread().name)
    decision = asyncio.run(gate.adecide("pairs", arguments))
    assert threads[0].startswith(thread)
    assert decision.decision_hash == gate.decide("pairs", arguments).decision_hash


def test_heavy_work_that_hangs_holds_up_no_other(store):
    may_end = threading.Event()

    async def main(gate):
        hanging = [in_thread(may_end.wait, 60, lane=Lane.HEAVY) for _ in range(100)]
        hanging = asyncio.gather(*hanging)
        try:
            session = await gate.asession()
            for number in (1, -1):
                decision = await session.adecide("pairs", {"n": [number]})
                assert decision.execution_allowed is (number > 0)
        finally:
            may_end.set()
        assert all(await hanging)

    with Guard(POLICY, store=store) as gate:
        asyncio.run(main(gate))


def test_a_callers_values_are_weighed_without_being_used_up():
    claim = Claim(predicate="seen", status="verified", observed_at=datetime.now(UTC))
    (endless := []).append(endless)
    assert lane_of({"claims": [claim]}) is Lane.LOOP
    assert lane_of([claim.model_copy(update={"value": "x" * 50_000})]) is Lane.HEAVY
    assert lane_of(endless) is Lane.HEAVY
    assert (lane_of(claims := iter([claim])), list(claims)) == (Lane.THREAD, [claim])
