"""A run of concrete calls in the making, and what its conditions come to so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from guard.analysis.flags import Flag, GlobTest
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Total
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Atom
from guard.claims.world import World
from guard.common.errors import LimitError
from guard.common.lazy import lazy
from guard.common.limits import Limits
from guard.common.programs import Solves
from guard.conditions import nodes, values
from guard.conditions.compiler import COMPILER
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.tokens import goal_text, leaves
from guard.engine import case
from guard.engine.encode.measure import Measurer
from guard.engine.encode.table import FactTable
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.session.provenance import compiled_path
from guard.testing.load import DEFAULT_START
from worldstate_providers import Claim

_LIMITS = Limits()


class Goal(NamedTuple):
    """How one test must come out under one of the policies. None is unknown."""

    side: int
    test: Node | Flag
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
        for condition, root in sketch.roots.items():
            yield Goal(sketch.side, root, condition.kind not in ("forbid_if", "ask_if"))
        for test in sketch.flags.values():
            if not isinstance(test, GlobTest) or test.word != "allow":
                yield Goal(sketch.side, test, not isinstance(test, GlobTest))
            elif test.entry.action != "allow":
                yield Goal(sketch.side, test, True)


class Reading(Measurer):
    """The gate's measurer, with the example's earlier calls in place of a store.

    It only steers the search for an example. The gate has the last word on every one.
    """

    def __init__(
        self, example: Example, call: Call, side: int, policy: Policy, solver: Solves
    ) -> None:
        self._example, self._own, self._side, self._policy = example, call, side, policy
        self.now = example.time(call)
        layers = [policy.standing, ClaimIndex(call.claims.values(), policy.vocabulary, "request")]
        world = World(policy.vocabulary, policy.rules, layers, self.now)
        asked = case.Call(example.agent, call.sketches[side].tool, call.arguments, example.user)
        super().__init__(case.Case(policy, _LIMITS, asked, world), asked, FactTable(), solver)

    @lazy
    def earlier(self) -> list["Reading"]:
        """Those of the calls before. Whoever has them already may set this."""
        calls, rest = self._example.before(self._own), (self._side, self._policy, self._solver)
        return [Reading(self._example, call, *rest) for call in calls]

    def outcome(self, node: Node | Flag) -> bool | None:
        if not isinstance(node, Node):
            return node.passes(self._own.arguments)
        try:
            truth = COMPILER.truth(node)(self, {})
        except LimitError:
            return None
        return truth if isinstance(truth, bool) else None

    def value(self, node: Node) -> Any:
        return COMPILER.value(node)(self, {})

    def spent(self, total: Total) -> Any:
        """What the earlier calls took from the pot."""
        pot = [total.name, *map(self.value, total.per)]
        since = self._policy.budgets[total.budget].since(self.now) if total.has_window else None
        within = (each for each in self.earlier if not (since and each.now < since))
        return sum(amount for each in within for other, amount in each.taken if other == pot)

    @lazy
    def taken(self) -> list[tuple[list[Any], Any]]:
        """Each pot that the call takes from, with the amount."""
        return [
            ([total.name, *map(self.value, total.per)], amount)
            for total in self._own.sketches[self._side].totals
            if (amount := values.as_number(self.value(total.amount)))
        ]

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

    def _item(self, call: Call) -> dict[str, Any]:
        example, time = self._example, self._example.time(call)
        return {
            "args": call.arguments,
            "agent": example.agent,
            "session": "s",
            "time": time,
            "age": self.now - time,
            "result": call.result,
            **({"user": example.user} if example.user else {}),
        }
