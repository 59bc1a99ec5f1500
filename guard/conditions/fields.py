"""Which fields of claims' values conditions can read, and those values without the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from guard.conditions import nodes
from guard.conditions.nodes import Node

Path: TypeAlias = tuple[str, ...]
"""The keys that lead to a part of a value, all of which may be read. With none, it is the whole."""
Fields: TypeAlias = Mapping[str, Collection[Sequence[str]]]
"""The paths, by predicate."""

UNREAD = "$unread"
"""The key that marks a value as cut. What stands under it tells values apart that differed."""

_DEEPEST = 8


def fields_read(roots: Iterable[Node]) -> dict[str, set[Path]]:
    """A test of a claim's truth, which has None for its path, reads no field."""
    found = defaultdict[str, set[Path]](set)
    stack: list[tuple[Node, Path | None]] = [(root, None) for root in roots]
    seen = set(stack)
    while stack:
        node, path = stack.pop()
        if type(node) is nodes.Claim and path is not None:
            found[node.predicate].add(path)
        fresh = {each for each in _uses(node, path) if each[0].has_claim} - seen
        seen |= fresh
        stack += fresh
    return dict(found)


def _uses(node: Node, path: Path | None) -> Iterator[tuple[Node, Path | None]]:
    """What is read of each child, if `path` is read of the node."""
    tests: Sequence[Node] = ()
    whole = node.children()
    match node:
        case nodes.Defined(body=body):
            yield body, path
            return
        case (
            nodes.Access(key=nodes.Constant(value=str(key)))
            | nodes.Method(name="get", arguments=(_, nodes.Constant(value=str(key)), *_))
        ):
            yield whole[0], (key, *(path or ()))[:_DEEPEST]
            whole = whole[1:]
        case nodes.Not() | nodes.Junction(has_fallback=False):
            tests, whole = whole, ()
        case nodes.Choice() | nodes.Quantifier():
            tests, whole = whole[:1], whole[1:]
        case nodes.Loop():
            tests, whole = whole[1:], whole[:1]
    yield from ((each, None) for each in tests)
    yield from ((each, ()) for each in whole)


def cut(value: Any, paths: Collection[Sequence[str]]) -> Any:
    """Only the parts at the paths. It is the very same object if that is all of it."""
    if type(value) is not dict or not all(paths):
        return value
    keys = {path[0] for path in paths}
    # What is said of a missing field depends on the names that are there.
    kept = {} if keys <= value.keys() else dict.fromkeys(value)
    for key in keys & value.keys():
        kept[key] = cut(value[key], [path[1:] for path in paths if path[0] == key])
    is_all = len(kept) == len(value) and all(kept[key] is value[key] for key in kept)
    return value if is_all else kept


def is_cut(value: Any) -> bool:
    return type(value) is dict and UNREAD in value


def covers(kept: Collection[Sequence[str]], wanted: Collection[Sequence[str]]) -> bool:
    """Whether a value that was cut to some paths has all that others lead to."""
    return all(any(tuple(path[: len(e)]) == tuple(e) for e in kept) for path in wanted)
