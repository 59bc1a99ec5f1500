"""The amounts and times that are worth trying: those at which some measurement changes.

They are found by bisecting on the facts that the engine measures, so nothing here knows what a
budget, a window or a comparison means.
"""

from collections.abc import Hashable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from guard.claims.vocabulary import Ground
from guard.conditions import nodes
from guard.engine.evaluation import Evaluation
from guard.engine.explain.amounts import MOST_CHANGES, amounts, bounds, changes_of
from guard.engine.reads import grounds_read
from guard.engine.redaction import redact
from guard.remedies.rehearsal import Rehearsal
from guard.remedies.steps import Evidence, Lower, Plan, Run, Wait

_MOST_VARIANTS = 24
# From a minute to just over a year. A window that opens and shuts between two of them is missed.
_SECONDS_AHEAD = [2**power for power in range(6, 26)]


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

            seconds.update(last + 1 for last in islice(changes_of(shape, points), MOST_CHANGES))
        return list(filter(None, map(wait, sorted(seconds)[:MOST_CHANGES])))

    def _longest_wait(self, start: datetime) -> int:
        session = self._rehearsal.scratch.session
        ends = [seal.expires_at for seal in session.seals()] if session else []
        left = [(end - start) // timedelta(seconds=1) - 1 for end in ends]
        return max(0, min([_SECONDS_AHEAD[-1], *left]))

    def _lowers(self, wait: Wait | None) -> Iterator[Lower]:
        if self._goal:
            return  # Its arguments are the keys that it will be looked up by.
        arguments = self._rehearsal.call((), None).arguments
        for name, amount in amounts(self._roots, arguments):

            def shape(lowered: int | Decimal, name: str = name) -> Hashable:
                return self._shape(Variant(wait, Lower(name, lowered)))

            yield from (Lower(name, each) for each in bounds(shape, amount))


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
