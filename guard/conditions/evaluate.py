"""Computes a node's value from a call and its claims. A value that can't be had is `Unknown`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

from guard.common.errors import LimitError, did_you_mean
from guard.common.wording import brief
from guard.conditions import matching, nodes, values
from guard.conditions.functions import FUNCTIONS, METHODS
from guard.conditions.nodes import Node
from guard.conditions.values import Gap, Set, Unknown, Unusable, unknown_among

Variables: TypeAlias = Mapping[str, Any]

_COLLECTIONS = (list, dict, Set)
_CHARACTERS_PER_STEP = 256
_STEPS_PER_MESSAGE = 10
_STEPS_PER_CALL = {"like": 5, "matches": 5, "domain": 20, "links": 20}
_CONSTANT_TIME = ("len", "get", "exact")


class Evaluator(ABC):
    """Evaluates the conditions of one call. A subclass supplies claims and memory."""

    def __init__(self, call: Mapping[str, Any], max_steps: int) -> None:
        self._call = call
        self._steps_left = self._max_steps = max_steps
        self._defined: dict[tuple[Node, bool, bool, bool], tuple[Any, list[Any]]] = {}
        self._twins: dict[int, tuple[object, dict[str, str]]] = {}
        self.absence_counts = False
        """Whether a yes/no claim that nobody asserts may be read as false."""
        self.negated = False
        """Whether the node stands under an odd number of `not`s."""
        self.read: list[Any] = []
        """The claims read so far. The caller empties it."""

    @abstractmethod
    def claim_value(self, node: nodes.Claim, arguments: list[Any]) -> Any: ...

    @abstractmethod
    def claim_truth(self, node: nodes.Claim, arguments: list[Any]) -> bool | Unknown: ...

    @abstractmethod
    def remembered(self, node: Node, operands: list[Any]) -> Any:
        """The value of a node that reads history, a budget or the session."""

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise LimitError(f"measuring the call takes more than {self._max_steps} steps")

    def value(self, node: Node, variables: Variables) -> Any:
        self._steps_left -= 1
        if self._steps_left < 0:
            self.spend(0)
        try:
            return _EVALUATORS[type(node)](self, node, variables)
        except Unusable as error:
            return self._unknown(node, error)

    def _unknown(self, node: Node, error: Unusable) -> Unknown:
        message = f"{node}: {error}"
        self.spend(_STEPS_PER_MESSAGE + len(message) // 8)
        return Unknown(Gap(error.code, message))

    def truth(self, node: Node, variables: Variables) -> bool | Unknown:
        """The value of a node that stands where yes or no is wanted."""
        try:
            if type(node) is nodes.Claim:
                return self.apply(node.arguments, variables, self.claim_truth, node)  # type: ignore[no-any-return]
            if type(node) is nodes.Defined:
                return self._define(node, variables, as_truth=True)  # type: ignore[no-any-return]
            if type(node) is nodes.Choice:
                return self._choose(node, variables, as_truth=True)  # type: ignore[no-any-return]
            if type(node) is nodes.Junction and node.direction:
                return self._connect(node, variables)
            value = self.value(node, variables)
            return value if type(value) in (bool, Unknown) else values.truth(value)
        except Unusable as error:
            return self._unknown(node, error)

    def apply(
        self,
        operands: tuple[Node, ...],
        variables: Variables,
        function: Callable[[Any, list[Any]], Any],
        node: Node,
    ) -> Any:
        """`function(node, the operands' values)`, unless one of them is unknown."""
        found, is_known = [], True
        for operand in operands:
            found.append(value := self.value(operand, variables))
            is_known &= type(value) is not Unknown
        return function(node, found) if is_known else unknown_among(found)

    def rows(
        self, loops: tuple[nodes.Loop, ...], variables: Variables
    ) -> Iterator[Variables | Unknown]:
        """The variables for each pass of a comprehension that its filters let through."""
        loop = loops[0]
        collection = self.value(loop.items, variables)
        if type(collection) is Unknown:
            yield collection
            return
        try:
            items = values.items_of(collection)
        except Unusable as error:
            yield self._unknown(loop.items, error)
            return
        for item in items:
            self.spend(1)
            parts = [item] if len(loop.names) == 1 else item
            if type(parts) is not list or len(parts) != len(loop.names):
                yield self._unknown(loop, Unusable(f"can't unpack {brief(item)}"))
                continue
            row = {**variables, **dict(zip(loop.names, parts, strict=True))}
            passes = not loop.filters or _join(True, (self.truth(f, row) for f in loop.filters))
            if type(passes) is Unknown:
                yield passes
            elif passes:
                yield from self.rows(loops[1:], row) if loops[1:] else [row]

    def _call_part(self, node: nodes.CallPart, _: Variables) -> Any:
        if (value := self._call[node.name]) is None:
            raise Unusable("the request has none")
        return value

    def _define(self, node: nodes.Defined, _: Variables, *, as_truth: bool = False) -> Any:
        key = (node, as_truth, self.absence_counts, self.negated)
        if key not in self._defined:
            outer, self.read = self.read, []
            try:
                value = (self.truth if as_truth else self.value)(node.body, {})
                self._defined[key] = value, list(dict.fromkeys(self.read))
            finally:
                self.read = outer
        value, read = self._defined[key]
        self.spend(len(read))
        self.read += read
        return value

    def _claim(self, node: nodes.Claim, variables: Variables) -> Any:
        return self.apply(node.arguments, variables, self.claim_value, node)

    def _remembered(self, node: Node, variables: Variables) -> Any:
        return self.apply(node.children(), variables, self._weigh_and_remember, node)

    def _weigh_and_remember(self, node: Node, operands: list[Any]) -> Any:
        self.spend(self._weigh(operands))
        return self.remembered(node, operands)

    def _access(self, node: nodes.Access, variables: Variables) -> Any:
        target, key = self.value(node.target, variables), self.value(node.key, variables)
        if type(target) is dict and type(key) is str:
            if key in target:
                self._refuse_twin(node, node.target, target, key)
                return target[key]
            is_small = len(target) < 50 and sum(map(len, target)) < 1000 and len(key) < 50
            hint = did_you_mean(key, target) if is_small else ""
            self.spend(50 + (len(target) * len(key) if is_small else 0))
            return Unknown(Gap(Unusable.code, f"{node} is missing{f' ({hint})' if hint else ''}"))
        if unknown := unknown_among((target, key)):
            return unknown
        if node.direction:
            _refuse_no_record(node.target, target)
        self.spend(self._weigh(key))
        index = values.as_number(key)
        if type(target) is list and index is not None and index == int(index):
            if -len(target) <= index < len(target):
                return target[int(index)]
            raise Unusable(f"the list has {len(target)} items")
        raise Unusable(f"{brief(target)} has no {brief(key)}")

    def _refuse_twin(
        self, node: nodes.Access | nodes.Method, source: Node, table: dict[str, Any], key: Any
    ) -> None:
        """Of `force` and `Force` in one of the call's objects, a tool could read either."""
        if node.direction in matching.AS_WRITTEN or source.has_claim or _is_table(source):
            return
        if id(table) not in self._twins:
            self.spend(len(table))
            self._twins[id(table)] = table, matching.twins_among(table)
        if type(key) is str and (twin := self._twins[id(table)][1].get(key)):
            raise Unusable(f"{brief(key)} is also there as {brief(twin)}")

    def _function(self, node: nodes.Function | nodes.Method, variables: Variables) -> Any:
        return self.apply(node.arguments, variables, self._run_function, node)

    def _run_function(self, node: nodes.Function | nodes.Method, arguments: list[Any]) -> Any:
        if node.name not in _CONSTANT_TIME:
            cost = self._weigh(arguments[0]) + self._weigh(arguments[1:])
            cost += _STEPS_PER_CALL.get(node.name, 0)
            if node.name == "links" and type(arguments[0]) is str:
                cost += len(arguments[0]) // 8
            tries_each = arguments[1:] and isinstance(arguments[1], list)
            self.spend(cost * len(arguments[1]) if tries_each else cost)
        elif type(subject := arguments[0]) is Set and node.direction:
            self.spend(self._weigh(subject))
        elif type(node) is nodes.Method and type(subject) is dict:
            self._refuse_twin(node, node.arguments[0], subject, arguments[1])
            is_found = type(arguments[1]) is str and arguments[1] in subject
            self.spend(
                0 if is_found or not node.direction else self._weigh([*subject, arguments[1]])
            )
        if type(node) is nodes.Method and node.direction:
            _refuse_no_record(node.arguments[0], arguments[0])
        signature = (METHODS if type(node) is nodes.Method else FUNCTIONS)[node.name]
        result = signature.apply(*[node.direction] * signature.is_directed, *arguments)
        return result if node.name in _CONSTANT_TIME else self._made(result)

    def _made(self, value: Any) -> Any:
        """Charges for the memory that a new value takes, and for the digits of a long number."""
        if type(value) is str:
            self.spend(len(value) // 16)
        elif type(value) is list:
            self.spend(len(value))
        elif type(value) is Fraction:
            self.spend(10 + (value.numerator.bit_length() + value.denominator.bit_length()) // 32)
        return value

    def _operation(self, node: nodes.Operation, variables: Variables) -> Any:
        left, right = self.value(node.left, variables), self.value(node.right, variables)
        if type(left) is Unknown or type(right) is Unknown:
            return unknown_among((left, right))
        symbol, direction = node.operator, node.direction
        if type(left) is not int or type(right) is not int:
            is_lookup = "in" in symbol and type(left) is str and type(right) is dict
            if is_lookup and (left in right or direction not in matching.LOOSE):
                return (left in right) == (symbol == "in")
            pairs = len(left) if type(left) is Set and type(right) is Set else 1
            self.spend(self._weigh(left) + pairs * self._weigh(right))
        if symbol in ("==", "!="):
            if left is None or right is None:
                _refuse_denial(*((node.right, right) if left is None else (node.left, left)))
            return matching.equal(direction, left, right) == (symbol == "==")
        if symbol[0] in "<>":
            return matching.ordered(direction, symbol, left, right)
        if "in" in symbol:
            return _membership(node)(direction, left, right) == (symbol == "in")
        if symbol == "-" and type(left) is Set and type(right) is Set:
            return matching.difference(direction, left, right)
        return self._made(values.calculate(symbol, left, right))

    def _weigh(self, value: Any) -> int:
        """The steps that an operation on the whole of a value may take."""
        if type(value) is str:
            # Finding the plain spelling of other text is that much slower.
            return len(value) // (_CHARACTERS_PER_STEP if value.isascii() else 32)
        if type(value) not in _COLLECTIONS:
            return 0
        # Spent as it goes, because a list that repeats a shared list can be exponentially long.
        self.spend(len(value))
        return sum(map(self._weigh, value.values() if type(value) is dict else value))

    def _minus(self, node: nodes.Minus, variables: Variables) -> Any:
        value = self.value(node.operand, variables)
        return value if type(value) is Unknown else values.calculate("*", value, -1)

    def _not(self, node: nodes.Not, variables: Variables) -> Any:
        outer = self.absence_counts, self.negated
        self.absence_counts, self.negated = False, not self.negated
        try:
            truth = self.truth(node.operand, variables)
        finally:
            self.absence_counts, self.negated = outer
        return truth if type(truth) is Unknown else not truth

    def _junction(self, node: nodes.Junction, variables: Variables) -> Any:
        if node.has_fallback:
            return self.value(node.operands[0], variables) or self.value(
                node.operands[1], variables
            )
        return self._connect(node, variables)

    def _connect(self, node: nodes.Junction, variables: Variables) -> bool | Unknown:
        operands = iter(node.operands)
        truth = _join(node.needs_all, (self.truth(each, variables) for each in operands))
        # As at the top of a condition, a conflict blocks the call wherever it stands.
        for skipped in operands if node.direction else ():
            if skipped.has_claim:
                self.truth(skipped, variables)
        return truth

    def _quantifier(self, node: nodes.Quantifier, variables: Variables) -> Any:
        rows = self.rows(node.loops, variables)
        truths = (
            row if isinstance(row, Unknown) else self.truth(node.element, row) for row in rows
        )
        # Every item is looked at, so that the claims read don't depend on the items' order.
        return _join(node.needs_all, list(truths))

    def _choose(self, node: nodes.Choice, variables: Variables, *, as_truth: bool = False) -> Any:
        test = self.truth(node.test, variables)
        evaluate = self.truth if as_truth else self.value
        chosen = None if type(test) is Unknown else node.then if test else node.otherwise
        for branch in (node.then, node.otherwise) if node.direction else ():
            if branch is not chosen and branch.has_claim:
                evaluate(branch, variables)
        return test if chosen is None else evaluate(chosen, variables)

    def _pair(self, node: nodes.Pair, variables: Variables) -> Any:
        return self.apply((node.key, node.value), variables, lambda _, pair: pair, node)

    def _display(self, node: nodes.Display, variables: Variables) -> Any:
        return self._collect(node.kind, [self.value(item, variables) for item in node.items])

    def _comprehension(self, node: nodes.Comprehension, variables: Variables) -> Any:
        rows = self.rows(node.loops, variables)
        items = [row if isinstance(row, Unknown) else self.value(node.element, row) for row in rows]
        return self._collect(node.kind, items)

    def _collect(self, kind: str, items: list[Any]) -> Any:
        if unknown := unknown_among(items):
            return unknown
        if kind == "set":
            self.spend(self._weigh(items))
            return Set(items)
        return {values.text(key): item for key, item in items} if kind == "dict" else items


def _written_out(node: Node) -> Node:
    while type(node) is nodes.Defined:
        node = node.body
    return node


def _is_table(node: Node) -> bool:
    """Whether it is one of the policy's own objects, or a part of one."""
    node = _written_out(node)
    return _is_table(node.target) if type(node) is nodes.Access else type(node) is nodes.Display


def _membership(node: nodes.Operation) -> Callable[[Any, Any, Any], bool]:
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


def _join(needs_all: bool, truths: Iterable[bool | Unknown]) -> bool | Unknown:
    """Kleene's `and` or `or`."""
    unknowns = []
    for truth in truths:
        if type(truth) is Unknown:
            unknowns.append(truth)
        elif truth is not needs_all:
            return truth
    return unknown_among(unknowns) or needs_all


_EVALUATORS: dict[type[Node], Callable[[Evaluator, Any, Variables], Any]] = {
    nodes.Constant: lambda _, node, __: node.value,
    nodes.Variable: lambda _, node, variables: variables[node.name],
    nodes.CallPart: Evaluator._call_part,
    nodes.Defined: Evaluator._define,
    nodes.Claim: Evaluator._claim,
    nodes.History: Evaluator._remembered,
    nodes.SessionField: Evaluator._remembered,
    nodes.Provenance: Evaluator._remembered,
    nodes.Spend: Evaluator._remembered,
    nodes.Access: Evaluator._access,
    nodes.Function: Evaluator._function,
    nodes.Method: Evaluator._function,
    nodes.Operation: Evaluator._operation,
    nodes.Minus: Evaluator._minus,
    nodes.Not: Evaluator._not,
    nodes.Junction: Evaluator._junction,
    nodes.Quantifier: Evaluator._quantifier,
    nodes.Choice: Evaluator._choose,
    nodes.Pair: Evaluator._pair,
    nodes.Display: Evaluator._display,
    nodes.Comprehension: Evaluator._comprehension,
}
