"""Claims from a service that knows nothing of the gate: one GET for each."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

import jsonpath_rfc9535

from worldstate_providers.http import check_headers, headers_for, read_json
from worldstate_providers.lookup import Arguments, LookupProvider, Unfit, as_text, check_parameters
from worldstate_providers.pool import Pool
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.transport import Connection, TlsFiles, Transport, read_endpoint

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_PARTS = re.compile(r"([^/?#]*(?://[^/?#]*)?)([^?#]*)(\?[^#]*)?(#.*)?", re.DOTALL)
# Many servers decode a path before they route it, and some drop what follows a semicolon.
_LEAVES_SEGMENT = re.compile(r"[/\\\x00-\x1f\x7f]|\A[\s.]*(;|\Z)")
_AS_WRITTEN = "/?:@!$&'()*+,;=%[]"


class UrlTemplate:
    """A URL with `{name}` in its path, or in the values of its query."""

    def __init__(self, url: str, parameters: Sequence[str]) -> None:
        """Raises `ValueError`, which doesn't quote the URL."""
        parts = _PARTS.fullmatch(url.strip())
        assert parts is not None
        self.origin, path, query, fragment = parts.groups("")
        if "{" in self.origin:
            raise ValueError("a parameter can't stand in the URL's scheme, host or port")
        read_endpoint(self.origin, "url")
        if fragment:
            raise ValueError("what follows # in a URL is never sent; write a # in the path as %23")
        if any("{" in pair.partition("=")[0] for pair in query.split("&")):
            raise ValueError("in the URL's query, a parameter can only be a value: ?id={id}")
        if re.search(r"[{}]|%(?![0-9A-Fa-f]{2})", _PLACEHOLDER.sub("_", path + query)):
            raise ValueError("the URL has a stray {, } or %; write them as %7B, %7D and %25")
        pieces = _PLACEHOLDER.split((path or "/") + query)
        check_parameters(parameters, pieces[1::2], "{{{}}}", "URL")
        self._texts = [quote(each, _AS_WRITTEN) for each in pieces[::2]]
        self._places = [parameters.index(name) for name in pieces[1::2]]
        self._in_path = len(_PLACEHOLDER.findall(path))

    def target(self, arguments: Arguments) -> str | None:
        """The path and query, or None if a server could take them for another resource's."""
        target = self._texts[0]
        for at, place in enumerate(self._places):
            text = as_text(arguments[place])
            if not text.strip() or (at < self._in_path and _leaves_segment(text)):
                return None
            target += quote(text, "") + self._texts[at + 1]
        return target


def _leaves_segment(text: str) -> bool:
    """Each proxy on the way may decode it once more."""
    for _ in range(4):
        if _LEAVES_SEGMENT.search(text):
            return True
        if text == (text := unquote(text)):
            return False
    return True


def read_path(value: str) -> jsonpath_rfc9535.JSONPathQuery:
    try:
        return jsonpath_rfc9535.compile(value)
    except jsonpath_rfc9535.JSONPathError as error:
        raise ValueError(f"`value` is not a JSONPath such as $.data: {error}") from None


class RestProvider(LookupProvider[Connection]):
    def __init__(
        self,
        predicate: str,
        url: str,
        parameters: Sequence[str],
        *,
        source: str | None,
        value: str,
        denied_on: Collection[int],
        timeout: float,
        max_bytes: int,
        headers_from_env: Mapping[str, str],
        tls_files: TlsFiles,
    ) -> None:
        self._url, self._path = UrlTemplate(url, parameters), read_path(value)
        super().__init__(predicate, parameters, source or self._url.origin)
        self._value, self._denied_on, self._max_bytes = value, denied_on, max_bytes
        self._variables = check_headers(headers_from_env)
        self._transport = Transport(self._url.origin, timeout, max_bytes, tls_files)

    def close(self) -> None:
        self._transport.close()

    def _works(
        self, asked: list[Arguments], query: Query
    ) -> tuple[Pool[Connection], list[Callable[[Connection], list[Any]]]]:
        headers = headers_for(query, self._variables)
        return self._transport.pool, [partial(self._get, each, headers) for each in asked]

    def _get(self, arguments: Arguments, headers: dict[str, str], link: Connection) -> list[Any]:
        if (target := self._url.target(arguments)) is None:
            fault = "is empty, or could leave its segment of the URL's path"
            return [Unfit(ProviderError(f"an argument of {self._predicate} {fault}"))]
        reply = link.exchange(("GET", target, None, headers), self._denied_on, self._max_bytes)
        if reply.status in self._denied_on:
            return [None]
        origin = f"the reply of {self._transport.origin}"
        data: Any = read_json(reply.body, self._max_bytes, origin)
        found = [node.value for node in islice(self._path.finditer(data), 2)]
        if len(found) != 1 or found[0] is None:  # A claim without a value would say yes.
            what = "several values" if found[1:] else "null" if found else "nothing"
            raise ProviderError(f"{origin} has {what} at {self._value}")
        return found
