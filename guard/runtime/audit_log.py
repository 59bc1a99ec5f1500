"""Writes decisions and events to the audit log, if the store keeps one."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from guard.common.lazy import lazy
from guard.common.programs import Programs
from guard.engine.case import Case
from guard.engine.explain.report import Report
from guard.engine.record import case_data, policy_data
from guard.policy.model import Policy
from guard.runtime.outcome import Outcome
from guard.store import Transaction, chain

_MOST_UNKNOWN = 20


class AuditLog:
    """The records of one policy's decisions."""

    def __init__(self, policy: Policy, programs: Programs, *, is_kept: bool) -> None:
        self._policy, self._programs, self.is_kept = policy, programs, is_kept

    def decision_record(self, outcome: Outcome) -> dict[str, Any] | None:
        """The costly part of logging, which needs no lock."""
        if not self.is_kept:
            return None
        policy, programs = self._artifacts
        redacted, report = outcome.redacted, outcome.report
        case, proved = case_data(redacted, report.read_set), report
        if len(case["recorded"]) > len(redacted.case.recorded):
            # A reader of the log must take a host's constraint on trust, and the proof says so.
            as_logged = structs.replace(redacted.case, recorded=case["recorded"])
            proved = Report(structs.replace(redacted, case=as_logged))
        return {
            "decision_id": outcome.decision_id,
            "case_id": outcome.case_id,
            "policy": policy.digest,
            "programs": programs.digest,
            "case": case,
            "answer": {
                "decision": redacted.decision,
                "reason": redacted.reason,
                "findings": [finding.to_dict() for finding in report.summary.findings],
                "missing": report.summary.missing,
                "decision_hash": report.decision_hash,
                "input_digest": report.input_digest,
                "policy_version": self._policy.version,
                "world_version": outcome.world_version,
            },
            "proof": [step.to_dict() for step in proved.proof],
        }

    def add_decision(
        self, transaction: Transaction, record: Mapping[str, Any], outcome: Outcome
    ) -> dict[str, Any]:
        """Append the record, and give its `seq` and `hash`."""
        for artifact in self._artifacts:
            chain.append_once(transaction, artifact)
        more = {
            "unknown_predicates": unknown_predicates(outcome.redacted.case),
            "dry_run": outcome.dry_run,
            "approval_id": outcome.approval_id,
            "revalidates": outcome.context and outcome.context.options.revalidates,
            "repeats": outcome.repeats,
        }
        fields = {**record, **{name: value for name, value in more.items() if value}}
        return chain.append(transaction, "decision", fields)._asdict()

    def add_event(self, transaction: Transaction, kind: str, **fields: Any) -> None:
        if self.is_kept:
            chain.append(transaction, kind, fields)

    @lazy
    def _artifacts(self) -> tuple[chain.Artifact, chain.Artifact]:
        return (
            chain.Artifact.of("policy", policy_data(self._policy)),
            chain.Artifact.of("programs", vars(self._programs)),
        )


def unknown_predicates(case: Case) -> list[tuple[str, int]]:
    """The names and arities of the request's claims that the policy has no word for."""
    known = case.policy.vocabulary.spellings
    found = {
        (predicate, len(arguments))
        for layer in case.world.layers
        if layer.origin == "request"
        for predicate, arguments in layer.by_atom
        if predicate not in known
    }
    return sorted(found)[:_MOST_UNKNOWN]
