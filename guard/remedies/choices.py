"""Puts a call's variants and moves before clingo, and reads its choices, cheapest first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from guard.common.programs import Fact, Model
from guard.engine.encode.approvals import needs_of
from guard.engine.evaluation import Evaluation
from guard.engine.redaction import Secrets
from guard.remedies.offers import Offers
from guard.remedies.rehearsal import Rehearsal, comparison
from guard.remedies.steps import Approval, Evidence, Plan, Run, Step, price_of
from guard.remedies.variants import Variant, Variants
from guard.solver.search import Search, SearchLimits

_LIMITS = SearchLimits(facts=20_000, conflicts=10_000)
_EFFORT_OF_SEARCH, _EFFORT_PER_FACT = 10_000, 10
_BEFORE_ANY_MOVE = {"doubt": "doubted", "lacks": "lacked", "measured": "was_measured"}
_KINDS = {Evidence: "evidence", Run: "call", Approval: "approval"}


class Choice(NamedTuple):
    """Steps that would do, if each measurement that they stir came out well."""

    calls: tuple[Run, ...]
    changes: Plan
    """Waiting and lowering."""
    evidence: list[tuple[Evidence, ...]]
    """Each way to establish the chosen claims."""
    approval: Plan


class _World(NamedTuple):
    variant: Variant
    changes: Plan
    offers: Offers


class Choices:
    def __init__(
        self, rehearsal: Rehearsal, before: Plan, goal: Run | None, secrets: Secrets
    ) -> None:
        self._rehearsal, self._before, self._goal = rehearsal, before, goal
        self._worlds: list[_World] = []
        self._moves: dict[Step, int] = {}
        variants = Variants(rehearsal, before, goal)
        for variant in variants.all():
            changes = variants.steps(variant)
            evaluation = rehearsal.evaluate((*before, *changes), goal)
            if not is_prohibited(evaluation):
                self._worlds.append(_World(variant, changes, Offers(evaluation, secrets)))

    def __iter__(self) -> Iterator[Choice]:
        if not self._worlds:
            return
        facts = [fact for number in range(len(self._worlds)) for fact in self._facts(number)]
        facts += [("move", at, _KINDS[type(step)], step.price) for step, at in self._moves.items()]
        self._rehearsal.spend(_EFFORT_OF_SEARCH + _EFFORT_PER_FACT * len(facts))
        search, moves = Search(["remedies"], facts, _LIMITS), list(self._moves)
        avoid: list[list[Fact]] = []
        while found := search.find((), avoid):
            world = self._worlds[found.model["picked"][0][0]]
            taken = sorted(move for (move,) in found.model.get("take", ()))
            choice = self._choice(world, [moves[move] for move in taken], found.model)
            yield choice
            if choice.calls:
                # What else they need is for a search of its own, once they have been made.
                avoid.append([("take", self._moves[call]) for call in choice.calls])
                continue
            avoid += [
                [("picked", number), *(("take", move) for move in taken)]
                for number, other in enumerate(self._worlds)
                if other.variant.goes_as_far_as(world.variant)
            ]

    def _facts(self, world: int) -> Iterator[Fact]:
        _, changes, offers = self._worlds[world]
        yield "world", world
        yield "fare", world, price_of(changes)
        for name, *terms in offers.evaluation.facts:
            yield _BEFORE_ANY_MOVE.get(name, name), world, *terms
        for atom, step in offers.evidence():
            if not self._rehearsal.case.world.support(step.atom).signs:
                sign = "positive" if step.positive else "negative"
                yield "supplies", world, self._move(step), atom, sign
        for node, call in offers.calls():
            if call != self._goal and call not in self._before:
                yield "feeds", world, self._move(call), node
        wanted = self._rehearsal.call((), self._goal)
        yield from [("user_confirmed", world)] * (wanted.user is not None)
        self._move(Approval(wanted.tool, frozenset()))

    def _move(self, step: Step) -> int:
        return self._moves.setdefault(step, len(self._moves))

    def _choice(self, world: _World, steps: list[Step], model: Model) -> Choice:
        evidence = [
            _with_supposed_value(step, world.offers, model)
            for step in steps
            if isinstance(step, Evidence)
        ]
        return Choice(
            tuple(step for step in steps if isinstance(step, Run)),
            world.changes,
            world.offers.spelled_out(evidence),
            tuple(_with_needs(e, world.offers, model) for e in steps if isinstance(e, Approval)),
        )


def is_prohibited(evaluation: Evaluation) -> bool:
    conditions, stands = evaluation.table.conditions, evaluation.model.get("stands", ())
    fired = (conditions[at] for at, truth in stands if truth == "true")
    return any(each.condition.kind == "forbid_if" and not each.is_observed for each in fired)


def _with_needs(step: Approval, offers: Offers, model: Model) -> Approval:
    """Who has to approve depends on what still asks once the other steps are taken."""
    needs = needs_of(offers.evaluation.table, (about for (about,) in model.get("asking", ())))
    return Approval(step.tool, frozenset(map(frozenset, needs["roles"])), needs["confirm"])


def _with_supposed_value(step: Evidence, offers: Offers, model: Model) -> Evidence:
    table = offers.evaluation.table
    if not offers.has_value(table.atoms[step.atom]):
        return step
    supposed = {
        node: truth == "true"
        for node, truth in sorted(model.get("supposed", ()))
        if any(gap.claim and gap.claim.ground.atom == step.atom for gap in table.note(node).gaps)
    }
    return replace(
        step,
        supposes=frozenset((comparison(table.note(at)), truth) for at, truth in supposed.items()),
        passes=tuple(dict.fromkeys(map(offers.subject, supposed))),
    )
