"""Prometheus metrics of the HTTP layer. Decisions are counted by the gate itself.

No label's value comes from a caller, so the number of series is bounded.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.governance import governance_of

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_SHARED_WITHIN_SECONDS = 0.25


class Metrics:
    def __init__(self, gate: Guard) -> None:
        self._governance = governance_of(core_of(gate))
        self._sharing: asyncio.TimerHandle | None = None
        self._registry = registry = CollectorRegistry()
        labels = "operation", "status"
        self._requests = Counter(
            "sealguard_http_requests", "Requests answered.", labels, registry=registry
        )
        self._seconds = Histogram(
            "sealguard_http_request_duration_seconds",
            "Time from a request's headers to its answer.",
            ("operation",),
            registry=registry,
            buckets=_BUCKETS,
        )
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        # With several workers, each counts into a file of this folder, and any of them adds up.
        if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            self._governance.join_workers(Path(folder))
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def count_request(self, operation: str, status: int, seconds: float) -> None:
        if not (series := self._series.get((operation, status))):
            series = self._requests.labels(operation, str(status)), self._seconds.labels(operation)
            self._series[operation, status] = series
        series[0].inc()
        series[1].observe(seconds)
        if self._governance.workers and not self._sharing:
            loop = asyncio.get_running_loop()
            self._sharing = loop.call_later(_SHARED_WITHIN_SECONDS, self._share_decisions)

    def _share_decisions(self) -> None:
        """Let the other workers see what this one has decided. A full disk costs no answer."""
        self._sharing = None
        if workers := self._governance.workers:
            with suppress(OSError):
                workers.publish()

    def text(self) -> bytes:
        of_gate: str = self._governance.metrics_prometheus()["text"]
        return generate_latest(self._registry) + of_gate.encode()
