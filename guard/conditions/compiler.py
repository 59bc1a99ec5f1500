"""Turns a node into a closure, once. Deciding, proving and analysis all run these closures."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from guard.common.wording import brief, spell
from guard.conditions import nodes, operations, values
from guard.conditions.context import Closure, Context, NoCall, Variables
from guard.conditions.nodes import Node
from guard.conditions.tokens import leaves
from guard.conditions.values import Set, Unknown, Unusable, unknown_among

Rows: TypeAlias = Callable[[Context, Variables], Iterator[Variables | Unknown]]
"""The variables for each pass of a comprehension that its filters let through."""

_STEPS_OF_FOLDING = 10**9
_TRUTHS = frozenset((bool, Unknown))


class Compiler:
    """A subclass may give some nodes closures of its own, and then keeps all its closures apart."""

    def value(self, node: Node) -> Closure:
        if (closure := (kept := self._kept(node)).get("value")) is None:
            closure = kept["value"] = self._value(node)
        return closure

    def truth(self, node: Node) -> Closure:
        """For a node that stands where yes or no is wanted."""
        if (closure := (kept := self._kept(node)).get("truth")) is None:
            closure = kept["truth"] = self._truth(node)
        return closure

    def values(self, operands: Iterable[Node]) -> Closure:
        """The operands' values as a tuple, in which any may be unknown."""
        match closures := [self.value(each) for each in operands]:
            case [only]:
                return lambda context, row: (only(context, row),)
            case [first, second]:
                return lambda context, row: (first(context, row), second(context, row))
        return lambda context, row: tuple([each(context, row) for each in closures])

    def applied(
        self, node: Node, operands: Iterable[Node], apply: Callable[[Any, list[Any]], Any]
    ) -> Closure:
        """`apply(context, the operands' values)`, unless one of them is unknown."""
        closures = [self.value(each) for each in operands]

        def of_one(context: Context, variables: Variables) -> Any:
            try:
                value = only(context, variables)
                return value if type(value) is Unknown else apply(context, [value])
            except Unusable as error:
                return context.unknown(node, error)

        def of_any(context: Context, variables: Variables) -> Any:
            found = [closure(context, variables) for closure in closures]
            try:
                return unknown_among(found) or apply(context, found)
            except Unusable as error:
                return context.unknown(node, error)

        only = closures[0] if closures else of_any
        return of_one if len(closures) == 1 else of_any

    def rows(self, node: nodes.Comprehension | nodes.Quantifier, at: int = 0) -> Rows:
        loop, is_last = node.loops[at], at == len(node.loops) - 1
        items_of, names = self.value(loop.items), loop.names
        passes = _connected(True, [self.truth(each) for each in loop.filters])
        name, is_filtered = None if names[1:] else names[0], bool(loop.filters)
        inner = None if is_last else self.rows(node, at + 1)
        body = node.element if is_last else node.loops[at + 1].items
        steps = 1 + sum(each.size for each in (*loop.filters, body))

        def run(context: Context, variables: Variables) -> Iterator[Variables | Unknown]:
            items = items_of(context, variables)
            if type(items) is dict and loop.sees_values:
                context.spend(context.weigh(items))
                items = [*items, *(e if type(e) is str else spell(e) for e in leaves(items))]
            elif type(items) is not list:
                try:
                    items = items if type(items) is Unknown else values.items_of(items)
                except Unusable as error:
                    items = context.unknown(loop.items, error)
                if type(items) is Unknown:
                    yield items
                    return
            context.spend(steps * len(items))
            for item in items:
                if name:
                    row = {**variables, name: item}
                elif type(item) is list and len(item) == len(names):
                    row = {**variables, **dict(zip(names, item, strict=True))}
                else:
                    yield context.unknown(loop, Unusable(f"can't unpack {brief(item)}"))
                    continue
                if is_filtered and (truth := passes(context, row)) is not True:
                    if truth is not False:
                        yield truth
                elif inner:
                    yield from inner(context, row)
                else:
                    yield row

        return run

    def _kept(self, node: Node) -> dict[str, Any]:
        return node.compiled

    def _truth(self, node: Node) -> Closure:
        match node:
            case nodes.Claim():
                spelt = self.values(node.arguments)
                return lambda context, row: context.claim_truth(node, spelt(context, row))
            case nodes.Defined():
                return self._defined(self.truth(node.body), node.body.size)
            case nodes.Choice():
                return self._choice(node, self.truth)
            case nodes.Junction() if node.direction or not node.has_fallback:
                return self._junction(node)
            case nodes.Not() | nodes.Quantifier() | nodes.Operation(is_test=True):
                return self.value(node)
        return self._as_truth(node)

    def _as_truth(self, node: Node) -> Closure:
        value_of = self.value(node)

        def run(context: Context, variables: Variables) -> Any:
            value = value_of(context, variables)
            try:
                return value if type(value) in _TRUTHS else values.truth(value)
            except Unusable as error:
                return context.unknown(node, error)

        return run

    def _value(self, node: Node) -> Closure:
        closure = self._unfolded(node)
        if not node.is_literal or type(node) is nodes.Constant:
            return closure
        # What is written out in the policy is built once, and is no larger than its text.
        value = closure(NoCall(_STEPS_OF_FOLDING), {})
        return lambda _, __: value

    def _unfolded(self, node: Node) -> Closure:
        match node:
            case nodes.Constant(value=value):
                return lambda _, __: value
            case nodes.Variable(name=name):
                return lambda _, variables: variables[name]
            case nodes.CallPart(name="user"):
                lacking = Unusable("the request has none")
                return lambda context, _: context.user or context.unknown(node, lacking)
            case nodes.CallPart(name=name):
                return lambda context, _: getattr(context, name)
            case nodes.Defined(body=body):
                return (
                    self.value(body)
                    if body.is_literal
                    else self._defined(self.value(body), body.size)
                )
            case nodes.Claim():
                spelt = self.values(node.arguments)
                return lambda context, row: context.claim_value(node, spelt(context, row))
            case nodes.Access():
                return self._access(node)
            case nodes.Operation():
                return self._binary(node, node.left, node.right, operations.binary(node))
            case nodes.Function(name="len", arguments=(subject,)):
                return self._length(node, self.value(subject))
            case nodes.Function() | nodes.Method():
                return self.applied(node, node.arguments, operations.function(node))
            case nodes.Minus():
                return self.applied(
                    node, [node.operand], lambda _, got: values.calculate("*", got[0], -1)
                )
            case nodes.Not():
                test = self.truth(node.operand)
                return lambda *where: truth if type(truth := test(*where)) is Unknown else not truth
            case nodes.Junction(has_fallback=True, operands=(first, second)):
                wanted, fallback = self.value(first), self.value(second)
                return lambda *where: wanted(*where) or fallback(*where)
            case nodes.Junction():
                return self._junction(node)
            case nodes.Choice():
                return self._choice(node, self.value)
            case nodes.Pair():
                return self.applied(node, node.children(), lambda _, pair: pair)
            case nodes.Display():
                return self.applied(node, node.items, _COLLECTORS[node.kind])
            case nodes.Comprehension():
                return self._comprehension(node)
            case nodes.Quantifier():
                return self._quantifier(node)

        def remembered(context: Context, operands: list[Any]) -> Any:
            if operands:
                context.spend(context.weigh(operands))
            return context.remembered(node, operands)

        inputs = node.operands if isinstance(node, nodes.History) else node.children()
        return self.applied(node, inputs, remembered)

    def _binary(self, node: Node, left: Node, right: Node, apply: operations.Binary) -> Closure:
        left_of, right_of, name = self.value(left), self.value(right), _variable(right)

        def run(context: Context, variables: Variables) -> Any:
            first = left_of(context, variables)
            second = variables[name] if name else right_of(context, variables)
            if type(first) is Unknown or type(second) is Unknown:
                return unknown_among((first, second))
            try:
                return apply(context, first, second)
            except Unusable as error:
                return context.unknown(node, error)

        return run

    def _length(self, node: nodes.Function, subject_of: Closure) -> Closure:
        length = operations.function(node)

        def run(context: Context, variables: Variables) -> Any:
            if type(subject := subject_of(context, variables)) is list:
                return len(subject)
            try:
                return subject if type(subject) is Unknown else length(context, [subject])
            except Unusable as error:
                return context.unknown(node, error)

        return run

    def _access(self, node: nodes.Access) -> Closure:
        take = operations.field(node)
        if type(node.key) is not nodes.Constant:
            return self._binary(node, node.target, node.key, take)
        target_of, key = self.value(node.target), node.key.value
        is_sole, name = not operations.has_twins(node), _variable(node.target)
        is_args = type(node.target) is nodes.CallPart and node.target.name == "args"

        def run(context: Context, variables: Variables) -> Any:
            if name:
                target = variables[name]
            else:
                target = context.args if is_args else target_of(context, variables)
            if is_sole and type(target) is dict and key in target:
                return target[key]
            try:
                return target if type(target) is Unknown else take(context, target, key)
            except Unusable as error:
                return context.unknown(node, error)

        return run

    def _defined(self, body: Closure, steps: int) -> Closure:
        def run(context: Context, _: Variables) -> Any:
            if (known := context.defined.get(body)) is None:
                context.spend(steps)
                outer, context.read = context.read, []
                try:
                    known = context.defined[body] = (
                        body(context, {}),
                        [*dict.fromkeys(context.read)],
                    )
                finally:
                    context.read = outer
            value, read = known
            if read:
                context.spend(len(read))
                context.read += read
            return value

        return run

    def _junction(self, node: nodes.Junction) -> Closure:
        needs_all, tests = node.needs_all, [self.truth(each) for each in node.operands]
        # A conflict blocks the call wherever it stands, so no claim may go unread.
        if node.direction and any(each.has_claim for each in node.operands[1:]):
            return lambda c, variables: _joined(needs_all, [test(c, variables) for test in tests])
        return _connected(needs_all, tests)

    def _choice(self, node: nodes.Choice, compile: Callable[[Node], Closure]) -> Closure:
        test, branches = self.truth(node.test), (compile(node.otherwise), compile(node.then))
        reads_both = node.direction and (node.then.has_claim or node.otherwise.has_claim)

        def run(context: Context, variables: Variables) -> Any:
            truth = test(context, variables)
            if reads_both:
                then, otherwise = branches[1](context, variables), branches[0](context, variables)
                return truth if type(truth) is Unknown else then if truth else otherwise
            return truth if type(truth) is Unknown else branches[truth](context, variables)

        return run

    def _comprehension(self, node: nodes.Comprehension) -> Closure:
        rows, element, collect = self.rows(node), self.value(node.element), _COLLECTORS[node.kind]
        element = _unless_helped_by_doubt(element, node.direction) if node.direction else element

        def run(context: Context, variables: Variables) -> Any:
            items = [
                row if isinstance(row, Unknown) else element(context, row)
                for row in rows(context, variables)
            ]
            try:
                return unknown_among(items) or collect(context, items)
            except Unusable as error:
                return context.unknown(node, error)

        return run

    def _quantifier(self, node: nodes.Quantifier) -> Closure:
        rows, test = self.rows(node), self.truth(node.element)

        def run(context: Context, variables: Variables) -> Any:
            # Every item is looked at, so that the claims read don't depend on the items' order.
            truths = [
                row if isinstance(row, Unknown) else test(context, row)
                for row in rows(context, variables)
            ]
            return _joined(node.needs_all, truths)

        return run


