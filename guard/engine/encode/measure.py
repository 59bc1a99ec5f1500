"""Runs a plan's measurements on one call, and records how each came out."""

from collections.abc import Container, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from guard.claims.vocabulary import Atom, Ground
from guard.common.errors import LimitError
from guard.common.lazy import fresh, lazy
from guard.common.programs import Fact, Solves
from guard.common.wording import brief
from guard.conditions import nodes
from guard.conditions.context import Unmet, Variables
from guard.conditions.functions import LATER_FUNCTIONS, as_function
from guard.conditions.logic import FALSE, TRUE, Measurement, Recorder
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Unknown, Unusable, unknown_among
from guard.engine.case import Call, Case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.state import Recalled, StateReader
from guard.engine.encode.table import RECORDED, FactTable, Read
from guard.policy.plan import Plan

_SCALARS = (str, int, bool, Decimal)
_WITHHELD = "it reads a redacted argument"
_NO_VARIABLES: Variables = {}


class Measurer(Recorder):
    def __init__(
        self,
        case: Case,
        call: Call,
        table: FactTable,
        solver: Solves,
        only: Container[Atom] | None = None,
    ) -> None:
        """Claims outside `only` are unknown: an explanation reads no more than its decision."""
        agent, tool, args, user, _ = call
        Recorder.__init__(
            self, case.limits.measuring_steps, args, agent, tool, user, case.world.now
        )
        self._case = case
        self._table = table
        self._solver = solver
        self._only = only
        self.outcomes = table.outcomes
        self._settled = settled = case.world.settled()
        if only is not None:
            self._settled = {key: each for key, each in settled.items() if each[0].atom in only}

    _probed = fresh(dict[tuple[Atom, bool], bool | None])

    @lazy
    def evidence(self) -> Evidence:
        return Evidence(self._case)

    @lazy
    def state(self) -> StateReader:
        return StateReader(self._case)

    def measure(self, plan: Plan) -> None:
        self.spend(plan.steps)
        for measure in self._unrecorded(plan, False) if self._case.recorded else plan.measurements:
            measure(self, _NO_VARIABLES)
        if self._case.world.may_contradict_itself():
            self.evidence.enter_own_conflicts(self._table)
        for measure in self._unrecorded(plan, True) if plan.own else ():
            measure(self, _NO_VARIABLES)

    def _unrecorded(self, plan: Plan, are_own: bool) -> Iterator[Measurement]:
        """Of the request's own conditions, or of the others. It enters the recorded ones."""
        first_own, recorded = len(plan.conditions) - len(plan.own), self._case.recorded
        for at in range(first_own, len(plan.conditions)) if are_own else range(first_own):
            if (each := plan.conditions[at]).key in recorded:
                self.outcomes.append((RECORDED, at))
                self._take_as_recorded(recorded[each.key])
            else:
                yield from each.measurements

    def record(self, truth: bool | Unknown, variables: Variables) -> None:
        facts = self._what_was_read() if self.read else ()
        if type(truth) is Unknown:
            self._table.details[len(self.outcomes)] = variables, None, truth.gaps
            is_unmet = {*map(type, truth.gaps)} == {Unmet}
            lacks = FALSE if is_unmet else dict.fromkeys(map(self._lacking, truth.gaps))
            self.outcomes.append((*facts, *lacks))
            return
        if variables:
            self._table.details[len(self.outcomes)] = variables, None, ()
        self.outcomes.append(facts + (TRUE if truth else FALSE))

    def record_claim(
        self, node: nodes.Claim, arguments: tuple[Any, ...], variables: Variables
    ) -> None:
        if settled := self._settle(node, arguments):
            number, ground, _ = settled
        elif isinstance(read := self._read(node, arguments), Read):
            (_, number), ground = self.read.pop(), read.ground
        else:
            return self.record(read, variables)
        self._table.details[len(self.outcomes)] = variables, Read(ground, node), ()
        facts: tuple[Fact, ...] = (("claim", number),)
        if node.absence_counts:
            facts += (("absence_counts",),)
        return self.outcomes.append(facts + self._what_was_read() if self.read else facts)

    def record_provenance(self, node: nodes.Provenance, value: Any, variables: Variables) -> None:
        try:
            if type(value) is not Unknown:
                facts = self.state.provenance(self, self._table, node, value)
                self._table.details[len(self.outcomes)] = variables, None, ()
                return self.outcomes.append((*facts, *self._what_was_read()))
        except Unusable as error:
            value = self.unknown(node, error)
        return self.record(value, variables)

    def record_loop(self, rows: Sequence[Variables | Unknown], variables: Variables) -> None:
        self._table.details[len(self.outcomes)] = variables, None, ()
        known = tuple([type(row) is not Unknown for row in rows])
        self.outcomes.append((*self._what_was_read(), ("rows", known)))

    def record_row(self, row: Variables | Unknown, variables: Variables) -> None:
        check_size(self._case, 2 * len(self.outcomes) + len(self._table.found))
        if isinstance(row, Unknown):
            self.read += [self._enter(gap.claim.ground) for gap in row.gaps if gap.claim]
            self.record(row, variables)

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        if not isinstance(node, nodes.Provenance):
            return self.state.value(self, self._table, node, operands)
        probe, session = FactTable(), self._case.session
        facts = [
            (name, 0, *terms)
            for name, *terms in self.state.provenance(self, probe, node, operands[0])
        ]
        return self._ask(
            *probe.found, *facts, *[("session_seal", 0)] * bool(session and session.seals)
        )

    def claim_value(self, node: nodes.Claim, arguments: tuple[Any, ...]) -> Any:
        if settled := self._settle(node, arguments):
            self.read.append(("reads", settled[0]))
            return True if (value := settled[2]) is None else value
        if not isinstance(read := self._read(node, arguments, as_value=True), Read):
            return read
        values = self.evidence.support(read.ground.atom).values
        return values[0] if len(values) == 1 else self._probe(read)

    def claim_truth(self, node: nodes.Claim, arguments: tuple[Any, ...]) -> bool | Unknown:
        if settled := self._settle(node, arguments):
            self.read.append(("reads", settled[0]))
            return True
        read = self._read(node, arguments)
        return self._probe(read) if isinstance(read, Read) else read

    def _settle(
        self, node: nodes.Claim, arguments: tuple[Any, ...]
    ) -> tuple[int, Ground, Any] | None:
        """The number, literal and value of a claim that the request plainly makes, as most are."""
        try:
            ground, value = self._settled[node.predicate, arguments]
        except (KeyError, TypeError):
            return None
        table = self._table
        if (number := table.atoms.get(ground.atom)) is None:
            number = table.atoms[ground.atom] = len(table.grounds)
            table.grounds.append(ground)
            table.found.append(("asserted", number, "positive"))
        return number, ground, value

    def _read(
        self, node: nodes.Claim, arguments: tuple[Any, ...], *, as_value: bool = False
    ) -> Read | bool | Unknown:
        """The literal to ask the solver about, unless its spelling settles the matter."""
        if unknown := unknown_among(arguments):
            return unknown
        for argument in arguments:
            if type(argument) not in _SCALARS:
                problem = f"{brief(argument)} is not text, a number or a boolean"
                if (name := node.predicate) in LATER_FUNCTIONS or name == "leaks":
                    problem += f", as a claim's arguments must be ({as_function(name)})"
                return self.unknown(node, Unusable(problem))
            if type(argument) is not str or len(argument) > 1024:
                self.spend(self.weigh(argument))
        vocabulary = self._case.world.vocabulary
        ground = Ground(atom := vocabulary.atom(node.predicate, arguments), arguments)
        if self._only is not None and atom not in self._only:
            return self.unknown(node, Unusable("the decision did not read this claim"))
        if vocabulary.routed:
            self._table.spellings.setdefault(atom, {})[arguments] = None
        self.read.append(self._enter(ground))
        if (spelt := self.evidence.spelt(ground, node, as_value)) is None:
            return Read(ground, node)
        if spelt.doubt:
            return Unknown(Gap("lacks", claim=Read(ground, node, spelt.doubt)))
        if spelt.is_absent:
            return False
        self.read.append(self._enter(spelt.ground))
        return Read(spelt.ground, node)

    def _enter(self, ground: Ground) -> Fact:
        return "reads", self.evidence.enter(self._table, ground)

    def _probe(self, read: Read) -> bool | Unknown:
        """Ask the solver about one claim, for a measurement that can't go on without it."""
        if (key := (read.ground.atom, read.node.absence_counts)) not in self._probed:
            probe = FactTable()
            claim = "claim", 0, self.evidence.enter(probe, read.ground)
            self._probed[key] = self._ask(*probe.found, claim, *[("absence_counts", 0)] * key[1])
        truth = self._probed[key]
        return Unknown(Gap("lacks", claim=read)) if truth is None else truth

    def _ask(self, *facts: Fact) -> bool | None:
        """The truth of node 0."""
        self.spend(len(facts))
        stands = self._solver.answer((("condition", 0, "precondition"), *facts)).model.get("stands")
        return stands[0][1] == "true" if stands else None

    def _what_was_read(self) -> tuple[Fact, ...]:
        facts: dict[Fact, None] = {}
        for each in self.read:
            facts[each if type(each) is tuple else self._recalled(each)] = None
        self.read.clear()
        return tuple(facts)

    def _recalled(self, read: Recalled) -> Fact:
        recalled = self._table.recalled
        return "recalls", recalled.setdefault(read.statement, len(recalled))

    def _lacking(self, gap: Gap) -> Fact:
        if not (read := gap.claim):
            return "gap", gap.code
        if read.doubt:
            return "lacks", self.evidence.enter_doubt(self._table, read.ground, read.doubt)
        return "lacks", self.evidence.enter(self._table, read.ground)

    def _take_as_recorded(self, recorded: Mapping[str, Any]) -> None:
        gaps = [Gap(code, _WITHHELD) for code in recorded["codes"]]
        self.record(Unknown(*gaps) if recorded["truth"] is None else recorded["truth"], {})


def check_size(case: Case, facts: int) -> None:
    if facts > case.limits.solver_facts:
        raise LimitError(f"the call needs more than {case.limits.solver_facts} facts in the solver")
