"""A loaded policy, and the slice of it that one call reads."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from guard.claims.index import ClaimIndex
from guard.claims.rules import RuleSet
from guard.claims.vocabulary import Vocabulary
from guard.conditions.nodes import REMEMBERING, Node, Spend, descendants
from guard.constraints import Constraint
from guard.globs import GlobError, is_glob, name_matcher
from guard.policy.budgets import Budget
from guard.policy.globs import EntryGlobs
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from guard.redaction.names import SecretNames, resembles, secret_names
from worldstate_providers.documents import Path
from worldstate_providers.exact import dumps
from worldstate_providers.spelling import plain_text

EDITION = 2
"""The meaning of the policy language. Release 0.1.0 had edition 1, and its logs replay under it."""

ConditionKind = Literal["precondition", "forbid_if", "ask_if", "budget", "soft_budget"]


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    kind: ConditionKind
    node: Node
    at: str | None = None
    id: str | None = None
    message: str | None = None
    path: Path = ()

    @property
    def subject(self) -> str:
        return self.id or str(self.node)


class BoundConstraint(NamedTuple):
    kind: str
    constraint: Constraint
    at: str


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    name: str | None
    """None for the policy's `default`."""
    at: str
    path: Path
    action: str | None
    globs: Mapping[str, EntryGlobs]
    """By the word that the solver knows them by: deny, ask, ask_loosely and allow."""
    argument: str | None
    conditions: tuple[Condition, ...]
    constraints: tuple[BoundConstraint, ...]
    redact: frozenset[str] = frozenset()
    reveal: frozenset[str] = frozenset()
    approvers: frozenset[str] = frozenset()
    """Roles, folded."""
    may_vary: frozenset[str] = frozenset()
    spend: Mapping[str, Node] = field(default_factory=dict)
    labels: frozenset[str] = frozenset()
    trusted: tuple[str, ...] = ()
    is_sealed: bool = False
    """Whether it is a seal's, and so can narrow but not grant."""

    @property
    def fenced(self) -> bool:
        return "allow" in self.globs or "ask" in self.globs

    @property
    def always_denies(self) -> bool:
        return self.action == "deny" and not self.fenced

    def as_restriction(self) -> "Entry":
        """The entry for a respelling of its name, whose results nobody has vouched for."""
        return replace(self, trusted=(), reveal=frozenset())

    def as_sealed(self) -> "Entry":
        """The entry as one that only narrows: it admits what it doesn't refuse."""
        action = self.action or (None if self.fenced else "allow")
        return replace(self, action=action, trusted=(), is_sealed=True)

    @property
    def can_grant(self) -> bool:
        return self.fenced or self.action in ("allow", "ask")


class Plan(NamedTuple):
    agent_known: bool
    entries: tuple[Entry, ...]
    """Those for its name, the `default` if none of them can grant, and those for a respelling."""
    redact: SecretNames
    needs_seal: bool
    spends: tuple[Condition, ...]
    """One for each budget: that the entries' amounts fit it."""
    is_stateful: bool
    """Whether the decision reads the store, or later decisions will read of it there."""
    known_as: str | None = None
    """The name that history knows the tool by, if the call spells it otherwise."""


class Agent:
    """An agent's entries, indexed by tool."""

    def __init__(self, id: str, entries: Sequence[Entry], *, needs_seal: bool = False) -> None:
        self.id, self.entries, self.needs_seal = id, tuple(entries), needs_seal
        self.matches = name_matcher(id) if is_glob(id) else id.__eq__
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_glob: list[tuple[int, Callable[[str], bool]]] = []
        for at, entry in enumerate(entries):
            if is_glob(name := entry.name or ""):
                self._by_glob.append((at, name_matcher(name)))
            else:
                self._by_name[name].append(at)

    def entries_for(self, tool: str) -> list[Entry]:
        globbed = [at for at, matches in self._by_glob if matches(tool)]
        return [self.entries[at] for at in sorted([*self._by_name.get(tool, ()), *globbed])]

    def matches_plainly(self, agent_id: str) -> bool:
        return _plain_matcher(self.id)(plain_text(agent_id))

    def respelt_for(self, tool: str) -> list[Entry]:
        """The entries whose names match only in the plain spelling.

        A policy that names both spellings outright means two tools.
        """
        wanted, exact, is_named = plain_text(tool), self.entries_for(tool), tool in self._by_name
        globbed = [at for at, matches in self._by_plain_glob if matches(wanted)]
        named = () if is_named else self._by_plain_name.get(wanted, ())
        found = (self.entries[at] for at in sorted([*named, *globbed]))
        return [entry for entry in found if entry not in exact]

    def narrowing(self, tool: str) -> list[Entry]:
        """A seal's entries for a tool. Only those for its exact name can admit it."""
        entries = self.entries_for(tool)
        return entries and entries + self.respelt_for(tool)

    @cached_property
    def _by_plain_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for name, places in self._by_name.items():
            found[plain_text(name)] += places
        return found

    @cached_property
    def _by_plain_glob(self) -> list[tuple[int, Callable[[str], bool]]]:
        return [(at, _plain_matcher(self.entries[at].name or "")) for at, _ in self._by_glob]


@lru_cache(maxsize=1024)
def _plain_matcher(name: str) -> Callable[[str], bool]:
    try:
        return name_matcher(plain_text(name)) if is_glob(name) else plain_text(name).__eq__
    except GlobError:
        return name_matcher(name)  # A range such as `[Z-a]` is none without its case.


