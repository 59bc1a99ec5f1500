"""Gives a value's keys the spelling that a JSON Schema has for them, at each depth."""

from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from guard.constraints.text import UnreadableError, excerpt
from worldstate_providers.spelling import plain_text

Schema = dict[str, Any]

_FOR_ITSELF = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_FOR_ITEMS = {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_FOR_OTHER_KEYS = {"additionalProperties", "unevaluatedProperties"}
_DEPENDENT = {"dependencies", "dependentSchemas"}
_NAMING = ("properties", "required", "dependentRequired", *_DEPENDENT)
HOLD_SCHEMAS = _FOR_ITSELF | _FOR_ITEMS | _FOR_OTHER_KEYS | {"contentSchema", "propertyNames"}
HOLD_NAMED_SCHEMAS = _DEPENDENT | {"$defs", "definitions", "patternProperties", "properties"}


def subschemas(schema: Schema, keywords: Container[str] | None = None) -> Iterator[Any]:
    for keyword, value in schema.items():
        if keywords is None or keyword in keywords:
            if keyword in HOLD_SCHEMAS:
                yield from value if isinstance(value, list) else [value]
            elif keyword in HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                yield from value.values()


class SchemaNames:
    """The names that a schema speaks of, in any of its branches."""

    def __init__(self, root: Schema) -> None:
        self._root = root

    def respelt(self, value: Any, schemas: list[Any] | None = None) -> Any:
        """Raises `UnreadableError` if two keys would become one."""
        if not isinstance(value, (dict, list)) or schemas == []:
            return value
        here = self._applying(schemas or [self._root])
        if isinstance(value, list):
            inner = [each for schema in here for each in subschemas(schema, _FOR_ITEMS)]
            return [self.respelt(item, inner) for item in value]
        names = {name: plain_text(name) for schema in here for name in _names(schema)}
        spellings = {plain: name for name, plain in names.items()}
        patterns = [each for schema in here for each in schema.get("patternProperties", ())]
        for_any = _FOR_OTHER_KEYS | {"patternProperties"}
        others = [each for schema in here for each in subschemas(schema, for_any)]
        found = {}
        for key, item in value.items():
            plain = plain_text(key)
            name: str = key if key in names else spellings.get(plain) or key
            if name not in names and _fits(plain, patterns) and not _fits(key, patterns):
                name = plain
            if name in found:
                raise UnreadableError(f"{excerpt(name)} is given in two spellings")
            own = [each["properties"][name] for each in here if name in each.get("properties", ())]
            found[name] = self.respelt(item, own + others)
        return found

    def _applying(self, schemas: list[Any]) -> list[Schema]:
        """With all that they combine or refer to."""
        found: dict[int, Schema] = {}
        pending = list(schemas)
        for schema in pending:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                pending += subschemas(schema, _FOR_ITSELF | _DEPENDENT)
                for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
                    pending += self._targets(schema[keyword]) if keyword in schema else ()
        return list(found.values())

    def _targets(self, reference: str) -> list[Any]:
        """Where a pointer leads. Any other reference is taken to lead anywhere."""
        target: Any = self._root
        start, *steps = unquote(reference).split("/")
        for step in steps:
            target = target.get(step) if isinstance(target, dict) else None
        if start == "#" and target is not None:
            return [target]
        everything = [self._root]
        for schema in everything:
            everything += (each for each in subschemas(schema) if isinstance(each, dict))
        return everything


def _names(schema: Schema) -> Iterator[str]:
    for keyword in _NAMING:
        yield from schema.get(keyword, ())
    # As in `propertyNames: {not: {const: force}}`.
    pending = [schema.get("propertyNames")]
    for each in pending:
        if isinstance(each, dict):
            pending += subschemas(each)
            listed = [each.get("const"), *each.get("enum", ())]
            yield from (name for name in listed if isinstance(name, str))


def _fits(name: str, patterns: list[str]) -> bool:
    return any(_validator(pattern).is_valid(name) for pattern in patterns)


@lru_cache(maxsize=1024)
def _validator(pattern: str) -> Any:
    import jsonschema_rs

    options = jsonschema_rs.RegexOptions()
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)
