"""The `http` constraint: which requests a call may make."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from guard.common.lazy import lazy
from guard.constraints.base import Violation
from guard.constraints.overrides import Override, may_override, overrides, overrides_in_query
from guard.constraints.text import (
    OneOrMany,
    TextConstraint,
    UnreadableError,
    excerpt,
    listing,
    names_like,
)
from guard.constraints.urls import DEFAULT_PORTS, read_url

# fmt: off
_METHODS = (
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY",
    "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE",
)
# fmt: on
_REQUEST_LINE = re.compile(r"([A-Za-z]+)[ \t]+(\S+)(?: HTTP/[0-9.]+)?")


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
        return ("" if name == pattern else "*.") + read_url(f"https://{name}/").host
    except ValueError:
        raise ValueError(
            f"{excerpt(pattern)} is not a host such as example.com, *.example.com or [::1]; "
            "schemes, ports and paths have their own keys"
        ) from None


def _path_prefix(prefix: str) -> str:
    if not prefix.startswith("/") or re.search(r"[*?#]", prefix):
        raise ValueError(f"{excerpt(prefix)} is not a path such as /v1/, with no wildcard or query")
    read_url(f"https://example.com{prefix}")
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
        others = (name for name, value in arguments.items() if may_override(name, value))
        return [*self._names(arguments), *names_like(arguments, "method"), *others]

    @lazy
    def _prefixes(self) -> list[str]:
        return [read_url(f"https://example.com{path}").path for path in self.path_prefixes or ()]

    def _names(self, arguments: Mapping[str, Any]) -> list[str]:
        methods = names_like(arguments, "method")
        return super()._names({k: v for k, v in arguments.items() if k not in methods})

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        text = text.strip(" \t\r\n")
        methods = [arguments[name] for name in names_like(arguments, "method")]
        if line := _REQUEST_LINE.fullmatch(text):
            methods.append(line[1])
            text = line[2]
        yield from self._check_methods(methods)
        target = read_url(text)
        if target.scheme not in self.schemes:
            yield _not_allowed("schemes", "scheme", target.scheme, self.schemes)
        yield from self._check_host(target.host)
        if self.ports is not None:
            port = DEFAULT_PORTS.get(target.scheme) if target.port is None else target.port
            if port not in self.ports:
                yield _not_allowed("ports", "port", str(port), self.ports)
        elif target.port is not None:
            yield _not_allowed("ports", "port", str(target.port), ("the scheme's default",))
        yield from self._check_path(target.path)
        for override in dict.fromkeys(overrides_in_query(target.suffix)):
            yield from self._check_override(override)

    def _all_violations(self, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        yield from super()._all_violations(arguments)
        for override in dict.fromkeys(overrides(arguments)):
            yield from self._check_override(override)

    def _check_host(self, host: str) -> Iterator[Violation]:
        if self.hosts is not None and not any(_covers(entry, host) for entry in self.hosts):
            yield _not_allowed("hosts", "host", host, self.hosts)

    def _check_path(self, path: str) -> Iterator[Violation]:
        if self.path_prefixes is not None and not any(
            path == prefix or path.startswith(prefix.removesuffix("/") + "/")
            for prefix in self._prefixes
        ):
            yield _not_allowed("path_prefixes", "path", path, self.path_prefixes)

    def _check_override(self, override: Override) -> Iterator[Violation]:
        key, value = override
        if getattr(self, key) is None:
            return
        try:
            if key == "methods":
                yield from self._check_methods([value])
            elif key == "hosts":
                if re.search("[/?#]", value):
                    raise UnreadableError("it is no host")
                yield from self._check_host(read_url(f"https://{value}/").host)
            else:
                origin = "https://example.com" * value.startswith("/")
                yield from self._check_path(read_url(origin + value).path)
        except UnreadableError as error:
            yield Violation(key, f"The header value {excerpt(value)} can't be checked: {error}.")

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
