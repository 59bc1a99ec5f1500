"""The solver's findings as people read them, gravest first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from guard.common.programs import Term
from guard.common.wording import brief
from guard.conditions import nodes
from guard.conditions.context import Unmet
from guard.engine.case import Case
from guard.engine.encode.table import FactTable, Read
from guard.engine.explain.explainer import Explainer
from guard.policy.messages import with_arguments

_MOST_LISTED = 5
OBJECTIONS = (
    "precondition_contradicted",
    "forbidden",
    "approval_required",
    "budget_exceeded",
    "outside_seal",
)
_OBJECTS = {
    "precondition": "the precondition {} is false",
    "forbid_if": "the call is forbidden if {}, which is so",
    "ask_if": "the call needs approval if {}, which is so",
    "budget": "the call would exceed the budget {}",
    "soft_budget": "the call needs approval, because it would exceed the budget {}",
}
_ABOUT_TOOL = {
    "forbidden": "{tool} is denied",
    "approval_required": "{tool} needs approval",
    "out_of_scope": "{tool} is not granted",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that stands between a call and an allow."""

    code: str
    subject: str
    """What it is about. With the code, this is what enters the decision hash."""
    message: str
    at: str | None = None
    """The policy's file and line."""
    values: Mapping[str, str] = field(default_factory=dict)
    """The values that were compared, by the expression that gave each."""

    def to_dict(self) -> dict[str, Any]:
        found = {"code": self.code, "subject": self.subject, "message": self.message, "at": self.at}
        return {**found, "values": dict(self.values)} if self.values else found


@dataclass(frozen=True, slots=True)
class Observed:
    """What the answer would have been, had every `mode` been `enforce`."""

    decision: str
    reason: str
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        findings = [each.to_dict() for each in self.findings]
        return {"decision": self.decision, "reason": self.reason, "findings": findings}


def subject_of(explainer: Explainer, code: str, about: Term) -> str:
    table, call = explainer.table, explainer.case.call
    if code == "seal_invalid":
        return "seal"
    match about:
        case ("condition", number):
            return table.conditions[number].condition.subject
        case ("claim", atom):
            return explainer.folded_literal(atom)
        case ("violation", number, at):
            check = table.checks[number]
            return f"{check.bound.kind}.{(check.violations or ())[at].rule}"
        case "agent" if call:
            return call.agent_id
        case "tool" | ("entry" | "seal", _) if call:
            return call.tool
    return "request"


def place_of(table: FactTable, about: Term) -> str | None:
    match about:
        case ("condition", int(number)):
            return table.conditions[number].condition.at
        case ("violation", int(number), _):
            return table.checks[number].bound.at
        case ("entry", int(number)):
            return table.entries[number].at
    return None


def describe(explainer: Explainer, code: str, about: Term) -> Finding:
    table, subject = explainer.table, subject_of(explainer, code, about)
    match about:
        case ("condition", number):
            condition = table.conditions[number].condition
            message, values = _about_condition(explainer, code, number)
            if condition.message:
                own = quoting(condition.message, explainer.case)
                message = own + f" ({message})" * (code not in OBJECTIONS)
            return Finding(code, subject, message, condition.at, values)
        case ("claim", atom):
            differ = len(explainer.case.world.support(table.grounds[atom].atom).values) > 1
            how = "with different values" if differ else "both as true and as false"
            return Finding(code, subject, f"{explainer.literal(atom)} is verified {how}")
        case ("violation", number, at):
            check = table.checks[number]
            return Finding(code, subject, (check.violations or ())[at].message, check.bound.at)
        case ("entry", number):
            return Finding(
                code, subject, _about_entry(explainer, code, number), table.entries[number].at
            )
        case ("fault", number):
            return Finding(code, subject, table.faults[number].message)
        case ("seal", number):
            return Finding(code, subject, explainer.seal(number, code))
        case "tool" if code == "approval_rejected" and (approval := explainer.case.approval):
            return Finding(code, subject, f"the approval {approval['id']} was rejected")
        case "no_seal":
            return Finding(code, subject, "the agent must work in a session under a seal")
        case "agent":
            return Finding(code, subject, f"the policy has no agent that matches {brief(subject)}")
    return Finding(code, subject, f"no entry grants {brief(subject)} to this agent")


