"""Walks the rules back from an atom, to find the instances that could bear on it.

The walk picks what is relevant, and the solver says what holds. It is tabled, so recursion ends,
and counted, which is what bounds the solver's grounding.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from guard.claims.index import Keys
from guard.claims.rules import Inference, Pattern, Variable
from guard.claims.vocabulary import Atom, Ground, as_text, spelled_alike
from guard.claims.world import World
from worldstate_providers.claims import Scalar

_Bindings: TypeAlias = dict[Variable, Scalar]
_Arguments: TypeAlias = Sequence[Any]
"""A goal's arguments as spelled, with None where any will do."""


class Instance(NamedTuple):
    """A rule with its variables filled in."""

    rule: Inference
    conclusion: Atom
    premises: tuple[Atom, ...]


class Reach(NamedTuple):
    instances: list[Instance]
    """In an order that doesn't depend on the path that the walk took."""
    routed: dict[Atom, Ground]
    """The premises that have an evidence route or need a signature, as spelled."""
    unaskable: bool
    """Whether a routed premise had a variable that nothing fills in, so that some may be unseen."""
    goals: tuple[tuple[str, bool, Keys, bool], ...]
    """All that was looked for, by predicate, sign and keys, whether or not it led anywhere."""


class _Attempt(NamedTuple):
    """A rule with some of its premises still to match."""

    rule: Inference
    goal: "_Goal"
    bindings: _Bindings
    remaining: tuple[int, ...]


@dataclass(slots=True)
class _Goal:
    answers: dict[tuple[str, ...], _Arguments] = field(default_factory=dict)
    waiting: list[tuple[_Attempt, Pattern]] = field(default_factory=list)


