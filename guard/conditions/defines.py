"""A `define` with parameters. It is written out at each use, so nothing later knows of it."""

import keyword
import re
import unicodedata
from typing import NamedTuple

from guard.common.errors import TextError
from guard.conditions import nodes
from guard.conditions.nodes import Node

MOST_PARTS = 100_000
_HEAD = re.compile(r"([^(]*?)\s*(?:\((.*)\))?", re.S)


class Head(NamedTuple):
    """A key under `define`, such as `owns(order)`."""

    name: str
    parameters: tuple[str, ...] | None

    @classmethod
    def of(cls, key: str) -> "Head":
        found = _HEAD.fullmatch(key)
        if not found or found[2] is None:
            return cls(key, None)
        # Python's parser gives names in this form.
        listed = unicodedata.normalize("NFKC", found[2]).split(",") if found[2].strip() else []
        return cls(found[1], tuple(map(str.strip, listed)))

    def flaw(self, reserved: frozenset[str]) -> str | None:
        if not self.name.isidentifier():
            return f"{self.name!r} can't be written in a condition; use letters, digits and _"
        for at, name in enumerate(names := self.parameters or ()):
            if not name.isidentifier() or keyword.iskeyword(name) or name in reserved:
                return f"{name!r} can't name a parameter"
            if name in names[:at]:
                return f"the parameter {name!r} is named twice"
        return None


class Uses:
    """Those that one policy or seal has written out, and the room that is left for more."""

    def __init__(self) -> None:
        self.shared: dict[str, nodes.Defined] = {}
        """By their spelling, those that read no loop's variable. Each is worked out once."""
        self.looped: list[nodes.Node] = []
        """The lists of the loops that enclose what is being read, through `define`."""
        self._left = MOST_PARTS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TextError(f"written out, the uses of `define` have more than {MOST_PARTS} parts")


def weight(node: Node) -> int:
    """Its parts, each as often as it is used. Of a `define`, only the name is repeated."""
    if (found := node.compiled.get("weight")) is None:
        is_leaf = type(node) is nodes.Defined or not node.children()
        inner = len(str(node)) // 16 if is_leaf else sum(map(weight, node.children()))
        found = node.compiled["weight"] = 1 + inner
    return int(found)


def is_closed(node: Node, bound: frozenset[str] = frozenset()) -> bool:
    """Whether it reads no variable of a loop that stands outside it."""
    match node:
        case nodes.Variable():
            return node.name in bound
        case nodes.Defined():
            return True
        case nodes.Comprehension() | nodes.Quantifier():
            for loop in node.loops:
                inner = bound.union(loop.names)
                reads = [(loop.items, bound), *((each, inner) for each in loop.filters)]
                if not all(is_closed(*each) for each in reads):
                    return False
                bound = inner
            return is_closed(node.element, bound)
    return all(is_closed(each, bound) for each in node.children())
