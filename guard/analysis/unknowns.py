"""What is left open about one call. Every policy that judges the call shares these."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from guard.analysis import candidates, terms
from guard.analysis.names import escaped
from guard.analysis.terms import Count, Total
from guard.common.programs import Fact
from guard.common.wording import spell
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.policy.entry import BoundConstraint, Entry

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_AS_GLOB = {"startswith": "{}*", "endswith": "*{}"}
_TRUTH = {True: "true", False: "false"}


class GlobTest(NamedTuple):
    entry: Entry
    """With only the globs that are tested."""
    word: str

    @property
    def globs(self) -> tuple[str, ...]:
        return self.entry.globs[self.word].globs

    def __str__(self) -> str:
        globs = ", ".join(map(spell, self.globs))
        return f"whether {self.entry.argument or 'the arguments'} can match {globs}"


class ConstraintTest(NamedTuple):
    bound: BoundConstraint
    settings: Any

    def __str__(self) -> str:
        given = {key: value for key, value in self.settings.items() if value}
        return f"the {self.bound.kind} constraint {spell(given)}"


@dataclass(eq=False)
class Leaf:
    """One measurement."""

    number: int
    subject: "Subject"
    test: Node | GlobTest | ConstraintTest


@dataclass(eq=False)
class Subject:
    """A value, or a pair of them, with all the measurements that are made of it."""

    number: int
    kind: Literal["value", "text", "pair", "flag"]
    terms: tuple[Node, ...]
    leaves: dict[Hashable, Leaf] = field(default_factory=dict)
    constants: list[Any] = field(default_factory=list)

    @cached_property
    def classes(self) -> list[tuple[Any, dict[Leaf, bool | None]]]:
        """One value for each way that the leaves can come out, by the gate's own evaluator."""
        found: dict[tuple[bool | None, ...], Any] = {}
        for value in self.candidates():
            found.setdefault(self.measure(value), value)
        leaves = self.leaves.values()
        return [(value, dict(zip(leaves, row, strict=True))) for row, value in found.items()]

    def measure(self, value: Any) -> tuple[bool | None, ...]:
        pinned = dict(zip(self.terms, value if self.kind == "pair" else [value], strict=False))
        return tuple(
            terms.measured(leaf.test, pinned) if isinstance(leaf.test, Node) else value
            for leaf in self.leaves.values()
        )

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
    def __init__(self) -> None:
        self.subjects: dict[Hashable, Subject] = {}
        self.leaves: list[Leaf] = []
        self.things: list[Node] = []
        """The claims, and the values and labels that provenance asks about."""
        self.rows: dict[str, int] = {}
        """For each collection, how many items stand for it: one for each loop over it."""
        self._numbers: dict[Hashable, int] = {}
        self._facts: dict[Fact, None] = {}

    def note(self, *fact: Any) -> None:
        self._facts[fact] = None

    def thing(self, key: Hashable, node: Node) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.things)
            self.things.append(node)
        return self._numbers[key]

    def flag(self, key: Hashable, test: GlobTest | ConstraintTest) -> Leaf:
        return self._leaf(self._subject("flag", (), key), None, test)

    def leaf(self, node: Node, context: Hashable) -> Leaf:
        """The measurement of a canonical node that has no logic of its own.

        Nodes that are spelled alike share it, unless their `context` differs.
        """
        match node:
            case nodes.History():
                length = nodes.Function("len", (node,))
                found = self._comparison(nodes.Operation(">", length, nodes.Constant(0)), context)
            case nodes.Operation(operator=symbol) if symbol in _MIRRORED or symbol == "in":
                found = self._comparison(node, context)
            case nodes.Method(name=name) | nodes.Function(name=name) if name in (*_AS_GLOB, "like"):
                found = self._pattern(node, context)
            case _:
                found = None
        if found:
            return found
        subject = self._subject("value", (node,), context)
        return self._leaf(subject, "truth", subject.terms[0])

    def facts(self) -> list[Fact]:
        """Without the call's number. No leaf may be added after this."""
        facts = list(self._facts)
        for subject in self.subjects.values():
            facts += _facts_of(subject)
        return facts

    def _comparison(self, node: nodes.Operation, context: Hashable) -> Leaf | None:
        symbol, left, right = node.operator, node.left, node.right
        if symbol != "in" and (terms.is_closed(left), str(left)) > (
            terms.is_closed(right),
            str(right),
        ):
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

    def _pattern(self, node: nodes.Method | nodes.Function, context: Hashable) -> Leaf | None:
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
        if key not in self.subjects:
            self.subjects[key] = Subject(len(self.subjects), kind, about)
        return self.subjects[key]

    def _leaf(self, subject: Subject, key: Hashable, test: Any) -> Leaf:
        if key not in subject.leaves:
            subject.leaves[key] = Leaf(len(self.leaves), subject, test)
            self.leaves.append(subject.leaves[key])
        return subject.leaves[key]


def _is_time_of(term: Node, value: Any) -> bool:
    """Whether the term may be a time that the text spells: two spellings could then both match."""
    is_dated = type(value) is str and value.strip()[:4].isdigit()
    return is_dated and any(
        getattr(each, "name", None) in ("now", "time", "minutes", "hours", "days")
        or isinstance(each, nodes.History)
        for each in nodes.descendants(term)
    )


def _facts_of(subject: Subject) -> Iterator[Fact]:
    for at, (value, outcomes) in enumerate(subject.classes):
        yield "candidate", subject.number, at
        is_empty = isinstance(next(iter(subject.terms), None), Count) and value == 0
        if None in outcomes.values() or value in candidates.RESPELT or is_empty:
            yield "awkward", subject.number, at
        for leaf, truth in outcomes.items():
            if truth is not None:
                yield "gives", subject.number, at, leaf.number, _TRUTH[truth]
