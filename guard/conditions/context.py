"""One call as a compiled condition sees it, with a count of the work that may still be done."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias
from unicodedata import is_normalized

from guard.common.allowance import Allowance
from guard.common.lazy import fresh
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Set, Unknown, Unusable, unknown_among

Variables: TypeAlias = Mapping[str, Any]
Closure: TypeAlias = Callable[["Context", Variables], Any]
"""A node's value for a call and its loops' variables. One that can't be had is `Unknown`."""

LEFT_OPEN = Unknown(Gap(Unusable.code, "left open"))

_COLLECTIONS = frozenset((list, dict, Set))
_STEPS_PER_MESSAGE = 10


class NotRun(Unusable):
    """A precondition reads the last call to a tool, and there is none to go by."""


class Unmet(Gap):
    """The gap that `NotRun` leaves, which says what to run. A test with no other gap is false."""


class Context(Allowance):
    """By itself it knows no claim and no history. A subclass supplies them."""

    def __init__(
        self, max_steps: int, args: Any, agent: Any, tool: Any, user: Any, now: Any
    ) -> None:
        Allowance.__init__(self, max_steps)
        self.args = args
        self.agent = agent
        self.tool = tool
        self.user = user
        self.now = now
        self.read: list[Any] = []
        """The claims and lookups read so far. The caller empties it."""

    defined = fresh(dict[Closure, tuple[Any, list[Any]]])
    """Each `define` that has been worked out, with what it read."""
    doubted = fresh(dict[int, object])
    """By their ids, the earlier calls that are open or respelt."""
    orders = fresh(dict[int, tuple[object, int]])
    """By its id, each earlier call's time and age, with a number that grows as the value should."""
    twins = fresh(dict[int, tuple[object, dict[str, str]]])
    """By an object's id, the keys of it that respell each other."""

    def claim_value(self, node: nodes.Claim, arguments: tuple[Any, ...]) -> Any:
        """Any of the arguments may be unknown."""
        return unknown_among(arguments) or LEFT_OPEN

    def claim_truth(self, node: nodes.Claim, arguments: tuple[Any, ...]) -> bool | Unknown:
        return unknown_among(arguments) or LEFT_OPEN

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        """The value of a node that reads history, a budget or the session."""
        return LEFT_OPEN

    def unknown(self, node: Node, error: Unusable) -> Unknown:
        if type(error) is NotRun:
            return Unknown(Unmet(error.code, str(error)))
        message = f"{node}: {error}"
        self.spend(_STEPS_PER_MESSAGE + len(message) // 8)
        return Unknown(Gap(error.code, message))

    def weigh(self, value: Any) -> int:
        """The steps that an operation on the whole of a value may take."""
        if type(value) is str:
            # Finding the plain spelling of other text is that much slower.
            return len(value) // (
                256 if value.isascii() else 32 if is_normalized("NFKC", value) else 4
            )
        if type(value) not in _COLLECTIONS:
            return 0
        # Spent as it goes, because a list that repeats a shared list can be exponentially long.
        self.spend(len(value))
        steps = 0
        for item in value.values() if type(value) is dict else value:
            if (
                len(item) >= 32 or not item.isascii()
                if type(item) is str
                else type(item) in _COLLECTIONS
            ):
                steps += self.weigh(item)
        return steps

    def made(self, value: Any) -> Any:
        """Charges for the memory that a new value takes, and for the digits of a long number."""
        if type(value) is str:
            self.spend(len(value) // 16)
        elif type(value) is list:
            self.spend(len(value))
        elif type(value) is Fraction:
            self.spend(10 + (value.numerator.bit_length() + value.denominator.bit_length()) // 32)
        return value


class NoCall(Context):
    """A call of which nothing is known."""

    def __init__(self, max_steps: int) -> None:
        super().__init__(max_steps, *[LEFT_OPEN] * 5)
