"""Checks a policy's text from end to end, and builds the `Policy`."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from importlib import resources

from guard.claims.index import ClaimIndex
from guard.claims.rules import Inference, Pattern, RuleSet, make_rule, read_pattern
from guard.common.errors import PolicyError
from guard.common.keys import check_public_key
from guard.common.limits import Limits
from guard.policy.budget_reader import read_budget
from guard.policy.entries import EntryReader
from guard.policy.entry import Agent
from guard.policy.files import Files
from guard.policy.includes import Part, read_parts
from guard.policy.joining import Joined
from guard.policy.model import EDITION, Policy
from guard.policy.names import Namespace, resolve_aliases
from guard.policy.seals import read_seal_scope
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from guard.policy.spiffe_ids import check_bindings
from worldstate_providers import Literal, Rule, WorldState
from worldstate_providers.documents import Path

STARTER_NAME = "starter.yaml"


def starter_text() -> str:
    return resources.files(__package__).joinpath(STARTER_NAME).read_text("utf-8")


def load_policy(
    text: str | Files,
    file: str,
    limits: Limits,
    *,
    provided: Collection[str] = (),
    starter: str | None = None,
    is_replay: bool = False,
    edition: int = EDITION,
) -> Policy:
    """`file` names a bare text, and `provided` are the predicates of the host's providers.

    A replay gives its own `starter`.
    """
    files = Files.of_text(text, file) if isinstance(text, str) else text
    source, spec, parts = _read(files, limits.policy_bytes)
    has_agents = "agents" in spec.model_fields_set
    scope_source, scope = source, spec
    if not has_agents:
        starter = starter or starter_text()
        scope_source = Source(starter, STARTER_NAME, Limits().policy_bytes)
        scope_source.problems = source.problems
        scope = scope_source.salvage(PolicySpec)

    confining = None
    if not all(part.grants for part in parts):
        from guard.policy.narrowing import ConfinedNames

        assert isinstance(source, Joined)
        confining = ConfinedNames(source, spec, scope.aliases, edition)
    names = confining or Namespace(source, spec, scope.aliases, edition)
    names.is_replay = is_replay
    for name in scope.claims:
        names.know(name)
    for name in (*spec.evidence_routes, *provided):
        names.know(name)
        names.vocabulary.routed.add(names.vocabulary.predicate(name))
    inline = spec.world_state if isinstance(spec.world_state, WorldState) else WorldState()
    for at, claim in enumerate(inline.all_claims()):
        with source.reading(("world_state", "claims", at, "predicate")):
            names.know(claim.predicate)
            names.predicate(claim.predicate, len(claim.arguments))
    placed = dict(_read_rules(source, spec, inline, names))
    rules = RuleSet(placed.values())
    names.vocabulary.exact_places = rules.exact_places(names.vocabulary)
    for path, rule in placed.items():
        with source.reading(path):
            rule.check_unsigned(names.vocabulary)
            rules.check_spellings(rule, names.vocabulary)

    targets = spec.tool_aliases.values()
    aliases = {alias: tool for alias, tool in scope.tool_aliases.items() if alias not in targets}
    tool_aliases = resolve_aliases(source, "tool_aliases", aliases | spec.tool_aliases, str)
    written = spec.agents if has_agents else (*scope.agents, *spec.agents)
    entries = [tool for agent in written for tool in agent.tools]
    names.tool_aliases = tool_aliases
    names.tools = {tool_aliases.get(tool.name, tool.name) for tool in entries}
    defaults = [each for each in (spec.default or scope.default,) if each and each.model_fields_set]
    names.tools |= {"*"} if defaults else set()
    names.labels = {
        name.casefold() for each in (*entries, *defaults) for name in each.returns.labels
    }
    names.has_secrets = any(each.returns.secret for each in (*entries, *defaults))
    names.check_defines()
    budgets = {name: read_budget(source, name, each, names) for name, each in spec.budgets.items()}
    for at, key in enumerate(spec.seal_keys):
        with source.reading(("seal_keys", at)):
            check_public_key(key)
    agents = [] if has_agents else [*EntryReader(scope_source, names).agents(scope, tool_aliases)]
    agents += _read_agents(source, spec, parts, names)
    default = None
    default_source, default_spec = (source, spec) if spec.default else (scope_source, scope)
    if default_spec.default and default_spec.default.model_fields_set:
        mode = next((_own_mode(each, spec) for each in parts if each.spec.default), None)
        reader = EntryReader(default_source, names)
        default = reader.entry(None, default_spec.default, ("default",), mode)
    policy = Policy(
        source=source,
        files=source.reached(files) if isinstance(source, Joined) else files.alone(),
        edition=edition,
        label=spec.version,
        vocabulary=names.vocabulary,
        rules=rules,
        standing=ClaimIndex(inline.all_claims(), names.vocabulary, "world_state"),
        world_version=inline.version,
        tool_aliases=tool_aliases,
        agents=tuple(agents),
        default=default,
        budgets=budgets,
        spec=spec,
        programs=names.programs,
        starter=None if has_agents else starter,
        provided=tuple(sorted(provided)),
        remembered=frozenset(names.remembered),
        read_seal=lru_cache(maxsize=256)(partial(read_seal_scope, names)),
        confined=confining.confined if confining else frozenset(),
        confined_tools=confining.confined_tools if confining else frozenset(),
        follows_links=not names.is_replay,
    )
    if confining:
        confining.check_whole(policy)
    source.finish()
    return policy


def _read(files: Files, max_bytes: int) -> tuple[Source, PolicySpec, list[Part]]:
    files.require_read()
    source = Source(files.text, files.path(files.root), max_bytes)
    source.name = files.root
    if not source.data:
        hint = "`guard init` writes one to start from"
        raise PolicyError([source.problem((), "the policy is empty", hint)])
    parts = read_parts(files, source, max_bytes)
    if len(parts) == 1:
        return source, parts[0].spec, parts
    joined = Joined(files, parts)
    return joined, joined.spec(), parts


def _own_mode(part: Part, spec: PolicySpec) -> str | None:
    """A file's mode, where it is not just the whole policy's."""
    return None if part.spec.mode == spec.mode else part.spec.mode


def _read_agents(
    source: Source, spec: PolicySpec, parts: list[Part], names: Namespace
) -> Iterator[Agent]:
    """Each file has a reader of its own, since a text may mean something in one and not another."""
    check_bindings(spec.agents, source)
    own = range(0)
    for part in parts:
        own = range(own.stop, own.stop + len(part.spec.agents))
        reader = EntryReader(source, names, grants=part.grants)
        yield from reader.agents(spec, dict(names.tool_aliases), _own_mode(part, spec), own)


def _read_rules(
    source: Source, spec: PolicySpec, inline: WorldState, names: Namespace
) -> Iterator[tuple[Path, Inference]]:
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
    rules += [(("world_state", "rules", at), r) for at, r in enumerate(inline.rules)]
    # Conclusions come first, because a premise may name what a later rule derives.
    heads = [pattern(rule.conclusion, (*path, "conclusion"), concluded) for path, rule in rules]
    for (path, rule), head in zip(rules, heads, strict=True):
        premises = [
            pattern(premise, (*path, "premises", at), names.checked_predicate)
            for at, premise in enumerate(rule.premises)
        ]
        if head and all(premises):
            with source.reading(path):
                yield path, make_rule(rule.rule_id, filter(None, premises), head, source.at(path))
