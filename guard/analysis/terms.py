"""What the analysis needs to know of a node: its key, what it reads, and its value if fixed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from typing import Any

from guard.common.wording import spell
from guard.conditions import nodes, values
from guard.conditions.compiler import COMPILER, Compiler
from guard.conditions.context import LEFT_OPEN, Closure, NoCall
from guard.conditions.logic import CONNECTIVES
from guard.conditions.nodes import Node, descendants, node_class
from guard.conditions.values import Unknown
from guard.policy.budgets import Budget

_KEPT = 2048
_STEPS = 1_000_000
_LOOPING = (nodes.Comprehension, nodes.Quantifier)
_PURE = frozenset(
    (
        *(nodes.Constant, nodes.Variable, nodes.Defined, nodes.Access, nodes.Function),
        *(nodes.Method, nodes.Operation, nodes.Minus, nodes.Pair, nodes.Display, nodes.Loop),
        *CONNECTIVES,
        *_LOOPING,
    )
)
"""The nodes whose value is fixed by their children's."""
_TRUE = nodes.Constant(True)
_AS_MATCH = {
    **{"==": ("==", False, True), "!=": ("==", False, False)},
    **{"in": ("in", False, True), "not in": ("in", False, False)},
    **{"<": ("<", False, True), ">": ("<", True, True)},
    **{">=": ("<", False, False), "<=": ("<", True, False)},
}
"""Each comparison as one of three, with whether its sides swap, and whether its truth stays."""
_NO_SETS = frozenset(
    """len sum min max abs like matches exact links domain time minutes hours days get keys values
    items startswith endswith lower upper strip split count round capture sha256 json local zip
    enumerate sorted distinct as_weekday""".split()  # noqa: SIM905
)


@node_class
class Row(Node):
    """One of the few items that stand for a whole collection."""

    items: Node
    at: int
    sees_values: bool = False

    def _spell(self) -> str:
        return f"<item {self.at + 1} of {self.items}>"


@node_class
class Count(Node):
    """How many items a loop would see. Unlike `len`, it refuses text."""

    items: Node
    sees_values: bool = False

    def _spell(self) -> str:
        return f"<number of {self.items}>"


@node_class
class Total(Node):
    """What a budget's pot would hold after the call."""

    budget: str
    stretch: str
    """Its window or its seal, in words."""
    amount: Node
    per: tuple[Node, ...]
    limit: Any
    """A number or a node."""
    distinct: Node | None = None
    """The values, if the pot counts different ones. With no new one, the total is 0."""
    pool: str = ""
    """The name that the first policy has for the budget."""

    @property
    def name(self) -> str:
        return self.budget + self.stretch

    @property
    def has_window(self) -> bool:
        return self.stretch.startswith(" in ")

    @property
    def pot(self) -> tuple[str, ...] | None:
        """The one that every call of its tool spends from, in one session. None if they differ."""
        is_one = all(str(e) in ("user", "agent", "session.id") or is_closed(e) for e in self.per)
        return (self.name, *map(str, self.per)) if is_one else None

    def _spell(self) -> str:
        per = "".join(f" per {each}" for each in self.per)
        return f"<spent of {self.name}{per}, plus {self.distinct or self.amount}>"


_IMPLIED: Mapping[type[Node], tuple[str, ...]] = {
    nodes.Claim: ("negated",),
    nodes.History: ("index", "is_counted", "is_tested"),
    nodes.Quantifier: ("reads_claims",),
    Total: ("limit", "budget"),
}
"""The fields that follow from where a node stands, and that `key_of` leaves out."""


def window_of(budget: Budget) -> str:
    """As a `Total` has it."""
    if isinstance(budget.window, timedelta):
        return f" in {spell(budget.window)}"
    return f" in the {budget.window} {budget.zone or ''}".rstrip() if budget.window else ""


def rank(node: Node) -> tuple[bool, str]:
    """Of two sides that may swap, the lower comes first."""
    return is_closed(node), key_of(node)


def key_of(node: Node) -> str:
    """Equal for canonical nodes that always have the same value. Every field counts by default."""
    if (key := node.compiled.get("key")) is None:
        key = node.compiled["key"] = _test_key(node, True) if _is_logic(node) else _plain_key(node)
    return key


