"""What a call's lookups in history tell of its measurements, by how many calls they list."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import permutations
from typing import Any

from guard.analysis import terms
from guard.analysis.sketch import Sketch, user_of
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.context import LEFT_OPEN
from guard.conditions.logic import CONNECTIVES
from guard.conditions.nodes import Direction, History, Node
from worldstate_providers.spelling import plain

_STRICT = (Direction.GRANTS, Direction.EXACT)
_EITHER_WAY = frozenset({"true", "false"})


class Lookup:
    """One list of earlier calls, and the measurements that read it."""

    def __init__(self, node: History, longest: int) -> None:
        self.node = node
        # In a loop it stands for many lookups, which agree only if the tool was never called.
        self.is_many = node.has(nodes.Variable)
        self.excluded: list[set[tuple[int, str]]] = [set() for _ in range(longest + 1)]
        """For each length, the leaves that can't come out true, or false."""

    @property
    def most(self) -> int:
        """No measurement tells a longer list from one of this length."""
        rows = self.excluded
        return max((at for at in range(1, len(rows)) if rows[at] != rows[at - 1]), default=0)

    @property
    def keys(self) -> dict[str, Hashable]:
        return dict(zip(self.node.names, map(terms.key_of, self.node.keys), strict=True))

    @property
    def is_strict(self) -> bool:
        """Whether it lists only calls that have its very keys."""
        return self.node.direction in _STRICT and not self.is_many


def lookups_of(sketch: Sketch, longest: int) -> list[Lookup]:
    """By the gate's own evaluator, for lists of up to that length."""
    found: dict[Hashable, Lookup] = {}
    for leaf, test in sketch.unknowns.tests.items():
        alike = defaultdict(list)
        for node in _listed_in(test):
            alike[terms.key_of(node), node.is_counted].append(node)
        for key, same in alike.items():
            # Keys that rest on an absent claim may differ from one place to another.
            place = leaf if terms.tests_absence(same[0]) else None
            lookup = found.setdefault((key, place), Lookup(same[0], longest))
            rows = lookup.excluded
            rows[0] |= {(leaf, each) for each in needs_a_call(test, same)}
            for count in range(1, len(rows)) if _is_list(same[0]) and not lookup.is_many else ():
                truth = terms.measured(test, dict.fromkeys(same, [LEFT_OPEN] * count))
                rows[count] |= set() if truth is None else {(leaf, str(not truth).lower())}
    return list(found.values())


def needs_a_call(test: Node, lookups: list[History] | None = None) -> frozenset[str]:
    """The outcomes that the test can't have while those lookups, or else all, list nothing."""
    if not (lookups := lookups or list(_listed_in(test))):
        return frozenset()
    empty: dict[Node, Any] = {e: [] if _is_list(e) else LEFT_OPEN for e in lookups}
    if (truth := terms.measured(test, empty)) is not None:
        return frozenset({str(not truth).lower()})
    is_unknown = any(_is_undefined(part, empty) for part in needed(test))
    return _EITHER_WAY if is_unknown else frozenset()


def history_facts(
    sketch: Sketch, lookups: list[Lookup], numbers: Mapping[str, int], most: Mapping[str, int]
) -> Iterator[Fact]:
    """For `steps.lp`. Tools have their `numbers`, and are counted up to their `most`."""
    for at, lookup in enumerate(lookups):
        node = lookup.node
        has_only_done = node.succeeded and node.direction in _STRICT
        yield "history", at, numbers[node.tool], "succeeded" if has_only_done else "alive"
        if not node.keys and _is_whole(lookup, sketch):
            yield "lists_all", at, "alive" if _lists_open(node) else "succeeded"
        for count in range(most[node.tool] + 1):
            yield from (("excludes", at, count, *each) for each in sorted(lookup.excluded[count]))
    for (at, part), (other, wide) in permutations(enumerate(lookups), 2):
        is_narrower = part.node.tool == wide.node.tool and part.keys.items() >= wide.keys.items()
        may_be_open = not (part.node.succeeded or _lists_open(wide.node))
        if is_narrower and part.is_strict and _is_whole(wide, sketch) and not may_be_open:
            yield "part_of", at, other
    for group in groups_apart(lookups):
        yield from (("apart", group[0], at) for at in group)


def groups_apart(lookups: list[Lookup]) -> Iterator[list[int]]:
    """The places of lookups that want different constants for one argument of one tool."""
    groups: dict[tuple[str, str], dict[Any, int]] = defaultdict(dict)
    for at, lookup in enumerate(lookups):
        for name, key in zip(lookup.node.names, lookup.node.keys, strict=True):
            if lookup.is_strict and type(value := terms.constant(key)) in (str, int):
                groups[lookup.node.tool, name].setdefault(plain(value), at)
    named: set[int] = set()
    for first, *rest in (list(each.values()) for each in groups.values()):
        if rest and first not in named:
            named.add(first)
            yield [first, *rest]


def _is_whole(lookup: Lookup, sketch: Sketch) -> bool:
    """Whether nothing but its keys leaves out a call that the session's one user has made."""
    node, user = lookup.node, user_of(sketch.seals)
    is_own = str(node.by) == str(nodes.Constant(user) if user else "user")
    # Calls from before the user signed in count only where they stop this one.
    has_all_users = not node.by or (is_own and node.direction is Direction.STOPS)
    is_cut = node.window or node.since or node.is_last or lookup.is_many
    return has_all_users and not (is_cut or terms.tests_absence(node))


def _is_list(node: History) -> bool:
    """`last` is one call, but as a bare test it is as good as a list."""
    return node.is_counted or not node.is_last


def _lists_open(node: History) -> bool:
    """A sum may leave out a call that has no result, so only a count is sure to have it."""
    return node.is_counted and (not node.succeeded or node.direction is Direction.STOPS)


def _listed_in(test: Node) -> Iterator[History]:
    """Not what stands under `since`, which is never listed."""
    found = [each for each in nodes.descendants(test) if isinstance(each, History)]
    cuts = {other for each in found for other in each.since}
    return (each for each in found if each not in cuts)


def needed(node: Node) -> Iterator[Node]:
    """The parts without whose values the node is unknown."""
    yield node
    if isinstance(node, (nodes.Comprehension, nodes.Quantifier)):
        yield from needed(node.loops[0].items)
    elif not isinstance(node, CONNECTIVES):
        yield from (each for child in node.children() for each in needed(child))


def _is_undefined(part: Node, empty: Mapping[Node, Any]) -> bool:
    """Whether it takes an item from a list that has none, as `[-1]`, `max` and `last` do."""
    if isinstance(part, nodes.Access):
        return part.target in empty
    if not (isinstance(part, nodes.Function) and part.name in ("min", "max")):
        return False
    items, *more = part.arguments
    return not more and isinstance(items, nodes.Comprehension) and items.loops[0].items in empty
