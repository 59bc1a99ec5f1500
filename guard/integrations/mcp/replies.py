"""A server's HTTP reply, and the messages in it: one JSON text, or a stream of events."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import httpx2

from guard.integrations.mcp.endpoint import UpstreamError
from guard.integrations.mcp.frames import MAX_SERVER_BYTES, Frame, read_from_server

EVENTS = "text/event-stream"
_SOONEST_MS, _LATEST_MS = 100, 3_600_000
_BOM = b"\xef\xbb\xbf"


@dataclass
class Place:
    """Where a stream of events may be resumed, and how soon."""

    last_id: str | None = None
    retry_seconds: float = 1


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    chunks: AsyncIterable[bytes]
    aclose: Callable[[], Awaitable[None]]

    @property
    def is_stream(self) -> bool:
        media_type = self.headers.get("content-type", "").partition(";")[0]
        return self.status < 300 and media_type.strip().lower() == EVENTS

    async def frames(self, place: Place) -> AsyncIterator[Frame]:
        """Ends early if the connection breaks."""
        events, body = _Events(place) if self.is_stream else None, bytearray()
        try:
            async for chunk in self.chunks:
                if events is None:
                    body += chunk
                    _require_small(len(body))
                    continue
                for data in events.ended_by(chunk):
                    if frame := read_from_server(data):
                        yield frame
        except httpx2.HTTPError:
            return
        if body and (whole := read_from_server(bytes(body))):
            yield whole


class _Events:
    """Reads server-sent events as bytes. httpx's reader takes as long as the gate's decision."""

    def __init__(self, place: Place) -> None:
        self._place, self._id = place, b""
        self._line, self._data = bytearray(), bytearray()
        self._follows_return = False

    def ended_by(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each event that the chunk completes."""
        if not chunk:
            return
        rest = chunk.removeprefix(b"\n") if self._follows_return else chunk
        self._follows_return = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            _require_small(len(self._line) + len(self._data))
            if not piece.endswith((b"\n", b"\r")):
                return
            line = bytes(self._line).rstrip(b"\r\n").removeprefix(_BOM)
            self._line.clear()
            if line:
                name, _, value = line.partition(b":")
                self._take(name, value.removeprefix(b" "))
                continue
            self._place.last_id = self._id.decode() or self._place.last_id
            data, self._data = self._data, bytearray()
            yield data.decode(errors="replace").encode()

    def _take(self, name: bytes, value: bytes) -> None:
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"id" and value.isascii() and b"\0" not in value:
            self._id = value
        elif name == b"retry" and value.isdigit():
            self._place.retry_seconds = min(max(float(value), _SOONEST_MS), _LATEST_MS) / 1000


def _require_small(size: int) -> None:
    if size > MAX_SERVER_BYTES:
        raise UpstreamError(f"the server sent a message of over {MAX_SERVER_BYTES} bytes")
