"""All that is said about an evaluation beyond its verdict, each part worked out on first use."""

from datetime import UTC
from hashlib import sha256
from typing import Any

from guard.common.lazy import lazy
from guard.engine.evaluation import Evaluation
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import Observed, subject_of
from guard.engine.explain.guidance import guidance
from guard.engine.explain.proof import build_proof
from guard.engine.explain.summary import summarise
from guard.engine.hashing import decision_hash
from guard.engine.reads import ClaimsRead, claims_read, read_set, without_unread
from worldstate_providers.exact import encode_normalised


class Report(Explainer):
    summary = lazy(summarise)
    proof = lazy(build_proof)
    unredacted: Evaluation | None = None
    """Only to find which calls guidance is to name. A replay has none."""

    @lazy
    def guidance(self) -> str:
        return guidance(self, self.unredacted or self.evaluation)

    @lazy
    def observed(self) -> Observed | None:
        evaluation = self.evaluation.observed
        if evaluation is None:
            return None
        return Observed(*evaluation.answer.verdict, summarise(Explainer(evaluation)).findings)

    @lazy
    def decision_hash(self) -> str:
        answer = self.evaluation.answer
        pairs = answer.findings and [(each[0], subject_of(self, *each)) for each in answer.findings]
        return decision_hash(self.case.call, *answer.verdict, pairs)

    @lazy
    def claims_read(self) -> list[ClaimsRead]:
        """As they are logged and hashed."""
        return without_unread(claims_read(self.evaluation), self.case)

    @lazy
    def read_set(self) -> list[dict[str, Any]]:
        return read_set(self.evaluation)

    @lazy
    def input_digest(self) -> str:
        case, table, call = self.case, self.table, self.case.call
        read = (
            case.policy.digest,
            call and (call[:4], call.conditions and [(c.kind, c.subject) for c in call.conditions]),
            self.claims_read,
            [str(each.rule.name) for each in table.instances] if case.world.rules.rules else (),
            case.world.now.astimezone(UTC) if table.plan and table.plan.reads_clock else None,
            (case.session, case.approval, case.lookups.answers, self.evaluation.answer.digest),
        )
        return sha256(encode_normalised(read)).hexdigest()
