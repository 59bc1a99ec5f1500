"""Requests to one service over pooled connections, bounded in time and size.

There are no redirects, proxies, cookies or decompression, and the URL is not logged.
"""

import http.client
import os
import socket
import ssl
from collections.abc import Callable, Container
from functools import lru_cache, partial
from multiprocessing.connection import wait
from typing import NamedTuple, NoReturn, TypeAlias

import httpx2

from worldstate_providers.pool import HungUpError, Pool
from worldstate_providers.protocol import ProviderError

MAX_CONNECTIONS = 32
_File: TypeAlias = str | os.PathLike[str] | None
TlsFiles: TypeAlias = tuple[_File, _File, _File]
"""The authorities to trust, and the client's certificate and key."""
_HUNG_UP = "closed the connection early or sent something other than HTTP"


class Reply(NamedTuple):
    status: int
    body: bytes


class _Response(http.client.HTTPResponse):
    def begin(self) -> None:
        """Passes over every interim reply, such as 103, and not only 100."""
        super().begin()
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class Connection:
    def __init__(self, url: httpx2.URL, tls: ssl.SSLContext, timeout: float, origin: str) -> None:
        host, self._origin = url.raw_host.decode(), origin
        self._http = client = (
            http.client.HTTPConnection(host, url.port or 80, timeout)
            if url.scheme == "http"
            else http.client.HTTPSConnection(host, url.port or 443, timeout=timeout, context=tls)
        )
        client.response_class, client.auto_open = _Response, False
        try:
            client.connect()
        except (OSError, UnicodeError) as error:
            client.close()
            failure = ProviderError(f"{origin} {_describe(error)}")
        else:
            self._socket, self._is_used = client.sock, False
            return
        raise failure

    def abort(self) -> None:
        socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Beneath any TLS.

    def close(self) -> None:
        self._http.close()

    def exchange(
        self,
        request: tuple[str, str, bytes | None, dict[str, str]],
        unread: Container[int],
        max_bytes: int,
    ) -> Reply:
        failure: ProviderError = HungUpError(f"{self._origin} {_HUNG_UP}")
        # Whatever a server says unasked would pass for the next answer.
        if not self._http.sock or (self._is_used and wait([self._socket], 0)):
            raise failure
        self._is_used = True
        try:
            self._http.request(*request)
            with self._http.getresponse() as response:
                failure = ProviderError(str(failure))
                return self._read(response, unread, max_bytes)
        except (ConnectionError, ssl.SSLEOFError, http.client.HTTPException):
            pass
        except (OSError, ValueError) as error:
            failure = ProviderError(f"{self._origin} {_describe(error)}")
        # Raised out here, since the library's exceptions quote headers and parts of the reply.
        raise failure

    def _read(self, response: http.client.HTTPResponse, unread: Container[int], most: int) -> Reply:
        status, origin = response.status, self._origin
        if status in unread:
            if response.length is not None and response.length <= most:
                response.read()  # So that the connection can be used again.
            else:
                self.close()
            return Reply(status, b"")
        if status != 200:
            note = ", and redirects are not followed" if 300 <= status < 400 else ""
            raise ProviderError(f"{origin} answered with status {status}{note}")
        if response.getheader("content-encoding", "").lower() not in ("", "identity"):
            raise ProviderError(f"{origin} compressed its reply, though it was asked not to")
        body = bytearray()
        while len(body) + (response.length or 0) <= most:
            if not (part := response.read1(65536)):
                if response.length:
                    raise http.client.IncompleteRead(b"")
                return Reply(status, bytes(body))
            body += part
        raise ProviderError(f"the reply of {origin} is larger than {most} bytes")


