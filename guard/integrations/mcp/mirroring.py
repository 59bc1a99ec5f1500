"""The modern protocol repeats parts of a request in HTTP headers. Only the body is believed."""

import base64
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from guard.integrations.mcp.frames import (
    HEADER_MISMATCH,
    VERSION_KEY,
    Frame,
    Json,
    ProtocolError,
    object_in,
)
from worldstate_providers.exact import plain_digits

PARAM_PREFIX = "mcp-param-"
_NAMED_BY = {
    **{"tools/call": "name", "prompts/get": "name", "resources/read": "uri"},
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_WHOLE_NUMBER = re.compile(r"-?[0-9]+(\.0+)?")


def routing_headers(frame: Frame) -> dict[str, str]:
    """What a modern message's headers must say, unwrapped."""
    said = {
        "mcp-protocol-version": frame.meta.get(VERSION_KEY),
        "mcp-method": frame.method,
        "mcp-name": frame.params.get(_NAMED_BY.get(frame.method or "", "")),
    }
    return {name: value for name, value in said.items() if isinstance(value, str)}


def mirrored_arguments(call: Frame, schema: Json) -> dict[str, str]:
    """The `Mcp-Param-*` headers for a call, unwrapped. Raises if those it came with differ."""
    arguments, given = object_in(call.params, "arguments"), call.mirrored
    marked = dict(_marked(schema, arguments))
    for name, value in marked.items() if given is not None else ():
        if not _agrees((given or {}).get(name), value):
            raise mismatch(name)
    return {name: said for name, value in marked.items() if (said := _text(value)) is not None}


def mismatch(name: str) -> ProtocolError:
    return ProtocolError(HEADER_MISMATCH, f"the header {name[:60]} does not match the body")


def wrapped(headers: Mapping[str, str]) -> dict[str, str]:
    def wrap(text: str) -> str:
        is_plain = text.isascii() and text.isprintable() and text == text.strip()
        if is_plain and not _WRAPPED.fullmatch(text):
            return text
        return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="

    return {name: wrap(text) for name, text in headers.items()}


def unwrapped(name: str, text: str) -> str:
    found = _WRAPPED.fullmatch(text)
    try:
        return base64.b64decode(found[1], validate=True).decode() if found else text
    except ValueError:
        raise mismatch(name) from None


def _marked(schema: Json, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(name := schema.get("x-mcp-header"), str) and _TOKEN.fullmatch(name):
        yield PARAM_PREFIX + name.lower(), value
    for key, inner in object_in(schema, "properties").items():
        if isinstance(inner, dict):
            yield from _marked(inner, value.get(key) if isinstance(value, dict) else None)


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        # Written out, a huge exponent would fill the memory. The gate refuses such a number.
        return plain_digits(value) if abs(value.adjusted()) < 100 else str(value)
    return str(value) if isinstance(value, str | int) else None


def _agrees(text: str | None, value: Any) -> bool:
    if text is not None and type(value) in (int, Decimal) and _WHOLE_NUMBER.fullmatch(text):
        return bool(Decimal(text) == value)
    return text == _text(value)
