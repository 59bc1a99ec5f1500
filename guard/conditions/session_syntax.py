"""The parts of the condition language that reach into history and the session."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from guard.common.errors import TextError, did_you_mean
from guard.conditions import nodes
from guard.conditions.functions import METHODS
from guard.conditions.nodes import Node

SESSION_NAMES = ("done", "started", "session", "from_goal", "trusted")
BY = "<user>"
"""The name under which `.by(...)` is one more key."""

NodeT = TypeVar("NodeT", bound=Node)

_MOST_LOOKUPS = 32
_SESSION_FIELDS = ("id", "goal", "saw", "done", "started", "last")
_NARROWING = {
    "since": "done.approve(po=args.po).since(started.amend(po=args.po))",
    "by": "done.TOOL(name=value).by(user)",
    "within": "done.TOOL(name=value).within(hours(1))",
}
_USAGE = {
    "done": "done.TOOL(name=value)",
    "started": "started.TOOL(name=value)",
    "session": "session.id, session.goal, session.saw(label) or session.done.TOOL(name=value)",
    "from_goal": "from_goal(value)",
    "trusted": "trusted(value)",
}


def read_session_syntax(
    tree: ast.expr,
    read: Callable[[ast.expr], Node],
    tool: Callable[[str], str],
    label: Callable[[str], None],
) -> Node | None:
    """None if the tree is something else. `tool` and `label` check those names."""
    called = tree.func if isinstance(tree, ast.Call) else tree
    match called:
        case (
            ast.Attribute(value=start, attr=name)
            | ast.Subscript(value=start, slice=ast.Constant(value=str(name)))
        ) if (source := _history_source(start)) and not _reads_own_last(tree, start):
            keys, (word, in_session) = dict(sorted(_keys(tree).items())), source
            named = tool(name), tuple(keys), tuple(map(read, keys.values()))
            return nodes.History(word != "started", in_session, *named, is_last=word == "last")
    match tree:
        case ast.Call(func=ast.Attribute(value=calls, attr=word)) if word in _NARROWING:
            if tree.keywords or len(tree.args) != 1:
                raise TextError(f"{word} takes 1 argument", f"write {_NARROWING[word]}")
            return _narrowed(read(calls), word, read(tree.args[0]))
        case ast.Call(func=ast.Name(id="from_goal" | "trusted" as test), args=[value], keywords=[]):
            return nodes.Provenance(test, read(value))
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id="session"), attr="saw"), args=[value], keywords=[]
        ):
            if isinstance(operand := read(value), nodes.Constant):
                label(str(operand.value))
            return nodes.Provenance("saw", operand)
        case ast.Attribute(value=ast.Name(id="session"), attr="id" | "goal" as name):
            return nodes.SessionField(name)
    match called:
        case ast.Attribute(value=ast.Name(id="session"), attr=name):
            near = did_you_mean(name, set(_SESSION_FIELDS) - {name})
            raise TextError(f"can't use session.{name} so", near or f"write {_USAGE['session']}")
        case ast.Name(id=name) if name in _USAGE:
            raise TextError(f"can't use {name!r} so", f"write {_USAGE[name]}")
    return None


def _history_source(tree: ast.expr) -> tuple[str, bool] | None:
    """The word, and whether only this session's calls are meant."""
    match tree:
        case ast.Name(id="done" | "started" | "last" as word):
            return word, False
        case ast.Attribute(value=ast.Name(id="session"), attr="done" | "started" | "last" as word):
            return word, True
    return None


def _reads_own_last(tree: ast.expr, start: ast.expr) -> bool:
    """`last` is not reserved: a claim, a `define` or a loop's item may have that name."""
    if not (isinstance(start, ast.Name) and start.id == "last"):
        return False
    if not isinstance(tree, ast.Call):
        return True
    if tree.keywords or not isinstance(tree.func, ast.Attribute):
        return False
    return tree.func.attr in METHODS or bool(tree.args and tree.func.attr in _NARROWING)


def _narrowed(calls: Node, word: str, argument: Node) -> Node:
    narrow = partial(_narrowed, word=word, argument=argument)
    match calls:
        case nodes.Defined(body=body):
            return narrow(body)
        case nodes.Operation(operator="+") | nodes.Function(name="exact"):
            narrowed = nodes.rebuilt(calls, narrow)
            _require_few(list(islice(_lookups(narrowed), _MOST_LOOKUPS + 1)))
            return narrowed
        case nodes.History() if word == "since":
            narrowed = replace(calls, since=(*calls.since, *_cutoffs(argument)))
            _require_few(list(islice(_lookups(narrowed), _MOST_LOOKUPS + 1)))
            return narrowed
        case nodes.History(by=None) if word == "by":
            return replace(calls, by=argument)
        case nodes.History(window=None) if word == "within":
            if isinstance(argument, nodes.Constant):
                raise TextError("within takes a duration", f"write {_NARROWING[word]}")
            return replace(calls, window=argument)
        case nodes.History():
            raise TextError(f"these calls already have a .{word}(...)")
    raise TextError(f"{word} narrows a list of earlier calls", f"write {_NARROWING[word]}")


def _cutoffs(calls: Node) -> list[nodes.History]:
    match calls:
        case nodes.Defined(body=body):
            return _cutoffs(body)
        case nodes.Operation(operator="+"):
            return _require_few([*_cutoffs(calls.left), *_cutoffs(calls.right)])
        case nodes.Function(name="exact", arguments=(inner,)):
            return [replace(each, direction=nodes.Direction.EXACT) for each in _cutoffs(inner)]
        case nodes.History():
            return [replace(calls, is_cutoff=True)]
    hint = f"write {_NARROWING['since']}; for a span of time, write {_NARROWING['within']}"
    raise TextError("since takes a list of earlier calls", hint)


def _lookups(node: Node) -> Iterator[Node]:
    """With repeats, which a `define` can double at each level."""
    if isinstance(node, nodes.History):
        yield node
    for each in node.since if isinstance(node, nodes.History) else node.children():
        yield from _lookups(each)


def _require_few(lookups: list[NodeT]) -> list[NodeT]:
    if len(lookups) > _MOST_LOOKUPS:
        raise TextError(f"a list of earlier calls is made of at most {_MOST_LOOKUPS} others")
    return lookups


def _keys(tree: ast.expr) -> dict[str, ast.expr]:
    if not isinstance(tree, ast.Call):
        return {}
    pairs: list[tuple[object, ast.expr]] = [(None, value) for value in tree.args]
    for keyword in tree.keywords:
        if keyword.arg is None and isinstance(keyword.value, ast.Dict):
            names = (getattr(key, "value", None) for key in keyword.value.keys)
            pairs += zip(names, keyword.value.values, strict=True)
        else:
            pairs.append((keyword.arg, keyword.value))
    keys = {name: value for name, value in pairs if isinstance(name, str) and name != BY}
    if len(keys) < len(pairs):
        hint = 'write order=args.order, or **{"from": value} for a name that Python refuses'
        raise TextError("history takes each of the earlier call's arguments by name, once", hint)
    return keys
