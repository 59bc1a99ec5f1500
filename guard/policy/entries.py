"""Reads the entries of a policy or of a seal."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from guard.claims.rules import Pattern, read_pattern
from guard.common.errors import TextError, did_you_mean
from guard.conditions import nodes
from guard.constraints import Constraint, Violation, constraint_kinds
from guard.globs import GlobError, name_matcher
from guard.policy.entry import Agent, BoundConstraint, Condition, ConditionKind, Entry
from guard.policy.globs import Context, EntryGlobs, Granting, Refusing
from guard.policy.messages import quotes
from guard.policy.names import Namespace
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from guard.policy.spec.entries import ConditionSpec, DefaultSpec, ScopeSpec
from guard.policy.spiffe_ids import check_bindings
from guard.redaction.names import Patterns
from worldstate_providers.documents import Path

_CONDITION_KEYS: dict[str, ConditionKind] = {
    "preconditions": "precondition",
    "forbid_if": "forbid_if",
    "ask_if": "ask_if",
}
ALLOWS_TWICE = (
    "`action: allow` would also allow the calls that the `allow` globs don't match",
    "remove `action` to allow only those, or write `action: ask` to ask about the rest",
)


@lru_cache(maxsize=256)
def _read_globs(reading: type[EntryGlobs], globs: tuple[str, ...], context: Context) -> EntryGlobs:
    return reading(globs, context)


def allows_twice(spec: ScopeSpec) -> bool:
    return spec.action == "allow" and spec.allow is not None


class _Recorded(Constraint):
    """Stands in for a host's own kind of constraint, whose verdicts a replay takes as recorded."""

    def violations(self, arguments: Mapping[str, Any]) -> Iterable[Violation]:
        raise LookupError("no verdict was recorded")


