"""The facts for the solver, and the legend that says what their numbers stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from guard._programs import Fact
from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Instance
from guard.conditions.evaluate import Variables
from guard.conditions.nodes import Node
from guard.conditions.values import Gap
from guard.constraints import Violation
from guard.engine.case import Fault
from guard.policy.model import BoundConstraint, Condition, Entry


class Read(NamedTuple):
    """A claim as one place in a condition read it."""

    ground: Ground
    node: Node
    negated: bool


@dataclass(slots=True)
class Note:
    """One node of a condition, for one setting of its loops' variables."""

    node: Node
    variables: Variables
    absence_counts: bool
    negated: bool
    claim: Read | None = None
    gaps: Sequence[Gap] = ()


class Check(NamedTuple):
    """One constraint, and what it found. `violations` is None if it failed to run."""

    key: str
    bound: BoundConstraint
    violations: Sequence[Violation] | None


class Sheet:
    """A thing's number is its place in its list."""

    __slots__ = (
        "atoms",
        "checks",
        "conditions",
        "doubts",
        "entries",
        "facts",
        "faults",
        "grounds",
        "instances",
        "nodes",
    )

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.entries: list[Entry] = []
        self.checks: list[Check] = []
        self.faults: list[Fault] = []
        self.nodes: list[Note] = []
        self.conditions: dict[int, tuple[str, Condition]] = {}
        """Each with its key, by the number of its root node."""
        self.grounds: list[Ground] = []
        self.atoms: dict[Atom, int] = {}
        self.instances: dict[Instance, int] = {}
        self.doubts: list[tuple[Atom, str]] = []
        """Reasons for doubt that the atoms' own claims don't show."""