class Walk:
    def __init__(self, world: World, spend: Callable[[int], None], *, doubts: bool = True) -> None:
        """With `doubts`, a claim that is in doubt is followed as though it held."""
        self._world, self._spend, self._follows_doubts = world, spend, doubts
        self._vocabulary = world.vocabulary
        self._goals: dict[tuple[str, bool, Keys, bool], _Goal] = {}
        self._queue: deque[_Attempt] = deque()
        self._instances: dict[Atom, set[Instance]] = {}
        self._routed: dict[Atom, Ground] = {}
        self._unaskable = False

    def reach(self, root: Ground) -> Reach:
        for positive in (True, False):
            self._goal(root.atom[0], positive, root.arguments)
        self._run()
        order = {rule: number for number, rule in enumerate(self._world.rules.rules)}
        found: dict[Instance, None] = {}
        queue: deque[tuple[Atom, bool | None]] = deque([(root.atom, None)])
        seen = set(queue)
        while queue:
            atom, link_sign = queue.popleft()
            instances = self._instances.get(atom, ())
            for instance in sorted(instances, key=lambda each: (order[each.rule], each.premises)):
                rule = instance.rule
                # Whether the walk also met a link as a chain depends on the path that it took.
                if rule.is_transitive and rule.conclusion.positive is link_sign:
                    continue
                found[instance] = None
                for at, premise in enumerate(instance.premises):
                    is_link = rule.is_transitive and at == 0
                    visit = premise, rule.conclusion.positive if is_link else None
                    if visit not in seen:
                        seen.add(visit)
                        queue.append(visit)
        return Reach(list(found), self._routed, self._unaskable, tuple(self._goals))

    def answers(self, predicate: str, positive: bool, arguments: _Arguments) -> list[_Arguments]:
        """The spellings in which a literal might hold."""
        goal = self._goal(predicate, positive, arguments)
        self._run()
        return list(goal.answers.values())

    def everything(self, predicate: str, positive: bool, arity: int) -> set[Atom]:
        """Every atom of a predicate that might hold with this sign."""
        answers = self.answers(predicate, positive, [None] * arity)
        return {self._vocabulary.atom(predicate, each) for each in answers}

    def _run(self) -> None:
        while self._queue:
            attempt = self._queue.popleft()
            if attempt.remaining:
                self._advance(attempt)
            else:
                self._conclude(attempt)

    def _goal(
        self, predicate: str, positive: bool, arguments: _Arguments, *, direct: bool = False
    ) -> _Goal:
        """A `direct` goal is answered without transitive rules, which makes those linear."""
        keys = self._keys(predicate, arguments)
        tabled = predicate, positive, self._tabled(keys, arguments), direct
        if goal := self._goals.get(tabled):
            return goal
        goal = self._goals[tabled] = _Goal()
        for answer in self._claimed(predicate, positive, arguments, keys):
            self._answer(goal, answer)
        for rule in self._world.rules.concluding(predicate, positive):
            self._spend(1)
            bindings = self._match(rule.conclusion, {}, arguments)
            if bindings is not None and not (direct and rule.is_transitive):
                self._queue.append(_Attempt(rule, goal, bindings, (*range(len(rule.premises)),)))
        return goal

    def _tabled(self, keys: Keys, arguments: _Arguments) -> Keys:
        """What two goals that have the same answers share."""
        return keys

    def _claimed(
        self, predicate: str, positive: bool, arguments: _Arguments, keys: Keys
    ) -> Iterator[_Arguments]:
        if predicate in self._vocabulary.awaited:
            if None in keys:
                self._unaskable = True
            else:
                atom = self._vocabulary.atom(predicate, arguments)
                self._routed.setdefault(atom, Ground(atom, arguments))
                if self._follows_doubts and self._world.support(atom).doubts:
                    yield arguments
        for layer in self._world.layers:
            for atom in layer.matching(predicate, keys):
                support = self._world.support(atom)
                self._spend(len(layer.by_atom[atom]))
                is_doubted = self._follows_doubts and support.doubts
                if is_doubted or ("positive" if positive else "negative") in support.signs:
                    claims = (e for e in layer.by_atom[atom] if e.status == "verified")
                    # A stale claim must not lend its spelling to a sound one.
                    flaw = self._world.flaw
                    yield from (e.arguments for e in claims if is_doubted or not flaw(atom[0], e))

    def _answer(self, goal: _Goal, arguments: _Arguments) -> None:
        spelling = tuple(map(as_text, arguments))
        if spelling not in goal.answers:
            goal.answers[spelling] = arguments
            for attempt, premise in goal.waiting:
                self._resume(attempt, premise, arguments)

    def _resume(self, attempt: _Attempt, premise: Pattern, answer: _Arguments) -> None:
        self._spend(1)
        if (bindings := self._match(premise, attempt.bindings, answer)) is not None:
            self._queue.append(_Attempt(attempt.rule, attempt.goal, bindings, attempt.remaining))

    def _advance(self, attempt: _Attempt) -> None:
        rule, remaining = attempt.rule, attempt.remaining
        self._spend(len(remaining))
        at = remaining[0] if len(remaining) == 1 else self._next_premise(attempt)
        premise = rule.premises[at]
        arguments = _fill(premise, attempt.bindings)
        direct = rule.is_transitive and at == 0
        goal = self._goal(premise.predicate, premise.positive, arguments, direct=direct)
        attempt = attempt._replace(remaining=tuple(each for each in remaining if each != at))
        goal.waiting.append((attempt, premise))
        for answer in list(goal.answers.values()):
            self._resume(attempt, premise, answer)

    def _conclude(self, attempt: _Attempt) -> None:
        rule, atoms = attempt.rule, []
        for premise in rule.premises:
            arguments = _fill(premise, attempt.bindings)
            atoms.append(self._vocabulary.atom(premise.predicate, arguments))
            # The premise's denial matters too: if that can be derived, there is a conflict.
            if self._world.rules.concluding(premise.predicate, not premise.positive):
                self._goal(premise.predicate, not premise.positive, arguments)
        arguments = _fill(rule.conclusion, attempt.bindings)
        atom = self._vocabulary.atom(rule.conclusion.predicate, arguments)
        self._instances.setdefault(atom, set()).add(Instance(rule, atom, tuple(atoms)))
        self._answer(attempt.goal, arguments)

    def _next_premise(self, attempt: _Attempt) -> int:
        """The most bound premise, and of those the one likely to have the fewest answers."""
        vocabulary, rules = self._vocabulary, self._world.rules

        def cost(at: int) -> tuple[bool, bool, bool, float]:
            premise = attempt.rule.premises[at]
            arguments = _fill(premise, attempt.bindings)
            free = [place for place, argument in enumerate(arguments) if argument is None]
            if not free:
                return False, False, False, 0
            beneath = rules.beneath(premise.predicate)
            bound = tuple(place for place in range(len(arguments)) if place not in free)
            spreads = (
                layer.spread(name, len(arguments), bound)
                for layer in self._world.layers
                for name in beneath
            )
            # A route can only be asked a whole literal, and a case-sensitive premise must check
            # the spelling that another premise gives, so both wait.
            is_exact = any(vocabulary.is_exact(premise.predicate, place) for place in free)
            is_routed = not beneath.isdisjoint(vocabulary.awaited)
            return is_routed, is_exact, not bound, max(spreads, default=0) + 0.5 * len(beneath)

        return min(attempt.remaining, key=cost)

    def _match(self, pattern: Pattern, known: _Bindings, arguments: _Arguments) -> _Bindings | None:
        """The bindings, extended so that the pattern agrees with the arguments that are given."""
        if len(pattern.terms) != len(arguments):
            return None
        bindings, key = dict(known), self._vocabulary.key
        for at, (term, argument) in enumerate(zip(pattern.terms, arguments, strict=True)):
            if argument is not None:
                value = bindings.setdefault(term, argument) if isinstance(term, Variable) else term
                name = pattern.predicate
                if value is not argument and key(name, at, value) != key(name, at, argument):
                    return None
        return bindings

    def _keys(self, predicate: str, arguments: _Arguments) -> Keys:
        key = self._vocabulary.key
        return tuple(
            [
                None if each is None else key(predicate, at, each)
                for at, each in enumerate(arguments)
            ]
        )


