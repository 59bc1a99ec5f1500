"""The syntax tree of a condition, and its canonical spelling.

The spelling enters decision hashes, so it is written here and owes nothing to `ast.unparse`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from enum import Enum
from typing import Any, ClassVar, dataclass_transform

from guard.common.lazy import lazy
from guard.common.wording import spell, spell_literal

_CHOICE, _OR, _AND, _NOT, _COMPARISON, _UNION, _MEET, _SUM, _PRODUCT, _SIGN, _ATOM = range(11)
_BINDINGS = {"|": _UNION, "&": _MEET, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = re.compile(
    "False|None|True|and|as|assert|async|await|break|class|continue|def|del|elif|else|except"
    "|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while"
    "|with|yield"
)


class Direction(Enum):
    """What a match does to the call, which says how loosely it is made.

    The nodes of a first-edition policy have none, and match as written.
    """

    GRANTS = "grants"
    """Only the exact spelling matches."""
    STOPS = "stops"
    """The plain spelling matches too."""
    EITHER = "either"
    """A match in the plain spelling alone is unknown."""
    EXACT = "exact"
    """The author wrote `exact(...)`, and doubts nothing."""


@dataclass_transform(frozen_default=True, eq_default=False)
def node_class(cls: Any) -> Any:
    """Frozen for the type checker only: each method that `dataclass` writes slows every start."""
    return dataclass(eq=False, repr=False)(cls)


class Node:
    """Immutable, so what is worked out from a node is kept with it."""

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __repr__(self) -> str:
        parts = (repr(getattr(self, name)) for name in self.__match_args__)
        return f"{type(self).__name__}({', '.join(parts)})"

    def __str__(self) -> str:
        return self._spelling

    @lazy
    def _spelling(self) -> str:
        return self._spell()

    def _spell(self) -> str:
        raise NotImplementedError

    @property
    def binding(self) -> int:
        """How tightly this node's spelling holds together."""
        return _ATOM

    def within(self, binding: int) -> str:
        return str(self) if self.binding >= binding else f"({self})"

    def children(self) -> tuple["Node", ...]:
        return self._children

    def has(self, *kinds: type["Node"]) -> bool:
        return any(isinstance(each, kinds) for each in descendants(self))

    @lazy
    def _children(self) -> tuple["Node", ...]:
        values = (getattr(self, name) for name in self.__match_args__)
        items = (item for each in values for item in (each if isinstance(each, tuple) else (each,)))
        return tuple(item for item in items if isinstance(item, Node))

    @lazy
    def reads_clock(self) -> bool:
        return any(
            each.window if type(each) is History else type(each) is CallPart and each.name == "now"
            for each in descendants(self)
        )

    @lazy
    def compiled(self) -> dict[str, Any]:
        """Its closures and its kind, as they are worked out."""
        return {}

    @lazy
    def is_literal(self) -> bool:
        """Whether it is a value written out."""
        is_written = isinstance(self, (Constant, Minus, Pair, Display))
        return is_written and all(each.is_literal for each in self.children())

    @lazy
    def size(self) -> int:
        """The steps that one evaluation takes, apart from loops' passes and `define`s."""
        if isinstance(self, (Comprehension, Quantifier)):
            return 1 + self.loops[0].items.size
        is_apart = self.is_literal or type(self) is Defined
        return 1 if is_apart else 1 + sum(each.size for each in self.children())

    @lazy
    def has_claim(self) -> bool:
        return type(self) is Claim or any(each.has_claim for each in self.children())

    @lazy
    def is_fixed(self) -> bool:
        """Whether it has the same value for every call."""
        return not self.has(CallPart, Variable, Claim, Defined, History, SessionField, Leaks)


def descendants(root: Node, seen: set[Node] | None = None) -> Iterator[Node]:
    """Every node at or under `root`, through `define`, once each. Calls may share `seen`."""
    seen, stack = set() if seen is None else seen, [root]
    while stack:
        yield (node := stack.pop())
        fresh = [child for child in node.children() if child not in seen]
        seen.update(fresh)
        stack += reversed(fresh)


def rebuilt(node: Any, change: Callable[[Node], Node]) -> Node:
    """The node with each of its children changed."""
    parts: dict[str, Any] = {}
    for part in fields(node):
        value = getattr(node, part.name)
        if isinstance(value, Node):
            parts[part.name] = change(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Node):
            parts[part.name] = tuple(map(change, value))
    return replace(node, **parts) if parts else node  # type: ignore[no-any-return]


def _is_field(name: object) -> bool:
    return (
        isinstance(name, str)
        and bool(_FIELD_NAME.fullmatch(name))
        and not _KEYWORDS.fullmatch(name)
    )


def _listed(nodes: tuple[Node, ...]) -> str:
    return ", ".join(map(str, nodes))


@node_class
class Constant(Node):
    value: Any

    def _spell(self) -> str:
        return spell(self.value)


