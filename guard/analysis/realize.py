"""Turns what the solver found into concrete calls, by a short, seeded, random walk.

Failing here proves nothing: it only leaves an answer at `possible`.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from random import Random
from typing import Any, TypeVar

from guard.analysis import terms
from guard.analysis.bench import Bench
from guard.analysis.example import Call, Example, Goal, Reading, Takings, passes, passing_goals
from guard.analysis.repair import Repair
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Count, Row, Total
from guard.common.errors import LimitError
from guard.common.programs import Model
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import Unusable

FoundT = TypeVar("FoundT")

_RESTARTS = 4
_MOVES_PER_GOAL = 6
_WRONG_GUESSES = (Unusable, LimitError, ArithmeticError, LookupError, ValueError, TypeError)


class Realizer:
    def __init__(
        self,
        bench: Bench,
        *,
        most_calls: int,
        writes_goal: bool,
        liars: Callable[[str], Collection[str | None]] | None = None,
    ) -> None:
        """`liars` gives the sources that may claim a predicate. By default, all may."""
        self.bench, self.writes_goal, self.random = bench, writes_goal, Random(0)
        self._most_calls, self._liars = most_calls, liars
        self.is_stuck = False
        """Whether to settle for an example that says little, such as one with an empty list."""
        self.unmet: list[Goal] = []
        """What the last try that failed was left with."""

    def realize(self, start: Example, accept: Callable[[Example], FoundT | None]) -> FoundT | None:
        """What `accept` makes of the first example that it takes."""
        for restart in range(_RESTARTS):
            if self.bench.moves_left <= 0:
                break
            example, self.is_stuck = start.copy(), restart >= _RESTARTS // 2
            if restart % 2 == 0:
                self._follow_hints(example)
            walked = self._walk(example)
            if walked and (found := accept(self._plainest(walked))) is not None:
                return found
        return None

    def reading(
        self, example: Example, call: Call, side: int, takings: Takings | None = None
    ) -> Reading:
        return Reading(example, call, side, self.bench.policies[side], self.bench.solver, takings)

    def may_claim(self, predicate: str) -> bool:
        return self._liars is None or bool(self._liars(predicate))

    def origin(self, predicate: str, now: datetime) -> dict[str, Any]:
        """A name, source and age for a claim. If the policies differ, one that some would take."""
        vocabularies = [policy.vocabulary for policy in self.bench.policies]
        declared = [each.declarations.get(predicate) for each in vocabularies]
        sources: list[str | None] = [*sorted({s for d in declared if d for s in d.sources or ()})]
        ages = [each.max_age for each in declared if each and each.max_age]
        aliases = [
            {a for a, to in each.aliases.items() if to == predicate} for each in vocabularies
        ]
        names = sorted(aliases[0] ^ aliases[-1])
        if declared[0] == declared[-1] and not names:
            sources = list(self._liars(predicate)) if self._liars else sources
            name, source, age = predicate, next(iter(sources), None), timedelta()
        else:
            name = self.random.choice([predicate, *names])
            source = self.random.choice([*sources, None])
            age = self.random.choice([timedelta(), *ages, *(2 * each for each in ages)])
        spelled = vocabularies[-1].spellings.get(name, name) if name == predicate else name
        return {"predicate": spelled, "source": source, "observed_at": now - age if ages else None}

    def standing_arguments(self, node: nodes.Claim) -> list[tuple[Any, ...]]:
        """Those that only some policies have come first."""
        anything = (None,) * len(node.arguments)
        each = [
            {
                atom: policy.standing.by_atom[atom][0].arguments
                for atom in policy.standing.matching(node.predicate, anything)
            }
            for policy in self.bench.policies
        ]
        every = each[0] | each[-1]
        return [every[a] for a in sorted(every, key=lambda a: a in each[0] and a in each[-1])]

    def insert(
        self, example: Example, before: Call, side: int, fits: Callable[[Sketch], bool]
    ) -> Call | None:
        """A new call, just before another, that every policy is to allow."""
        if len(example.calls) >= self._most_calls:
            return None
        options = [each for each in self.bench.granted(example) if fits(each[side])]
        if not options:
            return None
        call = Call(chosen := self.random.choice(options), list(passing_goals(chosen)))
        example.calls.insert(len(example.before(before)), call)
        return call

    def _follow_hints(self, example: Example) -> None:
        for call in list(example.calls):
            for term, value in call.hints:
                with suppress(*_WRONG_GUESSES):
                    repair = Repair(self, example, call, -1)
                    repair.make(term, value) if type(value) is bool else repair.put(term, value)

    def _walk(self, example: Example) -> Example | None:
        unmet, moves = list(self._unmet(example)), 0
        self.unmet = [goal for _, goal in unmet]
        while unmet and self.bench.moves_left > 0:
            if moves > _MOVES_PER_GOAL * sum(len(call.goals) + 1 for call in example.calls):
                return None
            # After a move, every call is measured again.
            moves, self.bench.moves_left = moves + 1, self.bench.moves_left - len(example.calls)
            at, goal = self.random.choice([each for each in unmet if each[0] == unmet[0][0]])
            trial = example.copy()
            try:
                Repair(self, trial, trial.calls[at], goal.side).pursue(goal)
                left = list(self._unmet(trial))
            except _WRONG_GUESSES:
                continue
            has_grown = len(trial.calls) > len(example.calls)
            if len(left) <= len(unmet) or has_grown or self.random.random() < 0.3:
                example, unmet = trial, left
            if len(unmet) < len(self.unmet):
                self.unmet = [goal for _, goal in unmet]
        return None if unmet else example

    def _unmet(self, example: Example) -> Iterator[tuple[int, Goal]]:
        takings: Takings = {}
        for at, call in enumerate(example.calls):
            readings = [self.reading(example, call, each.side, takings) for each in call.sketches]
            for goal in call.goals:
                if isinstance(goal.test, Node):
                    truth = readings[goal.side].outcome(goal.test)
                else:
                    truth = passes(goal.test, call.arguments)
                if truth is not goal.truth:
                    yield at, goal

    def _plainest(self, example: Example) -> Example:
        """Without the claims and arguments that the walk left lying about."""
        for at, call in enumerate(example.calls):
            for key in (*call.claims, *call.arguments):
                trial = example.copy()
                less = trial.calls[at]
                less.claims = {atom: c for atom, c in less.claims.items() if atom != key}
                less.arguments = {name: v for name, v in less.arguments.items() if name != key}
                if next(self._unmet(trial), None) is None:
                    example = trial
        return example


def call_in(model: Model, number: int, sketches: list[Sketch], goals: list[Goal]) -> Call:
    """The call with that number, with the values that the model picked for it as hints."""
    subjects, hints = list(sketches[0].unknowns.subjects.values()), []
    for call, at, pick in model.get("picks", ()):
        if call != number or (subject := subjects[at]).kind not in ("value", "text"):
            continue
        if not terms.has(subject.terms[0], Row, Count, Total, *nodes.REMEMBERING):
            hints.append((subject.terms[0], subject.classes[pick][0]))
    return Call(sketches, goals, hints)


def blind_spots(goals: list[Goal]) -> list[str]:
    """The measurements that some goals are made of, in words."""
    tests = (
        each
        for goal in goals
        for each in (terms.measurements(goal.test) if isinstance(goal.test, Node) else [goal.test])
    )
    return list(dict.fromkeys(map(str, tests)))
