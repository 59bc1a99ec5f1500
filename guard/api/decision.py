"""The gate's answer. All but the verdict is worked out when it is first asked for."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

from guard.common.lazy import lazy
from guard.engine.evaluation import Evaluation
from guard.engine.explain.findings import Finding
from guard.engine.explain.proof import ProofStep
from guard.engine.explain.report import Report

_AS_VERIFICATION = {"allow": "accept", "step_up": "ask", "deny": "reject"}


class Decision:
    """Whether a call may run, and why. Only `execution_allowed` says that it may."""

    _find_remedies: Callable[[], list[list[dict[str, Any]]]] | None = None

    def __init__(
        self,
        evaluation: Evaluation,
        *,
        case_id: str | int | None = None,
        world_version: str | None = None,
        verifies: bool = False,
        full: bool = False,
        seconds: float = 0,
        dry_run: bool = False,
    ) -> None:
        self._evaluation, self._verifies, self._full = evaluation, verifies, full
        self._seconds = seconds
        self.case_id = case_id
        self.decision_id = os.urandom(16).hex()
        self.world_version = world_version
        self.dry_run = dry_run
        """Whether the call was only tried. Nothing was reserved for it, so it must not be run."""
        self.repeats: str | None = None
        """The `decision_id` of an open allow under the same `call_id`. Run the call only once."""
        self.approval_id: str | None = None
        """What to give `approve`, if an approval would let the call run and one can be given."""
        self.audit: dict[str, Any] | None = None
        """The `seq` and `hash` of this decision's record, if the store keeps an audit log."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a Decision is neither true nor false; test `decision.execution_allowed`")

    def __repr__(self) -> str:
        return f"<Decision {self.decision}: {self.reason}>"

    @property
    def decision(self) -> str:
        """allow, step_up or deny. From `verify_action`: accept, ask, reject or conflict."""
        decision = self._evaluation.decision
        if not self._verifies:
            return decision
        return "conflict" if self.reason == "conflict" else _AS_VERIFICATION[decision]

    @property
    def reason(self) -> str:
        """The code of the gravest finding, or `allowed`."""
        return self._evaluation.reason

    @property
    def execution_allowed(self) -> bool:
        return self._evaluation.decision == "allow"

    @property
    def policy_version(self) -> str:
        return self._evaluation.case.policy.version

    @property
    def findings(self) -> list[Finding]:
        """Everything that stands between the call and an allow, gravest first."""
        return self._report.findings

    @property
    def missing(self) -> list[str]:
        """The literals that need verified evidence."""
        return self._report.missing

    @property
    def contradicted(self) -> list[str]:
        """The preconditions that are false."""
        return self._report.contradicted

    @property
    def conflicts(self) -> list[str]:
        """The literals over which verified claims disagree."""
        return self._report.conflicts

    @property
    def violations(self) -> list[str]:
        """The prohibitions, scopes and constraints that the call breaks."""
        return self._report.violations

    @property
    def next_actions(self) -> list[str]:
        return self._report.next_actions

    @property
    def human_readable_guidance(self) -> str:
        """The one part to show the agent's model. It holds no claim's value."""
        return self._report.guidance

    @property
    def decision_hash(self) -> str:
        """The same for the same call and outcome, whatever the time, order or unrelated edits."""
        return self._report.decision_hash

    @property
    def read_set(self) -> list[dict[str, Any]]:
        """Each literal that was looked up, with the claims that were found for it."""
        return self._report.read_set

    @property
    def input_digest(self) -> str:
        """Changes with the policy, the call, or anything that the decision read."""
        return self._report.input_digest

    @property
    def proof(self) -> list[ProofStep]:
        """Inputs, measurements and rules, each after those that it uses. The outcome is last."""
        return self._report.proof

    @lazy
    def remedies(self) -> list[list[dict[str, Any]]]:
        """Up to three plans that would get the call allowed, cheapest first. Not for the model.

        The first use searches for them, and may read the store.
        """
        return self._find_remedies() if self._find_remedies else []

    def to_dict(self, *, full: bool | None = None) -> dict[str, Any]:
        """The answer as it goes over the wire. `full` defaults to the request's `response_mode`."""
        answer: dict[str, Any] = {
            "case_id": self.case_id,
            "decision_id": self.decision_id,
            "decision": self.decision,
            "reason": self.reason,
            "execution_allowed": self.execution_allowed,
            "missing": self.missing,
            "contradicted": self.contradicted,
            "conflicts": self.conflicts,
            "violations": self.violations,
            "findings": [finding.to_dict() for finding in self.findings],
            "next_actions": self.next_actions,
            "human_readable_guidance": self.human_readable_guidance,
            "decision_hash": self.decision_hash,
            "policy_version": self.policy_version,
            "world_version": self.world_version,
            "input_digest": self.input_digest,
        }
        if self.approval_id:
            answer["approval_id"] = self.approval_id
        if self.dry_run:
            answer["dry_run"] = True
        if self.repeats:
            answer["repeats"] = self.repeats
        if self._full if full is None else full:
            answer["proof"] = [step.to_dict() for step in self.proof]
            answer["read_set"] = self.read_set
            answer["remedies"] = self.remedies
            answer["timings"] = {"decide_ms": round(self._seconds * 1000, 3)}
            answer["audit"] = self.audit
        return answer

    @lazy
    def _report(self) -> Report:
        return Report(self._evaluation)
