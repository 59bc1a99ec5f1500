"""One HTTP/1.1 connection: uvicorn's fast parser, with two of its gaps closed."""

import asyncio
from typing import Any, cast

import httptools
from starlette.responses import Response
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

MOST_HEADER_BYTES = 65536
_CYCLE, _ENDING = "sealguard.cycle", "sealguard.ending"


def ending(scope: Scope) -> asyncio.Event:
    """Set when the client goes or the server shuts down, for a request that may wait long."""
    event: asyncio.Event = scope.get(_ENDING) or scope.setdefault(_ENDING, asyncio.Event())
    return event


def has_arrived(scope: Scope) -> bool:
    """Whether the request's whole body is here, so that reading it won't wait."""
    return _CYCLE in scope


def has_gone(scope: Scope) -> bool:
    """Whether the connection has ended, so that nothing more will be written to it."""
    return _CYCLE in scope and bool(scope[_CYCLE].transport.is_closing())


def sent_whole(scope: Scope, response: Response) -> bool:
    """Send the usual response in one write, where ASGI takes two. False if it is not usual."""
    cycle: RequestResponseCycle | None = scope.pop(_CYCLE, None)
    if not (cycle and cycle.keep_alive and scope["method"] == "POST"):
        return False
    if cycle.flow.write_paused or cycle.transport.is_closing():
        return False
    headers = map(b": ".join, (*cycle.default_headers, *response.raw_headers))
    head = STATUS_LINE[response.status_code] + b"\r\n".join(headers)
    cycle.transport.write(b"".join((head, b"\r\n\r\n", response.body)))
    cycle.response_started = cycle.response_complete = True
    cycle.on_response()
    return True


class Connection(HttpToolsProtocol):
    """Left alone, it keeps headers of any size, and drops the body after an `Upgrade` header."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(b"")  # Stops the idle timer.
        self._header_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP.")
        else:
            if self._header_bytes > MOST_HEADER_BYTES:
                self.send_400_response(f"The headers are larger than {MOST_HEADER_BYTES} bytes.")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end()

    def shutdown(self) -> None:
        super().shutdown()
        self._end()

    def _end(self) -> None:
        if self.cycle:
            ending(cast(Scope, self.cycle.scope)).set()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            scope: Any = self.scope
            if not self.cycle.response_complete:
                scope[_CYCLE] = self.cycle
            super().on_message_complete()

    def _parse(self, data: bytes) -> None:
        """Java's client offers HTTP/2 by default. The request is read again without the offer."""
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                kept = [each for each in self.headers if each[0] != b"upgrade"]
                if len(kept) == len(self.headers):
                    raise httptools.HttpParserError("CONNECT is not served") from None
                line = b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)
                data = b"\r\n".join([line, *map(b": ".join, kept), b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)
