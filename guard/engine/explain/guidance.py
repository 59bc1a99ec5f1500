"""What the agent's model is told: the policy's words, with no claim's value and no secret."""

from guard.common.programs import Term
from guard.common.render import safe
from guard.conditions import nodes
from guard.engine.evaluation import Evaluation
from guard.engine.explain.causes import input_faults, tools_not_run
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import OBJECTIONS, describe, quoting, subject_of
from guard.engine.explain.masking import masked_condition, masked_message, may_quote_secret
from guard.engine.explain.next_steps import next_steps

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
_STEP_UPS = {
    *("gate_error", "invalid_input", "limit_reached", "evidence_unavailable"),
    *("precondition_not_verified", "approval_required"),
}
_MOST_GUIDED = 8


def guidance(explainer: Explainer, unredacted: Evaluation) -> str:
    answer = explainer.evaluation.answer
    decision, findings = answer.verdict[0], answer.findings
    if not findings:
        return _OPENINGS["allow"]
    if decision == "deny":
        # Evidence or an approval would not help, so the model isn't sent after them.
        findings = [each for each in findings if each[0] not in _STEP_UPS]
    details: dict[str, list[str]] = {}
    for code, about in findings[:_MOST_GUIDED]:
        if about[0] == "condition":
            lead, (detail, message) = GUIDANCE[code], _words(explainer, about[1])
            if code == "invalid_input" and (faults := input_faults(explainer, about[1])):
                detail += safe(f" ({'; '.join(faults)})")
            if message:
                details.setdefault(quoting(message, explainer.case), [])
                if code in OBJECTIONS:
                    continue
        else:
            lead, detail = _advice(explainer, code, about)
        details.setdefault(lead, []).extend(filter(None, [detail.removesuffix(".")]))
    sentences = [
        f"{lead}: {'; '.join(dict.fromkeys(each))}." if each else lead
        for lead, each in details.items()
    ]
    steps = next_steps(explainer.evaluation, unredacted)
    if not steps and explainer.table.plan and explainer.table.plan.reads_history:
        tools = dict.fromkeys(tools_not_run(explainer))
        steps = [safe(f"Somebody has to run {tool} first.") for tool in tools]
    return " ".join([_OPENINGS[decision], *sentences, *steps])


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
