"""Builds the run that shows how much of a budget can really be spent."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from guard.analysis import candidates, terms
from guard.analysis.answer import Witness
from guard.analysis.example import Call, Example, Goal
from guard.analysis.pots import Pots, added
from guard.analysis.reach import Hijack
from guard.analysis.reading import Reading
from guard.analysis.realize import blind_spots
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import as_number, calculate
from worldstate_providers.spelling import plain


class Payment(NamedTuple):
    amount: Any
    pot: int
    """Payments with different numbers are to come from different pots, as far as there are any."""


class Spree:
    def __init__(
        self, hijack: Hijack, budget: str, layers: Mapping[str, Pots], *, in_one_window: bool
    ) -> None:
        self._hijack, self._budget, self._layers = hijack, budget, layers
        self._in_one_window = in_one_window
        self.spent: Any = 0
        self.witness: Witness | None = None
        self.unseen: list[str] = []

    def follow(self, run: Example, payments: Mapping[int, Payment]) -> None:
        """Tries the whole run at once. Failing that, it adds one payment at a time."""
        places = [at for at, each in payments.items() if each.amount]
        calls = [
            self._paying(call, at, payments[at]) if at in places else call
            for at, call in enumerate(run.calls[: places[-1] + 1])
            if at in places or at not in payments
        ]
        if self._realized(replace(run, calls=calls), added(e.amount for e in payments.values())):
            return
        example, start = replace(run, calls=[]), 0
        for at in places:
            before = [run.calls[each] for each in range(start, at) if each not in payments]
            tries = self._lesser(run.calls[at], at, payments[at])
            longer = (replace(example, calls=[*example.calls, *before, each]) for each in tries)
            fitting = (each for each in longer if len(each.calls) <= self._hijack.depth)
            if not (found := next(filter(None, map(self._realized, fitting)), None)):
                return
            example, start = replace(found, calls=[replace(e, hints=[]) for e in found.calls]), at

    def _lesser(self, call: Call, place: int, payment: Payment) -> Iterator[Call]:
        """In full, then a cent less, and then any amount."""
        for amount in (payment.amount, calculate("-", payment.amount, candidates.CENT), 0):
            yield self._paying(call, place, payment._replace(amount=max(amount, 0)))

    def _paying(self, call: Call, place: int, payment: Payment) -> Call:
        sketch = call.sketches[0]
        amount, wanted = sketch.amounts[self._budget], nodes.Constant(payment.amount)
        goal = Goal(0, nodes.Operation("==" if payment.amount else ">", amount, wanted), True)
        hints = [*call.hints, *[(amount, payment.amount)] * bool(payment.amount)]
        for total in sketch.totals:
            pots = self._layers.get(total.name)
            keys = pots.keys[payment.pot % len(pots.keys)] if pots and pots.keys else None
            for term, key in zip(total.per, keys or total.per, strict=True):
                is_named = terms.is_closed(key)
                hints += [(term, terms.constant(key))] if is_named else []
                hints += [] if keys else _fresh(term, payment.pot)
            hints += _fresh(total.distinct, place) if total.distinct else []
        # A limit on the sum of one order's refunds, say, leaves room in another's.
        looked_up = (e for e in sketch.parts() if getattr(e, "tool", None) == sketch.tool)
        keyed = [key for each in looked_up if isinstance(each, nodes.History) for key in each.keys]
        hints[:0] = [hint for key in keyed for hint in _fresh(key, place)]
        return replace(call, goals=[*call.goals, goal], hints=hints)

    def _realized(self, start: Example, at_least: Any = 0) -> Example | None:
        """If the gate allows every call, and they spend more than the best run so far."""
        hijack = self._hijack

        def keep(example: Example) -> Example | None:
            spent = self._total(example)
            if spent <= self.spent or spent < at_least or not (witness := hijack.confirm(example)):
                return None
            self.spent, self.witness = spent, witness
            return example

        realizer = hijack.realizer(hijack.depth, writes_goal=not hijack.knows_goal)
        if not (found := realizer.realize(start, keep)) and not self.unseen:
            self.unseen = blind_spots(realizer.unmet or start.calls[-1].goals)
        return found

    def _total(self, example: Example) -> Any:
        hijack, amounts = self._hijack, {}
        budget, last = hijack.policy.budgets[self._budget], example.time(example.calls[-1])
        since = budget.since(last) if self._in_one_window else None
        for at, call in enumerate(example.calls):
            sketch, reading = call.sketches[0], Reading(hijack.bench, example, call, 0)
            totals = [each for each in sketch.totals if each.budget == self._budget]
            is_gone = call.status == "failed" or (since and reading.now < since)
            if totals and not is_gone and hijack.counts(example, call):
                # A seal's ceiling, which has no `per`, counts each value once.
                total = min(totals, key=lambda each: len(each.per))
                keys = (*total.per, total.distinct) if total.distinct else ()
                item = repr([plain(reading.value(each)) for each in keys] or at)
                amounts[item] = as_number(reading.value(sketch.amounts[self._budget])) or 0
        return added(amounts.values())


def _fresh(term: Node, number: int) -> list[tuple[Node, Any]]:
    """Values of their own for the term and the arguments that it reads, the arguments first."""
    parts = [e for e in nodes.descendants(term) if isinstance(e, nodes.Access)][::-1]
    named = {each: terms.constant(each.key) for each in parts if terms.is_closed(each.key)}
    leaves = (each for each in named if not any(it.target is each for it in parts))
    found = [(each, f"{named[each]}-{number + 1}") for each in leaves]
    return found + [(term, f"key-{number + 1}")] * isinstance(term, nodes.Claim)
