"""Writes down a session's chain of seals, and what each says of the call."""

from collections.abc import Iterator
from dataclasses import replace

from guard.common.errors import PolicyError
from guard.conditions import nodes
from guard.engine.case import Call, Case
from guard.engine.encode.scope import enter_entry
from guard.engine.encode.table import FactTable
from guard.policy.model import Condition, Entry


def measure_seals(table: FactTable, case: Case, call: Call) -> None:
    """Seals are numbered from the root, which is 0."""
    seals = case.session.seals if case.session else ()
    for number, seal in enumerate(seals):
        if number:
            table.facts.append(("seal_parent", number, number - 1))
        flaw, scope = seal["flaw"], None
        if not flaw:
            try:
                scope = case.policy.seal_scope(seal)
            except PolicyError as error:
                flaw = f"does not fit the policy: {error.problems[0].message}"
        table.seal_flaws.append(flaw)
        if not flaw:
            table.facts.append(("seal_sound", number))
        entries = None
        if scope:
            find = scope.narrowing if case.policy.edition > 1 else scope.entries_for
            entries = find(call.tool)
        if scope is None and seal["agent_id"] not in (None, call.agent_id):
            entries = _own_agents_entries(case, seal["agent_id"], call.tool)
        if entries is not None:
            table.facts.append(("seal_narrows", number))
            for entry in entries:
                table.facts.append(("seal_entry", number, len(table.entries)))
                enter_entry(table, entry, case, call)
    if seals:
        table.facts.append(("session_seal", len(seals) - 1))


def _own_agents_entries(case: Case, agent_id: str, tool: str) -> list[Entry]:
    """A seal that lists no tools hands down what the policy grants its own agent, and no more."""
    entries = case.policy.plan(agent_id, tool).entries
    if not any(entry.can_grant for entry in entries):
        return []
    return [entry.as_sealed() for entry in entries]


def seal_ceilings(case: Case, spends: tuple[Condition, ...]) -> Iterator[Condition]:
    """A call spends from every seal in the chain that has a ceiling for the budget."""
    for seal in case.session.seals if case.session else ():
        for spend in spends:
            node = spend.node
            assert isinstance(node, nodes.Spend)
            # A seal that was signed before a rename knows the budget by its old name.
            names = seal["budgets"].keys() & {node.budget, case.policy.budgets[node.budget].was}
            if names:
                limit = min(seal["budgets"][name] for name in names)
                ceiling = replace(node, per=(), seal=seal["id"], limit=limit)
                yield replace(spend, kind="budget", node=ceiling)
