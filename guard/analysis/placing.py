"""Changes an example so that an expression has a given value. Each move is a guess."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import zip_longest
from typing import Any

from guard.analysis import samples, terms
from guard.analysis.canonical import filter_for, part_for, row_of
from guard.analysis.moves import MOST_REPEATS, Mover, as_data
from guard.analysis.samples import DAYS
from guard.analysis.terms import Total
from guard.conditions import nodes, values
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Constant, Node
from guard.conditions.values import Unknown, Unusable
from worldstate_providers import Claim

_LONGEST_LIST = 200
_NUMERIC = ("len", "sum", "min", "max", "abs", "minutes", "hours", "days", "count", "round")
_LISTING = ("zip", "enumerate", "distinct", "sorted", "set", "links", "split", "keys", "values")
_TESTS = (nodes.Operation, nodes.Not, nodes.Junction, nodes.Quantifier, nodes.Provenance)


class Placer(Mover):
    def filled(self, node: Node, plain: Any = None) -> Any:
        """The node's value, which it is first given if it has none."""
        if isinstance(self.value(node), Unknown):
            self.put(node, self.plain_value(node) if plain is None else plain)
        return self.value(node)

    def plain_value(self, node: Node) -> Any:
        name = getattr(node, "name", None)
        if name in ("now", "time"):
            return self._example.time(self._call)
        if isinstance(node, nodes.Operation) and not node.is_test:
            kinds = [e for e in map(self.plain_value, node.children()) if isinstance(e, list)]
            known = [e for e in map(self.value, node.children()) if isinstance(e, (list, str))]
            if kinds or known:
                return (kinds or known)[0] or ([LEFT_OPEN] if kinds or known[0] == [] else "x")
        if name in _NUMERIC or isinstance(node, (nodes.Operation, nodes.Minus, Total)):
            return 1
        if name == "domain":
            return "other.example"
        if name in _LISTING or isinstance(node, (nodes.Comprehension, nodes.Display)):
            return [LEFT_OPEN] * (len(node.items) if isinstance(node, nodes.Display) else 1)
        if isinstance(node, nodes.History):
            return {} if node.is_last else []
        if isinstance(node, nodes.Junction) and node.has_fallback:
            return self.plain_value(node.operands[1]) or [LEFT_OPEN]
        keys = [each.value for each in nodes.descendants(node) if isinstance(each, Constant)]
        names = [each for each in keys if type(each) is str]
        # Two items of one list are to differ.
        number = "".join(f"-{at + 1}" for at in keys if type(at) is int and at > 0)
        return f"some-{names[-1] if names else name or 'value'}{number}"

    def put(self, node: Node, value: Any) -> None:
        """`LEFT_OPEN` takes the value away."""
        match node:
            case _ if terms.is_closed(node):
                pass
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
                if self._realizer.writes_goal and self._chance(0.3):
                    self._example.goal = ""
                self.say(value.removeprefix(self._example.goal).strip())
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
            is_yes_no, policies = type(value) is bool, self._bench.policies
            minds_case = {node.predicate in each.vocabulary.case_blind for each in policies}
            if len(minds_case) > 1 and self._chance(0.5):
                arguments = [each.upper() if isinstance(each, str) else each for each in arguments]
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
            yield row_of(loop, at)

    def resize(self, node: Node, count: int) -> None:
        found = self.value(node)
        items = found if isinstance(found, list) else []
        most = MOST_REPEATS if isinstance(node, nodes.History) else _LONGEST_LIST
        if count <= most and not (items is found and len(items) == count):
            self.put(node, [*items, *[LEFT_OPEN] * (count - len(items))][:count])

    def _put_call_part(self, name: str, value: Any) -> None:
        example = self._example
        if name == "args" and isinstance(value, dict):
            self._call.arguments = as_data(value)
        elif name == "user" and not any(seal["user"] for seal in example.seals):
            user = value if isinstance(value, str) and value.strip() else None
            if self._call.session in example.others or (self._call.session and example.user):
                example.others = {**example.others, self._call.session: user}
            else:
                example.user = user
        elif name == "now" and isinstance(value, datetime) and value.tzinfo:
            example.start += value - example.time(self._call)

    def _put_member(self, target: Node, key_node: Node, value: Any) -> None:
        if isinstance(table := terms.constant(target), (dict, list)):
            keys = list(table if isinstance(table, dict) else range(len(table)))
            fitting = [key for key in keys if table[key] == value]
            self.put(key_node, self._random.choice(fitting or keys or [LEFT_OPEN]))
            return
        key, holder = self.filled(key_node), self.value(target)
        if getattr(target, "name", None) == "local":
            self.filled(target.children()[0], self._example.time(self._call))
            holder = self.value(target)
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
                for each in (*node.per, *filter(None, [node.distinct])):
                    self.filled(each)
                self.put(node.amount, values.calculate("-", value, self.reading().spent(node)))
            case _, list() if _is_distinct(node) and any(each is LEFT_OPEN for each in value):
                self.put(node, [self._fresh() if each is LEFT_OPEN else each for each in value])
            case nodes.Minus(), _:
                self.put(node.operand, values.calculate("*", value, -1))
            case nodes.Operation(operator="+"), str():
                self._put_joined(node, value)
            case nodes.Operation(operator="+" | "|" | "&" | "-"), list():
                self._put_combined(node, value)
            case nodes.Operation(operator="+" | "-" | "*" | "/"), _:
                self._put_arithmetic(node, value)
            case nodes.Display(kind="list" | "set"), list():
                for item, wanted in zip(node.items, value, strict=False):
                    self._put_or_fill(item, wanted)
            case nodes.Comprehension(kind="list" | "set"), list():
                self._put_listed(node, value)
            case nodes.History(is_last=True), dict():
                self.put_history(node, [value])
            case nodes.History(), list():
                self.put_history(node, value)
            case nodes.Function() | nodes.Method(), _:
                self._put_result(node, value)
            case _, bool() if isinstance(node, _TESTS):
                self.make(node, value)

    def _fresh(self) -> str:
        return f"item-{self._random.randrange(100, 1000)}"

    def _put_or_fill(self, node: Node, value: Any) -> None:
        if value is LEFT_OPEN:
            self.filled(node)
        elif self.value(node) != value:
            self.put(node, value)

    def _put_listed(self, node: nodes.Comprehension, wanted: list[Any]) -> None:
        """The rows that give an item now keep their places, and those filtered out stay."""
        loop, items = node.loops[0], self.value(node.loops[0].items)
        count = len(items) if isinstance(items, list) else 0
        if node.loops[1:] and wanted:
            if not count:
                self.resize(loop.items, 1)
            row = row_of(loop, self._random.randrange(count or 1))
            self.make(filter_for(loop, row), True)
            self.put(part_for(node, row), wanted)
            return
        tests = [filter_for(loop, row_of(loop, at)) for at in range(count)]
        places = [
            at for at, e in enumerate(tests) if not loop.filters or self.value(e) is not False
        ]
        if terms.is_closed(loop.items):
            places += [at for at in range(count) if at not in places]
        elif (more := len(wanted) - len(places)) >= 0:
            places += range(count, count + more)
            self.resize(loop.items, count + more)
        elif not loop.filters or self._chance(0.5):
            self.resize(loop.items, places[len(wanted)])
            del places[len(wanted) :]
        for at, value in zip_longest(places[:_LONGEST_LIST], wanted[: len(places)], fillvalue=...):
            row = row_of(loop, at)
            self.make(filter_for(loop, row), value is not ...)
            if value is not ...:
                self._put_or_fill(part_for(node, row), value)

    def _put_joined(self, node: nodes.Operation, text: str) -> None:
        start = self.value(node.left) if terms.is_closed(node.left) else None
        if isinstance(start, str):
            self.put(node.right, text.removeprefix(start))
        else:
            self.put(node.left, text.removesuffix(str(self.filled(node.right, "x"))))

    def _put_combined(self, node: nodes.Operation, items: list[Any]) -> None:
        """For lists and sets."""
        is_rigid = [terms.is_closed(e) or isinstance(e, nodes.Display) for e in node.children()]
        sides = zip(node.children(), is_rigid, strict=True)
        left, right = (list(self.filled(each, None if rigid else [])) for each, rigid in sides)
        if node.operator in "&-":
            fixed = [
                e for side in node.children() if terms.is_closed(side) for e in self.value(side)
            ]
            pool = [e for e in fixed if node.operator == "&" or e not in right]
            self._random.shuffle(pool)
            items = as_data([pool.pop() if e is LEFT_OPEN and pool else e for e in items])
            rest = [each for each in right if each not in left and each not in items]
            self.put(node.left, items)
            self.put(node.right, rest + items if node.operator == "&" else rest)
        elif node.operator == "|":
            for side in node.children():
                others = [e for e in items if e not in (right if side is node.left else left)]
                self.put(side, others or items[:1])
        elif (
            len(items) > len(left) + len(right)
            and not is_rigid[0]
            and (is_rigid[1] or self._chance(0.5))
        ):
            self.put(node.left, items[: len(left)] + items[len(left) + len(right) :])
        else:
            cut = max(len(items) - len(right), 0) if is_rigid[1] else len(left)
            self._put_or_fill(node.left, items[:cut])
            self._put_or_fill(node.right, items[cut:])

    def _put_result(self, node: nodes.Function | nodes.Method, value: Any) -> None:
        first, *rest = node.arguments
        match node.name:
            case "count" if rest:
                item, found = self.filled(rest[0]), self.filled(first, [])
                others = [each for each in found if each != item]
                copies = [item] * min(int(value), _LONGEST_LIST)
                self.put(first, " ".join(copies) if isinstance(found, str) else others + copies)
            case "len" | "count" if values.number(value) >= 0:
                is_long = value > _LONGEST_LIST and not first.has(nodes.History)
                if isinstance(self.value(first), str) or is_long:
                    self.put(first, "x" * min(int(value), 100_000))
                else:
                    self.resize(first, int(value))
            case "sum" | "min" | "max" if not rest:
                self._put_aggregate(node, value)
            case "min" | "max":
                for each in node.arguments:
                    self.put(each, value)
            case "minutes" | "hours" | "days" as unit:
                self.put(first, values.calculate("/", value, timedelta(**{unit: 1})))
            case "zip":
                for at, each in enumerate(node.arguments):
                    self.put(each, [_item_of(row, at) for row in value])
            case "enumerate":
                self.put(first, [_item_of(row, 1) for row in value])
            case "items":
                self.put(first, {str(_item_of(e, 0)): _item_of(e, 1) for e in as_data(value)})
            case "local":
                self._put_local(node, value)
            case name if name in samples.SOURCES:
                others = list(map(self.value, rest))
                self.put(first, self._pick(samples.SOURCES[name](value, *others)))
            case _:
                self.put(first, value)

    def _put_aggregate(self, node: nodes.Function | nodes.Method, value: Any) -> None:
        """Mostly by one item, so that the others keep what other goals made of them."""
        listed, items, now = node.arguments[0], self.value(node.arguments[0]), self.value(node)
        if isinstance(now, Unknown) or not items or self._chance(0.2):
            self.put(listed, [value] if value or node.name != "sum" else [])
        elif node.name == "sum":
            items = [*items, *[0] * self._chance(0.3)]
            at = self._random.randrange(len(items))
            items[at] = values.calculate("+", items[at], values.calculate("-", value, now))
            self.put(listed, items)
        else:
            self.put(listed, [value if each == now else each for each in items])

    def _put_local(self, node: nodes.Function | nodes.Method, wanted: dict[str, Any]) -> None:
        moment = values.instant(self.filled(node.arguments[0], self._example.time(self._call)))
        now = self.value(node)
        late = timedelta(
            days=(DAYS.index(wanted["weekday"]) - DAYS.index(now["weekday"])) % 7,
            hours=int(wanted["hour"]) - now["hour"],
            minutes=int(wanted["minute"]) - now["minute"],
        )
        late += date.fromisoformat(wanted["date"]) - date.fromisoformat(now["date"])
        self.put(node.arguments[0], moment + late)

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


def _is_distinct(node: Node) -> bool:
    is_set = isinstance(node, nodes.Comprehension) and node.kind == "set"
    return is_set or getattr(node, "name", None) in ("set", "distinct")


def _item_of(row: Any, at: int) -> Any:
    return row[at] if isinstance(row, list) and at < len(row) else LEFT_OPEN
