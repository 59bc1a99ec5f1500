"""Writes down the yes/no claims of an open call, and the rules that lead to them."""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime

from guard.analysis import terms
from guard.analysis.unknowns import Unknowns
from guard.claims.rules import Inference, Variable
from guard.claims.world import World
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.policy.model import Policy

_DEEPEST_RULE = 3
_SIGN = {True: "positive", False: "negative"}


class Atoms:
    """The host may assert any atom, so an instance that is left out hides no outcome."""

    def __init__(
        self,
        policy: Policy,
        unknowns: Unknowns,
        facts: list[Fact],
        context: Callable[[Node], Hashable],
    ) -> None:
        self._policy, self._unknowns, self._facts, self._context = policy, unknowns, facts, context
        self._derived: set[int] = set()
        self._instances = 0

    def enter(self, node: nodes.Claim, depth: int = 0) -> int:
        unknowns, policy = self._unknowns, self._policy
        atom = unknowns.thing(("claim", str(node), self._context(node)), node)
        unknowns.note("atom", atom)
        if node.predicate in policy.vocabulary.routed:
            unknowns.note("routed", atom)
        is_fixed = all(map(_is_scalar, node.arguments))
        is_derived = node.predicate in policy.rules.derived
        # Not every instance of a rule is written, so a derived claim may be in doubt by itself.
        if not is_fixed or (is_derived and _has_negative_premise(policy)):
            unknowns.note("operand", atom)
        if is_fixed and (sign := _standing_sign(policy, node)):
            unknowns.note("standing", atom, sign)
        # An argument that rests on an absent claim may be another value in the premises.
        is_plain = not terms.tests_absence(node)
        if is_derived and is_plain and depth < _DEEPEST_RULE and atom not in self._derived:
            self._derived.add(atom)
            for positive in (True, False):
                for rule in policy.rules.concluding(node.predicate, positive):
                    self._enter_instance(rule, node, atom, depth)
        return atom

    def _enter_instance(self, rule: Inference, head: nodes.Claim, atom: int, depth: int) -> None:
        if (premises := premises_for(rule, head, depth)) is None:
            return
        number, self._instances = self._instances, self._instances + 1
        self._facts.append(("instance", number, atom, _SIGN[rule.conclusion.positive]))
        self._facts.append(("premises", number, len(premises)))
        for at, (premise, positive) in enumerate(premises):
            below = self.enter(premise, depth + 1)
            self._facts.append(("premise", number, at, below, _SIGN[positive]))


def premises_for(
    rule: Inference, head: nodes.Claim, depth: int
) -> list[tuple[nodes.Claim, bool]] | None:
    """One way for the rule to conclude `head`, if it is sure to fit."""
    bound: dict[Variable, Node] = {}
    for term, argument in zip(rule.conclusion.terms, head.arguments, strict=True):
        is_variable = isinstance(term, Variable)
        wanted = bound.setdefault(term, argument) if is_variable else nodes.Constant(term)  # type: ignore[arg-type]
        if str(wanted) != str(argument):
            return None

    # Not by its name, so that renaming a variable changes nothing.
    for premise in sorted(rule.premises, key=lambda each: (each.predicate, each.positive)):
        for _, variable in premise.variables():
            bound.setdefault(variable, nodes.Constant(f"other-{depth + 1}-{len(bound)}"))

    def filled(term: object) -> Node:
        return bound[term] if isinstance(term, Variable) else nodes.Constant(term)

    return [
        (nodes.Claim(each.predicate, tuple(map(filled, each.terms))), each.positive)
        for each in rule.premises
    ]


def _is_scalar(node: Node) -> bool:
    return isinstance(node, nodes.Constant) and node.value is not None


def _has_negative_premise(policy: Policy) -> bool:
    return any(not each.positive for rule in policy.rules.rules for each in rule.premises)


def _standing_sign(policy: Policy, node: nodes.Claim) -> str | None:
    """What the policy's own claims say, if they say it at the start of time and at its end."""
    atom = policy.vocabulary.atom(node.predicate, list(map(terms.constant, node.arguments)))
    first, last = (
        World(policy.vocabulary, policy.rules, [policy.standing], moment).support(atom).signs
        for moment in (datetime(2, 1, 1, tzinfo=UTC), datetime(9998, 1, 1, tzinfo=UTC))
    )
    return first[0] if first == last and len(first) == 1 else None
