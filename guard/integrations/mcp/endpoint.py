"""The two sides of the proxy: what a client's transport talks to, and the server behind it."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from guard.api.session import Session
from guard.common.errors import GuardError, RefusedError
from guard.common.lanes import lane_of
from guard.evidence.async_steps import Run
from guard.evidence.steps import Steps
from guard.integrations.mcp.frames import (
    INVALID_REQUEST,
    Emit,
    Frame,
    Id,
    InternalError,
    ProtocolError,
)

ResultT = TypeVar("ResultT")

LOG = logging.getLogger("guard.mcp")
_MOST_IN_FLIGHT = 1000
_MOST_CANCELLED = 10_000
_SECONDS_TO_SETTLE = 5


class WithdrawnError(Exception):
    """The client no longer wants an answer."""


@dataclass
class Flight:
    """A request that has no answer yet.

    Its task is interrupted only while it waits for the server or the user, so that a decision in
    the making is always seen to its end, and its reservation accounted for.
    """

    request: Frame
    emit: Emit
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    notice: Frame | None = None
    """The client's `notifications/cancelled`."""
    _waiting: asyncio.Task[Any] | None = None

    def cancel(self) -> None:
        if self._waiting and not self.cancelled.is_set():
            self._waiting.cancel()
        self.cancelled.set()

    async def unless_cancelled(self, work: Coroutine[Any, Any, ResultT]) -> ResultT:
        if self.cancelled.is_set():
            work.close()
            raise WithdrawnError
        self._waiting = task = asyncio.current_task()
        try:
            return await work
        except asyncio.CancelledError:
            if task and self.cancelled.is_set() and not task.uncancel():
                raise WithdrawnError from None
            raise
        finally:
            self._waiting = None


def run(steps: Steps[ResultT], data: object = None) -> Coroutine[Any, Any, ResultT]:
    """`run_async`, on a loop that is the proxy's own, and so may as well make the commits."""
    return Run(steps, lane_of(data), owns_loop=True).result()


class Endpoint(ABC):
    """One client's requests, each in a task of its own."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        """Set once nothing more can be answered."""
        self._flights: dict[str, Flight] = {}
        self._tasks: dict[asyncio.Task[None], Flight] = {}
        self._cancelled: dict[str, None] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def start(self, request: Frame, emit: Emit) -> asyncio.Task[None]:
        """`emit` gets the messages about the request, and last its response, unless cancelled."""
        # Some servers read "1" as 1. A cancelled request may still be answered, so it keeps its id.
        key = str(request.id)
        if key in self._flights or key in self._cancelled:
            raise ProtocolError(INVALID_REQUEST, f"the id {key[:40]!r} is already in use")
        if len(self._flights) >= _MOST_IN_FLIGHT:
            problem = f"at most {_MOST_IN_FLIGHT} requests may wait at once"
            raise InternalError(problem, request.id)
        if self.ended.is_set():
            raise InternalError("the connection has ended", request.id)
        flight = self._flights[key] = Flight(request, emit)
        task = asyncio.create_task(self._fly(key, flight))
        self._tasks[task] = flight
        task.add_done_callback(self._tasks.pop)
        return task

    async def take(self, frame: Frame) -> None:
        """A notification, or the client's response to a request."""
        is_cancel = frame.method == "notifications/cancelled"
        if not (is_cancel and self.cancel(frame.params.get("requestId"), frame)):
            await self._take(frame)

    def cancel(self, id: object, notice: Frame | None = None) -> bool:
        if flight := self._flights.get(str(id)):
            flight.notice = notice
            flight.cancel()
        return flight is not None

    async def drain(self, seconds: float) -> None:
        """Wait for the answers that are due. A subscription has none."""
        due = [
            task
            for task, flight in self._tasks.items()
            if flight.request.method != "subscriptions/listen"
        ]
        if due:
            await asyncio.wait(due, timeout=seconds)

    async def close(self) -> None:
        self.ended.set()
        for flight in self._flights.values():
            flight.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_SECONDS_TO_SETTLE)
        await self._close()

    async def _fly(self, key: str, flight: Flight) -> None:
        answer, id = None, flight.request.id
        try:
            answer = await self._answer(flight)
        except WithdrawnError:
            self._cancelled[key] = None
            if len(self._cancelled) > _MOST_CANCELLED:
                del self._cancelled[next(iter(self._cancelled))]
        except ProtocolError as error:
            answer = error.response(id)
        except Exception as error:
            LOG.error("a request failed: %s", error, exc_info=not isinstance(error, GuardError))
            answer = InternalError().response(id)
        finally:
            del self._flights[key]
        if answer and not flight.cancelled.is_set():
            await flight.emit(answer)

    @abstractmethod
    async def _answer(self, flight: Flight) -> Frame: ...

    @abstractmethod
    async def _take(self, frame: Frame) -> None: ...

    @abstractmethod
    async def _close(self) -> None: ...


class Opener(NamedTuple):
    """Makes what a new client needs. Its session may outlive an endpoint whose server has died."""

    session: Callable[[], Awaitable[Session]]
    endpoint: Callable[[Session, Emit], Awaitable[Endpoint]]
    """Is told where to send the messages that no request asked for."""
    is_shared: bool = False
    """Whether the session is other proxies' too, or this one's after a restart."""

    async def leave(self, session: Session) -> None:
        try:
            if not self.is_shared:
                with suppress(RefusedError):  # It has expired.
                    await session.aclose()
        except GuardError as error:
            LOG.error("a session was not closed: %s", error)


class UpstreamError(InternalError):
    """The server gave no answer. It may have acted all the same."""


class NotSentError(UpstreamError):
    """The request never left, so it had no effect."""


class RenewedError(NotSentError):
    """The server had forgotten its session, and so ran nothing. There is now a new one."""


class ChallengeError(NotSentError):
    """The server wants other credentials, and so ran nothing."""

    def __init__(self, status: int, challenge: str | None) -> None:
        said = f"the server refused the proxy's credentials with HTTP {status}"
        data = {"status": status, "wwwAuthenticate": challenge}
        ProtocolError.__init__(
            self, status, f"{said}: {challenge}" if challenge else said, data=data
        )
        self._status, self._challenge = status, challenge

    def response(self, id: Id | None = None) -> Frame:
        return replace(super().response(id), status=self._status, challenge=self._challenge)


class Upstream(Protocol):
    """What the relay needs of the server behind it."""

    async def open(self, push: Emit, on_end: Callable[[], None]) -> None:
        """`push` gets the messages that belong to no request."""

    async def exchange(self, request: Frame, emit: Emit) -> Frame:
        """Send a request once, and return its response. `emit` gets the messages about it."""

    async def send(self, frame: Frame) -> None:
        """Send a notification or a response, if the server is still there."""

    async def close(self) -> None: ...
