"""Edits after which a policy decides every call as before."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.edits.places import (
    GONE,
    KINDS,
    Edit,
    Path,
    at,
    called,
    conditions,
    entries,
    expressions,
    gives_value,
    parsed,
    replaced,
    text,
)

_MIRRORED = {ast.Lt: ">", ast.LtE: ">=", ast.Gt: "<", ast.GtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_NEGATED = {ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<", ast.Eq: "!=", ast.NotEq: "=="}
_NEGATED |= {ast.In: "not in", ast.NotIn: "in"}
_LOOPS = (ast.GeneratorExp, ast.ListComp, ast.SetComp)


def rewrites(policy: Any) -> Iterator[Edit]:
    for path in expressions(policy):
        tree = parsed(at(policy, path))
        for node in ast.walk(tree):
            for operator, new in _respellings(node):
                if operator not in ("De Morgan", "negate twice") or not _minds_not(policy, path):
                    yield Edit(operator, {path: replaced(tree, node, new)})
        yield from _of_defines(policy, path, tree)
    for place, path in conditions(policy):
        yield from _of_condition(policy, place, path)
    for path, entry in entries(policy):
        yield from _of_entry(policy, path, entry)
    for number, agent in enumerate(policy.get("agents", ())):
        if (tools := agent.get("tools", []))[1:]:
            yield Edit("reorder", {("agents", number, "tools"): tools[::-1]})
            halves = [{**agent, "tools": each} for each in (tools[::2], tools[1::2])]
            others = [each for each in policy["agents"] if each is not agent]
            yield Edit("split an agent", {("agents",): [*halves, *others]})
            rest = {**agent, "tools": tools[1:]}
            changes = {("agents", number, "tools"): tools[:1], ("include",): "more.yaml"}
            yield Edit("split into files", changes, {"more.yaml": {"agents": [rest]}})
    for key in sorted(policy.keys() & {"define", "budgets", "claims", "evidence_routes", "agents"}):
        changes = {(key,): GONE, ("include",): "more.yaml"}
        yield Edit("split into files", changes, {"more.yaml": {key: policy[key]}})
    for name in policy.get("define", ()):
        if not policy.get("seal_keys"):
            yield _renamed(policy, name)


def _respellings(node: ast.AST) -> Iterator[tuple[str, ast.AST | str]]:
    match node:
        case ast.BoolOp(values=parts) if not gives_value(node):
            yield "reorder", ast.BoolOp(node.op, parts[::-1])
            word = " or " if isinstance(node.op, ast.And) else " and "
            yield "De Morgan", f"not ({word.join(f'not {text(each)}' for each in parts)})"
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _NEGATED:
            if type(op) in _MIRRORED:
                yield "flip a comparison", f"{text(right)} {_MIRRORED[type(op)]} {text(left)}"
            if not isinstance(right, (ast.Set, ast.SetComp)):
                yield "negate twice", f"not {text(left)} {_NEGATED[type(op)]} {text(right)}"
            if isinstance(right, ast.List) and right.elts[1:] and type(op) in (ast.In, ast.NotIn):
                yield "reorder", replaced(node, right, ast.List(right.elts[::-1]))
                if isinstance(op, ast.In) and all(isinstance(e, ast.Constant) for e in right.elts):
                    tests = (f"{text(left)} == {text(each)}" for each in right.elts)
                    yield "spell out a list", " or ".join(tests)
        case ast.Compare(left=left, ops=[first, second], comparators=[middle, right]):
            halves = ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])
            yield "split a chain", ast.BoolOp(ast.And(), [*halves])
        case ast.BinOp(op=ast.Mult()):
            yield "reorder", ast.BinOp(node.right, node.op, node.left)
        case ast.Call(args=[ast.GeneratorExp() as loop]) if called(node) in ("all", "any"):
            inverse = ast.GeneratorExp(ast.UnaryOp(ast.Not(), loop.elt), loop.generators)
            yield "De Morgan", f"not {'any' if called(node) == 'all' else 'all'}{text(inverse)}"
        case ast.Call(args=[], keywords=[_, _, *_]):
            yield "reorder", ast.Call(node.func, [], node.keywords[::-1])
    if isinstance(node, _LOOPS) and isinstance(target := node.generators[0].target, ast.Name):
        yield "rename a variable", _with_name(node, target.id, "renamed")


def _minds_not(policy: Any, path: Path) -> bool:
    """Under a `not`, an absent claim or last call is no longer false, so that is no rewrite."""
    if "last." in f"{at(policy, path)} {policy.get('define')}":
        return True
    if "preconditions" in path:
        return False
    defines, tests = policy.get("define", {}), [parsed(at(policy, path))]
    for node in tests:
        match node:
            case ast.BoolOp():
                tests += node.values
            case ast.Call(args=[ast.GeneratorExp() as loop]):
                tests.append(loop.elt)
            case ast.Name(id=name) if name in defines:
                tests.append(parsed(defines[name]))
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)):
                if name in {*policy.get("claims", ()), *policy.get("evidence_routes", ())}:
                    return True
    return False


def _with_name(tree: ast.AST, old: str, new: str) -> str:
    copy = parsed(ast.unparse(tree))
    for node in ast.walk(copy):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new
    return ast.unparse(copy)


def _renamed(policy: Any, key: str) -> Edit:
    name = key.partition("(")[0]
    paths = [*expressions(policy)]
    paths += [
        (*path, "spend", e) for path, entry in entries(policy) for e in entry.get("spend", ())
    ]
    using = (e for e in paths if isinstance(at(policy, e), str) and name in at(policy, e))
    changes = {each: _with_name(parsed(at(policy, each)), name, "renamed") for each in using}
    body = changes.pop(("define", key), policy["define"][key])
    moved = {("define", key): GONE, ("define", key.replace(name, "renamed", 1)): body}
    return Edit("rename a define", {**changes, **moved})


def _of_defines(policy: Any, path: Path, tree: ast.expr) -> Iterator[Edit]:
    defines = policy.get("define", {})
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in defines:
            yield Edit("inline a define", {path: replaced(tree, node, parsed(defines[node.id]))})
    if path[0] != "define":
        parts = [tree, *getattr(tree, "values", ())[:1], *getattr(tree, "comparators", ())[:1]]
        for part in parts:
            changes = {("define",): {**defines, "extracted": ast.unparse(part)}}
            yield Edit("extract a define", {**changes, path: replaced(tree, part, "extracted")})


def _of_condition(policy: Any, place: Path, path: Path) -> Iterator[Edit]:
    written, tree = at(policy, place), parsed(at(policy, path))
    entry, kind, rest = place[:-2], place[-2], at(policy, place[:-1])
    rest = [each for each in rest if each is not written]
    keys = written if isinstance(written, dict) else {}
    yield Edit(
        "reword", {place: {**keys, "when": ast.unparse(tree), "id": "new", "message": "No."}}
    )
    kept = {key: keys[key] for key in keys.keys() & {"mode", "approvers"}}
    splits = ast.And if kind == "preconditions" else ast.Or
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, splits) and kind != "ask_if":
        parts = [{**kept, "when": ast.unparse(each)} for each in tree.values]
        yield Edit("split a condition", {place[:-1]: [*rest, *parts]})
    if kind != "ask_if" and not _minds_not(policy, path):
        other = "forbid_if" if kind == "preconditions" else "preconditions"
        moved = [*at(policy, entry).get(other, ()), {**keys, "when": f"not {text(tree)}"}]
        yield Edit("negate into the other kind", {place: GONE, (*entry, other): moved})


def _of_entry(policy: Any, path: Path, entry: dict[str, Any]) -> Iterator[Edit]:
    for key in (*KINDS, "allow", "deny", "approvers"):
        if isinstance(items := entry.get(key), list) and items[1:]:
            yield Edit("reorder", {(*path, key): items[::-1]})
    for kind, word in (("preconditions", " and "), ("forbid_if", " or ")):
        items = [each if isinstance(each, dict) else {"when": each} for each in entry.get(kind, ())]
        if items[1:] and not any("mode" in each for each in items):
            joined = word.join(text(parsed(each["when"])) for each in items)
            yield Edit("join conditions", {(*path, kind): [joined]})
    if "name" not in entry:
        return
    others = [each for each in at(policy, path[:-1]) if each is not entry]
    if names := re.fullmatch(r"\{([\w,*]+)\}", entry["name"]):
        copies = [{**entry, "name": name} for name in names[1].split(",")]
        yield Edit("split an entry", {path[:-1]: [*others, *copies]})
    for kind in entry.keys() & {"preconditions", "forbid_if"} if "mode" not in entry else ():
        parts = {**entry, kind: []}, {"name": entry["name"], kind: entry[kind]}
        yield Edit("split an entry", {path[:-1]: [*others, *parts]})
