"""Which spelling of a claim a condition gets: a grant needs its own, and a prohibition finds any.

Atoms ignore case, so that two spellings of one claim can conflict. These checks lie on top of that,
and only ever withhold a claim or find one that stops the call.
"""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import product

from msgspec import structs

from guard.claims.rules import Variable
from guard.claims.usual import AnyClaim
from guard.claims.vocabulary import Ground, as_text, spelled_alike
from guard.claims.walk import Reach, RespellingWalk, Verbatim, VerbatimWalk, Walk
from guard.claims.world import World
from guard.common.wording import spell
from worldstate_providers.accents import folded
from worldstate_providers.claims import Scalar
from worldstate_providers.spelling import plain_text

_WORD = re.compile(r"[^\W_]+")
_NEARLY = 0.8


class Spellings:
    def __init__(self, world: World, spend: Callable[[int], None]) -> None:
        self._world, self._spend = world, spend

    def misspelt(self, root: Ground, places: Sequence[int], reach: Reach | None) -> set[str]:
        """Of `positive`, `negative` and `value`, what holds only in another case at `places`."""
        world, given = self._world, root.arguments
        if root.atom[0] in world.vocabulary.case_blind:
            return set()

        def is_verbatim(claim: AnyClaim) -> bool:
            return all(spelled_alike(claim.arguments[at], given[at]) for at in places)

        if reach is None or not reach.instances:
            if all(is_verbatim(claim) for _, claim in world.claims(root.atom)):
                return set()
        elif not self._has_other_case([given[at] for at in places], root, reach):
            return set()
        support, verbatim = world.support(root.atom), world.support(root.atom, is_verbatim)
        found = {"value"} if support.values and not verbatim.values else set()
        asked = [Verbatim(as_text(each)) if at in places else each for at, each in enumerate(given)]
        for sign, positive in (("positive", True), ("negative", False)):
            if self.holds(root, positive):
                walk = VerbatimWalk(world, self._spend, doubts=False)
                answers = walk.answers(root.atom[0], positive, asked)
                if not any(
                    all(spelled_alike(each[at], given[at]) for at in places) for each in answers
                ):
                    found.add(sign)
        return found

    def respelt(self, root: Ground) -> Ground | None:
        """Another spelling in which the claim might hold, if it doesn't in this one.

        It is the root itself if only a mixture of spellings would derive it.
        """
        world, predicate = self._world, root.atom[0]
        vocabulary = world.vocabulary
        odd = [
            index
            for name in world.rules.beneath(predicate)
            for layer in world.layers
            if (index := layer.plainly(name, vocabulary))
        ]
        if not odd and vocabulary.plainly.atom(*root.atom) == root.atom:
            return None
        if self.holds(root, True):
            return None
        plainly = structs.replace(
            world, vocabulary=vocabulary.plainly, layers=[*world.layers, *odd]
        )
        answers = RespellingWalk(plainly, self._spend).answers(predicate, True, root.arguments)
        others = [Ground(vocabulary.atom(predicate, each), tuple(each)) for each in answers]
        others.sort(key=lambda each: spell(each.arguments))
        for doubts, other in product((False, True), others):  # One that is sure comes first.
            if other.atom != root.atom and self.holds(other, True, doubts=doubts):
                return other
        is_mixed = predicate in world.rules.derived and not self.holds(root, True, doubts=True)
        return root if others and is_mixed else None

    def near_miss(self, root: Ground, meant: Container[str]) -> str | None:
        """A predicate of the request's that may be a slip for this one. `meant` ones are not."""
        world, predicate = self._world, root.atom[0]
        vocabulary, is_derived = world.vocabulary, predicate in world.rules.derived
        wanted = vocabulary.plainly.atom(*root.atom)

        def may_bear(claim: AnyClaim) -> bool:
            is_same = vocabulary.plainly.atom(predicate, claim.arguments) == wanted
            is_about = is_same or len(claim.arguments) != len(root.arguments)
            return is_derived or (is_about and claim.polarity == "+")

        own = [each for layer in world.layers if layer.is_hosts for each in layer.strangers]
        slips = {
            e.predicate
            for e in own
            if may_bear(e) and vocabulary.predicate(e.predicate) not in meant
        }
        names = [name for each in world.rules.beneath(predicate) for name in vocabulary.names(each)]
        self._spend(len(own) // 16 + len(slips) * len(names))
        return min((each for each in slips if any(is_near(each, n) for n in names)), default=None)

    def holds(self, ground: Ground, positive: bool, *, doubts: bool = False) -> bool:
        walk = Walk(self._world, self._spend, doubts=doubts)
        return bool(walk.answers(ground.atom[0], positive, ground.arguments))

    def _has_other_case(self, texts: list[Scalar], root: Ground, reach: Reach) -> bool:
        """Whether anything under a derived claim spells one of the texts in another case."""
        asked = [(folded(as_text(each)), each) for each in texts]
        return any(
            key == folded(as_text(met)) and not spelled_alike(met, text)
            for met in self._arguments_under(root, reach)
            for key, text in asked
        )

    def _arguments_under(self, root: Ground, reach: Reach) -> Iterator[Scalar]:
        for atom in {root.atom, *(atom for each in reach.instances for atom in each.premises)}:
            for _, claim in self._world.claims(atom):
                yield from claim.arguments
        for rule in {each.rule for each in reach.instances}:
            for pattern in (*rule.premises, rule.conclusion):
                yield from (term for term in pattern.terms if not isinstance(term, Variable))
        # A rule may tie the call's text to another of the question's arguments.
        yield from root.arguments


def is_near(name: str, other: str) -> bool:
    first, second = _WORD.findall(plain_text(name)), _WORD.findall(plain_text(other))
    if sorted(first) == sorted(second):
        return True
    matcher = SequenceMatcher(None, "".join(first), "".join(second), autojunk=False)
    return matcher.real_quick_ratio() >= _NEARLY and matcher.ratio() >= _NEARLY
