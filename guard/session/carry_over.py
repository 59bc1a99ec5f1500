"""Decides which stored pots each budget of a policy counts, so that no edit empties one unasked.

A store may serve several policies, and a policy has no lasting name. So a budget that is new to
the store is taken for a change of one that the policy lacks if the same calls spend from it, or
if it comes from the same file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from guard.common.errors import PolicyError, Problem
from guard.policy.budgets import Budget, Pool
from guard.policy.model import Policy

UNNAMED = ""
"""The budget of a spend of release 0.1.0 that is no longer in the audit log."""


class Use(NamedTuple):
    """That an agent's calls of a tool have spent from a budget."""

    budget: str
    keys: tuple[str, ...]
    """Sorted."""
    pools: tuple[Pool, ...]
    fresh: str | None
    was_keys: tuple[str, ...] | None
    file: str | None
    agent: str
    tool: str
    distinct: bool = False

    @classmethod
    def of(cls, name: str, budget: Budget, agent: str, tool: str) -> "Use":
        said = budget.fresh, budget.was_keys, budget.file
        return cls(name, _sorted(budget.keys), budget.pools, *said, agent, tool, budget.distinct)


def carry_over(
    policy: Policy, uses: Sequence[Use], file: str | None, earlier: Policy | None
) -> Policy:
    """The policy with its budgets' pools, or a `PolicyError`. `earlier` is the one it replaces."""
    budgets = {
        name: replace(budget, pools=pools_of(name, budget, uses), file=file)
        for name, budget in policy.budgets.items()
    }
    policy = replace(policy, budgets=budgets)
    if problems := [
        *_shared(policy),
        *_recounted(policy, uses),
        *_unexplained(policy, uses, earlier),
    ]:
        raise PolicyError(problems)
    return policy


def pools_of(name: str, budget: Budget, uses: Sequence[Use]) -> tuple[Pool, ...]:
    """All that is linked to the budget, under its earlier names and, for a rollback, later ones."""
    pools = dict.fromkeys(_used(name, budget.keys, budget.fresh, uses))
    if budget.was or budget.was_keys:
        old_name, old_keys = budget.was or name, budget.was_keys or budget.keys
        old = _used(old_name, old_keys, None, uses) or [Pool.of(old_name, old_keys)]
        pools |= dict.fromkeys(pool.rekeyed(old_keys, budget.keys) for pool in old)
    pools = pools or dict.fromkeys(budget.pools)
    if not budget.fresh and any(use.budget == UNNAMED for use in uses):
        unlogged = Pool(budget.was or name, "", budget.keys)
        if not any(pool.budget == unlogged.budget and not pool.id for pool in pools):
            pools[unlogged] = None
    groups, size = list(dict.fromkeys(use.pools for use in uses)), 0
    while size < (size := len(pools)):
        held = {pool.id: pool for pool in pools if pool.id}
        for group in groups:
            if link := next((pool for pool in group if pool.id in held), None):
                pools |= dict.fromkeys(it.rekeyed(link.keys, held[link.id].keys) for it in group)
    return tuple(pools)


def _used(name: str, keys: Sequence[str], fresh: str | None, uses: Sequence[Use]) -> list[Pool]:
    same = (use for use in uses if (use.budget, use.keys) == (name, _sorted(keys)))
    return [pool for use in same if fresh in (None, use.fresh) for pool in use.pools]


def _shared(policy: Policy) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for name, budget in policy.budgets.items():
        for id in _ids(budget.pools):
            if (owner := owners.setdefault(id, name)) != name:
                message = f"the budgets {owner!r} and {name!r} would share their pots"
                hint = "only one can carry them over; give the other `fresh: LABEL`"
                yield policy.source.problem(("budgets", name), message, hint, key=True)


def _recounted(policy: Policy, uses: Sequence[Use]) -> Iterator[Problem]:
    """Sums say nothing of values, nor values of sums."""
    for name, budget in policy.budgets.items():
        ids = _ids(budget.pools)
        if {use.distinct for use in uses if ids & _ids(use.pools)} == {not budget.distinct}:
            held = "sums" if budget.distinct else "different values"
            message = f"the budget {name!r} would start empty, since the store holds its {held}"
            hint = "write `fresh: LABEL`, with a new label, to start empty"
            yield policy.source.problem(("budgets", name), message, hint, key=True)


def _unexplained(policy: Policy, uses: Sequence[Use], earlier: Policy | None) -> Iterator[Problem]:
    stored, kept = {id for use in uses for id in _ids(use.pools)}, _all_ids(policy)
    replaced = _all_ids(earlier) if earlier else set()
    dropped = [use for use in uses if use.pools and kept.isdisjoint(_ids(use.pools))]
    for name, budget in policy.budgets.items():
        if _used(name, budget.keys, budget.fresh, uses):
            continue
        # A key that was left in the file after one change says nothing of the next.
        suspects = [
            use
            for use in uses
            if budget.was_keys and (use.budget, use.was_keys) == (name, budget.was_keys)
        ]
        if stored.isdisjoint(_ids(budget.pools)):
            suspects += [
                use
                for use in dropped
                if budget.fresh in (None, use.fresh)
                and (replaced & _ids(use.pools) or _may_replace(policy, name, use))
            ]
        if suspects:
            # The likeliest has the same name, or else the same keys.
            old = min(suspects, key=lambda it: (it.budget != name, it.keys != _sorted(budget.keys)))
            yield policy.source.problem(("budgets", name), *_wording(name, budget, old), key=True)


def _may_replace(policy: Policy, name: str, use: Use) -> bool:
    budget = policy.budgets[name]
    if use.budget == budget.was or (use.file and use.file == budget.file):
        return True
    entries = policy.plan(use.agent, policy.tool_aliases.get(use.tool, use.tool)).entries
    return any(name in entry.spend or name == use.budget for entry in entries)


def _wording(name: str, budget: Budget, old: Use) -> tuple[str, str]:
    is_rekeyed, per = old.keys != _sorted(budget.keys), f"[{', '.join(old.keys)}]"
    message = (
        f"the budget {name!r} would start empty, but the store holds spends of "
        f"{old.budget!r}{f' per {per}' if is_rekeyed else ''}"
    )
    fresh = f"{'give `fresh` a new label' if budget.fresh else 'add `fresh: LABEL`'} to start empty"
    if len(old.keys) != len(set(budget.keys)):
        return message, f"pots can't be split or joined; {fresh}"
    said = [f"`was: {old.budget}`"] if old.budget != name else []
    said += [f"`was_per: {per}`, in the order of `per`,"] if is_rekeyed else []
    return message, f"write {' and '.join(said)} to carry them over, or {fresh}"


def _sorted(keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(keys)))


def _ids(pools: Sequence[Pool]) -> set[str]:
    return {pool.id for pool in pools if pool.id}


def _all_ids(policy: Policy) -> set[str]:
    return {id for budget in policy.budgets.values() for id in _ids(budget.pools)}
