"""Dry runs: the engine's answer to a call, if some steps had been taken before it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from msgspec import structs

from guard.claims.index import ClaimIndex
from guard.claims.signatures import supposedly_signed
from guard.claims.usual import as_claim
from guard.claims.vocabulary import Atom
from guard.claims.world import World
from guard.common.errors import LimitError
from guard.common.wording import spell
from guard.engine.case import Call, Case
from guard.engine.encode.approvals import approval_facts, shown_as
from guard.engine.encode.history import NOT_KEPT
from guard.engine.encode.table import FactTable, Note
from guard.engine.evaluation import Evaluation, measure
from guard.engine.explain.next_steps import lookups_in
from guard.engine.lookups import Lookups
from guard.policy.entry import Condition
from guard.remedies.scratch import Scratch
from guard.remedies.steps import Approval, Evidence, Lower, Plan, Run, Wait
from worldstate_providers import Claim
from worldstate_providers.exact import reload

# Effort is counted in facts, and other work in the facts that would take about as long.
_EFFORT = 400_000
_EFFORT_OF_MEASURING = 100
_EFFORT_OF_SOLVING, _EFFORT_PER_SOLVED_FACT = 300, 10
_EFFORT_OF_RECALLED_CALL = 5
_BYTES_PER_EFFORT = 32
_SHARE_OF_MEASURING_STEPS = 10


class Rehearsal:
    """A `goal` is the call to decide: a step's, or None for the one that was refused."""

    def __init__(self, refused: Evaluation, scratch: Scratch, request_bytes: int) -> None:
        assert refused.case.call is not None
        self.case, self._call, self._solver = refused.case, refused.case.call, refused.solver
        steps = self.case.limits.measuring_steps // _SHARE_OF_MEASURING_STEPS
        self._limits = replace(self.case.limits, measuring_steps=steps)
        self._scratch_after = cache(self._make_calls)
        self._effort_left = _EFFORT
        self._effort_each = _EFFORT_OF_MEASURING + request_bytes // _BYTES_PER_EFFORT
        self.scratch, self.allows = scratch, cache(self._allows)

    def spend(self, effort: int) -> None:
        self._effort_left -= effort
        if self._effort_left < 0:
            raise LimitError("the search for remedies has reached its limit")

    def evaluate(self, plan: Plan, goal: Run | None) -> Evaluation:
        case, table = self.measure(plan, goal)
        facts = tuple(table.facts)
        self.spend(_EFFORT_OF_SOLVING + _EFFORT_PER_SOLVED_FACT * len(facts))
        return Evaluation(case, table, self._solver.answer(facts), self._solver)

    def measure(
        self, plan: Plan, goal: Run | None, recorded: Mapping[str, Any] | None = None
    ) -> tuple[Case, FactTable]:
        call, scratch = self.call(plan, goal), self._scratch_after(plan)
        assert scratch is not None
        case = structs.replace(
            self.case,
            limits=self._limits,
            call=call,
            approval=None,
            world=self._world(plan),
            recorded=recorded or {},
            lookups=Lookups(scratch.recall),
        )
        table = measure(case, self._solver)
        recalled = sum(len(each) for each in case.lookups.answers.values() if type(each) is list)
        self.spend(self._effort_each + len(table.facts) + _EFFORT_OF_RECALLED_CALL * recalled)
        _suppose_values(table, plan)
        table.facts += [("measured", at, truth) for at, truth, _ in hoped_of_results(table, plan)]
        # With a call taken out of a plan, its approval must not pass to the next one.
        if plan and isinstance(plan[-1], Approval) and plan[-1].tool == call.tool:
            _suppose_approval(table, plan[-1], call.user)
        return case, table

    def call(self, plan: Plan, goal: Run | None) -> Call:
        if goal:
            return self._call._replace(tool=goal.tool, arguments=reload(goal.keys), conditions=())
        lowered = {step.argument: step.amount for step in plan if isinstance(step, Lower)}
        return self._call._replace(arguments=self._call.arguments | lowered)

    def time_after(self, plan: Plan) -> datetime:
        return max([self.case.world.now, *(step.until for step in plan if isinstance(step, Wait))])

    def _allows(self, plan: Plan, goal: Run | None) -> bool:
        """Whether each call in the plan is allowed, and then the goal."""
        return bool(self._scratch_after(plan)) and self._decide(plan, goal).decision == "allow"

    def _decide(self, plan: Plan, goal: Run | None) -> Evaluation:
        evaluation, scratch = self.evaluate(plan, goal), self._scratch_after(plan)
        own = evaluation.table.plan
        may_be_rejected = (plan and isinstance(plan[-1], Approval)) or (own and own.may_stop_asking)
        is_open = may_be_rejected and evaluation.decision == "allow"
        if scratch and (is_open or evaluation.reason == "approval_required"):
            return scratch.with_answers_on_file(evaluation)
        return evaluation

    def _make_calls(self, plan: Plan) -> Scratch | None:
        """None if one of the plan's calls would not be allowed."""
        if not plan:
            return self.scratch
        before, last = plan[:-1], plan[-1]
        scratch = self._scratch_after(before)
        if scratch is None or not isinstance(last, Run):
            return scratch
        evaluation = self._decide(before, last)
        return scratch.after(evaluation) if evaluation.decision == "allow" else None

    def _world(self, plan: Plan) -> World:
        world, now = self.case.world, self.time_after(plan)
        layers = list(world.layers)
        if now != world.now:
            # The gate asks its routes again by itself. They are taken to answer as they did.
            for at, layer in enumerate(layers):
                if layer.origin == "route":
                    claims = (each for atom in layer.by_atom for each in _renewed(world, atom, now))
                    layers[at] = ClaimIndex(claims, world.vocabulary, "route")
        evidence = (step for step in plan if isinstance(step, Evidence))
        if supplied := [claim for step in evidence for claim in _claims(world, step, now)]:
            layers = [layer for layer in layers if layer.origin != "request"]
            layers.append(ClaimIndex([*world.own_claims(), *supplied], world.vocabulary, "request"))
        return structs.replace(world, layers=layers, now=now)


