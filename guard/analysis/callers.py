"""A few pairs of agent and tool that stand for every pair."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from guard.analysis.names import escaped, representatives
from guard.common.errors import LimitError
from guard.policy.model import Policy

_MOST_CALLERS = 20_000


class Caller(NamedTuple):
    agent: str
    tool: str
    known: frozenset[str]
    """Which of `agent` and `tool` stand only for themselves, and not for a class of names."""


def agents_of(policies: Sequence[Policy]) -> dict[str, bool]:
    """The agents that some policy knows, each with whether it is the only one of its class."""
    agents = [agent for policy in policies for agent in policy.agents]
    names = representatives((agent.id for agent in agents), "some-agent")
    return {name: sole for name, sole in names.items() if any(a.matches(name) for a in agents)}


def callers(
    policies: Sequence[Policy],
    agents: dict[str, bool] | None = None,
    more_globs: Iterable[str] = (),
) -> list[Caller]:
    """An alias is left out if every policy takes it for the same tool."""
    first, found = policies[0].tool_aliases, []
    alike = {
        alias
        for alias, tool in first.items()
        if all(policy.tool_aliases.get(alias) == tool for policy in policies)
    }
    named = [
        escaped(name)
        for policy in policies
        for name in (
            *policy.tool_aliases,
            *policy.tool_aliases.values(),
            *sorted(policy.remembered),
        )
    ]
    more_globs = list(more_globs)
    for agent, is_sole_agent in (agents or agents_of(policies)).items():
        matching = (each for policy in policies for each in policy.agents if each.matches(agent))
        globs = [entry.name or "" for each in matching for entry in each.entries]
        for tool, is_sole in representatives([*globs, *more_globs, *named], "other_tool").items():
            known = frozenset(["agent"] * is_sole_agent + ["tool"] * is_sole)
            found += [] if tool in alike else [Caller(agent, tool, known)]
        if len(found) > _MOST_CALLERS:
            raise LimitError(f"there are more than {_MOST_CALLERS} pairs of agent and tool")
    return found
