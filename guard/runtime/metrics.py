"""Counts a gate's decisions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from guard.common.forking import new_lock
from guard.runtime.outcome import Outcome

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
"""In seconds."""
WEBHOOK_RESULTS = "delivered", "failed", "abandoned"


class Totals(NamedTuple):
    by_outcome: dict[tuple[str, str], int]
    """By decision and reason."""
    by_latency: list[int]
    """For each bound, and then for what is past the last."""
    seconds: float
    memo_hits: int
    by_observed: dict[tuple[str, str], int]
    """By the decision and reason with everything enforced, where anything is observed."""
    webhooks: list[int]
    """For each of `WEBHOOK_RESULTS`."""


class Metrics:
    """The counts since the gate started, under all its policies. Every decision pays for them."""

    def __init__(self) -> None:
        self._by_outcome: dict[tuple[str, str], int] = defaultdict(int)
        self._by_observed: dict[tuple[str, str], int] = defaultdict(int)
        self._by_latency = [0] * (len(LATENCY_BOUNDS) + 1)
        self._seconds, self._memo_hits = 0.0, 0
        self._webhooks = [0] * len(WEBHOOK_RESULTS)
        self._lock = new_lock()
        self.observer: Callable[[Outcome], None] | None = None
        """Is handed each decision. It must neither wait nor raise."""

    def count(self, outcome: Outcome, seconds: float, is_memo_hit: bool) -> None:
        with self._lock:
            self._by_outcome[outcome.verdict] += 1
            if observed := outcome.redacted.answer.observed:
                self._by_observed[observed.verdict] += 1
            self._by_latency[bisect_left(LATENCY_BOUNDS, seconds)] += 1
            self._seconds += seconds
            self._memo_hits += is_memo_hit
        if observer := self.observer:
            observer(outcome)

    def count_webhooks(self, *by_result: int) -> None:
        with self._lock:
            self._webhooks = [a + b for a, b in zip(self._webhooks, by_result, strict=True)]

    def totals(self) -> Totals:
        with self._lock:
            times = [*self._by_latency], self._seconds, self._memo_hits
            return Totals({**self._by_outcome}, *times, {**self._by_observed}, self._webhooks)
