"""Takes the redacted arguments out of a case, leaving the measurements that were made of them.

The case that remains is the one that is shown, hashed, recorded and replayed, so there is no
later step at which a secret must be remembered and hidden.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from msgspec import structs

from guard.claims.rules import Inference, RuleSet, Variable
from guard.claims.signatures import said_in
from guard.claims.vocabulary import as_text
from guard.claims.world import World
from guard.common.errors import GuardError
from guard.conditions import nodes
from guard.engine.case import Case, Fault
from guard.engine.encode.scope import matching_globs, read_by_globs
from guard.engine.encode.table import Check, FactTable
from guard.engine.evaluation import Evaluation, evaluate
from guard.engine.explain.explainer import Explainer
from guard.engine.reads import grounds_read
from guard.policy.entry import Condition
from guard.policy.plan import record_key
from guard.redaction.arguments import Split, is_harmless, split, without
from guard.redaction.withheld import MASK, Withheld, touches
from worldstate_providers.accents import folded
from worldstate_providers.signed import Signed, SignedClaim

_SHORTEST_SEARCHED = 4
_MASK = nodes.Constant(MASK)
_WITHHELD = "the details are withheld, because an argument is redacted"


def split_call(case: Case) -> Split:
    """The arguments of a case that still has its secrets."""
    if (call := case.call) is None:
        return Split({}, {}, [])
    named = split(call.arguments, case.policy.plan(call.agent_id, call.tool).redact)
    return without(named, case.carriers) if case.carriers else named


def redact(evaluation: Evaluation) -> Evaluation:
    case, table, call = evaluation.case, evaluation.table, evaluation.case.call
    if call is None:
        return evaluation
    if table.plan and not case.carriers and is_harmless(call.arguments, table.plan.redact):
        return evaluation
    arguments, withheld, values = split_call(case)
    if not withheld:
        return evaluation
    secrets = Secrets(values)
    recorded: dict[str, Any] = {**table.linked, **case.recorded}

    for number, entry in enumerate(table.entries):
        if entry.globs and read_by_globs(entry, withheld):
            recorded[record_key(number, "globs")] = matching_globs(entry, call.arguments)
    for check in table.checks:
        # Every verdict is kept: with an argument gone, a constraint might pick another to read.
        recorded[check.key] = _verdict(check, call.arguments, arguments, withheld)

    # A claim may be about a part of a secret, which no search for the whole would find.
    exposed = {
        predicate
        for _, condition, *_ in table.conditions.values()
        if reads_argument(condition.node, withheld)
        for node in nodes.descendants(condition.node)
        if isinstance(node, nodes.Claim) and _may_hold_secret(node, withheld)
        for predicate in case.world.rules.beneath(node.predicate)
    }
    read = grounds_read(evaluation)

    @cache
    def leaks(signed: Signed) -> bool:
        """A token is logged whole, with the claims that weren't read."""
        names = (case.world.vocabulary.predicate(each.predicate) for each in signed.claims)
        return secrets.among(said_in(signed)) or not exposed.isdisjoint(names)

    tainted = {
        ground.atom
        for ground in read
        if ground.atom[0] in exposed
        or secrets.among([*ground.arguments])
        or any(
            secrets.among([claim.value, claim.source])
            or (type(claim) is SignedClaim and leaks(claim.signed))
            for _, claim in case.world.claims(ground.atom)
        )
    }
    world, concluded = _without_secret_rules(case.world, secrets)
    predicates = {predicate for predicate, _ in tainted} | concluded
    masked = {each: _masked(each, secrets) for each in call.conditions}
    recalls_secret = secrets.among(case.lookups.answers)

    def is_tainted(node: nodes.Node) -> bool:
        if isinstance(node, nodes.Claim):
            return not predicates.isdisjoint(case.world.rules.beneath(node.predicate))
        return recalls_secret and isinstance(node, nodes.REMEMBERING)

    for number, (key, condition, *_) in table.conditions.items():
        root = condition.node
        if reads_argument(root, withheld) or any(map(is_tainted, nodes.descendants(root))):
            outcome = recorded[key] = _outcome(evaluation, number)
            if outcome["missing"] and masked.get(condition, condition) is not condition:
                outcome["missing"] = [str(masked[condition].node)]

    # A second search could take another path, and meet a claim that nothing here has looked at.
    in_view = {
        predicate
        for key, condition, *_ in table.conditions.values()
        if table.reaches and key not in recorded
        for node in nodes.descendants(condition.node)
        if isinstance(node, nodes.Claim) and node.predicate in case.world.rules.derived
        for predicate in case.world.rules.beneath(node.predicate)
    }
    contested = (table.grounds[fact[1]] for fact in table.facts if fact[0] == "own")
    in_view.update(*(case.world.rules.beneath(ground.atom[0]) for ground in contested))

    def hidden(fault: Fault) -> Fault:
        return fault._replace(message=_WITHHELD) if secrets.among(fault.message) else fault

    layers = [layer.without(tainted) if layer.is_hosts else layer for layer in case.world.layers]
    kept_rules = set(map(id, world.added_rules))
    cleaned = structs.replace(
        case,
        call=call._replace(arguments=arguments, conditions=tuple(masked.values())),
        world=structs.replace(world, layers=layers),
        own_rules=tuple(rule for rule in case.own_rules if id(rule) in kept_rules),
        faults=tuple(map(hidden, table.faults)),
        recorded=recorded,
        withheld=withheld,
        carriers=None,
        lookups=case.lookups.again(),
        looked_up=[each for each in read if each.atom[0] in in_view and each.atom not in tainted],
    )
    result = evaluate(cleaned, evaluation.solver)
    reasons = _reasons(evaluation)
    if "conflict" in reasons and _reasons(result) != reasons:
        conflict = Fault("conflict", _WITHHELD, is_observed=reasons[0] != "conflict")
        faults = (*cleaned.faults, conflict)
        result = evaluate(structs.replace(cleaned, faults=faults), evaluation.solver)
    if _reasons(result) != reasons:
        raise GuardError("redacting the arguments changed the decision")
    return result


