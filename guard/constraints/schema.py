"""The `schema` constraint: a JSON Schema for a call's arguments."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict, Field, model_validator

from guard.common.lazy import lazy
from guard.constraints.base import Constraint, Violation
from guard.constraints.schema_names import HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS, SchemaNames, subschemas
from guard.constraints.text import Text, UnreadableError, excerpt, names_like
from worldstate_providers.exact import Copier

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_EXPLAINED_VALUES = 5000

# fmt: off
_KEYWORDS = HOLD_SCHEMAS | HOLD_NAMED_SCHEMAS | {
    "$anchor", "$comment", "$dynamicAnchor", "$dynamicRef", "$id", "$recursiveAnchor",
    "$recursiveRef", "$ref", "$schema", "$vocabulary", "const", "contentEncoding",
    "contentMediaType", "default", "dependentRequired", "deprecated", "description", "enum",
    "example", "examples", "exclusiveMaximum", "exclusiveMinimum", "format", "id", "maxContains",
    "maximum", "maxItems", "maxLength", "maxProperties", "minContains", "minimum", "minItems",
    "minLength", "minProperties", "multipleOf", "pattern", "readOnly", "required", "title", "type",
    "uniqueItems", "writeOnly", "discriminator", "nullable",
}
# fmt: on


class SchemaConstraint(Constraint):
    """A JSON Schema that the arguments, as one object, must satisfy."""

    model_config = ConfigDict(extra="allow")

    argument: Text | None = Field(
        None, description="Check this one argument's value in place of all the arguments."
    )

    @model_validator(mode="after")
    def _compile_at_load(self) -> Self:
        _ = self._validator
        return self

    @lazy
    def _validator(self) -> "Validator":
        import jsonschema_rs

        schema = Copier().copy(self.model_extra)
        _refuse_unknown_keywords(schema)
        try:
            return jsonschema_rs.validator_for(
                schema,
                offline=True,
                pattern_options=jsonschema_rs.RegexOptions(),
                validate_formats=True,
                ignore_unknown_formats=False,
            )
        except jsonschema_rs.ValidationError as error:
            place = "/".join(map(str, error.instance_path))
            raise ValueError(
                f"not a usable JSON Schema{place and ' at ' + place}: {error.message[:200]}"
            ) from None
        except jsonschema_rs.ReferencingError as error:
            raise ValueError(f"not a usable JSON Schema: {error}") from None

    @property
    def replayable(self) -> bool:
        return True

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        return names_like(arguments, self.argument) if self.argument else list(arguments)

    def violations(self, arguments: Mapping[str, Any]) -> list[Violation]:
        if self.argument is not None and self.argument not in arguments:
            return [Violation("argument", f"The argument {excerpt(self.argument)} is missing.")]
        named = [arguments[name] for name in self.reads(arguments)] if self.argument else None
        for value in named or [dict(arguments)]:
            try:
                # A tool may take `Force` for `force`, or may not.
                if found := self._check(value) or self._check(self._names.respelt(value)):
                    return found
            except UnreadableError as error:
                return [Violation("argument", f"The arguments can't be checked: {error}.")]
        return []

    @lazy
    def _names(self) -> SchemaNames:
        return SchemaNames(self.model_extra or {})

    def _check(self, value: Any) -> list[Violation]:
        if self._validator.is_valid(value):
            return []
        # The library builds every error before it yields one, at over a kilobyte each.
        if _count_values(value) > MAX_EXPLAINED_VALUES:
            message = "The arguments don't fit the schema, and hold too many values to say where."
            return [Violation("syntax", message)]
        first: dict[str, ValidationError] = {}
        for error in self._validator.iter_errors(value):
            first.setdefault(error.kind.name, error)
        found = [self._describe(keyword, first[keyword]) for keyword in sorted(first)]
        return found or [Violation("syntax", "The arguments don't fit the schema.")]

    def _describe(self, keyword: str, error: "ValidationError") -> Violation:
        steps = [*filter(None, [self.argument]), *map(str, error.instance_path)]
        subject = f"The argument {excerpt('.'.join(steps))}" if steps else "The call"
        message = error.message
        if len(message) > 160:
            message = f"{message[:60]}…{message[-100:]}"
        printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
        return Violation(keyword, f"{subject} doesn't fit the schema: {printable}.")


def _count_values(value: object) -> int:
    if not isinstance(value, (dict, list)):
        return 1
    return 1 + sum(map(_count_values, value.values() if isinstance(value, dict) else value))


def _refuse_unknown_keywords(schema: object) -> None:
    """JSON Schema ignores a misspelt keyword, and in a policy that would lift a limit."""
    if not isinstance(schema, dict):
        return
    for keyword in schema:
        if keyword not in _KEYWORDS and not keyword.startswith("x-"):
            near = difflib.get_close_matches(keyword, sorted(_KEYWORDS), n=1)
            hint = f"did you mean {near[0]!r}?" if near else "start a key of your own with x-"
            raise ValueError(f"{excerpt(keyword)} is not a JSON Schema keyword; {hint}")
    for subschema in subschemas(schema):
        _refuse_unknown_keywords(subschema)
