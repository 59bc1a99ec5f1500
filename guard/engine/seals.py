"""Writes down a session's chain of seals, and what each says of the call."""

from collections.abc import Iterator
from dataclasses import replace

from guard._errors import PolicyError
from guard.conditions import nodes
from guard.engine.case import Call, Case
from guard.engine.scope import enter_entry
from guard.engine.sheet import Sheet
from guard.policy.model import Condition


def measure_seals(sheet: Sheet, case: Case, call: Call) -> None:
    """Seals are numbered from the root, which is 0."""
    seals = case.session.seals if case.session else ()
    for number, seal in enumerate(seals):
        if number:
            sheet.facts.append(("seal_parent", number, number - 1))
        flaw, scope = seal["flaw"], None
        if not flaw:
            try:
                scope = case.policy.seal_scope(seal)
            except PolicyError as error:
                flaw = f"does not fit the policy: {error.problems[0].message}"
        sheet.seal_flaws.append(flaw)
        if not flaw:
            sheet.facts.append(("seal_sound", number))
        if scope is not None:
            sheet.facts.append(("seal_narrows", number))
            for entry in scope.entries_for(call.tool):
                sheet.facts.append(("seal_entry", number, len(sheet.entries)))
                enter_entry(sheet, entry, case, call)
    if seals:
        sheet.facts.append(("session_seal", len(seals) - 1))


def seal_ceilings(case: Case, spends: tuple[Condition, ...]) -> Iterator[Condition]:
    """A call spends from every seal in the chain that has a ceiling for the budget."""
    for seal in case.session.seals if case.session else ():
        for spend in spends:
            node = spend.node
            if isinstance(node, nodes.Spend) and node.budget in seal["budgets"]:
                ceiling = replace(node, per=(), seal=seal["id"], limit=seal["budgets"][node.budget])
                yield replace(spend, kind="budget", node=ceiling)
