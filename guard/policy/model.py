"""A loaded policy, and the slice of it that one call reads."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from guard._globs import LooseGlobs, StrictGlobs, is_glob, name_matcher
from guard.claims.index import ClaimIndex
from guard.claims.rules import RuleSet
from guard.claims.vocabulary import Vocabulary
from guard.conditions.nodes import Node
from guard.constraints import Constraint
from guard.policy.source import Source
from worldstate_providers.documents import Path
from worldstate_providers.exact import dumps

ConditionKind = Literal["precondition", "forbid_if", "ask_if"]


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
    globs: Mapping[str, StrictGlobs | LooseGlobs]
    """By the word that the solver knows them by: deny, ask, ask_loosely and allow."""
    argument: str | None
    conditions: tuple[Condition, ...]
    constraints: tuple[BoundConstraint, ...]
    redact: frozenset[str]

    @property
    def fenced(self) -> bool:
        return "allow" in self.globs or "ask" in self.globs

    @property
    def can_grant(self) -> bool:
        return self.fenced or self.action in ("allow", "ask")


class Slice(NamedTuple):
    agent_known: bool
    entries: tuple[Entry, ...]
    """Ends with the policy's `default` if no other entry can grant the call."""
    redact: frozenset[str]


class Agent:
    """An agent's entries, indexed by tool."""

    def __init__(self, id: str, entries: Sequence[Entry]) -> None:
        self.id, self.entries = id, tuple(entries)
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


@dataclass(frozen=True, eq=False)
class Policy:
    source: Source
    text: str
    label: str | None
    vocabulary: Vocabulary
    rules: RuleSet
    standing: ClaimIndex
    world_version: str | None
    tool_aliases: Mapping[str, str]
    agents: tuple[Agent, ...]
    default: Entry | None

    @cached_property
    def digest(self) -> str:
        """Covers what the file says, not its comments, layout or order of keys."""
        return hashlib.sha256(dumps(self.source.data, sort_keys=True).encode()).hexdigest()

    @cached_property
    def version(self) -> str:
        return self.label or f"sha256:{self.digest[:12]}"

    @cached_property
    def slice(self) -> Callable[[str, str], Slice]:
        """The entries for an agent and a tool's canonical name."""
        return lru_cache(maxsize=4096)(self._slice)

    def _slice(self, agent_id: str, tool: str) -> Slice:
        agents = [agent for agent in self.agents if agent.matches(agent_id)]
        entries = [entry for agent in agents for entry in agent.entries_for(tool)]
        if agents and self.default and not any(entry.can_grant for entry in entries):
            entries.append(self.default)
        redact = frozenset(name for entry in entries for name in entry.redact)
        return Slice(bool(agents), tuple(entries), redact)
