"""Edits of an expression that lean towards letting more calls through.

A node's `way` is 1 if its being true, larger or longer is the more lenient, and -1 if not.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.edits.places import (
    Edit,
    Path,
    at,
    called,
    conditions,
    gives_value,
    parsed,
    replaced,
    text,
)

_Change = tuple[str, ast.AST | str]
_HISTORY = re.compile(r"(session\.)?(done|started|last)(\.\w+|\['[^']+'\])")
_GROWING = ("len", "sum", "min", "max", "minutes", "hours", "days", "set", "distinct", "count")
_TEXT_TESTS = ("like", "matches", "startswith", "endswith")
_OTHER_BOUND = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_TIMES = re.compile(r"\b(now|time|age|hours|days|minutes|date)\b")


def loosenings(policy: Any) -> Iterator[Edit]:
    defines = {name.partition("(")[0]: name for name in policy.get("define", ())}
    ways: dict[Path, set[int]] = defaultdict(set)

    def reach(path: Path, way: int) -> None:
        if way not in ways[path]:
            ways[path].add(way)
            for node, own in _walk(parsed(at(policy, path)), way):
                if (name := getattr(node, "id", None) or called(node)) in defines:
                    reach(("define", defines[name]), own)

    for place, path in conditions(policy):
        reach(path, 1 if place[-2] == "preconditions" else -1)
    for path, found in ways.items():
        tree = parsed(at(policy, path))
        for node, way in (each for start in sorted(found) for each in _walk(tree, start)):
            for operator, new in _changes(node, way):
                yield Edit(operator, {path: replaced(tree, node, new)})


def _walk(node: ast.AST, way: int) -> Iterator[tuple[ast.AST, int]]:
    yield node, way
    for part, sign in _parts(node):
        yield from _walk(part, way * sign)


def _parts(node: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    """Those that the node grows or shrinks with."""
    match node:
        case ast.BoolOp():
            yield from ((each, 1) for each in node.values[: 1 if gives_value(node) else None])
        case ast.UnaryOp():
            yield node.operand, -1
        case ast.IfExp():
            yield from ((node.body, 1), (node.orelse, 1))
        case ast.BinOp():
            yield node.left, 1
            yield node.right, -1 if isinstance(node.op, (ast.Sub, ast.Div)) else 1
        case ast.Compare():
            sides = [node.left, *node.comparators]
            for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
                sign = 1 if isinstance(op, (ast.Lt, ast.LtE, ast.In)) else -1
                yield from [(left, -sign)] * (type(op) in _OTHER_BOUND)
                yield from [(right, sign)] * (type(op) in (*_OTHER_BOUND, ast.In, ast.NotIn))
        case ast.Call(args=[ast.GeneratorExp() as loop]) if called(node) in ("all", "any"):
            yield loop.elt, 1
            yield loop, -1 if called(node) == "all" else 1
        case ast.GeneratorExp() | ast.ListComp() | ast.SetComp():
            yield from ((each, 1) for loop in node.generators for each in (loop.iter, *loop.ifs))
        case ast.Call(func=ast.Attribute(attr="since" | "by" | "within" as word, value=calls)):
            yield calls, 1
            yield from [(node.args[0], -1 if word == "since" else 1)] * (word != "by")
        case ast.Call() if called(node) in _GROWING:
            yield from ((each, 1) for each in node.args)
        case ast.Call() if called(node) in _TEXT_TESTS:
            yield node.args[-1], 1


def _changes(node: ast.AST, way: int) -> Iterator[_Change]:
    match node:
        case ast.BoolOp(values=parts) if not gives_value(node):
            if isinstance(node.op, ast.And) == (way > 0):
                yield "swap and with or", ast.BoolOp(ast.Or() if way > 0 else ast.And(), parts)
                word = " and " if way > 0 else " or "
                for part in parts:
                    yield "drop an operand", word.join(text(e) for e in parts if e is not part)
        case ast.Compare():
            yield from _of_comparison(node, way)
        case ast.Constant(value=int(n) | float(n)) if not isinstance(n, bool):
            yield "move a bound", str(round(n + way, 6))
            yield from [("scale a bound", str(n * 2 if way > 0 else n / 2))] * (n > 2)
        case ast.Constant(value=str(pattern)):
            yield from _of_pattern(pattern, way)
        case ast.List(elts=items) | ast.Set(elts=items) if items:
            if way > 0:
                extra = 99 if isinstance(getattr(items[0], "value", None), int) else "extra"
                yield "add a list item", type(node)([*items, ast.Constant(extra)])
            for item in items if way < 0 and items[1:] else ():
                yield "drop a list item", type(node)([e for e in items if e is not item])
        case ast.BinOp(op=ast.Add()) if way < 0 and not _joins_texts(node):
            yield from (("drop a term", node.left), ("drop a term", node.right))
        case ast.BinOp(op=ast.Sub()) if way > 0 and not _TIMES.search(text(node)):
            yield "drop a term", node.left
        case ast.GeneratorExp() | ast.ListComp() | ast.SetComp() if way > 0:
            for test in (each for loop in node.generators for each in loop.ifs):
                yield "drop a filter", replaced(node, test, "true")
        case ast.Call():
            yield from _of_call(node, way)


def _joins_texts(node: ast.BinOp) -> bool:
    sides = node.left, node.right
    return any(
        isinstance(getattr(each, "value", None), str)
        or (isinstance(each, ast.BinOp) and _joins_texts(each))
        for each in sides
    )


def _of_comparison(node: ast.Compare, way: int) -> Iterator[_Change]:
    left, ops, rights = node.left, node.ops, node.comparators
    for number, op in enumerate(ops):
        if type(op) in _OTHER_BOUND and isinstance(op, (ast.Lt, ast.Gt)) == (way > 0):
            others = [*ops[:number], _OTHER_BOUND[type(op)](), *ops[number + 1 :]]
            yield "swap an operator", ast.Compare(left, others, rights)
    if ops[1:] and way > 0:
        yield "drop an operand", ast.Compare(left, ops[:-1], rights[:-1])
        yield "drop an operand", ast.Compare(rights[0], ops[1:], rights[1:])
    elif isinstance(ops[0], ast.Eq if way > 0 else ast.NotEq) and text(rights[0]) != "(null)":
        word = "in" if way > 0 else "not in"
        if not isinstance(left, ast.Call):  # A length, say, is never this text.
            yield "add a list item", f"{text(left)} {word} [{text(rights[0])}, 'extra']"
        yield "swap an operator", f"{text(left)} {'<=' if way > 0 else '>'} {text(rights[0])}"
    elif type(ops[0]) in _OTHER_BOUND and not (ops[1:] or isinstance(rights[0], ast.Constant)):
        sign = "+" if isinstance(ops[0], (ast.Lt, ast.LtE)) == (way > 0) else "-"
        step = "hours(1)" if _TIMES.search(text(node).partition(".within")[0]) else "1"
        yield "move a bound", replaced(node, rights[0], f"{text(rights[0])} {sign} {step}")


def _of_pattern(pattern: str, way: int) -> Iterator[_Change]:
    words = list(re.finditer(r"(?<=[(|])\w[\w -]*\||\|\w[\w -]*(?=\))", pattern))
    for word in words[:3] if way < 0 else ():
        yield "drop an alternative", repr(pattern[: word.start()] + pattern[word.end() :])
    if way > 0 and words:
        yield "add an alternative", repr(pattern + "|extra")


def _of_call(node: ast.Call, way: int) -> Iterator[_Change]:
    name, spelled = called(node), ast.unparse(node)
    swaps = {"all": "any", "from_goal": "trusted"} if way > 0 else {"any": "all"}
    if name in swaps or (name == "trusted" and way < 0):
        other = swaps.get(name or "", "from_goal")
        yield f"swap {name} with {other}", other + spelled.removeprefix(name or "")
    if name == "sum" and way < 0 and isinstance(terms := node.args[0], ast.GeneratorExp):
        yield "swap sum with max", f"max([0] + [{ast.unparse(terms)[1:-1]}])"
    if name in ("like", "startswith", "endswith") and way > 0:
        if isinstance(pattern := getattr(node.args[-1], "value", None), str) and pattern[1:]:
            wider = {"like": f"*{pattern}*", "startswith": pattern[:-1], "endswith": pattern[1:]}
            yield "widen a pattern", replaced(node, node.args[-1], repr(wider[name]))
    elif name in ("since", "by", "within") and way > 0 and isinstance(node.func, ast.Attribute):
        yield f"drop a {name}", node.func.value
    elif found := _HISTORY.fullmatch(ast.unparse(node.func)):
        if found[2] == ("done" if way > 0 else "started"):
            other = "started" if way > 0 else "done"
            yield "swap done with started", spelled.replace(found[2], other, 1)
        if way > 0:
            yield from [("widen a scope", spelled.removeprefix("session."))] * bool(found[1])
            for key in node.keywords:
                yield (
                    "drop a key",
                    ast.Call(node.func, [], [e for e in node.keywords if e is not key]),
                )
        else:
            yield from [("narrow a scope", f"session.{spelled}")] * (not found[1])
            yield from (("narrow a scope", spelled + e) for e in (".by(user)", ".within(hours(1))"))
            note = ast.keyword("note", parsed("args.note"))
            yield "add a key", ast.Call(node.func, [], [*node.keywords, note])
