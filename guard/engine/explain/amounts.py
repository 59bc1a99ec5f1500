"""Which arguments are amounts, and the smaller ones at which some measurement changes."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any

from guard.conditions import nodes
from guard.conditions.values import number_in
from worldstate_providers.exact import plain_digits, reload

MOST_CHANGES = 6
_MOST_ARGUMENTS = 3
# A bound may have this many more decimals than the amount. Two more tell it from a repeating one.
_EXTRA_DECIMALS, _CHECK_DECIMALS = 4, 2
_ARITHMETIC = ("+", "-", "*", "/", "min", "max", "abs", "round")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
_IDENTIFIER = re.compile(
    r"(id|uid|uuid|number|no|nr|num|code|key|ref|reference|index|version)s?|.*[号码]"
)
_QUANTITY = re.compile(
    r"n|num|amt|qty|pct|(amount|quantity|count|total|sum|price|cost|fee|value|size|length|width"
    r"|height|depth|weight|volume|distance|duration|timeout|ttl|limit|max|rate|percent|percentage"
    r"|discount|tip|credit|refund|payment|budget|salary|bonus|bid|dose|dosage|speed|temperature"
    r"|memory|cpu|usd|eur|gbp|cny|jpy|[kmgt]b|[km]g|km|ml|people|[a-z]{2,}[^asui](?=s))s?"
    r"|.*[额量价数费]"
)


def amounts(
    roots: Sequence[nodes.Node], arguments: Mapping[str, Any]
) -> list[tuple[str, int | Decimal]]:
    """The arguments of which less is still the same request, only smaller.

    Being compared by size doesn't show that: `args.account < 9000` picks out some accounts.
    """
    uses: dict[str, set[str]] = {}
    for root in roots:
        if (own := root.compiled.get("uses")) is None:
            own = root.compiled["uses"] = list(_uses(root))
        for name, use in own:
            uses.setdefault(name, set()).add(use)
    found = []
    for name in sorted(uses.keys() & arguments.keys()):
        amount = number_in(arguments[name])
        if (
            isinstance(amount, (int, Decimal))
            and amount > 0
            and _is_amount(name, uses[name], amount)
        ):
            found.append((name, amount))
    return found[:_MOST_ARGUMENTS]


def _is_amount(name: str, uses: set[str], value: int | Decimal) -> bool:
    if "spent" in uses:
        return True
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if uses == {"key"} or _IDENTIFIER.fullmatch(words[-1]):
        return False
    # The last word says what a name is: `refund_account` is no refund.
    if _QUANTITY.fullmatch(words[-1]) or words[0] in ("amount", "num", "max", "total"):
        return True
    return "key" not in uses and ("calculated" in uses or value != int(value))


def _uses(root: nodes.Node) -> Iterator[tuple[str, str]]:
    """Each argument that is `spent`, `compared` by size, `calculated` with, or used as a `key`."""
    stack: list[tuple[nodes.Node, str]] = []
    for node in nodes.descendants(root):
        match node:
            case nodes.Spend():
                use = "key" if node.distinct else "spent"
                stack += [(e, use) for e in node.amounts] + [(e, "key") for e in node.per]
            case nodes.Operation(operator) if operator[0] in "<>":
                stack += [(each, "compared") for each in node.children()]
            case nodes.History(keys=keys) | nodes.Claim(arguments=keys):
                stack += [(each, "key") for each in keys]
    seen = set()
    while stack:
        if (top := stack.pop()) in seen:
            continue
        seen.add(top)
        node, use = top
        match node:
            case nodes.Access(nodes.CallPart("args"), nodes.Constant(name)) | nodes.Method(
                "get", (nodes.CallPart("args"), nodes.Constant(name), *_)
            ):
                yield name, use
            case nodes.Operation(symbol) | nodes.Function(symbol) if symbol in _ARITHMETIC:
                use = "calculated" if use == "compared" and symbol in "+*/" else use
                stack += [(each, use) for each in node.children()]
            case nodes.Choice(_, then, otherwise):
                stack += [(then, use), (otherwise, use)]
            case nodes.Defined() | nodes.Minus() | nodes.Junction():
                stack += [(each, use) for each in node.children()]


def changes_of(shape: Callable[[int], Hashable], points: Sequence[int]) -> Iterator[int]:
    """In order, the numbers among the points' spans whose successor has another shape."""
    spans = list(pairwise(points))[::-1]
    while spans:
        low, high = spans.pop()
        if shape(low) == shape(high):
            continue
        if high - low == 1:
            yield low
        else:
            middle = (low + high) // 2
            spans += [(middle, high), (low, middle)]


def bounds(
    shape: Callable[[int | Decimal], Hashable], amount: int | Decimal
) -> list[int | Decimal]:
    """The largest positive amount of each shape below the amount's own, largest first."""
    decimals = max(0, -int(Decimal(amount).as_tuple().exponent))
    fine = 10 ** (_EXTRA_DECIMALS + _CHECK_DECIMALS)

    def value(units: int) -> Any:
        exponent = decimals + _EXTRA_DECIMALS + _CHECK_DECIMALS
        return reload(plain_digits(Decimal(f"{units}e-{exponent}")))

    found = []
    top = int(Fraction(amount) * 10**decimals)
    downwards = changes_of(lambda less: shape(value((top - less) * fine)), [0, top])
    for less in islice(downwards, MOST_CHANGES):
        low = (top - less - 1) * fine
        within = changes_of(lambda units: shape(value(units)), [low, low + fine])
        exact = [each for each in islice(within, MOST_CHANGES) if each % 10**_CHECK_DECIMALS == 0]
        found += [value(units) for units in (*reversed(exact), low) if units]
    largest = {shape(amount): amount}
    for each in found:
        largest.setdefault(shape(each), each)
    return list(largest.values())[1:]
