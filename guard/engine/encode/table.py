"""What measuring a call has found, and what the numbers in the solver's facts stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Struct

from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Instance, Reach
from guard.common.lazy import fresh, lazy
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.context import Variables
from guard.conditions.logic import Tree, is_loop
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Number
from guard.constraints import Violation
from guard.engine.case import Fault
from guard.policy.checks import Checks
from guard.policy.entry import BoundConstraint, Entry
from guard.policy.plan import Plan, PlannedCondition, condition_facts

RECORDED = "recorded"
"""With a condition's place, it says that the next outcome stands for that whole condition."""

_MOST_TAKEN = 10**100
"""A call that runs past a limit must not leave a total that is too long to be logged."""


class Read(Struct, eq=False):
    """A claim as one place in a condition read it."""

    ground: Ground
    node: nodes.Claim
    doubt: str | None = None
    """Why its spelling leaves it unknown, if it does."""


class Note(Struct):
    """One node of a condition, for one setting of its loops' variables."""

    node: Node
    variables: Variables = {}
    claim: Read | None = None
    gaps: Sequence[Gap] = ()


class Check(NamedTuple):
    """One constraint, and what it found. `violations` is None if it failed to run."""

    key: str
    bound: BoundConstraint
    violations: Sequence[Violation] | None


class Spending(NamedTuple):
    pot: dict[str, Any]
    amount: int | Decimal
    spent: int | Decimal
    """Before this call."""
    limit: Number
    values: "tuple[Spending, ...] | None" = None
    """Where the pot counts distinct values, those of the call. `amount` of them are new."""

    @property
    def parts(self) -> list[tuple[dict[str, Any], int | Decimal]]:
        """The pots that the call takes from, each with its amount."""
        return [each[:2] for each in ((self,) if self.values is None else self.values)]


@dataclass(slots=True)
class Traced:
    """A value whose provenance a condition asks about."""

    value: Any
    in_goal: bool
    origin: Mapping[str, Any] | None = None


class Layout(Tree):
    """A plan's conditions as numbered nodes and facts, for one sequence of outcomes."""

    def __init__(self, conditions: Sequence[PlannedCondition], outcomes: Sequence[Any]) -> None:
        super().__init__([])
        self._outcomes: Iterator[tuple[int, Any]] = enumerate(outcomes)
        self._next: tuple[int, Any] = next(self._outcomes, (0, None))
        self.conditions: dict[int, PlannedCondition] = {}
        """By the number of each one's root."""
        self.measured: dict[int, int] = {}
        """For each node that has an outcome, the place of that among the outcomes."""
        for at, planned in enumerate(conditions):
            if self._next[1] == (RECORDED, at):
                self._next = next(self._outcomes)
                self._write(number := self.add(planned.condition.node))
            else:
                number = self.enter(planned.condition.node)
            self.conditions[number] = planned
            self.facts += condition_facts(number, planned)

    def leaf(self, number: int, node: Node) -> None:
        rows = self._write(number)
        if isinstance(node, nodes.Quantifier) and is_loop(node):
            parts = []
            for is_known in rows:
                parts.append(
                    self.enter(node.element) if is_known else self.add(node.loops[0].items)
                )
                if not is_known:
                    self._write(parts[-1])
            self.junction(number, node.needs_all, parts)
            if parts:
                del self.measured[number]

    def _write(self, number: int) -> Sequence[bool]:
        """Writes the next outcome as the node's. A loop's says which of its rows are known."""
        rows: Sequence[bool] = ()
        self.measured[number], outcome = self._next
        self._next = next(self._outcomes, (0, None))
        for name, *terms in outcome:
            if name == "rows":
                rows = terms[0]
            else:
                self.facts.append((name, number, *terms))
        return rows


class FactTable(Struct, eq=False, dict=True):
    """A thing's number is its place in its list. Those that few calls need are made on use."""

    plan: Plan | None = None
    outcomes: list[Any] = []
    """One for each of the conditions' measurements."""
    found: list[Fact] = []
    """The other facts that vary from call to call, about scope, claims and the session."""
    details: dict[int, tuple[Variables, Read | None, Sequence[Gap]]] = {}
    """What an outcome leaves out and an explanation needs, by its place."""
    grounds: list[Ground] = []
    atoms: dict[Atom, int] = {}
    linked: dict[str, Sequence[Any]] = {}
    """The refusals that a symbolic link caused, which a record must hold, by their key."""
    reaches: list[Reach] = []
    doubts: dict[tuple[Atom, str], str] = {}
    """Reasons for doubt that the atoms' own claims don't show, each with any detail."""

    @lazy
    def layout(self) -> Layout:
        if (plan := self.plan) is None:
            return Layout((), ())
        if (layout := plan.kept.get(key := (plan, tuple(self.outcomes)))) is None:
            layout = Layout(plan.conditions, self.outcomes)
            if not plan.own:  # Such a plan serves one request.
                plan.kept.put(key, layout, 40 + len(layout.facts))
        return layout

    @lazy
    def facts(self) -> list[Fact]:
        return [*(self.plan.scope.facts if self.plan else ()), *self.found, *self.layout.facts]

    @property
    def entries(self) -> Sequence[Entry]:
        return self.plan.scope.entries if self.plan else ()

    @property
    def applied(self) -> Checks:
        return self.plan.checks if self.plan else Checks.of(None)

    @property
    def seal_flaws(self) -> Sequence[str | None]:
        return self.plan.scope.seal_flaws if self.plan else ()

    @property
    def conditions(self) -> Mapping[int, PlannedCondition]:
        return self.layout.conditions

    def taken(self) -> dict[tuple[str, str | None], Spending]:
        """What the call spends, by budget and seal: the whole amount, or else the known part."""
        found: dict[tuple[str, str | None], Spending] = {}
        for node, each in self.spending.items():  # The whole comes before its enforced share.
            is_excessive = each.amount > _MOST_TAKEN > each.limit
            found.setdefault(
                (node.budget, node.seal),
                each._replace(amount=_MOST_TAKEN) if is_excessive else each,
            )
        return found

    def note(self, number: int) -> Note:
        layout = self.layout
        return Note(layout.nodes[number], *self.details.get(layout.measured.get(number, -1), ()))

    @lazy
    def notes(self) -> list[Note]:
        return list(map(self.note, range(len(self.layout.nodes))))

    checks = fresh(list[Check])
    faults = fresh(list[Fault])
    instances = fresh(dict[Instance, int])
    spellings = fresh(dict[Atom, dict[tuple[Any, ...], None]])
    """For a routed atom, each way in which the conditions spelled its arguments."""
    recalled = fresh(dict[object, int])
    """What was read from the store. As text, each is a statement for the proof."""
    spending = fresh(dict[nodes.Spend, Spending])
    traced = fresh(list[Traced])
    marks = fresh(dict[int, tuple[str, Mapping[str, Any] | None]])
    """For each `session.saw`, by its outcome's place, the label and the call that gave it."""
