"""Where two policies may read different things from the same words, in the same world."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from guard.analysis import terms
from guard.analysis.names import Caller
from guard.claims.rules import Inference, Pattern, Variable
from guard.claims.spellings import is_near
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.parse import BUILT_IN
from guard.policy.model import Policy
from guard.policy.plan import Plan
from guard.policy.spec.sources import SourceSpec


@dataclass(frozen=True)
class Drift:
    predicates: frozenset[str] = frozenset()
    """Their declarations, aliases, routes, rules or standing claims differ."""
    histories: frozenset[str] = frozenset()
    """Tools whose calls are remembered under other names, or with other arguments redacted."""
    lacks_labels: tuple[frozenset[str], ...] = (frozenset(), frozenset())
    """For each policy, the labels that some call sets only under the other."""
    lacks_trust: tuple[bool, ...] = (False, False)
    renamed: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The old names of the budgets whose spends carry over to a new one."""
    secrets: bool = False
    """Whether some call's result has other fields marked as secret."""

    def may_miss(self, side: int, node: nodes.Provenance) -> bool:
        if node.test != "saw":
            return node.test == "trusted" and self.lacks_trust[side]
        label = terms.label_of(node)
        return label in self.lacks_labels[side] if label else bool(self.lacks_labels[side])

    def read_by(self, root: Node) -> Iterator[str]:
        """In words, each difference that the node reads."""
        for node in () if self == NO_DRIFT else nodes.descendants(root):
            match node:
                case nodes.Claim() if node.predicate in self.predicates:
                    yield f"what establishes {node.predicate}"
                case nodes.History() if node.tool in self.histories:
                    yield f"what is remembered of {node.tool}"
                case nodes.Provenance() if self.may_miss(0, node) or self.may_miss(1, node):
                    yield f"which results make {node} true"
                case nodes.Leaks() if self.secrets:
                    yield f"which results make {node} true"
                case _ if not terms.is_understood(node):
                    yield f"what {node} reads"


NO_DRIFT = Drift()


def drift_between(old: Policy, new: Policy, everyone: list[Caller], *, reads_files: bool) -> Drift:
    """Without `reads_files`, the new policy is to take the old one's place, among its files."""
    histories: set[str] = set()
    labels: tuple[set[str], set[str]] = set(), set()
    trust, secrets = [False, False], False
    for caller in everyone:
        tools = [policy.tool_aliases.get(caller.tool, caller.tool) for policy in (old, new)]
        plans = old.plan(caller.agent, tools[0]), new.plan(caller.agent, tools[1])
        # A call that only one policy allows is either reported, or no longer made.
        if not all(map(_may_run, plans)):
            continue
        if tools[0] != tools[1] or plans[0].redact != plans[1].redact:
            histories.update(tools)
        # What a session knows of the arguments that it has passed decides what can be trusted.
        if plans[0].redact != plans[1].redact:
            trust = [True, True]
        marked = [{path for entry in each.entries for path in entry.secret} for each in plans]
        secrets |= marked[0] != marked[1]
        for side in (0, 1):
            labels[side].update(plans[1 - side].labels - plans[side].labels)
            trust[side] |= bool({*plans[1 - side].trusted} - {*plans[side].trusted})
    # Whatever holds a secret is redacted, in any call.
    if secrets:
        histories, trust = {*histories, *old.remembered, *new.remembered}, [True, True]
    lacking = tuple(map(frozenset, labels))
    predicates = _changed_predicates(old, new, reads_files)
    gone = old.budgets.keys() - new.budgets.keys()
    added = {name: each for name, each in new.budgets.items() if name not in old.budgets}
    renamed = {name: each.was for name, each in added.items() if each.was and each.was in gone}
    return Drift(predicates, frozenset(histories), lacking, tuple(trust), renamed, secrets)


def _may_run(plan: Plan) -> bool:
    return plan.is_observed or any(each.can_grant or plan.observes(each) for each in plan.entries)


