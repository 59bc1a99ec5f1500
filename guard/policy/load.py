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
from guard.policy.model import EDITION, Policy
from guard.policy.names import Namespace, resolve_aliases
from guard.policy.seals import read_seal_scope
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from worldstate_providers import Literal, Rule, WorldState
from worldstate_providers.documents import Path

STARTER_NAME = "starter.yaml"


def starter_text() -> str:
    return resources.files(__package__).joinpath(STARTER_NAME).read_text("utf-8")


def load_policy(
    text: str,
    file: str,
    limits: Limits,
    *,
    provided: Collection[str] = (),
    starter: str | None = None,
    is_replay: bool = False,
    edition: int = EDITION,
) -> Policy:
    """`provided` are the predicates of the host's providers. A replay gives its own `starter`."""
    source = Source(text, file, limits.policy_bytes)
    if not source.data:
        hint = "`guard init` writes one to start from"
        raise PolicyError([source.problem((), "the policy is empty", hint)])
    has_agents = not isinstance(source.data, dict) or "agents" in source.data
    spec = source.salvage(PolicySpec)
    scope_source, scope = source, spec
    if not has_agents:
        starter = starter or starter_text()
        scope_source = Source(starter, STARTER_NAME, Limits().policy_bytes)
        scope_source.problems = source.problems
        scope = scope_source.salvage(PolicySpec)

    names = Namespace(source, spec, scope.aliases, edition)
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
    entries = [tool for agent in scope.agents for tool in agent.tools]
    names.tool_aliases = tool_aliases
    names.tools = {tool_aliases.get(tool.name, tool.name) for tool in entries}
    defaults = [each for each in (spec.default or scope.default,) if each and each.model_fields_set]
    names.tools |= {"*"} if defaults else set()
    names.labels = {
        name.casefold() for each in (*entries, *defaults) for name in each.returns.labels
    }
    names.check_defines()
    budgets = {name: read_budget(source, name, each, names) for name, each in spec.budgets.items()}
    for at, key in enumerate(spec.seal_keys):
        with source.reading(("seal_keys", at)):
            check_public_key(key)
    agents = tuple(EntryReader(scope_source, names).agents(scope, tool_aliases))
    default = None
    default_source, default_spec = (source, spec) if spec.default else (scope_source, scope)
    if default_spec.default and default_spec.default.model_fields_set:
        default = EntryReader(default_source, names).entry(None, default_spec.default, ("default",))
    source.finish()
    return Policy(
        source=source,
        text=text,
        edition=edition,
        label=spec.version,
        vocabulary=names.vocabulary,
        rules=rules,
        standing=ClaimIndex(inline.all_claims(), names.vocabulary, "world_state"),
        world_version=inline.version,
        tool_aliases=tool_aliases,
        agents=agents,
        default=default,
        budgets=budgets,
        spec=spec,
        starter=None if has_agents else starter,
        provided=tuple(sorted(provided)),
        remembered=frozenset(names.remembered),
        read_seal=lru_cache(maxsize=256)(partial(read_seal_scope, names)),
        follows_links=not names.is_replay,
    )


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
