"""Measures a case and solves it."""

from dataclasses import dataclass, field, replace

from guard.common.errors import GuardError, LimitError
from guard.common.programs import Fact, Model, Solves
from guard.engine.case import Case, Fault
from guard.engine.encode.approvals import measure_approval
from guard.engine.encode.measure import Measurer
from guard.engine.encode.scope import measure_scope
from guard.engine.encode.seals import measure_seals, seal_ceilings
from guard.engine.encode.table import FactTable
from guard.engine.lookups import Lookups


@dataclass(slots=True)
class Evaluation:
    case: Case
    table: FactTable
    facts: tuple[Fact, ...]
    model: Model
    solver: Solves
    decision: str = field(init=False)
    reason: str = field(init=False)

    def __post_init__(self) -> None:
        try:
            ((self.decision,),), ((self.reason,),) = self.model["decision"], self.model["reason"]
        except (KeyError, ValueError):
            raise GuardError("the rules reached no single decision") from None

    @property
    def has_failed(self) -> bool:
        """Whether this is the answer given without the solver."""
        return isinstance(self.solver, _Failed)


def measure(case: Case, solver: Solves) -> FactTable:
    table = FactTable()
    table.faults += case.faults
    if (call := case.call) is not None:
        measure_scope(table, case, call)
        if case.session:
            measure_seals(table, case, call)
        if not (case.faults and any(fault.halts for fault in case.faults)):
            measurer = Measurer(case, call, table, solver)
            try:
                for number, entry in enumerate(table.entries):
                    measurer.enter_conditions(number, entry.conditions, sealed=entry.is_sealed)
                spends = case.policy.plan(call.agent_id, call.tool).spends
                if table.seal_flaws and any(
                    each.is_sealed and each.spend for each in table.entries
                ):
                    spends = tuple(case.policy.spends(table.entries))
                if spends:
                    measurer.enter_conditions("budgets", (*spends, *seal_ceilings(case, spends)))
                measurer.evidence.enter_own_conflicts(table)
                measurer.enter_conditions("request", call.conditions)
            except LimitError as error:
                # Keeping the conditions measured so far would make their order matter.
                fault = Fault(error.code, str(error), halts=True)
                return measure(replace(case, faults=(*case.faults, fault)), solver)
        if case.approval:
            measure_approval(table, case.approval)
    if table.faults:
        table.faults = list(dict.fromkeys(table.faults))
        table.facts += [("fault", number, each.code) for number, each in enumerate(table.faults)]
    return table


def evaluate(case: Case, solver: Solves) -> Evaluation:
    table = measure(case, solver)
    facts = tuple(table.facts)
    return Evaluation(case, table, facts, solver.solve(facts), solver)


def failure(case: Case, message: str) -> Evaluation:
    """The answer when the gate itself has failed, and so can't ask the solver."""
    table = FactTable()
    table.faults.append(Fault("gate_error", message, halts=True))
    facts = (("fault", 0, "gate_error"),)
    case = replace(case, faults=tuple(table.faults), recorded={}, lookups=Lookups())
    return Evaluation(case, table, facts, _Failed().solve(facts), _Failed())


class _Failed:
    """What the rules give for a lone `gate_error`."""

    def solve(self, facts: tuple[Fact, ...]) -> Model:
        return {
            "decision": (("step_up",),),
            "reason": (("gate_error",),),
            "finding": (("gate_error", ("fault", 0)),),
            "ranked": ((0, "gate_error"),),
        }

    def explain(self, facts: tuple[Fact, ...]) -> Model:
        finding = ("finding", "gate_error", ("fault", 0))
        steps = (("decision", "step_up"), "gravest_finding", finding), (finding, "fault", facts[0])
        return {"because": steps}
