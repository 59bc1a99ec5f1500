"""A loaded policy."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from guard.claims.index import ClaimIndex
from guard.claims.rules import RuleSet
from guard.claims.vocabulary import Vocabulary
from guard.common.lazy import lazy
from guard.policy.budgets import Budget
from guard.policy.entry import Agent, Entry
from guard.policy.files import Files
from guard.policy.plan import Plan
from guard.policy.planner import Planner
from guard.policy.programs import Programs
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from worldstate_providers.exact import dumps

EDITION = 2
"""The meaning of the policy language. Release 0.1.0 had edition 1, and its logs replay under it."""


@dataclass(frozen=True, eq=False)
class Policy:
    source: Source
    files: Files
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
    programs: Programs
    confined: frozenset[str] = frozenset()
    """The predicates that a file with `grants: false` supplies, and so a request can't name."""
    confined_tools: frozenset[str] = frozenset()
    """Those of `remembered` that only such files read."""
    follows_links: bool = True
    """False where calls are judged apart from the machine that they were made on."""

    @property
    def text(self) -> str:
        """Of its first file."""
        return self.files.text

    def seal_scope(self, seal: Mapping[str, Any]) -> Agent | None:
        """A seal's entries, or None if it lists no tools. Raises `PolicyError`."""
        return self.read_seal(dumps({"tools": seal["tools"], "budgets": seal["budgets"]}))

    @property
    def entries(self) -> list[Entry]:
        """Every agent's, and the default."""
        named = [each for agent in self.agents for each in agent.entries]
        return [*named, self.default] if self.default else named

    @lazy
    def has_secrets(self) -> bool:
        """Whether a tool's result may hold secrets, for which every call is then searched."""
        return any(each.secret for each in self.entries)

    @lazy
    def reads_results(self) -> bool:
        """Whether history must bring the calls' results along, which may be large."""
        return bool(self.spec.seal_keys) or "result" in dumps(self.source.data)

    @lazy
    def digest(self) -> str:
        """Covers what the files say, not their comments, layout or order of keys."""
        return hashlib.sha256(dumps(self.source.meaning(), sort_keys=True).encode()).hexdigest()

    @lazy
    def version(self) -> str:
        return self.label or f"sha256:{self.digest[:12]}"

    @lazy
    def plan(self) -> Callable[[str, str], Plan]:
        """The plan for an agent and a tool's canonical name."""
        return lru_cache(maxsize=4096)(Planner(self).plan)
