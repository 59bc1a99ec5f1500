"""Writes down every run of allowed calls that one agent could make, up to some length."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from math import gcd, lcm
from typing import Any, TypeAlias

from guard.analysis import terms
from guard.analysis.example import Call, Example, passing_goals
from guard.analysis.lookups import Lookup, groups_apart, history_facts, lookups_of
from guard.analysis.pots import enforced_totals, highest
from guard.analysis.realize import call_in
from guard.analysis.sketch import Sketch, lifted, user_of, worlds
from guard.common.errors import LimitError
from guard.common.programs import Fact, Model
from guard.conditions import nodes
from guard.conditions.values import number_in
from guard.solver.search import SearchLimits

MOST_UNITS = 2**22
"""Of one amount, so that no sum of them wraps in the solver."""

Argument: TypeAlias = tuple[str, str]
"""A tool, and the name of one of its arguments."""

_Trace: TypeAlias = tuple[str, str]
"""Something that a call leaves behind for later ones to read."""

_Shape: TypeAlias = tuple[tuple[Fact, ...], tuple[Fact, ...]]
"""What is open about a call, and the facts of its decision."""

_ANY_LABEL, _TRUST = ("label", "*"), ("trust", "")


@dataclass
class TiedExample(Example):
    """Its calls are about one thing, as the steps of a checklist are."""

    ties: list[set[Argument]] = field(default_factory=list)

    def keep_in_step(self, changed: Call) -> None:
        for name, value in changed.arguments.items():
            group = next((each for each in self.ties if (changed.tool, name) in each), ())
            for call in self.calls:
                call.arguments = call.arguments | {
                    e: value for tool, e in group if tool == call.tool
                }


class Runs:
    """Those of up to `depth` calls that end in a target, after any `label` has been set.

    Each fact rules some runs out, so what no fact speaks of is left free, and weakens no proof.
    """

    def __init__(
        self, tools: list[Sketch], targets: list[Sketch], label: str | None, depth: int
    ) -> None:
        self.targets, self._label, self.depth = {*targets}, label, depth
        distances = _distances([each for each in tools if each.may_allow], self.targets, label)
        self.bearing = list(distances)
        """The tools that can bear on a target, in a run of any length."""
        self.tools = [each for each, distance in distances.items() if distance < depth]
        self._last_steps = [depth - distances[each] for each in self.tools]
        self._marks: dict[str, int] = defaultdict(lambda: len(self._marks))
        # A tool that is left out, because it is never allowed in time, has a number but no calls.
        names = dict.fromkeys(each.tool for each in (*self.tools, *tools))
        self._numbers = {name: at for at, name in enumerate(names)}
        self.lookups = {
            each: [it for it in lookups_of(each, depth) if it.node.tool in names]
            for each in self.bearing
        }
        shapes: dict[_Shape, int] = defaultdict(lambda: len(shapes))
        self._shape_of = [shapes[(*e.unknowns.facts(),), (*e.facts,)] for e in self.tools]
        self._shapes = list(shapes)

    def call(self, step: int, tool: int) -> int:
        """A step makes one call, so tools of one shape can share its choices and its world."""
        return step * len(self._shapes) + self._shape_of[tool]

    def length_asked(self) -> int:
        """How long a run is that has every call, label and result that some condition asks for."""
        traces = {trace for sketch in self.bearing for trace in _reads(sketch)}
        calls = self._most_counted()
        others = sum(kind != "call" or not calls[name] for kind, name in traces)
        return 1 + bool(self._label) + calls.total() + others

    def facts(self, limits: SearchLimits, lasting: Container[str] = ()) -> list[Fact]:
        """The run may wait for a budget's window to turn over, unless that budget is `lasting`."""
        facts, label = list(self._pots(lasting)), self._label
        facts += [("after_label", self._marks[label])] if label else []
        most = {name: min(count, self.depth) for name, count in self._most_counted().items()}
        facts += [("counted", self._numbers[name], count) for name, count in most.items()]
        facts += [
            ("comes_after", self._numbers[each.node.tool], self._numbers[other.tool])
            for each in self._strict_lookups(self.tools)
            for other in each.node.since
            if other.tool in self._numbers
        ]
        calls: dict[int, _Shape] = {}
        for tool, sketch in enumerate(self.tools):
            facts += [("target", tool)] * (sketch in self.targets)
            facts += [("marks", tool, self._marks[each]) for each in sorted(sketch.labels)]
            facts += [("vouching", tool)] * bool(sketch.trusted)
            history = history_facts(sketch, self.lookups[sketch], self._numbers, most)
            facts += lifted([*self._labels(sketch), *history], tool)
            for step in range(1, self._last_steps[tool] + 1):
                facts.append(("attempt", step, tool, call := self.call(step, tool)))
                calls[call] = self._shapes[self._shape_of[tool]]
        for call, (choices, world) in calls.items():
            facts += [*lifted(choices, call), *worlds(call, {call: world})]
            if len(facts) > limits.facts:
                raise LimitError(f"the search needs more than {limits.facts} facts")
        return facts

    def example(self, model: Model) -> Example:
        seals, calls = self.tools[0].seals, []
        for step, tool in sorted(model["takes"]):
            sketch = [self.tools[tool]]
            calls.append(call_in(model, self.call(step, tool), sketch, [*passing_goals(sketch)]))
            if (step,) in model.get("unusual", ()):
                has_failed = (step, step + 1, "failed") in model.get("ends", ())
                calls[-1].status = "failed" if has_failed else None
        return Example(calls, seals, user_of(seals), (seals and seals[0]["goal"]) or "")

    def tied(self, example: Example) -> Example | None:
        """The run with one value for all the arguments that its lookups match with each other."""
        groups: list[set[Argument]] = []
        for sketch in {call.sketches[0] for call in example.calls}:
            for node in (each.node for each in self._strict_lookups([sketch])):
                for name, key in zip(node.names, node.keys, strict=True):
                    if own := _argument(key):
                        pair = {(node.tool, name), (sketch.tool, own)}
                        joined = pair.union(*(each for each in groups if each & pair))
                        groups = [*(each for each in groups if not each & pair), joined]
        return TiedExample(**vars(example), ties=groups) if groups else None

    def _strict_lookups(self, tools: list[Sketch]) -> Iterator[Lookup]:
        return (each for tool in tools for each in self.lookups[tool] if each.is_strict)

    def _most_counted(self) -> Counter[str]:
        """For each tool that is looked up, the most calls of it that any condition tells apart."""
        most: Counter[str] = Counter()
        for lookups in self.lookups.values():
            for group in (*([at] for at in range(len(lookups))), *groups_apart(lookups)):
                tool = lookups[group[0]].node.tool
                most[tool] = max(most[tool], sum(lookups[at].most for at in group))
        return most

    def _labels(self, sketch: Sketch) -> Iterator[Fact]:
        for thing, node in sketch.unknowns.things.items():
            if label := terms.label_of(node):
                yield "label_is", thing, self._marks[label]

    def _pots(self, lasting: Container[str]) -> Iterator[Fact]:
        """Counts of calls, and other constant amounts, from pots that the agent can't get round."""
        pots: dict[tuple[Any, ...], dict[int, Any]] = defaultdict(dict)
        for tool, sketch in enumerate(self.tools):
            for total in enforced_totals(sketch, lasting):
                amount, limit = number_in(terms.constant(total.amount)), highest(total.limit)
                if amount and amount > 0 and total.pot and limit is not None and not total.distinct:
                    pots[total.pot, limit, total.has_window][tool] = amount
        for pot, ((_, limit, has_window), amounts) in enumerate(pots.items()):
            unit = common_unit(amounts.values())
            units = {tool: Fraction(amount) // unit for tool, amount in amounts.items()}
            room, largest = max(Fraction(limit) // unit, 0), max(units.values())
            if largest <= MOST_UNITS and room < largest * self.depth:
                yield from [("pot", pot, room), *[("windowed", pot)] * has_window]
                yield from (("takes_from", tool, pot, each) for tool, each in units.items())


def common_unit(amounts: Iterable[Any]) -> Fraction:
    exact = list(map(Fraction, amounts))
    return Fraction(gcd(*(e.numerator for e in exact)), lcm(*(e.denominator for e in exact)))


def _argument(node: nodes.Node) -> str | None:
    match node:
        case nodes.Access(nodes.CallPart("args"), nodes.Constant(str() as name)):
            return name
    return None


def _distances(tools: list[Sketch], targets: set[Sketch], label: str | None) -> dict[Sketch, int]:
    """The tools that can bear on a target, each with the fewest calls that must follow it."""
    leavers: dict[_Trace, list[Sketch]] = defaultdict(list)
    for sketch in tools:
        traces = [("call", sketch.tool), *(("label", each) for each in sketch.labels)]
        traces += [_ANY_LABEL] * bool(sketch.labels) + [_TRUST] * bool(sketch.trusted)
        for trace in traces:
            leavers[trace].append(sketch)
    level, distance = [each for each in tools if each in targets], 0
    distances = dict.fromkeys(level, 0)
    asked = [("label", label)] if label and level else []
    while level:
        distance += 1
        read = [*asked, *(trace for sketch in level for trace in _reads(sketch))]
        found = (each for trace in read for each in leavers.pop(trace, ()))
        level = [each for each in dict.fromkeys(found) if each not in distances]
        distances |= dict.fromkeys(level, distance)
    return distances


def _reads(sketch: Sketch) -> Iterator[_Trace]:
    for node in sketch.parts():
        match node:
            case nodes.History():
                yield "call", node.tool
            case nodes.Provenance(test="trusted"):
                yield _TRUST
            case nodes.Provenance(test="saw"):
                yield ("label", label) if (label := terms.label_of(node)) else _ANY_LABEL
