"""A gate's counts since it started, as data and in Prometheus's text format."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from guard.common.files import replacing
from guard.common.forking import new_lock
from guard.governance.live import LivePolicy
from guard.runtime.metrics import LATENCY_BOUNDS, WEBHOOK_RESULTS, Metrics, Totals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def measure(totals: Totals, live: LivePolicy) -> dict[str, Any]:
    by_decision = dict.fromkeys(("allow", "step_up", "deny"), 0)
    for (decision, _), count in totals.by_outcome.items():
        by_decision[decision] += count
    total, bounds = sum(by_decision.values()), (*map(str, LATENCY_BOUNDS), "+Inf")
    return {
        "total": total,
        "by_decision": by_decision,
        "by_reason": _listed(totals.by_outcome),
        "observed": _listed(totals.by_observed),
        "latency": {
            "sum_seconds": round(totals.seconds, 6),
            "buckets": [
                {"le": bound, "count": count}
                for bound, count in zip(bounds, accumulate(totals.by_latency), strict=True)
            ],
        },
        "memo": {"hits": totals.memo_hits, "misses": total - totals.memo_hits},
        "webhooks": dict(zip(WEBHOOK_RESULTS, totals.webhooks, strict=True)),
        "policy": {
            "version": live.policy.version,
            "reloads": live.reloads,
            "refusals": live.refusals,
            "healthy": live.last_error is None,
        },
    }


def _listed(counts: Mapping[tuple[str, str], int]) -> list[dict[str, Any]]:
    return [
        {"decision": decision, "reason": reason, "count": count}
        for (decision, reason), count in sorted(counts.items())
    ]


def as_prometheus(metrics: Mapping[str, Any]) -> str:
    """What `measure` gave, as text. The library is slow to import, so only a scrape loads it."""
    from prometheus_client import generate_latest
    from prometheus_client.core import CounterMetricFamily as Count
    from prometheus_client.core import GaugeMetricFamily as Gauge
    from prometheus_client.core import HistogramMetricFamily as Histogram
    from prometheus_client.core import InfoMetricFamily as Info

    latency, memo, policy = metrics["latency"], metrics["memo"], metrics["policy"]

    def by_reason(name: str, about: str, key: str) -> Count:
        family = Count(name, about, labels=("decision", "reason"))
        for each in metrics[key]:
            family.add_metric((each["decision"], each["reason"]), each["count"])
        return family

    webhooks = Count("sealguard_webhooks", "Approvals' webhooks, by result.", labels=("result",))
    for result, count in metrics["webhooks"].items():
        webhooks.add_metric((result,), count)
    times = [(each["le"], each["count"]) for each in latency["buckets"]], latency["sum_seconds"]
    families = [
        by_reason("sealguard_decisions", "Decisions, by outcome and reason.", "by_reason"),
        by_reason("sealguard_observed", "Observed verdicts, by outcome and reason.", "observed"),
        Histogram("sealguard_decision_seconds", "Time to decide, with routes and store.", *times),
        Count("sealguard_memo_hits", "Decisions that needed no solve.", memo["hits"]),
        Count("sealguard_memo_misses", "The other decisions.", memo["misses"]),
        webhooks,
        Count("sealguard_policy_reloads", "Changes of the policy in force.", policy["reloads"]),
        Count("sealguard_policy_refusals", "Policies that failed to load.", policy["refusals"]),
        Gauge("sealguard_policy_healthy", "0 while there is a last_error.", policy["healthy"]),
        Info("sealguard_policy", "The policy in force.", {"version": policy["version"]}),
    ]
    return generate_latest(SimpleNamespace(collect=lambda: families)).decode()


class Workers:
    """Adds up the counts of a server's workers, each of which keeps its own in a shared folder."""

    def __init__(self, folder: Path, traffic: Metrics) -> None:
        self._folder, self._traffic, self._lock = folder, traffic, new_lock()
        # A worker that has died keeps its file, so that no sum ever falls.
        self._own = folder / f"{os.urandom(8).hex()}.totals"

    def publish(self) -> None:
        with self._lock, replacing(self._own) as file:
            totals = self._traffic.totals()
            parts = [[*each.items()] if isinstance(each, dict) else each for each in totals]
            file.write(json.dumps(parts).encode())

    def totals(self) -> Totals:
        self.publish()
        files = [json.loads(file.read_bytes()) for file in self._folder.glob("*.totals")]
        outcomes, latencies, seconds, hits, observed, sent = zip(*files, strict=True)
        by_latency, webhooks = ([*map(sum, zip(*e, strict=True))] for e in (latencies, sent))
        return Totals(
            _added(outcomes), by_latency, sum(seconds), sum(hits), _added(observed), webhooks
        )


def _added(counts: Iterable[Any]) -> Counter[tuple[str, str]]:
    total: Counter[tuple[str, str]] = Counter()
    for (decision, reason), count in (pair for each in counts for pair in each):
        total[decision, reason] += count
    return total
