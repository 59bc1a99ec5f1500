"""Follows a tool through its renames.

A call is stored under the name that it was decided by. The store remembers which names a policy
has ever made aliases of each other, so a lookup finds the others after the alias has been dropped,
and on a node that has not seen it yet.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from guard.common.errors import LimitError
from guard.common.wording import brief
from guard.conditions import nodes
from guard.engine.request import DEFAULT_AGENT
from guard.globs import is_glob
from guard.policy.model import Policy
from guard.store import Transaction, rows
from worldstate_providers.spelling import plain_text

_MOST_SPELLINGS = 100


def stored_tool(transaction: Transaction, name: str) -> rows.Tool:
    return transaction.get(rows.TOOLS, name) or rows.Tool(name, (), {}, ())


def link_aliases(transaction: Transaction, policy: Policy) -> None:
    for pair in policy.tool_aliases.items():
        for name, other in (pair, pair[::-1]):
            if other not in (tool := stored_tool(transaction, name)).links:
                transaction.put(rows.TOOLS, replace(tool, links=[*tool.links, other]))


def note_spelling(transaction: Transaction, name: str, *, is_bounded: bool = True) -> None:
    """A glob may grant `Refund` today, and a later policy may look `refund` up."""
    if (plain := plain_text(name)) == name:
        return
    if name not in (tool := stored_tool(transaction, plain)).spellings:
        is_full = is_bounded and len(tool.spellings) >= _MOST_SPELLINGS
        if is_full and not transaction.get(rows.TOOLS, name):
            raise LimitError(f"calls have spelt {brief(plain)} in {_MOST_SPELLINGS} other ways")
        transaction.put(rows.TOOLS, replace(tool, spellings=[*tool.spellings, name]))


def spellings_of(
    transaction: Transaction, policy: Policy, name: str
) -> Iterator[tuple[rows.Tool, bool]]:
    """`names_of`, and then each other spelling of those that calls may be stored under."""
    found = list(names_of(transaction, policy, name))
    yield from found
    names = {tool.name for tool, _ in found}
    for plain in sorted(set(map(plain_text, names))):
        for each in (plain, *stored_tool(transaction, plain).spellings):
            if each not in names and not _is_another(policy, each, name):
                yield stored_tool(transaction, each), False


def names_of(
    transaction: Transaction, policy: Policy, name: str
) -> Iterator[tuple[rows.Tool, bool]]:
    """Each name that the tool has had, today's first, and whether calls to it are surely its own.

    They may not be if the name is no alias now, and a glob or the default grants it.
    """
    names = [name]
    for each in names:
        tool = stored_tool(transaction, each)
        yield tool, policy.tool_aliases.get(each, each) == name or not _is_granted(policy, each)
        names += (e for e in tool.links if e not in names and not _is_another(policy, e, name))


def renamed_pots(
    transaction: Transaction, policy: Policy, name: str, pot: Mapping[str, Any]
) -> Iterator[Mapping[str, Any]]:
    """What a pot that is picked by `tool` was under each of the tool's other names."""
    reads_tool = [
        any(type(each) is nodes.CallPart and each.name == "tool" for each in nodes.descendants(key))
        for key in policy.budgets[pot["budget"]].per
    ]
    if not any(reads_tool):
        return
    known_as = policy.plan(DEFAULT_AGENT, name).known_as or name  # It is the same for every agent.
    for tool, _ in names_of(transaction, policy, known_as):
        if plain_text(tool.name) != plain_text(name):
            pairs = zip(pot["per"], reads_tool, strict=True)
            yield {**pot, "per": [_renamed(it, name, tool.name) if e else it for it, e in pairs]}


def _renamed(key: Any, name: str, other: str) -> Any:
    if isinstance(key, list):
        return [_renamed(each, name, other) for each in key]
    return key.replace(name, other) if isinstance(key, str) else key


def stale_name(transaction: Transaction, policy: Policy, names: Sequence[str]) -> str | None:
    """One of a seal's names that has been a tool's, and that the policy doesn't know.

    Its entry would bind nothing, while a glob beside it might admit the tool.
    """
    for name in names if any(map(is_glob, names)) else ():
        is_known = name in policy.tool_aliases.values() or _is_another(policy, name, "")
        if not is_known and stored_tool(transaction, name).links:
            return name
    return None


def _is_another(policy: Policy, name: str, tool: str) -> bool:
    """A name that the policy grants or looks up as a tool of its own keeps its own history."""
    if name in policy.tool_aliases:
        return policy.tool_aliases[name] != tool
    entries = (entry for agent in policy.agents for entry in agent.entries_for(name))
    is_read = name in policy.remembered and name not in policy.confined_tools
    return is_read or any(e.can_grant and e.name == name for e in entries)


def _is_granted(policy: Policy, name: str) -> bool:
    entries = (entry for agent in policy.agents for entry in agent.entries_for(name))
    return any(each and each.can_grant for each in (*entries, policy.default))
