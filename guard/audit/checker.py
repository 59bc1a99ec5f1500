"""Checks a recorded proof without the solver or its rule programs.

1. Measure the recorded inputs against the recorded policy again, which gives the facts.
2. Confirm that each step is one of the facts, or follows from the earlier steps that it uses.
3. For an allow, real or observed, confirm that nothing in the facts stands against it.
4. Confirm that the steps' words, and the recorded answer, say what was proved.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from guard.audit.checker_facts import SIGNS, Facts, Leaves
from guard.audit.first_edition import WORDS, as_it_was_measured
from guard.audit.proofs import explainer_of, read_term
from guard.common.programs import Term
from guard.engine.encode.table import FactTable
from guard.engine.evaluation import failure, measure
from guard.engine.explain.derivation import Line
from guard.engine.explain.findings import subject_of
from guard.engine.explain.proof import build_proof
from guard.engine.hashing import decision_hash
from guard.engine.record import case_from
from guard.engine.recorded import unearned_measurement
from guard.policy.model import Policy

DENIALS = (
    *("conflict", "unknown_agent", "seal_invalid", "forbidden", "unknown_tool", "out_of_scope"),
    *("outside_seal", "constraint_violated", "budget_exceeded", "precondition_contradicted"),
    "approval_rejected",
)
_GRAVEST_FIRST = (
    *(*DENIALS, "gate_error", "cancelled", "invalid_input", "limit_reached"),
    *("evidence_unavailable", "precondition_not_verified", "approval_required"),
)
_OBJECTIONS = {
    ("precondition", "false"): "precondition_contradicted",
    ("forbid_if", "true"): "forbidden",
    ("budget", "false"): "budget_exceeded",
    ("ask_if", "true"): "approval_required",
    ("soft_budget", "false"): "approval_required",
}
_OPPOSITE = {"true": "false", "false": "true"}


def check_proof(
    record: Mapping[str, Any], policy: Policy, *, as_measured: bool = False
) -> list[str]:
    """What is wrong with a decision's record. Nothing, if its proof is sound.

    `as_measured` takes a first-edition record's word for its globs and constraints.
    """
    try:
        return list(_faults(record, policy, as_measured))
    except (LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        return [f"the proof can't be read ({type(error).__name__})"]


def _faults(record: Mapping[str, Any], policy: Policy, as_measured: bool) -> Iterator[str]:
    case, steps, answer = case_from(record["case"], policy), record["proof"], record["answer"]
    failed = record["case"]["gate_failed"] and failure(case, case.faults[0].message, Leaves())
    table = failed.table if failed else measure(case, Leaves())
    if unearned := unearned_measurement(case, table):
        yield unearned
    if as_measured and not failed:
        table = measure(case := as_it_was_measured(record, case, Leaves()), Leaves())
    checker = _Checker(Facts(failed.facts if failed else table.facts), table)

    terms: dict[int, Term] = {}
    places: dict[int, int] = {}
    lines: list[Line] = []
    for step in steps:
        term = read_term(step["fact"])
        uses = [terms.get(number) for number in step["uses"]]
        rule = None if None in uses else checker.rule_for(term, step.get("rule"), set(uses))
        if not rule:
            yield f"step {step['id']} does not follow: {step['statement']}"
            return
        lines.append(Line(term, step["fact"], rule, tuple(places[e] for e in step["uses"])))
        terms[step["id"]], places[step["id"]] = term, len(lines)

    _, decision = lines[-1].term
    findings, reason = _findings(grounds := _used(lines[-1], lines))
    if decision == "allow":
        for obstacle in checker.obstacles({*terms.values()}):
            yield f"the allow passes over {obstacle}"

    explainer = explainer_of(lines, reason, case, table)
    worded = [step.to_dict() for step in build_proof(explainer)]
    for new, step in zip(worded, steps, strict=False) if as_measured else ():
        if step["fact"].startswith(("matches(", "unmatched(", "kept(", "broke(")):
            new.pop("source", None)
            new.update((name, step[name]) for name in WORDS if name in step)
    if worded != steps:
        wrong = next((each for each in steps if each not in worded), steps[-1])
        yield f"step {wrong['id']} does not say what it proves: {wrong['statement']}"
    pairs = {(code, subject_of(explainer, code, about)) for code, about in findings}
    proved = decision, reason, pairs, decision_hash(case.call, decision, reason, pairs)
    listed = {(finding["code"], finding["subject"]) for finding in answer["findings"]}
    if proved != (answer["decision"], answer["reason"], listed, answer["decision_hash"]):
        yield "the answer is not the one that the proof proves"

    aside = next((e for e in lines if e.term[0] == "observed" and e.term in grounds), None)
    observed, strict = answer.get("observed"), checker.all_enforced
    if not (aside and observed and strict):
        if aside or observed or strict:
            yield "the record does not say what the policy observed"
        return
    for obstacle in strict.obstacles({*terms.values()}) if aside.term[1] == "allow" else ():
        yield f"the observed allow passes over {obstacle}"
    findings, reason = _findings(_used(aside, lines))
    pairs = {(code, subject_of(explainer, code, about)) for code, about in findings}
    listed = {(finding["code"], finding["subject"]) for finding in observed["findings"]}
    said = "observed", observed["decision"], observed["reason"]
    if (aside.term, reason, pairs) != (said, observed["reason"], listed):
        yield "the observed verdict is not the one that the proof proves"


def _used(line: Line, lines: Sequence[Line]) -> list[Term]:
    return [lines[at - 1].term for at in line.uses]


def _findings(grounds: Sequence[Term]) -> tuple[list[Term], str]:
    """Those among a verdict's grounds, and the reason that they give."""
    findings = [term[1:] for term in grounds if term[0] == "finding"]
    return findings, min((e for e, _ in findings), key=_GRAVEST_FIRST.index, default="allowed")


