"""The steps of a remedy that the agent can take by itself, and may be told of.

They are given only if the conditions that refused the call, measured again, would then pass it.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from guard.common.errors import LimitError
from guard.common.render import safe
from guard.common.wording import brief, spell
from guard.conditions import nodes
from guard.conditions.compiler import COMPILER
from guard.conditions.context import LEFT_OPEN, Context
from guard.conditions.values import Unknown
from guard.constraints.base import Constraint
from guard.constraints.schema import SchemaConstraint
from guard.engine.case import Case
from guard.engine.encode.scope import matching_globs
from guard.engine.evaluation import Evaluation, plan_of
from guard.engine.explain.amounts import amounts, bounds
from guard.engine.explain.masking import is_secret_only_a_key, masked_keys
from guard.engine.explain.trial import FAILS, PASSES, Prior, Trial, grade
from guard.engine.redaction import reads_argument
from guard.policy.entry import Condition
from guard.redaction.withheld import whole

_MOST_CALLS = 8
_MOST_STEPS = 2000
_ABOUT_A_VALUE = re.compile(r"type|enum|const|pattern|format|.*(imum|Length)").fullmatch
_ASKS = "approval_required"
# The host or a person can put these right once the agent has done its part.
_FOR_OTHERS = (_ASKS, "precondition_not_verified", "evidence_unavailable")


def next_steps(shown: Evaluation, unredacted: Evaluation) -> list[str]:
    """A sentence, or none. It has no value that `shown` lacks."""
    case, plan = shown.case, shown.table.plan
    if not (plan and case.call and case.policy.edition > 1):
        return []
    if not (plan.reads_history or case.policy.spec.guidance.amounts):
        return []
    hidden = (each.condition for each in plan.conditions if each.key in case.recorded)
    evaluation = unredacted if any(lookups_in(each.node) for each in hidden) else shown
    try:
        return list(_Adviser(evaluation, case).sentences())
    except LimitError:
        return []


class _Adviser:
    def __init__(self, evaluation: Evaluation, shown: Case) -> None:
        assert evaluation.case.call is not None
        self._evaluation, self._case, self._call = evaluation, evaluation.case, evaluation.case.call
        planned, self._shown = evaluation.table.conditions, shown
        self._hidden = {each.condition for each in planned.values() if each.key in shown.recorded}
        self._conditions = {
            number: each.condition
            for number, each in planned.items()
            if not each.is_observed and each.key not in self._case.recorded
            if each.condition not in self._hidden
            or is_secret_only_a_key(each.condition.node, shown)
        }

    def sentences(self) -> Iterator[str]:
        findings = self._evaluation.answer.findings
        found = [each for each in findings if each[0] not in _FOR_OTHERS]
        only_asks = not found and all(code == _ASKS for code, _ in findings)
        codes: dict[Condition, str] = {}
        for code, about in findings if only_asks else found:
            if about[0] != "condition" or about[1] not in self._conditions:
                return
            codes[self._conditions[about[1]]] = code
        failing = list(codes)
        # No call is advised to set a prohibition aside, or to get round a person.
        seeking = [
            each
            for each, code in codes.items()
            if any(
                each.kind == "precondition" or (lookup.is_last and code == "invalid_input")
                for lookup in lookups_in(each.node)
            )
        ]
        shows_amounts = self._case.policy.spec.guidance.amounts
        if not (seeking or (failing and shows_amounts)):
            return
        trial = Trial(self._evaluation)
        calls, helped = self._calls(trial, seeking) if seeking else ([], [])
        steps = [self._in_words(each, each in trial.history.made, seeking) for each in calls]
        if rest := [each for each in failing if each not in helped]:
            lower = self._lower(trial, rest) if shows_amounts else None
            if not (lower or all(self._awaits_lowering(each, helped) for each in rest)):
                return
            steps += [lower] if lower else []
        if steps:
            lead = "To go on without approval" if only_asks else "To go on"
            yield f"{lead}: {'; '.join(dict.fromkeys(steps))}."

    def _awaits_lowering(self, condition: Condition, helped: list[Condition]) -> bool:
        """Whether it is about an amount, and the calls would still count for a smaller one."""
        names = whole(name for name, _ in amounts([condition.node], self._call.arguments))
        keys = (key for each in helped for it in lookups_in(each.node) for key in it.operands)
        return bool(names) and not any(reads_argument(key, names) for key in keys)

    def _calls(self, trial: Trial, seeking: list[Condition]) -> tuple[list[Prior], list[Condition]]:
        """The fewest calls that do the conditions most good, and the conditions that they help."""

        def grades(calls: list[Prior], conditions: Sequence[Condition] = seeking) -> list[int]:
            trial.history.calls = calls
            return trial.grades(conditions)

        trial.history.others = [name for each in seeking for name in _read_of_calls(each.node)]
        best = before = grades([])
        sought = trial.history.sought
        # With many items, those that have had their call needn't be tried again.
        sought = [e for e in sought if len(sought) <= _MOST_CALLS or e not in trial.history.made]
        calls = [each for each in sought[:_MOST_CALLS] if self._may_make(each)]
        cutoffs = {e.tool for each in seeking for it in lookups_in(each.node) for e in it.since}
        calls.sort(key=lambda each: each.tool not in cutoffs)
        if calls and (best := grades(calls)) != before:
            for spare in calls[::-1] if calls[1:] else ():
                fewer = [each for each in calls if each is not spare]
                if all(map(int.__ge__, got := grades(fewer), best)):
                    calls, best = fewer, got
        tools = {each.tool for each in calls}
        others = [
            each
            for each in self._conditions.values()
            if each not in seeking and each.kind != "ask_if"
            if any(lookup.tool in tools for lookup in lookups_in(each.node))
            or (any(call.labels for call in calls) and each.node.has(nodes.Provenance))
        ]
        # One that fails only on a result is not helped: it would be asked until it gave another.
        helped = [each for each, old, new in zip(seeking, before, best, strict=True) if new > old]
        does_harm = others and any(map(int.__lt__, grades(calls, others), grades([], others)))
        if does_harm or not helped:
            calls, helped = [], []
        trial.history.calls = calls
        return calls, helped

    def _may_make(self, prior: Prior) -> bool:
        """False if the policy or a seal refuses it, whatever else it is given."""
        call, keys = self._call, prior.keys
        if prior.tool == call.tool and all(call.arguments.get(e) == keys[e] for e in keys):
            return False
        plan = plan_of(self._case, call._replace(tool=prior.tool, conditions=()))
        if "refused" in self._evaluation.solver.answer(plan.at_best()).model:
            return False
        for _, entry in plan.scope.globbed:
            if not plan.observes(entry) and (entry.argument in keys or not entry.argument):
                words = matching_globs(entry, keys)
                is_outside = (
                    entry.has_granting_globs and entry.action in (None, "deny") and not words
                )
                if "deny" in words or (is_outside and entry.argument):
                    return False
        for entry in (each for each in plan.scope.entries if not plan.observes(each)):
            if any(_refuses(each.constraint.without_links, keys) for each in entry.constraints):
                return False
        context = Context(_MOST_STEPS, keys, call.agent_id, prior.tool, call.user, LEFT_OPEN)
        for _, condition, *_, tags in plan.conditions:
            if condition.kind in ("precondition", "forbid_if") and "observed" not in tags:
                truth = COMPILER.truth(condition.node)(context, {})
                if not isinstance(truth, Unknown) and grade(condition, truth) == FAILS:
                    return False
        return True

    def _in_words(self, prior: Prior, is_made: bool, seeking: list[Condition]) -> str:
        plan, shown = self._evaluation.table.plan, self._shown
        assert plan is not None
        key = plan, "masked", *seeking
        if (masked := None if shown.withheld else plan.kept.get(key)) is None:
            masked = [
                it for e in seeking for it in masked_keys(e.node, shown, every=e in self._hidden)
            ]
            if not shown.withheld:
                plan.kept.put(key, masked, 10)

        def spelled(name: str, value: Any) -> str:
            written = dict.fromkeys(text for place, text in masked if place == (prior.tool, name))
            return " or ".join(written) or brief(value)

        given = ", ".join(f"{name}={spelled(name, value)}" for name, value in prior.keys.items())
        when = "again" if is_made else "first"
        return safe(f"run {prior.tool} {when}{f', with {given}' * bool(given)}")

    def _lower(self, trial: Trial, failing: list[Condition]) -> str | None:
        arguments = self._call.arguments
        if self._hidden.intersection(failing):
            return None
        conditions = [each for each in self._conditions.values() if each not in self._hidden]
        # No amount is worked out from what is withheld, which may bear on it too.
        unseen = [each.node for each in self._hidden]
        before = trial.grades(conditions)
        wanted = [
            PASSES if e in failing else got for e, got in zip(conditions, before, strict=True)
        ]
        for name, amount in amounts([each.node for each in conditions], arguments):

            def shape(lowered: int | Decimal, name: str = name) -> Any:
                trial.args = arguments | {name: lowered}
                return trial.shape(conditions)

            for each in (
                ()
                if any(reads_argument(e, whole([name])) for e in unseen)
                else bounds(cache(shape), amount)
            ):
                trial.args = arguments | {name: each}
                if all(map(int.__ge__, trial.grades(conditions), wanted)):
                    if self._stays_in_scope(name, trial.args):
                        return safe(f"lower {name} to {spell(each)}")
                    break
        return None

    def _stays_in_scope(self, name: str, lowered: dict[str, Any]) -> bool:
        arguments, table = self._call.arguments, self._evaluation.table
        constraints = (each.bound.constraint.without_links for each in table.checks)
        reading = (each for each in constraints if name in each.reads(arguments))
        if any(not each.replayable or [*each.violations(lowered)] for each in reading):
            return False
        globbed = (each for each in table.entries if each.globs)
        return all(matching_globs(e, lowered) == matching_globs(e, arguments) for e in globbed)


def _refuses(constraint: Constraint, keys: dict[str, Any]) -> bool:
    """Whether a key breaks it, whatever further arguments the call is given."""
    if getattr(constraint, "argument", None) in keys:
        return constraint.replayable and any(constraint.violations(keys))
    is_schema = isinstance(constraint, SchemaConstraint) and not constraint.argument
    return is_schema and any(_ABOUT_A_VALUE(each.rule) for each in constraint.violations(keys))


def _read_of_calls(root: nodes.Node) -> Iterator[str]:
    """The `n` of each `call.args.n`."""
    for each in nodes.descendants(root):
        match each:
            case nodes.Access(nodes.Access(_, nodes.Constant("args")), nodes.Constant(str(name))):
                yield name


def lookups_in(root: nodes.Node) -> list[nodes.History]:
    if (found := root.compiled.get("lookups")) is None:
        found = [each for each in nodes.descendants(root) if isinstance(each, nodes.History)]
        root.compiled["lookups"] = found
    return found
