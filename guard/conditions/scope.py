"""The names that loops bind while a condition is read."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import partial

from guard.common.errors import TextError
from guard.conditions import kinds, nodes
from guard.conditions.nodes import Node


class Scope:
    def __init__(self, text: str, arguments: Iterable[Node]) -> None:
        """A loop inside a `define` is renamed if it would take over a name of its arguments."""
        self.variables: dict[str, Callable[[], Node]] = {}
        """By the name as it is written, what makes its node."""
        self._text = text
        self._taken = {name for e in arguments for name in re.findall(r"(?<![.\w])\w+", str(e))}

    def bind(self, target: ast.expr, item: kinds.Kind) -> tuple[str, ...]:
        """Brings a loop's names into scope, and gives those that its items are unpacked into."""

        def name_parts(tree: ast.expr, kind: kinds.Kind, make: Callable[[], Node]) -> None:
            if isinstance(tree, ast.Name):
                self.variables[tree.id] = lambda: kinds.known_as(make(), kind)
            elif isinstance(tree, ast.Tuple) and [*kind.parts] == [*range(len(tree.elts))] != []:
                for at, each in enumerate(tree.elts):
                    name_parts(each, kind.parts[at], partial(part_of, make, at))
            else:
                raise TextError(f"{ast.unparse(target)!r} can't name a loop's items")

        def part_of(make: Callable[[], Node], at: int) -> Node:
            return nodes.Access(make(), nodes.Constant(at))

        targets = target.elts if isinstance(target, ast.Tuple) and target.elts else [target]
        if targets[1:] and 0 in item.parts and len(item.parts) != len(targets):
            raise TextError(f"each item has {len(item.parts)} parts, not {len(targets)}")
        names = []
        for at, each in enumerate(targets):
            name = "_".join(e.id for e in ast.walk(each) if isinstance(e, ast.Name))
            is_made_up = not isinstance(each, ast.Name)
            while name in self._taken or (is_made_up and name in self._text):
                name, is_made_up = name + "_", True
            self._taken.update([name] * is_made_up)
            kind = item.parts.get(at, item.item) if targets[1:] else item
            name_parts(each, kind, partial(nodes.Variable, name))
            names.append(name)
        return tuple(names)