def read_by_seals(old: Policy, new: Policy, drift: Drift) -> Iterator[str]:
    """A seal has conditions of its own, which may read whatever the policy defines or remembers."""
    if not (old.spec.seal_keys and new.spec.seal_keys):
        return
    before, after = (
        {name.partition("(")[0]: (name, text) for name, text in each.spec.define.items()}
        for each in (old, new)
    )
    yield from (
        f"a seal's use of {name}" for name in after if before.get(name, after[name]) != after[name]
    )
    yield from ["what a seal's conditions read"] * (drift != NO_DRIFT)


def _changed_predicates(old: Policy, new: Policy, reads_files: bool) -> frozenset[str]:
    before, after = _bases(old), _bases(new)
    changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
    read = {*old.vocabulary.arities, *new.vocabulary.arities}
    worlds = [policy.spec.world_state for policy in (old, new)]
    # A claim that shadows a function is spelled just like it.
    changed |= BUILT_IN & ({*old.vocabulary.arities} ^ {*new.vocabulary.arities})
    # A claim under a name that is nearly another's casts doubt on that, until the name is known.
    learnt = new.vocabulary.spellings.keys() - old.vocabulary.spellings.keys()
    for name in {*old.vocabulary.arities} & {*new.vocabulary.arities} if learnt else ():
        if any(is_near(each, known) for each in learnt for known in new.vocabulary.names(name)):
            changed.add(name)
    for name, route in new.spec.evidence_routes.items():
        if reads_files and _is_another_file(route, ("evidence_routes", name), old, new):
            changed.add(new.vocabulary.predicate(name))
    if any(isinstance(each, SourceSpec) for each in worlds):
        # A world from outside may bring rules of its own, which link any two predicates.
        is_another = reads_files and _is_another_file(worlds[1], ("world_state",), old, new)
        changed |= read if changed or is_another or worlds[0] != worlds[1] else set()
    return frozenset(
        name for name in read if changed & (old.rules.beneath(name) | new.rules.beneath(name))
    )


def _is_another_file(source: object, place: tuple[str, ...], old: Policy, new: Policy) -> bool:
    """One relative path names two files if the policies are in two folders."""
    names = source.data_files if isinstance(source, SourceSpec) else ()
    pairs = ([each.source.folder(place) / name for each in (old, new)] for name in names)
    try:
        return any(was != now and not filecmp.cmp(was, now, shallow=False) for was, now in pairs)
    except OSError:
        return True


def _bases(policy: Policy) -> dict[str, set[Any]]:
    """For each predicate, all that the policy says about when it holds."""
    vocabulary = policy.vocabulary
    bases: dict[str, set[Any]] = defaultdict(set)
    for alias, name in vocabulary.aliases.items():
        bases[name].add(("alias", alias))
        bases[alias].add(("alias of", name))
    for name in vocabulary.restricted:
        bases[name].add(vocabulary.declarations[name])
    for name in policy.confined:
        bases[name].add("confined")
    for name in vocabulary.signed:
        bases[name].add(("audience", vocabulary.audience))
    for trait in ("case_sensitive", "case_blind", "routed"):
        for name in getattr(vocabulary, trait):
            bases[name].add(trait)
    for name, route in policy.spec.evidence_routes.items():
        bases[vocabulary.predicate(name)].add(route.model_dump_json())
    for rule in policy.rules.rules:
        bases[rule.conclusion.predicate].add(_form_of(rule))
    for (name, _), claims in policy.standing.by_atom.items():
        bases[name].update(map(repr, claims))
    return bases


def _form_of(rule: Inference) -> tuple[str, frozenset[str]]:
    """Without the order of its premises, or the names of its variables."""
    names: dict[Variable, Variable] = defaultdict(lambda: Variable(f"V{len(names)}"))

    def renamed(pattern: Pattern) -> str:
        terms = (names[each] if isinstance(each, Variable) else each for each in pattern.terms)
        return str(pattern._replace(terms=tuple(terms)))

    premises = sorted(rule.premises, key=lambda each: (each.predicate, each.positive))
    return renamed(rule.conclusion), frozenset(map(renamed, premises))