@node_class
class CallPart(Node):
    """`args`, `agent`, `tool`, `user` or `now`."""

    name: str

    def _spell(self) -> str:
        return self.name


@node_class
class Variable(Node):
    name: str

    def _spell(self) -> str:
        return self.name


@node_class
class Defined(Node):
    name: str
    body: Node

    def _spell(self) -> str:
        return self.name


@node_class
class Claim(Node):
    predicate: str
    arguments: tuple[Node, ...]
    direction: Direction | None = None
    from_call: tuple[int, ...] = ()
    """The places of the arguments whose text the call chooses."""
    absence_counts: bool = False
    """Whether it is false if nobody asserts it: as a test in a prohibition, and under no `not`."""
    negated: bool = False
    """Whether it is a test under an odd number of `not`s."""

    def _spell(self) -> str:
        return spell_literal(self.predicate, map(str, self.arguments))


@node_class
class Access(Node):
    """`target.key` and `target[key]` are one operation."""

    target: Node
    key: Node
    direction: Direction | None = None

    def _spell(self) -> str:
        name = self.key.value if isinstance(self.key, Constant) else None
        suffix = f".{name}" if _is_field(name) else f"[{self.key}]"
        return self.target.within(_ATOM) + suffix


@node_class
class Function(Node):
    name: str
    arguments: tuple[Node, ...]
    direction: Direction | None = None

    def _spell(self) -> str:
        return f"{self.name}({_listed(self.arguments)})"


@node_class
class Commands(Function):
    """`commands(…)`, with the reader of its own policy, which may know more programs."""

    read: Callable[..., Any] | None = None
    __match_args__ = Function.__match_args__


@node_class
class MailDomain(Function):
    """`domain(…)` of a mail's recipient, which a mailer will read and not a browser."""


@node_class
class Method(Node):
    """The first of the arguments is the value before the dot."""

    name: str
    arguments: tuple[Node, ...]
    direction: Direction | None = None

    def _spell(self) -> str:
        return f"{self.arguments[0].within(_ATOM)}.{self.name}({_listed(self.arguments[1:])})"


@node_class
class Not(Node):
    operand: Node

    @property
    def binding(self) -> int:
        return _NOT

    def _spell(self) -> str:
        return f"not {self.operand.within(_NOT)}"


@node_class
class Junction(Node):
    """`and` if `needs_all`, else `or`."""

    needs_all: bool
    operands: tuple[Node, ...]
    direction: Direction | None = None

    @property
    def has_fallback(self) -> bool:
        """Whether it is like `args.get("cc") or []`, which gives a value, as it does in Python."""
        first, *_, last = self.operands
        is_value = isinstance(last, Constant) and type(last.value) not in (bool, type(None))
        is_lookup = isinstance(first, (Access, Method, Variable, Defined))
        is_pair = len(self.operands) == 2 and not self.needs_all
        return is_pair and is_lookup and (is_value or isinstance(last, Display))

    @property
    def binding(self) -> int:
        return _AND if self.needs_all else _OR

    def _spell(self) -> str:
        word = " and " if self.needs_all else " or "
        return word.join(operand.within(self.binding) for operand in self.operands)


@node_class
class Choice(Node):
    test: Node
    then: Node
    otherwise: Node
    direction: Direction | None = None

    @property
    def binding(self) -> int:
        return _CHOICE

    def _spell(self) -> str:
        return f"{self.then.within(_OR)} if {self.test.within(_OR)} else {self.otherwise}"


@node_class
class Operation(Node):
    """A comparison, arithmetic, or `|` or `&` of two sets."""

    operator: str
    left: Node
    right: Node
    direction: Direction | None = None

    @property
    def is_test(self) -> bool:
        return self.operator not in _BINDINGS

    @property
    def binding(self) -> int:
        return _BINDINGS.get(self.operator, _COMPARISON)

    def _spell(self) -> str:
        left = self.left.within(max(self.binding, _UNION))
        return f"{left} {self.operator} {self.right.within(self.binding + 1)}"


@node_class
class Minus(Node):
    operand: Node

    @property
    def binding(self) -> int:
        return _SIGN

    def _spell(self) -> str:
        return f"-{self.operand.within(_SIGN)}"


@node_class
class Pair(Node):
    """One item of a dict."""

    key: Node
    value: Node

    def _spell(self) -> str:
        return f"{self.key}: {self.value}"


@node_class
class Display(Node):
    """A `list`, `set` or `dict` written out. A tuple is a list."""

    kind: str
    items: tuple[Node, ...]

    def _spell(self) -> str:
        return ("[{}]" if self.kind == "list" else "{{{}}}").format(_listed(self.items))


@node_class
class Loop(Node):
    """One `for` of a comprehension, with its `if`s."""

    names: tuple[str, ...]
    items: Node
    filters: tuple[Node, ...]
    sees_values: bool = False
    """Whether it takes an object's values too, as text. They could hide there otherwise."""

    def _spell(self) -> str:
        filters = "".join(f" if {test.within(_OR)}" for test in self.filters)
        return f"for {', '.join(self.names)} in {self.items.within(_OR)}{filters}"


