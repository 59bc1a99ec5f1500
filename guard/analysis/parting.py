"""Changes an example so that a part of a condition comes out otherwise under each policy."""

from collections.abc import Iterator
from random import Random

from guard.analysis import terms
from guard.analysis.canonical import filter_for, part_for
from guard.analysis.contrast import Contrast
from guard.analysis.example import Call, Example, other_than
from guard.analysis.repair import Repair
from guard.analysis.terms import Total
from guard.conditions import nodes
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown

_MEMORY = (nodes.History, Total)


class Parting:
    def __init__(self, repairs: list[Repair], example: Example, call: Call, random: Random) -> None:
        """There is a repair for each policy."""
        self._repairs, self._example, self._call, self._random = repairs, example, call, random

    def pursue(self, contrast: Contrast) -> None:
        remembers = any(each.has(*_MEMORY) for each in contrast.pair)
        odds = (0.45 if remembers else 0.15) if contrast.is_innermost else 0.07
        is_stuck = isinstance(contrast.new, _MEMORY) or self._random.random() < odds
        if is_stuck or (contrast.is_innermost and not contrast.is_test):
            self._shake(contrast)
        elif contrast.is_test:
            self._part_tests(contrast)
        else:
            self._carry(contrast)

    def _part_tests(self, contrast: Contrast) -> None:
        truth = self._random.random() < 0.5 if contrast.truth is None else contrast.truth
        tests = list(zip(self._repairs, contrast.pair, (not truth, truth), strict=True))
        shared = [each for each in contrast.shared() if not terms.is_closed(each)]
        old, new = contrast.pair
        if isinstance(old, nodes.Junction) and isinstance(new, nodes.Junction):
            for each in shared if old.needs_all == new.needs_all else ():
                self._repairs[1].make(each, new.needs_all)
        elif shared and all(map(_compares, contrast.pair)) and self._random.random() < 0.8:
            subject = self._random.choice(shared)
            for repair, node, wanted in tests:
                if repair.reading().outcome(node) is None:
                    repair.make(node, wanted)
            self._repairs[1].try_options(subject, tests)
            return
        self._random.shuffle(tests)
        for repair, node, wanted in tests:
            repair.make(node, wanted)

    def _carry(self, contrast: Contrast) -> None:
        """Something inside differs already, and the rest must not hide it."""
        side = self._random.randrange(2)
        repair, node = self._repairs[side], contrast.pair[side]
        if not isinstance(node, nodes.Comprehension):
            is_numeric = getattr(node, "operator", None) in ("*", "/", "-")
            for each in (*contrast.shared(), node):
                repair.filled(each, 1 if is_numeric else None)
            return
        loop, is_summed = node.loops[0], node.direction is not None
        plain = [LEFT_OPEN] if node.loops[1:] else 1 if is_summed else None
        count = len(items) if isinstance(items := repair.value(loop.items), list) else 0
        for row in list(repair.rows(loop, count or 1)):
            repair.make(filter_for(loop, row), True)
            if not repair.filled(part := part_for(node, row), plain):
                repair.put(part, plain or 1)

    def _shake(self, contrast: Contrast) -> None:
        """Changes one input at random, and rather one that only one of the two reads."""
        side = self._random.randrange(2)
        inputs = [list(_inputs(each)) for each in contrast.pair]
        keys = [set(map(terms.key_of, each)) for each in inputs]
        options = [(at, each) for at in (side, 1 - side) for each in inputs[at]]
        own = [(at, each) for at, each in options if terms.key_of(each) not in keys[1 - at]]
        side, node = self._random.choice(own if own and self._random.random() < 0.8 else options)
        repair, earlier = self._repairs[side], self._example.before(self._call)
        if isinstance(node, _MEMORY):
            self._shake_memory(contrast, repair, node, [e for e in earlier if e.is_added])
        elif isinstance(value := repair.value(node), list):
            repair.put(node, [*value, self._random.choice([LEFT_OPEN, LEFT_OPEN, *value[:1]])])
        elif isinstance(value, Unknown) or value is None:
            is_listed = contrast.old.has(nodes.Display)
            fillers = [repair.plain_value(node), [LEFT_OPEN] if is_listed else 2]
            repair.put(node, self._random.choice(fillers))
        else:
            repair.put(node, other_than(value, self._random.randint(1, 3)))

    def _shake_memory(
        self, contrast: Contrast, repair: Repair, node: nodes.History | Total, earlier: list[Call]
    ) -> None:
        for each in (e for part in contrast.pair for e in _inputs(part) if isinstance(e, _MEMORY)):
            for operand in each.operands if isinstance(each, nodes.History) else each.per:
                repair.filled(operand)
        if isinstance(node, Total):
            repair.filled(node.distinct or node.amount, None if node.distinct else 1)
        if not earlier or self._random.random() < 0.3:
            if isinstance(node, Total):
                call = repair.spender(node)
            else:
                call = repair.call_for(
                    self._random.choice([node, *node.since]) if earlier else node
                )
            earlier = [call] if call and self._random.random() < 0.7 else []
        if earlier:
            repair.vary(self._random.choice(earlier), *contrast.pair)


def _compares(node: Node) -> bool:
    return isinstance(node, (nodes.Operation, nodes.Function, nodes.Method))


def _inputs(node: Node) -> Iterator[Node]:
    """The largest parts that an example can set directly."""
    is_field = isinstance(node, nodes.Access) or getattr(node, "name", None) == "get"
    is_input = isinstance(node, (*_MEMORY, nodes.Claim, nodes.CallPart))
    is_input |= getattr(node, "name", None) == "zip"  # Its lists can only grow together.
    is_input |= is_field and not node.has(nodes.Comprehension, *_MEMORY)
    if is_input and not (terms.free_in(node) or terms.is_closed(node)):
        yield node
    else:
        for child in node.children():
            yield from _inputs(child)
