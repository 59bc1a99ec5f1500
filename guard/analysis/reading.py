"""Measures a call of an example that is still in the making."""

from collections.abc import Iterator
from typing import Any

from guard.analysis.bench import Bench
from guard.analysis.example import Call, Example
from guard.analysis.flags import Flag
from guard.analysis.terms import Total
from guard.claims.index import ClaimIndex
from guard.claims.world import World
from guard.common.errors import LimitError
from guard.common.lazy import lazy
from guard.common.limits import Limits
from guard.conditions import nodes, values
from guard.conditions.compiler import COMPILER
from guard.conditions.context import LEFT_OPEN
from guard.conditions.matching import LOOSE
from guard.conditions.nodes import Direction, Node
from guard.conditions.tokens import goal_text, leaves
from guard.engine import case
from guard.engine.encode.measure import Measurer
from guard.engine.encode.table import FactTable
from guard.session.provenance import compiled_path

_LIMITS = Limits()


class Reading(Measurer):
    """The gate's measurer, with the example's earlier calls in place of a store.

    It only steers the search for an example. The gate has the last word on every one.
    """

    def __init__(self, bench: Bench, example: Example, call: Call, side: int) -> None:
        self._bench, self._example, self._side = bench, example, side
        self.own, self.sketch, self.now = call, call.sketches[side], example.time(call)
        self._policy = policy = bench.policies[side]
        layers = [policy.standing, ClaimIndex(call.claims.values(), policy.vocabulary, "request")]
        world = World(policy.vocabulary, policy.rules, layers, self.now)
        asked = case.Call(call.agent, self.sketch.tool, call.arguments, example.user_of(call))
        solver = bench.gates[side].solver
        super().__init__(case.Case(policy, _LIMITS, asked, world), asked, FactTable(), solver)

    @lazy
    def earlier(self) -> list["Reading"]:
        """Those of the calls before. Whoever has them already may set this."""
        calls = (each for each in self._example.before(self.own) if not each.approval)
        return [Reading(self._bench, self._example, call, self._side) for call in calls]

    @lazy
    def session_name(self) -> str:
        return self._example.session_of(self.own)

    def in_session(self) -> Iterator["Reading"]:
        return (each for each in self.earlier if each.session_name == self.session_name)

    def outcome(self, node: Node | Flag) -> bool | None:
        if not isinstance(node, Node):
            return node.passes(self.own.arguments)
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
            for total in self.sketch.totals
            if self.own.status != "failed"
            and (amount := values.as_number(self.value(total.amount)))
        ]

    def listed(self, node: nodes.History, keys: list[Any]) -> list[Call]:
        takes_open = not node.succeeded or node.direction in LOOSE
        return [
            each.own
            for each in (self.in_session() if node.in_session else self.earlier)
            if each.sketch.tool == node.tool
            and list(map(each.own.arguments.get, node.names)) == keys
            and (each.own.status == "succeeded" or (takes_open and not each.own.status))
        ]

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        example = self._example
        if isinstance(node, Total):
            amount = values.calculate("+", 0, operands[0])
            return LEFT_OPEN if amount < 0 else self.spent(node) + amount
        if isinstance(node, nodes.History):
            calls = self.listed(node, operands)
            is_doubted = node.succeeded and node.direction is Direction.EITHER
            if is_doubted and not all(each.status for each in calls):
                return LEFT_OPEN
            return list(map(self._item, calls))
        if isinstance(node, nodes.SessionField):
            return example.goal if node.name == "goal" else self.session_name
        if not isinstance(node, nodes.Provenance):
            return LEFT_OPEN
        if node.test == "saw":
            label = values.text(operands[0]).casefold()
            return any(label in each.sketch.labels for each in self.in_session())
        returned = [
            leaf
            for each in (self.in_session() if node.test == "trusted" else ())
            if each.own.status == "succeeded"
            for path in each.sketch.trusted
            for leaf in leaves(compiled_path(path).find(each.own.result).values())
        ]
        goal = goal_text((example.goal,))
        return all(each in returned or goal.has(each) for each in leaves(operands[0]))

    def _item(self, call: Call) -> dict[str, Any]:
        example, time = self._example, self._example.time(call)
        return {
            "args": call.arguments,
            "agent": call.agent,
            "session": example.session_of(call),
            "time": time,
            "age": self.now - time,
            "result": call.result if call.status else LEFT_OPEN,
            **({"user": user} if (user := example.user_of(call)) else {}),
        }
