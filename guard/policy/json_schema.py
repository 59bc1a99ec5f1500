"""The JSON Schema of a policy file, for editors. Loading checks more than a schema can say."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import BeforeValidatorFunctionSchema

from guard.constraints import constraint_kinds
from guard.policy.spec import PolicySpec


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title would only repeat the key.

    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Adds the other spellings that a validator takes: one item for a list, or another case."""
        described = super().function_before_schema(schema)
        validator = schema["function"]["function"]
        if "items" in described and _result(validator, "x") in (("x",), ["x"]):
            return {"anyOf": [described["items"], described]}
        if words := [described["const"]] if "const" in described else described.get("enum"):
            others = [word.swapcase() for word in words if isinstance(word, str)]
            if others and all(_result(validator, other) in words for other in others):
                return {"anyOf": [described, {"type": "string", "pattern": _any_case(words)}]}
        return described


def _result(validator: Callable[..., object], given: str) -> object:
    try:
        return validator(given)
    except (TypeError, ValueError):
        return None


def _any_case(words: list[str]) -> str:
    """JSON Schema's patterns have no flag for this."""
    spelled = ("".join(f"[{c.upper()}{c.lower()}]" for c in word) for word in words)
    return f"^({'|'.join(spelled)})$"


def policy_schema() -> dict[str, Any]:
    """The schema, with every kind of constraint that is registered."""
    kinds = constraint_kinds()
    models: list[type[BaseModel]] = [PolicySpec, *kinds.values()]
    references, shared = models_json_schema(
        [(model, "validation") for model in models],
        schema_generator=_Generator,
    )
    definitions = shared["$defs"]
    for definition in definitions.values():
        if constraints := definition.get("properties", {}).get("constraints"):
            constraints["properties"] = {
                kind: references[model, "validation"] for kind, model in kinds.items()
            }
            # A host may register more kinds, which this schema has not heard of.
            constraints["additionalProperties"] = {"type": "object"}
    policy = definitions.pop(PolicySpec.__name__)
    return {
        "$schema": _Generator.schema_dialect,
        **policy,
        "title": "Sealguard policy",
        "minProperties": 1,
        "$defs": definitions,
    }