class _Checker:
    def __init__(self, facts: Facts, table: FactTable) -> None:
        self._facts, self._table = facts, table
        self._instances: dict[Term, list[tuple[int, str]]] = defaultdict(list)
        for instance, number in table.instances.items():
            ((atom, sign),) = facts.rows("instance", number)
            self._instances["holds", atom, sign].append((number, instance.rule.name))

    @cached_property
    def all_enforced(self) -> "_Checker | None":
        facts = self._facts.all_enforced
        return _Checker(facts, self._table) if facts else None

    def rule_for(self, term: Term, named: str | None, uses: set[Term]) -> Term:
        """The rule by which a step follows, as the solver would call it, or None."""
        if term[0] == "holds" and uses:
            for number, name in self._instances.get(term, ()):
                if name == named and uses == {("holds", *p) for p in self._facts.premises(number)}:
                    return "rule", number
            return None
        follows = self._is_given(term) if not uses else self._follows(term, uses)
        return (named or "measured") if follows else None

    def obstacles(self, proved: set[Term]) -> Iterator[str]:
        facts, table = self._facts, self._table
        entries = (each for each in range(len(table.entries)) if not facts.ignores("entry", each))
        verdicts = {entry: facts.verdict(entry) for entry in entries}
        if not facts.is_granted():
            yield "the lack of any entry that grants the call"
        for entry, verdict in verdicts.items():
            is_fenced = facts.has("has_granting_globs", entry) or not facts.has("entry", entry)
            if verdict == "deny" or (verdict is None and is_fenced):
                yield f"the entry at {table.entries[entry].at}"
        for (constraint,) in facts.rows("constraint"):
            if not (facts.has("kept", constraint) or facts.ignores("constraint", constraint)):
                yield f"the constraint at {table.checks[constraint].bound.at}"
        for node, (_, condition, *_) in table.conditions.items():
            if ("cleared", node) not in proved and not facts.ignores("condition", node):
                yield f"the condition {condition.subject}"
        for fault, code in facts.rows("fault"):
            if not facts.ignores("fault", fault):
                yield f"a fault: {code}"
        if facts.blocking_conflicts:
            yield "a conflict"
        if facts.has("seal_required") and not facts.rows("session_seal"):
            yield "the lack of a seal"
        for seal in range(len(table.seal_flaws)):
            is_outside = facts.has("seal_narrows", seal) and not facts.rows("seal_entry", seal)
            if is_outside or not facts.has("seal_sound", seal):
                yield "a seal"
        asked = [("entry", entry) for entry, verdict in verdicts.items() if verdict == "ask"]
        asked += [("entry", entry) for (entry,) in facts.rows("needs_user")]
        asked += [
            ("condition", node)
            for node, kind in facts.rows("condition")
            for truth in _OPPOSITE
            if ("truth", node, truth) in proved and (kind, truth) in _OBJECTIONS
        ]
        asked = [each for each in asked if not facts.ignores(*each)]
        if asked and not self._approval_answers(asked):
            yield "the need for an approval"
        if facts.has("rejected"):
            yield "a rejection"

    def _approval_answers(self, asked: Sequence[Term]) -> bool:
        facts = self._facts
        overruns = any(facts.has(*each, "soft_budget") for each in asked)
        confirming = (facts.has("needs_user", number) for kind, number in asked if kind == "entry")
        may_repeat = facts.has("approval", "repeated") and not overruns
        return (
            (facts.has("approval", "first_use") or may_repeat)
            and all(facts.has(f"shown_{kind}", number) for kind, number in asked)
            and all(
                facts.has("role_held", entry)
                for (entry,) in facts.rows("needs_role")
                if not facts.ignores("roles", entry)
            )
            and (facts.has("user_confirmed") or not any(confirming))
            and all(
                facts.has("condition_role_held", node)
                for (node,) in facts.rows("condition_needs_role")
                if ("condition", node) in asked
            )
        )

    def _is_given(self, term: Term) -> bool:
        facts = self._facts
        match term:
            case ("fault" | "action" | "matches" | "kept" | "broke" | "gap", *_):
                return facts.has(*term)
            case ("two_values" | "seal_sound" | "marked" | "needs_user", *_):
                return facts.has(*term)
            case "rejected":
                return facts.has("rejected")
            case ("only_observed", about):
                return facts.ignores("agent") if about == "caller" else facts.ignores(*about)
            case ("holds", atom, sign):
                return facts.has("asserted", atom, sign)
            case ("unasserted", atom):
                return (atom, "positive") not in facts.possible
            case ("lacking", atom):
                return any((atom, sign) not in facts.holding for sign in SIGNS)
            case ("truth", _, _) | ("decision", "allow"):
                return self._follows(term, set())
            case ("unmatched", entry):
                return facts.has("has_granting_globs", entry) and facts.verdict(entry) is None
            case ("passes" | "untraced", value, test):
                return facts.passes(value, test) is (term[0] == "passes")
            case ("recalled", number):
                return bool(0 <= number < len(self._table.recalled))
            case ("seal_flawed", seal):
                return bool(self._table.seal_flaws[seal])
            case ("seal_refuses", seal):
                verdicts = {facts.verdict(entry) for (entry,) in facts.rows("seal_entry", seal)}
                admits = bool(verdicts) and verdicts <= {"allow", "ask"}
                return facts.has("seal_narrows", seal) and not admits
            case "no_agent":
                return facts.has("call") and not facts.has("agent_known")
            case "no_verdict":
                return not facts.has_scope()
            case "no_seal":
                return facts.has("seal_required") and not facts.rows("session_seal")
        return bool(term == "approved" and facts.rows("approval"))

    def _follows(self, term: Term, uses: set[Term]) -> bool:
        facts = self._facts
        match term:
            case ("decision", "allow"):
                return all(each[0] != "finding" for each in uses)  # `obstacles` does the rest.
            case ("decision", decision):
                found = [each for each in uses if each[0] != "observed"]
                is_denied = any(code in DENIALS for _, code, _ in found)
                counts = all(self._counts(code, about) for _, code, about in found)
                return bool(found and counts and decision == ("deny" if is_denied else "step_up"))
            case ("observed", decision, _) if strict := self.all_enforced:
                return bool(strict.rule_for(("decision", decision), None, uses))
            case ("finding", code, about):
                return uses == {self._ground_for(code, about)}
            case ("verdict", entry, verdict):
                return bool(verdict == facts.verdict(entry)) and {e for _, e, _ in uses} == {entry}
            case ("cleared", node):
                ((kind,),), ((name, proved, truth),) = facts.rows("condition", node), uses
                objection = _OBJECTIONS.get((kind, truth), "approval_required")
                return (name, proved, objection) == ("truth", node, "approval_required")
            case ("truth", node, truth):
                return not facts.reads(node) & facts.disputed and self._settles(node, truth, uses)
            case ("unknown", node):
                return uses <= self._reasons_to_be_unknown(node)
            case ("lacking", _):
                return self._is_given(term) and all(each[0] == "lacking" for each in uses)
            case ("disputed", atom):
                return atom in facts.disputed
        return False

    def _counts(self, code: str, about: Term) -> bool:
        facts = self._facts
        match about:
            case ("violation", constraint, _):
                return not facts.ignores("constraint", constraint)
            case ("claim", atom):
                return atom in facts.blocking_conflicts
            case (kind, number):
                return not facts.ignores(kind, number)
        if code in ("unknown_agent", "unknown_tool"):
            return not (facts.ignores("agent") or (about == "tool" and facts.has_scope()))
        return True

    def _ground_for(self, code: str, about: Term) -> Term:
        """The one step from which a finding follows."""
        facts = self._facts
        match code, about:
            case _, ("fault", number):
                return "fault", number, code
            case _, ("condition", node):
                ((kind,),) = facts.rows("condition", node)
                truth = "true" if kind.endswith("_if") else "false"
                objection = _OBJECTIONS[kind, truth]
                if facts.has("seal_condition", node) and kind != "ask_if":
                    objection = "outside_seal"
                can_be_unknown = code == "conflict" or code in _GRAVEST_FIRST[-5:-1]
                if code == objection:
                    return "truth", node, truth
                return can_be_unknown and ("unknown", node)
            case "constraint_violated" | "outside_seal", ("violation", constraint, rule):
                return "broke", constraint, rule
            case "approval_required", ("entry", entry) if facts.verdict(entry) != "ask":
                return "needs_user", entry
            case "forbidden" | "approval_required", ("entry", entry):
                return "verdict", entry, "deny" if code == "forbidden" else "ask"
            case "out_of_scope", ("entry", entry):
                return "unmatched", entry
            case "conflict", ("claim", atom) if atom in facts.conflicts:
                return "disputed", atom
            case "seal_invalid" | "outside_seal", ("seal", seal):
                return "seal_flawed" if code == "seal_invalid" else "seal_refuses", seal
        return {
            ("unknown_agent", "agent"): "no_agent",
            ("unknown_tool", "tool"): "no_verdict",
            ("seal_invalid", "no_seal"): "no_seal",
            ("approval_rejected", "tool"): "rejected",
        }.get((code, about))

    def _settles(self, node: int, truth: str, uses: set[Term]) -> bool:
        facts = self._facts
        for (atom,) in facts.rows("claim", node):
            is_absent = facts.has("absence_counts", node) and ("unasserted", atom) in uses
            signs = [sign for sign, says in SIGNS.items() if says == truth]
            return (is_absent and truth == "false") or ("holds", atom, *signs) in uses
        for (operand,) in facts.rows("negation", node):
            return ("truth", operand, _OPPOSITE[truth]) in uses
        for (neutral,) in facts.rows("junction", node):
            agree = (("truth", part, truth) in uses for _, part in facts.rows("part", node))
            return all(agree) if truth == neutral else any(agree)
        for test, *branches in facts.rows("choice", node):
            ways = zip(("true", "false"), branches, strict=True)
            return any(
                {("truth", test, way), ("truth", branch, truth)} <= uses for way, branch in ways
            )
        for (test,) in facts.rows("vouches", node):
            values = [value for (value,) in facts.rows("traces", node)]
            if truth == "true":
                return all(("passes", value, test) in uses for value in values)
            return any(("untraced", value, test) in uses for value in values)
        if facts.has("asks_label", node):
            return truth == ("true" if facts.rows("marked", node) else "false")
        return facts.has("measured", node, truth)

    def _reasons_to_be_unknown(self, node: int) -> set[Term]:
        facts = self._facts
        return {
            *(("unknown", part) for part in facts.operands(node)),
            *((word, atom) for atom in facts.reads(node) for word in ("lacking", "disputed")),
            *(("gap", node, code) for (code,) in facts.rows("gap", node)),
        }
