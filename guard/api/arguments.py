"""A Python call's arguments, as the policy sees them."""

from decimal import Decimal
from functools import lru_cache
from inspect import Signature
from pathlib import PurePath
from typing import Any

import msgspec
from pydantic import BaseModel

# No method's object is one of these: `book(cls="first")` has an argument, and the policy sees it.
_PLAIN_DATA = (str, bytes, int, float, bool, Decimal, list, tuple, set, dict, type(None))
_MOST_SHAPES = 64


class Binder:
    """Names the arguments of one function's calls. Calls of one shape are bound only once."""

    def __init__(self, signature: Signature) -> None:
        self._signature, self._places = signature, lru_cache(_MOST_SHAPES)(self._find_places)
        first = next(iter(signature.parameters.values()), None)
        is_single = first and first.kind not in (first.VAR_POSITIONAL, first.VAR_KEYWORD)
        self._object = first if first and is_single and first.name in ("self", "cls") else None
        self._defaults = {
            name: parameter.default
            for name, parameter in signature.parameters.items()
            if parameter.default is not parameter.empty
        }

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """With defaults, and without a method's object. Raises `TypeError` as the call would."""
        hidden = None
        if first := self._object:
            value = args[0] if args else kwargs.get(first.name, first.default)
            hidden = None if type(value) in _PLAIN_DATA else first.name
        values = (*args, *kwargs.values(), *self._defaults.values())
        places = self._places(len(args), (*kwargs,), hidden)
        return {name: as_data(values[place]) for name, place in places.items()}

    def _find_places(
        self, count: int, keywords: tuple[str, ...], hidden: str | None
    ) -> dict[str, int | slice]:
        """Where each argument stands among the positional values, keywords and defaults."""
        by_keyword = {name: at for at, name in enumerate(keywords, count)}
        found = {name: at for at, name in enumerate(self._defaults, count + len(keywords))}
        bound = self._signature.bind(*range(count), **by_keyword).arguments
        places: dict[str, int | slice] = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                # A keyword may repeat the name of a positional-only parameter, and would hide it.
                if repeated := places.keys() & bound.get(name, ()):
                    raise TypeError(f"the argument {min(repeated)!r} is given twice")
                places |= bound.get(name, {})
            elif parameter.kind is parameter.VAR_POSITIONAL:
                places[name] = slice(count - len(bound.get(name, ())), count)
            elif name != hidden:
                places[name] = bound[name] if name in bound else found[name]
        return places


def as_data(value: Any) -> Any:
    """Dataclasses, models, dates and the like as JSON data. The gate refuses what is left over."""
    try:
        return msgspec.to_builtins(value, builtin_types=(Decimal, bytes), enc_hook=_other_as_data)
    except (TypeError, ValueError, RecursionError):
        return value


def _other_as_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        from pydantic import RootModel  # Importing it builds a model.

        # Not `model_dump`, which leaves out fields that the function will still see.
        return value.root if isinstance(value, RootModel) else dict(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError
