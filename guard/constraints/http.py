"""The `http` constraint: which requests a call may make."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from guard.constraints._text import (
    OneOrMany,
    TextConstraint,
    UnreadableError,
    excerpt,
    listing,
    names_like,
)
from guard.constraints.base import Violation

# fmt: off
_METHODS = (
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY",
    "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE",
)
# fmt: on
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_REQUEST_LINE = re.compile(r"([A-Za-z]+)[ \t]+(\S+)(?: HTTP/[0-9.]+)?")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://(?P<authority>[^/?#]+)(?P<path>[^?#]*)")
_HOST = re.compile(r"\[[0-9a-f:.]+\]|[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ENCODED_SEPARATOR = re.compile(r"%(?:25)*(?:2f|5c|00)", re.I)
_ENCODED_DOT = re.compile(r"%(?:25)*2e", re.I)
# Servers that decode twice, drop `;parameters` or trim blanks read these as `..`.
_HIDDEN_PARENT = re.compile(r"/\.\.(?:%20|%09|%0a|%0d)*(?:[/;]|%3b|$)", re.I)


class _Target(NamedTuple):
    scheme: str
    host: str
    port: int | None
    """None for the scheme's default."""
    path: str


def _read_url(text: str) -> _Target:
    """Read a URL as a browser does, refusing the spellings that other clients read otherwise."""
    import ada_url

    written = _URL.match(text)
    if _CONTROL.search(text):
        raise UnreadableError("the URL holds a control character")
    if not written:
        raise UnreadableError("expected an absolute URL such as https://example.com/")
    if "@" in written["authority"]:
        raise UnreadableError("the URL has a user name or password before its host")
    if "\\" in written[0] or _ENCODED_SEPARATOR.search(written["path"]):
        raise UnreadableError("the URL has a backslash, or an encoded slash, backslash or NUL")
    try:
        if len(written["authority"]) > 300:
            raise ValueError
        url = ada_url.URL(text)
    except ValueError:
        raise UnreadableError("the URL's host or port is not valid") from None
    host = url.hostname.lower()
    written_host = re.sub(r":[0-9]*$", "", written["authority"]).lower()
    if not _HOST.fullmatch(host.removesuffix(".")) or not (
        host.startswith("[") or written_host in (host, ada_url.idna_to_unicode(host))
    ):
        raise UnreadableError(f"the host {excerpt(written_host)} is not in its usual spelling")
    # `/a//../b` is `/a/b` to a browser and `/b` to a server that merges slashes first.
    dotted = _ENCODED_DOT.sub(".", written["path"])
    if _HIDDEN_PARENT.search(_ENCODED_DOT.sub(".", url.pathname)) or (
        "//" in dotted and ".." in dotted.split("/")
    ):
        raise UnreadableError("servers disagree on where the `..` in the URL's path leads")
    port = int(url.port) if url.port else None
    return _Target(url.protocol[:-1], host.removesuffix("."), port, unquote(url.pathname) or "/")


def _method(method: str) -> str:
    if method.upper() not in _METHODS:
        raise ValueError(f"{excerpt(method)} is not an HTTP method: {', '.join(_METHODS)}")
    return method.upper()


def _scheme(scheme: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*", scheme):
        raise ValueError(f"{excerpt(scheme)} is not a scheme such as https")
    return scheme.lower()


def _host(pattern: str) -> str:
    if pattern == "*":
        return pattern
    name = pattern.removeprefix("*.")
    try:
        if re.search(r"[/?#]|:[0-9]*$", name):
            raise ValueError
        return ("" if name == pattern else "*.") + _read_url(f"https://{name}/").host
    except ValueError:
        raise ValueError(
            f"{excerpt(pattern)} is not a host such as example.com, *.example.com or [::1]; "
            "schemes, ports and paths have their own keys"
        ) from None


def _path_prefix(prefix: str) -> str:
    if not prefix.startswith("/") or re.search(r"[*?#]", prefix):
        raise ValueError(f"{excerpt(prefix)} is not a path such as /v1/, with no wildcard or query")
    _read_url(f"https://example.com{prefix}")
    return prefix


class HttpConstraint(TextConstraint):
    """Limits the method and URL of a request."""

    conventional_names = ("url",)
    max_length = 100_000

    methods: OneOrMany[Annotated[str, AfterValidator(_method)]] | None = Field(
        None, description="Allowed methods, in any case. The call must then state its method."
    )
    schemes: OneOrMany[Annotated[str, AfterValidator(_scheme)]] = Field(
        ("http", "https"), description="Allowed URL schemes."
    )
    hosts: OneOrMany[Annotated[str, AfterValidator(_host)]] | None = Field(
        None,
        description="Allowed hosts. `*.example.com` covers subdomains at any depth, "
        "and not example.com itself.",
    )
    ports: OneOrMany[Annotated[int, Field(strict=True, ge=1, le=65535)]] | None = Field(
        None, description="Allowed ports. Without this key, only the scheme's default port."
    )
    path_prefixes: OneOrMany[Annotated[str, AfterValidator(_path_prefix)]] | None = Field(
        None, description="The URL's path must start with one of these, in whole segments."
    )

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        return [*self._names(arguments), *names_like(arguments, ["method"])]

    @cached_property
    def _prefixes(self) -> list[str]:
        return [_read_url(f"https://example.com{path}").path for path in self.path_prefixes or ()]

    def _names(self, arguments: Mapping[str, Any]) -> list[str]:
        return super()._names({k: v for k, v in arguments.items() if k.casefold() != "method"})

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        text = text.strip(" \t\r\n")
        methods = [arguments[name] for name in names_like(arguments, ["method"])]
        if line := _REQUEST_LINE.fullmatch(text):
            methods.append(line[1])
            text = line[2]
        yield from self._check_methods(methods)
        scheme, host, port, path = _read_url(text)
        if scheme not in self.schemes:
            yield _not_allowed("schemes", "scheme", scheme, self.schemes)
        if self.hosts is not None and not any(_covers(entry, host) for entry in self.hosts):
            yield _not_allowed("hosts", "host", host, self.hosts)
        if self.ports is not None:
            port = _DEFAULT_PORTS.get(scheme) if port is None else port
            if port not in self.ports:
                yield _not_allowed("ports", "port", str(port), self.ports)
        elif port is not None:
            yield _not_allowed("ports", "port", str(port), ("the scheme's default",))
        if self.path_prefixes is not None and not any(
            path == prefix or path.startswith(prefix.removesuffix("/") + "/")
            for prefix in self._prefixes
        ):
            yield _not_allowed("path_prefixes", "path", path, self.path_prefixes)

    def _check_methods(self, methods: list[object]) -> Iterator[Violation]:
        if self.methods is None:
            return
        if not methods:
            yield Violation("argument", "The call must state its HTTP method, as 'method'.")
        for method in methods:
            if not isinstance(method, str):
                yield Violation("argument", "The argument 'method' must be a string.")
            elif not method.isascii() or method.upper() not in self.methods:
                yield _not_allowed("methods", "method", method, self.methods)


def _covers(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def _not_allowed(rule: str, noun: str, found: str, allowed: tuple[object, ...]) -> Violation:
    return Violation(rule, f"The {noun} {excerpt(found)} is not among: {listing(allowed)}.")
