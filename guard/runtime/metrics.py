"""What a gate has been asked: counts for the metrics, and the latest decisions for drafts."""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from guard.api.decision import Decision
from guard.engine.case import Case

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
"""In seconds."""

_MOST_BYTES = 16 * 1024 * 1024
_OVERHEAD_BYTES = 16 * 1024
_BYTES_PER_RECALLED = 512
_MOST_UNKNOWN = 20


class Totals(NamedTuple):
    by_outcome: dict[tuple[str, str], int]
    """By decision and reason."""
    by_latency: list[int]
    """For each bound, and then for what is past the last."""
    seconds: float
    memo_hits: int


class Metrics:
    """It outlives every policy, and is on the path of every decision."""

    def __init__(self, *, keeps_latest: bool) -> None:
        self._by_outcome: dict[tuple[str, str], int] = {}
        self._by_latency = [0] * (len(LATENCY_BOUNDS) + 1)
        self._seconds, self._memo_hits = 0.0, 0
        self._keeps_latest, self._room = keeps_latest, _MOST_BYTES
        self._latest: deque[tuple[str, Case, int]] = deque()
        self._lock = threading.Lock()
        self.observer: Callable[[Decision], None] | None = None
        """Is handed each decision. It must neither wait nor raise."""

    def count(self, decision: Decision, seconds: float, size: int, is_memo_hit: bool) -> None:
        evaluation = decision._evaluation
        outcome = evaluation.decision, evaluation.reason
        size += _OVERHEAD_BYTES
        if recalled := evaluation.case.lookups.answers:
            lists = (each for each in recalled.values() if type(each) is list)
            size += _BYTES_PER_RECALLED * sum(map(len, lists))
        with self._lock:
            self._by_outcome[outcome] = self._by_outcome.get(outcome, 0) + 1
            self._by_latency[bisect_left(LATENCY_BOUNDS, seconds)] += 1
            self._seconds += seconds
            self._memo_hits += is_memo_hit
            if self._keeps_latest:
                # The case alone: keeping the whole decision would add a fifth to its cost.
                case, linked = evaluation.case, evaluation.table.linked
                case = replace(case, recorded={**linked, **case.recorded}) if linked else case
                self._latest.append((decision.decision_id, case, size))
                self._room -= size
                while self._room < 0:
                    self._room += self._latest.popleft()[-1]
        if observer := self.observer:
            observer(decision)

    def totals(self) -> Totals:
        with self._lock:
            return Totals({**self._by_outcome}, [*self._by_latency], self._seconds, self._memo_hits)

    def latest(self) -> list[tuple[str, Case]]:
        """Ids and cases, newest first. They stand in for a missing audit log."""
        with self._lock:
            return [(decision_id, case) for decision_id, case, _ in reversed(self._latest)]


def unknown_predicates(case: Case) -> list[tuple[str, int]]:
    """The names and arities of the request's claims that the policy has no word for."""
    known = case.policy.vocabulary.spellings
    found = {
        (predicate, len(arguments))
        for layer in case.world.layers
        if layer.origin == "request"
        for predicate, arguments in layer.by_atom
        if predicate not in known
    }
    return sorted(found)[:_MOST_UNKNOWN]
