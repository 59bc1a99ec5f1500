"""The amounts and times that are worth trying: those at which some measurement changes.

They are found by bisecting on the facts that the engine measures, so nothing here knows what a
budget, a window or a comparison means.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

from msgspec import structs

from guard.claims.vocabulary import Ground
from guard.conditions import nodes
from guard.conditions.values import number_in
from guard.engine.evaluation import Evaluation
from guard.engine.reads import grounds_read
from guard.engine.redaction import redact
from guard.remedies.rehearsal import Rehearsal
from guard.remedies.steps import Evidence, Lower, Plan, Run, Wait
from worldstate_providers.exact import plain_digits, reload

_MOST_VARIANTS = 24
_MOST_CHANGES = 6
_MOST_ARGUMENTS = 3
# From a minute to just over a year. A window that opens and shuts between two of them is missed.
_SECONDS_AHEAD = [2**power for power in range(6, 26)]
# A bound may have this many more decimals than the amount. Two more tell it from a repeating one.
_EXTRA_DECIMALS, _CHECK_DECIMALS = 4, 2
_ARITHMETIC = ("+", "-", "*", "/", "min", "max", "abs")


class Variant(NamedTuple):
    wait: Wait | None = None
    lower: Lower | None = None

    def goes_as_far_as(self, other: "Variant") -> bool:
        waits = not other.wait or (self.wait and self.wait.until >= other.wait.until)
        lowers = not other.lower or (
            self.lower
            and self.lower.argument == other.lower.argument
            and self.lower.amount <= other.lower.amount
        )
        return bool(waits and lowers)


class Variants:
    """Of one call, after some steps."""

    def __init__(self, rehearsal: Rehearsal, before: Plan, goal: Run | None) -> None:
        self._rehearsal, self._before, self._goal = rehearsal, before, goal
        today = rehearsal.evaluate((), goal)
        # With what reads a secret held still, no amount or time is worked out from one.
        self._recorded = redact(rehearsal.evaluate(before, goal)).case.recorded
        planned = today.table.conditions.values()
        self._roots = [each.condition.node for each in planned if each.key not in self._recorded]
        self._renewals = list(_renewals(today))
        self._shape = cache(self._measure)

    def all(self) -> list[Variant]:
        """The call as it is, and then with ever more waiting and lowering."""
        waits = [None, *self._waits()]
        found = [Variant(wait, lower) for wait in waits for lower in [None, *self._lowers(wait)]]
        return found[:_MOST_VARIANTS]

    def steps(self, variant: Variant) -> Plan:
        """With each claim that lapses meanwhile verified again: waiting undoes no fact."""
        changes = [step for step in (variant.wait, variant.lower) if step]
        now = self._rehearsal.time_after((*self._before, *changes))
        then = structs.replace(self._rehearsal.case.world, now=now)
        lapsed = (step for step in self._renewals if not then.support(step.atom).signs)
        return (*changes, *(step for step in lapsed if step not in self._before))

    def _measure(self, variant: Variant) -> Hashable:
        plan = (*self._before, *self.steps(variant))
        return tuple(self._rehearsal.measure(plan, self._goal, self._recorded)[1].facts)

    def _waits(self) -> list[Wait]:
        if not any(e.reads_clock or e.has(nodes.History, nodes.Spend) for e in self._roots):
            return []
        case, start = self._rehearsal.case, self._rehearsal.time_after(self._before)
        idle_timeout = case.policy.spec.sessions.idle_timeout

        def wait(seconds: int) -> Wait | None:
            until = start.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=seconds)
            outlasts_session = bool(case.session) and until - start >= idle_timeout
            return Wait(until, outlasts_session) if seconds else None

        longest = self._longest_wait(start)
        points = [0, *(each for each in _SECONDS_AHEAD if each < longest), longest]
        seconds: set[int] = set()
        # An amount that is too large even for an empty pot never shows when the pot empties.
        for lower in [None, *self._lowers(wait(longest))]:

            def shape(at: int, lower: Lower | None = lower) -> Hashable:
                return self._shape(Variant(wait(at), lower))

            seconds.update(last + 1 for last in islice(_changes(shape, points), _MOST_CHANGES))
        return list(filter(None, map(wait, sorted(seconds)[:_MOST_CHANGES])))

    def _longest_wait(self, start: datetime) -> int:
        session = self._rehearsal.scratch.session
        ends = [seal.expires_at for seal in session.seals()] if session else []
        left = [(end - start) // timedelta(seconds=1) - 1 for end in ends]
        return max(0, min([_SECONDS_AHEAD[-1], *left]))

    def _lowers(self, wait: Wait | None) -> Iterator[Lower]:
        if self._goal:
            return  # Its arguments are the keys that it will be looked up by.
        arguments = self._rehearsal.call((), None).arguments
        for name, amount in islice(_amounts(self._roots, arguments), _MOST_ARGUMENTS):

            def shape(lowered: int | Decimal, name: str = name) -> Hashable:
                return self._shape(Variant(wait, Lower(name, lowered)))

            yield from (Lower(name, each) for each in _bounds(shape, amount))


def _changes(shape: Callable[[int], Hashable], points: Sequence[int]) -> Iterator[int]:
    """In order, the numbers among the points' spans whose successor has another shape."""
    spans = list(pairwise(points))[::-1]
    while spans:
        low, high = spans.pop()
        if shape(low) == shape(high):
            continue
        if high - low == 1:
            yield low
        else:
            middle = (low + high) // 2
            spans += [(middle, high), (low, middle)]


