"""Turns what the solver found into concrete calls, by a short, seeded, random walk.

Failing here proves nothing: it only leaves an answer at `possible`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from guard.analysis import terms
from guard.analysis.answer import named
from guard.analysis.bench import Bench
from guard.analysis.example import Call, Example, Goal
from guard.analysis.reading import Reading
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


@dataclass
class Realizer:
    bench: Bench
    most_calls: int
    writes_goal: bool
    liars: Callable[[str], list[str | None]] | None = None
    """Gives the sources that may claim a predicate. By default, all may."""
    random: Random = field(default_factory=lambda: Random(0))
    is_stuck: bool = False
    """Whether to settle for an example that says little, such as one with an empty list."""
    unmet: list[Goal] = field(default_factory=list)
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

    def _follow_hints(self, example: Example) -> None:
        for call in list(example.calls):
            for term, value in call.hints:
                with suppress(*_WRONG_GUESSES):
                    repair = Repair(self, example, call, -1)
                    repair.make(term, value) if type(value) is bool else repair.put(term, value)
            example.keep_approved(call)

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
                Repair(self, trial, call := trial.calls[at], goal.side).pursue(goal)
                trial.keep_approved(call)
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
        earlier: list[list[Reading]] = [[] for _ in self.bench.policies]
        for at, call in enumerate(example.calls):
            readings = [Reading(self.bench, example, call, each.side) for each in call.sketches]
            for side, reading in enumerate(readings):
                reading.earlier = earlier[side]
                earlier[side] = earlier[side] + [reading] * (not call.approval)
            for goal in call.goals:
                if readings[goal.side].outcome(goal.test) is not goal.truth:
                    yield at, goal

    def _plainest(self, example: Example) -> Example:
        """Without the claims and arguments that the walk left lying about."""
        for at, call in enumerate(example.calls):
            for key in (*call.claims, *call.arguments):
                trial = example.copy()
                less = trial.calls[at]
                less.claims = {atom: c for atom, c in less.claims.items() if atom != key}
                less.arguments = {name: v for name, v in less.arguments.items() if name != key}
                trial.keep_approved(less)
                if next(self._unmet(trial), None) is None:
                    example = trial
        return example


def call_in(model: Model, number: int, sketches: list[Sketch], goals: list[Goal]) -> Call:
    """The call with that number, with the values that the model picked for it as hints."""
    subjects, hints = list(sketches[0].unknowns.subjects.values()), []
    for call, at, pick in model.get("picks", ()):
        if call != number or (subject := subjects[at]).kind not in ("value", "text"):
            continue
        if not subject.terms[0].has(Row, Count, Total, *nodes.REMEMBERING):
            hints.append((subject.terms[0], list(subject.classes.values())[pick]))
    return Call(sketches, goals, hints)


def blind_spots(goals: Iterable[Goal]) -> list[str]:
    """The measurements that some goals are made of, in words."""
    parts = (terms.measurements(test) if isinstance(test, Node) else [test] for _, test, _ in goals)
    return named(str(each) for tests in parts for each in tests)
