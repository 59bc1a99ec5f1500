"""Claims from an evidence service."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType

from worldstate_providers import exact
from worldstate_providers._checks import check_predicates, check_timeout, read_state
from worldstate_providers.function import in_thread
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.state import WorldState

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_HEADER_VALUE = re.compile(r"[\t -~]+")
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FIXED_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "identity",
}
_RESERVED_HEADERS = {*_FIXED_HEADERS, "content-length", "transfer-encoding", "connection"}
_RESERVED_HEADERS |= {"content-type", "traceparent"}
_PARSED_ON_THE_LOOP_BYTES = 16 * 1024


class HttpProvider:
    """POSTs each query to `endpoint`. Safe to share between threads, event loops and forks.

    `timeout_seconds` covers the whole exchange, from waiting for a connection to the reply's last
    byte. `headers_from_env` maps a header to the environment variable that holds its value, read at
    each fetch. Bad settings raise `ValueError`.
    """

    predicates: Collection[str] | None = None

    def __init__(
        self,
        endpoint: str,
        predicates: Iterable[str] | None = None,
        *,
        timeout_seconds: float = 2,
        max_reply_bytes: int = exact.MAX_BYTES,
        headers_from_env: Mapping[str, str] = MappingProxyType({}),
        ca_bundle: str | os.PathLike[str] | None = None,
        client_certificate: str | os.PathLike[str] | None = None,
        client_key: str | os.PathLike[str] | None = None,
    ) -> None:
        from worldstate_providers.transport import Transport

        if type(max_reply_bytes) is not int or max_reply_bytes < 1:
            raise ValueError("max_reply_bytes must be a whole number above 0")
        self.predicates = check_predicates(predicates)
        self._variables = check_headers(headers_from_env)
        self._max_reply_bytes = max_reply_bytes
        timeout, tls = check_timeout(timeout_seconds), (ca_bundle, client_certificate, client_key)
        self._transport = Transport(endpoint, timeout, max_reply_bytes, tls)
        self._standing: tuple[bytes, WorldState] | None = None

    def fetch(self, query: Query) -> WorldState:
        return self._read(self._transport.send("POST", self._headers(query), self._body(query)))

    async def afetch(self, query: Query) -> WorldState:
        import asyncio

        reply = await self._transport.asend("POST", self._headers(query), self._body(query))
        if len(reply) <= _PARSED_ON_THE_LOOP_BYTES:
            return self._read(reply)
        return await asyncio.wrap_future(in_thread(lambda: self._read(reply)))

    def close(self) -> None:
        """Release the connections. Fetches under way finish, and a later one connects again."""
        self._transport.close()

    def _headers(self, query: Query) -> dict[str, str]:
        return headers_for(query, self._variables) | {"content-type": "application/json"}

    def _body(self, query: Query) -> bytes:
        asked = () if self.predicates is None else query.literals
        literals = [{"predicate": each.predicate, "arguments": each.arguments} for each in asked]
        body = {"literals": literals, "case_id": query.case_id, "context": dict(query.context)}
        try:
            return exact.dumps(body).encode()
        except (TypeError, ValueError):
            raise ProviderError("the query's context is not JSON data") from None

    def _read(self, reply: bytes) -> WorldState:
        if (last := self._standing) and last[0] == reply:
            return last[1]
        origin = f"the reply of {self._transport.origin}"
        data = read_json(reply, self._max_reply_bytes, origin)
        if isinstance(data, dict) and not data.keys() & {"claims", "signed_claims"}:
            raise ProviderError(f"{origin} has no `claims`")
        state = read_state(data, origin, name_keys=False)
        if self.predicates is None:
            self._standing = reply, state
        return state


def headers_for(query: Query, variables: Mapping[str, str]) -> dict[str, str]:
    headers = {"user-agent": "sealguard", **_FIXED_HEADERS}
    if query.traceparent:
        headers["traceparent"] = query.traceparent
    for header, variable in variables.items():
        value = os.environ.get(variable, "").strip()
        if not _HEADER_VALUE.fullmatch(value):
            fault = "holds a character that a header can't" if value else "is not set or empty"
            raise ProviderError(
                f"the environment variable {variable}, for the header {header}, {fault}"
            )
        headers[header.lower()] = value
    return headers


def read_json(reply: bytes, max_bytes: int, origin: str) -> exact.Data:
    try:
        return exact.loads(reply, max_bytes)
    except exact.TooLargeError as error:
        raise ProviderError(f"{origin} is past a limit: {error}") from None
    except exact.DataError:
        # The parser's message may quote the reply.
        raise ProviderError(
            f"{origin} is not valid JSON (UTF-8, with unique keys and finite numbers)"
        ) from None


def check_headers(variables: Mapping[str, str]) -> dict[str, str]:
    """Quotes neither side when it is malformed, since it may be a secret put in the wrong place."""
    for header, variable in variables.items():
        if not isinstance(header, str) or not _HEADER_NAME.fullmatch(header):
            raise ValueError("each key of headers_from_env must be the name of a header")
        if header.lower() in _RESERVED_HEADERS:
            raise ValueError(f"the header {header} is set by the provider itself")
        if not isinstance(variable, str) or not VARIABLE_NAME.fullmatch(variable):
            raise ValueError(
                f"the header {header} needs the name of an environment variable, not its value"
            )
    if len({header.lower() for header in variables}) < len(variables):
        raise ValueError("headers_from_env names one header twice")
    return dict(variables)
