"""The gate's answer. All but the verdict is worked out when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NoReturn

from guard.common.lazy import lazy
from guard.engine.explain.findings import Finding, Observed
from guard.engine.explain.proof import ProofStep
from guard.runtime.outcome import Outcome, Remedies

_AS_VERIFICATION = {"allow": "accept", "step_up": "ask", "deny": "reject"}


def _field(path: str, doc: str | None = None) -> Any:
    """An attribute of a decision that its outcome holds."""
    return property(attrgetter(f"_outcome.{path}"), doc=doc or "")


class Decision:
    """Whether a call may run, and why. Only `execution_allowed` says that it may."""

    case_id: str | int | None = _field("case_id")
    decision_id: str = _field("decision_id")
    policy_version: str = _field("redacted.case.policy.version")
    world_version: str | None = _field("world_version")
    dry_run: bool = _field(
        "dry_run", "Whether the call was only tried. Nothing was reserved, so it must not be run."
    )
    repeats: str | None = _field(
        "repeats", "The `decision_id` of an open allow under the same `call_id`. Run it only once."
    )
    approval_id: str | None = _field(
        "approval_id", "What to give `approve`, if one can be given and would let the call run."
    )
    audit: dict[str, Any] | None = _field(
        "audit", "The `seq` and `hash` of this decision's record, if the store keeps an audit log."
    )
    findings: list[Finding] = _field(
        "report.summary.findings",
        "Everything that stands between the call and an allow, gravest first.",
    )
    missing: list[str] = _field(
        "report.summary.missing", "The literals that need verified evidence."
    )
    contradicted: list[str] = _field(
        "report.summary.contradicted", "The preconditions that are false."
    )
    conflicts: list[str] = _field(
        "report.summary.conflicts", "The literals over which verified claims disagree."
    )
    violations: list[str] = _field(
        "report.summary.violations",
        "The prohibitions, scopes and constraints that the call breaks.",
    )
    next_actions: list[str] = _field("report.summary.next_actions")
    human_readable_guidance: str = _field(
        "report.guidance",
        "The one part to show the agent's model. It holds no claim's value.",
    )
    decision_hash: str = _field(
        "report.decision_hash",
        "The same for the same call and outcome, whatever the time, order or unrelated edits.",
    )
    checks: tuple[str, ...] = _field(
        "redacted.table.applied.names", "The checks, budgets and approver roles that applied."
    )
    checks_hash: str = _field(
        "redacted.table.applied.hash", "Of `checks`. It moves when one is added or removed."
    )
    read_set: list[dict[str, Any]] = _field(
        "report.read_set", "Each literal that was looked up, with the claims found for it."
    )
    input_digest: str = _field(
        "report.input_digest", "Changes with the policy, the call, or anything that was read."
    )
    proof: list[ProofStep] = _field(
        "report.proof",
        "Inputs, measurements and rules, each after those that it uses. The outcome is last.",
    )

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def __bool__(self) -> NoReturn:
        raise TypeError("a Decision is neither true nor false; test `decision.execution_allowed`")

    def __repr__(self) -> str:
        return f"<Decision {self.decision}: {self.reason}>"

    @property
    def decision(self) -> str:
        """allow, step_up or deny. From `verify_action`: accept, ask, reject or conflict."""
        return self._worded(*self._outcome.verdict)

    @lazy
    def observed(self) -> Observed | None:
        """The verdict with everything enforced, if an observed part of the policy applies.

        Like `findings`, it is not for the model.
        """
        found = self._outcome.report.observed
        return found and replace(found, decision=self._worded(found.decision, found.reason))

    def _worded(self, decision: str, reason: str) -> str:
        if not self._outcome.verifies:
            return decision
        return "conflict" if reason == "conflict" else _AS_VERIFICATION[decision]

    @property
    def reason(self) -> str:
        """The code of the gravest finding, or `allowed`."""
        return self._outcome.verdict[1]

    @property
    def execution_allowed(self) -> bool:
        return self._outcome.verdict[0] == "allow"

    @lazy
    def remedies(self) -> Remedies:
        """Up to three plans that would get the call allowed, cheapest first. Not for the model.

        The first use searches for them, and may read the store.
        """
        return self._outcome.find_remedies()

    def to_dict(self, *, full: bool | None = None) -> dict[str, Any]:
        """The answer as it goes over the wire. `full` defaults to the request's `response_mode`."""
        outcome = self._outcome
        report = outcome.report
        summary = report.summary
        answer: dict[str, Any] = {
            "case_id": outcome.case_id,
            "decision_id": outcome.decision_id,
            "decision": self.decision,
            "reason": outcome.verdict[1],
            "execution_allowed": self.execution_allowed,
            "missing": summary.missing,
            "contradicted": summary.contradicted,
            "conflicts": summary.conflicts,
            "violations": summary.violations,
            "findings": [finding.to_dict() for finding in summary.findings],
            "next_actions": summary.next_actions,
            "human_readable_guidance": report.guidance,
            "decision_hash": report.decision_hash,
            "checks_hash": report.table.applied.hash,
            "policy_version": report.case.policy.version,
            "world_version": outcome.world_version,
            "input_digest": report.input_digest,
        }
        if outcome.redacted.answer.observed and (observed := self.observed):
            answer["observed"] = observed.to_dict()
        if outcome.approval_id:
            answer["approval_id"] = outcome.approval_id
        if outcome.dry_run:
            answer["dry_run"] = True
        if outcome.repeats:
            answer["repeats"] = outcome.repeats
        if outcome.is_full if full is None else full:
            answer["proof"] = [step.to_dict() for step in report.proof]
            answer["checks"] = list(self.checks)
            answer["read_set"] = report.read_set
            answer["remedies"] = self.remedies
            answer["timings"] = {"decide_ms": round(outcome.seconds * 1000, 3)}
            answer["audit"] = outcome.audit
        return answer


outcome_of: Callable[[Decision], Outcome] = attrgetter("_outcome")
"""For the front ends and the tools: all that the runtime knows of a decision."""


@dataclass(frozen=True)
class Revalidation:
    """Whether an allowed call is still allowed. If not, its reservation has been released."""

    valid: bool
    changed: list[str]
    """The claims that the allow read, derived ones included, that now say something else."""
    decision: Decision | None
    """Today's decision, unless the call had been released or its session had ended."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a Revalidation is neither true nor false; test `revalidation.valid`")

    def to_dict(self) -> dict[str, Any]:
        today = None if self.decision is None else self.decision.reason
        return {"valid": self.valid, "changed": self.changed, "reason": today}
