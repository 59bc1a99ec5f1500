"""What each operator, function and field access does with its operands' values.

All that the node alone settles is settled here, once, and a function of the values is returned.
"""

import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeAlias

from guard.common.errors import did_you_mean
from guard.common.wording import brief
from guard.conditions import matching, nodes, sets, values
from guard.conditions.call_order import in_call_order, orders_of
from guard.conditions.context import Context
from guard.conditions.fields import UNREAD
from guard.conditions.functions import FUNCTIONS, METHODS, mail_domain
from guard.conditions.nodes import Node
from guard.conditions.values import Counted, Gap, Set, Unknown, Unusable

Binary: TypeAlias = Callable[[Context, Any, Any], Any]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PLAIN_NUMBERS = (int, Decimal)
_STEPS_PER_CALL = {"like": 5, "matches": 5, "domain": 20, "links": 20, "local": 20}
_STEPS_PER_CALL |= {"capture": 20, "round": 20, "json": 10, "sha256": 5, "commands": 200}
_STEPS_PER_ITEM = {"count": 2, "distinct": 2, "set": 2, "sorted": 10, "enumerate": 1, "zip": 1}
_SCANNING = ("links", "json", "capture", "commands", "full_path")
_SHORT = 256
_TIMES = (datetime, timedelta)
_hint = lru_cache(256)(did_you_mean)


def binary(node: nodes.Operation) -> Binary:
    symbol, direction = node.operator, node.direction

    def equality(context: Context, left: Any, right: Any) -> bool:
        if type(left) is str is type(right) and len(left) < _SHORT > len(right):
            if left == right:
                return is_positive
            if not is_loose or matching.surely_differ(left, right):
                return not is_positive
        if direction and type(left) is Set is type(right):
            return sets.operate(context, direction, "==", left, right) is is_positive
        if type(left) in _TIMES and (orders := orders_of(context, left, right)):
            left, right = orders
        _charge(context, left, right)
        if left is None or right is None:
            _refuse_denial(*((node.right, right) if left is None else (node.left, left)))
        return matching.equal(direction, left, right) is is_positive

    def ordering(context: Context, left: Any, right: Any) -> Any:
        if type(left) in _PLAIN_NUMBERS and type(right) in _PLAIN_NUMBERS:
            return _ORDERINGS[symbol](left, right)
        if type(left) in _TIMES and (orders := orders_of(context, left, right)):
            return _ORDERINGS[symbol](*orders)
        if direction and type(left) is Set is type(right):
            return sets.operate(context, direction, symbol, left, right)
        _charge(context, left, right)
        return matching.ordered(direction, symbol, left, right)

    def membership(context: Context, left: Any, right: Any) -> bool:
        is_lookup = type(left) is str and type(right) is dict
        if is_lookup and (left in right or not is_loose):
            return (left in right) is is_positive
        is_indexed = direction and type(left) is str and type(right) is Set
        if is_indexed and (left in right.members or (not is_loose and right.are_texts)):
            return (left in right.members) is is_positive
        _charge(context, left, right)
        return contains(direction, left, right) is is_positive

    def arithmetic(context: Context, left: Any, right: Any) -> Any:
        are_sets = symbol == "-" and type(left) is Set is type(right)
        if direction and (are_sets or symbol in "|&"):
            return sets.operate(context, direction, symbol, left, right)
        _charge(context, left, right)
        if are_sets:
            return Set(item for item in left if not values.contains(item, right))
        if type(left) is Counted:
            return Counted(len(left) + len(right))
        return context.made(values.calculate(symbol, left, right))

    is_positive, is_loose = symbol in ("==", "in"), direction in matching.LOOSE
    if "in" in symbol:
        contains = _containment(node)
        return membership
    return equality if symbol in ("==", "!=") else ordering if symbol[0] in "<>" else arithmetic


def field(node: nodes.Access) -> Binary:
    """`target[key]`, where neither is unknown."""

    def take(context: Context, target: Any, key: Any) -> Any:
        if type(target) is dict and type(key) is str:
            if key in target:
                return _sole(context, target, key) if may_have_twins else target[key]
            names = tuple(each for each in islice(target, 51) if each != UNREAD)
            is_small = len(names) < 50 and sum(map(len, names)) < 1000 and len(key) < 50
            hint = _hint(key, names) if is_small else ""
            context.spend(50 + (len(names) * len(key) if is_small else 0))
            return Unknown(Gap(Unusable.code, f"{node} is missing{f' ({hint})' if hint else ''}"))
        if type(target) is list and type(key) is int and -len(target) <= key < len(target):
            return target[key]
        if node.direction:
            _refuse_no_record(node.target, target)
        index = values.as_number(key)
        context.spend(context.weigh(key))
        if type(target) is list and index is not None and index == int(index):
            if -len(target) <= index < len(target):
                return target[int(index)]
            raise Unusable(f"the list has {len(target)} items")
        raise Unusable(f"{brief(target)} has no {brief(key)}")

    may_have_twins = has_twins(node)
    return take


