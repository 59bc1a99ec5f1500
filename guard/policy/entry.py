"""A policy's entries, and how an agent's are found by a tool's name."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from guard.common.lazy import lazy
from guard.common.wording import brief
from guard.conditions.nodes import Node
from guard.constraints import Constraint
from guard.globs import GlobError, is_glob, name_matcher
from guard.policy.globs import EntryGlobs
from worldstate_providers.documents import Path
from worldstate_providers.spelling import plain_text

ConditionKind = Literal["precondition", "forbid_if", "ask_if", "budget", "soft_budget"]


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    kind: ConditionKind
    node: Node
    at: str | None = None
    id: str | None = None
    message: str | None = None
    path: Path = ()
    mode: str | None = None
    """Its own, or its entry's. With None, the plan says whether it is observed."""
    approvers: frozenset[str] = frozenset()
    """Roles, folded."""

    @property
    def subject(self) -> str:
        return self.id or str(self.node)

    @property
    def passes_if(self) -> bool:
        """The truth with which it lets a call through."""
        return self.kind not in ("forbid_if", "ask_if")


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
    secret: tuple[str, ...] = ()
    confirm: str | None = None
    mode: str | None = None
    """Its own, or its agent's. With None, the plan says whether it is observed."""
    grants: bool = True
    """False in a file that may only narrow. It then neither grants nor displaces the default."""
    is_sealed: bool = False
    """Whether it is a seal's, and so can narrow but not grant."""

    @property
    def title(self) -> str:
        owner = "seal's " * self.is_sealed
        return "the default" if self.name is None else f"the {owner}entry {brief(self.name)}"

    @property
    def has_granting_globs(self) -> bool:
        return "allow" in self.globs or "ask" in self.globs

    @property
    def always_denies(self) -> bool:
        return self.action == "deny" and not self.has_granting_globs

    def names_tool(self, outer_mode: str | None) -> bool:
        """Whether its name is then a tool's own, and so escapes the entries of other spellings."""
        return self.can_grant or (self.grants and (self.mode or outer_mode) != "observe")

    def as_restriction(self) -> "Entry":
        """The entry for a respelling of its name, whose results nobody has vouched for."""
        return replace(self, trusted=(), reveal=frozenset())

    def as_sealed(self) -> "Entry":
        """The entry as one that only narrows: it admits what it doesn't refuse."""
        action = self.action or (None if self.has_granting_globs else "allow")
        return replace(self, action=action, trusted=(), is_sealed=True)

    @property
    def can_grant(self) -> bool:
        return self.grants and (self.has_granting_globs or self.action in ("allow", "ask"))


class Agent:
    """An agent's entries, indexed by tool."""

    def __init__(
        self,
        id: str,
        entries: Sequence[Entry],
        *,
        needs_seal: bool = False,
        mode: str | None = None,
        grants: bool = True,
    ) -> None:
        self.id, self.entries, self.needs_seal = id, tuple(entries), needs_seal
        self.mode, self.grants = mode, grants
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

    def respelt_for(self, tool: str, outer_mode: str | None = None) -> list[Entry]:
        """The entries whose names match only in the plain spelling.

        A policy that names both spellings outright means two tools.
        """
        wanted, exact = plain_text(tool), self.entries_for(tool)
        is_named = any(each.name == tool and each.names_tool(outer_mode) for each in exact)
        globbed = [at for at, matches in self._by_plain_glob if matches(wanted)]
        named = () if is_named else self._by_plain_name.get(wanted, ())
        found = (self.entries[at] for at in sorted([*named, *globbed]))
        return [entry for entry in found if entry not in exact]

    def narrowing(self, tool: str) -> list[Entry]:
        """A seal's entries for a tool. Only those for its exact name can admit it."""
        entries = self.entries_for(tool)
        return entries and entries + self.respelt_for(tool)

    @lazy
    def _by_plain_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for name, places in self._by_name.items():
            found[plain_text(name)] += places
        return found

    @lazy
    def _by_plain_glob(self) -> list[tuple[int, Callable[[str], bool]]]:
        return [(at, _plain_matcher(self.entries[at].name or "")) for at, _ in self._by_glob]


@lru_cache(maxsize=1024)
def _plain_matcher(name: str) -> Callable[[str], bool]:
    try:
        return name_matcher(plain_text(name)) if is_glob(name) else plain_text(name).__eq__
    except GlobError:
        return name_matcher(name)  # A range such as `[Z-a]` is none without its case.