def _reasons(evaluation: Evaluation) -> list[str]:
    return [each.reason for each in (evaluation, evaluation.observed) if each]


def reads_hidden(table: FactTable, withheld: Withheld, but_for: Container[str] = ()) -> bool:
    """Whether the answer could be another if the call had what is withheld too.

    `but_for` has the keys of measurements that are known already.
    """
    entries = (e for at, e in enumerate(table.entries) if record_key(at, "globs") not in but_for)
    conditions = (each.condition for each in table.conditions.values() if each.key not in but_for)
    return (
        any(each.key not in but_for for each in table.checks)
        or any(entry.globs and read_by_globs(entry, withheld) for entry in entries)
        or any(reads_argument(each.node, withheld) for each in conditions)
    )


def observed_keys(table: FactTable) -> set[str]:
    """Of the measurements that can stop no call."""
    keys = {each.key for each in table.conditions.values() if each.is_observed}
    for number, entry in enumerate(table.entries):
        if table.plan and table.plan.observes(entry):
            keys.add(record_key(number, "globs"))
            keys.update(
                record_key(number, "constraints", at) for at in range(len(entry.constraints))
            )
    return keys


def _masked(condition: Condition, secrets: "Secrets") -> Condition:
    """A request's own literal may spell a secret out."""
    claim = condition.node.operand if isinstance(condition.node, nodes.Not) else condition.node
    assert isinstance(claim, nodes.Claim)
    arguments = tuple(
        _MASK if isinstance(each, nodes.Constant) and secrets.among(each.value) else each
        for each in claim.arguments
    )
    if not any(each is _MASK for each in arguments):
        return condition
    node = nodes.Claim(claim.predicate, arguments)
    return replace(condition, node=node if claim is condition.node else nodes.Not(node))


def _without_secret_rules(world: World, secrets: "Secrets") -> tuple[World, set[str]]:
    """Drops a request's or provider's rules that name a secret, and says what they concluded."""
    first = len(world.rules.rules) - len(world.added_rules)
    added = dict(zip(world.rules.rules[first:], world.added_rules, strict=True))
    dropped = {rule for rule in added if secrets.among([rule.name, *_constants(rule)])}
    if not dropped:
        return world, set()
    rules = RuleSet(rule for rule in world.rules.rules if rule not in dropped)
    given = tuple(each for rule, each in added.items() if rule not in dropped)
    concluded = {rule.conclusion.predicate for rule in dropped}
    return structs.replace(world, rules=rules, added_rules=given), concluded


