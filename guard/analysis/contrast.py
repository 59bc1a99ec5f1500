"""Finds where two forms of a condition part ways, so that an example can be steered there.

For a change to show in a decision, the changed part must come out differently, and so must each
part around it. Each of those is a `Contrast`. They only guide the search, and prove nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from guard.analysis import terms
from guard.analysis.canonical import filter_for, of_item, part_for, row_of
from guard.analysis.drift import Drift
from guard.conditions import nodes
from guard.conditions.nodes import Node

_LOOPING = (nodes.Comprehension, nodes.Quantifier)


@dataclass(frozen=True, eq=False)
class Contrast:
    old: Node
    new: Node
    is_test: bool
    truth: bool | None = None
    """What the new one is to be, where that is plain."""
    is_innermost: bool = False

    @property
    def pair(self) -> tuple[Node, Node]:
        return self.old, self.new

    def likeness(self) -> float:
        """The share of their parts that both have."""
        old, new = (set(map(terms.key_of, nodes.descendants(each))) for each in self.pair)
        return len(old & new) / len(old | new)

    def shared(self) -> list[Node]:
        """The operands that both have."""
        others = set(map(terms.key_of, self.old.children()))
        return [each for each in self.new.children() if terms.key_of(each) in others]


def contrasts(outer: Contrast, drift: Drift, random: Random) -> Iterator[Contrast]:
    """From the inside out, along one way down to a difference."""
    options = [
        each
        for each in _inner(outer)
        if terms.key_of(each.old) != terms.key_of(each.new) or any(drift.read_by(each.new))
        if not all(map(terms.is_closed, each.pair))
    ]
    if options:
        yield from contrasts(random.choice(options), drift, random)
    yield replace(outer, is_innermost=not options)


def _inner(outer: Contrast) -> Iterator[Contrast]:
    """The parts that stand in the same place in both."""
    old, new, truth = outer.old, outer.new, outer.truth
    before, after = old.children(), new.children()
    if type(old) is not type(new) or isinstance(new, nodes.History):
        return
    match new:
        case nodes.Not():
            yield Contrast(before[0], after[0], True, None if truth is None else not truth)
        case nodes.Junction(has_fallback=False):
            keys = [set(map(terms.key_of, each)) for each in (before, after)]
            left = [each for each in before if terms.key_of(each) not in keys[1]]
            right = [each for each in after if terms.key_of(each) not in keys[0]]
            pairs = (
                zip(left, right, strict=False) if left or right else zip(after, after, strict=True)
            )
            yield from (Contrast(*each, True, truth) for each in pairs)
        case nodes.Comprehension() | nodes.Quantifier():
            assert isinstance(old, _LOOPING)
            yield from _in_loops(old, new, truth)
        case nodes.Choice():
            yield Contrast(before[0], after[0], True)
            yield from (Contrast(before[at], after[at], outer.is_test, truth) for at in (1, 2))
        case _ if len(before) == len(after) and _label(old) == _label(new):
            yield from (Contrast(*each, False) for each in zip(before, after, strict=True))


def _in_loops(
    old: nodes.Comprehension | nodes.Quantifier,
    new: nodes.Comprehension | nodes.Quantifier,
    truth: bool | None,
) -> Iterator[Contrast]:
    first, second = old.loops[0], new.loops[0]
    yield Contrast(first.items, second.items, False)
    if terms.key_of(first.items) != terms.key_of(second.items) or _label(old) != _label(new):
        return
    rows = [row_of(each, 0) for each in (first, second)]
    if isinstance(old, nodes.Quantifier) and isinstance(new, nodes.Quantifier):
        yield Contrast(of_item(old, rows[0]), of_item(new, rows[1]), True, truth)
    elif isinstance(old, nodes.Comprehension) and isinstance(new, nodes.Comprehension):
        tests = (filter_for(*each) for each in zip((first, second), rows, strict=True))
        yield Contrast(next(tests), next(tests), True)
        yield Contrast(part_for(old, rows[0]), part_for(new, rows[1]), False)


def _label(node: Node) -> list[object]:
    names = "name", "operator", "predicate", "test", "needs_all", "stretch"
    return [getattr(node, name, None) for name in names]