class Verbatim(str):
    """Text from the call, which a `VerbatimWalk` matches only as it is spelled."""


class VerbatimWalk(Walk):
    """Finds what holds without any of the call's text being taken in another case."""

    def _goal(
        self, predicate: str, positive: bool, arguments: _Arguments, *, direct: bool = False
    ) -> _Goal:
        if predicate in self._vocabulary.case_blind:
            arguments = [each[:] if type(each) is Verbatim else each for each in arguments]
        return super()._goal(predicate, positive, arguments, direct=direct)

    def _tabled(self, keys: Keys, arguments: _Arguments) -> Keys:
        return (*keys, *(each if type(each) is Verbatim else None for each in arguments))

    def _match(self, pattern: Pattern, known: _Bindings, arguments: _Arguments) -> _Bindings | None:
        bindings = super()._match(pattern, known, arguments)
        if bindings is None or pattern.predicate in self._vocabulary.case_blind:
            return bindings
        for term, argument in zip(pattern.terms, arguments, strict=True):
            value = bindings.get(term) if isinstance(term, Variable) else term
            if argument is None or value is None or Verbatim not in (type(value), type(argument)):
                continue
            if not spelled_alike(value, argument):
                return None
            if isinstance(term, Variable) and type(argument) is Verbatim:
                bindings[term] = argument
        return bindings


class RespellingWalk(Walk):
    """Answers in the spelling of the claims that it meets, not in that of the question."""

    def _match(self, pattern: Pattern, known: _Bindings, arguments: _Arguments) -> _Bindings | None:
        if (bindings := super()._match(pattern, known, arguments)) is not None:
            given = ((each, arguments[at]) for at, each in pattern.variables())
            bindings.update((each, value) for each, value in given if value is not None)
        return bindings


def _fill(pattern: Pattern, bindings: _Bindings) -> _Arguments:
    return [bindings.get(term) if isinstance(term, Variable) else term for term in pattern.terms]
