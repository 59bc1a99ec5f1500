"""Claims, and the rules that derive more of them."""

import typing
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    ValidationInfo,
)

from worldstate_providers._descriptions import describe_fields
from worldstate_providers.exact import Copier, read_instant

Scalar: typing.TypeAlias = str | bool | int | Decimal

_set = object.__setattr__


def _exact(value: object, info: ValidationInfo) -> Any:
    """A `Copier` given as the context makes all the values of a request share one allowance."""
    return (info.context or Copier()).copy(value)


def _scalars(value: object, info: ValidationInfo) -> tuple[Scalar, ...]:
    if not isinstance(value, (list, tuple)):
        raise ValueError("expected a list")
    copier, items = info.context or Copier(), []
    for item in value:
        if (item := copier.copy(item)) is None or type(item) is list or type(item) is dict:
            raise ValueError("a claim's arguments are strings, numbers or booleans")
        items.append(item)
    return tuple(items)


def _label(value: object) -> object:
    return str(value) if type(value) in (int, Decimal) else value


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Name = Annotated[str, Field(strict=True, min_length=1, max_length=512)]
Label = Annotated[Name, BeforeValidator(_label, json_schema_input_type=str | float)]
Exact = Annotated[Any, PlainValidator(_exact)]
Instant = Annotated[datetime, BeforeValidator(read_instant)]
_Arguments = Annotated[
    tuple[Any, ...], PlainValidator(_scalars, json_schema_input_type=list[str | float | bool])
]


class Strict(BaseModel):
    """Immutable, and refuses unknown keys: a misspelt one would otherwise change the meaning."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, json_schema_extra=describe_fields
    )

    @classmethod
    def unchecked(cls, **fields: Any) -> typing.Self:
        """From every one of its fields, in a tenth of the time that `model_construct` takes."""
        made = object.__new__(cls)
        _set(made, "__dict__", fields)
        _set(made, "__pydantic_fields_set__", set(fields))
        _set(made, "__pydantic_extra__", None)
        _set(made, "__pydantic_private__", None)
        return made


class Literal(Strict):
    """A statement, or its denial."""

    predicate: Name
    arguments: _Arguments = ()
    polarity: typing.Literal["+", "-"] = "+"


class Claim(Literal):
    """A literal that somebody asserts. Only a `verified` one counts."""

    status: Annotated[
        typing.Literal["verified", "observed", "inferred", "hypothesized"],
        BeforeValidator(lower_case),
    ]
    value: Exact = None
    source: Name | None = None
    observed_at: Instant | None = None
    expires_at: Instant | None = None


TextOrLiteral = Annotated[
    Annotated[str, Tag("<text>")] | Annotated[Literal, Tag("<object>")],
    Discriminator(lambda value: "<object>" if isinstance(value, (Mapping, Literal)) else "<text>"),
]


class Rule(Strict):
    """Derives one yes/no claim from others."""

    rule_id: Label | None = None
    """The name shown in proofs."""
    premises: Annotated[tuple[TextOrLiteral, ...], Field(min_length=1, max_length=64)]
    """All must hold. In the string form, a Capitalised name is a variable."""
    conclusion: TextOrLiteral
