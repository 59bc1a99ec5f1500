"""What a shadow run found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from guard.engine.evaluation import Evaluation
from guard.engine.explain import report
from guard.governance.judge import Lack

DIRECTIONS = ("newly_allowed", "loosened", "newly_blocked", "tightened", "other_reason")

_MOST_LISTED = 200
_MOST_LACKS = 10

Outcome = tuple[str, str]


class Report:
    """Counts everything, and lists the first few hundred of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._listed: dict[str, list[dict[str, Any]]] = {k: [] for k in (*DIRECTIONS, "unjudged")}

    def add(
        self,
        about: Mapping[str, Any],
        before: Outcome,
        after: Evaluation | None,
        lacks: Sequence[Lack],
    ) -> str:
        """Returns the kind under which it was counted."""
        outcome = after and (after.decision, after.reason)
        kind = "unjudged" if lacks or not outcome else _direction(before, outcome)
        if kind != "unchanged" and self._counts[kind] < _MOST_LISTED:
            item = {**about, "before": {"decision": before[0], "reason": before[1]}}
            if lacks or not after:
                item["lacks"] = [each._asdict() for each in lacks[:_MOST_LACKS]]
            else:
                item |= {"direction": kind, "after": _answer(after)}
            self._listed[kind].append(item)
        self._counts[kind] += 1
        return kind

    def to_dict(self) -> dict[str, Any]:
        counts = {kind: self._counts[kind] for kind in (*DIRECTIONS, "unjudged", "unchanged")}
        return {
            "total": sum(counts.values()),
            "counts": counts,
            "flips": [item for kind in DIRECTIONS for item in self._listed[kind]],
            "unjudged": [*self._listed["unjudged"]],
        }


def _direction(before: Outcome, after: Outcome) -> str:
    if before[0] == after[0]:
        return "unchanged" if before == after else "other_reason"
    if "allow" in (before[0], after[0]):
        return "newly_allowed" if after[0] == "allow" else "newly_blocked"
    return "loosened" if before[0] == "deny" else "tightened"


def _answer(evaluation: Evaluation) -> dict[str, Any]:
    """With no messages, which may quote an argument that only the draft redacts."""
    findings = report.Report(evaluation).summary.findings
    return {
        "decision": evaluation.decision,
        "reason": evaluation.reason,
        "findings": [{"code": f.code, "subject": f.subject, "at": f.at} for f in findings],
    }
