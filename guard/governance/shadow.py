"""Runs a draft over recorded decisions, or beside the gate as they are made, and reports on it."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from guard.common.forking import new_lock
from guard.engine.evaluation import Evaluation
from guard.engine.explain.report import Report as Explanation
from guard.governance.judge import Judge, Lack
from guard.governance.polling import Poller
from guard.governance.recorded import Recorded, from_evaluation
from guard.governance.texts import revision_of
from guard.policy.model import Policy
from guard.redaction.arguments import split
from guard.runtime.outcome import Outcome
from guard.runtime.runtime import Runtime

DIRECTIONS = ("newly_allowed", "loosened", "newly_blocked", "tightened", "other_reason")

_MOST_LISTED = 200
_MOST_LACKS = 10

_Answer = tuple[str, str]
_MOST_WAITING = 1000
_POLL_SECONDS = 0.1


class Report:
    """What a shadow run found. It counts everything, and lists the first few hundred of a kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._listed: dict[str, list[dict[str, Any]]] = {k: [] for k in (*DIRECTIONS, "unjudged")}

    def add(
        self,
        about: Mapping[str, Any],
        before: _Answer,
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


def _direction(before: _Answer, after: _Answer) -> str:
    if before[0] == after[0]:
        return "unchanged" if before == after else "other_reason"
    if "allow" in (before[0], after[0]):
        return "newly_allowed" if after[0] == "allow" else "newly_blocked"
    return "loosened" if before[0] == "deny" else "tightened"


def _answer(evaluation: Evaluation) -> dict[str, Any]:
    """With no messages, which may quote an argument that only the draft redacts."""
    findings = Explanation(evaluation).summary.findings
    return {
        "decision": evaluation.decision,
        "reason": evaluation.reason,
        "findings": [{"code": f.code, "subject": f.subject, "at": f.at} for f in findings],
    }


def shadow_records(
    records: Iterable[Recorded], draft: Policy, runtime: Runtime, report: Report
) -> None:
    on_trial, in_force = Judge(draft, runtime.solver), Judge(runtime.policy, runtime.solver)
    for record in records:
        before, lacks = (record.decision, record.reason), list[Lack]()
        # What an older policy decided is not what the draft would change.
        if record.policy.digest != runtime.policy.digest:
            today, lacks = in_force.judge(record)
            before = (today.decision, today.reason) if today and not lacks else before
        _add(report, record, before, on_trial, lacks)


def _add(
    report: Report, record: Recorded, before: _Answer, judge: Judge, lacks: list[Lack]
) -> None:
    after, own_lacks = judge.judge(record)
    call, policy = record.case["call"], judge.policy
    tool = policy.tool_aliases.get(call["tool"], call["tool"])
    about = {
        "source": "recorded",
        "decision_id": record.decision_id,
        "decided_at": record.case["now"],
        **{name: call[name] for name in ("agent_id", "user", "tool")},
        "arguments": split(call["arguments"], policy.plan(call["agent_id"], tool).redact).shown,
    }
    report.add(about, before, after, list(dict.fromkeys([*own_lacks, *lacks])))


class LiveShadow:
    """All that a decision pays for it is one append: the judging is done in another thread."""

    def __init__(self, draft: Policy, runtime: Runtime) -> None:
        self._judge, self._report = Judge(draft, runtime.solver), Report()
        self._metrics, self._started_at = runtime.metrics, runtime.clock()
        self._waiting: deque[Outcome] = deque()
        self._dropped = 0
        self._lock = new_lock()
        self._poller = Poller(self._catch_up, _POLL_SECONDS)
        self._metrics.observer = self._observe

    def stop(self) -> None:
        self._metrics.observer = None
        self._poller.stop()

    def to_dict(self) -> dict[str, Any]:
        self._catch_up()
        draft = self._judge.policy
        with self._lock:
            return {
                "version": draft.version,
                "revision": revision_of(draft.files),
                "started_at": self._started_at.isoformat(),
                "dropped": self._dropped,
                **self._report.to_dict(),
            }

    def _observe(self, outcome: Outcome) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(outcome)
        else:
            self._dropped += 1

    def _catch_up(self) -> None:
        with self._lock:
            for _ in range(len(self._waiting)):
                try:
                    self._compare(self._waiting.popleft())
                except Exception:
                    self._dropped += 1
                    logging.getLogger("guard").exception("the live shadow failed on a decision")

    def _compare(self, outcome: Outcome) -> None:
        case = outcome.redacted.case
        if case.call is None:
            return
        record = from_evaluation(outcome.decision_id, outcome.redacted)
        if not case.withheld and all(layer.origin != "provider" for layer in case.world.layers):
            record = record._replace(all_claims=case.world.own_claims())
        _add(self._report, record, (record.decision, record.reason), self._judge, [])
