"""Measures a call of an example that is still in the making."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache, lru_cache, partial
from typing import Any

from guard.analysis import terms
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
from guard.conditions.context import LEFT_OPEN, NotRun, Unmet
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

    def __init__(
        self, bench: Bench, example: Example, call: Call, side: int, made: Call | None = None
    ) -> None:
        """`made` is the call as it is made one time, if it is repeated."""
        self._bench, self._example, self._side = bench, example, side
        self.original, self.own = call, (made := made or call)
        self.sketch, self.now = call.sketches[side], example.time(call)
        self._policy = policy = bench.policies[side]
        layers = [policy.standing, ClaimIndex(call.claims.values(), policy.vocabulary, "request")]
        world = World(policy.vocabulary, policy.rules, layers, self.now)
        asked = case.Call(call.agent, self.sketch.tool, made.arguments, example.user_of(call))
        solver = bench.gates[side].solver
        bench.work_left -= 1
        super().__init__(case.Case(policy, _LIMITS, asked, world), asked, FactTable(), solver)

    @lazy
    def earlier(self) -> list["Reading"]:
        """Those of the calls before, and of its own earlier times."""
        found: list[Reading] = []
        for call in (*self._example.before(self.original), self.original):
            repeats = [] if call.approval else call.repeats()
            if call is self.original:
                del repeats[-1:]
            read = partial(Reading, self._bench, self._example, call, self._side)
            found += map(cache(read), repeats) if repeats[1:] else map(read, repeats)
        self._bench.work_left -= len(found) // 8
        return found

    @lazy
    def session_name(self) -> str:
        return self._example.session_of(self.original)

    def in_session(self) -> Iterator["Reading"]:
        return (each for each in self.earlier if each.session_name == self.session_name)

    def outcome(self, node: Node | Flag) -> bool | None:
        self._bench.work_left -= _cost(node)
        if not isinstance(node, Node):
            return node.passes(self.own.arguments)
        try:
            truth = COMPILER.truth(node)(self, {})
        except LimitError:
            return None
        if isinstance(truth, bool):
            return truth
        return False if {*map(type, truth.gaps)} == {Unmet} else None

    def value(self, node: Node) -> Any:
        self._bench.work_left -= _cost(node)
        return COMPILER.value(node)(self, {})

    def pot_of(self, total: Total) -> list[Any]:
        return [total.name, *map(self.value, total.per)]

    def spent(self, total: Total) -> Any:
        """What the earlier calls took from the pot."""
        taken = self._taken_before(total)
        return len({e for each in taken for e in each}) if total.distinct else sum(taken)

    def _taken_before(self, total: Total) -> list[Any]:
        pot = self.pot_of(total)
        since = self._policy.budgets[total.budget].since(self.now) if total.has_window else None
        within = (each for each in self.earlier if not (since and each.now < since))
        return [taken for each in within if (taken := each.taken_from(pot))]

    def taken_from(self, pot: list[Any]) -> Any:
        return next((amount for other, amount in self._taken if other == pot), None)

    @lazy
    def _taken(self) -> list[tuple[list[Any], Any]]:
        """Each pot that the call takes from, with the amount or the distinct values."""
        totals = () if self.own.status == "failed" else self.sketch.totals
        return [(self.pot_of(total), self._amount(total)) for total in totals]

    def _amount(self, total: Total) -> Any:
        if total.distinct:
            return set(map(values.identity, leaves(self.value(total.distinct))))
        return values.as_number(self.value(total.amount))

    def _total(self, total: Total) -> Any:
        if total.distinct:
            held = {each for taken in self._taken_before(total) for each in taken}
            return 0 if (own := self._amount(total)) <= held else len(held | own)
        amount = values.calculate("+", 0, self.value(total.amount))
        return LEFT_OPEN if amount < 0 else self.spent(total) + amount

    def listed(self, node: nodes.History) -> list[Call]:
        found = self._listed(node, iter(map(self.value, node.operands)))
        return [each.original for each in found]

    def _listed(self, node: nodes.History, operands: Iterator[Any]) -> list["Reading"]:
        keys = [next(operands) for _ in node.keys]
        user, window = (each and next(operands) for each in (node.by, node.window))
        takes_open = not node.succeeded or node.is_last or node.direction in LOOSE
        found = [
            each
            for each in (self.in_session() if node.in_session else self.earlier)
            if each.sketch.tool == node.tool
            and list(map(each.own.arguments.get, node.names)) == keys
            and (each.own.status == "succeeded" or (takes_open and not each.own.status))
            and (not node.by or each.user == user or (not each.user and node.direction in LOOSE))
        ]
        if node.is_last and all(each.own.status for each in found):
            found = found[-1:]
        if isinstance(window, timedelta):
            found = [each for each in found if self.now - each.now <= window]
        for other in node.since:
            found = self._since(node, found, self._listed(other, operands))
        return found

    def _since(
        self, node: nodes.History, calls: list["Reading"], others: list["Reading"]
    ) -> list["Reading"]:
        """An open call never ends, so it is later than any other, where that stops this one."""
        stops = node.direction is Direction.STOPS
        ended = [each for each in others if each.own.status]
        if len(ended) < len(others) and not stops:
            return []
        later = self.earlier[self.earlier.index(ended[-1]) + 1 :] if ended else self.earlier
        return [each for each in calls if each in later or (stops and not each.own.status)]

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        example = self._example
        if isinstance(node, Total):
            return self._total(node)
        if isinstance(node, nodes.History):
            calls = self._listed(node, iter(operands))
            is_doubted = node.is_last or (node.succeeded and node.direction is Direction.EITHER)
            if is_doubted and not all(each.own.status for each in calls):
                return LEFT_OPEN
            items = list(map(self._item, calls))
            is_one = node.is_last and not node.is_counted
            if is_one and not items:
                raise (NotRun if node.is_required else values.Unusable)("there is no such call")
            return items[-1] if is_one else items
        if isinstance(node, nodes.SessionField):
            return example.goal if node.name == "goal" else self.session_name
        if isinstance(node, nodes.Leaks):
            return self._leaks(operands[0])
        if not isinstance(node, nodes.Provenance):
            return LEFT_OPEN
        if node.test == "saw":
            label = values.text(operands[0]).casefold()
            return any(label in each.sketch.labels for each in self.in_session())
        goal, returned = goal_text((example.goal,)), self._returned() * (node.test == "trusted")
        return all(each in returned or goal.has(each) for each in leaves(operands[0]))

    def _leaks(self, value: Any) -> Any:
        keepers = [each for each in self.in_session() if each.sketch.secret]
        paths = ((each.own.result, path) for each in keepers for path in each.sketch.secret)
        secrets = leaves([compiled_path(path).find(result).values() for result, path in paths])
        if any(str(secret) in str(text) for secret in secrets for text in leaves(value)):
            return True
        return False if all(each.own.status for each in keepers) else LEFT_OPEN

    def _returned(self) -> list[Any]:
        """The trusted values that the agent had not passed in before."""
        passed, found = list[Any](), list[Any]()
        for each in self.in_session():
            passed += leaves(each.own.arguments)
            for path in each.sketch.trusted if each.own.status == "succeeded" else ():
                given = leaves(compiled_path(path).find(each.own.result).values())
                found += [value for value in given if value not in passed]
        return found

    def _item(self, call: "Reading") -> dict[str, Any]:
        time, age, order = call.now + timedelta(), self.now - call.now, self.earlier.index(call)
        self.orders |= {id(time): (time, order), id(age): (age, -order)}
        return {
            "args": call.own.arguments,
            "agent": call.agent,
            "session": call.session_name,
            "time": time,
            "age": age,
            "result": call.own.result if call.own.status else LEFT_OPEN,
            **({"user": call.user} if call.user else {}),
        }


def _cost(node: Node | Flag) -> int:
    """Roughly, in tens of microseconds."""
    return 1 + _size(node) // 8 if isinstance(node, Node) else 8


@lru_cache(maxsize=4096)
def _size(node: Node) -> int:
    if getattr(node, "name", None) == "matches":
        patterns = terms.constant(node.children()[1])
        count = len(patterns) if type(patterns) is list else 2
        return _size(node.children()[0]) + count * (48 if terms.free_in(node) else 16)
    return 1 if terms.is_closed(node) else 1 + sum(map(_size, node.children()))
