"""Checks a policy's text from end to end, and builds the `Policy`."""

from collections.abc import Callable, Iterator
from importlib import resources

from guard._errors import PolicyError, TextError, did_you_mean
from guard._globs import GlobError, LooseGlobs, StrictGlobs, name_matcher
from guard._limits import Limits
from guard.claims.index import ClaimIndex
from guard.claims.rules import Inference, Pattern, RuleSet, make_rule, read_pattern
from guard.conditions import nodes
from guard.constraints import constraint_kinds
from guard.policy.model import Agent, BoundConstraint, Condition, ConditionKind, Entry, Policy
from guard.policy.names import Namespace, resolve_aliases
from guard.policy.source import Source
from guard.policy.spec import ConditionSpec, DefaultSpec, PolicySpec
from worldstate_providers import Literal, Rule
from worldstate_providers.documents import Path

STARTER_NAME = "starter.yaml"

_CONDITION_KEYS: dict[str, ConditionKind] = {
    "preconditions": "precondition",
    "forbid_if": "forbid_if",
    "ask_if": "ask_if",
}


def starter_text() -> str:
    return resources.files(__package__).joinpath(STARTER_NAME).read_text("utf-8")


def load_policy(text: str, file: str, limits: Limits) -> Policy:
    source = Source(text, file, limits.policy_bytes)
    if not source.data:
        hint = "`guard init` writes one to start from"
        raise PolicyError([source.problem((), "the policy is empty", hint)])
    has_agents = not isinstance(source.data, dict) or "agents" in source.data
    spec = source.salvage(PolicySpec)
    scope_source, scope = source, spec
    if not has_agents:
        scope_source = Source(starter_text(), STARTER_NAME, Limits().policy_bytes)
        scope_source.problems = source.problems
        scope = scope_source.salvage(PolicySpec)

    names = Namespace(source, spec, scope.aliases)
    for name in scope.claims:
        names.know(name)
    for at, claim in enumerate(spec.world_state.claims):
        with source.reading(("world_state", "claims", at, "predicate")):
            names.know(claim.predicate)
            names.predicate(claim.predicate, len(claim.arguments))
    rules = RuleSet(_read_rules(source, spec, names))
    names.vocabulary.exact_places = rules.exact_places(names.vocabulary)
    names.check_defines()

    targets = spec.tool_aliases.values()
    aliases = {alias: tool for alias, tool in scope.tool_aliases.items() if alias not in targets}
    tool_aliases = resolve_aliases(source, "tool_aliases", aliases | spec.tool_aliases, str)
    agents = tuple(_EntryReader(scope_source, names).agents(scope, tool_aliases))
    default = None
    default_source, default_spec = (source, spec) if spec.default else (scope_source, scope)
    if default_spec.default and default_spec.default.model_fields_set:
        default = _EntryReader(default_source, names).entry(
            None, default_spec.default, ("default",)
        )
    source.finish()
    return Policy(
        source=source,
        text=text,
        label=spec.version,
        vocabulary=names.vocabulary,
        rules=rules,
        standing=ClaimIndex(spec.world_state.claims, names.vocabulary, "world_state"),
        world_version=spec.world_state.version,
        tool_aliases=tool_aliases,
        agents=agents,
        default=default,
    )


def _read_rules(source: Source, spec: PolicySpec, names: Namespace) -> Iterator[Inference]:
    def pattern(
        literal: str | Literal, path: Path, predicate: Callable[[str, int], str]
    ) -> Pattern | None:
        with source.reading(path):
            return read_pattern(literal, predicate)
        return None

    def concluded(name: str, arity: int) -> str:
        names.know(name)
        return names.predicate(name, arity)

    rules: list[tuple[Path, Rule]] = [(("rules", at), rule) for at, rule in enumerate(spec.rules)]
    rules += [(("world_state", "rules", at), r) for at, r in enumerate(spec.world_state.rules)]
    # Conclusions come first, because a premise may name what a later rule derives.
    heads = [pattern(rule.conclusion, (*path, "conclusion"), concluded) for path, rule in rules]
    for (path, rule), head in zip(rules, heads, strict=True):
        premises = [
            pattern(premise, (*path, "premises", at), names.checked_predicate)
            for at, premise in enumerate(rule.premises)
        ]
        if head and all(premises):
            with source.reading(path):
                yield make_rule(rule.rule_id, filter(None, premises), head, source.at(path))


