"""Times rivals turn and turn about, so that a noisy machine slows both alike."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

ResultT = TypeVar("ResultT")


class Row(NamedTuple):
    work: str
    ours: str
    against: str
    ratio: float
    target: float | None = None

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio > self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"≤ {self.target:g}×{' MISSED' * self.is_missed}"
        return f"| {self.work} | {self.ours} | {self.against} | {self.ratio:.2f}× | {target} |"


class Times(list[float]):
    """Seconds that each of many calls took."""

    def of(self, call: Callable[..., ResultT], *args: object, **kwargs: object) -> ResultT:
        started = time.perf_counter()
        result = call(*args, **kwargs)
        self.append(time.perf_counter() - started)
        return result

    @property
    def median(self) -> float:
        return statistics.median(self)

    def __str__(self) -> str:
        median = f"{self.median * 1e6:,.0f} µs"
        if len(self) < 100:
            return median
        return f"{median} (p99 {statistics.quantiles(self, n=100)[-1] * 1e6:,.0f})"


def expect(holds: bool, what: str) -> None:
    """A fast wrong answer is no result."""
    if not holds:
        raise SystemExit(f"wrong answer: {what}")
