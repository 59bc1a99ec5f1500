"""Pydantic's errors, reworded in the vocabulary of whoever wrote the data."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ValidationError

from guard.common.errors import did_you_mean

_BRANCH = re.compile(r"<\w+>")
_EXPECTED = {
    "string_type": "text",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}


class Complaint(NamedTuple):
    path: tuple[str | int, ...]
    message: str
    hint: str
    kind: str
    cause: BaseException | None

    def __str__(self) -> str:
        about_a_key = self.kind in ("extra_forbidden", "missing")
        steps = self.path[:-1] if about_a_key else self.path
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in steps)
        hint = f" ({self.hint})" if self.hint else ""
        return f"{where.lstrip('.')}{': ' if where else ''}{self.message}{hint}"


def complaints(error: ValidationError, model: type[BaseModel]) -> Iterator[Complaint]:
    """Messages quote keys and fixed words, but no other value: it might be a secret."""
    for found in error.errors(include_url=False):
        # Steps in angle brackets name a branch of a union, not a place in the data.
        path = tuple(step for step in found["loc"][:-1] if not _BRANCH.fullmatch(str(step)))
        if found["loc"] and (
            found["type"] == "extra_forbidden" or not _BRANCH.fullmatch(str(found["loc"][-1]))
        ):
            path += found["loc"][-1:]
        kind, context, given = found["type"], found.get("ctx", {}), found["input"]
        message, hint = found["msg"][:1].lower() + found["msg"][1:], ""
        if kind == "extra_forbidden":
            keys = _model_at(model, found["loc"][:-1]).model_fields
            message = f"unknown key {str(path[-1])[:60]!r}"
            hint = did_you_mean(str(path[-1]), keys) or f"the keys here are {', '.join(keys)}"
        elif kind == "missing":
            message = f"the key {path[-1]!r} is missing"
        elif kind == "literal_error":
            quoted = repr(given[:40]) if isinstance(given, str) else _kind_of(given)
            message = f"expected {context['expected']}, not {quoted}"
            hint = did_you_mean(str(given), context["expected"].split("'")[1::2])
        elif kind in _EXPECTED:
            message = f"expected {_EXPECTED[kind]}, not {_kind_of(given)}"
        elif kind == "value_error":
            message = str(context["error"])
        yield Complaint(path, message, hint, kind, context.get("error"))


def _kind_of(value: object) -> str:
    kinds = {bool: "a boolean", str: "text", list: "a list", dict: "a mapping", type(None): "null"}
    is_number = type(value).__name__ in ("int", "float", "Decimal")
    return "a number" if is_number else kinds.get(type(value), f"a {type(value).__name__}")


def _model_at(model: type[BaseModel], path: tuple[str | int, ...]) -> type[BaseModel]:
    annotation: Any = model
    for step in path:
        if _BRANCH.fullmatch(str(step)):
            annotation = next(_tagged(annotation, step), annotation)
        elif step in model.model_fields and not _is_keyed(annotation):
            annotation = model.model_fields[str(step)].annotation
        elif _is_keyed(annotation):
            annotation = get_args(annotation)[1]
        model = next(_models_in(annotation), model)
    return model


def _is_keyed(annotation: Any) -> bool:
    """Whether the next step is a name of the writer's choosing."""
    return get_origin(annotation) is dict


def _tagged(annotation: Any, tag: object) -> Iterator[Any]:
    if any(getattr(each, "tag", None) == tag for each in getattr(annotation, "__metadata__", ())):
        yield annotation
    for argument in get_args(annotation):
        yield from _tagged(argument, tag)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
