"""Which of a record's measurements an auditor has to take as given."""

from collections.abc import Sequence
from typing import Any

from guard.conditions import nodes
from guard.constraints import Constraint, Violation
from guard.engine.case import Case
from guard.engine.redaction import reads_argument
from guard.engine.scope import read_by_globs
from guard.engine.sheet import Sheet

_INDIRECT = (nodes.Claim, *nodes.REMEMBERING)


def unearned_measurement(case: Case, sheet: Sheet) -> str | None:
    """Without this, a forger could pass any check by calling its measurement recorded."""
    from_host = host_measurements(sheet)
    if lacking := from_host - case.recorded.keys():
        return f"the record lacks the measurement {min(lacking)}"
    if not (given := case.recorded.keys() - from_host):
        return None
    call = case.call
    if call is None or not (names := case.policy.slice(call.agent_id, call.tool).redact):
        return f"the measurement {min(given)} is given, but the policy redacts nothing of this tool"
    if shown := names & call.arguments.keys():
        return f"the record shows the redacted argument {min(shown)}"
    for number, entry in enumerate(sheet.entries):
        if read_by_globs(entry, names):
            given.discard(f"{number}/globs")
    for key, condition in sheet.conditions.values():
        # A claim, or an answer of the store, may have held the secret's value.
        parts = nodes.descendants(condition.node)
        if reads_argument(condition.node, names) or any(isinstance(p, _INDIRECT) for p in parts):
            given.discard(key)
    for key, bound, violations in sheet.checks:
        if key in given and _may_have_found(bound.constraint, call.arguments, names, violations):
            given.discard(key)
    if given:
        return f"the measurement {min(given)} is given, but can't rest on a redacted argument"
    return None


def host_measurements(sheet: Sheet) -> set[str]:
    """The constraints that need the host's code or files, or that raised."""
    checks = sheet.checks
    return {key for key, bound, found in checks if found is None or not bound.constraint.replayable}


def _may_have_found(
    constraint: Constraint,
    shown: dict[str, Any],
    names: frozenset[str],
    violations: Sequence[Violation] | None,
) -> bool:
    """A constraint that would read the same with any of the secrets is measured again."""
    reads = set(constraint.reads(shown))
    if any(set(constraint.reads({**shown, name: ""})) != reads for name in names):
        return True
    broken = {violation.rule for violation in constraint.violations(shown)}
    return broken == {violation.rule for violation in violations or ()}
