"""Builds the run that shows how much of a budget can really be spent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from guard.analysis import candidates, terms
from guard.analysis.answer import Witness
from guard.analysis.example import Call, Example, Goal
from guard.analysis.pots import Pots, added
from guard.analysis.reach import Hijack
from guard.analysis.reading import Reading
from guard.analysis.realize import blind_spots
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Total
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown, as_number, calculate
from worldstate_providers.spelling import plain

_MOST_VALUES = 100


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
        planned = added(each.amount for each in payments.values())
        if self._realized(replace(run, calls=calls), planned):
            return
        example, start = replace(run, calls=[]), 0
        for at, (amount, pot) in payments.items():
            before = [run.calls[each] for each in range(start, at) if each not in payments]
            left = calculate("-", planned, self.spent)
            if left <= 0 or len(example.calls) + len(before) >= self._hijack.depth:
                return
            # In full, then a cent less, and then any amount.
            for each in (amount := amount or left, calculate("-", amount, candidates.CENT), 0):
                call = self._paying(run.calls[at], at, Payment(max(each, 0), pot))
                if found := self._realized(replace(example, calls=[*example.calls, *before, call])):
                    break
            else:
                return
            example, start = replace(found, calls=[replace(e, hints=[]) for e in found.calls]), at

    def _paying(self, call: Call, place: int, payment: Payment) -> Call:
        """With no amount, any will do."""
        sketch, hints, goals = call.sketches[0], list(call.hints), list(call.goals)
        for total in sketch.totals:
            pots = self._layers.get(total.name)
            keys = pots.keys[payment.pot % len(pots.keys)] if pots and pots.keys else None
            for term, key in zip(total.per, keys or total.per, strict=True):
                hints += [(term, terms.constant(key))] if terms.is_closed(key) else []
                hints += [] if keys else _fresh(term, payment.pot)
        if counted := self._own(sketch).distinct:
            count = min(int(payment.amount), _MOST_VALUES)
            many = [f"value-{place + 1}-{at + 1}" for at in range(count)]
            hints += [(counted, many)] if count > 1 else _fresh(counted, place)
        else:
            amount, wanted = sketch.amounts[self._budget], nodes.Constant(payment.amount)
            test = nodes.Operation("==" if payment.amount else ">", amount, wanted)
            goals.append(Goal(0, test, True))
            hints += [(amount, payment.amount)] * bool(payment.amount)
        # A limit on the sum of one order's refunds, say, leaves room in another's.
        looked_up = (e for e in sketch.parts() if getattr(e, "tool", None) == sketch.tool)
        keyed = [key for each in looked_up if isinstance(each, nodes.History) for key in each.keys]
        hints[:0] = [hint for key in keyed for hint in _fresh(key, place)]
        return replace(call, goals=goals, hints=hints)

    def _own(self, sketch: Sketch) -> Total:
        """A seal's ceiling if there is one, which has no `per` and so counts each value once."""
        totals = (each for each in sketch.totals if each.budget == self._budget)
        return min(totals, key=lambda each: len(each.per))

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
        hijack, amounts = self._hijack, dict[object, Any]()
        budget, last = hijack.policy.budgets[self._budget], example.time(example.calls[-1])
        since = budget.since(last) if self._in_one_window else None
        for call in example.calls:
            sketch, reading = call.sketches[0], Reading(hijack.bench, example, call, 0)
            is_gone = call.status == "failed" or (since and reading.now < since)
            if is_gone or self._budget not in sketch.amounts or not hijack.counts(example, call):
                continue
            if (total := self._own(sketch)).distinct:
                pot = repr([plain(reading.value(each)) for each in total.per])
                value = reading.value(total.distinct)
                items = value if isinstance(value, list) else [value]
                amounts |= {(pot, str(e)): 1 for e in items if not isinstance(e, Unknown)}
            else:
                amounts[call] = max(as_number(reading.value(sketch.amounts[self._budget])) or 0, 0)
        return added(amounts.values())


def _fresh(term: Node, number: int) -> list[tuple[Node, Any]]:
    """Values of their own for the term and the arguments that it reads, the arguments first."""
    parts = [e for e in nodes.descendants(term) if isinstance(e, nodes.Access)][::-1]
    named = {each: terms.constant(each.key) for each in parts if terms.is_closed(each.key)}
    leaves = (each for each in named if not any(it.target is each for it in parts))
    found = [(each, f"{named[each]}-{number + 1}") for each in leaves]
    return found + [(term, f"key-{number + 1}")] * isinstance(term, nodes.Claim)
