"""What is left open about one call. Every policy that judges the call shares these."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from guard.analysis import candidates, terms
from guard.analysis.drift import Drift
from guard.analysis.flags import Flag
from guard.analysis.names import Caller, escaped
from guard.analysis.terms import Count, Total
from guard.common.lazy import lazy
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_AS_GLOB = {"startswith": "{}*", "endswith": "*{}"}


@dataclass(eq=False)
class Subject:
    """A value, or a pair of them, with all the measurements that are made of it."""

    number: int
    kind: Literal["value", "text", "pair", "flag"]
    terms: tuple[Node, ...]
    leaves: dict[int, Node | Flag] = field(default_factory=dict)
    """The measurements, by their numbers."""
    constants: list[Any] = field(default_factory=list)

    @lazy
    def classes(self) -> dict[tuple[bool | None, ...], Any]:
        """One value for each way that the leaves can come out, by the gate's own evaluator."""
        found: dict[tuple[bool | None, ...], Any] = {}
        for value in self.candidates():
            found.setdefault(self.measure(value), value)
        if any(map(terms.may_be_unmet, self.terms)):
            found.setdefault((False,) * len(self.leaves), LEFT_OPEN)
        return found

    def measure(self, value: Any) -> tuple[bool | None, ...]:
        pinned = dict(zip(self.terms, value if self.kind == "pair" else [value], strict=False))
        tests = self.leaves.values()
        return tuple(terms.measured(e, pinned) if isinstance(e, Node) else value for e in tests)

    def facts(self) -> Iterator[Fact]:
        for at, (row, value) in enumerate(self.classes.items()):
            yield "candidate", self.number, at
            is_empty = value == 0 and any(isinstance(each, Count) for each in self.terms[:1])
            if None in row or value in candidates.RESPELT or is_empty:
                yield "awkward", self.number, at
            for leaf, truth in zip(self.leaves, row, strict=True):
                if truth is not None:
                    yield "gives", self.number, at, leaf, str(truth).lower()

    def candidates(self) -> list[Any]:
        match self.kind, self.terms:
            case "flag", _:
                return [True, False]
            case "pair", _:
                return list(candidates.PAIRS)
            case "text", _:
                return candidates.texts(self.constants)
            case _, [Total()]:
                return candidates.amounts(self.constants)
            case _, [Count() | nodes.Function(name="len")]:
                return candidates.counts(self.constants)
        return candidates.around(self.constants)


class Unknowns:
    def __init__(self, caller: Caller, drift: Drift) -> None:
        self.caller, self.drift = caller, drift
        self.subjects: dict[Hashable, Subject] = {}
        self.flags: dict[int, Flag] = {}
        self.tests: dict[int, Node] = {}
        """With the flags, these are the leaves, by their numbers."""
        self._leaves: dict[Hashable, int] = {}
        self.things: dict[int, Node] = {}
        """The claims, and the values and labels that provenance asks about."""
        self.rows: dict[str, int] = {}
        """For each collection, how many items stand for it: one for each loop over it."""
        self._things: dict[Hashable, int] = {}
        self._facts: dict[Fact, None] = {}

    def note(self, *fact: Any) -> None:
        self._facts[fact] = None

    def thing(self, key: Hashable, node: Node) -> int:
        self.things.setdefault(number := self._things.setdefault(key, len(self._things)), node)
        return number

    def flag(self, key: Hashable, test: Flag) -> int:
        return self._leaf(self._subject("flag", (), key), None, test)

    def leaf(self, node: Node, context: Hashable) -> int:
        """The measurement of a canonical node that has no logic of its own.

        Nodes that are spelled alike share it, unless their `context` differs.
        """
        found = None
        match node:
            case nodes.History():
                length = nodes.Function("len", (node,))
                found = self._comparison(nodes.Operation(">", length, nodes.Constant(0)), context)
            case nodes.Operation(operator=symbol) if symbol in _MIRRORED or symbol == "in":
                found = self._comparison(node, context)
            case nodes.Method(name=name) | nodes.Function(name=name) if name in (*_AS_GLOB, "like"):
                found = self._pattern(node, context)
        if found is not None:
            return found
        subject = self._subject("value", (node,), context)
        return self._leaf(subject, "truth", subject.terms[0])

    def facts(self) -> list[Fact]:
        """Without the call's number. No leaf may be added after this."""
        return [*self._facts, *(fact for each in self.subjects.values() for fact in each.facts())]

    def _comparison(self, node: nodes.Operation, context: Hashable) -> int | None:
        symbol, left, right = node.operator, node.left, node.right
        if symbol != "in" and terms.rank(left) > terms.rank(right):
            symbol, left, right = _MIRRORED[symbol], right, left
        value = terms.constant(right)
        members = value if symbol == "in" and isinstance(value, list) else [value]
        fits = candidates.is_threshold if symbol[0] in "<>" else candidates.is_plain
        is_listed = symbol != "in" or isinstance(value, list)
        if is_listed and all(fits(each) and not _is_time_of(left, each) for each in members):
            subject = self._subject("value", (left,), context)
            subject.constants += members
            test = nodes.Operation(symbol, subject.terms[0], nodes.Constant(value), node.direction)
            return self._leaf(subject, (symbol, str(right), node.direction), test)
        if symbol == "in" or terms.may_be_set(node):
            return None
        subject = self._subject("pair", (left, right), context)
        test = nodes.Operation(symbol, subject.terms[0], subject.terms[1], node.direction)
        return self._leaf(subject, (symbol, node.direction), test)

    def _pattern(self, node: nodes.Method | nodes.Function, context: Hashable) -> int | None:
        text, patterns = node.arguments
        value = terms.constant(patterns)
        listed = value if isinstance(value, list) else [value]
        if not all(type(each) is str for each in listed):
            return None
        # Which texts match as written and which plainly is not worked out together.
        subject = self._subject("text", (text,), (context, node.direction))
        form = _AS_GLOB.get(node.name)
        subject.constants += [form.format(escaped(each)) if form else each for each in listed]
        test = type(node)(node.name, (subject.terms[0], patterns), node.direction)
        return self._leaf(subject, (node.name, str(patterns), node.direction), test)

    def _subject(self, kind: Any, about: tuple[Node, ...], context: Hashable) -> Subject:
        key = kind, *map(terms.key_of, about), context
        return self.subjects.setdefault(key, Subject(len(self.subjects), kind, about))

    def _leaf(self, subject: Subject, key: Hashable, test: Any) -> int:
        number = self._leaves.setdefault((subject, key), len(self._leaves))
        kept: dict[int, Any] = self.tests if isinstance(test, Node) else self.flags
        subject.leaves[number] = kept.setdefault(number, test)
        return number


def _is_time_of(term: Node, value: Any) -> bool:
    """Whether the term may be a time that the text spells: two spellings could then both match."""
    is_dated = type(value) is str and value.strip()[:4].isdigit()
    is_text = isinstance(term, nodes.Access) and getattr(term.target, "name", None) == "local"
    return (
        is_dated
        and not is_text
        and any(
            getattr(each, "name", None) in ("now", "time", "minutes", "hours", "days")
            or isinstance(each, nodes.History)
            for each in nodes.descendants(term)
        )
    )
