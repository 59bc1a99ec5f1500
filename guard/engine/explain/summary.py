"""What a host and its model need from the findings: lists to act on, and guidance."""

from collections.abc import Iterable

from msgspec import Struct

from guard.common.programs import Term
from guard.conditions import nodes
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import OBJECTIONS, Finding, calls_to_make, describe, subject_of
from guard.engine.explain.masking import masked_condition, masked_message, may_quote_secret

_NEXT_ACTIONS = {
    "conflict": ["resolve_conflict"],
    "gate_error": ["retry_later"],
    "invalid_input": ["inspect_input"],
    "limit_reached": ["inspect_input"],
    "evidence_unavailable": ["retry_later", "refresh_world_state"],
    "precondition_not_verified": ["request_evidence", "refresh_world_state"],
    "approval_required": ["request_approval"],
}
GUIDANCE = {
    "conflict": "The evidence is in conflict",
    "unknown_agent": "The policy does not know the agent",
    "seal_invalid": "The goal seal is not valid",
    "forbidden": "The policy forbids this",
    "unknown_tool": "The policy does not grant the tool",
    "out_of_scope": "The arguments are outside what the policy grants for",
    "outside_seal": "The call is outside the sealed goal",
    "constraint_violated": "The arguments break a constraint",
    "budget_exceeded": "The call would exceed a budget",
    "precondition_contradicted": "A required condition is false",
    "approval_rejected": "A person has rejected this call",
    "gate_error": "The gate failed; try again later",
    "cancelled": "The request was cancelled",
    "invalid_input": "The input can't be used",
    "limit_reached": "The call is too large to judge",
    "evidence_unavailable": "Evidence can't be fetched just now",
    "precondition_not_verified": "Verified evidence is needed",
    "approval_required": "A person must approve this",
}
_OPENINGS = {
    "allow": "The call is allowed.",
    "step_up": "The call can't run yet.",
    "deny": "The call is denied.",
}
_VIOLATIONS = (
    "forbidden",
    "out_of_scope",
    "outside_seal",
    "constraint_violated",
    "budget_exceeded",
)
_MOST_GUIDED = 8


class Summary(Struct):
    findings: list[Finding] = []
    missing: list[str] = []
    contradicted: list[str] = []
    conflicts: list[str] = []
    violations: list[str] = []
    next_actions: list[str] = []
    guidance: str = _OPENINGS["allow"]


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
    summary.guidance = _guidance(explainer, decision, answer.findings)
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


def _guidance(explainer: Explainer, decision: str, findings: list[tuple[str, Term]]) -> str:
    """Safe to show the agent's model: the policy's words, with no claim's value or secret."""
    if decision == "deny":
        # Evidence or an approval would not help, so the model isn't sent after them.
        findings = [e for e in findings if e[0] not in _NEXT_ACTIONS or e[0] == "conflict"]
    details: dict[str, list[str]] = {}
    for code, about in findings[:_MOST_GUIDED]:
        if about[0] == "condition":
            lead, (detail, message) = GUIDANCE[code], _words(explainer, about[1])
            if code == "precondition_contradicted" and (
                calls := calls_to_make(explainer, about[1])
            ):
                details.setdefault("To go on", []).extend(calls)
            if message:
                details.setdefault(message, [])
                if code in OBJECTIONS:
                    continue
        else:
            lead, detail = _advice(explainer, code, about)
        details.setdefault(lead, []).extend(filter(None, [detail.removesuffix(".")]))
    details = dict(sorted(details.items(), key=lambda each: each[0] == "To go on"))
    sentences = [
        f"{lead}: {'; '.join(_distinct(each))}." if each else lead for lead, each in details.items()
    ]
    return " ".join([_OPENINGS[decision], *sentences])


def _words(explainer: Explainer, number: int) -> tuple[str, str | None]:
    """A condition and its author's message, as the model may see them."""
    case, plan = explainer.case, explainer.table.plan
    key, condition, *_ = explainer.table.conditions[number]
    known = plan.words if plan and not case.withheld else {}
    if key not in known:
        node, message = condition.node, condition.message
        text = condition.subject if type(node) is nodes.Spend else str(masked_condition(node, case))
        known[key] = text, message and masked_message(message, node, case)
    return known[key]


def _advice(explainer: Explainer, code: str, about: Term) -> tuple[str, str]:
    """A whole sentence, or the start of one and what this finding adds to it."""
    lead = GUIDANCE[code]
    match about:
        case ("claim", atom):
            return lead, explainer.table.grounds[atom].atom[0]
        case ("violation", number, at):
            check = explainer.table.checks[number]
            rule, message = (check.violations or ())[at]
            if not may_quote_secret(check, rule, explainer.case):
                return lead, message
        case ("fault", _) if code in ("invalid_input", "limit_reached"):
            return lead, describe(explainer, code, about).message
        case "tool" if code == "approval_rejected" and (approval := explainer.case.approval):
            return rejection_in_words(approval["note"]), ""
        case ("entry", at) if code == "approval_required" and explainer.table.entries[at].confirm:
            is_known = explainer.case.call and explainer.case.call.user is not None
            lead = f"The user must {'' if is_known else 'sign in and '}confirm this"
            if any(entry.approvers for entry in explainer.table.entries):
                lead += ", and somebody else must approve it"
        case ("fault" | "seal", _) | "no_seal":
            return f"{lead}.", ""
    return lead, subject_of(explainer, code, about)


def rejection_in_words(note: str | None) -> str:
    lead = GUIDANCE["approval_rejected"]
    return f"{lead}, with this note: {note}" if note else f"{lead}."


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
