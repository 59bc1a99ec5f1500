"""The keys of a budget."""

import typing
from datetime import timedelta
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
)

from guard.conditions.values import number_in
from guard.policy.spec.values import (
    Expression,
    OneOrMany,
    read_amount,
    read_duration,
)
from worldstate_providers.claims import (
    Name,
    Strict,
    lower_case,
)


def _window(value: object) -> timedelta | str:
    if (word := lower_case(value)) in ("day", "week", "month", "quarter", "year"):
        return str(word)
    try:
        if window := read_duration(value):
            return window
    except ValueError:
        pass
    raise ValueError("expected a duration such as 24h, or day, week, month, quarter or year")


def _limit(value: object) -> object:
    is_expression = isinstance(value, str) and number_in(value.strip()) is None
    return value if is_expression else read_amount(value)


def _distinct(value: object) -> bool | str:
    if not isinstance(value, (bool, str)):
        raise ValueError("expected an expression such as args.payee, or true")
    return value


class BudgetSpec(Strict):
    limit: Annotated[Any, BeforeValidator(_limit, json_schema_input_type=float | str)]
    """The most that a pot may hold: a number, or an expression such as tier(user).limit."""
    distinct: Annotated[Any, BeforeValidator(_distinct, json_schema_input_type=bool | str)] = False
    """Count the different values of this expression. With true, each `spend` gives its own."""
    per: Annotated[tuple[Expression, ...], OneOrMany] = ()
    """Expressions that pick the pot. With none, there is one pot for everybody."""
    window: Annotated[Any, BeforeValidator(_window, json_schema_input_type=str)] = None
    """A rolling duration such as 24h, or day, week, month, quarter or year. Default: for ever."""
    timezone: Name | None = None
    """The calendar's time zone, such as Europe/Berlin. By default, UTC."""
    over: Annotated[typing.Literal["deny", "ask"], BeforeValidator(lower_case)] = "deny"
    """Whether a call that doesn't fit is denied, or may be approved."""
    was: Name | None = None
    """The budget's earlier name, whose spends carry over."""
    was_per: Annotated[tuple[Expression, ...], OneOrMany] = ()
    """The earlier `per`, in the order of today's, if it gave the same values. Spends carry over."""
    fresh: Name | None = None
    """Any label, such as v2, to say that the budget starts empty. Each new label empties it."""
