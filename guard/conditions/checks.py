"""Refuses at load what could never work, and reads a guess in the one way that it can be meant."""

import re
from dataclasses import replace

from guard.common.errors import TextError, did_you_mean
from guard.conditions import hints, kinds, nodes, zones
from guard.conditions.compiler import COMPILER
from guard.conditions.context import NoCall
from guard.conditions.functions import AS_WEEKDAY
from guard.conditions.kinds import Kind, kind_of
from guard.conditions.nodes import Node
from guard.conditions.values import Unusable

_TAKE_LISTS = ("zip", "enumerate", "distinct", "count", "sorted", "set")
_STEPS = 10**6
_FORMS = {
    kinds.DATE: (r"[0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9]", 'write one such as "2026-12-24"'),
    kinds.DIGEST: ("[^A-F]*", "write its hex digits in lower case"),
}
_DAY_HINT = 'programs number the days differently, so name them: `.weekday in ["Sat", "Sun"]`'
_COUNT_HINT = "write count(x for x in items if TEST), count(items, x) or len(items)"


def check_field(target: Node, name: str, *, may_lack: bool = False) -> None:
    """A field that is written out must be one that the value can have."""
    kind = kind_of(target)
    if kind.name == kinds.TABLE and (may_lack or not kind.parts or not _is_named(target)):
        return
    if kind in (kinds.UNTOLD, kinds.ANYTHING) or name in kind.parts or name.isdecimal():
        return
    fields = [each for each in kind.parts if isinstance(each, str)]
    hint = did_you_mean(name, fields) or f"it has {', '.join(fields[:10])}" * bool(fields)
    if kind is kinds.TIME:
        near = name if name in kinds.LOCAL.parts else "hour"
        hint = f'write local({target}, ZONE).{near}, with a zone such as "Europe/Berlin" or "UTC"'
    elif kind.item is kinds.CALL:
        hint = f"pick one call, as in last.TOOL(name=value).{name}, or loop over them"
    elif kind is kinds.LOCAL and name in hints.FOR_LOCAL_FIELDS:
        hint += f"; {hints.FOR_LOCAL_FIELDS[name]}"
    elif kind is kinds.DURATION:
        hint = "compare it with days(n), hours(n) or minutes(n)"
    elif str(target) in ("user", "agent"):
        hint = f"it is an id; a claim can give more, as in profile({target}).{name}"
    elif kind is kinds.CALL and not did_you_mean(name, fields):
        hint += f"; an argument is {target}.args.{name}"
    raise TextError(f"{target} is {kind.name}, and has no field {name!r}", hint)


def _is_named(node: Node) -> bool:
    return _is_named(node.target) if type(node) is nodes.Access else type(node) is nodes.Defined


def lacks_list(name: str, arguments: tuple[Node, ...]) -> Node | None:
    """The argument that is plainly no list, if the function needs one there."""
    listed = (arguments if name == "zip" else arguments[:1]) if name in _TAKE_LISTS else ()
    return next((each for each in listed if kind_of(each) in kinds.SCALARS), None)


def check_test(node: Node) -> None:
    """For a node that stands where yes or no is wanted."""
    while type(node) is nodes.Defined:
        node = node.body
    match node:
        case nodes.Function(name="distinct"):
            hint = "to test that no item repeats, write len(distinct(items)) == len(items)"
            raise TextError("`distinct` gives a list, and is no test", hint)
        case nodes.Function(name="count" | "capture" | "local" | "sha256" | "round" as name):
            raise TextError(f"`{name}` gives {kind_of(node).name}", "compare it with something")


def checked(node: Node) -> Node:
    """A node whose children have been checked already."""
    match node:
        case nodes.Function(name=name, arguments=(first, *rest)):
            if name in ("len", *_TAKE_LISTS) and kind_of(first) is kinds.CALL:
                hint = "`done` and `started` give lists"
                raise TextError(f"{name} takes a list, and {first} is one call", hint)
            if wrong := lacks_list(name, node.arguments):
                raise TextError(f"{name} takes a list, and {wrong} is {kind_of(wrong).name}")
            if name == "local" and (zone := written_out(rest[0])):
                _check_zone(zone)
            if name in _TAKE_LISTS and type(first) is nodes.CallPart and first.name == "args":
                return replace(node, arguments=(nodes.Method("keys", (first,)), *rest))
            if name == "count":
                return _counting(node, first, *rest)
        case nodes.Method(name="get", arguments=(table, key, *rest)):
            return replace(node, arguments=(_like(key, table), key, *rest))
        case nodes.Method(name="count", arguments=(items, wanted)):
            return replace(node, arguments=(_like(wanted, items), _like(items, wanted)))
        case nodes.Access() if kind_of(node.key) is kinds.WEEKDAY:
            return replace(node, target=_like(node.key, node.target))
        case nodes.Operation():
            return _operation(node)
    return node


def _check_zone(name: Node) -> None:
    if isinstance(name, nodes.Constant):
        try:
            zones.zone(name.value)
        except Unusable as error:
            near = did_you_mean(str(name.value), zones.zone_names().values())
            raise TextError(str(error), near or 'write a name such as "Europe/Berlin"') from None


