"""Quick HTTP/1.1 to one server. httpx's own client would take longer than the rest of a call.

It would also drop the connection after each stream of events that is left at its answer.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator

import httptools
import httpx2

from guard.integrations.mcp.replies import Reply

_SECONDS_TO_CONNECT = 30
# Many servers close a connection after five idle seconds, and a call is never sent twice.
_SECONDS_IDLE = 4
_SECONDS_TO_END = 0.05
_MOST_HEADER_BYTES, _MOST_UNREAD_CHUNKS = 1 << 20, 64


class Connections:
    def __init__(self, url: httpx2.URL, cookies: httpx2.Cookies) -> None:
        self._url, self._cookies, self._path = url, cookies, url.raw_path.decode()
        self._usual = {"host": url.netloc.decode(), "accept-encoding": "identity"}
        self._has_cookies = False
        self._host, self._port = url.raw_host.decode(), url.port
        self._tls: ssl.SSLContext | None = None
        if url.scheme == "https":
            self._tls = httpx2.create_ssl_context()
        self._idle: list[_Connection] = []

    async def send(self, method: str, headers: dict[str, str], body: bytes) -> Reply:
        """Raises as httpx does. The caller closes the reply."""
        headers = self._usual | headers | {"content-length": str(len(body))}
        if self._has_cookies:
            headers = (
                dict(httpx2.Request(method, self._url, cookies=self._cookies).headers) | headers
            )
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = f"{method} {self._path} HTTP/1.1\r\n{lines}\r\n".encode("latin-1")
        reply = await (await self._connection()).send(head + body)
        said = dict[str, str]()
        for name, value in reply.headers:
            key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
            said[key] = f"{said[key]}, {text}" if key in said else text
        if "set-cookie" in said:
            self._has_cookies, request = True, httpx2.Request(method, self._url)
            self._cookies.extract_cookies(
                httpx2.Response(200, headers=reply.headers, request=request)
            )
        return Reply(reply.status, said, reply, reply.aclose)

    async def _connection(self) -> "_Connection":
        while self._idle:
            if not (connection := self._idle.pop()).transport.is_closing():
                return connection
        port = self._port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(self._idle), self._host, port, ssl=self._tls
                )
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from None
        return connection

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.abort()


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, idle: list["_Connection"]) -> None:
        self._idle, self._parser = idle, httptools.HttpResponseParser(self)
        self._reply: _Reply | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def send(self, request: bytes) -> "_Reply":
        self.close_in(None)
        self._reply = reply = _Reply(self)
        try:
            self.transport.write(request)
            while not reply.status:
                await reply.more()
        except BaseException:
            self.transport.abort()
            raise
        return reply

    def close_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        later = asyncio.get_running_loop().call_later
        self._timer = None if seconds is None else later(seconds, self.transport.abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def connection_lost(self, error: Exception | None) -> None:
        if self in self._idle:
            self._idle.remove(self)
        if self._reply:
            self._reply.end()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.transport.abort()
        if (reply := self._reply) and not reply.status:
            reply.header_bytes += len(data)
            if reply.header_bytes > _MOST_HEADER_BYTES:
                self.transport.abort()

    # The parser's callbacks. If nothing was asked they raise, which ends the connection.

    def on_header(self, name: bytes, value: bytes) -> None:
        assert self._reply
        self._reply.headers.append((name, value))

    def on_headers_complete(self) -> None:
        assert self._reply
        if (status := self._parser.get_status_code()) < 200:
            self._reply.headers.clear()
        else:
            self._reply.status = status
            self._reply.news.set()

    def on_body(self, chunk: bytes) -> None:
        assert self._reply
        self._reply.chunks.append(chunk)
        self._reply.news.set()
        if len(self._reply.chunks) == _MOST_UNREAD_CHUNKS:
            self.transport.pause_reading()

    def on_message_complete(self) -> None:
        if self._reply and self._reply.status:
            self._reply.end()
            self._reply = None
            self.transport.resume_reading()
            if self._parser.should_keep_alive():
                self._idle.append(self)
                self.close_in(_SECONDS_IDLE)
            else:
                self.transport.abort()


class _Reply:
    """Its body may be cut short, which the reader finds by the lack of a whole message."""

    def __init__(self, connection: _Connection) -> None:
        self._connection, self._is_over = connection, False
        self.status = self.header_bytes = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.chunks, self.news = deque[bytes](), asyncio.Event()

    def end(self) -> None:
        self._is_over = True
        self.news.set()

    async def more(self) -> None:
        if self._is_over:
            raise httpx2.ReadError("the connection has ended")
        if not self._connection.transport.is_closing():
            self._connection.transport.resume_reading()
        self.news.clear()
        await self.news.wait()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self.chunks or not self._is_over:
            if self.chunks:
                yield self.chunks.popleft()
            else:
                await self.more()

    async def aclose(self) -> None:
        if not self._is_over:
            self._connection.close_in(_SECONDS_TO_END)
