"""Works out, when a policy loads, whether each match in a condition grants the call or stops it.

A direction says what a node's being true does or, for a number or a list, its being larger. So in
`len(done.refund()) < 3`, as a precondition, one more earlier call is what stops this one.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar, cast

from guard.conditions import nodes
from guard.conditions.nodes import Direction, Node

GRANTS, STOPS, EITHER, EXACT = Direction

Way: TypeAlias = Direction | None
LoopingT = TypeVar("LoopingT", nodes.Comprehension, nodes.Quantifier)

_OPPOSITE: dict[Way, Way] = {GRANTS: STOPS, STOPS: GRANTS, EITHER: EITHER, EXACT: EXACT, None: None}
_TEXT_TESTS = ("like", "matches", "startswith", "endswith")
_GROWING = ("len", "max", "count", "distinct", "set", "sorted", "round")
"""The functions whose result grows with their first argument, or with any for `max`."""
_OWN_WAY = ("count", "distinct", "sorted")
_FORMS = ("distinct", "set", "sorted", "enumerate", "json", "capture")


class _Variable(NamedTuple):
    is_from_call: bool
    is_exact: bool


class _Scope(NamedTuple):
    variables: Mapping[str, _Variable] = {}
    absence_counts: bool = False
    negated: bool = False
    is_required: bool = False


def is_exact(node: Node, scope: _Scope = _Scope()) -> bool:  # noqa: B008 (immutable)
    """Whether it is `exact(x)`, or a part or a form of that."""
    match node:
        case nodes.Function(name="exact"):
            return True
        case nodes.Variable() if node.name in scope.variables:
            return scope.variables[node.name].is_exact
        case nodes.Defined(body=inner) | nodes.Access(target=inner):
            return is_exact(inner, scope)
        case nodes.Method(arguments=(inner, *_)):
            return is_exact(inner, scope)
        case nodes.Function(arguments=(inner, *_)) if node.name in _FORMS:
            return is_exact(inner, scope)
    return False


class Director:
    """Gives one policy's nodes their directions. A `define` is copied once for each that it has."""

    def __init__(self, edition: int) -> None:
        """The first edition had no directions."""
        self._is_directed = edition > 1
        self._defined: dict[tuple[object, ...], Node] = {}
        self._counts: dict[tuple[Node, bool], Node] = {}
        self._from_call: dict[Node, bool] = {}

    def condition(self, node: Node, *, prohibits: bool) -> Node:
        way = (STOPS if prohibits else GRANTS) if self._is_directed else None
        return self._test(node, way, _Scope(absence_counts=prohibits, is_required=not prohibits))

    def value(self, node: Node) -> Node:
        return self._value(node, EITHER if self._is_directed else None, _Scope())

    def _test(self, node: Node, way: Way, scope: _Scope) -> Node:
        """A node that stands where yes or no is wanted."""
        either = _either(way)
        match node:
            case nodes.Defined():
                return self._define(node, way, scope, as_test=True)
            case nodes.Not():
                inner = _Scope(scope.variables, False, not scope.negated)
                return nodes.Not(self._test(node.operand, _OPPOSITE[way], inner))
            case nodes.Junction():
                operands = tuple(self._test(each, way, scope) for each in node.operands)
                return nodes.Junction(node.needs_all, operands, way)
            case nodes.Choice():
                branches = (self._test(each, way, scope) for each in (node.then, node.otherwise))
                then, otherwise = branches
                test = self._test(node.test, either, scope._replace(is_required=False))
                return nodes.Choice(test, then, otherwise, way)
            case nodes.Quantifier():
                of_items = _OPPOSITE[way] if node.needs_all else way
                loops, scope = self._loops(node.loops, of_items, scope)
                directed = replace(node, element=self._test(node.element, way, scope), loops=loops)
                is_seeking = of_items is STOPS and _seeks(directed.element)
                return self._seeing_values(directed, scope) if is_seeking else directed
            case nodes.Claim():
                claim = self._claim(node, way, scope, either)
                return replace(claim, absence_counts=scope.absence_counts, negated=scope.negated)
            case nodes.Operation() if _is_test(node):
                return self._comparison(node, way, scope)
            case nodes.Function() | nodes.Method() if _is_test(node):
                arguments = tuple(self._value(each, either, scope) for each in node.arguments)
                return type(node)(node.name, arguments, _unless_exact(way, node.arguments, scope))
            case nodes.History(is_last=True):
                return replace(self._history(node, way, scope), is_counted=True, is_tested=True)
        return self._as_count(self._value(node, way, scope), is_tested=True)

    def _value(self, node: Node, way: Way, scope: _Scope) -> Node:
        either = _either(way)
        match node:
            case nodes.CallPart() | nodes.Variable():
                return node
            case _ if node.is_literal:
                return node
            case nodes.Defined():
                return self._define(node, way, scope, as_test=False)
            case _ if _is_test(node):
                return self._test(node, either, scope)
            case nodes.Access():
                target, key = (self._value(each, either, scope) for each in (node.target, node.key))
                is_calls = self._is_from_call(node.target, scope)  # No other object is doubted.
                own = _unless_exact(either, [node.key], scope) if is_calls else way and EXACT
                return nodes.Access(_read_at(target, key), key, own)
            case nodes.Claim():
                return self._claim(node, way and EXACT, scope, either)  # Any value may grant.
            case nodes.Junction():
                operands = tuple(self._value(each, way, scope) for each in node.operands)
                return nodes.Junction(node.needs_all, operands, way)
            case nodes.Choice():
                branches = (self._value(each, way, scope) for each in (node.then, node.otherwise))
                then, otherwise = branches
                return nodes.Choice(self._test(node.test, either, scope), then, otherwise, way)
            case nodes.Comprehension():
                loops, scope = self._loops(node.loops, way, scope)
                listed = replace(
                    node, element=self._value(node.element, either, scope), loops=loops
                )
                is_seeking = way is STOPS and any(map(_is_match, loops[-1].filters))
                return self._seeing_values(listed, scope) if is_seeking else listed
            case nodes.Operation(operator="+" | "-" | "|" | "&"):
                of_right = _OPPOSITE[way] if node.operator == "-" else way
                left = self._value(node.left, way, scope)
                right = self._value(node.right, of_right, scope)
                own = _unless_exact(of_right, node.children(), scope)
                if node.operator == "&" and own is STOPS:
                    left, right = self._searched(left, scope), self._searched(right, scope)
                return nodes.Operation(node.operator, left, right, own)
            case nodes.Function(name="sum", arguments=(terms,)) if way in (GRANTS, STOPS):
                return nodes.Function("sum", (self._terms(terms, way, scope),), either)
            case nodes.Function() | nodes.Method():
                inner = way if node.name in _GROWING else EXACT if node.name == "exact" else either
                arguments = tuple(
                    self._value(each, either if at and node.name != "max" else inner, scope)
                    for at, each in enumerate(node.arguments)
                )
                if node.name == "len":
                    arguments = tuple(map(self._as_count, arguments))
                looked_up = node.arguments[1:2] if node.name == "get" else node.arguments
                own = way if node.name in _OWN_WAY else either
                if node.name == "count" and own is STOPS and arguments[1:]:
                    arguments = self._searched(arguments[0], scope), *arguments[1:]
                own = _unless_exact(own, looked_up, scope)
                return replace(node, arguments=arguments, direction=own)
            case nodes.History():
                return self._history(node, way, scope)
        return nodes.rebuilt(node, lambda child: self._value(child, either, scope))

    def _history(self, node: nodes.History, way: Way, scope: _Scope) -> nodes.History:
        """One more call in `since` makes the list shorter. Only its own `exact` lifts its doubt."""

        def directed(part: Node) -> Node:
            if not isinstance(part, nodes.History) or not part.is_cutoff:
                return self._value(part, _either(way), scope)
            opposite = STOPS if way is EXACT else _OPPOSITE[way]
            return self._history(part, EXACT if part.direction is EXACT else opposite, scope)

        keys = [*node.keys, *filter(None, [node.by])]
        are_exact = bool(keys) and all(is_exact(each, scope) for each in keys)
        own = replace(node, direction=way, has_exact_keys=are_exact, is_required=scope.is_required)
        return cast("nodes.History", nodes.rebuilt(own, directed))

    def _as_count(self, node: Node, *, is_tested: bool = False) -> Node:
        """For a value of which only the length matters: earlier calls need not be listed then."""
        if not self._is_directed or not _lists_calls(node, exactly=True):
            return node
        if (key := (node, is_tested)) not in self._counts:
            self._counts[key] = (
                replace(node, is_counted=True, is_tested=is_tested)
                if isinstance(node, nodes.History)
                else nodes.rebuilt(node, partial(self._as_count, is_tested=is_tested))
            )
        return self._counts[key]

    def _terms(self, node: Node, way: Way, scope: _Scope) -> Node:
        """A term may be negative, so whether an earlier call grants is known only by its term."""
        if isinstance(node, nodes.Defined):
            body = self._terms(node.body, way, scope._replace(variables={}))
            return nodes.Defined(node.name, body)
        if not isinstance(node, nodes.Comprehension):
            return self._value(node, EITHER, scope)
        loops: tuple[nodes.Loop, ...] = ()
        for loop in node.loops:
            own, scope = self._loops((loop,), STOPS if _lists_calls(loop.items) else EITHER, scope)
            loops += own
        return nodes.Comprehension(node.kind, self._value(node.element, EITHER, scope), loops, way)

    def _searched(self, items: Node, scope: _Scope) -> Node:
        """For items among which a match would stop the call."""
        if isinstance(items, nodes.Function) and items.name in ("set", "distinct", "sorted"):
            return nodes.rebuilt(items, lambda each: self._searched(each, scope))
        return (
            self._seeing_values(items, scope) if isinstance(items, nodes.Comprehension) else items
        )

    def _seeing_values(self, node: LoopingT, scope: _Scope) -> LoopingT:
        """For a loop that seeks, among the call's items, what would stop it."""
        *outer, loop = node.loops
        lookups = (
            e for e in nodes.descendants(node) if isinstance(e, (nodes.Access, nodes.Method))
        )
        keys = (key for each in lookups for key in each.children()[1:])
        # With `args.options[key]`, the keys are meant. Those of `args` are the tool's own words.
        means_keys = any(type(key) is nodes.Variable for key in keys)
        if means_keys or type(loop.items) is nodes.CallPart or is_exact(loop.items, scope):
            return node
        if loop.names[1:] or loop.items.has_claim or not self._is_from_call(loop.items, scope):
            return node
        return replace(node, loops=(*outer, replace(loop, sees_values=True)))

    def _define(self, node: nodes.Defined, way: Way, scope: _Scope, *, as_test: bool) -> Node:
        if (key := (node, way, as_test, *scope[1:])) not in self._defined:
            body = (self._test if as_test else self._value)(
                node.body, way, scope._replace(variables={})
            )
            self._defined[key] = nodes.Defined(node.name, body)
        return self._defined[key]

    def _comparison(self, node: nodes.Operation, way: Way, scope: _Scope) -> Node:
        """Its own direction is that of a match, so that of `!=` is the opposite of its truth's."""
        symbol, either = node.operator, _either(way)
        own = _OPPOSITE[way] if symbol in ("!=", "not in") else way
        of_left = {">": way, "<": _OPPOSITE[way]}.get(symbol[0], either)
        of_right = own if "in" in symbol else _OPPOSITE[of_left]
        left, right = (
            self._value(node.left, of_left, scope),
            self._value(node.right, of_right, scope),
        )
        if symbol in ("==", "!=") and (a := _in_any_order(left)) and (b := _in_any_order(right)):
            left, right = a, b
        if "in" in symbol and own is STOPS:
            right = self._searched(right, scope)
        return nodes.Operation(symbol, left, right, _unless_exact(own, node.children(), scope))

    def _claim(self, node: nodes.Claim, way: Way, scope: _Scope, either: Way) -> nodes.Claim:
        places = [at for at, e in enumerate(node.arguments) if way and self._is_from_call(e, scope)]
        if places and all(is_exact(node.arguments[at], scope) for at in places):
            way = EXACT
        arguments = tuple(self._value(each, either, scope) for each in node.arguments)
        return nodes.Claim(node.predicate, arguments, way, tuple(places))

    def _loops(
        self, loops: tuple[nodes.Loop, ...], way: Way, scope: _Scope
    ) -> tuple[tuple[nodes.Loop, ...], _Scope]:
        directed = []
        for loop in loops:
            items = self._value(loop.items, way, scope)
            variable = _Variable(self._is_from_call(loop.items, scope), is_exact(loop.items, scope))
            scope = scope._replace(
                variables={**scope.variables, **dict.fromkeys(loop.names, variable)}
            )
            filters = tuple(self._test(each, _either(way), scope) for each in loop.filters)
            directed.append(nodes.Loop(loop.names, items, filters))
        return tuple(directed), scope

    def _is_from_call(self, node: Node, scope: _Scope) -> bool:
        """Whether it may hold text that is neither the policy's own nor a claim's."""
        match node:
            case nodes.CallPart() | nodes.History() | nodes.SessionField():
                return True
            case nodes.Claim():
                return False
            case nodes.Variable():
                return node.name in scope.variables and scope.variables[node.name].is_from_call
            case nodes.Defined():
                if node not in self._from_call:
                    self._from_call[node] = self._is_from_call(node.body, _Scope())
                return self._from_call[node]
        return any(self._is_from_call(child, scope) for child in node.children())


