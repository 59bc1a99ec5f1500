"""Writes down an approval: what its approvers were shown, and which roles they held."""

from collections.abc import Mapping
from typing import Any

from guard.common.programs import Term
from guard.engine.encode.table import FactTable


def shown_as(table: FactTable, about: Term) -> str:
    """What an approval is bound to. It has the condition's text, because an id can be reused."""
    if about[0] == "entry":
        return "entry"
    condition = table.conditions[about[1]][1]
    return f"{condition.kind} {condition.subject}: {condition.node}"


def measure_approval(table: FactTable, approval: Mapping[str, Any]) -> None:
    facts = table.facts
    facts.append(("approval", "repeated" if approval["repeated"] else "first_use"))
    held = {role for approver in approval["approvers"] for role in approver["roles"]}
    for number, entry in enumerate(table.entries):
        facts += [("shown_entry", number)] if "entry" in approval["shown"] else []
        if entry.approvers:
            facts.append(("needs_role", number))
            facts += [("role_held", number)] if held & entry.approvers else []
    for number in table.conditions:
        if shown_as(table, ("condition", number)) in approval["shown"]:
            facts.append(("shown_condition", number))