def comparison(note: Note) -> str:
    """Names a measurement in a way that doesn't depend on the table's numbers."""
    return f"{note.node} {spell(dict(note.variables))}"


def _claims(world: World, step: Evidence, now: datetime) -> Iterator[Claim]:
    if step.renews:
        yield from _renewed(world, step.atom, now)
    elif not step.supposes:
        declared = world.vocabulary.declarations.get(step.atom[0])
        claim = Claim.model_construct(
            predicate=step.atom[0],
            arguments=tuple(step.ground.arguments),
            polarity="+" if step.positive else "-",
            status="verified",
            source=min(declared.sources) if declared and declared.sources else None,
            observed_at=now,
        )
        yield _as_needed(world, step.atom, claim)


def _renewed(world: World, atom: Atom, now: datetime) -> Iterator[Claim]:
    for _, claim in world.claims(atom):
        if claim.status == "verified" and not world.flaw(atom[0], claim):
            yield _as_needed(world, atom, as_claim(claim, observed_at=now, expires_at=None))


def _as_needed(world: World, atom: Atom, claim: Claim) -> Claim:
    keys = world.vocabulary.keys(atom[0])
    return supposedly_signed(vars(claim), keys) if keys else claim


def _suppose_values(table: FactTable, plan: Plan) -> None:
    """No value can be made up for a claim, so its comparisons are written down as supposed."""
    valued = {
        table.atoms[step.atom]: dict(step.supposes)
        for step in plan
        if isinstance(step, Evidence) and step.supposes and step.atom in table.atoms
    }
    if not valued:
        return
    table.facts += [("asserted", atom, "positive") for atom in valued]
    for number, note in enumerate(table.notes):
        lacked = [gap.claim and table.atoms[gap.claim.ground.atom] for gap in note.gaps]
        truths = {valued[at].get(comparison(note)) if at in valued else None for at in lacked}
        if truths in ({True}, {False}):
            table.facts.append(("measured", number, "true" if True in truths else "false"))


def hoped_of_results(table: FactTable, plan: Plan) -> Iterator[tuple[int, str, Condition]]:
    """Each test that waits only for a step's result, the truth that helps, and its condition."""
    if not (tools := {step.tool for step in plan if isinstance(step, Run)}):
        return
    beneath: dict[int, list[tuple[int, bool]]] = {}
    for name, node, *terms in table.layout.facts:
        if name in ("part", "negation", "choice"):
            operands = terms if name == "negation" else terms[1:]  # A choice's test has no side.
            beneath.setdefault(node, []).extend((each, name == "negation") for each in operands)
    seen = set()
    for root, (_, condition, *_) in table.conditions.items():
        if tools.isdisjoint(each.tool for each in lookups_in(condition.node)):
            continue
        stack = [(root, condition.passes_if)]
        while stack:
            node, helps = stack.pop()
            if node not in seen:
                seen.add(node)
                stack += [(each, helps != flips) for each, flips in beneath.get(node, ())]
                if {gap.message for gap in table.note(node).gaps} == {NOT_KEPT}:
                    yield node, str(helps).lower(), condition


def _suppose_approval(table: FactTable, step: Approval, user: str | None) -> None:
    asking = [("entry", number) for number in range(len(table.entries))]
    asking += [("condition", number) for number in table.conditions]
    shown = {shown_as(table, each) for each in asking}
    approvers = [{"name": user or "", "roles": roles} for roles in [(), *step.roles]]
    approval = {"repeated": False, "approvers": approvers, "shown": shown}
    table.facts += approval_facts(table, approval, user)