def _plain_key(node: Node) -> str:
    match node:
        case nodes.Constant():
            return str(node)
        case nodes.Defined():
            return key_of(node.body)
        case nodes.Loop():
            node = replace(node, filters=(nodes.Junction(True, (*node.filters, _TRUE, _TRUE)),))
    names = (name for name in node.__match_args__ if name not in _IMPLIED.get(type(node), ()))
    kept = (getattr(node, name) for name in names if name != "direction" or _is_swayed(node))
    return f"{type(node).__name__}{_part_key(tuple(kept))}"


def _part_key(part: Any) -> str:
    if isinstance(part, tuple):
        return f"({','.join(map(_part_key, part))})"
    return key_of(part) if isinstance(part, Node) else repr(part)


def _is_logic(node: Node) -> bool:
    if isinstance(node, nodes.Junction):
        return not node.has_fallback
    is_comparison = isinstance(node, nodes.Operation) and node.operator in _AS_MATCH
    return is_comparison or isinstance(node, (nodes.Not, nodes.Quantifier))


def _test_key(node: Node, holds: bool) -> str:
    """Of the node's truth or its negation, with each `not` moved inwards and operands sorted."""
    match node:
        case nodes.Defined():
            return _test_key(node.body, holds)
        case nodes.Not():
            return _test_key(node.operand, not holds)
        case nodes.Junction(has_fallback=False):
            needs_all = node.needs_all == holds
            parts = {*_operand_keys(node, holds, needs_all)} - {f"is {needs_all}"}
            joined = f"{'and' if needs_all else 'or'}({','.join(sorted(parts))})"
            return parts.pop() if len(parts) == 1 else joined
        case nodes.Quantifier():
            word = "all" if node.needs_all == holds else "any"
            return f"{word}({_test_key(node.element, holds)},{_part_key(node.loops)})"
        case nodes.Constant(value=bool(value)):
            return f"is {value == holds}"
        case nodes.Operation() if node.operator in _AS_MATCH:
            symbol, is_mirrored, is_same = _AS_MATCH[node.operator]
            if node.operator in ("<=", ">=") and may_be_set(node):  # Sets are not all in order.
                symbol, is_mirrored, is_same = "<=", not is_mirrored, True
            sides = [key_of(node.left), key_of(node.right)][:: -1 if is_mirrored else 1]
            way = node.direction if _is_swayed(node) else None
            sides = sorted(sides) if symbol == "==" else sides
            return f"{'' if holds == is_same else 'not '}{symbol}({','.join(sides)},{way})"
    return f"{'is' if holds else 'not'} {key_of(node)}"


def _operand_keys(node: Node, holds: bool, needs_all: bool) -> Iterator[str]:
    match node:
        case nodes.Not():
            yield from _operand_keys(node.operand, not holds, needs_all)
        case nodes.Junction(has_fallback=False) if (node.needs_all == holds) == needs_all:
            for each in node.operands:
                yield from _operand_keys(each, holds, needs_all)
        case _:
            yield _test_key(node, holds)


def _is_swayed(node: Any) -> bool:
    """Whether its direction can change its value."""
    match node:
        case nodes.Operation(operator="+" | "*" | "/"):
            return False
        case nodes.Operation(operator="-" | "<" | "<=" | ">" | ">=") | nodes.Function(name="len"):
            return may_be_set(node)
        case nodes.Claim():
            return bool(node.from_call)
    return not isinstance(node, CONNECTIVES)


def label_of(node: Node) -> str | None:
    """The label that a `session.saw` asks for, if it is always the same."""
    if not isinstance(node, nodes.Provenance) or node.test != "saw":
        return None
    return label.casefold() if type(label := constant(node.operand)) is str else None


def may_be_set(root: Node) -> bool:
    return any(
        each.name not in _NO_SETS
        if isinstance(each, (nodes.Function, nodes.Method))
        else getattr(each, "kind", None) == "set"
        for each in descendants(root)
    )


def may_be_empty(value: Node) -> bool:
    """Whether a call that does its work can leave `trusted` nothing to trace."""
    if isinstance(value, nodes.Operation) or (isinstance(value, nodes.Display) and value.items):
        return all(map(may_be_empty, value.children()))
    if isinstance(value, nodes.Junction):
        return may_be_empty(value.operands[-1])
    if isinstance(value, nodes.Method) and value.name == "get":
        return all(map(may_be_empty, value.arguments[2:]))
    is_links = isinstance(value, nodes.Function) and value.name == "links"
    return is_links or constant(value) in (None, [])


