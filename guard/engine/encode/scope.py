"""Measures a call against its entries' globs and constraints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from guard.common.lanes import Lane, needs
from guard.constraints import Constraint, Violation
from guard.engine.case import Call, Case, Fault
from guard.engine.encode.table import Check, FactTable
from guard.globs import strings_in
from guard.policy.entry import BoundConstraint, Entry
from guard.policy.globs import Granting
from guard.policy.plan import Plan, record_key
from worldstate_providers.exact import Copier

_MOST_VIOLATIONS = 20
_PARSING = ("sql", "shell")


def measure_scope(plan: Plan, case: Case, call: Call) -> FactTable:
    table, recorded = FactTable(plan), case.recorded
    scope = plan.scope
    for number, entry in scope.globbed:
        matched = recorded.get(record_key(number, "globs")) if recorded else None
        linked = recorded.get(record_key(number, "links")) if recorded else None
        for word, globs in entry.globs.items():
            is_match = globs.match(call.arguments) if matched is None else word in matched
            # A link, even a recorded one, can turn a verdict only toward refusal.
            if is_match == (type(globs) is Granting):
                if linked is not None:
                    is_match ^= word in linked
                elif case.policy.follows_links and globs.is_overturned(call.arguments):
                    is_match = not is_match
                    key = record_key(number, "links")
                    table.linked[key] = [*table.linked.get(key, ()), word]
            if is_match:
                table.found.append(("matches", number, word))
    for key, bound in scope.constraints:
        _check(table, key, bound, case, call)
    return table


def read_by_globs(entry: Entry, names: Iterable[str]) -> list[str]:
    names = list(names)
    return next((globs.reads(names) for globs in entry.globs.values()), names)


def glob_subjects(entry: Entry, arguments: Mapping[str, Any]) -> list[str]:
    found = []
    for name in read_by_globs(entry, arguments):
        found += strings_in(arguments[name])
    return found


def matching_globs(entry: Entry, arguments: Mapping[str, Any]) -> list[str]:
    """By the text alone."""
    return [word for word, globs in entry.globs.items() if globs.match(arguments)]


def _check(table: FactTable, key: str, bound: BoundConstraint, case: Case, call: Call) -> None:
    violations: Sequence[Violation] | None
    if key in case.recorded:
        recorded = case.recorded[key]
        violations = None if recorded is None else [Violation(*each) for each in recorded]
    else:
        if bound.kind in _PARSING or not bound.constraint.replayable:
            needs(Lane.THREAD)
        try:
            textual = bound.constraint.without_links
            constraint = bound.constraint if case.policy.follows_links else textual
            violations = _violations(constraint, call, case)
            if violations and constraint is not textual:
                by_text = _violations(textual, call, case)
                if len(violations) > len(by_text):
                    table.linked[key] = violations
                else:
                    violations = by_text
        except Exception as error:  # A host's own kind of constraint may raise anything.
            message = f"the {bound.kind} constraint at {bound.at} raised {type(error).__name__}"
            table.faults.append(Fault("gate_error", message))
            violations = None
    number = len(table.checks)
    table.checks.append(Check(key, bound, violations))
    if violations is not None and not violations:
        table.found.append(("kept", number))
    table.found += [("broke", number, at) for at in range(len(violations or ()))]


def _violations(constraint: Constraint, call: Call, case: Case) -> list[Violation]:
    arguments = call.arguments
    if not constraint.replayable:
        # Code from outside gets a copy, so that it can't change what is hashed.
        arguments = Copier(case.limits.request_bytes, case.limits.request_depth).copy(arguments)
    found: list[Violation] = []
    rules: set[str] = set()
    for rule, message in dict.fromkeys(constraint.violations(arguments)):
        if len(found) < _MOST_VIOLATIONS or rule not in rules:
            found.append(Violation(str(rule), str(message)))
            rules.add(rule)
    return found
