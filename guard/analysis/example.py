"""A run of concrete calls in the making, and what its conditions come to so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from guard.analysis.sketch import Sketch
from guard.analysis.terms import Total
from guard.analysis.unknowns import ConstraintTest, GlobTest
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Atom
from guard.claims.world import World
from guard.common.errors import LimitError
from guard.common.limits import Limits
from guard.common.programs import Solves
from guard.conditions import nodes, values
from guard.conditions.compiler import COMPILER
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.tokens import goal_text, leaves
from guard.engine import case
from guard.engine.encode.measure import Measurer
from guard.engine.encode.scope import matching_globs
from guard.engine.encode.table import FactTable
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.session.provenance import compiled_path
from guard.testing.load import DEFAULT_START
from worldstate_providers import Claim

Takings: TypeAlias = dict[tuple[int, int], list[tuple[str, list[Any], Any]]]
"""For a call and a policy: each budget's name, the pot, and the amount that it takes."""

_LIMITS = Limits()


class Goal(NamedTuple):
    """How one test must come out under one of the policies. None is unknown."""

    side: int
    test: Node | GlobTest | ConstraintTest
    truth: bool | None


@dataclass
class Call:
    sketches: list[Sketch]
    goals: list[Goal]
    hints: list[tuple[Node, Any]] = field(default_factory=list)
    """The values that the solver picked."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Replaced and never changed, like `result`, so that copies can share them."""
    claims: dict[Atom, Claim] = field(default_factory=dict)
    result: Any = None
    wait: timedelta = timedelta()

    @property
    def tool(self) -> str:
        return self.sketches[0].caller.tool


@dataclass
class Example:
    calls: list[Call]
    seals: Seals = ()
    user: str | None = None
    goal: str = ""
    start: datetime = DEFAULT_START

    @property
    def agent(self) -> str:
        return self.calls[-1].sketches[0].caller.agent

    def copy(self) -> "Example":
        return replace(self, calls=[replace(c, claims=dict(c.claims)) for c in self.calls])

    def before(self, call: Call) -> list[Call]:
        return self.calls[: next(at for at, each in enumerate(self.calls) if each is call)]

    def time(self, call: Call) -> datetime:
        return self.start + sum((each.wait for each in self.before(call)), call.wait)


def passing_goals(sketches: list[Sketch]) -> Iterator[Goal]:
    """What an allow needs of each condition, glob and constraint."""
    for sketch in sketches:
        for root in sketch.roots:
            yield Goal(sketch.side, root.node, not root.prohibits)
        for leaf in sketch.flags:
            test = leaf.test
            if not isinstance(test, GlobTest) or test.word != "allow":
                yield Goal(sketch.side, test, not isinstance(test, GlobTest))
            elif test.entry.action != "allow":
                yield Goal(sketch.side, test, True)


def passes(test: GlobTest | ConstraintTest, arguments: dict[str, Any]) -> bool:
    if isinstance(test, GlobTest):
        return bool(matching_globs(test.entry, arguments))
    try:
        return not any(test.bound.constraint.without_links.violations(arguments))
    except Exception:  # A host's own kind of constraint may raise anything.
        return False


class Reading(Measurer):
    """The gate's measurer, with the example's earlier calls in place of a store.

    It only steers the search for an example. The gate has the last word on every one.
    """

    def __init__(
        self,
        example: Example,
        call: Call,
        side: int,
        policy: Policy,
        solver: Solves,
        takings: Takings | None = None,
    ) -> None:
        """Readings of one example may share `takings` for as long as it doesn't change."""
        self._example, self._own, self._side = example, call, side
        self._policy, self._takings = policy, {} if takings is None else takings
        layers = [policy.standing, ClaimIndex(call.claims.values(), policy.vocabulary, "request")]
        world = World(policy.vocabulary, policy.rules, layers, example.time(call))
        asked = case.Call(example.agent, call.sketches[side].tool, call.arguments, example.user)
        super().__init__(case.Case(policy, _LIMITS, asked, world), asked, FactTable(), solver)

    def outcome(self, node: Node) -> bool | None:
        try:
            truth = COMPILER.truth(node)(self, {})
        except LimitError:
            return None
        return truth if isinstance(truth, bool) else None

    def value(self, node: Node) -> Any:
        return COMPILER.value(node)(self, {})

    def spent(self, total: Total) -> Any:
        """What the earlier calls took from the pot."""
        spent: Any = 0
        pot, time = self._pot(total), self._example.start
        budget, now = self._policy.budgets[total.budget], self._example.time(self._own)
        since = budget.since(now) if total.has_window else None
        for call in self._example.before(self._own):
            time += call.wait
            for name, other_pot, amount in self._taken_by(call):
                if (name, other_pot) == (total.name, pot) and not (since and time < since):
                    spent += amount
        return spent

    def _taken_by(self, call: Call) -> list[tuple[str, list[Any], Any]]:
        if (key := (id(call), self._side)) not in self._takings:
            reading = Reading(self._example, call, self._side, self._policy, self._solver)
            lefts = (getattr(root.node, "left", None) for root in call.sketches[self._side].roots)
            self._takings[key] = [
                (total.name, reading._pot(total), amount)
                for total in lefts
                if isinstance(total, Total)
                and (amount := values.as_number(reading.value(total.amount)))
            ]
        return self._takings[key]

    def listed(self, node: nodes.History, keys: list[Any]) -> list[Call]:
        return [
            call
            for call in self._example.before(self._own)
            if call.sketches[self._side].tool == node.tool
            and [call.arguments.get(name) for name in node.names] == keys
        ]

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        example = self._example
        if isinstance(node, Total):
            amount = values.calculate("+", 0, operands[0])
            return LEFT_OPEN if amount < 0 else self.spent(node) + amount
        if isinstance(node, nodes.History):
            return list(map(self._item, self.listed(node, operands)))
        if isinstance(node, nodes.SessionField):
            return example.goal if node.name == "goal" else "s"
        assert isinstance(node, nodes.Provenance)
        earlier = [(call, call.sketches[self._side]) for call in example.before(self._own)]
        if node.test == "saw":
            label = values.text(operands[0]).casefold()
            return any(label in sketch.labels for _, sketch in earlier)
        returned = [
            leaf
            for call, sketch in (earlier if node.test == "trusted" else ())
            for path in sketch.trusted
            for leaf in leaves(compiled_path(path).find(call.result).values())
        ]
        goal = goal_text((example.goal,))
        return all(each in returned or goal.has(each) for each in leaves(operands[0]))

    def _pot(self, total: Total) -> list[Any]:
        return [self.value(each) for each in total.per]

    def _item(self, call: Call) -> dict[str, Any]:
        example, time = self._example, self._example.time(call)
        return {
            "args": call.arguments,
            "agent": example.agent,
            "session": "s",
            "time": time,
            "age": example.time(self._own) - time,
            "result": call.result,
            **({"user": example.user} if example.user else {}),
        }
