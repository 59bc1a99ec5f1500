"""Turns conditions into facts: their logic as a tree, and each comparison as one measurement."""

from collections.abc import Container, Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from guard.claims.vocabulary import Atom, Ground
from guard.common.errors import LimitError
from guard.common.programs import Solves
from guard.common.wording import brief
from guard.conditions import nodes
from guard.conditions.evaluate import Evaluator, Variables
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Unknown, Unusable
from guard.engine.case import Call, Case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.state import Recalled, StateReader
from guard.engine.encode.table import FactTable, Note, Read
from guard.policy.model import Condition

_SCALARS = (str, int, bool, Decimal)
_TRUTH = {True: "true", False: "false"}
_WITHHELD = "it reads a redacted argument"


class Measurer(Evaluator):
    def __init__(
        self,
        case: Case,
        call: Call,
        table: FactTable,
        solver: Solves,
        only: Container[Atom] | None = None,
    ) -> None:
        """Claims outside `only` are unknown: an explanation reads no more than its decision."""
        parts = {
            "args": call.arguments,
            "agent": call.agent_id,
            "tool": call.tool,
            "user": call.user,
            "now": case.world.now,
        }
        super().__init__(parts, case.limits.measuring_steps)
        self._case, self._table, self._solver = case, table, solver
        self.evidence, self._only = Evidence(case), only
        self._bodies: dict[tuple[Node, bool, bool], int] = {}
        self._probed: dict[tuple[Atom, bool], bool | None] = {}

    def enter_conditions(
        self, owner: int | str, conditions: Iterable[Condition], *, sealed: bool = False
    ) -> None:
        table, recorded = self._table, self._case.recorded
        for at, condition in enumerate(conditions):
            key = f"{owner}/conditions/{at}"
            self.absence_counts = condition.kind in ("forbid_if", "ask_if")
            if key in recorded:
                number = self._enter_recorded(condition.node, recorded[key])
            else:
                number = self._enter(condition.node, {})
            table.conditions[number] = key, condition
            table.facts.append(("condition", number, condition.kind))
            if sealed:
                table.facts.append(("seal_condition", number))
        self._check_size()

    @cached_property
    def _memory(self) -> StateReader:
        return StateReader(self._case, self.spend, lambda recalled: self.read.append(recalled))

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        if isinstance(node, nodes.History):
            return self._memory.history(node, operands)
        if isinstance(node, nodes.SessionField):
            return self._memory.session_field(node)
        if isinstance(node, nodes.Spend):
            return self._memory.fits(self._table, node, operands)
        assert isinstance(node, nodes.Provenance)
        probe = FactTable()
        probe.facts += (
            [("session_seal", 0)] if self._case.session and self._case.session.seals else []
        )
        self._memory.enter_provenance(probe, 0, node, operands[0])
        return self._ask(probe)

    def claim_value(self, node: nodes.Claim, arguments: list[Any]) -> Any:
        read = self._read(node, arguments, as_value=True)
        if type(read) is not Read:
            return read
        values = self.evidence.support(read.ground.atom).values
        return values[0] if len(values) == 1 else self._probe(read, absence_counts=False)

    def claim_truth(self, node: nodes.Claim, arguments: list[Any]) -> bool | Unknown:
        read = self._read(node, arguments)
        return self._probe(read, self.absence_counts) if isinstance(read, Read) else read

    def _read(
        self, node: nodes.Claim, arguments: list[Any], *, as_value: bool = False
    ) -> Read | bool | Unknown:
        """The literal to ask the solver about, unless its spelling settles the matter."""
        for argument in arguments:
            if type(argument) is str:
                if len(argument) > 1024:
                    self.spend(len(argument) // 256)
            elif type(argument) not in _SCALARS:
                raise Unusable(f"{brief(argument)} is not text, a number or a boolean")
        vocabulary = self._case.world.vocabulary
        ground = Ground(vocabulary.atom(node.predicate, arguments), tuple(arguments))
        if self._only is not None and ground.atom not in self._only:
            raise Unusable("the decision did not read this claim")
        if node.predicate in vocabulary.routed:
            self._table.spellings.setdefault(ground.atom, {})[tuple(arguments)] = None
        read = Read(ground, node, self.negated and not as_value)  # A value has no denial.
        self.read.append(read)
        absence_counts = self.absence_counts and not as_value
        spelt = self.evidence.spelt(ground, node, as_value=as_value, absence_counts=absence_counts)
        if spelt.doubt:
            return Unknown(Gap("lacks", claim=read._replace(doubt=spelt.doubt)))
        if spelt.ground is not ground:
            self.read.append(read := read._replace(ground=spelt.ground))
        return False if spelt.is_absent else read

    def _probe(self, read: Read, absence_counts: bool) -> bool | Unknown:
        """Ask the solver about one claim, for a measurement that can't go on without it."""
        key = (read.ground.atom, absence_counts)
        if key not in self._probed:
            probe = FactTable()
            probe.facts += [("claim", 0, self.evidence.enter(probe, read.ground))]
            probe.facts += [("absence_counts", 0)] if absence_counts else []
            self._probed[key] = self._ask(probe)
        truth = self._probed[key]
        return Unknown(Gap("lacks", claim=read)) if truth is None else truth

    def _ask(self, probe: FactTable) -> bool | None:
        """The truth of node 0."""
        self.spend(len(probe.facts))
        stands = self._solver.solve((("condition", 0, "precondition"), *probe.facts)).get("stands")
        return stands[0][1] == "true" if stands else None

    def _note(self, node: Node, variables: Variables) -> tuple[int, Note]:
        note = Note(node, variables, self.absence_counts, self.negated)
        self._table.nodes.append(note)
        return len(self._table.nodes) - 1, note

    def _enter(self, node: Node, variables: Variables) -> int:
        facts = self._table.facts
        number, note = self._note(node, variables)
        if type(node) is nodes.Claim:
            self._enter_claim(number, note, node)
        elif type(node) is nodes.Junction:
            parts = [self._enter(operand, variables) for operand in node.operands]
            self._enter_junction(number, node.needs_all, parts)
        elif type(node) is nodes.Not:
            outer = self.absence_counts, self.negated
            self.absence_counts, self.negated = False, not self.negated
            facts.append(("negation", number, self._enter(node.operand, variables)))
            self.absence_counts, self.negated = outer
        elif type(node) is nodes.Choice:
            parts = [self._enter(part, variables) for part in node.children()]
            facts.append(("choice", number, *parts))
        elif type(node) is nodes.Defined:
            key = (node, self.absence_counts, self.negated)
            if key not in self._bodies:
                self._bodies[key] = self._enter(node.body, {})
            self._enter_junction(number, True, [self._bodies[key]])
        elif type(node) is nodes.Provenance:
            self._enter_provenance(number, note, node)
        elif type(node) is nodes.Quantifier and node.reads_claims:
            self._enter_quantifier(number, node, variables)
        else:
            self._enter_result(number, note, self.truth(node, variables))
        return number

    def _enter_claim(self, number: int, note: Note, node: nodes.Claim) -> None:
        try:
            read = self.apply(node.arguments, note.variables, self._read, node)
        except Unusable as error:
            read = Unknown(Gap(error.code, f"{node}: {error}"))
        if type(read) is not Read:
            self._enter_result(number, note, read)
            return
        note.claim = self.read.pop()
        self._table.facts.append(("claim", number, self.evidence.enter(self._table, read.ground)))
        if self.absence_counts:
            self._table.facts.append(("absence_counts", number))
        if self.read:
            self._enter_reads(number)

    def _enter_provenance(self, number: int, note: Note, node: nodes.Provenance) -> None:
        value = self.value(node.operand, note.variables)
        try:
            if type(value) is not Unknown:
                self._memory.enter_provenance(self._table, number, node, value)
                self._enter_reads(number)
                return
        except Unusable as error:
            value = Unknown(Gap(error.code, f"{node}: {error}"))
        self._enter_result(number, note, value)

    def _enter_quantifier(self, number: int, node: nodes.Quantifier, variables: Variables) -> None:
        rows = list(self.rows(node.loops, variables))
        self._enter_reads(number)
        parts = []
        for row in rows:
            if isinstance(row, Unknown):
                part, note = self._note(node.loops[0].items, variables)
                self.read += [gap.claim for gap in row.gaps if gap.claim]
                self._enter_result(part, note, row)
            else:
                part = self._enter(node.element, row)
            parts.append(part)
            self._check_size()
        self._enter_junction(number, node.needs_all, parts)

    def _enter_junction(self, number: int, needs_all: bool, parts: list[int]) -> None:
        facts = self._table.facts
        facts += [("junction", number, _TRUTH[needs_all]), ("parts", number, len(parts))]
        facts += [("part", number, at, part) for at, part in enumerate(parts)]

    def _enter_result(self, number: int, note: Note, truth: bool | Unknown) -> None:
        table = self._table
        if self.read:
            self._enter_reads(number)
        if not isinstance(truth, Unknown):
            table.facts.append(("measured", number, _TRUTH[truth]))
            return
        note.gaps = truth.gaps
        table.facts += dict.fromkeys(
            [
                ("lacks", number, self._lacked(gap.claim))
                if gap.claim
                else ("gap", number, gap.code)
                for gap in truth.gaps
            ]
        )

    def _lacked(self, read: Read) -> int:
        if read.doubt:
            return self.evidence.enter_doubt(self._table, read.ground, read.doubt)
        return self.evidence.enter(self._table, read.ground)

    def _enter_reads(self, number: int) -> None:
        table = self._table
        table.facts += dict.fromkeys(
            [
                ("recalls", number, table.recalled.setdefault(each.statement, len(table.recalled)))
                if type(each) is Recalled
                else ("reads", number, self.evidence.enter(table, each.ground))
                for each in self.read
            ]
        )
        self.read.clear()

    def _enter_recorded(self, node: Node, recorded: Mapping[str, Any]) -> int:
        number, note = self._note(node, {})
        gaps = [Gap(code, _WITHHELD) for code in recorded["codes"]]
        truth = recorded["truth"]
        self._enter_result(number, note, Unknown(*gaps) if truth is None else truth)
        return number

    def _check_size(self) -> None:
        if len(self._table.facts) > (most := self._case.limits.solver_facts):
            raise LimitError(f"the call needs more than {most} facts in the solver")