def has_twins(node: nodes.Access | nodes.Method) -> bool:
    """Whether it reads an object inside the call, where `force` may stand beside `Force`."""
    source = node.children()[0]
    is_top = type(source) is nodes.CallPart  # A call with such arguments is never measured.
    is_others = is_top or source.has_claim or _is_table(source)
    return node.direction not in matching.AS_WRITTEN and not is_others


def function(node: nodes.Function | nodes.Method) -> Callable[[Context, list[Any]], Any]:
    name, is_method = node.name, type(node) is nodes.Method
    signature = (METHODS if is_method else FUNCTIONS)[name]
    apply, leading = signature.apply, [node.direction] * signature.is_directed
    if isinstance(node, nodes.Commands):
        apply = partial(apply, node.read)
    elif isinstance(node, nodes.MailDomain):
        apply = mail_domain
    fixed_cost, per_item = _STEPS_PER_CALL.get(name, 0), _STEPS_PER_ITEM.get(name, 0)
    may_have_twins = isinstance(node, nodes.Method) and has_twins(node)
    is_ordering = name in ("min", "max", "sorted")

    def in_linear_time(context: Context, arguments: list[Any]) -> Any:
        subject, *others = arguments
        cost = fixed_cost + context.weigh(subject) + (context.weigh(others) if others else 0)
        if name in _SCANNING and type(subject) is str:
            cost += len(subject) // 8
        if per_item and isinstance(subject, list):
            cost += len(subject) * (per_item + (context.weigh(others) if name == "count" else 0))
        elif others and isinstance(others[0], list):
            cost *= len(others[0])
        context.spend(cost)
        if is_ordering and context.orders and (found := in_call_order(context, name, arguments)):
            return found[0] if name != "sorted" else found
        if subject is False and is_method and node.direction:
            _refuse_no_record(node.arguments[0], subject)
        return context.made(apply(*leading, *arguments))

    def in_constant_time(context: Context, arguments: list[Any]) -> Any:
        """Unless other spellings must be looked for."""
        subject = arguments[0]
        if node.direction and is_method:
            _refuse_no_record(node.arguments[0], subject)
            if type(subject) is dict and type(key := arguments[1]) is str:
                if key in subject:
                    return _sole(context, subject, key) if may_have_twins else subject[key]
                context.spend(len(subject) + context.weigh("".join((key, *subject))))
        elif node.direction and type(subject) is Set:
            context.spend(context.weigh(subject))
        return apply(*leading, *arguments)

    return in_constant_time if name in ("len", "get", "exact") else in_linear_time


def _charge(context: Context, left: Any, right: Any) -> None:
    pairs = len(left) if type(left) is Set and type(right) is Set else 1
    if steps := context.weigh(left) + pairs * context.weigh(right):
        context.spend(steps)


def _sole(context: Context, table: dict[str, Any], key: str) -> Any:
    """Of two keys that respell each other, a tool could read either."""
    if id(table) not in context.twins:
        context.spend(len(table))
        context.twins[id(table)] = table, matching.twins_among(table)
    if twin := context.twins[id(table)][1].get(key):
        raise Unusable(f"{brief(key)} is also there as {brief(twin)}")
    return table[key]


def _written_out(node: Node) -> Node:
    while type(node) is nodes.Defined:
        node = node.body
    return node


def _is_table(node: Node) -> bool:
    """Whether it is one of the policy's own objects, or a part of one."""
    node = _written_out(node)
    return _is_table(node.target) if type(node) is nodes.Access else type(node) is nodes.Display


def _containment(node: nodes.Operation) -> Callable[[Any, Any, Any], bool]:
    if type(_written_out(node.left)) is not nodes.Constant:
        return matching.is_part
    # A key of `args` is the tool's own word, and a claim's object has the shape that it has.
    is_shaped = type(node.right) is nodes.CallPart or node.right.has_claim or _is_table(node.right)
    return matching.contains if is_shaped else matching.has_part


def _refuse_denial(node: Node, value: Any) -> None:
    """A denied claim reads as false, so `order(x) != null` would pass with no such order."""
    if value is False and type(_written_out(node)) is nodes.Claim:
        raise Unusable("the claim is false, and a claim is never null; test it by itself")


def _refuse_no_record(node: Node, value: Any) -> None:
    if value is False and type(claim := _written_out(node)) is nodes.Claim:
        raise Unusable(f"there is no such record: {claim} is verified as false")