def _lists_calls(node: Node, *, exactly: bool = False) -> bool:
    """With `exactly`, those that stand inside `exact(...)` count too."""
    is_opened = isinstance(node, nodes.Defined) or getattr(node, "operator", None) == "+"
    if is_opened or (exactly and isinstance(node, nodes.Function) and node.name == "exact"):
        return all(_lists_calls(each, exactly=exactly) for each in node.children())
    return isinstance(node, nodes.History) and not node.is_last


def _in_any_order(node: Node) -> Node | None:
    """For `sorted(a) == sorted(b)`, which any order serves, so that none need be doubted."""
    if isinstance(node, nodes.Defined):
        return (body := _in_any_order(node.body)) and nodes.Defined(node.name, body)
    is_sorted = isinstance(node, nodes.Function) and node.name == "sorted"
    return nodes.Function("sorted", node.children(), GRANTS) if is_sorted else None


def _read_at(target: Node, key: Node) -> Node:
    sign, written = (-1, key.operand) if isinstance(key, nodes.Minus) else (1, key)
    match target, written:
        case nodes.Defined(), nodes.Constant() if _lists_calls(target, exactly=True):
            return nodes.Defined(target.name, _read_at(target.body, key))
        case nodes.Function(name="exact", arguments=(inner,)), nodes.Constant():
            return replace(target, arguments=(_read_at(inner, key),))
        case nodes.History(is_last=False), nodes.Constant(value=int(index)):
            return replace(target, index=sign * index)
    return target


def _is_match(test: Node) -> bool:
    name = getattr(test, "operator", None) or getattr(test, "name", None)
    return isinstance(test, nodes.Claim) or name in ("==", "in", *_TEXT_TESTS)


def _seeks(test: Node) -> bool:
    """Whether it has a match that stops the call, and none that grants it."""
    matches = (e for e in nodes.descendants(test) if _is_match(e) or _is_mismatch(e))
    ways = {getattr(each, "direction", None) for each in matches}
    return STOPS in ways and GRANTS not in ways


def _is_mismatch(test: Node) -> bool:
    return getattr(test, "operator", None) in ("!=", "not in")


def _either(way: Way) -> Way:
    return way if way in (EXACT, None) else EITHER


def _unless_exact(way: Way, operands: tuple[Node, ...] | list[Node], scope: _Scope) -> Way:
    return EXACT if any(is_exact(each, scope) for each in operands) else way


def _is_test(node: Node) -> bool:
    match node:
        case nodes.Junction():
            return not node.has_fallback
        case nodes.Operation():
            return node.is_test
        case nodes.Function() | nodes.Method():
            return node.name in _TEXT_TESTS
    return isinstance(node, (nodes.Not, nodes.Quantifier))
