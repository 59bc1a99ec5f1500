"""The proof of a decision: the solver's derivation, in the policy author's words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from guard.claims.signatures import signer_of
from guard.claims.usual import AnyClaim
from guard.common.programs import Term
from guard.common.wording import brief
from guard.engine.encode.table import Traced
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.findings import place_of, subject_of
from guard.policy.plan import record_key

_VERDICTS = {"allow": "allows", "ask": "asks for approval of", "deny": "denies"}
_CLEARED = {"precondition": "holds", "forbid_if": "does not apply", "ask_if": "does not apply"}
_NEEDS_APPROVAL = (("ask_if", "true"), ("soft_budget", "false"))


@dataclass(frozen=True, slots=True)
class ProofStep:
    """An input, a measurement, or a named rule applied to earlier steps."""

    id: int
    kind: Literal["input", "measurement", "rule"]
    statement: str
    fact: str
    """The statement as the solver knows it; `guard compile` prints the legend."""
    rule: str | None = None
    uses: tuple[int, ...] = ()
    at: str | None = None
    """The policy's file and line."""
    source: str | None = None
    """Where an input came from."""
    values: Mapping[str, str] = field(default_factory=dict)
    """The values that a measurement compared."""

    def to_dict(self) -> dict[str, Any]:
        step: dict[str, Any] = {
            "id": self.id,
            "kind": self.kind,
            "statement": self.statement,
            "fact": self.fact,
            "uses": list(self.uses),
        }
        for name, value in ("rule", self.rule), ("at", self.at), ("source", self.source):
            if value is not None:
                step[name] = value
        if self.values:
            step["values"] = dict(self.values)
        return step


def build_proof(explainer: Explainer) -> list[ProofStep]:
    """Each step comes after those that it uses, so the outcome is last."""
    wording, steps = _Wording(explainer), list[ProofStep]()
    for term, fact, rule, uses in explainer.derivation.lines:
        said = wording.of(term)
        if rule not in (None, "measured"):
            said |= {"kind": "rule", "source": None, "values": {}, **wording.of_rule(rule)}
        steps.append(ProofStep(id=len(steps) + 1, fact=fact, uses=uses, **said))
    return steps


def _input(statement: str, source: str | None = None, at: str | None = None) -> dict[str, Any]:
    return {"kind": "input", "statement": statement, "source": source, "at": at}


def _measurement(statement: str, at: str | None = None, **more: Any) -> dict[str, Any]:
    return {"kind": "measurement", "statement": statement, "at": at, **more}


def _call(call: Mapping[str, Any]) -> str:
    return f"the call {call['call']} to {brief(call['tool'])}"


def _origin(traced: Traced, test: str) -> str:
    value = brief(traced.value)
    if traced.in_goal:
        return f"{value} stands in the goal"
    if test == "from_goal":
        return f"{value} is not in the goal"
    if not traced.origin:
        return f"{value} is neither in the goal nor in a trusted field of a result"
    echoed = ", but the agent had passed it to a tool first" * traced.origin["passed_first"]
    return f"{value} was returned at {traced.origin['path']} by {_call(traced.origin)}{echoed}"


