"""Reads server-sent events.

httpx2's own line reader has no limit, and also ends a line at U+2028, which JSON strings may hold.
"""

from collections.abc import Iterator

_LEAST_RETRY_SECONDS = 0.1


class EventReader:
    def __init__(self) -> None:
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        """Forget an event that a broken connection cut short."""
        self._line, self._data = bytearray(), bytearray()
        self._id, self._after_return = self.last_id, False

    @property
    def held(self) -> int:
        return len(self._line) + len(self._data)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each event that this chunk completes."""
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            if not piece.endswith((b"\r", b"\n")):
                return
            line, self._line = bytes(self._line).rstrip(b"\r\n"), bytearray()
            if line:
                self._field(line)
            else:
                data, self._data, self.last_id = bytes(self._data), bytearray(), self._id
                yield data

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"id" and value.isascii():
            self._id = value.decode()
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = max(float(value) / 1000, _LEAST_RETRY_SECONDS)