class _EntryReader:
    def __init__(self, source: Source, names: Namespace) -> None:
        self._source, self._names = source, names

    def agents(self, spec: PolicySpec, tool_aliases: dict[str, str]) -> Iterator[Agent]:
        for at, agent in enumerate(spec.agents):
            entries = []
            for index, tool in enumerate(agent.tools):
                path = ("agents", at, "tools", index)
                entry = self.entry(tool_aliases.get(tool.name, tool.name), tool, path)
                if self._is_name(tool.name, (*path, "name")):
                    entries.append(entry)
            if self._is_name(agent.id, ("agents", at, "id")):
                yield Agent(agent.id, entries)

    def entry(self, name: str | None, spec: DefaultSpec, path: Path) -> Entry:
        conditions = [
            condition
            for key, kind in _CONDITION_KEYS.items()
            for at, each in enumerate(getattr(spec, key))
            if (condition := self._condition(kind, each, (*path, key, at)))
        ]
        return Entry(
            name=name,
            at=self._source.at(path),
            path=path,
            action=spec.action,
            globs=self._globs(spec, path),
            argument=spec.argument,
            conditions=tuple(conditions),
            constraints=tuple(self._constraints(spec, (*path, "constraints"))),
            redact=frozenset(spec.redact),
        )

    def _is_name(self, glob: str, path: Path) -> bool:
        try:
            if "[" in glob:
                name_matcher(glob)
        except GlobError as error:
            self._source.report(path, str(error))
            return False
        return True

    def _globs(self, spec: DefaultSpec, path: Path) -> dict[str, StrictGlobs | LooseGlobs]:
        globs: dict[str, StrictGlobs | LooseGlobs] = {}
        readings: list[tuple[str, str, type[StrictGlobs | LooseGlobs]]] = [
            ("deny", "deny", LooseGlobs),
            ("ask", "ask", StrictGlobs),
            ("ask_loosely", "ask", LooseGlobs),
            ("allow", "allow", StrictGlobs),
        ]
        for word, key, reading in readings:
            try:
                if (patterns := getattr(spec, key)) is not None:
                    globs[word] = reading(patterns)
                elif key in spec.model_fields_set:
                    self._source.report((*path, key), f"`{key}` has no glob", key=True)
            except GlobError as error:
                self._source.report((*path, key), str(error))
        return globs

    def _constraints(self, spec: DefaultSpec, path: Path) -> Iterator[BoundConstraint]:
        kinds = constraint_kinds()
        for kind, settings in spec.constraints.items():
            where = (*path, kind)
            if kind not in kinds:
                hint = did_you_mean(kind, kinds) or f"the kinds are {', '.join(kinds)}"
                self._source.report(where, f"unknown kind of constraint {kind!r}", hint, key=True)
            elif (constraint := self._source.validate(kinds[kind], settings, where)) is not None:
                yield BoundConstraint(kind, constraint, self._source.at(where))

    def _condition(self, kind: ConditionKind, spec: ConditionSpec, path: Path) -> Condition | None:
        names = self._names
        with self._source.reading((*path, "when")):
            if isinstance(spec.when, str):
                node = names.parse(spec.when)
            else:
                node = literal_node(read_pattern(spec.when, names.checked_predicate))
            if kind != "precondition":
                for claim in nodes.descendants(node):
                    if isinstance(claim, nodes.Claim):
                        names.require_known(claim.predicate, f" (a typo in `{kind}` never fires)")
            return Condition(kind, node, self._source.at(path), spec.id, spec.message, path)
        return None


def literal_node(literal: Pattern) -> nodes.Node:
    """A plain literal as a condition."""
    for _, variable in literal.variables():
        raise TextError(f"{variable.name!r} can't be a literal's argument", "quote a constant")
    claim = nodes.Claim(literal.predicate, tuple(map(nodes.Constant, literal.terms)))
    return claim if literal.positive else nodes.Not(claim)
