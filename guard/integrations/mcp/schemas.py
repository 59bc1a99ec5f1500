"""Reads a call's arguments as the server will, by the schema that it lists for the tool.

Servers are lenient: they parse a text sent for a list, take "5" for 5, know a field by an alias
and fill in defaults. So only arguments that need no such help get through.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import unquote

import jsonschema_rs
import re2

from guard.common.lazy import lazy
from guard.common.wording import brief
from guard.constraints.schema_names import subschemas
from guard.integrations.mcp.frames import Json, miscased, object_in

_MAY_BE_PARSED = re.compile(r"\s*(?:[\[{]|null\s*$)")
_MOST_ADDED, _DEEPEST, _MOST_EXPLAINED = 100_000, 64, 50_000
_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties")
_OPTIONS: Json = {"offline": True, "validate_formats": False, "mask": "it"}


class MisfitError(Exception):
    """Why a call can't be passed on. It quotes no value, since any may be redacted."""


class Arguments(NamedTuple):
    decided: Json
    sent: Json
    """The same, less any default that its own schema rejects, which the server then fills in."""
    parsed: Json | None = None
    """With JSON texts parsed. The Python SDK does that for an untyped one, listed as text."""


class Schema:
    def __init__(self, root: Any) -> None:
        """Raises `MisfitError` if it can't be used. Nothing that it refers to is fetched."""
        self.root = root = {} if root is None else root
        if not isinstance(root, dict):
            raise MisfitError("its input schema is not an object")
        try:
            self._validator = jsonschema_rs.validator_for(root, **_OPTIONS)
            self._pointers = dict(_pointers(root, "#"))
            self._targets = self._resolved(list(_schemas(root)))
        except (ValueError, LookupError, RecursionError, jsonschema_rs.ReferencingError) as error:
            problem = str(error).partition("\n")[0][:120]
            raise MisfitError(f"its input schema can't be used: {problem}") from None

    def read(self, given: Json) -> Arguments:
        """Raises `MisfitError`."""
        try:
            return self._read(given)
        except (ValueError, RecursionError, re2.error):
            raise MisfitError("the arguments can't be checked against the tool's schema") from None

    def _read(self, given: Json) -> Arguments:
        fits = self._validator.is_valid
        if not fits(given):
            raise MisfitError(self._complaint(given))
        decided = sent = self._filled(given, [self.root], (), [_MOST_ADDED])
        if decided != given and not fits(decided):
            sent = given | {k: it for k, it in decided.items() if fits(given | {k: it})}
            sent = sent if fits(sent) else given
        parsed = {}
        for name, text in given.items():
            if isinstance(text, str) and _MAY_BE_PARSED.match(text) and name in self._names:
                with suppress(json.JSONDecodeError):
                    parsed[name] = json.loads(text, parse_float=Decimal, parse_constant=str)
                if name in parsed and fits(given | {name: parsed[name]}):
                    problem = "is JSON in a text, which the server may parse; send the value itself"
                    raise MisfitError(f"{_subject([name])} {problem}")
        return Arguments(decided, sent, decided | parsed if parsed else None)

    def _filled(
        self, value: Any, schemas: list[Any], path: tuple[str, ...], room: list[int]
    ) -> Any:
        """With the defaults of every schema that applies. `room` is how many more may be added."""
        if not (schemas and isinstance(value, dict | list)):
            return value
        if len(path) > _DEEPEST or room[0] < 0:
            raise MisfitError("the arguments are too deep or too many, with their defaults")
        here = self._applying(schemas, value)
        if isinstance(value, list):
            return [
                self._filled(item, _for_item(here, at), (*path, str(at)), room)
                if isinstance(item, dict | list)
                else item
                for at, item in enumerate(value)
            ]
        named: dict[str, list[Any]] = {}
        for schema in here:
            for name, inner in object_in(schema, "properties").items():
                named.setdefault(name, []).append(inner)
        filled = dict(value)
        for name in [name for name in named if name not in value]:
            # Inside an object, an explicit null often means "erase this field".
            for default in self._default(named[name], (*path, name)):
                if default is not None or not path:
                    filled[name], room[0] = deepcopy(default), room[0] - 1
        for name, item in filled.items():
            inner = named.get(name) or _for_other_key(here, name)
            is_admitted = inner or any(name in each.get("required", ()) for each in here)
            if name not in named and named and (not is_admitted or miscased([name], named)):
                # A server may ignore it, or take it for one that the policy has a rule about.
                which = "such a key" if path else brief(name)
                known = ", ".join(map(brief, list(named)[:30]))
                raise MisfitError(f"{_subject(path)} may not have {which}; it takes only {known}")
            filled[name] = self._filled(item, inner, (*path, name if name in named else "*"), room)
        return filled

    def _default(self, schemas: list[Any], path: tuple[str, ...]) -> list[Any]:
        """A list of one, or of none. A default overrides those that its schema refers to."""
        found, seen = [], set()
        for schema in (waiting := list(schemas)):
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                if "default" in schema:
                    found.append(schema["default"])
                else:
                    waiting += self._referred(schema)
                    waiting += subschemas(schema, ("allOf", "anyOf", "oneOf"))
        if any(each != found[0] for each in found):
            raise MisfitError(f"{_subject(path)} has several defaults, so it must be given")
        return found[:1]

    def _applying(self, schemas: list[Any], value: Any) -> list[Json]:
        """Servers choose among alternatives in their own ways, so each one that fits counts."""
        found: dict[int, Json] = {}
        for schema in (waiting := list(schemas)):
            if not isinstance(schema, dict) or id(schema) in found:
                continue
            found[id(schema)] = schema
            waiting += [*self._referred(schema), *schema.get("allOf", ())]
            options = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
            waiting += [each for each in options if self._fits(each, value)]
            if "if" in schema:
                waiting.append(schema.get("then" if self._fits(schema["if"], value) else "else"))
            for key in ("dependentSchemas", "dependencies") if isinstance(value, dict) else ():
                waiting += [it for name, it in object_in(schema, key).items() if name in value]
        return list(found.values())

    def _fits(self, schema: Any, value: Any) -> bool:
        if not isinstance(schema, dict):
            return schema is True
        if (part := self._parts.get(self._pointers[id(schema)])) is None:
            raise ValueError
        return part.is_valid(value)

    def _referred(self, schema: Json) -> list[Any]:
        return [self._targets[schema["$ref"]]] if "$ref" in schema else []

    def _resolved(self, schemas: list[Json]) -> dict[str, Any]:
        """What each `$ref` stands for. It has to be a place in this schema."""
        targets = {f"#{each['$anchor']}": each for each in schemas if "$anchor" in each}
        for schema in schemas:
            if "$dynamicRef" in schema or "$recursiveRef" in schema:
                raise ValueError("it has a dynamic reference")
            if (ref := schema.get("$ref")) is None or ref in targets:
                continue
            place = ref.removeprefix(self.root.get("$id", ""))
            if not place.startswith("#/") and place not in ("#", ""):
                raise ValueError(f"{brief(ref)} is not a place within it")
            target = self.root
            for step in unquote(place).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
            targets[ref] = target
            schemas += _schemas(target)
        if targets and any("$id" in each and each is not self.root for each in schemas):
            raise ValueError("it has both a $ref and an inner $id")
        return targets

    def _complaint(self, given: Json) -> str:
        # The library builds every error before it yields one.
        errors = self._validator.iter_errors(given) if len(str(given)) < _MOST_EXPLAINED else ()
        said = []
        for error in list(errors)[:3]:
            known, message = self._names, error.message[:200]
            path = [
                str(e) if isinstance(e, int) or e in known else "*" for e in error.instance_path
            ]
            if error.kind.name in ("anyOf", "oneOfNotValid", "oneOf"):
                message = (
                    f"it fits none of {json.dumps(self._at(error.schema_path), default=float)}"
                )
            elif path and error.kind.name in (*_OTHER_KEYS, "propertyNames"):
                message = "it has a key that is not listed"
            said.append(f"{_subject(path)} doesn't fit the tool's schema: {message[:300]}")
        return "; ".join(said) or "the arguments don't fit the tool's schema"

    def _at(self, path: list[Any]) -> Any:
        found = self.root
        with suppress(LookupError, TypeError):
            for step in path:
                found = found[step]
        return found

    @lazy
    def _parts(self) -> jsonschema_rs.ValidatorMap:
        return jsonschema_rs.validator_map_for(self.root, **_OPTIONS)

    @lazy
    def _names(self) -> set[str]:
        return {name for each in _schemas(self.root) for name in object_in(each, "properties")}


def _subject(path: tuple[str, ...] | list[str]) -> str:
    return f"the argument {brief('.'.join(path))}" if path else "the call"


def _for_item(schemas: list[Json], at: int) -> list[Any]:
    found = []
    for schema in schemas:
        first, rest = schema.get("prefixItems", []), schema.get("items")
        if isinstance(rest, list):  # Before the draft of 2020.
            first, rest = rest, schema.get("additionalItems")
        found.append(first[at] if at < len(first) else rest or schema.get("unevaluatedItems"))
    return list(filter(None, found))


def _for_other_key(schemas: list[Json], name: str) -> list[Any]:
    """The schemas that expressly admit a key which no `properties` has."""
    patterns = (each for it in schemas for each in object_in(it, "patternProperties").items())
    return [inner for pattern, inner in patterns if re2.search(pattern, name)] or [
        each[key] for each in schemas for key in _OTHER_KEYS if each.get(key, False) is not False
    ]


def _schemas(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for inner in subschemas(schema):
            yield from _schemas(inner)


def _pointers(value: Any, pointer: str) -> Iterator[tuple[int, str]]:
    """Each object's identity, with its place."""
    if isinstance(value, dict):
        yield id(value), pointer
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from _pointers(inner, f"{pointer}/{step}")
