"""Turns the solver's choices into whole plans, and keeps the cheapest that a dry run bears out."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from guard.common.errors import GuardError, LimitError, RefusedError
from guard.engine.evaluation import Evaluation
from guard.engine.explain.next_steps import lookups_in
from guard.engine.redaction import Secrets, split_call
from guard.remedies.choices import Choices, is_prohibited
from guard.remedies.rehearsal import Rehearsal, hoped_of_results
from guard.remedies.scratch import Scratch
from guard.remedies.steps import Approval, Evidence, Lower, Plan, Run, Step, Wait, price_of, to_wire
from guard.store import Store

_MOST_PLANS = 3
_MOST_STEPS = 20
_MOST_CHOICES = 8


def find_remedies(
    refused: Evaluation, store: Store, clock: Callable[[], datetime], request_bytes: int
) -> list[list[dict[str, Any]]]:
    """`refused` still has its redacted arguments. A search that fails changes no answer."""
    if refused.case.call is None or refused.table.faults:
        return []
    scratch = Scratch(store, clock, refused)
    planner = _Planner(Rehearsal(refused, scratch, request_bytes))
    try:
        with suppress(LimitError, RefusedError):  # The effort is spent, or the session has ended.
            planner.search()
    except Exception as error:
        # Only the gate's own messages are known to hold nothing from the call.
        cause = error if isinstance(error, GuardError) else type(error)
        logging.getLogger("guard").error("the search for remedies failed: %s", cause)
    return list(map(to_wire, planner.plans))


class _Planner:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self._secrets = Secrets(split_call(rehearsal.case).secrets)
        self._searched: set[tuple[frozenset[Step], tuple[Run, ...]]] = set()
        self.plans: list[Plan] = []

    def search(self) -> None:
        for found in self._ways((), ()):
            plan = self._without_spare_steps(found)
            # An amount or a time that made room for a spare call is not the best one.
            has_spare_call = any(isinstance(step, Run) for step in {*found} - {*plan})
            if has_spare_call and any(isinstance(step, (Lower, Wait)) for step in found):
                continue
            is_new = _gist(plan) not in map(_gist, self.plans)
            if plan and is_new and not self._lifts_prohibition(plan):
                plans = [*self.plans, self._with_hoped_results(plan)]
                self.plans = sorted(plans, key=price_of)[:_MOST_PLANS]

    def _with_hoped_results(self, plan: Plan) -> Plan:
        """With each call naming the later conditions that its result will have to meet."""
        steps = list(plan)
        for end, goal in enumerate([*plan, None]):
            if end and (goal is None or isinstance(goal, Run)):
                table = self._rehearsal.measure(plan[:end], goal)[1]
                for *_, condition in hoped_of_results(table, plan[:end]):
                    tools = {each.tool for each in lookups_in(condition.node)}
                    for at, step in enumerate(steps[:end]):
                        if isinstance(step, Run) and step.tool in tools:
                            passes = tuple(dict.fromkeys([*step.passes, condition.subject]))
                            steps[at] = replace(step, passes=passes)
        return tuple(steps)

    def _ways(self, before: Plan, goals: tuple[Run, ...]) -> Iterator[Plan]:
        """Longer plans that get the last goal allowed, or with none the refused call itself."""
        goal, allows = goals[-1] if goals else None, self._rehearsal.allows
        if len(before) > _MOST_STEPS:
            return
        if allows(before, goal):
            yield before
            return
        is_dear = len(self.plans) == _MOST_PLANS and price_of(before) >= price_of(self.plans[-1])
        if is_dear or (frozenset(before), goals) in self._searched:
            return
        self._searched.add((frozenset(before), goals))
        starts: list[tuple[Plan, tuple[Run, ...]]] = []
        for choice in islice(Choices(self._rehearsal, before, goal, self._secrets), _MOST_CHOICES):
            if choice.calls:
                starts += [(before, choice.calls)] if {*goals}.isdisjoint(choice.calls) else []
                continue
            for evidence in choice.evidence:
                plan = _with_evidence((*before, *choice.changes), evidence) + choice.approval
                if len(plan) > _MOST_STEPS:
                    continue
                if allows(plan, goal):
                    yield plan
                elif plain := tuple(step for step in evidence if not step.supposes):
                    # The claims have brought something new to light.
                    starts.append((_with_evidence(before, plain), ()))
        for start, calls in starts:
            for prepared in self._ways_to_make(start, calls, goals):
                yield from self._ways(prepared, goals)

    def _ways_to_make(
        self, before: Plan, calls: tuple[Run, ...], goals: tuple[Run, ...]
    ) -> list[Plan]:
        """Longer plans with each of the calls in them. One call may shut the door on another."""
        for order in dict.fromkeys([calls, calls[::-1]]):
            plans = [before]
            for call in order:
                longer = [each for plan in plans for each in self._ending_in(plan, call, goals)]
                plans = sorted(longer, key=price_of)[:_MOST_PLANS]
            if plans:
                return plans
        return []

    def _ending_in(self, before: Plan, call: Run, goals: tuple[Run, ...]) -> list[Plan]:
        if call in before:
            return [before]
        return [(*plan, call) for plan in islice(self._ways(before, (*goals, call)), _MOST_PLANS)]

    def _without_spare_steps(self, plan: Plan) -> Plan:
        for at in reversed(range(len(plan))):
            if self._rehearsal.allows(shorter := plan[:at] + plan[at + 1 :], None):
                return self._without_spare_steps(shorter)
        return plan

    def _lifts_prohibition(self, plan: Plan) -> bool:
        """One may run out, or not cover a smaller amount. No claim or call may set it aside."""
        for at, goal in enumerate([*plan, None]):
            if goal is None or isinstance(goal, Run):
                changes = tuple(step for step in plan[:at] if _changes_no_fact(step))
                if is_prohibited(self._rehearsal.evaluate(changes, goal)):
                    return True
        return False


def _changes_no_fact(step: Step) -> bool:
    return isinstance(step, (Lower, Wait)) or (isinstance(step, Evidence) and step.renews)


def _gist(plan: Plan) -> set[Hashable]:
    """The same for plans that differ only in their order, their figures or the values hoped for."""
    claims = {(step.atom, step.positive) for step in plan if isinstance(step, Evidence)}
    lowered = {step.argument for step in plan if isinstance(step, Lower)}
    waits = {Wait for step in plan if isinstance(step, Wait)}
    return {*claims, *lowered, *waits, *(e for e in plan if isinstance(e, (Run, Approval)))}


def _with_evidence(plan: Plan, evidence: tuple[Evidence, ...]) -> Plan:
    """A claim is supplied once, however many calls read its value."""
    steps = list(plan)
    for new in evidence:
        for at, old in enumerate(steps):
            if isinstance(old, Evidence) and (old.atom, old.positive) == (new.atom, new.positive):
                passes = tuple(dict.fromkeys(old.passes + new.passes))
                steps[at] = replace(old, supposes=old.supposes | new.supposes, passes=passes)
                break
        else:
            steps.append(new)
    return tuple(steps)
