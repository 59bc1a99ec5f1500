"""Finds the parts of a policy's data, and makes copies with one part changed."""

import ast
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from worldstate_providers.exact import dumps

Path = tuple[Any, ...]
KINDS = ("preconditions", "forbid_if", "ask_if")
GONE = object()


class Edit(NamedTuple):
    operator: str
    changes: dict[Path, Any]
    """The new value at each path, or `GONE`."""
    files: Mapping[str, Any] = {}
    """The data of files that it adds."""

    def applied(self, policy: Any) -> Any:
        policy = unshared(policy)
        for (*steps, last), value in self.changes.items():
            holder = at(policy, tuple(steps))
            if value is GONE:
                del holder[last]
            else:
                holder[last] = value
        return policy

    def __str__(self) -> str:
        said = (
            f"{'.'.join(map(str, path))} {'dropped' if value is GONE else '= ' + dumps(value)}"
            for path, value in self.changes.items()
        )
        return f"{self.operator}: {'; '.join(said)}"


def unshared(data: Any) -> Any:
    """A copy in which what YAML's anchors shared stands apart."""
    if isinstance(data, dict):
        return {key: unshared(each) for key, each in data.items()}
    return list(map(unshared, data)) if isinstance(data, list) else data


def at(data: Any, path: Path) -> Any:
    for step in path:
        data = data[step]
    return data


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def entries(policy: Any) -> Iterator[tuple[Path, dict[str, Any]]]:
    for number, agent in enumerate(policy.get("agents", ())):
        for place, entry in enumerate(agent.get("tools", ())):
            yield ("agents", number, "tools", place), entry
    if isinstance(policy.get("default"), dict):
        yield ("default",), policy["default"]


def conditions(policy: Any) -> Iterator[tuple[Path, Path]]:
    """The path of each, and that of its text."""
    for path, entry in entries(policy):
        for kind in KINDS:
            for number, each in enumerate(entry.get(kind, ())):
                place = (*path, kind, number)
                yield place, (*place, "when") if isinstance(each, dict) else place


def expressions(policy: Any) -> list[Path]:
    defined = (("define", name) for name in policy.get("define", ()))
    return [*(text for _, text in conditions(policy)), *defined]


def parsed(value: Any) -> ast.expr:
    return ast.parse(f"({value if isinstance(value, str) else dumps(value)}\n)", mode="eval").body


def replaced(tree: ast.expr, old: ast.AST, new: ast.AST | str) -> str:
    """The tree's text, with one node in place of another."""
    stand_in = parsed(new) if isinstance(new, str) else new
    return ast.unparse(deepcopy(tree, {id(old): stand_in}))


def text(node: ast.AST) -> str:
    return f"({ast.unparse(node)})"


def called(node: ast.AST) -> str | None:
    """The name of the function or method, if the node is a call."""
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", None)


def gives_value(node: ast.BoolOp) -> bool:
    """As `args.get("cc") or []` does."""
    return isinstance(node.values[-1], (ast.List, ast.Dict, ast.Constant))
