"""Conditions that read earlier calls, labels and where a value has been seen."""

import ast
from typing import NamedTuple

from tests.oracle.reference_conditions import (
    GRANTS,
    INVALID,
    STOPS,
    Judge,
    Unknown,
    as_number,
    plain,
    unknown,
    unknown_among,
    without_exact,
)


class Past(NamedTuple):
    calls: list
    """The allowed calls, oldest first, without the one being decided."""
    session: object


class HistoryJudge(Judge):
    """For a list or a number, `way` is what its being larger does to the call."""

    def __init__(self, policy, call, knowledge, past):
        super().__init__(policy, call, knowledge)
        self.past = past

    def _is_claim(self, tree, bound):
        name = getattr(getattr(tree, "func", None), "id", None)
        return name not in ("from_goal", "trusted", "sum") and super()._is_claim(tree, bound)

    def value(self, tree, bound, way=None):
        path = ast.unparse(tree.func).split(".") if isinstance(tree, ast.Call) else []
        session = self.past.session
        match path:
            case ["session", *_] | ["from_goal" | "trusted"] if session is None:
                return unknown(INVALID)
            case ["session", "saw"]:
                label = tree.args[0].value.lower()
                return any((label, each.id) in session.labels for each in self.past.calls)
            case ["from_goal" | "trusted" as word]:
                value = self.value(tree.args[0], bound)
                seen = session.goal | (session.trusted if word == "trusted" else set())
                return unknown_among([value]) or value.lower() in seen
            case [*scope, "done" | "started" as word, tool]:
                calls = [each for each in self.past.calls if each.tool == tool]
                calls = [each for each in calls if not scope or each.session is session]
                return self._history(word, calls, tree.keywords, bound, way)
            case ["exact"] if isinstance(tree.args[0], ast.Call):
                return self.value(tree.args[0], bound, GRANTS)
            case ["sum"]:
                (loop,) = tree.args[0].generators
                if isinstance(items := self.value(loop.iter, bound, way and STOPS), Unknown):
                    return items
                terms = [self.value(tree.args[0].elt, {loop.target.id: each}) for each in items]
                numbers = list(map(as_number, terms))
                if None in numbers:
                    return unknown(INVALID)
                # A call in doubt counts only where its term tends to stop this one.
                pairs = zip(numbers, items, strict=True)
                return sum(
                    number for number, item in pairs if item["sure"] or not way or number * way < 0
                )
        return super().value(tree, bound, way)

    def _history(self, word, calls, keywords, bound, way):
        keys = {each.arg: self.value(each.value, bound) for each in keywords}
        if found := unknown_among(keys.values()):
            return found
        loose = {each.arg for each in keywords if without_exact(each.value) is each.value}
        if way != GRANTS and any(isinstance(keys[name], list | None) for name in loose):
            return unknown(INVALID)

        def is_same(call, name):
            return name in call.arguments and call.arguments[name] == keys[name]

        def is_alike(call, name):
            given = call.arguments.get(name, [])
            items = given if isinstance(given, list) else [given]
            return is_same(call, name) or (name in loose and plain(keys[name]) in map(plain, items))

        standing = [each for each in calls if each.status not in ("failed", "released")]
        maybe = [each for each in standing if all(is_alike(each, name) for name in keys)]
        surely = [
            each
            for each in maybe
            if all(is_same(each, name) for name in keys)
            and (word == "started" or each.status == "succeeded")
        ]
        if way is None and maybe != surely:
            return unknown(INVALID)
        listed = maybe if way == STOPS else surely
        sure = {each.id for each in surely if each.status == "succeeded"}
        return [{"args": each.arguments, "sure": each.id in sure} for each in listed]
