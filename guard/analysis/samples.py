"""Texts and arguments that are worth trying against globs, patterns and constraints."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import islice, product
from typing import Any

import re2

from guard.analysis.flags import ConstraintTest, Flag, GlobTest
from guard.analysis.moves import as_data
from guard.analysis.names import representatives
from guard.analysis.patterns import texts_matching
from guard.common.errors import LimitError
from guard.conditions.context import LEFT_OPEN
from guard.conditions.values import calculate, text
from guard.globs import strings_in
from guard.globs.syntax import alternatives
from worldstate_providers.exact import dumps

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_MOST = 200
_WILDCARD = re.compile(r"\*+|\?|\[(?:!|(\w))[^]]*\]")
_NUDGES = ("0.4", "-0.4", "0.004", "-0.004")
_STATEMENTS = {
    "INSERT": "INSERT INTO {} VALUES (1)",
    "UPDATE": "UPDATE {} SET a = 1 WHERE id = 1",
    "DELETE": "DELETE FROM {} WHERE id = 1",
    "DROP": "DROP TABLE {}",
    "DESCRIBE": "DESCRIBE {}",
}
_BY_TYPE = {"string": "x", "number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}


def texts_for_globs(globs: Iterable[str]) -> list[str]:
    return _texts_for_globs(tuple(globs))


@lru_cache(maxsize=256)
def _texts_for_globs(written: tuple[str, ...]) -> list[str]:
    globs = [each for glob in written for each in alternatives(glob)]
    texts = [
        re.sub(_WILDCARD, _filler, glob.replace("**", deep))
        for deep in ("x", "x/x")
        for glob in globs
    ]
    with suppress(LimitError):
        texts += representatives(globs, "other") if len(globs) <= 12 else ["other"]
    return list(dict.fromkeys(texts))[:_MOST]


def _filler(wildcard: re.Match[str]) -> str:
    return wildcard[1] or "x"


def nested(path: str, value: Any) -> Any:
    """A result that has the value at a JSONPath, whose filters may test for equality."""
    steps = re.findall(r"\.([\w-]+)|\[['\"](.*?)['\"][^]]*\]|(\[.*?\]|\.\*)", path)
    for name, quoted, many in reversed(steps):
        fields = dict(re.findall(r"@\.(\w+) *== *['\"](.*?)['\"]", many))
        value = value | fields if isinstance(value, dict) else value
        value = [value] if many else {name or quoted: value}
    return value


def _words(items: list[Any]) -> list[str]:
    return [f"other-{at}" if e is LEFT_OPEN else text(e) for at, e in enumerate(items)]


def _linked(word: str) -> str:
    return word if "." in word else f"https://{word}.example"


def _capturing(value: Any, pattern: str) -> list[str]:
    """The pattern's texts, with the value in place of each run that its group might take."""
    found = map(re2.compile(pattern).search, texts_matching(pattern)[:5])
    spans = ((e.string, e.span(1 if e.re.groups else 0)) for e in found if e)
    return [whole[:start] + str(value) + whole[end:] for whole, (start, end) in spans] or [value]


SOURCES: dict[str, Callable[..., list[Any]]] = {
    "lower": lambda value: [value, text(value).upper()],
    "upper": lambda value: [value, text(value).lower()],
    "strip": lambda value: [value, f" {text(value)}"],
    "domain": lambda value: [f"someone@{text(value)}", f"https://{text(value)}/"],
    "links": lambda items: [" ".join(map(_linked, _words(items))) or "text"],
    "split": lambda items, between=" ": [text(between).join(_words(items))],
    "keys": lambda items: [dict.fromkeys(_words(items), 1)],
    "values": lambda items: [{f"key{at}": each for at, each in enumerate(items)}],
    "json": lambda value: [dumps(as_data(value))],
    "capture": _capturing,
    "round": lambda value, *_: [value, *(calculate("+", value, Decimal(e)) for e in _NUDGES)],
}
"""By a function's name, first arguments that give a value, from that and the other arguments."""


