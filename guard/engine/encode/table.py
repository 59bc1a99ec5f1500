"""The facts for the solver, and the legend that says what their numbers stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Instance, Reach
from guard.common.programs import Fact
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
    doubt: str | None = None
    """Why its spelling leaves it unknown, if it does."""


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


class Spending(NamedTuple):
    pot: dict[str, Any]
    amount: int | Decimal
    spent: int | Decimal
    """Before this call."""


@dataclass(slots=True)
class Traced:
    """A value whose provenance a condition asks about."""

    value: Any
    in_goal: bool
    origin: Mapping[str, Any] | None = None


class FactTable:
    """A thing's number is its place in its list."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.entries: list[Entry] = []
        self.checks: list[Check] = []
        self.linked: dict[str, Sequence[Any]] = {}
        """The refusals that a symbolic link caused, which a record must hold, by their key."""
        self.faults: list[Fault] = []
        self.nodes: list[Note] = []
        self.conditions: dict[int, tuple[str, Condition]] = {}
        """Each with its key, by the number of its root node."""
        self.grounds: list[Ground] = []
        self.atoms: dict[Atom, int] = {}
        self.instances: dict[Instance, int] = {}
        self.reaches: list[Reach] = []
        self.doubts: dict[tuple[Atom, str], str] = {}
        """Reasons for doubt that the atoms' own claims don't show, each with any detail."""
        self.spellings: dict[Atom, dict[tuple[Any, ...], None]] = {}
        """For a routed atom, each way in which the conditions spelled its arguments."""
        self.seal_flaws: list[str | None] = []
        self.recalled: dict[str, int] = {}
        self.spending: dict[Node, Spending] = {}
        self.traced: list[Traced] = []
        self.marks: dict[int, tuple[str, Mapping[str, Any] | None]] = {}
        """For each `session.saw` node, the label and the call that gave it."""
