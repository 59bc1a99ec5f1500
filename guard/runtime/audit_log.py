"""Writes decisions and events to the audit log, if the store keeps one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from guard.api.decision import Decision
from guard.common.programs import Programs
from guard.engine.evaluation import Evaluation
from guard.engine.explain.report import Report
from guard.engine.record import case_data, policy_data
from guard.policy.model import Policy
from guard.store import Transaction, chain


class AuditLog:
    def __init__(self, policy: Policy, programs: Programs, *, is_kept: bool) -> None:
        self._policy, self._programs, self.is_kept = policy, programs, is_kept

    def decision_record(self, decision: Decision, shown: Evaluation) -> dict[str, Any] | None:
        """The costly part of logging, which needs no lock."""
        if not self.is_kept:
            return None
        policy, programs = self._artifacts
        case, proof = case_data(shown, decision.read_set), decision.proof
        if len(case["recorded"]) > len(shown.case.recorded):
            # A reader of the log must take a host's constraint on trust, and the proof says so.
            as_logged = replace(shown.case, recorded=case["recorded"])
            proof = Report(replace(shown, case=as_logged)).proof
        return {
            "decision_id": decision.decision_id,
            "case_id": decision.case_id,
            "policy": policy.digest,
            "programs": programs.digest,
            "case": case,
            "answer": {
                "decision": shown.decision,
                "reason": decision.reason,
                "findings": [finding.to_dict() for finding in decision.findings],
                "missing": decision.missing,
                "decision_hash": decision.decision_hash,
                "input_digest": decision.input_digest,
                "policy_version": decision.policy_version,
                "world_version": decision.world_version,
            },
            "proof": [step.to_dict() for step in proof],
        }

    def add_decision(
        self, transaction: Transaction, record: Mapping[str, Any] | None, **more: Any
    ) -> dict[str, Any] | None:
        if record is None:
            return None
        for artifact in self._artifacts:
            chain.append_once(transaction, artifact)
        fields = {**record, **{name: value for name, value in more.items() if value}}
        return chain.append(transaction, "decision", fields)._asdict()

    def add_event(self, transaction: Transaction, kind: str, **fields: Any) -> None:
        if self.is_kept:
            chain.append(transaction, kind, fields)

    @cached_property
    def _artifacts(self) -> tuple[chain.Artifact, chain.Artifact]:
        return (
            chain.Artifact.of("policy", policy_data(self._policy)),
            chain.Artifact.of("programs", vars(self._programs)),
        )