class EntryReader:
    def __init__(self, source: Source, names: Namespace, *, grants: bool = True) -> None:
        self._source, self._names, self._grants = source, names, grants
        self._checked: set[nodes.Node] = set()
        self._nodes: dict[tuple[str, str], nodes.Node] = {}
        """Entries that have the same condition share its node, and so its closures."""

    def agents(
        self,
        spec: PolicySpec,
        tool_aliases: dict[str, str],
        mode: str | None = None,
        among: range | None = None,
    ) -> Iterator[Agent]:
        """`mode` is for the agents that state none. `among` has the places of one file's agents."""
        if among is None:
            check_bindings(spec.agents, self._source)
        for at in range(len(spec.agents)) if among is None else among:
            agent = spec.agents[at]
            entries, its_mode = [], agent.mode or mode
            for index, tool in enumerate(agent.tools):
                path = ("agents", at, "tools", index)
                entry = self.entry(tool_aliases.get(tool.name, tool.name), tool, path, its_mode)
                if self.is_name(tool.name, (*path, "name")):
                    entries.append(entry)
            if self.is_name(agent.id, ("agents", at, "id")):
                yield Agent(
                    agent.id,
                    entries,
                    needs_seal=agent.require_seal,
                    mode=its_mode,
                    grants=self._grants,
                )

    def entry(
        self, name: str | None, spec: DefaultSpec, path: Path, mode: str | None = None
    ) -> Entry:
        if allows_twice(spec) and self._names.edition > 1:
            self._source.report((*path, "action"), *ALLOWS_TWICE)
        return replace(
            self.scope(name, spec, path, mode := spec.mode or mode),
            mode=mode,
            grants=self._grants,
            confirm=spec.confirm,
            redact=self._patterns(spec.redact, (*path, "redact")),
            reveal=self._patterns(spec.reveal, (*path, "reveal")),
            approvers=_roles(spec.approvers),
            may_vary=frozenset(spec.approval_may_vary),
            spend=dict(self._amounts(spec, (*path, "spend"))),
            labels=frozenset(map(str.casefold, spec.returns.labels)),
            trusted=tuple(self._queries(spec.returns.trusted, (*path, "returns", "trusted"))),
            secret=tuple(self._queries(spec.returns.secret, (*path, "returns", "secret"))),
        )

    def _patterns(self, patterns: tuple[str, ...], path: Path) -> frozenset[str]:
        try:
            if patterns and self._names.edition > 1:
                Patterns(patterns)
        except GlobError as error:
            self._source.report(path, str(error))
        return frozenset(patterns)

    def _amounts(self, spec: DefaultSpec, path: Path) -> Iterator[tuple[str, nodes.Node]]:
        for budget, amount in spec.spend.items():
            if self._names.has_budget(budget, (*path, budget)):
                with self._source.reading((*path, budget)):
                    yield budget, self._names.spent(budget, amount)

    def _queries(self, queries: Iterable[str], path: Path) -> Iterator[str]:
        for at, query in enumerate(queries):
            import jsonpath_rfc9535

            try:
                jsonpath_rfc9535.compile(query)
            except jsonpath_rfc9535.JSONPathError as error:
                hint = "write $.email, $.orders[*].id, or $ for the whole result"
                self._source.report((*path, at), f"not a JSONPath: {error}", hint)
            yield query

    def scope(
        self, name: str | None, spec: ScopeSpec, path: Path, mode: str | None = None
    ) -> Entry:
        conditions = [
            condition
            for key, kind in _CONDITION_KEYS.items()
            for at, each in enumerate(getattr(spec, key))
            if (condition := self._condition(kind, each, (*path, key, at), mode))
        ]
        return Entry(
            name=name,
            at=self._source.at(path),
            path=path,
            action=spec.action,
            globs=self._globs(name, spec, path),
            argument=spec.argument,
            conditions=tuple(conditions),
            constraints=tuple(self._constraints(spec, (*path, "constraints"))),
        )

    def is_name(self, glob: str, path: Path) -> bool:
        try:
            if "[" in glob or glob.count("{") > 1:
                name_matcher(glob)
        except GlobError as error:
            self._source.report(path, str(error))
            return False
        return True

    def _globs(self, name: str | None, spec: ScopeSpec, path: Path) -> dict[str, EntryGlobs]:
        globs: dict[str, EntryGlobs] = {}
        if not spec.model_fields_set & {"deny", "ask", "allow"}:
            return globs
        written = [*(spec.deny or ()), *(spec.ask or ()), *(spec.allow or ())]
        context = Context.of(name, spec.argument, written)
        readings: list[tuple[str, str, type[EntryGlobs]]] = [
            ("deny", "deny", Refusing),
            ("ask", "ask", Granting),
            ("ask_loosely", "ask", Refusing),
            ("allow", "allow", Granting),
        ]
        for word, key, reading in readings:
            try:
                if (patterns := getattr(spec, key)) is not None:
                    globs[word] = _read_globs(reading, patterns, context)
                elif key in spec.model_fields_set:
                    self._source.report((*path, key), f"`{key}` has no glob", key=True)
            except GlobError as error:
                self._source.report((*path, key), str(error))
        return globs

    def _constraints(self, spec: ScopeSpec, path: Path) -> Iterator[BoundConstraint]:
        kinds = constraint_kinds()
        for kind, settings in spec.constraints.items():
            where = (*path, kind)
            if kind not in kinds and self._names.is_replay:
                yield BoundConstraint(kind, _Recorded(), self._source.at(where))
            elif kind not in kinds:
                hint = did_you_mean(kind, kinds) or f"the kinds are {', '.join(kinds)}"
                self._source.report(where, f"unknown kind of constraint {kind!r}", hint, key=True)
            elif (constraint := self._source.validate(kinds[kind], settings, where)) is not None:
                self._names.programs.teach(constraint)
                yield BoundConstraint(kind, constraint, self._source.at(where))

    def _condition(
        self, kind: ConditionKind, spec: ConditionSpec, path: Path, mode: str | None
    ) -> Condition | None:
        if spec.approvers and kind != "ask_if":
            hint = "move it to the entry, or to a condition in `ask_if`"
            self._source.report((*path, "approvers"), "only `ask_if` asks anyone", hint, key=True)
        if spec.message and self._names.edition > 1:
            with self._source.reading((*path, "message")):
                list(quotes(spec.message))
        with self._source.reading((*path, "when")):
            if (node := self._nodes.get(key := (kind, repr(spec.when)))) is None:
                node = self._nodes[key] = self._node(kind, spec)
            at, mode, roles = self._source.at(path), spec.mode or mode, _roles(spec.approvers)
            return Condition(kind, node, at, spec.id, spec.message, path, mode, roles)
        return None

    def _node(self, kind: ConditionKind, spec: ConditionSpec) -> nodes.Node:
        names = self._names
        if isinstance(spec.when, str):
            node = names.parse(spec.when)
        else:
            node = literal_node(read_pattern(spec.when, names.checked_predicate))
        _refuse_bare_list(node)
        for claim in nodes.descendants(node, self._checked) if kind != "precondition" else ():
            if isinstance(claim, nodes.Claim):
                names.require_known(claim.predicate, f" (a typo in `{kind}` never fires)")
        return names.condition(node, prohibits=kind != "precondition")


def _roles(roles: Iterable[str]) -> frozenset[str]:
    return frozenset(role.strip().casefold() for role in roles)


def _refuse_bare_list(node: nodes.Node) -> None:
    """A list is true when it has items, even if every one of them is false."""
    while isinstance(node, nodes.Defined):
        node = node.body
    is_unfiltered = isinstance(node, nodes.Comprehension) and not any(
        loop.filters for loop in node.loops
    )
    if is_unfiltered or isinstance(node, nodes.Display):
        raise TextError("a list is not a condition", "write all(...) or any(...) around it")


def literal_node(literal: Pattern) -> nodes.Node:
    """A plain literal as a condition."""
    for _, variable in literal.variables():
        raise TextError(f"{variable.name!r} can't be a literal's argument", "quote a constant")
    claim = nodes.Claim(literal.predicate, tuple(map(nodes.Constant, literal.terms)))
    return claim if literal.positive else nodes.Not(claim)
