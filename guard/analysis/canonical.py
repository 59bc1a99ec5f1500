"""Writes conditions in a canonical form, and a loop's body for one of its items."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from guard.analysis.terms import constant, free_in, may_be_unmet, rank
from guard.common.errors import LimitError
from guard.conditions import nodes
from guard.conditions.nodes import Node, descendants, rebuilt

_MOST_NODES = 20_000
_MOST_UNROLLED = 1000
_KEPT = 2048
_TRUE, _ZERO = nodes.Constant(True), nodes.Constant(0)


def canonical(root: Node, known: Mapping[str, str]) -> Node:
    """With defines written out, loop variables numbered, and what is `known` filled in."""
    used = (
        str(e) for e in descendants(root) if isinstance(e, (nodes.CallPart, nodes.SessionField))
    )
    return _canonical(root, frozenset((name, known[name]) for name in used if name in known))


@lru_cache(maxsize=_KEPT)
def _canonical(root: Node, given: frozenset[tuple[str, str]]) -> Node:
    """Tools that share a condition share its form, and so all that is worked out from that."""
    room, known = _MOST_NODES, dict(given)

    def visit(node: Node, names: Mapping[str, str], depth: int) -> Node:
        nonlocal room
        if (room := room - 1) < 0:
            raise LimitError(f"a condition has more than {_MOST_NODES} parts, written out")
        match node:
            case nodes.Defined():
                return visit(node.body, {}, depth)
            case nodes.Variable():
                return nodes.Variable(names[node.name])
            case nodes.CallPart() | nodes.SessionField() if str(node) in known:
                return nodes.Constant(known[str(node)])
            case nodes.Comprehension() | nodes.Quantifier():
                loops = []
                for loop in node.loops:
                    items = visit(loop.items, names, depth)
                    fresh = tuple(f"item{depth + at + 1}" for at in range(len(loop.names)))
                    names = {**names, **dict(zip(loop.names, fresh, strict=True))}
                    depth += len(fresh)
                    filters = tuple(visit(each, names, depth) for each in loop.filters)
                    loops.append(replace(loop, names=fresh, items=items, filters=filters))
                element = visit(node.element, names, depth)
                return _unrolled(_over_started(replace(node, element=element, loops=tuple(loops))))
        new = rebuilt(node, lambda child: visit(child, names, depth))
        if isinstance(node, nodes.Junction) and isinstance(new, nodes.Junction):
            # Whether `a or b` gives a value depends on how it was written, and must not change.
            first, last = new.operands[0], new.operands[-1]
            if node.has_fallback and not new.has_fallback:
                return replace(new, operands=(nodes.Defined(f"({first})", first), last))
            if new.has_fallback and not node.has_fallback:
                return replace(new, operands=(first, nodes.Defined(f"({last})", last)))
        if isinstance(new, nodes.History):
            new = replace(new, is_required=new.is_required and new.is_last)
            return _as_started(new) if new.is_counted or new.is_cutoff else new
        return _in_order(new) if isinstance(new, nodes.Operation) else new

    return visit(root, {}, 0)


@lru_cache(maxsize=_KEPT)
def negated(node: Node) -> Node | None:
    """The test that `!=`, `not in` or `any` is the negation of."""
    match node:
        case nodes.Operation(operator="!=" | "not in"):
            return replace(node, operator="==" if node.operator == "!=" else "in")
        case nodes.Quantifier(needs_all=False):
            return replace(node, needs_all=True, element=nodes.Not(node.element))
    return None


def _as_started(node: nodes.History) -> Node:
    """Where it stops a call, `done` lists what `started` does. Only the results differ."""
    is_same = node.direction is nodes.Direction.STOPS and not (node.is_last or node.since)
    return replace(node, succeeded=False) if is_same else node


def _over_started(node: nodes.Comprehension | nodes.Quantifier) -> Node:
    parts = [child for each in descendants(node) for child in each.children()]
    uses = sum(isinstance(each, nodes.Variable) for each in parts)
    for each in parts:
        if isinstance(each, nodes.Access) and isinstance(each.target, nodes.Variable):
            uses -= isinstance(each.key, nodes.Constant) and each.key.value != "result"
    loops = (
        replace(e, items=_as_started(e.items)) if isinstance(e.items, nodes.History) else e
        for e in node.loops
    )
    return node if uses else replace(node, loops=tuple(loops))


def _unrolled(node: Node) -> Node:
    """`all` or `any` over a short list that the policy spells out, as `and` or `or`."""
    if not isinstance(node, nodes.Quantifier) or node.loops[0].names[1:] or may_be_unmet(node):
        return node
    items = constant(node.loops[0].items)
    if type(items) is not list or not all(type(each) in (str, int, Decimal) for each in items):
        return node
    if len(items) * sum(1 for _ in descendants(node.element)) > _MOST_UNROLLED:
        return node
    parts = (_unrolled(of_item(node, nodes.Constant(each))) for each in items)
    neutral = [nodes.Constant(node.needs_all)] * (1 if items else 2)
    return nodes.Junction(node.needs_all, (*parts, *neutral))


def _in_order(node: nodes.Operation) -> Node:
    """With its parts sorted, wherever their order makes no difference."""
    symbol, left, right = node.operator, node.left, node.right
    # `+` joins texts and lists too, but then neither they nor the result go with a number.
    if symbol == "*" or (symbol == "+" and (_is_quantity(left) or _is_quantity(right))):
        return _commuted(node)
    if symbol in ("<", "<=", ">", ">=") and (_is_quantity(left) or _is_quantity(right)):
        return rebuilt(node, lambda e: _commuted(e) if getattr(e, "operator", "") == "+" else e)
    if symbol in ("in", "not in") and isinstance(right, nodes.Display) and right.kind != "dict":
        return replace(node, right=replace(right, items=tuple(sorted(right.items, key=str))))
    return node


def _commuted(node: Any) -> Node:
    left, right = sorted((node.left, node.right), key=rank)
    return replace(node, left=left, right=right)  # type: ignore[no-any-return]


def _is_quantity(node: Node) -> bool:
    if isinstance(node, nodes.Constant):
        return type(node.value) in (int, Decimal)
    return isinstance(node, nodes.Function) and node.name in ("sum", "len")


@lru_cache(maxsize=_KEPT)
def row_of(loop: nodes.Loop, at: int) -> Node:
    return nodes.Access(loop.items, nodes.Constant(at))


@lru_cache(maxsize=_KEPT)
def for_row(node: Node, loop: nodes.Loop, row: Node) -> Node:
    """A loop's body or filter, said of one item."""

    def visit(each: Node) -> Node:
        if isinstance(each, nodes.Variable) and each.name in loop.names:
            place = nodes.Constant(loop.names.index(each.name))
            return row if len(loop.names) == 1 else nodes.Access(row, place)
        if not free_in(each):
            return each
        new = rebuilt(each, visit)
        if isinstance(row, nodes.Constant) and _minds_constants(new, row):
            return rebuilt(
                each, lambda e: nodes.Access(boxed, _ZERO) if visit(e) is row else visit(e)
            )
        if isinstance(new, nodes.Defined):
            return nodes.Defined(f"({new.body})", new.body)
        if isinstance(new, nodes.Junction) and new.operands[0] is row:
            is_value = isinstance(each, nodes.Junction) and each.has_fallback
            first = nodes.Defined(f"({row})", row) if is_value else row
            return replace(new, operands=(first, *new.operands[1:]))
        return new

    boxed = nodes.Display("list", (row,))
    return visit(node)


