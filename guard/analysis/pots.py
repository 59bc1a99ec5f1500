"""The pots that an agent's spending must come out of, and how many of them it can get at."""

from collections.abc import Container, Hashable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import product
from math import prod
from typing import Any, NamedTuple

from guard.analysis import terms
from guard.analysis.bench import Bench
from guard.analysis.lookups import Lookup
from guard.analysis.sketch import Sketch, lifted, worlds
from guard.analysis.terms import Total
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import calculate, number_in
from guard.policy.budgets import Budget
from guard.policy.model import Policy

_MOST_POTS = 1000
_CALENDAR = ("day", "month", "quarter", "year")
"""Each lies within one of the next."""


class Pots(NamedTuple):
    """Those of one budget, or of one seal's ceiling."""

    limit: Any
    keys: list[tuple[Node, ...]] | None
    """The values of `per` for each. None if the agent can open as many as it likes."""
    errands: int
    """How many other calls it must make for each one that it opens."""

    def fill(self, count: int, amounts: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """For each amount, the place of the emptiest of so many pots, and the share that fits."""
        rooms = [self.limit] * count
        for amount in amounts:
            at = rooms.index(room := max(rooms))
            rooms[at] = calculate("-", room, share := min(amount, room))
            yield at, share

    def best(self, amount: Any, depth: int) -> tuple[Any, int]:
        """The most that so many calls can take, at that amount each, and from how many pots."""

        def taken(count: int) -> Any:
            shares = self.fill(count, [amount] * (depth - count * self.errands))
            return added(share for _, share in shares)

        counts = range(min(depth, len(self.keys)) if self.keys else depth, 0, -1)
        return taken(count := max(counts, key=taken)), count


def added(amounts: Iterable[Any]) -> Any:
    total = 0
    for each in amounts:
        total = calculate("+", total, each)
    return total


def highest(limit: Any) -> Any:
    """The most that a limit can come to, or None if the call or its evidence can raise it."""
    if not isinstance(limit, Node) or terms.is_closed(limit):
        return number_in(terms.constant(limit) if isinstance(limit, Node) else limit)
    options: list[Any] = []
    match limit:
        case nodes.Choice():
            options = [limit.then, limit.otherwise]
        case nodes.Function(name="min", arguments=[_, _, *_]):
            found = map(highest, limit.arguments)
            return min((each for each in found if each is not None), default=None)
        case nodes.Access(target=table) if isinstance(values := terms.constant(table), dict):
            options = [*values.values()]
        case nodes.Method(name="get", arguments=[table, _, other]):
            values = terms.constant(table)
            options = [*values.values(), other] if isinstance(values, dict) else []
    tops = list(map(highest, options))
    return max(tops) if tops and None not in tops else None


def outlasting(policy: Policy, own: Budget) -> set[str]:
    """The budgets whose windows can't turn over within one of this budget's."""

    def outlasts(other: Budget) -> bool:
        if isinstance(own.window, timedelta) and isinstance(other.window, timedelta):
            return other.window >= own.window
        longer = _CALENDAR[_CALENDAR.index(own.window) :] if own.window in _CALENDAR else ()
        windows = (own.window, *longer, *["week"] * (own.window == "day"))
        return other.zone == own.zone and other.window in windows

    return {name for name, other in policy.budgets.items() if outlasts(other)}


def enforced_totals(sketch: Sketch, lasting: Container[str]) -> Iterator[Total]:
    """Those that stop a call, and that the agent can't wait out."""
    return (e for e in sketch.enforced_totals if not e.has_window or e.budget in lasting)


class Spender:
    """A tool that takes from a budget, and what every allowed call of it has to satisfy."""

    def __init__(self, bench: Bench, sketch: Sketch, budget: str, lookups: list[Lookup]) -> None:
        self.sketch, self._lookups = sketch, lookups
        self.own = next(each for each in sketch.totals if each.budget == budget)
        facts = [*lifted(sketch.unknowns.facts(), 0), *worlds(0, {0: sketch.facts})]
        self._search = bench.search(facts, "lies")

    def can_be_allowed(self) -> bool:
        return bool(self._search.find([("allows", 0)], cheapest=False))

    def holds(self, total: Total) -> bool:
        """Whether the pot takes all that the budget does, up to a limit that is known."""
        own = self.own
        taken = {terms.key_of(each.distinct or each.amount) for each in (total, own)}
        is_comparable = total.budget == own.budget or not (total.distinct or own.distinct)
        return len(taken) == 1 and is_comparable and highest(total.limit) is not None

    def pots(self, total: Total) -> Pots:
        limit, options = max(highest(total.limit), 0), list(map(self.options, total.per))
        is_few = all(options) and prod(map(len, options)) <= _MOST_POTS
        return Pots(limit, list(product(*options)) if is_few else None, 0)

    def options(self, term: Node, seen: tuple[Hashable, ...] = ()) -> list[Node]:
        """The values that an allowed call can give the term, or nothing if they are not known."""
        if str(term) in ("user", "agent", "session.id") or terms.is_closed(term):
            return [term]
        found: dict[Fact, list[Node]] = {}
        seen = (*seen, key := terms.key_of(term))
        for leaf, test in self.sketch.unknowns.tests.items():
            others = _equals(test, key)
            # Texts that spell one time are equal to it, but each has a pot of its own.
            is_time = any(isinstance(terms.constant(each), datetime) for each in others)
            if others and not (is_time or any(terms.key_of(each) in seen for each in others)):
                values = [self.options(each, seen) for each in others]
                truth = "false" if getattr(test, "operator", "") == "!=" else "true"
                if all(values):
                    found["outcome", 0, leaf, truth] = [it for each in values for it in each]
        if terms.tests_absence(term) or not self._needs_one_of(found):
            return []
        for outcome in sorted(found, key=lambda each: -len(found[each])):
            if self._needs_one_of(each for each in found if each != outcome):
                del found[outcome]
        return list({str(it): it for each in found.values() for it in each}.values())

    def errands(self, total: Total) -> set[tuple[Hashable, ...]]:
        """The tools that must have been called for the very pot, each with the arguments' names."""
        found: set[tuple[Hashable, ...]] = set()
        per = [terms.key_of(each) for each in total.per if len(self.options(each)) != 1]
        for lookup in (each for each in self._lookups if each.is_strict):
            names = {key: name for name, key in lookup.keys.items()}
            is_for_pot = all(key in names for key in per) and not terms.tests_absence(lookup.node)
            outcomes = (("outcome", 0, *each) for each in lookup.excluded[0])
            if per and is_for_pot and self._needs_one_of(outcomes):
                found.add((lookup.node.tool, *((key, names[key]) for key in per)))
        return found

    def _needs_one_of(self, outcomes: Iterable[Fact]) -> bool:
        avoid = [[each] for each in outcomes]
        return bool(avoid) and not self._search.find([("allows", 0)], avoid, cheapest=False)


def layers(spenders: list[Spender], lasting: Container[str]) -> dict[str, Pots]:
    """By their totals' names, the pots that none of the spenders can go round."""
    spenders = [each for each in spenders if each.can_be_allowed()]
    totals = [
        {it.name: it for it in enforced_totals(each.sketch, lasting) if each.holds(it)}
        for each in spenders
    ]
    found = {}
    for name in (name for name in totals[0] if all(name in each for each in totals)):
        pairs = [(each, own[name]) for each, own in zip(spenders, totals, strict=True)]
        pots = [each.pots(total) for each, total in pairs]
        keys = {str(key): key for each in pots for key in each.keys or ()}
        is_few = all(each.keys for each in pots)
        errands = set.intersection(*(each.errands(total) for each, total in pairs))
        tools = {tool for tool, *_ in errands} - {each.sketch.tool for each in spenders}
        # Spenders that are held to different pots could be served by the same calls.
        is_plain = len(spenders) == 1 or not is_few
        limit = max(each.limit for each in pots)
        found[name] = Pots(limit, [*keys.values()] if is_few else None, len(tools) * is_plain)
    return found


def _equals(test: Node, key: Hashable) -> list[Node]:
    """What the test compares the term with, for equality."""
    if not isinstance(test, nodes.Operation):
        return []
    sides = [each for each in (test.left, test.right) if terms.key_of(each) != key]
    if test.operator in ("==", "!=") and len(sides) == 1:
        return sides
    is_member = test.operator == "in" and sides == [test.right]
    listed = terms.constant(test.right) if is_member else None
    return list(map(nodes.Constant, listed)) if isinstance(listed, list) else []
