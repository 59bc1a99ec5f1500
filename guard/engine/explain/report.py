"""All that is said about an evaluation beyond its verdict, each part worked out on first use."""

from datetime import UTC
from hashlib import sha256
from typing import Any

from guard.common.lazy import lazy
from guard.engine.explain import summary
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import Finding, describe, ranked, subject_of
from guard.engine.explain.proof import ProofStep, build_proof
from guard.engine.hashing import decision_hash
from guard.engine.reads import read_set
from worldstate_providers.exact import dumps


class Report(Explainer):
    @lazy
    def findings(self) -> list[Finding]:
        found = [describe(self, *finding) for finding in ranked(self)]
        return list({(f.code, f.subject, f.message, f.at): f for f in found}.values())

    @lazy
    def missing(self) -> list[str]:
        return summary.missing(self)

    @lazy
    def contradicted(self) -> list[str]:
        return summary.contradicted(self)

    @lazy
    def conflicts(self) -> list[str]:
        return summary.conflicts(self)

    @lazy
    def violations(self) -> list[str]:
        return summary.violations(self)

    @lazy
    def next_actions(self) -> list[str]:
        return summary.next_actions(self)

    @lazy
    def guidance(self) -> str:
        return summary.guidance(self)

    @lazy
    def decision_hash(self) -> str:
        answer = self.evaluation.answer
        pairs = [(code, subject_of(self, code, about)) for code, about in answer.findings]
        return decision_hash(self.case.call, *answer.verdict, pairs)

    @lazy
    def read_set(self) -> list[dict[str, Any]]:
        return read_set(self.evaluation)

    @lazy
    def input_digest(self) -> str:
        case, table = self.case, self.table
        call = case.call and [*case.call[:4], [[c.kind, c.subject] for c in case.call.conditions]]
        rules = [str(instance.rule.name) for instance in table.instances]
        now = case.world.now.astimezone(UTC) if table.plan and table.plan.reads_clock else None
        read: list[Any] = [case.policy.digest, call, self.read_set, rules, now, case.session]
        read += [case.approval, case.lookups.answers, self.evaluation.answer.digest]
        return sha256(dumps(read, sort_keys=True, normalised=True).encode()).hexdigest()

    @lazy
    def proof(self) -> list[ProofStep]:
        return build_proof(self)
