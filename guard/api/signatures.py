"""Holds a policy to the signature of a tool that is being wrapped, as `validate --tools` would."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from guard.common.errors import PolicyError, RefusedError
from guard.engine.request import DEFAULT_AGENT
from guard.runtime.runtime import Runtime

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def require_fit(runtime: Runtime, session: str, tool: str, schema: Any) -> None:
    """Raises `PolicyError` if the policy names an argument that the tool doesn't have."""
    from guard.policy.tools import check_tool  # It imports every kind of constraint.

    problems = []
    # In a session that has ended, no call runs.
    with suppress(RefusedError):
        agent_id = runtime.store.run(lambda it: runtime.sessions(it).use(session).agent_id)
        problems = check_tool(runtime.policy, agent_id or DEFAULT_AGENT, tool, schema)
    if problems:
        raise PolicyError(problems)


def signature_schema(signature: inspect.Signature) -> dict[str, Any]:
    types, is_open = dict[str, Any](), False
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            is_open = True
        else:
            types[name] = (
                list if parameter.kind is parameter.VAR_POSITIONAL else parameter.annotation
            )
    return _schema(types, is_open)


def model_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Not the model's own JSON Schema: that has aliases, where the gate sees the fields' names."""
    types = {name: field.annotation for name, field in model.model_fields.items()}
    return _schema(types, model.model_config.get("extra") == "allow")


def _schema(types: Mapping[str, Any], is_open: bool) -> dict[str, Any]:
    """Only scalars are described. An object may be of a subclass, with more fields."""
    properties: dict[str, Any] = {name: {} for name in types}
    for name, annotation in types.items():
        for kind, word in _JSON_TYPES.items():
            if annotation is kind or (isinstance(annotation, str) and annotation == kind.__name__):
                properties[name] = {"type": word}
    return {"properties": properties, "additionalProperties": is_open}
