"""What every change to an example has to hand, and the changes to its earlier calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

from guard.analysis import terms
from guard.analysis.example import Call, Example, other_than, passing_goals
from guard.analysis.reading import Reading
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Total
from guard.conditions import nodes, values
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.values import Unknown, Unusable

if TYPE_CHECKING:
    from guard.analysis.realize import Realizer

T = TypeVar("T")

MOST_REPEATS = 1000
_FEW = 4
_MINUTE = timedelta(minutes=1)
_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


class Mover(ABC):
    """Changes an example for the sake of one of its calls, as one of the policies reads it."""

    def __init__(self, realizer: "Realizer", example: Example, call: Call, side: int) -> None:
        self._realizer, self._example, self._call, self._side = realizer, example, call, side
        self._random, self._bench = realizer.random, realizer.bench
        self._policy = self._bench.policies[side]

    @abstractmethod
    def make(self, node: Node, truth: bool | None) -> None: ...

    @abstractmethod
    def put(self, node: Node, value: Any) -> None: ...

    @abstractmethod
    def filled(self, node: Node, plain: Any = None) -> Any: ...

    def reading(self) -> Reading:
        return Reading(self._bench, self._example, self._call, self._side)

    def value(self, node: Node) -> Any:
        return terms.constant(node) if terms.is_closed(node) else self.reading().value(node)

    def _chance(self, odds: float) -> bool:
        return self._random.random() < odds

    def _pick(self, options: Sequence[T]) -> T:
        """Mostly the first, which is the plainest."""
        return options[0] if self._chance(0.5) else self._random.choice(options)

    def earlier_call(self, fits: Callable[[Sketch], bool]) -> Call | None:
        """A new call, just before this one, that every policy is to let run."""
        example, own = self._example, self._call
        if len(example.calls) >= self._realizer.most_calls:
            return None
        agents = [own.agent, None] if example.roams else [own.agent]
        found = (
            [e for e in self._bench.granted(example, a) if fits(e[self._side])] for a in agents
        )
        if not (options := next(filter(None, found), None)):
            return None
        alike = [each for each in options if each[0].caller == own.sketches[0].caller]
        chosen = self._random.choice(alike if alike and self._chance(0.7) else options)
        call = Call(chosen, list(passing_goals(chosen)), session=own.session, is_added=True)
        if chosen in alike and self._chance(0.8):
            call.arguments, call.claims = own.arguments, dict(own.claims)
        if own.wait and self._chance(0.5):
            call.wait, own.wait = own.wait, timedelta()
        if call.needs_approval:
            example.user = example.user or "some-user"
        if call.agent != own.agent:
            call.session = example.new_session()
        example.calls.insert(example.calls.index(own), call)
        return call

    def put_history(self, node: nodes.History, items: list[Any]) -> None:
        for each in node.operands:
            self.filled(each)
        listed = self.reading().listed(node)
        if len(items) < len(listed):
            self._unlist(node, listed[-1])
        repeats = self._realizer.repeats and len(items) <= MOST_REPEATS
        while (more := len(items) - len(listed)) > 0:
            # A call that is only made more often keeps what other goals have made of it.
            is_again = repeats and (more > _FEW or self._chance(0.5 if node.is_counted else 0.2))
            if is_again and listed and listed[-1].is_added:
                listed[-1].times += more
                listed += listed[-1:] * more
            elif call := self.call_for(node, listed):
                listed += [call] * call.times
            else:
                break
        for call, item in zip(listed, items, strict=False):
            if isinstance(item, dict):
                self._put_item(call, item)

    def call_for(self, node: nodes.History, listed: Sequence[Call] = ()) -> Call | None:
        """One more call with the lookup's keys."""
        keys = dict(zip(node.names, map(self.filled, node.keys), strict=True))
        earlier = (
            e for e in self._example.before(self._call) if not e.approval and e not in listed
        )
        spare = [each for each in earlier if each.sketches[self._side].tool == node.tool]
        # A call that has these keys already may be there for another lookup.
        reading, parts = self.reading(), self._call.sketches[self._side].parts()
        lookups = (e for e in parts if isinstance(e, nodes.History) and not terms.free_in(e))
        needed = [call for each in lookups for call in reading.listed(each)[:1]] if spare else []
        spare.sort(key=lambda e: (e not in needed, not e.arguments.keys() & keys.keys()))
        is_taken = not spare or spare[-1].arguments.keys() & keys.keys() or spare[-1].is_added
        call = self.earlier_call(lambda each: each.tool == node.tool) if is_taken else None
        if call := call or (spare.pop() if spare else None):
            call.arguments = as_data(call.arguments | keys)
            if node.by and isinstance(user := self.value(node.by), str):
                self._put_user(call, user)
        return call

    def _unlist(self, node: nodes.History, call: Call) -> None:
        if node.since and self._chance(0.6):
            self.call_for(self._random.choice(node.since))
        elif call.times > 1 and self._chance(0.8):
            call.times -= 1
        elif node.window and self._chance(0.6):
            self._put_item(call, {"age": self.value(node.window) + _MINUTE})
        elif self._example.roams and self._chance(0.6):
            self.vary(call, node)
        elif node.keys:
            key = self._random.choice(node.keys)
            self.put(key, other_than(self.value(key), len(self._example.calls)))

    def _put_item(self, call: Call, item: dict[str, Any]) -> None:
        example = self._example
        if isinstance(item.get("args"), dict):
            call.arguments = as_data(item["args"])
        if not isinstance(result := item.get("result", call.result), Unknown):
            call.result = as_data(result)
        age = example.time(self._call) - example.time(call)
        if isinstance(item.get("age"), timedelta) and item["age"] != age:
            # Whatever came after the call ages with it, or else stays fresh.
            later = self._pick([self._call, example.calls[example.calls.index(call) + 1]])
            later.wait = max(later.wait + item["age"] - age, timedelta())
        elif isinstance(time := item.get("time"), datetime) and time != example.time(call):
            self._put_time(call, time)
        if isinstance(item.get("user"), str):
            self._put_user(call, item["user"])
        if example.roams and item.get("session") not in (None, example.session_of(call)):
            call.session = example.new_session() if call.session == self._call.session else 0

    def _put_time(self, call: Call, time: datetime) -> None:
        """Mostly by moving the call among the others, since their order is what time stands for."""
        example = self._example
        late, at = time - example.time(call), example.calls.index(call)
        if call.is_added and abs(late) <= _MINUTE:
            example.calls.remove(call)
            example.calls.insert(example.calls.index(self._call) if late > timedelta() else 0, call)
        elif late > timedelta():
            call.wait += late
        else:
            example.start += late
            example.calls[at + 1].wait -= late

    def _put_user(self, call: Call, user: str) -> None:
        example = self._example
        if user == example.user_of(call):
            return
        if not example.roams or (example.user is None and self._chance(0.5)):
            self.put(nodes.CallPart("user"), user)
            return
        if call.session == self._call.session:
            call.session = example.new_session()
        example.others = {**example.others, call.session: user}

    def spender(self, total: Total) -> Call | None:
        """One more call that takes from the pot."""
        call = self.earlier_call(lambda sketch: total.budget in sketch.amounts)
        if call and call.tool != self._call.tool:
            call.arguments = self._call.arguments
        if call and total.distinct:
            names = [name for name in call.arguments if f"args.{name}" in str(total.distinct)]
            names += [name for name in call.arguments if f'"{name}"' in str(total.distinct)]
            call.numbered = frozenset(names)
        return call

    def fill_pot(self, total: Total, limit: Any) -> None:
        """Repeats an earlier call as often as the pot has room for."""
        reading = self.reading()
        for each in reading.earlier if self._realizer.repeats else ():
            if each.own.is_added and (taken := each.taken_from(reading.pot_of(total))):
                room = values.calculate("-", limit, reading.spent(total))
                more = int(Fraction(room) // Fraction(1 if total.distinct else taken))
                if 0 < (times := each.original.times + more) <= MOST_REPEATS:
                    each.original.times = times
                return

    def outwait(self, total: Total) -> None:
        self._call.wait += _length(self._policy.budgets[total.budget].window)

    def vary(self, call: Call, *about: Node) -> None:
        """Changes one thing about an earlier call, of the kind that the nodes may tell apart."""
        example, parts = self._example, [e for node in about for e in nodes.descendants(node)]
        spans = [each for node in parts if type(each := terms.constant(node)) is timedelta]
        for total in (each for each in parts if isinstance(each, Total)):
            windows = (each.budgets.get(total.budget) for each in self._bench.policies)
            spans += [_length(each.window) for each in windows if each and each.window]
        names = [name for node in parts for name in getattr(node, "names", ())]
        names += [node.value for node in parts if isinstance(node, nodes.Constant)]
        ways = ["open", "session", "user", "drop", "order"]
        words = [*names, *(node.name for node in parts if isinstance(node, nodes.CallPart))]
        ways += ["agent", "agent"] * ("agent" in words or call.agent in words)
        names = [name for name in call.arguments if name in names]
        match self._random.choice(ways + ["wait"] * 3 * bool(spans) + ["argument"] * bool(names)):
            case "open":
                call.status = self._pick([None, "failed"]) if call.status else "succeeded"
            case "session":
                call.session = example.new_session()
            case "user":
                example.user = example.user or "some-user"
                self._put_user(call, "other-user")
            case "agent":
                alike = (
                    e for e in self._bench.granted(example, None) if e[0].caller.tool == call.tool
                )
                call.sketches = self._random.choice([e for e in alike if e is not call.sketches])
                call.goals, call.session = list(passing_goals(call.sketches)), example.new_session()
            case "wait":
                span = self._pick(sorted(spans)) + self._pick([_MINUTE, timedelta(), -_MINUTE])
                self._put_item(call, {"age": self._pick([span, span, span / 2])})
            case "argument":
                name = self._random.choice(names)
                call.arguments = call.arguments | {name: other_than(call.arguments[name], 2)}
            case way if call.is_added:
                example.calls.remove(call)
                if way == "order":
                    example.calls.insert(
                        self._random.randint(0, example.calls.index(self._call)), call
                    )


def _length(window: Any) -> timedelta:
    return window if isinstance(window, timedelta) else timedelta(days=_DAYS[window])


def as_data(value: Any) -> Any:
    """As JSON can hold it. An item that was left open becomes a text."""
    if isinstance(value, dict):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, list):
        return [f"item-{at}" if e is LEFT_OPEN else as_data(e) for at, e in enumerate(value, 1)]
    if isinstance(value, (timedelta, Unknown)):
        raise Unusable("not JSON data")
    if isinstance(value, datetime):
        return value.isoformat()
    return int(value) if isinstance(value, Fraction) else value