def quoting(message: str, case: Case) -> str:
    """An author's message with the call's arguments in it. Release 0.1.0 quoted none."""
    if case.call is None or case.policy.edition < 2:
        return message
    return with_arguments(message, case.call.arguments, case.withheld)


def _about_entry(explainer: Explainer, code: str, number: int) -> str:
    entry, call = explainer.table.entries[number], explainer.case.call
    said = _ABOUT_TOOL[code].format(tool=brief(call and call.tool))
    if code == "approval_required" and entry.confirm and call:
        lack = ", but the call has no user" * (call.user is None)
        return f"{brief(call.tool)} needs the user's confirmation{lack}"
    if code == "out_of_scope":
        globs = [
            glob
            for word in ("allow", "ask")
            if word in entry.globs
            for glob in entry.globs[word].globs
        ]
        return f"{said} for {explainer.strings(number)}, only for {brief(globs)}"
    for word in ("deny", "ask", "ask_loosely"):
        if ("matches", number, word) in explainer.evaluation.facts:
            return (
                f"{said} for {explainer.strings(number)} by {brief(list(entry.globs[word].globs))}"
            )
    return said


def _about_condition(explainer: Explainer, code: str, number: int) -> tuple[str, dict[str, str]]:
    text = explainer.node(number)
    if code in OBJECTIONS:
        condition = explainer.table.conditions[number].condition
        template = _OBJECTS[condition.kind]
        if isinstance(condition.node, nodes.Spend):
            text = condition.subject + " of a seal" * bool(condition.node.seal)
        values: dict[str, str] = {}
        for root, node, truth in explainer.evaluation.model["cause"]:
            if root == number and len(values) < 2 * _MOST_LISTED:
                values |= _leaf_values(explainer, node, truth, number)
        shown = ", ".join(f"{name} = {value}" for name, value in values.items())
        said = template.format(text) + (f" ({shown})" if shown else "")
        return "; ".join([said, *_calls_to_make(explainer, number)]), values
    if (
        code in ("precondition_not_verified", "evidence_unavailable")
        and number in explainer.lacking
    ):
        lacking = explainer.lacking[number]
        return (
            "needs verified evidence: " + _listed(_lack(explainer, *e) for e in lacking.items()),
            {},
        )
    gaps = (
        gap.message.removeprefix(f"{text}: ")
        for root, node in explainer.evaluation.model.get("unusable", ())
        if root == number
        for gap in explainer.table.note(node).gaps
        if gap.code == code
    )
    return f"can't judge {text}: {_listed(gaps)}", {}


def _calls_to_make(explainer: Explainer, number: int) -> list[str]:
    """In words, if a condition is false for want of a `last` call."""
    table, causes = explainer.table, explainer.evaluation.model.get("cause", ())
    leaves = (node for root, node, _ in causes if root == number and node in table.layout.measured)
    gaps = (gap for node in leaves for gap in table.note(node).gaps if type(gap) is Unmet)
    return list(dict.fromkeys(gap.message for gap in gaps))


def _leaf_values(explainer: Explainer, number: int, truth: str, root: int) -> dict[str, str]:
    if number not in explainer.table.layout.measured:
        return {}
    if (note := explainer.table.note(number)).claim:
        return {} if (said := explainer.node(number)) in explainer.node(root) else {said: truth}
    is_vouched_for = isinstance(note.node, nodes.Provenance) and truth == "true"
    return {} if is_vouched_for else explainer.values(number)


def _lack(explainer: Explainer, atom: int, reads: list[Read]) -> str:
    reasons = "; ".join(explainer.why_lacking(atom))
    return explainer.written(reads[0]) + (f" ({reasons})" if reasons else "")


def _listed(items: Iterable[str]) -> str:
    distinct: dict[str, None] = {}
    for item in items:
        distinct[item] = None
        if len(distinct) > _MOST_LISTED:
            return ", ".join(list(distinct)[:_MOST_LISTED]) + " and more"
    return ", ".join(distinct)
