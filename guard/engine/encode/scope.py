"""Measures a call against its entries' globs and constraints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from guard.constraints import Constraint, Violation
from guard.engine.case import Call, Case, Fault
from guard.engine.encode.table import Check, FactTable
from guard.globs import strings_in
from guard.policy.entry import BoundConstraint, Entry
from guard.policy.globs import Granting
from guard.policy.plan import Plan, record_key
from worldstate_providers.exact import Copier

_MOST_VIOLATIONS = 20


def measure_scope(plan: Plan, case: Case, call: Call) -> FactTable:
    table, recorded = FactTable(plan), case.recorded
    _, _, _, globbed, constraints = plan.scope
    for number, entry in globbed:
        matched = recorded.get(record_key(number, "globs")) if recorded else None
        if matched is None:
            matched = matching_globs(entry, call.arguments)
        overturned = _overturned(table, number, entry, matched, case, call)
        for word in entry.globs:
            if (word in matched) != (word in overturned):
                table.found.append(("matches", number, word))
    for key, bound in constraints:
        _check(table, key, bound, case, call)
    return table


def read_by_globs(entry: Entry, names: Iterable[str]) -> list[str]:
    """Some JSON decoders, Go's among them, would take `Path` for `path`."""
    wanted = entry.argument and entry.argument.casefold()
    return [name for name in names if not wanted or name.casefold() == wanted]


def glob_subjects(entry: Entry, arguments: Mapping[str, Any]) -> list[str]:
    found = []
    for name in read_by_globs(entry, arguments):
        found += strings_in(arguments[name])
    return found


def matching_globs(entry: Entry, arguments: Mapping[str, Any]) -> list[str]:
    """By the text alone."""
    return [word for word, globs in entry.globs.items() if globs.match(arguments)]


def _overturned(
    table: FactTable, number: int, entry: Entry, matched: list[str], case: Case, call: Call
) -> list[str]:
    """The globs whose verdict a link turns. Even a record can turn one only toward refusal."""
    recorded = case.recorded.get(record_key(number, "links")) if case.recorded else None
    found = []
    for word, globs in entry.globs.items():
        if (word in matched) != (type(globs) is Granting):
            continue
        if recorded is not None:
            found += [word] * (word in recorded)
        elif case.policy.follows_links and globs.is_overturned(call.arguments):
            found.append(word)
            table.linked[record_key(number, "links")] = found
    return found


def _check(table: FactTable, key: str, bound: BoundConstraint, case: Case, call: Call) -> None:
    violations: Sequence[Violation] | None
    if key in case.recorded:
        recorded = case.recorded[key]
        violations = None if recorded is None else [Violation(*each) for each in recorded]
    else:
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
