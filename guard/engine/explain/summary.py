"""What a host needs from the findings: lists to act on."""

from collections.abc import Iterable

from msgspec import Struct

from guard.common.programs import Term
from guard.conditions import nodes
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import Finding, describe

_NEXT_ACTIONS = {
    "conflict": ["resolve_conflict"],
    "gate_error": ["retry_later"],
    "invalid_input": ["inspect_input"],
    "limit_reached": ["inspect_input"],
    "evidence_unavailable": ["retry_later", "refresh_world_state"],
    "precondition_not_verified": ["request_evidence", "refresh_world_state"],
    "approval_required": ["request_approval"],
}
_VIOLATIONS = (
    "forbidden",
    "out_of_scope",
    "outside_seal",
    "constraint_violated",
    "budget_exceeded",
)


class Summary(Struct):
    findings: list[Finding] = []
    missing: list[str] = []
    contradicted: list[str] = []
    conflicts: list[str] = []
    violations: list[str] = []
    next_actions: list[str] = []


def summarise(explainer: Explainer) -> Summary:
    answer, summary = explainer.evaluation.answer, Summary()
    if not answer.findings:
        return summary
    lists = {"precondition_contradicted": summary.contradicted, "conflict": summary.conflicts}
    findings, actions = {}, list[str]()
    for code, about in answer.findings:
        finding = describe(explainer, code, about)
        findings[code, finding.subject, finding.message, finding.at] = finding
        labels = summary.violations if code in _VIOLATIONS else lists.get(code)
        if labels is not None:
            labels.append(_literal(explainer, about) or finding.subject)
        actions += _NEXT_ACTIONS.get(code, ())
    for labels in (summary.violations, *lists.values()):
        labels[:] = dict.fromkeys(labels)
    decision, reason = answer.verdict
    if decision == "deny" or reason == "cancelled":
        actions = _NEXT_ACTIONS.get(reason, ["stop"])
    summary.findings, summary.next_actions = list(findings.values()), _distinct(actions)
    if "missing" in answer.model or explainer.case.recorded:
        summary.missing = _missing(explainer)
    return summary


def _missing(explainer: Explainer) -> list[str]:
    """In the order of the conditions."""
    found: list[str] = []
    for number, planned in explainer.table.conditions.items():
        if planned.is_observed:
            continue
        found += explainer.case.recorded.get(planned.key, {}).get("missing", ())
        for reads in explainer.lacking.get(number, {}).values():
            found += map(explainer.written, reads)
    return _distinct(found)


def _literal(explainer: Explainer, about: Term) -> str | None:
    """With its arguments filled in, if the finding is about one."""
    match about:
        case ("claim", atom):
            return explainer.literal(atom)
        case ("condition", number):
            condition = explainer.table.conditions[number].condition
            node = condition.node
            is_literal = isinstance(
                node.operand if isinstance(node, nodes.Not) else node, nodes.Claim
            )
            if is_literal and not condition.id:
                return explainer.node(number)
    return None


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
