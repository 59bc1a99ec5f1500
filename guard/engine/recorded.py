"""Which of a record's measurements an auditor has to take as given."""

from collections.abc import Sequence
from typing import Any

from guard.conditions import nodes
from guard.engine.case import Call, Case
from guard.engine.encode.scope import matching_globs, read_by_globs
from guard.engine.encode.table import Check, FactTable
from guard.engine.redaction import reads_argument
from guard.policy.entry import Entry
from guard.policy.plan import record_key
from guard.redaction.arguments import split
from guard.redaction.withheld import COPY, MASK, REMOVED, Withheld, filled, last_keys, ways

_INDIRECT = (nodes.Claim, *nodes.REMEMBERING)
_NO_SECRET = "the policy redacts nothing of this tool call"
# Under these keywords of a schema, one more field may mend any violation.
_HOLISTIC = ("anyOf", "oneOf", "'not'", "'if'", "contains", "uniqueItems")


def unearned_measurement(case: Case, table: FactTable) -> str | None:
    """Without this, a forger could pass any check by calling its measurement recorded."""
    if not (case.recorded or table.checks):
        return None
    from_host = host_measurements(table)
    if lacking := from_host - case.recorded.keys():
        return f"the record lacks the measurement {min(lacking)}"
    if not (given := case.recorded.keys() - from_host - link_measurements(case, table)):
        return None
    call, withheld = case.call, case.withheld
    if call is None or not withheld:
        return f"the measurement {min(given)} is given, but {_NO_SECRET}"
    if flaw := _flaw_in_withheld(case, call):
        return f"the measurement {min(given)} is given, but {flaw}"
    for number, entry in enumerate(table.entries):
        key = record_key(number, "globs")
        if key in given and _may_have_matched(entry, case, call, case.recorded[key]):
            given.discard(key)
    for key, condition, *_ in table.conditions.values():
        # A claim, or an answer of the store, may have held the secret's value.
        parts = nodes.descendants(condition.node)
        if reads_argument(condition.node, withheld) or any(isinstance(p, _INDIRECT) for p in parts):
            given.discard(key)
    for check in table.checks:
        if check.key in given and _may_have_found(check, case, call):
            given.discard(check.key)
    if given:
        return f"the measurement {min(given)} is given, but can't rest on a redacted argument"
    return None


def host_measurements(table: FactTable) -> set[str]:
    """The constraints that need the host's code, or that raised."""
    checks = table.checks
    return {key for key, bound, found in checks if found is None or not bound.constraint.replayable}


def link_measurements(case: Case, table: FactTable) -> set[str]:
    """Those that a symbolic link may have caused: each refuses all that the text does, and more."""
    found = {
        record_key(number, "links") for number, entry in enumerate(table.entries) if entry.globs
    }
    found |= {each.key for each in table.checks if _may_be_linked(each, case)}
    return found & case.recorded.keys()


def _may_be_linked(check: Check, case: Case) -> bool:
    constraint, textual = check.bound.constraint, check.bound.constraint.without_links
    if textual is constraint or case.call is None or check.key not in case.recorded:
        return False
    # Edition 1 followed links only on request, and then recorded every verdict.
    if case.policy.edition == 1:
        return "resolve_symlinks" in constraint.model_fields_set
    by_text = {violation.rule for violation in textual.violations(case.call.arguments)}
    return by_text < {violation.rule for violation in check.violations or ()}


def _flaw_in_withheld(case: Case, call: Call) -> str | None:
    """With something put back at each place, the policy must take out just the same again."""
    if case.policy.edition == 1:
        shown = case.withheld.keys() & call.arguments.keys()
        return f"the record shows the redacted argument {min(shown)}" if shown else None
    names = case.policy.plan(call.agent_id, call.tool).redact
    again = split(filled(call.arguments, case.withheld, MASK, REMOVED), names, copies=False)
    # The mask of a copy may cover the very name that made something else secret.
    has_copies = COPY in ways(case.withheld)
    if not again.withheld and ways(case.withheld) == {REMOVED}:
        return _NO_SECRET
    if not _is_explained(case.withheld, again.withheld, call.arguments, has_copies):
        return "the record withholds an argument that the policy does not redact"
    # A text that has a mask in it may be taken apart otherwise than the real one was.
    ours, theirs = (filled(each, case.withheld, MASK) for each in (again.shown, call.arguments))
    return None if ours == theirs else "the record shows a redacted argument"


def _is_explained(withheld: Withheld, named: Any, shown: Any, has_copies: bool) -> bool:
    """Each place is secret by its name, or shows a mask."""
    inside = shown if isinstance(shown, dict) else {}
    inside = {str(at): item for at, item in enumerate(shown)} if isinstance(shown, list) else inside
    for key, inner in withheld.items():
        known, value = named.get(key) if isinstance(named, dict) else None, inside.get(key)
        if isinstance(inner, dict):
            is_sound = bool(inner) and _is_explained(inner, known, value, has_copies)
        elif inner != REMOVED:
            is_sound = key in inside and (MASK in key or (type(value) is str and MASK in value))
        else:
            is_sound = key not in inside and (inner == known or has_copies)
        if not is_sound:
            return False
    return True


def _may_have_matched(entry: Entry, case: Case, call: Call, matched: Sequence[str]) -> bool:
    """A secret that was only left out can't have undone what a `deny` finds in the rest."""
    if not read_by_globs(entry, case.withheld):
        return False
    if entry.argument or case.policy.edition == 1 or ways(case.withheld) != {REMOVED}:
        return True
    return "deny" in matched or "deny" not in matching_globs(entry, call.arguments)


def _may_have_found(check: Check, case: Case, call: Call) -> bool:
    """A secret may add any violation, but excuses none that holds whatever the secret was."""
    constraint, withheld = check.bound.constraint.without_links, case.withheld
    shown, recorded = call.arguments, {violation.rule for violation in check.violations or ()}
    # A secret's type decides which argument is "the only string", even if it is not read itself.
    trials = [shown, filled(shown, withheld, MASK)]
    trials += [{**shown, name: MASK} for name in sorted(withheld.keys() - shown)[:1]]
    is_read = any(not withheld.keys().isdisjoint(constraint.reads(each)) for each in trials)
    trials.append(filled(shown, withheld, {"path": MASK}))
    found = [set(constraint.violations(each)) for each in trials]
    if not is_read:
        return any(recorded >= {violation.rule for violation in each} for each in found)
    if case.policy.plan(call.agent_id, call.tool).redact.redact or ways(withheld) != {REMOVED}:
        return True
    # Any call may be said to have had a password, so that must not excuse its other arguments.
    keys = str(constraint.model_dump())
    if any(key in keys for key in (*last_keys(withheld), *_HOLISTIC)):
        return True
    return recorded >= {violation.rule for violation in set.intersection(*found)}
