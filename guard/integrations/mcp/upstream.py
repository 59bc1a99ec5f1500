"""What the relay needs of the server behind it."""

from collections.abc import Callable
from typing import Protocol

from guard.integrations.mcp.frames import INTERNAL_ERROR, Emit, Frame, ProtocolError


class UpstreamError(ProtocolError):
    """The server gave no answer. It may have acted all the same."""

    def __init__(self, message: str) -> None:
        super().__init__(INTERNAL_ERROR, message)


class NotSentError(UpstreamError):
    """The request never left, so it had no effect."""


class Upstream(Protocol):
    async def open(self, push: Emit, on_end: Callable[[], None]) -> None:
        """`push` gets the messages that belong to no request."""

    async def exchange(self, request: Frame, emit: Emit) -> Frame:
        """Send a request once, and return its response. `emit` gets the messages about it."""

    async def send(self, frame: Frame) -> None:
        """Send a notification or a response, if the server is still there."""

    async def close(self) -> None: ...
