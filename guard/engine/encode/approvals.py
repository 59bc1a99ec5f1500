"""Writes down an approval: what its approvers were shown, who they were, and in which roles."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from guard.common.programs import Fact, Term
from guard.engine.encode.table import FactTable
from guard.policy.entry import Entry


def shown_as(table: FactTable, about: Term) -> str:
    """What an approval is bound to. It has the condition's text, because an id can be reused."""
    if about[0] == "entry":
        return entry_shown_as(table.entries[about[1]])
    condition = table.conditions[about[1]].condition
    return f"{condition.kind} {condition.subject}: {condition.node}"


def entry_shown_as(entry: Entry) -> str:
    """What a file that only narrows has asked about must not answer for the others."""
    return "entry" if entry.grants else f"entry in {entry.at.rpartition(':')[0]}"


def is_user(name: str, user: str | None) -> bool:
    """Whether it surely is. A name that only looks like the user's confirms nothing."""
    return user is not None and name.encode().lower() == user.encode().lower()


def needs_of(table: FactTable, asking: Iterable[Term]) -> dict[str, Any]:
    """Whether the user must `confirm`, and lists of `roles`: one from each is needed."""
    conditions = (table.conditions[e[1]].condition for e in asking if e[0] == "condition")
    plan, roles = table.plan, {each.approvers for each in conditions}
    roles |= {each.approvers for each in table.entries if plan and not plan.observes_roles(each)}
    return {
        "confirm": any(each.confirm and plan and not plan.observes(each) for each in table.entries),
        "roles": sorted(map(sorted, filter(None, roles))),
    }


def approval_facts(
    table: FactTable, approval: Mapping[str, Any], user: str | None
) -> Iterator[Fact]:
    if approval.get("rejected"):
        yield ("rejected",)
        return
    yield "approval", "repeated" if approval["repeated"] else "first_use"
    held = {role for approver in approval["approvers"] for role in approver["roles"]}
    for number, entry in enumerate(table.entries):
        if shown_as(table, ("entry", number)) in approval["shown"]:
            yield "shown_entry", number
        if entry.approvers:
            yield "needs_role", number
            yield from [("role_held", number)] * bool(held & entry.approvers)
    needs_user = any(entry.confirm for entry in table.entries)
    if needs_user and any(is_user(each["name"], user) for each in approval["approvers"]):
        yield ("user_confirmed",)
    for number, planned in table.conditions.items():
        if roles := planned.condition.approvers:
            yield "condition_needs_role", number
            yield from [("condition_role_held", number)] * bool(held & roles)
        if shown_as(table, ("condition", number)) in approval["shown"]:
            yield "shown_condition", number