def tests_absence(root: Node) -> bool:
    """Whether it may read a claim as yes or no, where an absent one is false."""
    counts = (isinstance(each, nodes.Claim) and each.absence_counts for each in descendants(root))
    return any(counts) and root.has(nodes.Junction, nodes.Choice, *_LOOPING)


def may_be_unmet(root: Node) -> bool:
    """Whether it reads `last` in a precondition, where a measurement is false with no such call."""
    return any(isinstance(each, nodes.History) and each.is_required for each in descendants(root))


def measurements(node: Node) -> Iterator[Node]:
    """What is left of a condition once its `and`, `or`, `not` and `if` are taken away."""
    if isinstance(node, (*CONNECTIVES, nodes.Defined)):
        for child in node.children():
            yield from measurements(child)
    elif not isinstance(node, nodes.Constant):
        yield node


class _Outside(NoCall):
    pinned: Mapping[Node, Any]

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        if not (isinstance(node, (Row, Count)) and isinstance(operands[0], (list, dict))):
            return LEFT_OPEN
        items = values.items_of(operands[0])
        if isinstance(node, Count):
            return len(items)
        return items[node.at] if node.at < len(items) else LEFT_OPEN


class _Pinning(Compiler):
    """The gate's compiler, but some nodes have the values that their context gives them."""

    def __init__(self, pinned: tuple[Node, ...]) -> None:
        self._pinned = pinned
        self._closures: dict[Node, dict[str, Any]] = {
            node: {"value": lambda context, _, node=node: context.pinned[node]} for node in pinned
        }

    def _kept(self, node: Node) -> dict[str, Any]:
        return self._closures.setdefault(node, {})

    def _truth(self, node: Node) -> Closure:
        is_given = node in self._pinned and not isinstance(node, nodes.Claim)
        return self._as_truth(node) if is_given else super()._truth(node)


_pinning = lru_cache(maxsize=_KEPT)(_Pinning)


def measured(node: Node, pinned: Mapping[Node, Any] | None = None) -> bool | None:
    context = _Outside(_STEPS)
    context.pinned = pinned or {}
    truth = (_pinning(tuple(pinned)) if pinned else COMPILER).truth(node)(context, {})
    return None if isinstance(truth, Unknown) else truth


def is_closed(node: Node) -> bool:
    return _is_pure(node) and not free_in(node)


def _is_pure(node: Node) -> bool:
    if (found := node.compiled.get("is_pure")) is None:
        found = node.compiled["is_pure"] = type(node) in _PURE and all(
            map(_is_pure, node.children())
        )
    return found


def free_in(node: Node) -> frozenset[str]:
    """The variables in it that belong to a loop around it."""
    if (found := node.compiled.get("free")) is None:
        own = [node.name] if isinstance(node, nodes.Variable) else []
        bound = {name for loop in getattr(node, "loops", ()) for name in loop.names}
        found = node.compiled["free"] = frozenset(own).union(*map(free_in, node.children())) - bound
    return found


def reads_only_call(node: Node) -> bool:
    """Whether it has the same value whenever the same call is made."""
    return all(
        type(each) in (*_PURE, Row, Count) or (type(each) is nodes.CallPart and each.name != "now")
        for each in descendants(node)
    )


def is_understood(node: Node) -> bool:
    """Whether the analysis knows all that the node reads, its children aside."""
    if isinstance(node, nodes.Provenance):
        return node.test in ("saw", "trusted", "from_goal")
    outside = nodes.CallPart, nodes.Claim, nodes.History, nodes.SessionField, Row, Count, Total
    return type(node) in _PURE or type(node) in (*outside, nodes.Leaks)


def constant(node: Node) -> Any:
    """Its value if it reads nothing from outside, and else `LEFT_OPEN`."""
    if isinstance(node, nodes.Constant):
        return node.value
    if "constant" not in node.compiled:
        value = COMPILER.value(node)(_Outside(_STEPS), {}) if is_closed(node) else LEFT_OPEN
        node.compiled["constant"] = LEFT_OPEN if isinstance(value, Unknown) else value
    return node.compiled["constant"]
