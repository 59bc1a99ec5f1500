"""What a host and its model need from the findings: lists to act on, and guidance."""

from collections.abc import Iterable

from guard.common.programs import Term
from guard.conditions import nodes
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import OBJECTIONS, describe, ranked, subject_of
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


def missing(explainer: Explainer) -> list[str]:
    """In the order of the conditions."""
    found: list[str] = []
    if not ranked(explainer):
        return found
    for number, (key, *_) in explainer.table.conditions.items():
        found += explainer.case.recorded.get(key, {}).get("missing", ())
        for reads in explainer.lacking.get(number, {}).values():
            found += map(explainer.written, reads)
    return _distinct(found)


def contradicted(explainer: Explainer) -> list[str]:
    return _labels(explainer, ("precondition_contradicted",))


def conflicts(explainer: Explainer) -> list[str]:
    return _labels(explainer, ("conflict",))


def violations(explainer: Explainer) -> list[str]:
    return _labels(explainer, _VIOLATIONS)


def next_actions(explainer: Explainer) -> list[str]:
    evaluation = explainer.evaluation
    if evaluation.decision == "deny" or evaluation.reason == "cancelled":
        return list(_NEXT_ACTIONS.get(evaluation.reason, ["stop"]))
    return _distinct(
        action for code, _ in ranked(explainer) for action in _NEXT_ACTIONS.get(code, ())
    )


def guidance(explainer: Explainer) -> str:
    """Safe to show the agent's model: the policy's words, with no claim's value or secret."""
    decision = explainer.evaluation.decision
    findings = ranked(explainer)
    if decision == "deny":
        # Evidence or an approval would not help, so the model isn't sent after them.
        findings = [
            each for each in findings if each[0] not in _NEXT_ACTIONS or each[0] == "conflict"
        ]
    details: dict[str, list[str]] = {}
    for code, about in findings[:_MOST_GUIDED]:
        lead, detail = _advice(explainer, code, about)
        if (
            about[0] == "condition"
            and (condition := explainer.table.conditions[about[1]].condition).message
        ):
            details.setdefault(
                masked_message(condition.message, condition.node, explainer.case), []
            )
            if code in OBJECTIONS:
                continue
        details.setdefault(lead, []).extend(filter(None, [detail.removesuffix(".")]))
    sentences = (
        f"{lead}: {'; '.join(_distinct(each))}." if each else lead for lead, each in details.items()
    )
    return " ".join([_OPENINGS[decision], *sentences])


def _advice(explainer: Explainer, code: str, about: Term) -> tuple[str, str]:
    """A whole sentence, or the start of one and what this finding adds to it."""
    lead = GUIDANCE[code]
    match about:
        case ("condition", number):
            condition = explainer.table.conditions[number].condition
            if isinstance(condition.node, nodes.Spend):
                return lead, condition.subject
            return lead, str(masked_condition(condition.node, explainer.case))
        case ("claim", atom):
            return lead, explainer.table.grounds[atom].atom[0]
        case ("violation", number, at):
            check = explainer.table.checks[number]
            rule, message = (check.violations or ())[at]
            if not may_quote_secret(check, rule, explainer.case):
                return lead, message
        case ("fault", _) if code in ("invalid_input", "limit_reached"):
            return lead, describe(explainer, code, about).message
        case ("fault" | "seal", _) | "no_seal":
            return f"{lead}.", ""
    return lead, subject_of(explainer, code, about)


def _labels(explainer: Explainer, codes: tuple[str, ...]) -> list[str]:
    return _distinct(
        _label(explainer, code, about) for code, about in ranked(explainer) if code in codes
    )


def _label(explainer: Explainer, code: str, about: Term) -> str:
    """A literal with its arguments filled in, or else the subject."""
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
    return subject_of(explainer, code, about)


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
