"""Measures a call against its entries' globs and constraints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from guard.constraints import Constraint, Violation
from guard.engine.case import Call, Case, Fault
from guard.engine.encode.table import Check, FactTable
from guard.globs import strings_in
from guard.policy.globs import Granting
from guard.policy.model import BoundConstraint, Entry
from worldstate_providers.exact import Copier

_MOST_VIOLATIONS = 20


def measure_scope(table: FactTable, case: Case, call: Call) -> None:
    facts = table.facts
    entries = case.policy.plan(call.agent_id, call.tool)
    facts.append(("call",))
    if entries.agent_known:
        facts.append(("agent_known",))
    if entries.needs_seal:
        facts.append(("seal_required",))
    has_verdict = False
    for number, entry in enumerate(entries.entries):
        if entry.name is None and has_verdict:
            break  # The default is for calls that no entry speaks of.
        facts.append(("entry", number))
        has_verdict |= enter_entry(table, entry, case, call)


def enter_entry(table: FactTable, entry: Entry, case: Case, call: Call) -> bool:
    """Returns whether the entry has an action or a glob that matches."""
    number, facts = len(table.entries), table.facts
    table.entries.append(entry)
    matched = None
    if entry.action:
        facts.append(("action", number, entry.action))
    if entry.globs:
        if entry.fenced:
            facts.append(("fenced", number))
        matched = case.recorded.get(f"{number}/globs") if case.recorded else None
        if matched is None:
            matched = matching_globs(entry, call.arguments)
        if overturned := _overturned(table, f"{number}/links", entry, matched, case, call):
            matched = [word for word in entry.globs if (word in matched) != (word in overturned)]
        facts += [("matches", number, globs) for globs in matched]
    for at, bound in enumerate(entry.constraints):
        facts += [("seal_constraint", len(table.checks))] if entry.is_sealed else []
        _check(table, f"{number}/constraints/{at}", bound, case, call)
    return bool(entry.action or matched)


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
    table: FactTable, key: str, entry: Entry, matched: list[str], case: Case, call: Call
) -> list[str]:
    """The globs whose verdict a link turns. Even a record can turn one only toward refusal."""
    open_to_it = [
        w for w, globs in entry.globs.items() if (w in matched) == (type(globs) is Granting)
    ]
    if key in case.recorded:
        return [word for word in open_to_it if word in case.recorded[key]]
    if not case.policy.follows_links:
        return []
    if found := [word for word in open_to_it if entry.globs[word].is_overturned(call.arguments)]:
        table.linked[key] = found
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
    table.facts.append(("constraint", number))
    if violations is not None and not violations:
        table.facts.append(("kept", number))
    table.facts += [("broke", number, at) for at in range(len(violations or ()))]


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
