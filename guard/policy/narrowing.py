"""Holds a file that is included with `grants: false` to narrowing.

It may use only the keys listed here, and what it supplies, such as a `define` or a source of
claims, may be read only by itself and by the files that are included along with it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import BaseModel

from guard.claims.rules import Inference, read_pattern
from guard.common.errors import TextError
from guard.conditions import nodes
from guard.conditions.defines import Head
from guard.conditions.matching import LOOSE
from guard.conditions.parse import BUILT_IN, Template
from guard.globs import is_glob
from guard.policy.includes import Part
from guard.policy.joining import Joined
from guard.policy.lint import expressions_in, own_entries
from guard.policy.model import Policy
from guard.policy.names import Namespace
from guard.policy.spec import PolicySpec
from guard.policy.spec.budgets import BudgetSpec
from guard.policy.spec.entries import AgentSpec, ConditionSpec, ReturnsSpec, ToolSpec
from guard.policy.spec.sources import ClaimSpec
from worldstate_providers import WorldState
from worldstate_providers.accents import folded
from worldstate_providers.documents import Path
from worldstate_providers.exact import dumps
from worldstate_providers.spelling import plain_text

NARROWING_KEYS: dict[type[BaseModel], set[str]] = {
    PolicySpec: {"version", "include", "mode", "agents", "define", "budgets", "waivers"}
    | {"claims", "evidence_routes", "rules", "world_state"},
    AgentSpec: {"id", "mode", "require_seal", "tools"},
    ToolSpec: {"name", "mode", "action", "allow", "ask", "deny", "argument", "constraints"}
    | {"preconditions", "forbid_if", "ask_if", "spend", "returns"}
    | {"approvers", "confirm", "approval_may_vary"},
    ConditionSpec: {"when", "id", "message", "mode", "approvers"},
    ReturnsSpec: {"labels"},
    BudgetSpec: {"limit", "per", "window", "timezone", "over", "distinct"}
    | {"was", "was_per", "fresh"},
    ClaimSpec: {"max_age", "sources", "keys", "case_sensitive"},
    WorldState: {"claims", "rules"},
}
"""A key that is not here is refused, until somebody has shown that it can't loosen."""
_TAKEN_WHOLE: set[Path] = {("include",), ("evidence_routes",), ("rules",)}
_TAKEN_WHOLE |= {("world_state", "claims"), ("world_state", "rules")}
_HERE = "a file with `grants: false`"
_MOVE = "move it to a file that may grant"
_Teams = frozenset[str]


def _refused_keys(value: object, path: Path) -> Iterator[Path]:
    if path in _TAKEN_WHOLE or path[-1:] == ("when",):
        return
    if isinstance(value, BaseModel):
        for key in value.model_fields_set:
            if key in NARROWING_KEYS.get(type(value), ()):
                yield from _refused_keys(getattr(value, key), (*path, key))
            else:
                yield (*path, key)
    elif isinstance(value, (tuple, dict)):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _refused_keys(each, (*path, step))


