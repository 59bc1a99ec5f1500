"""POSTs to one URL over pooled connections, bounded in time and size.

It uses httpx's transport and not its client, so there are no redirects, proxies, cookies or
decompression, and the URL is not logged.
"""

import asyncio
import os
import socket
import ssl
import time
import weakref
from concurrent.futures import Future

import anyio
import httpx

from worldstate_providers._loop import is_shared, keep_untouched, shared_loop
from worldstate_providers.protocol import ProviderError

MAX_CONNECTIONS = 32
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=30)
_HUNG_UP = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


class _Pool:
    """A transport for each connection, so that a failed exchange discards exactly its own."""

    def __init__(self) -> None:
        self.loop = shared_loop()
        self.slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self.idle: list[httpx.AsyncHTTPTransport] = []
        self.closed = False

    def close(self) -> None:
        self.closed = True
        if is_shared(self.loop):
            self.loop.call_soon_threadsafe(lambda: self.loop.create_task(self._close_idle()))
        else:
            keep_untouched(self)

    async def _close_idle(self) -> None:
        while self.idle:
            await self.idle.pop().aclose()


class Connections:
    def __init__(self, url: httpx.URL, tls: ssl.SSLContext, timeout: float, max_bytes: int) -> None:
        self.origin = f"{url.scheme}://{url.netloc.decode()}"
        """How errors name the service. A path or query might hold a token."""
        self._url, self._tls, self._timeout, self._max_bytes = url, tls, timeout, max_bytes
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
        weakref.finalize(self, _close_all, self._pools).atexit = False
        # The first transport imports httpcore, which shouldn't count against a deadline.
        self._connection()

    def post(self, body: bytes, headers: dict[str, str]) -> bytes:
        try:
            return self._submit(body, headers).result(self._timeout)
        except TimeoutError:
            raise self._too_late() from None

    async def apost(self, body: bytes, headers: dict[str, str]) -> bytes:
        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.wrap_future(self._submit(body, headers))
        except TimeoutError:
            raise self._too_late() from None

    def close(self) -> None:
        _close_all(self._pools)

    def _submit(self, body: bytes, headers: dict[str, str]) -> Future[bytes]:
        deadline, loop = time.monotonic() + self._timeout, shared_loop()
        pool = self._pools.get(loop) or self._pools.setdefault(loop, _Pool())
        request = httpx.Request("POST", self._url, content=body, headers=headers)
        return asyncio.run_coroutine_threadsafe(self._post(pool, request, deadline), loop)

    async def _post(self, pool: _Pool, request: httpx.Request, deadline: float) -> bytes:
        try:
            with anyio.fail_after(deadline - time.monotonic()):
                async with pool.slots:
                    return await self._exchange(pool, request)
        except (ProviderError, TimeoutError):
            raise
        except Exception as error:
            failure = f"{self.origin} {_describe(error)}"
        # Raised out here, since the library's exceptions quote headers and parts of the reply.
        raise ProviderError(failure)

    async def _exchange(self, pool: _Pool, request: httpx.Request) -> bytes:
        reused = bool(pool.idle)
        connection = pool.idle.pop() if reused else self._connection()
        keep = False
        try:
            try:
                response = await connection.handle_async_request(request)
            except _HUNG_UP:
                # A server may close an idle connection just as it is used. Asking twice is safe.
                if not reused:
                    raise
                response = await connection.handle_async_request(request)
            reply = await self._read(response)
            keep = not pool.closed
            return reply
        finally:
            if keep:
                pool.idle.append(connection)
            else:
                with anyio.CancelScope(shield=True):
                    await connection.aclose()

    def _connection(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self._tls, limits=_ONE_CONNECTION, trust_env=False)

    async def _read(self, response: httpx.Response) -> bytes:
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


def _close_all(pools: dict[asyncio.AbstractEventLoop, _Pool]) -> None:
    for loop in list(pools):
        if pool := pools.pop(loop, None):
            pool.close()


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