def _counting(node: nodes.Function, items: Node, wanted: Node | None = None) -> Node:
    if wanted:
        return replace(node, arguments=(_like(wanted, items), _like(items, wanted)))
    item = kind_of(items).item
    if isinstance(items, nodes.Comprehension) and items.kind == "list":
        *outer, loop = items.loops
        element = items.element
        if item is kinds.TRUTH or type(element) is nodes.Claim:
            loops = (*outer, replace(loop, filters=(*loop.filters, element)))
            return nodes.Function("count", (nodes.Comprehension("list", nodes.Constant(1), loops),))
        is_filtered = any(each.filters for each in items.loops)
        if not (is_filtered or item.name or type(element) is nodes.Variable):
            raise TextError(f"is it all items, or those where {element} is true?", _COUNT_HINT)
    if item is kinds.TRUTH:
        return replace(node, arguments=(items, nodes.Constant(True)))
    return nodes.Function("len", (items,)) if item is kinds.CALL else node


def _operation(node: nodes.Operation) -> Node:
    symbol, left, right = node.operator, node.left, node.right
    both = kind_of(left), kind_of(right)
    has_set = kinds.SET in (both[0].name, both[1].name)
    if symbol in ("|", "&") and not (has_set or kinds.ANYTHING in both):
        word = "or" if symbol == "|" else "and"
        raise TextError(f"`{symbol}` joins sets", f"write set(a) {symbol} set(b), or `{word}`")
    if kinds.LOCAL in both:
        raise TextError("a local time is not used whole", "take its hour, minute, weekday or date")
    if symbol[0] in "<>" and both[0].name == both[1].name == kinds.LIST:
        hint = f"for a subset, write set(a) {symbol} set(b); {hints.TIME_OF_DAY}"
        raise TextError(f"lists don't go with `{symbol}`", hint)
    for one, other in ((left, right), (right, left)) if "in" not in symbol else ():
        is_listing = isinstance(one, nodes.Function) and one.name in ("distinct", "set")
        if is_listing and (kind := kind_of(other)).name in (kinds.NUMBER.name, kinds.TABLE):
            hint = f"write len({one})" if kind is kinds.NUMBER else "the empty set is set()"
            raise TextError(f"{one} is {kind_of(one).name}, and {other} is {kind.name}", hint)
    if symbol == "-" and kinds.DATE in both and kinds.DURATION not in both:
        left = nodes.Function("time", (left,))  # Two texts would be subtracted as numbers.
    if symbol in ("==", "!=", "in", "not in") or has_set:
        left, right = _without_case(left), _without_case(right)
        left, right = _like(right, left), _like(left, right)
    elif kinds.WEEKDAY in both:
        raise TextError(f"a weekday is a name, and doesn't go with `{symbol}`", _DAY_HINT)
    # Python's `{1} == [1]` is false, so beside a set in braces the two guesses differ.
    is_braced = any(getattr(each, "kind", None) == "set" for each in (left, right))
    if has_set and "in" not in symbol and not (is_braced and symbol in ("==", "!=")):
        left, right = (_as_set(each, symbol) for each in (left, right))
    return node if (left, right) == node.children() else nodes.Operation(symbol, left, right)


def _without_case(node: Node) -> Node:
    """A weekday matches in any case as it is, and also in three letters."""
    match node:
        case nodes.Method("lower" | "upper", (day,)) if kind_of(day) is kinds.WEEKDAY:
            return day
    return node


def _as_set(node: Node, symbol: str) -> Node:
    """A list that meets a set is read as one."""
    kind = kind_of(node)
    is_list = kind.name == kinds.LIST or (kind is kinds.UNTOLD and symbol not in ("==", "!="))
    return checked(nodes.Function("set", (node,))) if is_list else node


def _like(known: Node, other: Node) -> Node:
    """What is matched with a weekday, a date or a digest must be one, or it would never match."""
    kind, written = _innermost(kind_of(known)), written_out(other)
    if kind in _FORMS and written:
        for part in written.children() if isinstance(written, nodes.Display) else (written,):
            pattern, hint = _FORMS[kind]
            if isinstance(part, nodes.Constant) and not re.fullmatch(pattern, str(part.value)):
                raise TextError(f"{part} is not {kind.name}", hint)
    if kind is not kinds.WEEKDAY or _innermost(kind_of(other)) is kind:
        return other
    if written:
        value = COMPILER.value(written)(NoCall(_STEPS), {})
        try:
            days = zones.weekdays(value)
        except Unusable as error:
            raise TextError(str(error), _DAY_HINT) from None
        if days == value:
            return other
        if type(days) is str:
            return nodes.Constant(days)
        if isinstance(other, nodes.Display) and other.kind != "dict":
            return replace(other, items=tuple(map(nodes.Constant, days)))
    whole = kind_of(other)
    named = kinds.list_of(kind, whole.name) if whole.name in (kinds.LIST, kinds.SET) else None
    return kinds.known_as(nodes.Function(AS_WEEKDAY, (other,)), named or kinds.UNTOLD)


def _innermost(kind: Kind) -> Kind:
    return kind.item if kind.name in (kinds.LIST, kinds.SET) else kind


def written_out(node: Node) -> Node | None:
    """The value as the policy writes it out, if it does."""
    while type(node) is nodes.Defined:
        node = node.body
    return node if node.is_literal else None