class Transport:
    """Gives a reply with status 200, or raises `ProviderError`."""

    def __init__(self, endpoint: str, timeout: float, max_bytes: int, tls_files: TlsFiles) -> None:
        """Raises `ValueError` for a bad address or bad TLS files, and sends nothing."""
        url = read_endpoint(endpoint)
        self.origin = origin = f"{url.scheme}://{url.netloc.decode()}"
        """How errors name the service. A path or query might hold a token."""
        self._target, self._max_bytes = url.raw_path.decode(), max_bytes
        self.connect = partial(Connection, url, _tls(url, *tls_files), timeout, origin)
        self.pool = Pool(self.connect, MAX_CONNECTIONS, timeout, origin)

    def work(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        target: str | None = None,
        unread: Container[int] = (),
    ) -> Callable[[Connection], Reply]:
        """A request, for `pool` to run. It may be sent twice, if a connection has gone stale.

        `target` is a path and query in place of the endpoint's. A status in `unread` is no failure,
        and comes without its body.
        """
        request, most = (method, target or self._target, body, headers), self._max_bytes
        return lambda connection: connection.exchange(request, unread, most)

    def send(self, method: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
        return self.pool.run([self.work(method, headers, body)])[0].body

    async def asend(self, method: str, headers: dict[str, str], body: bytes) -> bytes:
        return (await self.pool.arun([self.work(method, headers, body)]))[0].body

    def close(self) -> None:
        self.pool.close()


def _describe(error: Exception) -> str:
    """Names the cause in the operating system's or OpenSSL's words, never in the server's."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        reason = getattr(error, "reason", None) or "it failed"
        return f"could not be reached over TLS: {reason.lower().replace('_', ' ')}"
    if isinstance(error, socket.gaierror):
        return "could not be reached: its name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return f"could not be reached: {os.strerror(error.errno)}"
    return f"could not be reached ({type(error).__name__})"


def read_endpoint(endpoint: str, key: str = "endpoint") -> httpx2.URL:
    """The errors don't quote the URL, which may hold a token."""
    try:
        url = httpx2.URL(endpoint.strip())
        host = url.host
    except (httpx2.InvalidURL, UnicodeError):
        raise ValueError(f"the {key} is not a valid URL") from None
    if url.scheme not in ("http", "https"):
        raise ValueError(f"the {key} must start with http:// or https://")
    if url.userinfo:
        raise ValueError(f"the {key} holds credentials; pass them with headers_from_env")
    if not host or (url.port is not None and not 0 < url.port < 65536):
        raise ValueError(f"the {key} needs a host, and a port from 1 to 65535 if it has one")
    return url


def _tls(url: httpx2.URL, ca_bundle: _File, certificate: _File, key: _File) -> ssl.SSLContext:
    if key is not None and certificate is None:
        raise ValueError("client_key needs client_certificate")
    if url.scheme == "https" and ca_bundle is None and certificate is None:
        return _system_trust(ssl.get_default_verify_paths())
    # Verifies certificates and host names, and trusts nobody until told to.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if url.scheme == "http":
        if ca_bundle is not None or certificate is not None:
            raise ValueError("ca_bundle and client_certificate need an https:// endpoint")
        return context
    try:
        if ca_bundle is None:
            context.load_default_certs()
        else:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise ValueError(f"ca_bundle {ca_bundle} can't be read: {_cause(error)}") from None
    if certificate is not None:
        try:
            context.load_cert_chain(certificate, key, _refuse_password)
        except OSError as error:
            files = f"client_certificate {certificate} and its key {key or '(in the same file)'}"
            raise ValueError(f"{files} can't be read: {_cause(error)}") from None
    return context


@lru_cache(maxsize=1)
def _system_trust(_: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Shared, because reading the system's certificates takes longer than loading a policy."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    return context


def _cause(error: OSError) -> str | None:
    if not isinstance(error, ssl.SSLError):
        return error.strerror
    return "they don't match" if error.reason == "KEY_VALUES_MISMATCH" else "expected PEM"


def _refuse_password() -> NoReturn:
    """Otherwise OpenSSL would prompt for one on the terminal."""
    raise ValueError("the client key is encrypted; give an unencrypted one")
