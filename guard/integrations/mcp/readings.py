"""The call that a request is decided as, and the other ways in which a server might read it."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import ada_url

from guard.integrations.mcp.frames import PROTOCOL_KEYS, Frame, Json

READ, GET_PROMPT, SAMPLE = "resources/read", "prompts/get", "sampling/createMessage"
_MOST_DECODINGS = 4


class Call(NamedTuple):
    frame: Frame
    """What the server is sent."""
    tool: str
    arguments: Json
    also: tuple[Json, ...] = ()
    """Other readings of the arguments, which must pass as well."""
    perhaps: tuple[Json, ...] = ()
    """Less likely ones. They need no grant, but a prohibition or an `ask` holds for them."""
    flaw: str | None = None
    """Why it is refused, whatever the policy says."""


def as_call(request: Frame) -> Call:
    """Any request but for a tool is a call of its method's name, with its parameters."""
    arguments = {k: it for k, it in request.params.items() if k not in PROTOCOL_KEYS}
    if request.method == READ:
        return reading(request, arguments)
    call = Call(request, str(request.method), arguments)
    if request.method == GET_PROMPT:
        name, given = arguments.get("name"), arguments.get("arguments") or {}
        if not (isinstance(name, str) and name.isprintable() and name == name.strip()):
            return call._replace(flaw="a prompt's name is printable text, with no space around it")
        if not (isinstance(given, dict) and all(type(each) is str for each in given.values())):
            return call._replace(flaw="a prompt's arguments are an object of texts")
    return call


def reading(request: Frame, arguments: Json) -> Call:
    """The TypeScript SDK parses a URI as a browser does, and the Python one decodes its parts."""
    uri, call = arguments.get("uri"), Call(request, READ, arguments)
    if not (isinstance(uri, str) and uri.isprintable() and uri == uri.strip()):
        return call._replace(flaw="a resource's uri is printable text, with no space around it")
    parsed = uri
    with suppress(ValueError):
        parsed = ada_url.normalize_url(uri)
    decoded = [parsed]
    while (again := unquote(decoded[-1])) != decoded[-1] and len(decoded) <= _MOST_DECODINGS:
        decoded.append(again)
    if len(decoded) > _MOST_DECODINGS:
        return call._replace(flaw="the uri is percent-encoded too many times")
    plain = decoded[:2][-1]
    also = {uri, unquote(uri)} - {plain}
    perhaps = {*decoded, *(_bare(e) for e in (*decoded, uri))} - also - {plain}

    def calls(uris: set[str]) -> tuple[Json, ...]:
        return tuple(arguments | {"uri": each} for each in sorted(uris))

    return Call(request, READ, arguments | {"uri": plain}, calls(also), calls(perhaps))


def _bare(uri: str) -> str:
    """As a server that looks only at the host and the path may take it."""
    start, slashes, rest = uri.partition("//")
    rest = re.split(r"[?#]", rest if slashes else start)[0].replace("\\", "/")
    host, *steps = rest.split("/")
    path: list[str] = []
    for step in filter(lambda each: each not in ("", "."), steps):
        if step != "..":
            path.append(step)
        elif path:
            path.pop()
    return (start + slashes if slashes else "") + "/".join([host.rpartition("@")[2], *path])
