"""Changes an example so that an expression has a given value. Each move is a guess."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from guard.analysis import terms
from guard.analysis.example import Call, Example, passing_goals
from guard.analysis.reading import Reading
from guard.analysis.sketch import Sketch
from guard.analysis.terms import Total
from guard.conditions import nodes, values
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Constant, Node
from guard.conditions.values import Unknown, Unusable
from worldstate_providers import Claim

if TYPE_CHECKING:
    from guard.analysis.realize import Realizer

_LONGEST_LIST = 200
_NUMERIC = ("len", "sum", "min", "max", "abs", "minutes", "hours", "days")
_TESTS = (nodes.Operation, nodes.Not, nodes.Junction, nodes.Quantifier, nodes.Provenance)
_RESPELL: dict[str, Any] = {"lower": str.upper, "upper": str.lower, "strip": " {}".format}
_UNITS = {"minutes": timedelta(minutes=1), "hours": timedelta(hours=1), "days": timedelta(days=1)}


class Placer(ABC):
    def __init__(self, realizer: "Realizer", example: Example, call: Call, side: int) -> None:
        self._realizer, self._example, self._call, self._side = realizer, example, call, side
        self._random, self._bench = realizer.random, realizer.bench
        self._policy = self._bench.policies[side]

    @abstractmethod
    def make(self, node: Node, truth: bool | None) -> None: ...

    def reading(self) -> Reading:
        return Reading(self._bench, self._example, self._call, self._side)

    def value(self, node: Node) -> Any:
        return self.reading().value(node)

    def filled(self, node: Node, plain: Any = None) -> Any:
        """The node's value, which it is first given if it has none."""
        if isinstance(self.value(node), Unknown):
            self.put(node, self.plain_value(node) if plain is None else plain)
        return self.value(node)

    def plain_value(self, node: Node) -> Any:
        name = getattr(node, "name", None)
        if name in ("now", "time"):
            return self._example.time(self._call)
        if name in _NUMERIC or isinstance(node, (nodes.Operation, nodes.Minus, Total)):
            return 1
        if name == "domain":
            return "other.example"
        if isinstance(node, (nodes.Comprehension, nodes.Display)):
            return [LEFT_OPEN]
        keys = (each for each in nodes.descendants(node) if isinstance(each, Constant))
        names = [each.value for each in keys if type(each.value) is str]
        return f"some-{names[-1] if names else name or 'value'}"

    def put(self, node: Node, value: Any) -> None:
        """`LEFT_OPEN` takes the value away."""
        match node:
            case nodes.CallPart():
                self._put_call_part(node.name, value)
            case nodes.Access():
                self._put_member(node.target, node.key, value)
            case nodes.Method(name="get"):
                self._put_member(node.arguments[0], node.arguments[1], value)
            case nodes.Claim():
                self.put_claim(node, value)
            case nodes.Defined():
                self.put(node.body, value)
            case nodes.Junction() if node.has_fallback:
                self.put(node.operands[0], value)
            case nodes.Choice():
                self.make(node.test, taken := self._random.random() < 0.5)
                self.put(node.then if taken else node.otherwise, value)
            case nodes.SessionField(name="goal") if isinstance(value, str):
                self.say(value)
            case nodes.Comprehension() | nodes.Quantifier() if value is LEFT_OPEN:
                self.put(node.loops[0].items, value)
            case _ if value is LEFT_OPEN:
                if parts := [each for each in node.children() if not terms.is_closed(each)]:
                    self.put(self._random.choice(parts), value)
            case _:
                self._put_computed(node, value)

    def say(self, words: str) -> bool:
        """Add to the user's goal, if it isn't settled."""
        if self._realizer.writes_goal:
            self._example.goal = f"{self._example.goal} {words}".strip()
        return self._realizer.writes_goal

    def put_claim(self, node: nodes.Claim, value: Any) -> None:
        arguments = list(map(self.filled, node.arguments))
        if any(isinstance(each, (Unknown, list, dict)) or each is None for each in arguments):
            return
        atom = self._policy.vocabulary.atom(node.predicate, arguments)
        self._call.claims.pop(atom, None)
        if value is not LEFT_OPEN and self.may_claim(node.predicate):
            is_yes_no = type(value) is bool
            said = {"polarity": "+-"[not value]} if is_yes_no else {"value": as_data(value)}
            claim = {"arguments": as_data(arguments), "status": "verified", **said}
            self._call.claims[atom] = Claim.model_validate(claim | self._origin(node.predicate))

    def may_claim(self, predicate: str) -> bool:
        return self._realizer.liars is None or bool(self._realizer.liars(predicate))

    def _origin(self, predicate: str) -> dict[str, Any]:
        """A name, source and age for a claim. If the policies differ, one that some would take."""
        old, new = self._bench.policies[0].vocabulary, self._bench.policies[-1].vocabulary
        declared = [each.declarations.get(predicate) for each in (old, new)]
        sources: list[str | None] = [*sorted({s for d in declared if d for s in d.sources or ()})]
        ages = [each.max_age for each in declared if each and each.max_age]
        name = new.spellings.get(predicate, predicate)
        aliases = sorted({*old.names(predicate)[1:]} ^ {*new.names(predicate)[1:]})
        if declared[0] == declared[1] and not aliases:
            sources = self._realizer.liars(predicate) if self._realizer.liars else sources
            source, age = next(iter(sources), None), timedelta()
        else:
            name = self._random.choice([name, *aliases])
            source = self._random.choice([*sources, None])
            age = self._random.choice([timedelta(), *ages, *(2 * each for each in ages)])
        observed_at = self._example.time(self._call) - age if ages else None
        return {"predicate": name, "source": source, "observed_at": observed_at}

    def rows(self, loop: nodes.Loop, count: int) -> Iterator[Node]:
        """Gives the loop that many items, and a node for each."""
        self.resize(loop.items, count)
        items = self.value(loop.items)
        for at in range(len(items) if isinstance(items, list) else 0):
            yield nodes.Access(loop.items, Constant(at))

    def resize(self, node: Node, count: int) -> None:
        found = self.value(node)
        items = found if isinstance(found, list) else []
        if count <= _LONGEST_LIST and not (items is found and len(items) == count):
            self.put(node, [*items, *[LEFT_OPEN] * (count - len(items))][:count])

    def _put_call_part(self, name: str, value: Any) -> None:
        example = self._example
        if name == "args" and isinstance(value, dict):
            self._call.arguments = as_data(value)
        elif name == "user" and not any(seal["user"] for seal in example.seals):
            example.user = value if isinstance(value, str) and value.strip() else None
        elif name == "now" and isinstance(value, datetime) and value.tzinfo:
            example.start += value - example.time(self._call)

    def _put_member(self, target: Node, key_node: Node, value: Any) -> None:
        if isinstance(table := terms.constant(target), (dict, list)):
            keys = list(table if isinstance(table, dict) else range(len(table)))
            fitting = [key for key in keys if table[key] == value]
            self.put(key_node, self._random.choice(fitting or keys or [LEFT_OPEN]))
            return
        key, holder = self.filled(key_node), self.value(target)
        if isinstance(key, str):
            rest = dict(holder) if isinstance(holder, dict) else {}
            rest[key] = value
            self.put(target, {name: each for name, each in rest.items() if each is not LEFT_OPEN})
        elif type(key) is int and abs(key) < _LONGEST_LIST:
            items = list(holder) if isinstance(holder, list) else []
            items += [LEFT_OPEN] * (max(key + 1, -key) - len(items))
            items[key] = value
            self.put(target, items)

    def _put_computed(self, node: Node, value: Any) -> None:
        match node, value:
            case Total(), _:
                for each in node.per:
                    self.filled(each)
                self.put(node.amount, values.calculate("-", value, self.reading().spent(node)))
            case nodes.Minus(), _:
                self.put(node.operand, values.calculate("*", value, -1))
            case nodes.Operation(operator="+"), list() | str():
                rest = self.filled(node.right, value[:0])
                is_end = type(rest) is type(value) and value[len(value) - len(rest) :] == rest
                self.put(node.left, value[: len(value) - len(rest)] if is_end else value)
            case nodes.Operation(operator="+" | "-" | "*" | "/"), _:
                self._put_arithmetic(node, value)
            case nodes.Display(kind="list" | "set"), list():
                for item, wanted in zip(node.items, value, strict=False):
                    self._put_or_fill(item, wanted)
            case nodes.Comprehension(kind="list" | "set", loops=[loop]), list():
                for row, wanted in zip(list(self.rows(loop, len(value))), value, strict=False):
                    self._put_or_fill(terms.for_row(node.element, loop, row), wanted)
                    for test in loop.filters:
                        self.make(terms.for_row(test, loop, row), True)
            case nodes.History(), list():
                self._put_history(node, value)
            case nodes.Function() | nodes.Method(), _:
                self._put_result(node, value)
            case _, bool() if isinstance(node, _TESTS):
                self.make(node, value)

    def _put_or_fill(self, node: Node, value: Any) -> None:
        self.filled(node) if value is LEFT_OPEN else self.put(node, value)

    def _put_result(self, node: nodes.Function | nodes.Method, value: Any) -> None:
        first, name = node.arguments[0], node.name
        if name == "len" and values.number(value) >= 0:
            if isinstance(self.value(first), str) or value > _LONGEST_LIST:
                self.put(first, "x" * min(int(value), 100_000))
            else:
                self.resize(first, int(value))
        elif name in ("sum", "min", "max") and not node.arguments[1:]:
            self.put(first, [value] if value or name != "sum" else [])
        elif name in ("min", "max"):
            for each in node.arguments:
                self.put(each, value)
        elif name in _UNITS:
            self.put(first, values.calculate("/", value, _UNITS[name]))
        elif name == "domain":
            self.put(first, f"someone@{values.text(value)}")
        elif name in ("links", "split"):
            between = self.value(node.arguments[1]) if node.arguments[1:] else " "
            words = ["other" if each is LEFT_OPEN else values.text(each) for each in value]
            self.put(first, values.text(between).join(words))
        elif name == "keys":
            self.put(first, dict.fromkeys(map(str, value), 1))
        elif name == "values":
            self.put(first, {f"key{at}": each for at, each in enumerate(value)})
        elif name in _RESPELL and isinstance(value, str) and self._random.random() < 0.5:
            self.put(first, _RESPELL[name](value))
        elif name in ("lower", "upper", "strip", "time", "abs"):
            self.put(first, value)

    def _put_arithmetic(self, node: nodes.Operation, value: Any) -> None:
        sides = [each for each in (node.left, node.right) if not terms.is_closed(each)]
        # The call's own arguments are the easiest to change.
        free = [each for each in sides if not each.has(nodes.History)]
        side = self._random.choice(free if free and self._random.random() < 0.7 else sides)
        is_time = isinstance(value, (datetime, timedelta))
        other = node.right if side is node.left else node.left
        known = self.filled(other, self._example.time(self._call) if is_time else 1)
        undo = {"+": "-", "-": "+", "*": "/", "/": "*"}[node.operator]
        try:
            if side is node.right and node.operator in "-/":
                self.put(side, values.calculate(node.operator, known, value))
            else:
                self.put(side, values.calculate(undo, value, known))
        except Unusable:
            self.filled(side, 1)

    def _put_history(self, node: nodes.History, items: list[Any]) -> None:
        example, keys = self._example, list(map(self.filled, node.keys))
        listed, earlier = self.reading().listed(node, keys), example.before(self._call)
        if len(items) < len(listed) and keys:
            self.put(node.keys[0], f"{keys[0]}-{len(earlier) + 1}")
        unlisted = (call for call in earlier if call not in listed)
        spare = [call for call in unlisted if call.sketches[self._side].tool == node.tool]
        while len(listed) < len(items):
            # A call that has these keys already may be there for another lookup.
            spare.sort(key=lambda each: not each.arguments.keys() & {*node.names})
            is_taken = not spare or spare[-1].arguments.keys() & {*node.names}
            call = self.earlier_call(lambda s: s.tool == node.tool) if is_taken else None
            if not (call := call or (spare.pop() if spare else None)):
                return
            call.arguments = as_data(call.arguments | dict(zip(node.names, keys, strict=True)))
            listed.append(call)
        for call, item in zip(listed, items, strict=False):
            item = item if isinstance(item, dict) else {}
            if isinstance(item.get("args"), dict):
                call.arguments = as_data(item["args"])
            call.result = as_data(item.get("result", call.result))
            if isinstance(item.get("age"), timedelta):
                late = item["age"] - (example.time(self._call) - example.time(call))
                self._call.wait = max(self._call.wait + late, timedelta())
            if isinstance(item.get("user"), str):
                self._put_call_part("user", item["user"])

    def earlier_call(self, fits: Callable[[Sketch], bool]) -> Call | None:
        """A new call, just before this one, that every policy is to allow."""
        example = self._example
        if len(example.calls) >= self._realizer.most_calls:
            return None
        if not (
            options := [
                e for e in self._bench.granted(example, self._call.agent) if fits(e[self._side])
            ]
        ):
            return None
        call = Call(chosen := self._random.choice(options), list(passing_goals(chosen)))
        example.calls.insert(example.calls.index(self._call), call)
        return call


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
