"""Requests to one URL over pooled connections, bounded in time and size.

It uses httpx2's transport and not its client, so there are no redirects, proxies, cookies or
decompression, and the URL is not logged. Only cancelling a task holds a total deadline against a
server that drips bytes, and connections belong to one loop. So callers on any thread or loop hand
their requests to the one loop that each process keeps for them.
"""

import asyncio
import os
import socket
import ssl
import threading
import time
import weakref
from concurrent.futures import Future
from contextlib import aclosing
from functools import lru_cache
from typing import NoReturn, TypeAlias

import anyio
import httpx2

from worldstate_providers.protocol import ProviderError

MAX_CONNECTIONS = 32
# Requests wait at a semaphore and not in the pool, so that closing can wait behind them.
_LIMITS = httpx2.Limits(max_keepalive_connections=MAX_CONNECTIONS, keepalive_expiry=30)
_HUNG_UP = (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError)
_File: TypeAlias = str | os.PathLike[str] | None
_TlsFiles: TypeAlias = tuple[_File, _File, _File]
"""The authorities to trust, and the client's certificate and key."""


class _Loop(asyncio.SelectorEventLoop):
    """A process's loop, with the pool of each `Transport` that has used it."""

    def __init__(self) -> None:
        super().__init__()
        self.pools: dict[object, tuple[httpx2.AsyncHTTPTransport, asyncio.Semaphore]] = {}
        threading.Thread(target=self.run_forever, name="evidence-http", daemon=True).start()

    async def close_pool(self, key: object) -> None:
        if key in self.pools:
            pool, slots = self.pools.pop(key)
            for _ in range(MAX_CONNECTIONS):  # The requests under way finish first.
                await slots.acquire()
            await pool.aclose()


_loop: _Loop | None = None
_starting = threading.Lock()
_inherited: list[_Loop | None] = []


def _shared_loop() -> _Loop:
    global _loop
    with _starting:
        _loop = _loop or _Loop()
        return _loop


def _start_afresh() -> None:
    """Parent and child share sockets and a poller, so a child's clean-up would harm the parent."""
    global _loop, _starting
    _inherited.append(_loop)
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _release(key: object) -> None:
    if _loop:
        asyncio.run_coroutine_threadsafe(_loop.close_pool(key), _loop)


class Transport:
    """Gives the body of a reply with status 200, or raises `ProviderError`."""

    def __init__(self, endpoint: str, timeout: float, max_bytes: int, tls_files: _TlsFiles) -> None:
        """Raises `ValueError` for a bad address or bad TLS files, and sends nothing."""
        self._url = url = read_endpoint(endpoint)
        self.origin = f"{url.scheme}://{url.netloc.decode()}"
        """How errors name the service. A path or query might hold a token."""
        self._tls, self._timeout, self._max_bytes = _tls(url, *tls_files), timeout, max_bytes
        self._key = object()
        weakref.finalize(self, _release, self._key).atexit = False
        # The first pool imports httpcore, which shouldn't count against a deadline.
        self._new_pool()

    def send(self, method: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
        try:
            return self._submit(method, headers, body).result(self._timeout)
        except TimeoutError:
            raise self._too_late() from None

    async def asend(self, method: str, headers: dict[str, str], body: bytes) -> bytes:
        return await asyncio.wrap_future(self._submit(method, headers, body))

    def close(self) -> None:
        _release(self._key)

    def _new_pool(self) -> httpx2.AsyncHTTPTransport:
        return httpx2.AsyncHTTPTransport(verify=self._tls, limits=_LIMITS, trust_env=False)

    def _submit(self, method: str, headers: dict[str, str], body: bytes | None) -> Future[bytes]:
        deadline, loop = time.monotonic() + self._timeout, _shared_loop()
        request = httpx2.Request(method, self._url, content=body, headers=headers)
        return asyncio.run_coroutine_threadsafe(self._exchange(loop, request, deadline), loop)

    async def _exchange(self, loop: _Loop, request: httpx2.Request, deadline: float) -> bytes:
        if self._key not in loop.pools:
            loop.pools[self._key] = self._new_pool(), asyncio.Semaphore(MAX_CONNECTIONS)
        pool, slots = loop.pools[self._key]
        try:
            with anyio.fail_after(deadline - time.monotonic()):
                async with slots, aclosing(await _respond(pool, request)) as response:
                    return await self._read(response)
        except ProviderError:
            raise
        except TimeoutError:
            failure = self._too_late()
        except Exception as error:
            failure = ProviderError(f"{self.origin} {_describe(error)}")
        # Raised out here, since the library's exceptions quote headers and parts of the reply.
        raise failure

    async def _read(self, response: httpx2.Response) -> bytes:
        if response.status_code != 200:
            note = ", and redirects are not followed" if response.is_redirect else ""
            raise ProviderError(f"{self.origin} answered with status {response.status_code}{note}")
        if response.headers.get("content-encoding", "").lower() not in ("", "identity"):
            raise ProviderError(f"{self.origin} compressed its reply, though it was asked not to")
        too_large = f"the reply of {self.origin} is larger than {self._max_bytes} bytes"
        if int(response.headers.get("content-length", 0)) > self._max_bytes:
            raise ProviderError(too_large)
        reply = bytearray()
        async for part in response.aiter_raw():
            reply += part
            if len(reply) > self._max_bytes:
                raise ProviderError(too_large)
        return bytes(reply)

    def _too_late(self) -> ProviderError:
        return ProviderError(f"{self.origin} did not answer within {self._timeout:g} s")


async def _respond(pool: httpx2.AsyncHTTPTransport, request: httpx2.Request) -> httpx2.Response:
    events: list[str] = []

    async def trace(event: str, _: object) -> None:
        events.append(event)

    request.extensions["trace"] = trace
    try:
        return await pool.handle_async_request(request)
    except _HUNG_UP:
        # A server may close an idle connection just as it is used. Asking twice is safe.
        if "connection.connect_tcp.started" in events:
            raise
        return await pool.handle_async_request(request)


def _describe(error: Exception) -> str:
    """Names the cause in the operating system's or OpenSSL's words, never in the server's."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that is not trusted: {cause.verify_message}"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None):
            return f"could not be reached over TLS: {cause.reason.lower().replace('_', ' ')}"
        if isinstance(cause, socket.gaierror):
            return "could not be reached: its name does not resolve"
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return f"could not be reached: {os.strerror(cause.errno)}"
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    if isinstance(error, _HUNG_UP):
        return "closed the connection early or sent something other than HTTP"
    return f"could not be reached ({type(error).__name__})"


def read_endpoint(endpoint: str) -> httpx2.URL:
    """The errors don't quote the URL, which may hold a token."""
    try:
        url = httpx2.URL(endpoint.strip())
        host = url.host
    except (httpx2.InvalidURL, UnicodeError):
        raise ValueError("the endpoint is not a valid URL") from None
    if url.scheme not in ("http", "https"):
        raise ValueError("the endpoint must start with http:// or https://")
    if url.userinfo:
        raise ValueError("the endpoint holds credentials; pass them with headers_from_env")
    if not host or (url.port is not None and not 0 < url.port < 65536):
        raise ValueError("the endpoint needs a host, and a port from 1 to 65535 if it has one")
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