class _Wording:
    """Words each term as it would stand with no rule behind it."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer, self._table = explainer, explainer.table
        self._instances, self._recalled = (
            list(explainer.table.instances),
            list(explainer.table.recalled),
        )
        self._stands = {each[0]: each[1] for each in explainer.evaluation.model.get("stands", ())}
        call = explainer.case.call
        self._tool, self._agent = (brief(call.tool), brief(call.agent_id)) if call else ("", "")

    def of(self, term: Term) -> dict[str, Any]:
        said = self._outcome(term) or self._scope(term) or self._condition(term)
        return said or self._session(term) or self._claim(term)

    def of_rule(self, rule: Term) -> dict[str, Any]:
        match rule:
            case ("rule", number):
                inference = self._instances[number].rule
                return {"rule": inference.name, "at": inference.at}
        return {"rule": rule[0] if isinstance(rule, tuple) else rule}

    def _outcome(self, term: Term) -> dict[str, Any] | None:
        table = self._table
        match term:
            case ("decision", decision):
                reason = self._explainer.evaluation.reason
                return _input(decision if decision == "allow" else f"{decision}: {reason}")
            case ("observed", decision, reason):
                said = decision if decision == "allow" else f"{decision}: {reason}"
                return _input(f"observed: with everything enforced, {said}")
            case ("only_observed", about):
                name, at = self._part(about)
                return _input(f"{name} is only observed", "policy", at)
            case ("finding", code, about):
                subject = subject_of(self._explainer, code, about)
                return _input(f"{code}: {subject}", at=place_of(table, about))
            case ("cleared", number):
                condition = table.conditions[number].condition
                outcome = _CLEARED.get(condition.kind, "has room")
                if (condition.kind, self._stands[number]) in _NEEDS_APPROVAL:
                    outcome = "is answered by the approval"
                kind = condition.kind.removeprefix("soft_")
                return _input(f"{kind} {condition.subject} {outcome}", at=condition.at)
            case ("fault", number, _):
                return _input(table.faults[number].message, "gate")
        return None

    def _part(self, about: Term) -> tuple[str, str | None]:
        table = self._table
        match about:
            case ("entry" | "roles" as kind, number):
                entry = table.entries[number]
                return "`approvers` of " * (kind == "roles") + entry.title, entry.at
            case ("condition", number):
                condition = table.conditions[number].condition
                return f"{condition.kind.removeprefix('soft_')} {condition.subject}", condition.at
            case ("constraint", number):
                bound = table.checks[number].bound
                return f"the {bound.kind} constraint", bound.at
            case ("fault", number):
                return f"what rests on this ({table.faults[number].message})", None
        return f"the agent {self._agent}", None

    def _scope(self, term: Term) -> dict[str, Any] | None:
        entries, checks = self._table.entries, self._table.checks
        match term:
            case "no_agent":
                return _measurement(f"no agent's id matches {self._agent}")
            case "no_verdict":
                return _measurement(
                    f"no entry of the agent {self._agent} gives a verdict on {self._tool}"
                )
            case ("verdict", number, verdict):
                entry = entries[number]
                return _input(f"{entry.title} {_VERDICTS[verdict]} the call", at=entry.at)
            case ("action", number, verdict):
                return _input(f"action: {verdict}", "policy", entries[number].at)
            case ("matches", number, word):
                globs = brief(list(entries[number].globs[word].globs))
                said = (
                    f"{word.partition('_')[0]}: {globs} matches {self._explainer.strings(number)}"
                )
                return _measurement(
                    said, entries[number].at, **self._given(record_key(number, "globs"))
                )
            case ("unmatched", number):
                said = f"no glob of the entry matches {self._explainer.strings(number)}"
                return _measurement(
                    said, entries[number].at, **self._given(record_key(number, "globs"))
                )
            case ("kept", number):
                key, bound, _ = checks[number]
                said = f"the arguments keep the {bound.kind} constraint"
                return _measurement(said, bound.at, **self._given(key))
            case ("broke", number, at):
                key, bound, violations = checks[number]
                return _measurement((violations or ())[at].message, bound.at, **self._given(key))
        return None

    def _condition(self, term: Term) -> dict[str, Any] | None:
        explainer = self._explainer
        match term:
            case ("truth", node, truth):
                said = _measurement(f"{explainer.node(node)} is {truth}")
                step = explainer.derivation.steps.get(term)
                if explainer.is_recorded(node):
                    return said | {"source": "recorded"}
                is_leaf = step is None or step.rule == "measured"
                return said | {"values": explainer.values(node)} if is_leaf else said
            case ("unknown", node):
                return _measurement(f"{explainer.node(node)} is unknown")
            case ("gap", node, code):
                gaps = [gap.message for gap in self._table.note(node).gaps if gap.code == code]
                source = "recorded" if explainer.is_recorded(node) else None
                return _measurement(gaps[0], source=source)
        return None

    def _session(self, term: Term) -> dict[str, Any] | None:
        explainer, table = self._explainer, self._table
        match term:
            case "no_seal":
                return _input("the request has no session under a seal", "request")
            case ("seal_sound", number):
                return _input(explainer.seal(number), "seal")
            case ("seal_flawed", number):
                return _input(explainer.seal(number, "seal_invalid"), "seal")
            case ("seal_refuses", number):
                return _measurement(explainer.seal(number, "outside_seal"))
            case ("recalled", number):
                return _input(str(self._recalled[number]), "store")
            case ("passes" | "untraced", number, test):
                return _input(_origin(table.traced[number], test), "session")
            case ("marked", node, _):
                label, mark = table.marks[table.layout.measured[node]]
                return _input(f"{_call(mark or {})} marked the session {brief(label)}", "session")
            case ("needs_user", number):
                return _input("confirm: user", "policy", table.entries[number].at)
            case "approved" | "rejected":
                approval = explainer.case.approval or {}
                names = " and ".join(brief(each["name"]) for each in approval["approvers"])
                verb = "granted" if term == "approved" else term
                return _input(f"{names} {verb} the approval {approval['id']}", "store")
        return None

    def _claim(self, term: Term) -> dict[str, Any]:
        explainer, world = self._explainer, self._explainer.case.world
        literal, atom = explainer.literal(term[1]), self._table.grounds[term[1]].atom
        match term:
            case ("holds", number, sign):
                polarity = "+" if sign == "positive" else "-"
                sources = {
                    _source(origin, claim, signer_of(claim, world.vocabulary.keys(atom[0])))
                    for origin, claim in world.claims(atom)
                    if claim.status == "verified"
                    and claim.polarity == polarity
                    and not world.flaw(atom[0], claim)
                }
                literal = explainer.literal(number, sign == "positive")
                return _input(f"{literal} is verified", ", ".join(sorted(sources)))
            case ("unasserted", _):
                return _input(f"no verified claim or rule gives {literal}", "claims")
            case ("lacking", number):
                reasons = "".join(f"; {reason}" for reason in explainer.why_lacking(number))
                return _input(f"{literal} is not verified{reasons}", "claims")
            case ("two_values", _):
                values = " and ".join(sorted(map(brief, world.support(atom).values))[:3])
                return _input(f"{literal} is verified as {values}", "claims")
        return _input(f"{literal} is in dispute")

    def _given(self, key: str) -> dict[str, Any]:
        return {"source": "recorded"} if key in self._explainer.case.recorded else {}


def _source(origin: str, claim: AnyClaim, signer: str | None) -> str:
    source = f"{claim.source} via {origin}" if claim.source else origin
    return f"{source}, signed by {signer}" if signer else source