@dataclass(frozen=True, eq=False)
class Policy:
    source: Source
    text: str
    edition: int
    label: str | None
    vocabulary: Vocabulary
    rules: RuleSet
    standing: ClaimIndex
    world_version: str | None
    tool_aliases: Mapping[str, str]
    agents: tuple[Agent, ...]
    default: Entry | None
    budgets: Mapping[str, Budget]
    spec: PolicySpec
    starter: str | None
    """The starter's text, if its entries apply."""
    provided: tuple[str, ...]
    """The predicates that the host's own providers answer for."""
    remembered: frozenset[str]
    """The tools whose history some condition reads."""
    read_seal: Callable[[str], Agent | None]
    follows_links: bool = True
    """False where calls are judged apart from the machine that they were made on."""

    def seal_scope(self, seal: Mapping[str, Any]) -> Agent | None:
        """A seal's entries, or None if it lists no tools. Raises `PolicyError`."""
        return self.read_seal(dumps({"tools": seal["tools"], "budgets": seal["budgets"]}))

    @cached_property
    def reads_results(self) -> bool:
        """Whether history must bring the calls' results along, which may be large."""
        return bool(self.spec.seal_keys) or "result" in dumps(self.source.data)

    @cached_property
    def digest(self) -> str:
        """Covers what the file says, not its comments, layout or order of keys."""
        return hashlib.sha256(dumps(self.source.data, sort_keys=True).encode()).hexdigest()

    @cached_property
    def version(self) -> str:
        return self.label or f"sha256:{self.digest[:12]}"

    @cached_property
    def plan(self) -> Callable[[str, str], Plan]:
        """The entries for an agent and a tool's canonical name."""
        return lru_cache(maxsize=4096)(self._slice)

    def _slice(self, agent_id: str, tool: str) -> Plan:
        agents = [agent for agent in self.agents if agent.matches(agent_id)]
        entries = [entry for agent in agents for entry in agent.entries_for(tool)]
        if agents and self.default and not any(entry.can_grant for entry in entries):
            entries.append(self.default)
        known_as = self._known_as(tool)
        # A respelt name is granted by nothing, but is held to all that its entries demand.
        if self.edition > 1 and any(entry.can_grant for entry in entries):
            if not any(agent.id == agent_id for agent in agents):
                agents += [
                    e for e in self.agents if e not in agents and e.matches_plainly(agent_id)
                ]
            respelt = (
                entry
                for agent in agents
                for name in dict.fromkeys((tool, known_as or tool))
                for entry in (*agent.entries_for(name), *agent.respelt_for(name))
            )
            entries += [e.as_restriction() for e in dict.fromkeys(respelt) if e not in entries]
        redact = secret_names(
            frozenset().union(*(each.redact for each in (*entries, *self._meant(tool, entries)))),
            frozenset().union(*(each.reveal for each in entries)),
        )
        spends = tuple(self.spends(entries))
        nodes = (node for e in entries for each in e.conditions for node in descendants(each.node))
        # A seal may read the history of any tool.
        is_remembered = (known_as or tool) in self.remembered or bool(self.spec.seal_keys)
        is_stateful = (
            is_remembered or bool(spends) or any(isinstance(n, REMEMBERING) for n in nodes)
        )
        needs_seal = any(agent.needs_seal for agent in agents)
        return Plan(bool(agents), tuple(entries), redact, needs_seal, spends, is_stateful, known_as)

    def _known_as(self, tool: str) -> str | None:
        """The tool that a name respells, if the policy doesn't have that name as well."""
        known = self._tools_by_plain_name.get(plain_text(tool), {})
        return None if tool in known else next(iter(known.values()), None)

    @cached_property
    def _tools_by_plain_name(self) -> dict[str, dict[str, str]]:
        """Each name that the policy spells out, with the tool that it stands for."""
        named = (entry.name or "*" for agent in self.agents for entry in agent.entries)
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in (*sorted(self.remembered), *self.tool_aliases, *named):
            if not is_glob(name):
                found[plain_text(name)][name] = self.tool_aliases.get(name, name)
        return found

    @cached_property
    def _redacting(self) -> list[Entry]:
        entries = (*(each for agent in self.agents for each in agent.entries), self.default)
        return [each for each in entries if each and each.redact]

    def _meant(self, tool: str, entries: Sequence[Entry]) -> list[Entry]:
        """The entries that a call may have been meant for: a mistake leaves its secrets in it."""
        is_granted = any(entry.can_grant for entry in entries)
        if not self._redacting or (is_granted and any(each.name == tool for each in entries)):
            return []
        alike = [entry for agent in self.agents for entry in agent.entries_for(tool)]
        if any(entry.name == tool and entry.can_grant for entry in alike):
            return [] if is_granted else alike
        if not is_granted:
            return self._redacting
        # A glob or the default lets it through, so only a like name tells of a mistake.
        meant = {each for alias, each in self.tool_aliases.items() if resembles(tool, alias)}
        return [
            each
            for each in self._redacting
            if each.name and (each.name in meant or resembles(tool, each.name))
        ]

    def spends(self, entries: Sequence[Entry]) -> Iterator[Condition]:
        """Different amounts for one budget add up. The same one, stated twice, counts once."""
        amounts: dict[str, dict[str, Node]] = defaultdict(dict)
        for entry in entries:
            for name, amount in entry.spend.items():
                amounts[name][str(amount)] = amount
        for name, by_text in sorted(amounts.items()):
            budget, path = self.budgets[name], ("budgets", name)
            node = Spend(
                name, tuple(map(by_text.__getitem__, sorted(by_text))), budget.per, budget.limit
            )
            kind: ConditionKind = "soft_budget" if budget.asks else "budget"
            yield Condition(kind, node, self.source.at(path), name, path=path)
