"""A gate's counts since it started, as data and in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from guard.governance.live import LivePolicy
from guard.runtime.metrics import LATENCY_BOUNDS, Totals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Samples = list[tuple[str, Mapping[str, Any], Any]]


def measure(totals: Totals, live: LivePolicy) -> dict[str, Any]:
    by_decision = dict.fromkeys(("allow", "step_up", "deny"), 0)
    for (decision, _), count in totals.by_outcome.items():
        by_decision[decision] += count
    total, bounds = sum(by_decision.values()), (*map(str, LATENCY_BOUNDS), "+Inf")
    return {
        "total": total,
        "by_decision": by_decision,
        "by_reason": [
            {"decision": decision, "reason": reason, "count": count}
            for (decision, reason), count in sorted(totals.by_outcome.items())
        ],
        "latency": {
            "sum_seconds": round(totals.seconds, 6),
            "buckets": [
                {"le": bound, "count": count}
                for bound, count in zip(bounds, accumulate(totals.by_latency), strict=True)
            ],
        },
        "memo": {"hits": totals.memo_hits, "misses": total - totals.memo_hits},
        "policy": {
            "version": live.policy.version,
            "reloads": live.reloads,
            "refusals": live.refusals,
            "healthy": live.last_error is None,
        },
    }


def as_prometheus(metrics: Mapping[str, Any]) -> str:
    latency, policy = metrics["latency"], metrics["policy"]
    decisions: _Samples = [
        ("", {"decision": each["decision"], "reason": each["reason"]}, each["count"])
        for each in metrics["by_reason"]
    ]
    times: _Samples = [("_bucket", {"le": b["le"]}, b["count"]) for b in latency["buckets"]]
    times += [("_sum", {}, latency["sum_seconds"]), ("_count", {}, metrics["total"])]
    families: list[tuple[str, str, str, Any]] = [
        ("decisions_total", "counter", "Decisions, by outcome and reason.", decisions),
        ("decision_seconds", "histogram", "Time to decide, routes and store included.", times),
        ("memo_hits_total", "counter", "Decisions that needed no solve.", metrics["memo"]["hits"]),
        ("memo_misses_total", "counter", "The other decisions.", metrics["memo"]["misses"]),
        ("policy_reloads_total", "counter", "Changes of the policy in force.", policy["reloads"]),
        ("policy_refusals_total", "counter", "Policies that failed to load.", policy["refusals"]),
        ("policy_healthy", "gauge", "0 while there is a last_error.", int(policy["healthy"])),
        ("policy_info", "gauge", "The policy in force.", [("", {"version": policy["version"]}, 1)]),
    ]
    return "".join(f"{line}\n" for family in families for line in _lines(*family))


def _lines(name: str, kind: str, help: str, samples: _Samples | int) -> Iterator[str]:
    yield f"# HELP sealguard_{name} {help}"
    yield f"# TYPE sealguard_{name} {kind}"
    for suffix, labels, value in samples if isinstance(samples, list) else [("", {}, samples)]:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"sealguard_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
