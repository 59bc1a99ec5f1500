"""Conditions that read earlier calls, labels and where a value has been seen."""

import ast
from base64 import b64encode
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import unquote

from tests.oracle.reference_conditions import (
    GRANTS,
    INVALID,
    STOPS,
    Judge,
    Unknown,
    as_number,
    has_exact,
    plain,
    unknown,
    unknown_among,
    without_exact,
)

NOT_RUN = unknown("not run")


class Past(NamedTuple):
    calls: list
    """The allowed calls, oldest first, without the one being decided."""
    session: object
    now: object
    leaks: object
    """Counts how `leaks` came out, so that a test can tell that it met each truth."""


class Asked(NamedTuple):
    word: str
    tool: str
    in_session: bool
    keywords: list
    by: object = None
    window: object = None
    since: tuple = ()


def letters(text):
    return "".join(filter(str.isalnum, text.lower()))


def asked_by(tree):
    """None unless it is a list of earlier calls, or the last of them."""
    match tree:
        case ast.Call(func=ast.Attribute(value=calls, attr="by"), args=[user]):
            return asked_by(calls)._replace(by=user)
        case ast.Call(func=ast.Attribute(value=calls, attr="within"), args=[span]):
            return asked_by(calls)._replace(window=timedelta(**{span.func.id: span.args[0].value}))
        case ast.Call(func=ast.Attribute(value=calls, attr="since"), args=[others]):
            asked = asked_by(calls)
            return asked._replace(since=(*asked.since, asked_by(others)))
        case ast.Call(args=[]):
            match ast.unparse(tree.func).split("."):
                case [*scope, "done" | "started" | "last" as word, tool]:
                    return Asked(word, tool, bool(scope), tree.keywords)
    return None


