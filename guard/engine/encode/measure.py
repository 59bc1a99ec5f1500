"""Runs a plan's measurements on one call, and records how each came out."""

from collections.abc import Container, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from guard.claims.vocabulary import Atom, Ground
from guard.common.errors import LimitError
from guard.common.lazy import fresh, lazy
from guard.common.programs import Fact, Solves
from guard.common.wording import brief
from guard.conditions import nodes
from guard.conditions.context import Variables
from guard.conditions.logic import FALSE, TRUE, Recorder
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Unknown, Unusable
from guard.engine.case import Call, Case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.state import Recalled, StateReader
from guard.engine.encode.table import RECORDED, FactTable, Read
from guard.policy.plan import PlannedCondition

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
        parts = {
            "args": call.arguments,
            "agent": call.agent_id,
            "tool": call.tool,
            "user": call.user,
            "now": case.world.now,
        }
        Recorder.__init__(self, parts, case.limits.measuring_steps)
        self._case, self._table, self._solver, self._only = case, table, solver, only
        self.outcomes = table.outcomes
        self._reads: dict[tuple[str, tuple[Any, ...]], Read] = {}

    _probed = fresh(dict[tuple[Atom, bool], bool | None])

    @lazy
    def evidence(self) -> Evidence:
        return Evidence(self._case)

    @lazy
    def state(self) -> StateReader:
        return StateReader(self._case)

    def measure(self, conditions: Iterable[PlannedCondition], first: int = 0) -> None:
        recorded = self._case.recorded
        for at, each in enumerate(conditions, first):
            if recorded and each.key in recorded:
                self.outcomes.append((RECORDED, at))
                self._take_as_recorded(recorded[each.key])
                continue
            for measure in each.measurements:
                measure(self, _NO_VARIABLES)

    def record(self, truth: bool | Unknown, variables: Variables) -> None:
        facts = self._what_was_read() if self.read else ()
        if type(truth) is Unknown:
            self._table.details[len(self.outcomes)] = variables, None, truth.gaps
            self.outcomes.append((*facts, *dict.fromkeys(map(self._lacking, truth.gaps))))
            return
        if variables:
            self._table.details[len(self.outcomes)] = variables, None, ()
        self.outcomes.append(facts + (TRUE if truth else FALSE))

    def record_claim(self, node: nodes.Claim, arguments: list[Any], variables: Variables) -> None:
        try:
            read = self._read(node, arguments)
        except Unusable as error:
            read = self.unknown(node, error)
        if not isinstance(read, Read):
            return self.record(read, variables)
        self.read.pop()
        own = read if read.node is node else Read(read.ground, node)
        self._table.details[len(self.outcomes)] = variables, own, ()
        facts: tuple[Fact, ...] = (("claim", (read.fact or self._entered(read))[1]),)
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
            self.read += [gap.claim for gap in row.gaps if gap.claim]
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

    def claim_value(self, node: nodes.Claim, arguments: list[Any]) -> Any:
        if not isinstance(read := self._read(node, arguments, as_value=True), Read):
            return read
        if read.sole:
            return True if (value := read.sole.value) is None else value
        values = self.evidence.support(read.ground.atom).values
        return values[0] if len(values) == 1 else self._probe(read)

    def claim_truth(self, node: nodes.Claim, arguments: list[Any]) -> bool | Unknown:
        read = self._read(node, arguments)
        return (bool(read.sole) or self._probe(read)) if isinstance(read, Read) else read

    def _read(
        self, node: nodes.Claim, arguments: list[Any], *, as_value: bool = False
    ) -> Read | bool | Unknown:
        """The literal to ask the solver about, unless its spelling settles the matter."""
        predicate, spelled, world = node.predicate, tuple(arguments), self._case.world
        for argument in spelled:
            if type(argument) is not str or len(argument) > 1024:
                self._check(argument)
        if read := self._reads.get(key := (predicate, spelled)):
            self.read.append(read)
            return read
        ground = Ground(atom := world.vocabulary.atom(predicate, spelled), spelled)
        if self._only is not None and atom not in self._only:
            raise Unusable("the decision did not read this claim")
        if predicate in world.vocabulary.routed:
            self._table.spellings.setdefault(atom, {})[spelled] = None
        self.read.append(read := Read(ground, node))
        if (sole := world.sole_claim(atom)) and sole.arguments == spelled:
            read.sole, self._reads[key] = sole, read
            return read
        if (spelt := self.evidence.spelt(ground, node, as_value)) is None:
            return read
        if spelt.doubt:
            return Unknown(Gap("lacks", claim=Read(ground, node, spelt.doubt)))
        if spelt.is_absent:
            return False
        self.read.append(read := Read(spelt.ground, node))
        return read

    def _check(self, argument: Any) -> None:
        if type(argument) not in _SCALARS:
            raise Unusable(f"{brief(argument)} is not text, a number or a boolean")
        self.spend(self.weigh(argument))
        self._reads.clear()  # To a dict, 1 and true are the same key.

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
            facts[each.fact or self._entered(each)] = None
        self.read.clear()
        return tuple(facts)

    def _entered(self, read: Read | Recalled) -> Fact:
        table = self._table
        if isinstance(read, Recalled):
            read.fact = "recalls", table.recalled.setdefault(read.statement, len(table.recalled))
        elif not read.sole or self._case.world.notes:
            read.fact = "reads", self.evidence.enter(table, read.ground)
        else:
            number = table.atoms.setdefault(read.ground.atom, len(table.grounds))
            if number == len(table.grounds):
                table.grounds.append(read.ground)
                table.found.append(("asserted", number, "positive"))
            read.fact = "reads", number
        return read.fact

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
