"""How an answer differs from what a step expects."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from guard.api.decision import Decision, outcome_of
from guard.common.errors import did_you_mean
from guard.common.wording import brief
from guard.engine.hashing import decision_hash

_CODE_OF_KIND = {
    "precondition": "precondition_contradicted",
    "forbid_if": "forbidden",
    "ask_if": "approval_required",
    "budget": "budget_exceeded",
    "soft_budget": "approval_required",
}
_MOST_GUESSES = 100


class Difference(NamedTuple):
    key: str
    """The step's key that it is about."""
    summary: str
    details: tuple[str, ...] = ()


def differences(expected: Mapping[str, Any], answer: Mapping[str, Any]) -> list[Difference]:
    """An error that the step does not expect is a difference too."""
    error, wanted = answer.get("error"), expected.get("error")
    if (error and error["code"]) != wanted:
        got = f"{error['code']}: {error['message']}" if error else "none"
        return [Difference("error", f"expected {wanted or 'none'}, got {got}")]
    actual = {
        "expect": answer.get("decision") or ("valid" if answer.get("valid") else "invalid"),
        "reason": answer.get("reason"),
        "findings": [finding["subject"] for finding in answer.get("findings", ())],
        "missing": answer.get("missing", ()),
        "changed": answer.get("changed", ()),
    }
    found = []
    for key, got in actual.items():
        if key not in expected:
            continue
        if key in ("expect", "reason"):
            if got != expected[key]:
                found.append(Difference(key, f"expected {expected[key]}, got {got or 'none'}"))
        elif lines := _changes(expected[key], got):
            found.append(Difference(key, "- was expected, + was not", lines))
    if "observed" in expected:
        found += _observed_differences(expected["observed"], answer.get("observed"))
    found += [Difference("answer", each) for each in _lacks(expected.get("answer", {}), answer, "")]
    return found


def _observed_differences(expected: Mapping[str, Any], observed: Any) -> list[Difference]:
    if observed is None:
        return [Difference("observed", "nothing that applies to the call is observed")]
    wanted = {"expect" if key == "decision" else key: value for key, value in expected.items()}
    return [each._replace(key="observed") for each in differences(wanted, observed)]


def _changes(expected: Collection[str], actual: Collection[str]) -> tuple[str, ...]:
    gone, new = sorted({*expected} - {*actual}), sorted({*actual} - {*expected})
    return (*(f"- {each}" for each in gone), *(f"+ {each}" for each in new))


def _lacks(expected: Any, actual: Any, where: str) -> Iterator[str]:
    """A mapping may have more keys than were expected. All else must be equal."""
    if isinstance(expected, dict) and isinstance(actual, Mapping):
        for key, value in expected.items():
            inner = f"{where}.{key}".lstrip(".")
            if key in actual:
                yield from _lacks(value, actual[key], inner)
            else:
                yield "; ".join(filter(None, [f"it has no {inner}", did_you_mean(key, actual)]))
    elif type(expected) is list and type(actual) in (list, tuple) and len(expected) == len(actual):
        for at, item in enumerate(expected):
            yield from _lacks(item, actual[at], f"{where}[{at}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield f"expected {where} to be {brief(expected)}, got {brief(actual)}"


def hash_difference(pinned: str, decision: Decision) -> Difference:
    details = (f"- {pinned}", f"+ {decision.decision_hash}")
    return Difference("hash", _cause(pinned, decision), details)


def checks_difference(pinned: Collection[str] | None, decision: Decision) -> Difference:
    """`pinned` is what the file lists for the old hash, if it does."""
    if pinned is None or not (lines := _changes(pinned, decision.checks)):
        applying = tuple(f"  {name}" for name in decision.checks)
        return Difference("checks_hash", "other checks were pinned than these", applying)
    first, more = lines[0], f", and {len(lines) - 1} more changed" * (len(lines) > 1)
    summary = f"`{first[2:]}` {'no longer applies' if first[0] == '-' else 'now applies'}{more}"
    return Difference("checks_hash", summary, lines if more else ())


def _cause(pinned: str, decision: Decision) -> str:
    """A hash can't be read backwards, but a guess at the one finding that moved can be checked."""
    evaluation = outcome_of(decision).redacted
    pairs = {(finding.code, finding.subject) for finding in decision.findings}
    conditions = (each for _, each, *_ in evaluation.table.conditions.values())
    possible = ((_CODE_OF_KIND[each.kind], each.subject) for each in conditions)
    for pair in list(dict.fromkeys(chain(sorted(pairs), possible)))[:_MOST_GUESSES]:
        outcome = evaluation.decision, decision.reason
        if decision_hash(evaluation.case.call, *outcome, pairs ^ {pair}) == pinned:
            return f"the finding {pair[0]} ({pair[1]}) is {'new' if pair in pairs else 'gone'}"
    return "the call, the reason or the findings have changed since it was pinned"
