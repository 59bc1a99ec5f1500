"""Measures a case and solves it."""

from dataclasses import dataclass, replace

from guard.common.errors import LimitError
from guard.common.programs import Answer, Fact, Model, Solves
from guard.engine.case import Call, Case, Fault
from guard.engine.encode.approvals import approval_facts
from guard.engine.encode.measure import Measurer, check_size
from guard.engine.encode.scope import measure_scope
from guard.engine.encode.table import FactTable
from guard.engine.lookups import Lookups
from guard.policy.plan import Plan

_FAULT = "fault", 0, "gate_error"
_FINDING = "finding", "gate_error", ("fault", 0)
_FAILED = Answer(
    (_FAULT,),
    {
        "decision": (("step_up",),),
        "reason": (("gate_error",),),
        "finding": (_FINDING[1:],),
        "ranked": ((0, "gate_error"),),
    },
    lambda _: {
        "because": (
            (("decision", "step_up"), "gravest_finding", _FINDING),
            (_FINDING, "fault", _FAULT),
        )
    },
)
"""What the rules give for a lone `gate_error`."""


@dataclass(slots=True)
class Evaluation:
    """A case, what was measured of it, and what the rules made of that."""

    case: Case
    table: FactTable
    answer: Answer
    solver: Solves

    @property
    def decision(self) -> str:
        return self.answer.verdict[0]

    @property
    def reason(self) -> str:
        return self.answer.verdict[1]

    @property
    def model(self) -> Model:
        return self.answer.model

    @property
    def facts(self) -> tuple[Fact, ...]:
        return self.answer.facts

    @property
    def has_failed(self) -> bool:
        """Whether this is the answer given without the solver."""
        return self.answer is _FAILED


def measure(case: Case, solver: Solves) -> FactTable:
    table = FactTable() if case.call is None else _measure_call(case, case.call, solver)
    if case.faults or (table.plan and table.plan.scope.constraints):
        table.faults[:] = dict.fromkeys([*case.faults, *table.faults])
        table.found += [("fault", number, each.code) for number, each in enumerate(table.faults)]
    return table


def evaluate(case: Case, solver: Solves) -> Evaluation:
    try:
        table = measure(case, solver)
        if (answer := solver.known(key := table.key())) is None:
            check_size(case, len(table.facts) if table.outcomes else 0)
            answer = solver.answer(tuple(table.facts), key)
    except LimitError as error:
        if any(fault.halts for fault in case.faults):
            raise
        # Keeping the conditions measured so far would make their order matter.
        fault = Fault(error.code, str(error), halts=True)
        return evaluate(replace(case, faults=(*case.faults, fault)), solver)
    answer.verdict  # noqa: B018 (raises unless the rules reached one)
    return Evaluation(case, table, answer, solver)


def failure(case: Case, message: str, solver: Solves) -> Evaluation:
    """The answer when the gate itself has failed, and so can't ask the solver."""
    table = FactTable()
    table.faults.append(Fault("gate_error", message, halts=True))
    case = replace(case, faults=tuple(table.faults), recorded={}, lookups=Lookups())
    return Evaluation(case, table, _FAILED, solver)


def plan_of(case: Case, call: Call) -> Plan:
    plan = case.policy.plan(call.agent_id, call.tool)
    if case.session and case.session.seals:
        plan = plan.under(case.session.seals)
    if call.conditions:
        plan = replace(plan, own=call.conditions)
    is_halted = case.faults and any(fault.halts for fault in case.faults)
    return plan.without_conditions if is_halted else plan


def _measure_call(case: Case, call: Call, solver: Solves) -> FactTable:
    table = measure_scope(plan := plan_of(case, call), case, call)
    if named := plan.before_default:
        matches = (e for e in table.found if e[0] == "matches" and e[1] < len(named.entries))
        if "needs_default" not in solver.answer((*named.scope.facts, *matches)).model:
            table = measure_scope(plan := plan.without_default, case, call)
    if not plan.skips_conditions:
        measurer, conditions = Measurer(case, call, table, solver), plan.conditions
        measurer.spend(plan.steps)
        first_own = len(conditions) - len(plan.own)
        measurer.measure(conditions[:first_own])
        if case.world.may_contradict_itself():
            measurer.evidence.enter_own_conflicts(table)
        if plan.own:
            measurer.measure(conditions[first_own:], first_own)
    if case.approval:
        table.found += approval_facts(table, case.approval)
    return table
