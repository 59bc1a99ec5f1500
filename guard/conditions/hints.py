"""What to write instead of the Python that authors often try, and that conditions don't have."""

import ast

from guard.common.errors import did_you_mean
from guard.conditions import kinds
from guard.conditions.functions import METHODS

TIME_OF_DAY = "for a time of day, write t.hour * 60 + t.minute >= 9 * 60 + 30"
FOR_DURATIONS = {
    "seconds": "write minutes(0.5) for 30 seconds",
    "weeks": "write days(14) for two weeks",
    **dict.fromkeys(("months", "years"), "their lengths differ, so count in days(n)"),
}
FOR_LOCAL_FIELDS = {
    "year": 'for a year, write like(t.date, "2026-*")',
    "month": 'for December, write like(t.date, "*-12-*")',
    "day": 'for the first of a month, write like(t.date, "*-01")',
    "time": TIME_OF_DAY,
}


def for_syntax(tree: ast.expr) -> str:
    match tree:
        case ast.BinOp(op=ast.Mod()):
            return "for a multiple of 6, write round(x / 6) * 6 == x"
        case ast.BinOp(op=ast.FloorDiv()):
            return "write /, which is exact, and round(x) for a whole number"
        case ast.Slice():
            return 'use startswith or endswith, or take a part with capture(text, "^..")'
        case ast.JoinedStr():
            return 'join texts with +, as in "/home/" + user'
        case ast.Call(func=ast.Name(id="min" | "max" as name), keywords=[ast.keyword("default")]):
            return f"put the default among the items, as in {name}([0] + [x for x in items])"
    return ""


def for_method(name: str, receiver: kinds.Kind) -> str:
    if kinds.CALL in (receiver, receiver.item):
        return "earlier calls have since, by and within; the latest is last.TOOL(name=value)"
    return did_you_mean(name, METHODS) or f"the methods are {', '.join(METHODS)}"