def changes_for(
    test: Flag, others: list[Flag], arguments: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Arguments to set. What the call's `others` name is tried too, to find where they part."""
    globs = [glob for each in others if isinstance(each, GlobTest) for glob in each.matcher.globs]
    if isinstance(test, GlobTest):
        held = [name for name, value in arguments.items() if any(strings_in(value))]
        names = [test.entry.argument] if test.entry.argument else held or ["text"]
        for each in dict.fromkeys(texts_for_globs(test.matcher.globs) + texts_for_globs(globs)):
            yield from ({name: each} for name in names)
            yield dict.fromkeys(names, each)
        yield {"other": "other"}
        return
    kind, constraint = test.kind, test.constraint
    alike = [e.settings for e in others if isinstance(e, ConstraintTest) and e.kind == kind]
    named = test.settings.get("argument") or getattr(constraint, "conventional_names", ())[:1]
    names = [named] if isinstance(named, str) else list(named)
    if kind == "schema":
        values: list[Any] = [each for schema in alike for each in _instances(schema)]
        values.append({})
        for value in values:
            yield dict.fromkeys(names, value) if names or not isinstance(value, dict) else value
    elif kind == "http":
        for method, url in islice(product(_all(alike, "methods", "GET"), _urls(alike)), _MOST):
            yield {**dict.fromkeys(names, url), "method": method}
    else:
        texts = (*islice(_texts(kind, alike), _MOST), *texts_for_globs(globs))
        yield from (dict.fromkeys(names, each) for each in texts)


def _all(settings: list[Any], key: str, *more: Any) -> list[Any]:
    found = [each[key] for each in settings if each.get(key) is not None]
    flat = [item for each in found for item in (each if isinstance(each, list) else [each])]
    return list(dict.fromkeys([*flat, *more]))


def _urls(settings: list[Any]) -> Iterator[str]:
    hosts = [host.replace("*", "x") for host in _all(settings, "hosts", "other.example")]
    ports = ["", *(f":{port}" for port in _all(settings, "ports"))]
    schemes, paths = sorted(_all(settings, "schemes"))[::-1], _all(settings, "path_prefixes", "/")
    for scheme, port, path, host in product(schemes, ports, paths, hosts):
        yield f"{scheme}://{host}{port}{path}"


def _texts(kind: str, settings: list[Any]) -> Iterator[str]:
    if kind == "sql":
        tables = [table.replace("*", "x") for table in _all(settings, "tables", "other")]
        limits = [*(f" LIMIT {rows}" for rows in _all(settings, "max_rows")), ""]
        verbs = _all(settings, "verbs", "SELECT", "DELETE")
        for limit, verb, table in product(limits, verbs, tables):
            yield _STATEMENTS.get(verb, "SELECT a FROM {}" + limit).format(table)
    elif kind == "path":
        names = ["x", *texts_for_globs(_all(settings, "deny"))]
        for name, root in product(names, _all(settings, "roots", "/other")):
            yield name if name.startswith("/") else f"{root.rstrip('/')}/{name}"
    elif kind == "shell":
        flags = ["", *_all(settings, "deny_flags")]
        for flag, command in product(flags, _all(settings, "commands", "other")):
            yield f"{command} {flag}".strip()


def _instances(schema: Any) -> list[Any]:
    """Values at the edges of what a JSON Schema admits. The plainest is first."""
    if not isinstance(schema, dict):
        return [None]
    if isinstance(properties := schema.get("properties"), dict):
        each = {name: _instances(part) for name, part in properties.items()}
        plain = {name: found[0] for name, found in each.items()}
        return [plain, *({**plain, name: v} for name, found in each.items() for v in found[1:])]
    edges = [schema[key] for key in ("const", "minimum", "maximum") if key in schema]
    edges += ["x" * min(schema[key], 10_000) for key in ("minLength", "maxLength") if key in schema]
    return [*schema.get("enum", ()), *edges, _BY_TYPE.get(str(schema.get("type")), "x")]