@node_class
class Comprehension(Node):
    """A generator is a list."""

    kind: str
    element: Node
    loops: tuple[Loop, ...]
    direction: Direction | None = None
    """That of the sum that it is the terms of, if any."""

    def _spell(self) -> str:
        inside = " ".join(map(str, (self.element, *self.loops)))
        return f"[{inside}]" if self.kind == "list" else f"{{{inside}}}"


@node_class
class Quantifier(Node):
    """`all` if `needs_all`, else `any`, over a comprehension."""

    needs_all: bool
    element: Node
    loops: tuple[Loop, ...]
    reads_claims: bool
    """Whether the element rests on claims or provenance, which the solver judges one by one."""

    def _spell(self) -> str:
        inside = " ".join(map(str, (self.element, *self.loops)))
        return f"{'all' if self.needs_all else 'any'}({inside})"


@node_class
class History(Node):
    """`done.tool(name=key)` if `succeeded`, else `started.tool(name=key)`."""

    succeeded: bool
    in_session: bool
    tool: str
    names: tuple[str, ...]
    """Sorted."""
    keys: tuple[Node, ...]
    direction: Direction | None = None
    has_exact_keys: bool = False
    index: int | None = None
    """The one item that is read, if that is plain."""
    is_counted: bool = False
    """Whether nothing is read but the list's length, or whether it is empty."""
    is_tested: bool = False
    """Whether it is only the second."""
    is_last: bool = False
    """`last.tool(...)`: one call, and not a list."""
    by: Node | None = None
    window: Node | None = None
    """The duration in `.within(...)`."""
    since: tuple["History", ...] = ()
    """The calls that it lists come after all that these list. They are never listed themselves."""
    is_cutoff: bool = False
    """Whether it stands in another's `since`."""
    is_required: bool = False
    """Whether it stands in a precondition, where a test's being false can only stop the call."""

    @property
    def picks_one(self) -> bool:
        """Whether the latest call is needed. That there is one stops a call as `done` does."""
        is_as_done = self.is_cutoff or (self.is_counted and self.direction is Direction.STOPS)
        return self.is_last and not is_as_done

    @lazy
    def operands(self) -> tuple[Node, ...]:
        """What is worked out before it is looked up: its keys, user and window, then `since`'s."""
        own = (*self.keys, *filter(None, (self.by, self.window)))
        return own + tuple(each for other in self.since for each in other.operands)

    def _spell(self) -> str:
        return self.spelled_with(list(map(str, self.operands)))

    def spelled_with(self, operands: list[str]) -> str:
        (head, pairs), rest = self._around_keys, iter(operands)
        text = f"{head}({', '.join([start + next(rest) + end for start, end in pairs])})"
        text += f".by({next(rest)})" if self.by else ""
        text += f".within({next(rest)})" if self.window else ""
        for other in self.since:
            inner = other.spelled_with([next(rest) for _ in other.operands])
            is_exact = other.direction is Direction.EXACT
            text += f".since(exact({inner}))" if is_exact else f".since({inner})"
        return text

    @lazy
    def _around_keys(self) -> tuple[str, list[tuple[str, str]]]:
        word = "last" if self.is_last else "done" if self.succeeded else "started"
        start = CallPart("session." * self.in_session + word)
        pairs = [(f"{e}=", "") if _is_field(e) else (f"**{{{spell(e)}: ", "}") for e in self.names]
        return str(Access(start, Constant(self.tool))), pairs


@node_class
class SessionField(Node):
    name: str

    def _spell(self) -> str:
        return f"session.{self.name}"


@node_class
class Provenance(Node):
    """`from_goal(x)`, `trusted(x)` or `session.saw(x)`, which the solver judges."""

    test: str
    operand: Node

    def _spell(self) -> str:
        return f"{'session.' * (self.test == 'saw')}{self.test}({self.operand})"


@node_class
class Leaks(Node):
    """Whether a value holds a secret that a tool has returned in the session."""

    operand: Node

    def _spell(self) -> str:
        return f"leaks({self.operand})"


@node_class
class Spend(Node):
    """Whether the call's amounts fit a budget's pot, or a seal's. The loader makes these."""

    budget: str
    amounts: tuple[Node, ...]
    per: tuple[Node, ...]
    limit: Any
    """A number, or a node."""
    seal: str | None = None
    distinct: Node | None = None
    """The value or list of values, if the pot counts different ones. Each new one is an amount."""

    def _spell(self) -> str:
        amount = self.distinct or " + ".join(each.within(_SUM) for each in self.amounts)
        return f"{amount} fits the {'seal' if self.seal else 'policy'}'s budget {self.budget}"


REMEMBERING = (History, SessionField, Provenance, Leaks, Spend)
"""The nodes that read the store."""