class HistoryJudge(Judge):
    """For a list or a number, `way` is what its being larger does to the call."""

    def __init__(self, policy, call, knowledge, past):
        super().__init__(policy, call, knowledge)
        self.past = past

    def _is_claim(self, tree, bound):
        name = getattr(getattr(tree, "func", None), "id", None)
        return name not in ("from_goal", "trusted", "leaks", "sum") and super()._is_claim(
            tree, bound
        )

    def truth(self, tree, bound, absence_counts, way):
        """With no last call, a precondition's test is false, and any other is unknown."""
        if (asked := asked_by(tree)) and asked.word == "last":
            if not self._is_usable(asked, bound, None, way):
                return unknown(INVALID)
            if way == STOPS:
                return bool(self._history(asked._replace(word="done"), bound, way))
            found = self._last(asked, bound, way)
            return found != NOT_RUN and (unknown_among([found]) or True)
        truth = super().truth(tree, bound, absence_counts, way)
        return truth if truth != NOT_RUN else False if way == GRANTS else unknown(INVALID)

    def value(self, tree, bound, way=None):
        if asked := asked_by(tree):
            if not self._is_usable(asked, bound, None if asked.word == "last" else way, way):
                return unknown(INVALID)
            return (self._last if asked.word == "last" else self._history)(asked, bound, way)
        path = ast.unparse(tree.func).split(".") if isinstance(tree, ast.Call) else []
        session = self.past.session
        match path:
            case ["session", *_] | ["from_goal" | "trusted" | "leaks"] if session is None:
                return unknown(INVALID)
            case ["session", "saw"]:
                label = tree.args[0].value.lower()
                return any((label, each.id) in session.labels for each in self.past.calls)
            case ["from_goal" | "trusted" as word]:
                value = self.value(tree.args[0], bound)
                seen = session.goal | (session.trusted if word == "trusted" else set())
                return unknown_among([value]) or value.lower() in seen
            case ["leaks"]:
                found = unknown_among([value := self.value(tree.args[0], bound)])
                found = found or self._leaks(value)
                self.past.leaks[None if isinstance(found, Unknown) else found] += 1
                return found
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

    def _leaks(self, value):
        def holder(session):
            return session.seal.chain()[0] if session and session.seal else session

        own = holder(self.past.session)
        calls = [e for e in self.past.calls if e.secrets is not None and holder(e.session) is own]
        text = str(list(value.values()) if isinstance(value, dict) else value)
        for secret in (secret for each in calls for secret in each.secrets):
            codes = secret.encode().hex(), b64encode(secret.encode()).decode()
            if letters(secret) in letters(unquote(text)) or any(each in text for each in codes):
                return True
        return unknown(INVALID) if any(each.status == "open" for each in calls) else False

    def _is_usable(self, asked, bound, key_way, way):
        keys = [(each.value, self.value(each.value, bound)) for each in asked.keywords]
        user = [self.value(asked.by, bound)] if asked.by else []
        loose = [key for tree, key in keys if key_way != GRANTS and without_exact(tree) is tree]
        return not (
            (asked.in_session and self.past.session is None)
            or unknown_among([*user, *(key for _, key in keys)])
            or any(isinstance(key, list | None) for key in loose)
            or not all(self._is_usable(e, bound, way and -way, way and -way) for e in asked.since)
        )

    def _matching(self, asked, bound, statuses=("open", "unknown", "succeeded")):
        """The calls that may have these keys, and those that surely do."""
        keys = {each.arg: self.value(each.value, bound) for each in asked.keywords}
        user = asked.by and self.value(asked.by, bound)
        is_exact = keys and not user and all(has_exact(each.value) for each in asked.keywords)

        def is_same(call, name):
            return name in call.arguments and call.arguments[name] == keys[name]

        def is_alike(call, name):
            given = call.arguments.get(name, [])
            items = given if isinstance(given, list) else [given]
            return is_same(call, name) or (not is_exact and plain(keys[name]) in map(plain, items))

        maybe = [
            each
            for each in self.past.calls
            if each.tool == asked.tool and each.status in statuses
            if not asked.in_session or each.session is self.past.session
            if all(is_alike(each, name) for name in keys)
            if not user or each.user is None or plain(each.user) == plain(user)
        ]
        same = (each for each in maybe if all(is_same(each, name) for name in keys))
        return maybe, [each for each in same if not user or each.user == user]

    def _may_follow(self, call, asked, bound):
        others = (e for it in asked.since for e in self._matching(it, bound, ["succeeded"])[1][-1:])
        is_recent = not asked.window or self.past.now - call.spent_at <= asked.window
        return is_recent and not any(call is other or call.ended < other.began for other in others)

    def _follows(self, call, asked, bound):
        others = (each for it in asked.since for each in self._matching(it, bound)[0])
        return all(other.ended < call.began for other in others)

    def _history(self, asked, bound, way):
        maybe, same = self._matching(asked, bound)
        maybe = [each for each in maybe if self._may_follow(each, asked, bound)]
        surely = [
            each
            for each in maybe
            if each in same and self._follows(each, asked, bound)
            if asked.word == "started" or each.status == "succeeded"
        ]
        if way is None and maybe != surely:
            return unknown(INVALID)
        listed = maybe if way == STOPS else surely
        sure = {each.id for each in surely if each.status == "succeeded"}
        return [{"args": each.arguments, "sure": each.id in sure} for each in listed]

    def _last(self, asked, bound, way):
        maybe, same = self._matching(asked, bound)
        if any(each.status != "succeeded" for each in maybe):
            return unknown(INVALID)
        failed = self._matching(asked, bound, ["failed"])[0] * (asked.tool != self.call["tool"])
        if not maybe or any(each.ended > maybe[-1].began for each in failed):
            return NOT_RUN
        latest = [each for each in maybe if each.ended >= maybe[-1].ended]
        if not any(self._may_follow(each, asked, bound) for each in latest):
            return NOT_RUN
        if any(each not in same for each in latest):
            return unknown(INVALID)
        if not all(self._follows(each, asked, bound) for each in latest):
            return NOT_RUN
        agree = all(each.result == latest[0].result for each in latest)
        return {"result": latest[0].result if agree else unknown(INVALID)}
