"""Measures a case and solves it."""

from dataclasses import dataclass, field, replace

from guard.common.errors import GuardError, LimitError
from guard.common.programs import Fact, Model, Solves
from guard.engine.case import Case, Fault
from guard.engine.encode.approvals import measure_approval
from guard.engine.encode.measure import Measurer
from guard.engine.encode.scope import measure_scope
from guard.engine.encode.seals import measure_seals, seal_ceilings
from guard.engine.encode.table import Sheet
from guard.engine.lookups import Recall


@dataclass(slots=True)
class Evaluation:
    case: Case
    sheet: Sheet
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


def measure(case: Case, solver: Solves) -> Sheet:
    sheet = Sheet()
    sheet.faults += case.faults
    if (call := case.call) is not None:
        measure_scope(sheet, case, call)
        if case.session:
            measure_seals(sheet, case, call)
        if not (case.faults and any(fault.halts for fault in case.faults)):
            measurer = Measurer(case, call, sheet, solver)
            try:
                for number, entry in enumerate(sheet.entries):
                    measurer.enter_conditions(number, entry.conditions, sealed=entry.is_sealed)
                spends = case.policy.slice(call.agent_id, call.tool).spends
                if sheet.seal_flaws and any(
                    each.is_sealed and each.spend for each in sheet.entries
                ):
                    spends = tuple(case.policy.spends(sheet.entries))
                if spends:
                    measurer.enter_conditions("budgets", (*spends, *seal_ceilings(case, spends)))
                measurer.evidence.enter_own_conflicts(sheet)
                measurer.enter_conditions("request", call.conditions)
            except LimitError as error:
                # Keeping the conditions measured so far would make their order matter.
                fault = Fault(error.code, str(error), halts=True)
                return measure(replace(case, faults=(*case.faults, fault)), solver)
        if case.approval:
            measure_approval(sheet, case.approval)
    if sheet.faults:
        sheet.faults = list(dict.fromkeys(sheet.faults))
        sheet.facts += [("fault", number, each.code) for number, each in enumerate(sheet.faults)]
    return sheet


def evaluate(case: Case, solver: Solves) -> Evaluation:
    sheet = measure(case, solver)
    facts = tuple(sheet.facts)
    return Evaluation(case, sheet, facts, solver.solve(facts), solver)


def failure(case: Case, message: str) -> Evaluation:
    """The answer when the gate itself has failed, and so can't ask the solver."""
    sheet = Sheet()
    sheet.faults.append(Fault("gate_error", message, halts=True))
    facts = (("fault", 0, "gate_error"),)
    case = replace(case, faults=tuple(sheet.faults), recorded={}, recall=Recall())
    return Evaluation(case, sheet, facts, _Failed().solve(facts), _Failed())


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
