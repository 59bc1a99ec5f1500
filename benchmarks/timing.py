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

    @classmethod
    def of(
        cls, work: str, ours: "Times", peer: str, theirs: "Times", target: float | None = None
    ) -> "Row":
        """The ratio of two medians."""
        return cls(work, str(ours), f"{peer} {theirs}", ours.median / theirs.median, target)

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio > self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"≤ {self.target:g}×{' MISSED' * self.is_missed}"
        return f"| {self.work} | {self.ours} | {self.against} | {self.ratio:.3g}× | {target} |"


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

    @property
    def p99(self) -> float:
        return statistics.quantiles(self, n=100)[-1]

    def __str__(self) -> str:
        median = duration(self.median)
        return median if len(self) < 100 else f"{median} (p99 {duration(self.p99)})"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs" if seconds < 0.01 else f"{seconds * 1e3:,.0f} ms"


def expect(holds: bool, what: str) -> None:
    """A fast wrong answer is no result."""
    if not holds:
        raise SystemExit(f"wrong answer: {what}")
