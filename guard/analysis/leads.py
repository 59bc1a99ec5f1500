"""Follows the solver's ways for a call to be treated more leniently, in search of a real one."""

from collections.abc import Iterator
from functools import partial
from random import Random

from guard.analysis import terms
from guard.analysis.answer import Outcome, Witness
from guard.analysis.bench import Bench
from guard.analysis.contrast import Contrast, contrasts
from guard.analysis.cover import Cover
from guard.analysis.drift import Drift
from guard.analysis.example import Call, Example, Goal, passes_if
from guard.analysis.realize import Realizer, call_in
from guard.analysis.sketch import PLAIN_SEAL, Sketch
from guard.analysis.terms import Total
from guard.common.programs import Fact, Model
from guard.conditions import nodes
from guard.solver.search import Search

_MODELS_TRIED = 6
_ROUNDS = (0, 0, 1, 1, 2, 2, 3, 4, 2, 6, 3, 11)
"""The most calls before the last one, in each round of tries. Short examples come first."""
_WORK_PER_TRY = 4000
_WORK_ONCE_CONFIRMED = 6000
_LEAST_WORK = 600


class Leads:
    """Those for one agent and tool."""

    def __init__(self, pair: list[Sketch]) -> None:
        self.pair = pair
        self.witness: Witness | None = None
        self._found: list[Example] = []
        self._sources: list[Iterator[Example]] = []

    def add(self, search: Search, cover: Cover | None = None) -> bool:
        """False if the search proves that there is none."""
        if first := next(source := self._examples(search, cover), None):
            self._found.append(first)
            self._sources.append(source)
        return bool(first)

    def for_round(self, number: int) -> list[Example]:
        """The plainest of each search. The second round has all the others, and later ones one."""
        first = self._found[: len(self._sources)]
        if number == 1:
            self._found += [each for source in self._sources for each in source]
        others = self._found[len(first) :]
        if number == 1 or not others:
            return others if number == 1 else first
        return [*first, others[number % len(others)]] if number else first

    def _examples(self, search: Search, cover: Cover | None) -> Iterator[Example]:
        tried: list[list[Fact]] = []
        while len(tried) < _MODELS_TRIED and (found := search.find([("lenient",)], tried)):
            model = found.model
            calls = [cover.approved(self._call(model, 1), model)] if cover else []
            calls.append(self._call(model, 0) if cover else self._loosened(model))
            by_user = any(each.approval and each.approval.by_user for each in calls)
            seals = PLAIN_SEAL if "sealed" in model else ()
            yield Example(calls, seals, "some-user" if by_user else None, roams=True)
            tried.append([("stands", *row) for row in model.get("stands", ())])
            tried[-1] += [("outcome", *row) for row in self._flags(model)]

    def _call(self, model: Model, number: int) -> Call:
        """The model's call with that number, which is to come out as the model has it."""
        stands = {(world, node): truth == "true" for world, node, truth in model.get("stands", ())}
        goals = [
            Goal(each.side, each.roots[condition], stands.get((2 * number + each.side, root)))
            for each in self.pair
            for condition, root in each.numbers.items()
            if condition not in each.observed
        ]
        flags = self.pair[0].unknowns.flags
        outcomes = (row for row in self._flags(model) if row[0] == number)
        goals += [Goal(0, flags[at], truth == "true") for _, at, truth in outcomes]
        return call_in(model, number, self.pair, goals)

    def _loosened(self, model: Model) -> Call:
        """Of the old policy's conditions, only those that stop the call need do as in the model."""
        call = self._call(model, 0)
        passing: dict[object, bool] = {
            root: passes_if(each) for each, root in self.pair[0].roots.items()
        }
        call.goals = [
            goal._replace(or_unknown="runs" in model) if goal.test in passing else goal
            for goal in call.goals
            if goal.side or passing.get(goal.test, ...) is not goal.truth
        ]
        return call

    def _flags(self, model: Model) -> list[Fact]:
        enforced = self.pair[0].enforced_flags | self.pair[1].enforced_flags
        return [row for row in model.get("outcome", ()) if row[1] in enforced]


def find_witnesses(bench: Bench, everyone: list[Leads], drift: Drift) -> None:
    """In rounds, so that a hard case doesn't use up the work that an easy one needs."""
    left = bench.work_left
    for number, earlier in enumerate(_ROUNDS):
        for leads in (each for each in everyone if bench.can_try(each.pair)):
            for start in () if leads.witness else leads.for_round(number):
                # However many tools changed, each gets one cheap try.
                if (allowed := max(min(left, _WORK_PER_TRY), _LEAST_WORK * (not number))) <= 0:
                    return
                if leads.witness:
                    break
                bench.work_left = allowed
                most = len(start.calls) + earlier * _remembers(leads.pair)
                realizer = Realizer(bench, most, writes_goal=True, random=Random(number))
                guide = partial(_guide, start.calls[-1], drift)
                restarts = range(2 * number, 2 * number + 2)
                leads.witness = realizer.realize(start, partial(_confirm, bench), guide, restarts)
                left -= allowed - bench.work_left
                left = min(left, _WORK_ONCE_CONFIRMED) if leads.witness else left


def _remembers(pair: list[Sketch]) -> bool:
    return any(isinstance(e, (Total, *nodes.REMEMBERING)) for each in pair for e in each.parts())


def _guide(call: Call, drift: Drift, random: Random) -> list[Contrast]:
    """For a condition that stops the call under the old policy, and its nearest in the new."""
    old, new = (
        [e for e in call.goals if e.side == side and isinstance(e.test, nodes.Node)]
        for side in (0, 1)
    )
    kept = set(map(terms.key_of, call.sketches[0].roots.values()))
    pairs = [
        (was.test, now.test, now.truth)
        for was in old
        for now in new
        if isinstance(was.test, nodes.Node) and isinstance(now.test, nodes.Node)
        if was.truth is not now.truth
        if terms.key_of(now.test) not in kept or terms.key_of(now.test) == terms.key_of(was.test)
    ]
    if not pairs:
        return []
    before, after, truth = random.choice(pairs)
    return list(contrasts(Contrast(before, after, True, truth), drift, random))


def _confirm(bench: Bench, example: Example) -> Witness | None:
    witness = Witness.of(example.with_variation())
    before, after = (bench.replay(witness, side) for side in (0, 1))
    if before is None or after is None:
        return None
    old, new = (Outcome(each.decision, each.reason) for each in (before, after))
    return witness._replace(old=old, outcome=new) if new.leniency > old.leniency else None
