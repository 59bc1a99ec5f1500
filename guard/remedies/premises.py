"""Trades a derived claim for the premises of a rule, which are what a host can go and verify."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

from guard.claims.rules import Pattern, Variable
from guard.claims.vocabulary import Atom, Ground
from guard.claims.world import World
from guard.remedies.offers import Offers
from guard.remedies.steps import Evidence
from worldstate_providers.claims import Scalar

_MOST_WAYS = 3
_MOST_RULES_TRIED = 200


def spelled_out(evidence: Sequence[Evidence], offers: Offers) -> list[tuple[Evidence, ...]]:
    """A few ways to establish all of the claims, shortest first."""
    tracer = _Tracer(offers.evaluation.case.world)
    return _joined(
        [tracer.ways(step, ()) if offers.may_show(step.ground) else [(step,)] for step in evidence]
    )


class _Tracer:
    def __init__(self, world: World) -> None:
        self._world, self._tries_left = world, _MOST_RULES_TRIED

    def ways(self, step: Evidence, above: tuple[Atom, ...]) -> list[tuple[Evidence, ...]]:
        if signs := self._world.support(step.atom).signs:
            return [()] if signs == ("positive" if step.positive else "negative",) else []
        if step.atom in above:
            return []
        bodies = list(self._bodies(step))
        self._tries_left -= len(bodies)
        if not bodies or step.supposes or self._tries_left < 0:
            return [(step,)]
        found: list[tuple[Evidence, ...]] = []
        for premises in filter(None, bodies):
            found += _joined([self.ways(each, (*above, step.atom)) for each in premises])
        if not found and None in bodies:
            return [(step,)]
        return sorted(found, key=len)[:_MOST_WAYS]

    def _bodies(self, step: Evidence) -> Iterator[list[Evidence] | None]:
        """Each rule's premises, or None if they have a variable that the claim leaves open."""
        for rule in self._world.rules.concluding(step.atom[0], step.positive):
            if len(rule.conclusion.terms) != len(step.ground.arguments):
                continue
            bound = {each: step.ground.arguments[at] for at, each in rule.conclusion.variables()}
            if self._filled(rule.conclusion, bound).atom != step.atom:
                continue
            if all(each in bound for premise in rule.premises for _, each in premise.variables()):
                yield [self._filled(premise, bound) for premise in rule.premises]
            else:
                yield None

    def _filled(self, pattern: Pattern, bound: Mapping[Variable, Scalar]) -> Evidence:
        vocabulary = self._world.vocabulary
        terms = [bound[each] if isinstance(each, Variable) else each for each in pattern.terms]
        ground = Ground(vocabulary.atom(pattern.predicate, terms), terms)
        literal = vocabulary.write(ground, pattern.positive)
        return Evidence(ground.atom, pattern.positive, ground, literal)


def _joined(parts: Sequence[list[tuple[Evidence, ...]]]) -> list[tuple[Evidence, ...]]:
    """One way for each part."""
    ways = (tuple(dict.fromkeys(chain(*each))) for each in product(*parts))
    return sorted(islice(ways, _MOST_WAYS**2), key=len)[:_MOST_WAYS]
