"""The parts of the condition language that reach into history and the session."""

import ast
from collections.abc import Callable

from guard.common.errors import TextError, did_you_mean
from guard.conditions import nodes
from guard.conditions.nodes import Node

SESSION_NAMES = ("done", "started", "session", "from_goal", "trusted")

_SESSION_FIELDS = ("id", "goal", "saw", "done", "started")
_USAGE = {
    "done": "done.TOOL(name=value)",
    "started": "started.TOOL(name=value)",
    "session": "session.id, session.goal, session.saw(label), session.done or session.started",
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
        ) if source := _history_source(start):
            keys = dict(sorted(_keys(tree).items()))
            return nodes.History(*source, tool(name), tuple(keys), tuple(map(read, keys.values())))
    match tree:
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


def _history_source(tree: ast.expr) -> tuple[bool, bool] | None:
    """Whether only calls that succeeded are meant, and whether only this session's."""
    match tree:
        case ast.Name(id="done" | "started" as word):
            return word == "done", False
        case ast.Attribute(value=ast.Name(id="session"), attr="done" | "started" as word):
            return word == "done", True
    return None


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
    keys = {name: value for name, value in pairs if isinstance(name, str)}
    if len(keys) < len(pairs):
        hint = 'write order=args.order, or **{"from": value} for a name that Python refuses'
        raise TextError("history takes each of the earlier call's arguments by name, once", hint)
    return keys
