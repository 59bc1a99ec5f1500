"""Finds the headers and fields with which a request may replace its own host, method or path."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote_plus

from worldstate_providers.spelling import plain_letters

Key = Literal["hosts", "methods", "path_prefixes"]

# By their letters alone: CGI and its heirs take `X_Forwarded_Host` for `X-Forwarded-Host`.
_HEADERS: dict[str, Key] = {
    **dict.fromkeys(("host", "authority", "xhost", "xforwardedhost", "xforwardedserver"), "hosts"),
    **dict.fromkeys(("xoriginalhost", "xhttphostoverride", "xhostoverride", "forwarded"), "hosts"),
    **dict.fromkeys(("xhttpmethodoverride", "xhttpmethod", "xmethodoverride"), "methods"),
    **dict.fromkeys(("method", "xforwardedmethod", "xoriginalmethod"), "methods"),
    **dict.fromkeys(
        ("xoriginalurl", "xrewriteurl", "xoverrideurl", "xoriginaluri"), "path_prefixes"
    ),
    **dict.fromkeys(
        ("path", "xforwardeduri", "xforwardedpath", "xforwardedprefix"), "path_prefixes"
    ),
}
_METHOD_FIELD = re.compile(
    r"[_. ]method|\$?httpmethod|_method_override|x.(http.)?method(.override)?", re.I
)
_IN_A_FORM = re.compile(r"(?:^|[?&;])([^=&;?#]{1,120})=([^&;#]*)")
_IN_A_PART = re.compile(
    r"""name=["']?_method["']?\r?\n(?:[^\r\n]+\r?\n){0,8}\r?\n([^\r\n]*)""", re.I
)
_HEADER_LINE = re.compile(r"""\s*(?:-H\s*)?["']?(:?[^:]+):(.*?)["']?""", re.S)
_FORWARDED_HOST = re.compile(r"""host\s*=\s*"?([^;,"]*)""", re.I)
_LINE_BREAK = re.compile(r"[\r\n]+")
_BODIES = re.compile("body|data|form|json|param|query|payload|field|content")


class Override(NamedTuple):
    key: Key
    """The key of the constraint that it counts against."""
    value: str


def may_override(name: str, value: Any) -> bool:
    """Whether an argument is of a kind that `overrides` looks into."""
    letters = _letters(name)
    is_named = "header" in letters or _BODIES.search(letters) or _METHOD_FIELD.fullmatch(name)
    return bool(is_named) or letters in _HEADERS or isinstance(value, (dict, list))


def overrides(fields: Mapping[str, Any]) -> Iterator[Override]:
    for name, value in fields.items():
        letters = _letters(name)
        if _METHOD_FIELD.fullmatch(name):
            yield from _header("method", value)
        elif letters in ("host", "hostheader") or (letters in _HEADERS and letters[0] == "x"):
            yield from _header(letters.removesuffix("header"), value)
        elif "header" in letters:
            yield from _in_headers(value)
        elif _BODIES.search(letters):
            yield from _in_body(value)
        else:
            # Such as `options: {headers: ...}`.
            for item in value if isinstance(value, list) else [value]:
                yield from overrides(item) if isinstance(item, dict) else ()


def overrides_in_query(query: str) -> Iterator[Override]:
    for name, value in _IN_A_FORM.findall(query):
        if _METHOD_FIELD.fullmatch(unquote_plus(name)):
            yield Override("methods", unquote_plus(value))


def _in_headers(headers: Any) -> Iterator[Override]:
    for name, value in _pairs(headers := _decoded(headers)):
        yield from _header(name, value)
        # A line break in a name or a value starts another header.
        for text in (name, *_texts(value)):
            yield from _in_lines(text) if _LINE_BREAK.search(text) else ()
    for item in headers if isinstance(headers, list) else [headers]:
        yield from _in_lines(item) if isinstance(item, str) else ()


def _in_lines(text: str) -> Iterator[Override]:
    for line in _LINE_BREAK.split(text):
        if found := _HEADER_LINE.fullmatch(line.strip()):
            yield from _header(found[1], found[2])


def _in_body(body: Any) -> Iterator[Override]:
    """Only a field at the top counts: what is nested is the request's own data."""
    for name, value in _pairs(_decoded(body)):
        if _METHOD_FIELD.fullmatch(name):
            yield from _header("method", value)
        elif name.lower() == "headers":
            yield from _in_headers(value)
    if isinstance(body, str):
        yield from overrides_in_query(body)
        yield from (Override("methods", method) for method in _IN_A_PART.findall(body))


def _pairs(value: Any) -> Iterator[tuple[str, Any]]:
    """From an object, or a list of objects, of `{name, value}`, of pairs, or of both in turn."""
    if isinstance(value, dict):
        yield from value.items()
        fields = {name.lower(): item for name, item in value.items()}
        for label in ("name", "key", "header"):
            if isinstance(fields.get(label), str):
                yield fields[label], fields.get("value", fields.get("values"))
    elif isinstance(value, list):
        names = zip(value[::2], value[1::2], strict=False)
        yield from ((name, item) for name, item in names if isinstance(name, str))
        for item in value:
            yield from _pairs(item)


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, object_pairs_hook=_keeping_repeats)
    return value


def _keeping_repeats(pairs: list[tuple[str, Any]]) -> Any:
    return fields if len(fields := dict(pairs)) == len(pairs) else list(map(list, pairs))


def _header(name: str, value: Any) -> Iterator[Override]:
    letters = _letters(name)
    if (key := _HEADERS.get(letters)) is None:
        return
    for text in _texts(value):
        if letters == "forwarded":
            found = _FORWARDED_HOST.findall(text)
        else:
            found = [text] if key == "path_prefixes" else text.split(",")
        yield from (Override(key, each.strip()) for each in found)
        if key == "path_prefixes" and (url := re.match(r"\s*(?:\w+:)?//([^/?#]*)", text)):
            yield Override("hosts", url[1])


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [] if value is None else [str(value)]


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", plain_letters(name))
