"""Splits a condition into its logic, which the solver works out, and the measurements under that.

`measurements` and `Tree` go through a condition in the same order. So a call needs to run only the
first, and its outcomes alone say which facts the second would write.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from guard.common.lazy import fresh
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.compiler import COMPILER
from guard.conditions.context import Context, Variables
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown

Outcome: TypeAlias = tuple[tuple[Any, ...], ...]
"""The facts that one measurement gives about its node, each without the node's number."""
Measurement: TypeAlias = Callable[["Recorder", Variables], None]

TRUE: Outcome = (("measured", "true"),)
FALSE: Outcome = (("measured", "false"),)
CONNECTIVES = (nodes.Junction, nodes.Not, nodes.Choice)


class Recorder(Context, ABC):
    """Is told how each measurement came out, and adds one outcome for each."""

    entered = fresh(set[Node])
    """The `define`s that have been measured. Each stands once in the tree."""
    outcomes: list[Any]

    @abstractmethod
    def record(self, truth: bool | Unknown, variables: Variables) -> None: ...

    @abstractmethod
    def record_claim(
        self, node: nodes.Claim, arguments: tuple[Any, ...], variables: Variables
    ) -> None: ...

    @abstractmethod
    def record_provenance(
        self, node: nodes.Provenance, value: Any, variables: Variables
    ) -> None: ...

    @abstractmethod
    def record_loop(self, rows: Sequence[Variables | Unknown], variables: Variables) -> None: ...

    @abstractmethod
    def record_row(self, row: Variables | Unknown, variables: Variables) -> None:
        """Before each pass of a loop. An unknown row is a measurement by itself."""


def is_loop(node: Node) -> bool:
    """Whether the solver judges it item by item."""
    return type(node) is nodes.Quantifier and node.reads_claims


def measurements(node: Node) -> tuple[Measurement, ...]:
    if (found := node.compiled.get("measurements")) is None:
        if isinstance(node, CONNECTIVES):
            found = tuple(each for child in node.children() for each in measurements(child))
        else:
            found = (_measurement(node),)
        node.compiled["measurements"] = found
    return found


def _measurement(node: Node) -> Measurement:
    def defined(recorder: Recorder, _: Variables) -> None:
        if node not in recorder.entered:
            recorder.entered.add(node)
            for measure in body:
                measure(recorder, {})

    def loop(recorder: Recorder, variables: Variables) -> None:
        recorder.record_loop(found := list(rows(recorder, variables)), variables)
        for row in found:
            recorder.record_row(row, variables)
            for measure in () if isinstance(row, Unknown) else body:
                measure(recorder, row)  # type: ignore[arg-type]

    def comparison(recorder: Recorder, variables: Variables) -> None:
        truth = test(recorder, variables)
        if recorder.read or variables or type(truth) is not bool:
            recorder.record(truth, variables)
        else:
            recorder.outcomes.append(TRUE if truth else FALSE)

    match node:
        case nodes.Defined():
            body = measurements(node.body)
            return defined
        case nodes.Quantifier() if is_loop(node):
            rows, body = COMPILER.rows(node), measurements(node.element)
            return loop
        case nodes.Claim():
            spelt = COMPILER.values(node.arguments)
            return lambda to, variables: to.record_claim(node, spelt(to, variables), variables)
        case nodes.Provenance():
            value = COMPILER.value(node.operand)
            return lambda to, variables: to.record_provenance(node, value(to, variables), variables)
    test = COMPILER.truth(node)
    return comparison


class Tree:
    """Numbers the nodes of conditions, and writes their logic as facts.

    By itself it leaves measurements out, and writes a loop's body once. A subclass fills them in.
    """

    def __init__(self, facts: list[Fact]) -> None:
        self.facts = facts
        self.nodes: list[Node] = []
        self._bodies: dict[Node, int] = {}

    def enter(self, node: Node) -> int:
        number = self.add(node)
        match node:
            case nodes.Junction():
                self.junction(number, node.needs_all, [self.enter(each) for each in node.operands])
            case nodes.Not():
                self.facts.append(("negation", number, self.enter(node.operand)))
            case nodes.Choice():
                self.facts.append(("choice", number, *[self.enter(e) for e in node.children()]))
            case nodes.Defined():
                if node not in self._bodies:
                    self._bodies[node] = self.enter(node.body)
                self.junction(number, True, [self._bodies[node]])
            case _:
                self.leaf(number, node)
        return number

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def junction(self, number: int, needs_all: bool, parts: list[int]) -> None:
        self.facts += [("junction", number, str(needs_all).lower()), ("parts", number, len(parts))]
        self.facts += [("part", number, at, part) for at, part in enumerate(parts)]

    def leaf(self, number: int, node: Node) -> None:
        if isinstance(node, nodes.Quantifier) and is_loop(node):
            self.facts.append(("loop", number, node.needs_all, self.enter(node.element)))