COMPILER = Compiler()


def _unless_helped_by_doubt(term: Closure, direction: nodes.Direction) -> Closure:
    """In a sum, a call that is open or respelt counts only where it tends to stop this one."""

    def run(context: Context, row: Variables) -> Any:
        value = term(context, row)
        if context.doubted and not context.doubted.keys().isdisjoint(map(id, row.values())):
            number = values.as_number(value)
            if number and (number > 0) is (direction is nodes.Direction.GRANTS):
                return 0
        return value

    return run


def _variable(node: Node) -> str | None:
    """In a loop, reading it in place saves a call on each pass."""
    return node.name if type(node) is nodes.Variable else None


def _as_set(context: Context, items: list[Any]) -> Set:
    context.spend(context.weigh(items))
    return Set(items)


_COLLECTORS: dict[str, Callable[[Context, list[Any]], Any]] = {
    "list": lambda _, items: items,
    "set": _as_set,
    "dict": lambda _, pairs: {values.text(key): item for key, item in pairs},
}


def _joined(needs_all: bool, truths: list[Any]) -> bool | Unknown:
    """Kleene's `and` or `or`."""
    return not needs_all if (not needs_all) in truths else unknown_among(truths) or needs_all


def _connected(needs_all: bool, tests: list[Closure]) -> Closure:
    """The same, but it stops at the first test that settles it."""

    def run(context: Context, variables: Variables) -> bool | Unknown:
        unknowns: tuple[Unknown, ...] = ()
        for test in tests:
            if (truth := test(context, variables)) is not needs_all:
                if type(truth) is not Unknown:
                    return not needs_all
                unknowns += (truth,)
        return (unknowns and unknown_among(unknowns)) or needs_all

    return tests[0] if len(tests) == 1 else run