def _constants(rule: Inference) -> Iterator[Any]:
    for pattern in (*rule.premises, rule.conclusion):
        yield from (term for term in pattern.terms if not isinstance(term, Variable))


def _outcome(evaluation: Evaluation, condition: int) -> dict[str, Any]:
    if evaluation.table.conditions[condition].is_observed:
        evaluation = evaluation.observed or evaluation
    model = evaluation.model
    truth = next((truth for each, truth in model.get("stands", ()) if each == condition), None)
    codes = [code for code, about in model.get("finding", ()) if about == ("condition", condition)]
    lacking = Explainer(evaluation).lacking.get(condition, {}).values()
    missing = {
        f"{'not ' * read.node.negated}{read.node}": None for reads in lacking for read in reads
    }
    if truth:
        return {"truth": truth == "true", "codes": [], "missing": []}
    # Only a conflict leaves a condition unknown with no finding of its own.
    return {"truth": None, "codes": codes or ["conflict"], "missing": list(missing)}


def _verdict(
    check: Check, real: dict[str, Any], shown: dict[str, Any], withheld: Withheld
) -> list[list[str]] | None:
    """A message is kept if the constraint says just the same without the secrets."""
    constraint, safe = check.bound.constraint.without_links, set(check.violations or ())
    if safe and not withheld.keys().isdisjoint(constraint.reads(real)):
        safe = set(constraint.violations(shown)) if constraint.replayable else set()
    if check.violations is None:
        return None
    return [[each.rule, each.message if each in safe else _WITHHELD] for each in check.violations]


def reads_argument(root: nodes.Node, withheld: Withheld) -> bool:
    """Any use of `args` counts, unless it plainly picks something else."""
    for node in nodes.descendants(root):
        # History is looked up by the names that the call itself has.
        if isinstance(node, nodes.History) and any(touches(withheld, [n]) for n in node.names):
            return True
        inner = _picked(node)
        for child in node.children():
            is_whole_pick = inner is None or child is not inner[0]
            if is_whole_pick and (keys := _keys(child)) is not None and touches(withheld, keys):
                return True
    return (keys := _keys(root)) is not None and touches(withheld, keys)


def _picked(node: nodes.Node) -> tuple[nodes.Node, str] | None:
    """The object and the key, if the node takes a named field."""
    match node:
        case (
            nodes.Access(target=target, key=nodes.Constant(value=str(key)))
            | nodes.Method(name="get", arguments=(target, nodes.Constant(value=str(key)), *_))
        ) if node.children().count(target) == 1:
            return target, key
    return None


def _keys(node: nodes.Node) -> list[str] | None:
    """For `args.a.b`, its two keys. None for what is not a place in the arguments."""
    keys: list[str] = []
    while picked := _picked(node):
        node = picked[0]
        keys.insert(0, picked[1])
    return keys if isinstance(node, nodes.CallPart) and node.name == "args" else None


def _may_hold_secret(claim: nodes.Claim, withheld: Withheld) -> bool:
    in_loop = any(isinstance(node, nodes.Variable) for node in nodes.descendants(claim))
    return in_loop or reads_argument(claim, withheld)


class Secrets:
    """Says whether a value holds one of a call's secrets."""

    def __init__(self, values: list[Any]) -> None:
        self._texts = set(_texts(values))
        self._long = [text for text in self._texts if len(text) >= _SHORTEST_SEARCHED]

    def among(self, value: Any) -> bool:
        texts = set(_texts(value, with_keys=True))
        if not self._texts.isdisjoint(texts):
            return True
        # Past a hundred secrets, searching costs more than withholding a little too much.
        joined = "\0".join(texts)
        return len(self._long) > 100 or any(secret in joined for secret in self._long)


def _texts(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (folded(key) for key in value if with_keys)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, with_keys=with_keys)
    elif value is not None:
        yield folded(as_text(value))