class ConfinedNames(Namespace):
    """Every use of a name passes through here, in the starter and in seals too."""

    def __init__(self, source: Joined, spec: PolicySpec, aliases: Mapping[str, str], edition: int):
        super().__init__(source, spec, aliases, edition)
        self._joined, self._is_listing = source, False
        self._suppliers: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._read_tools: list[tuple[str, Path | None]] = []
        for kind, name, path in [*self._supplied(), *self._declared(aliases)]:
            if not source.grants(path):
                self._suppliers[kind, name].append(path)
        for kind, name, path in self._supplied():
            self._use(kind, name, path)
        for name in spec.claims:
            if source.grants(path := ("claims", name)):
                self._use("claim", self.vocabulary.predicate(name), path)
        budgets = spec.budgets.items()
        self.former_budgets = {it.was for name, it in budgets if source.grants(("budgets", name))}
        for part in source.parts.values():
            if not part.grants:
                self._check_keys(part)

    @property
    def confined(self) -> frozenset[str]:
        return frozenset(name for kind, name in self._suppliers if kind == "claim")

    @property
    def confined_tools(self) -> frozenset[str]:
        return frozenset(self.remembered) - {e for e, at in self._read_tools if not self._teams(at)}

    def defined(self, name: str) -> nodes.Defined | Template | None:
        if self._joined.place or not self._is_listing:
            self._use("name", name, self._joined.place)
        return super().defined(name)

    def check_defines(self) -> None:
        self._is_listing = True
        super().check_defines()
        self._is_listing = False

    def predicate(self, name: str, arity: int) -> str:
        self._use("claim", predicate := super().predicate(name, arity), self._joined.place)
        return predicate

    def has_budget(self, name: str, path: Path) -> bool:
        is_seals, source = self._source is not self._joined, self._joined
        with self._source.reading(path):
            self._use("budget", name, None if is_seals else path)
        is_known = super().has_budget(name, path)
        if is_known and not (is_seals or source.grants(path)) and source.grants(("budgets", name)):
            message = f"{_HERE} can't spend from the budget at {source.at(('budgets', name))}"
            source.report(path, message, "give it a budget of its own", key=True)
        return is_known

    def _label(self, label: str) -> None:
        self._use("label", label.casefold(), self._joined.place)
        super()._label(label)

    def _tool(self, name: str) -> str:
        tool = super()._tool(name)
        if self._source is self._joined:
            self._read_tools.append((tool, self._joined.place))
        return tool

    def check_whole(self, policy: Policy) -> None:
        """What can be told only once every expression has been read."""
        self._check_spellings(policy)
        labels = [name for kind, name in self._suppliers if kind == "label"]
        claims = []
        for path, root in _expressions(policy):
            for node in nodes.descendants(root):
                if isinstance(node, nodes.Claim):
                    claims.append((path, node))
                elif _reads_any_label(node):
                    for label in labels:
                        self._use("label", label, path)
        self._check_fetching(policy, claims)

    def _check_spellings(self, policy: Policy) -> None:
        """History takes two spellings for two tools, and one would escape the other's limits."""
        source, spellings = self._joined, defaultdict[str, set[str]](set)
        granting = {*self.tool_aliases, *(e.name or "*" for e in policy.entries if e.grants)}
        granting |= self.remembered - self.confined_tools
        for tool in (*granting, *self.remembered):
            spellings[plain_text(tool)].add(tool)
        for tool, path in self._read_tools:
            others = spellings[plain_text(tool)] - {tool}
            if path and others and tool not in granting and not is_glob(tool):
                source.report(path, f"the tool {tool!r} is spelt {min(others)!r} elsewhere")

    def _check_fetching(
        self, policy: Policy, claims: list[tuple[Path | None, nodes.Claim]]
    ) -> None:
        """A fetched claim counts for every condition, also one that would not have asked for it."""
        source, words, rules = self._joined, self.vocabulary, policy.rules
        searching = {rule.conclusion.predicate for rule in rules.rules if _searches(rule)}
        aliased = set(words.aliases.values())
        # By predicate, and by whether it is asked for as a prohibition is: under every name.
        open_to: dict[tuple[str, bool], dict[_Teams, Path | None]] = defaultdict(dict)
        for path, claim in claims:
            if claim.direction is nodes.Direction.STOPS and claim.predicate not in rules.derived:
                continue
            beneath = rules.beneath(claim.predicate)
            for name in beneath & words.routed:
                is_open = name in words.case_blind or not searching.isdisjoint(beneath)
                for prohibits in (False, True) if is_open else (True,) * (name in aliased):
                    open_to[name, prohibits].setdefault(self._teams(path), path)
        for path, claim in claims:
            if not (path and (own := self._teams(path))):
                continue
            for name in rules.beneath(claim.predicate):
                for teams, other in open_to[name, claim.direction in LOOSE].items():
                    if not (teams and teams <= own):
                        message = (
                            f"fetching {name!r} here could satisfy the condition "
                            f"{self._where(other)}, so {_HERE} can't read it"
                        )
                        source.report(path, message, f"give it a route of its own, or {_MOVE}")

    def _teams(self, path: Path | None) -> _Teams:
        return self._joined.part(path).teams if path else frozenset()

    def _where(self, path: Path | None) -> str:
        return f"at {self._joined.at(path)}" if path else "in the starter"

    def _use(self, kind: str, name: str, path: Path | None) -> None:
        """`path` is None in the starter or a seal."""
        source, teams = self._joined, self._teams(path)
        for supplier in self._suppliers.get((kind, name), ()):
            if teams and teams <= self._teams(supplier):
                continue
            if self._source is not source:
                raise TextError(f"the {kind} {name!r} belongs to {_HERE}")
            where = self._where(path)
            message = f"the {kind} {name!r} is also used {where}, so {_HERE} can't supply it"
            source.report(supplier, message, f"rename it, or {_MOVE}", key=True)

    def _supplied(self) -> Iterator[tuple[str, str, Path]]:
        """Whatever gives a name its meaning or its truth, with its kind and its place."""
        spec, predicate = self._spec, self.vocabulary.predicate
        world = spec.world_state if isinstance(spec.world_state, WorldState) else WorldState()
        for name in spec.define:
            yield "name", Head.of(name).name, ("define", name)
        for name, budget in spec.budgets.items():
            yield from (("budget", e, ("budgets", name)) for e in filter(None, (name, budget.was)))
        for name in (name for name, claim in spec.claims.items() if claim.model_fields_set):
            yield "claim", predicate(name), ("claims", name)
        for name in spec.evidence_routes:
            yield "claim", predicate(name), ("evidence_routes", name)
        for at, claim in enumerate(world.claims):
            yield "claim", predicate(claim.predicate), ("world_state", "claims", at)
        for at, token in enumerate(world.signed_claims):
            path = ("world_state", "signed_claims", at)
            yield from (("claim", predicate(each.predicate), path) for each in token.claims)
        for key, rules in ((("rules",), spec.rules), (("world_state", "rules"), world.rules)):
            for at, rule in enumerate(rules):
                with suppress(TextError):  # The rule's reader reports it.
                    head = read_pattern(rule.conclusion, lambda name, _: predicate(name))
                    yield "claim", head.predicate, (*key, at)
        for label in spec.default.returns.labels if spec.default else ():
            yield "label", label.casefold(), ("default",)
        for at, agent in enumerate(spec.agents):
            for index, tool in enumerate(agent.tools):
                where = ("agents", at, "tools", index, "returns", "labels")
                yield from (("label", label.casefold(), where) for label in tool.returns.labels)

    def _declared(self, aliases: Mapping[str, str]) -> Iterator[tuple[str, str, Path]]:
        """Merely to be known, a claim displaces a function or an alias of the starter's."""
        for name in self._spec.claims:
            if folded(name.strip()) in aliases.keys() - self._spec.aliases.keys():
                if not self._joined.grants(path := ("claims", name)):
                    message = f"{name!r} is an alias in the starter, so {_HERE} can't declare it"
                    self._joined.report(path, message, key=True)
            elif (predicate := self.vocabulary.predicate(name)) in BUILT_IN:
                yield "claim", predicate, ("claims", name)

    def _check_keys(self, part: Part) -> None:
        for path in _refused_keys(part.spec, ()):
            part.source.report(path, f"{_HERE} can't set `{path[-1]}`", _MOVE, key=True)
        gates = dumps([self._joined.data.get(key) for key in ("policy_provider", "approvals")])
        for name, route in part.spec.evidence_routes.items():
            named = [value for key, value in route if key.endswith("_from_env") and value]
            for variable in (
                e for it in named for e in (it.values() if type(it) is dict else [it])
            ):
                if re.match("SEALGUARD_", variable, re.I) or dumps(variable) in gates:
                    message = f"{variable} is the gate's own, so {_HERE} can't send it"
                    part.source.report(("evidence_routes", name), message, key=True)


def read_by_teams(policy: Policy) -> set[str]:
    """The predicates that files with `grants: false` read, directly or through rules."""
    return {
        name
        for path, root in _expressions(policy)
        if path and not policy.source.grants(path)
        for node in nodes.descendants(root)
        if isinstance(node, nodes.Claim)
        for name in policy.rules.beneath(node.predicate)
    }


def _expressions(policy: Policy) -> Iterator[tuple[Path | None, nodes.Node]]:
    own = {entry for _, entry in own_entries(policy)}
    for entry in policy.entries:
        yield from ((each.path if entry in own else None, each.node) for each in entry.conditions)
        yield from ((entry.path, amount) for amount in entry.spend.values())
    for name, budget in policy.budgets.items():
        yield from ((("budgets", name), node) for node in expressions_in(budget))


def _reads_any_label(node: nodes.Node) -> bool:
    is_label = isinstance(node, nodes.Provenance) and node.test == "saw"
    return is_label and not isinstance(node.children()[0], nodes.Constant)


def _searches(rule: Inference) -> bool:
    """Whether it takes any claim that fits, which is more than a route can be asked for."""
    given = {variable for _, variable in rule.conclusion.variables()}
    return any(variable not in given for it in rule.premises for _, variable in it.variables())
