"""Prometheus metrics. No label's value comes from a caller, so the number of series is bounded."""

import os
from collections.abc import Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_THREE_WAY = {"accept": "allow", "ask": "step_up", "reject": "deny", "conflict": "deny"}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._requests = Counter(
            "sealguard_http_requests",
            "Requests answered.",
            ("operation", "status"),
            registry=self._registry,
        )
        self._seconds = Histogram(
            "sealguard_http_request_duration_seconds",
            "Time from a request's headers to its answer.",
            ("operation",),
            registry=self._registry,
            buckets=_BUCKETS,
        )
        self._decisions = Counter(
            "sealguard_http_decisions",
            "Decisions given over HTTP.",
            ("decision", "reason"),
            registry=self._registry,
        )
        # With several workers, each counts into a file of this folder, and any of them adds up.
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def count_request(self, operation: str, status: int, seconds: float) -> None:
        self._requests.labels(operation, str(status)).inc()
        self._seconds.labels(operation).observe(seconds)

    def count_decision(self, answer: Mapping[str, Any]) -> None:
        decision = _THREE_WAY.get(answer["decision"], answer["decision"])
        self._decisions.labels(decision, answer["reason"]).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)