def _minds_constants(node: Node, constant: Node) -> bool:
    """Whether the node would mean something else with a constant in place of a variable."""
    if isinstance(node, nodes.Operation):
        return node.operator in ("in", "not in") and node.left is constant
    return isinstance(node, nodes.Junction) and constant in node.operands


def filter_for(loop: nodes.Loop, row: Node) -> Node:
    """Whether the loop lets the item through."""
    return nodes.Junction(True, (*(for_row(e, loop, row) for e in loop.filters), _TRUE, _TRUE))


@lru_cache(maxsize=_KEPT)
def part_for(node: nodes.Comprehension, row: Node) -> Node:
    """What one item of the outer loop gives: an element, or a list of them if more loops follow."""
    loop, *inner = node.loops
    return for_row(replace(node, loops=tuple(inner)) if inner else node.element, loop, row)


@lru_cache(maxsize=_KEPT)
def of_item(node: nodes.Quantifier, row: Node) -> Node:
    """What the outer loop asks of one item. One that is filtered out settles nothing."""
    loop, *inner = node.loops
    body = replace(node, loops=tuple(inner)) if inner else node.element
    if loop.filters:
        passes = nodes.Junction(True, (*loop.filters, nodes.Constant(True)))
        body = nodes.Choice(passes, body, nodes.Constant(node.needs_all))
    return for_row(body, loop, row)
