"""Writes down an approval: what its approvers were shown, and which roles they held."""

from collections.abc import Iterator, Mapping
from typing import Any

from guard.common.programs import Fact, Term
from guard.engine.encode.table import FactTable


def shown_as(table: FactTable, about: Term) -> str:
    """What an approval is bound to. It has the condition's text, because an id can be reused."""
    if about[0] == "entry":
        return "entry"
    condition = table.conditions[about[1]].condition
    return f"{condition.kind} {condition.subject}: {condition.node}"


def approval_facts(table: FactTable, approval: Mapping[str, Any]) -> Iterator[Fact]:
    yield "approval", "repeated" if approval["repeated"] else "first_use"
    held = {role for approver in approval["approvers"] for role in approver["roles"]}
    for number, entry in enumerate(table.entries):
        yield from [("shown_entry", number)] * ("entry" in approval["shown"])
        if entry.approvers:
            yield "needs_role", number
            yield from [("role_held", number)] * bool(held & entry.approvers)
    for number in table.conditions:
        if shown_as(table, ("condition", number)) in approval["shown"]:
            yield "shown_condition", number
