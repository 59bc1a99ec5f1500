"""Finds the limits that outlive a session, and so would start again with each process."""

from collections.abc import Iterator

from guard.common.errors import PolicyError, StoreError
from guard.conditions import nodes
from guard.policy.model import Policy
from worldstate_providers.documents import Path

_CHOOSE = (
    'choose a file, store="sqlite:///guard.db" (--store sqlite:///guard.db), or else '
    'store="memory" (--store memory), which forgets when the process ends'
)


def require_no_store_needed(policy: Policy) -> None:
    """For a gate that was given no store. Raises `PolicyError`."""
    for path, what in _lasting(policy):
        message = f"{what} outlives a session, so the policy needs a store"
        raise PolicyError([policy.source.problem(path, message, _CHOOSE)])


def require_own_limits(policy: Policy, *, is_sealed: bool) -> None:
    """For a forked copy of a store in memory. Raises `StoreError` if the parent shares a limit."""
    for what in ["a seal"] if is_sealed else (what for _, what in _lasting(policy)):
        raise StoreError(
            f"{what} outlives a session, and a forked process has only a copy of a store in memory;"
            ' make the gate after the fork, or share a file, store="sqlite:///guard.db"'
        )


def _lasting(policy: Policy) -> Iterator[tuple[Path, str]]:
    for name, budget in policy.budgets.items():
        if "session.id" not in budget.keys:
            yield ("budgets", name), f"the budget {name!r}"
    if not policy.remembered:
        return
    entries = [entry for agent in policy.agents for entry in agent.entries]
    entries += filter(None, [policy.default])
    roots = [(each.path, each.node) for entry in entries for each in entry.conditions]
    roots += [(entry.path, amount) for entry in entries for amount in entry.spend.values()]
    roots += [(("budgets", name), key) for name, it in policy.budgets.items() for key in it.per]
    limits = ((("budgets", name), it.limit) for name, it in policy.budgets.items())
    roots += [(path, limit) for path, limit in limits if isinstance(limit, nodes.Node)]
    seen: set[nodes.Node] = set()
    for path, root in roots:
        for node in nodes.descendants(root, seen):
            if isinstance(node, nodes.History) and not node.in_session:
                yield path, f"the history of {node.tool!r}"
