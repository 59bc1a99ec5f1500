"""Puts the docstrings of a model's fields into its JSON Schema.

Pydantic's `use_attribute_docstrings` would read and parse the source at every import.
"""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic import BaseModel


def describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    docstrings: dict[str, str] = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        docstrings |= _docstrings(each)
    for name, field in schema.get("properties", {}).items():
        if text := docstrings.get(name):
            field.setdefault("description", text)


def _docstrings(model: type) -> dict[str, str]:
    """A field that is declared again loses the docstring that it inherited."""
    try:
        (definition,) = ast.parse(dedent(inspect.getsource(model))).body
    except OSError:  # A model that was made at run time has no source.
        return {}
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statement, following in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign):
            text = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
            found[ast.unparse(statement.target)] = inspect.cleandoc(text)
    return found
