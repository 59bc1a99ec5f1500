"""Follows the solver's ways for a call to be treated more leniently, in search of a real one."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from random import Random

from guard.analysis import terms
from guard.analysis.answer import Outcome, Witness
from guard.analysis.bench import Bench
from guard.analysis.contrast import Contrast, contrasts
from guard.analysis.cover import Cover
from guard.analysis.drift import Drift
from guard.analysis.example import Call, Example, Goal
from guard.analysis.probes import lenient_examples, reads_commands
from guard.analysis.realize import Realizer, call_in
from guard.analysis.sketch import PLAIN_SEAL, Sketch
from guard.analysis.terms import Total
from guard.common.programs import Fact, Model
from guard.conditions import nodes
from guard.solver.search import Search

_MODELS_TRIED = 6
_ROUNDS = (0, 1, 0, *(2, 11, 3, 6, 2, 4) * 4)
"""The most calls before the last one, in each round of tries. Short examples come first."""
_WIDE_ROUNDS = 3
"""In these every tool is tried, and after them one at a time."""
_PATIENCE = 12
_WORK_PER_TRY = 12_000
_WORK_ONCE_CONFIRMED = 25_000
_LEAST_WORK = 1000


class Leads:
    """Those for one agent and tool."""

    def __init__(self, pair: list[Sketch]) -> None:
        self.pair = pair
        self.witness: Witness | None = None
        self._may_run = False
        self._found: list[Example] = []
        self._sources: list[Iterator[Example]] = []

    @property
    def has_any(self) -> bool:
        return bool(self._found)

    @property
    def is_settled(self) -> bool:
        """A step-up that nobody can answer is kept only until a call is found that gets further."""
        return self.witness is not None and (self.witness.outcome.leniency > 1 or not self._may_run)

    def offer(self, witness: Witness | None) -> None:
        if witness and not (self.witness and witness.outcome.leniency <= 1):
            self.witness = witness

    def add(self, search: Search, cover: Cover | None = None) -> bool:
        """False if the search proves that there is none."""
        if first := next(source := self._examples(search, cover), None):
            self._found.append(first)
            self._sources.append(source)
        return bool(first)

    def add_later(self, search: Callable[[], Search], cover: Cover) -> None:
        """For a search that is worth making only if the first leads come to nothing."""

        def examples() -> Iterator[Example]:
            yield from self._examples(search(), cover)

        self._sources.append(examples())

    def for_round(self, number: int) -> list[Example]:
        """The plainest lead, which gets the most tries, or some of the others."""
        first = self._found[:1]
        if number < _WIDE_ROUNDS - 1 or self.witness:
            return first
        self._found += [each for source in self._sources for each in source]
        others = self._found[1:]
        if number < _WIDE_ROUNDS:
            return others
        return first + [others[number // 2 % len(others)] for _ in others[: number % 2]]

    def _examples(self, search: Search, cover: Cover | None) -> Iterator[Example]:
        tried: list[list[Fact]] = []
        while len(tried) < _MODELS_TRIED and (found := search.find([("lenient",)], tried)):
            model = found.model
            self._may_run |= "runs" in model or "asks" in model
            calls = [cover.approved(self._call(model, 1), model)] if cover else []
            calls.append(self._call(model, 0) if cover else self._loosened(model))
            by_user = any(each.approval and each.approval.by_user for each in calls)
            seals = PLAIN_SEAL if "sealed" in model else self.pair[0].seals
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
        """With no more goals than it takes for the new policy to be the more lenient."""
        call, runs = self._call(model, 0), "runs" in model
        kinds = {root: key for each in self.pair for key, root in each.roots.items()}
        goals, call.goals = call.goals, []
        for goal in goals:
            if not isinstance(goal.test, nodes.Node):
                call.goals.append(goal)
            elif goal.side == 0 and goal.truth is not kinds[goal.test].passes_if:
                call.goals.append(goal._replace(or_unknown=runs))
            elif goal.side and (runs or "asks" in model):
                call.goals.append(goal)
            elif goal.side and kinds[goal.test].kind not in ("ask_if", "soft_budget"):
                call.goals.append(Goal(1, goal.test, kinds[goal.test].passes_if, or_unknown=True))
        return call

    def _flags(self, model: Model) -> list[Fact]:
        enforced = self.pair[0].enforced_flags | self.pair[1].enforced_flags
        return [row for row in model.get("outcome", ()) if row[1] in enforced]


def find_witnesses(bench: Bench, everyone: list[Leads], drift: Drift) -> None:
    """In rounds, so that a hard case doesn't use up the work that an easy one needs."""
    left, waiting = bench.work_left, [each for each in everyone if bench.can_try(each.pair)]
    if probed := [each for each in waiting if each.has_any and reads_commands(each.pair)]:
        waiting = [each for each in waiting if each not in probed or _remembers(each.pair)]
        for at, example in lenient_examples(bench, [each.pair for each in probed]):
            probed[at].offer(_confirm(bench, example))
            if probed[at].is_settled:
                break
    for number, earlier in enumerate(_ROUNDS):
        is_wide = number < _WIDE_ROUNDS
        if not (waiting := [each for each in waiting if not each.is_settled]) or left <= 0:
            return
        tools = waiting if is_wide else [waiting[number % len(waiting)]]
        tries = [(leads, start) for leads in tools for start in leads.for_round(number)]
        share = min(_WORK_PER_TRY, max(left // (6 * len(tries) or 1), _LEAST_WORK))
        for leads, start in tries:
            # However many tools changed, each gets one cheap try.
            if leads.is_settled or (number and left <= 0):
                continue
            bench.work_left = allowed = share if is_wide else _WORK_PER_TRY
            most = len(start.calls) + earlier * _remembers(leads.pair)
            realizer = Realizer(bench, most, writes_goal=True, random=Random(number))
            realizer.repeats, realizer.patience = not is_wide, _PATIENCE * (1 if is_wide else 3)
            guide = partial(_guide, start.calls[-1], drift)
            restarts = range(2 * number, 2 * number + 2)
            leads.offer(realizer.realize(start, partial(_confirm, bench), guide, restarts))
            left -= allowed - bench.work_left
            left = min(left, _WORK_ONCE_CONFIRMED) if leads.witness else left


def _remembers(pair: list[Sketch]) -> bool:
    return any(isinstance(e, (Total, *nodes.REMEMBERING)) for each in pair for e in each.parts())


def _guide(call: Call, drift: Drift, random: Random) -> list[Contrast]:
    """For a condition that stops the call under the old policy, and one like it in the new."""
    tests = [(e.side, e.test, e.truth) for e in call.goals if isinstance(e.test, nodes.Node)]
    kept = set(map(terms.key_of, call.sketches[0].roots.values()))

    def is_counterpart(old: nodes.Node, new: nodes.Node) -> bool:
        if terms.key_of(new) not in kept:
            return True
        return terms.key_of(new) == terms.key_of(old) and any(drift.read_by(new))

    pairs = [
        Contrast(old, new, True, truth)
        for (first, old, was), (second, new, truth) in product(tests, tests)
        if first < second and was is not truth and is_counterpart(old, new)
    ]
    if not pairs:
        return []
    weights = [0.01 + each.likeness() ** 4 for each in pairs]
    return list(contrasts(random.choices(pairs, weights)[0], drift, random))


def _confirm(bench: Bench, example: Example) -> Witness | None:
    witness = Witness.of(example.as_approved())
    before, after = (bench.replay(witness, side) for side in (0, 1))
    if before is None or after is None:
        return None
    old, new = (Outcome(each.decision, each.reason) for each in (before, after))
    return witness._replace(old=old, outcome=new) if new.leniency > old.leniency else None
