"""Turns what the solver found into concrete calls, by a short, seeded, random walk.

Failing here proves nothing: it only leaves an answer at `possible`.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from random import Random
from typing import Any, TypeAlias, TypeVar

from guard.analysis import terms
from guard.analysis.answer import named
from guard.analysis.bench import Bench
from guard.analysis.contrast import Contrast
from guard.analysis.example import Call, Example, Goal
from guard.analysis.parting import Parting
from guard.analysis.reading import Reading
from guard.analysis.repair import Repair
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Count, Row, Total
from guard.common.errors import LimitError
from guard.common.programs import Model
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown, Unusable

FoundT = TypeVar("FoundT")

_Unmet: TypeAlias = list[tuple[int, Goal | Contrast]]
"""Each with the place of its call."""

_USUAL = {"status": "succeeded", "session": 0, "wait": timedelta(), "times": 1}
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
    repeats: bool = False
    """Whether an earlier call may be made many times over."""
    patience: int | None = None
    """How many moves in a row may bring nothing. By default, the example's size sets a limit."""
    is_stuck: bool = False
    """Whether to settle for an example that says little, such as one with an empty list."""
    unmet: list[Goal] = field(default_factory=list)
    """What the last try that failed was left with."""

    def realize(
        self,
        start: Example,
        accept: Callable[[Example], FoundT | None],
        guide: Callable[[Random], list[Contrast]] = lambda _: [],
        restarts: range = range(_RESTARTS),
    ) -> FoundT | None:
        """What `accept` makes of the first example that it takes.

        `guide` gives contrasts that the last call may meet on the way.
        """
        for restart in restarts:
            if self.bench.work_left <= 0:
                break
            example, self.is_stuck = start.copy(), restart % _RESTARTS >= _RESTARTS // 2
            if restart % 2 == 0:
                self._follow_hints(example)
            walked = None
            with suppress(*_WRONG_GUESSES):
                walked = self._walk(example, guide(self.random) if restart else [])
            if walked and (found := accept(self._plainest(walked))) is not None:
                return found
        return None

    def _follow_hints(self, example: Example) -> None:
        for call in list(example.calls):
            for term, value in call.hints:
                with suppress(*_WRONG_GUESSES):
                    repair = Repair(self, example, call, -1)
                    repair.make(term, value) if type(value) is bool else repair.put(term, value)
            example.keep_in_step(call)

    def _walk(self, example: Example, contrasts: list[Contrast]) -> Example | None:
        unmet, moves = self._unmet(example, contrasts), 0
        self.unmet, best, gained = _goals(unmet), {len(example.calls): len(unmet)}, 0
        while _goals(unmet) and self.bench.work_left > 0:
            moves += 1
            if len(unmet) < best.get(len(example.calls), inf):
                best[len(example.calls)], gained = len(unmet), moves
            goals = len(contrasts) + sum(len(call.goals) + 1 for call in example.calls)
            if moves > (gained + self.patience if self.patience else _MOVES_PER_GOAL * goals):
                return None
            trial = example.copy()
            try:
                self._move(trial, unmet)
                left = self._unmet(trial, contrasts)
            except _WRONG_GUESSES:
                continue
            # A new call brings goals of its own, which are no step back.
            has_grown = len(trial.calls) > len(example.calls)
            if len(left) <= len(unmet) or self.random.random() < (0.8 if has_grown else 0.25):
                example, unmet = trial, left
            if len(_goals(unmet)) < len(self.unmet):
                self.unmet = _goals(unmet)
        return None if _goals(unmet) else example

    def _move(self, example: Example, unmet: _Unmet) -> None:
        """Mostly for the earliest call, and there for the innermost contrast."""
        at = unmet[0][0] if self.random.random() < 0.9 else unmet[-1][0]
        aims, call = [aim for number, aim in unmet if number == at], example.calls[at]
        # What every policy asks comes first, so that an earlier call can be made in its image.
        plain = [e for e in aims if isinstance(e, Goal) and e.side == len(call.sketches) - 1]
        if plain[1:] and self.random.random() < 0.7:
            aims = [*plain]
        is_guided = isinstance(aims[0], Contrast) and self.random.random() < 0.6
        last = example.calls[-1]
        if call.is_added and call.tool == last.tool and self.random.random() < 0.2:
            call.arguments, call.claims = call.arguments | last.arguments, call.claims | last.claims
        elif isinstance(aim := aims[0] if is_guided else self.random.choice(aims), Contrast):
            repairs = [Repair(self, example, call, side) for side in (0, 1)]
            Parting(repairs, example, call, self.random).pursue(aim)
        else:
            Repair(self, example, call, aim.side).pursue(aim)
        example.keep_in_step(call)

    def _unmet(self, example: Example, contrasts: Sequence[Contrast] = ()) -> _Unmet:
        found: _Unmet = []
        for at, call in enumerate(example.calls):
            made = call.repeats()[-1]
            readings = [Reading(self.bench, example, call, e.side, made) for e in call.sketches]
            if call is example.calls[-1]:
                found += [(at, each) for each in contrasts if not _is_met(each, *readings)]
            found += [(at, e) for e in call.goals if not e.is_met(readings[e.side].outcome(e.test))]
        return found

    def _plainest(self, example: Example) -> Example:
        """Without the calls, claims, arguments and oddities that the walk left lying about."""
        for at in reversed(range(len(example.calls))):
            call, count = example.calls[at], len(example.calls)
            oddities = _USUAL if call.is_added else ["wait"] * example.roams
            for key in (*[None] * call.is_added, *oddities, *call.claims, *call.arguments):
                trial = example.copy()
                if _simplify(trial, trial.calls[at], key):
                    with suppress(*_WRONG_GUESSES):
                        example = example if self._unmet(trial) else trial
                if len(example.calls) < count:
                    break
        return example


def _simplify(example: Example, call: Call, key: Any) -> bool:
    """Takes away one claim, argument or oddity, or with None the call, if there is that."""
    if key is None:
        example.calls.remove(call)
    elif key in call.claims or key in call.arguments:
        call.claims = {atom: each for atom, each in call.claims.items() if atom != key}
        call.arguments = {name: each for name, each in call.arguments.items() if name != key}
        example.keep_in_step(call)
    elif key in _USUAL and getattr(call, key) != _USUAL[key] and call.agent == example.agent:
        setattr(call, key, _USUAL[key])
    else:
        return False
    return True


def _goals(unmet: _Unmet) -> list[Goal]:
    return [aim for _, aim in unmet if isinstance(aim, Goal)]


def _is_met(contrast: Contrast, old: Reading, new: Reading) -> bool:
    if contrast.is_test:
        truth = new.outcome(contrast.new)
        is_wanted = truth is not None and contrast.truth in (None, truth)
        return is_wanted and old.outcome(contrast.old) is not truth
    before, after = old.value(contrast.old), new.value(contrast.new)
    return not any(isinstance(each, Unknown) for each in (before, after)) and before != after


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
    parts = (terms.measurements(e.test) if isinstance(e.test, Node) else [e.test] for e in goals)
    return named(str(each) for tests in parts for each in tests)
