"""Picks the entries that bear on one agent's calls to one tool."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from guard.common.cache import BoundedCache
from guard.common.lanes import Lane, needs
from guard.common.lazy import lazy
from guard.globs import is_glob
from guard.policy.entry import Agent, Entry
from guard.policy.plan import Plan
from guard.redaction.names import resembles, secret_names
from worldstate_providers.spelling import plain_text

if TYPE_CHECKING:
    from guard.policy.model import Policy

_KEPT_FACTS = 200_000


class Planner:
    def __init__(self, policy: "Policy") -> None:
        self._policy = policy
        self._kept: BoundedCache[Hashable, Any] = BoundedCache(_KEPT_FACTS)

    def plan(self, agent_id: str, tool: str) -> Plan:
        needs(Lane.THREAD)
        policy = self._policy
        agents = [agent for agent in policy.agents if agent.matches(agent_id)]
        entries = [entry for agent in agents for entry in agent.entries_for(tool)]
        is_known = any(agent.grants for agent in agents)
        # The rules say whether the default applies. Beside an entry that can grant, it never does.
        if is_known and policy.default and not any(entry.can_grant for entry in entries):
            entries.append(policy.default)
        known_as = self._known_as(tool)
        is_granted = any(entry.can_grant for entry in entries)
        is_observed = self._observes(agent_id, agents)
        first_stand_in = len(entries) if is_observed and not is_granted else None
        if is_observed and not is_known and policy.default:  # It may say `mode: enforce`.
            entries.append(policy.default)
        # A respelt name is granted by nothing, but is held to all that its entries demand.
        if policy.edition > 1 and (is_granted or is_observed):
            if not any(agent.id == agent_id and agent.grants for agent in agents):
                others = (each for each in policy.agents if each not in agents)
                agents += [each for each in others if each.matches_plainly(agent_id)]
            respelt = (
                entry
                for agent in agents
                for name in dict.fromkeys((tool, known_as or tool))
                for entry in (*agent.entries_for(name), *agent.respelt_for(name, policy.spec.mode))
            )
            added = [e.as_restriction() for e in dict.fromkeys(respelt) if e not in entries]
            entries += added if is_granted else [replace(each, grants=False) for each in added]
        redact = secret_names(
            frozenset().union(*(each.redact for each in (*entries, *self._meant(tool, entries)))),
            frozenset().union(*(each.reveal for each in entries)),
        )
        needs_seal = any(agent.needs_seal for agent in agents)
        return Plan(
            policy,
            self._kept,
            agent_id,
            tool,
            is_known,
            (*entries,),
            redact,
            needs_seal,
            known_as,
            is_observed,
            first_stand_in,
        )

    def _observes(self, agent_id: str, matching: Sequence[Agent]) -> bool:
        """The agents that have its very id say so, or else all that it may be."""
        policy = self._policy
        if not self._may_observe:
            return False
        agents = [each for each in matching if each.id == agent_id and each.grants] or [
            each
            for each in policy.agents
            if each.grants and (each in matching or each.matches_plainly(agent_id))
        ]
        modes = {each.mode or policy.spec.mode for each in agents}
        if not any(each.grants for each in matching):
            modes.add(policy.spec.mode)
        return modes == {"observe"}

    @lazy
    def _may_observe(self) -> bool:
        return "observe" in (self._policy.spec.mode, *(each.mode for each in self._policy.agents))

    def _known_as(self, tool: str) -> str | None:
        """The tool that a name respells, if the policy doesn't have that name as well."""
        known = self._tools_by_plain_name.get(plain_text(tool), {})
        return None if tool in known else next(iter(known.values()), None)

    @lazy
    def _tools_by_plain_name(self) -> dict[str, dict[str, str]]:
        """Each name that the policy spells out, with the tool that it stands for."""
        policy = self._policy
        named = (
            entry.name or "*" for entry in policy.entries if entry.names_tool(policy.spec.mode)
        )
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in (*sorted(policy.remembered), *policy.tool_aliases, *named):
            if not is_glob(name):
                found[plain_text(name)][name] = policy.tool_aliases.get(name, name)
        return found

    @lazy
    def _redacting(self) -> list[Entry]:
        entries = (each for agent in self._policy.agents for each in agent.entries)
        return [each for each in (*entries, self._policy.default) if each and each.redact]

    def _meant(self, tool: str, entries: Sequence[Entry]) -> list[Entry]:
        """The entries that a call may have been meant for: a mistake leaves its secrets in it."""
        policy, is_granted = self._policy, any(entry.can_grant for entry in entries)
        is_named = any(each.name == tool and each.grants for each in entries)
        if not self._redacting or (is_granted and is_named):
            return []
        alike = [entry for agent in policy.agents for entry in agent.entries_for(tool)]
        if any(entry.name == tool and entry.can_grant for entry in alike):
            return [] if is_granted else alike
        if not is_granted:
            return self._redacting
        # A glob or the default lets it through, so only a like name tells of a mistake.
        meant = {each for alias, each in policy.tool_aliases.items() if resembles(tool, alias)}
        return [
            each
            for each in self._redacting
            if each.name and (each.name in meant or resembles(tool, each.name))
        ]