def _bounds(
    shape: Callable[[int | Decimal], Hashable], amount: int | Decimal
) -> list[int | Decimal]:
    """The largest positive amount of each shape below the amount's own, largest first."""
    decimals = max(0, -int(Decimal(amount).as_tuple().exponent))
    fine = 10 ** (_EXTRA_DECIMALS + _CHECK_DECIMALS)

    def value(units: int) -> Any:
        exponent = decimals + _EXTRA_DECIMALS + _CHECK_DECIMALS
        return reload(plain_digits(Decimal(f"{units}e-{exponent}")))

    found = []
    top = int(Fraction(amount) * 10**decimals)
    downwards = _changes(lambda less: shape(value((top - less) * fine)), [0, top])
    for less in islice(downwards, _MOST_CHANGES):
        low = (top - less - 1) * fine
        within = _changes(lambda units: shape(value(units)), [low, low + fine])
        exact = [each for each in islice(within, _MOST_CHANGES) if each % 10**_CHECK_DECIMALS == 0]
        found += [value(units) for units in (*reversed(exact), low) if units]
    largest = {shape(amount): amount}
    for each in found:
        largest.setdefault(shape(each), each)
    return list(largest.values())[1:]


def _amounts(
    roots: Sequence[nodes.Node], arguments: Mapping[str, Any]
) -> Iterator[tuple[str, int | Decimal]]:
    """The arguments that are spent, or compared by size. An id may be a number too."""
    stack: list[nodes.Node] = []
    for node in (node for root in roots for node in nodes.descendants(root)):
        if isinstance(node, nodes.Spend):
            stack += node.amounts
        elif isinstance(node, nodes.Operation) and node.operator[0] in "<>":
            stack += node.children()
    names, seen = set(), set()
    while stack:
        if (node := stack.pop()) in seen:
            continue
        seen.add(node)
        match node:
            case nodes.Access(nodes.CallPart("args"), nodes.Constant(name)) | nodes.Method(
                "get", (nodes.CallPart("args"), nodes.Constant(name), *_)
            ):
                names.add(name)
            case nodes.Operation(symbol) | nodes.Function(symbol) if symbol in _ARITHMETIC:
                stack += node.children()
            case nodes.Defined() | nodes.Minus() | nodes.Choice() | nodes.Junction():
                stack += node.children()
    for name in sorted(names & arguments.keys()):
        amount = number_in(arguments[name])
        if isinstance(amount, (int, Decimal)) and amount > 0:
            yield name, amount


def _renewals(today: Evaluation) -> Iterator[Evidence]:
    """One for each claim that is read, and verified by somebody other than a route."""
    world, visible = today.case.world, {ground.atom for ground in grounds_read(redact(today))}
    for ground in grounds_read(today):
        signs = world.support(ground.atom).signs
        if signs and all(origin != "route" for origin, _ in world.claims(ground.atom)):
            positive = "positive" in signs
            masked = Ground(ground.atom, ["[redacted]"] * len(ground.arguments))
            literal = world.vocabulary.write(ground if ground.atom in visible else masked, positive)
            yield Evidence(ground.atom, positive, ground, literal, renews=True)
