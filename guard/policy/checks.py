"""Names the checks that a call had to pass. An allow's `decision_hash` says nothing of them."""

from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from guard.conditions.nodes import Spend
from guard.policy.entry import Entry
from worldstate_providers.exact import encode_normalised

if TYPE_CHECKING:
    from guard.policy.plan import Plan

_SEALED, _OBSERVED = "seal: ", "observed: "


class Checks(NamedTuple):
    names: tuple[str, ...]
    hash: str
    """Version 1. Users pin it in their tests, so neither it nor the names may change."""

    @classmethod
    def of(cls, plan: "Plan | None") -> "Checks":
        names = tuple(sorted(set(_of_plan(plan) if plan else ())))
        return cls(names, sha256(encode_normalised({"checks": names, "v": 1})).hexdigest())


def _of_plan(plan: "Plan") -> Iterator[str]:
    if plan.needs_seal:
        yield "seal required"
    if plan.is_observed:
        yield f"{_OBSERVED}agent"
    for entry in plan.scope.entries:
        prefix = _SEALED * entry.is_sealed + _OBSERVED * plan.observes(entry)
        yield from (prefix + name for name in _of_entry(entry))
        if entry.approvers:
            prefix = _SEALED * entry.is_sealed + _OBSERVED * plan.observes_roles(entry)
            yield f"{prefix}approvers {', '.join(sorted(entry.approvers))}"
    for planned in plan.conditions:
        condition, owner = planned.condition, planned.entry
        node = condition.node
        is_sealed = owner.is_sealed if owner else isinstance(node, Spend) and bool(node.seal)
        prefix = _SEALED * is_sealed + _OBSERVED * planned.is_observed
        yield f"{prefix}{condition.kind} {condition.subject}"
        if roles := ", ".join(sorted(condition.approvers)):
            yield f"{prefix}approvers {roles} if {condition.subject}"


def _of_entry(entry: Entry) -> Iterator[str]:
    if entry.action in ("ask", "deny"):
        yield f"action {entry.action}"
    for word in entry.globs.keys() & {"allow", "ask", "deny"}:
        where = f" in {entry.argument}" if entry.argument else ""
        yield from (f"{word} {glob}{where}" for glob in entry.globs[word].globs)
    for kind, constraint, _ in entry.constraints:
        yield f"constraint {kind}"
        yield from (f"constraint {kind}.{key}" for key in constraint.model_fields_set)
    if entry.confirm:
        yield f"confirm {entry.confirm}"
