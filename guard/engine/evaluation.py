"""Measures a case and solves it."""

from collections.abc import Iterator

from msgspec import Struct, structs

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


class Evaluation(Struct):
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
    def observed(self) -> "Evaluation | None":
        """The same call with everything enforced, if anything that applies to it is observed."""
        answer = self.answer.observed
        return Evaluation(self.case, self.table, answer, self.solver) if answer else None

    @property
    def has_failed(self) -> bool:
        """Whether this is the answer given without the solver."""
        return self.answer is _FAILED


def measure(case: Case, solver: Solves) -> FactTable:
    if (call := case.call) is None:
        return _with_faults(FactTable(), case)
    case.world.user = call.user
    table = measure_scope(plan := plan_of(case, call), case, call)
    if named := plan.before_default:
        matches = (e for e in table.found if e[0] == "matches" and e[1] < len(named.entries))
        if "needs_default" not in solver.answer((*named.scope.facts, *matches)).model:
            table = measure_scope(plan := plan.without_default, case, call)
    if not plan.skips_conditions:
        Measurer(case, call, table, solver).measure(plan)
    if case.approval:
        table.found += approval_facts(table, case.approval, call.user)
    if plan.ambiguous:
        table.faults += _claims_read_as_functions(case, plan)
    return _with_faults(table, case) if case.faults or table.faults else table


def _claims_read_as_functions(case: Case, plan: Plan) -> Iterator[Fault]:
    """A list in place of a key must not get `count(args.order) < 3` past the claim of that name."""
    vocabulary = case.world.vocabulary
    given = (claim for layer in case.world.layers for claim in layer.strangers)
    claimed = {(vocabulary.predicate(each.predicate), len(each.arguments)) for each in given}
    for name, arity in sorted(plan.ambiguous):
        if (name, arity) in claimed or vocabulary.arities.get(name) == arity:
            message = f"{name} is both a function and a claim here; list the policy's `claims`"
            yield Fault("invalid_input", message)


def evaluate(case: Case, solver: Solves) -> Evaluation:
    try:
        table = measure(case, solver)
        key = table.plan and table.plan.shape, *table.outcomes, None, *table.found
        if (answer := solver.known(key)) is None:
            check_size(case, len(table.facts) if table.outcomes else 0)
            answer = solver.answer(tuple(table.facts), key)
    except LimitError as error:
        if any(fault.halts for fault in case.faults):
            raise
        # Keeping the conditions measured so far would make their order matter.
        fault = Fault(error.code, str(error), halts=True)
        return evaluate(structs.replace(case, faults=(*case.faults, fault)), solver)
    answer.verdict  # noqa: B018 (raises unless the rules reached one)
    return Evaluation(case, table, answer, solver)


def failure(case: Case, message: str, solver: Solves) -> Evaluation:
    """The answer when the gate itself has failed, and so can't ask the solver."""
    table = FactTable()
    table.faults.append(Fault("gate_error", message, halts=True))
    case = structs.replace(case, faults=tuple(table.faults), recorded={}, lookups=Lookups())
    return Evaluation(case, table, _FAILED, solver)


def plan_of(case: Case, call: Call) -> Plan:
    plan = case.policy.plan(call.agent_id, call.tool)
    if case.session and case.session.seals:
        plan = plan.under(case.session.seals)
    if call.conditions:
        plan = plan.with_own(call.conditions)
    is_halted = case.faults and any(fault.halts for fault in case.faults)
    return plan.without_conditions if is_halted else plan


def _with_faults(table: FactTable, case: Case) -> FactTable:
    table.faults[:] = dict.fromkeys([*case.faults, *table.faults])
    for number, fault in enumerate(table.faults):
        table.found.append(("fault", number, fault.code))
        table.found += [("fault_tag", number, "observed")] * fault.is_observed
    return table
