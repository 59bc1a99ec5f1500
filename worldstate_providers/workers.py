"""Threads for work that may hang."""

import operator
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    import asyncio

ResultT = TypeVar("ResultT")
_Future: TypeAlias = "Future[Any] | asyncio.Future[Any]"
_Job: TypeAlias = tuple["_Future", Callable[[], Any], Callable[..., object]]
"""Where its result goes, the work, and what calls a function in the future's own thread."""

_IDLE_SECONDS = 10


class Workers:
    """Up to `size` threads, made as they are needed.

    Python would wait for a `ThreadPoolExecutor`'s at exit, and one of those takes no more work
    once the main thread has ended, though others may go on deciding.
    """

    def __init__(self, size: int) -> None:
        self._jobs = SimpleQueue[_Job]()
        self._lock, self._room = threading.Lock(), size
        self._spare = 0
        """The threads that have no job, less the jobs that have no thread."""

    def submit(self, work: Callable[[], ResultT]) -> Future[ResultT]:
        """It runs with the caller's context variables, unless it is cancelled first."""
        future: Future[ResultT] = Future()
        self._start(future, work, operator.call)
        return future

    def asubmit(
        self, work: Callable[[], ResultT], loop: "asyncio.AbstractEventLoop"
    ) -> "asyncio.Future[ResultT]":
        """Quicker than wrapping `submit`'s future."""
        self._start(future := loop.create_future(), work, loop.call_soon_threadsafe)
        return future

    def _start(self, future: _Future, work: Callable[[], Any], call: Callable[..., object]) -> None:
        with self._lock:
            if self._spare <= 0 and self._room:
                threading.Thread(target=self._serve, name="evidence", daemon=True).start()
                self._room, self._spare = self._room - 1, self._spare + 1
            self._spare -= 1
        self._jobs.put((future, partial(copy_context().run, work), call))

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._room, self._spare = self._room + 1, self._spare - 1
                        return

    def _run(self, future: _Future, work: Callable[[], Any], call: Callable[..., object]) -> None:
        result, failure = None, None
        try:
            result = None if future.done() else work()
        except BaseException as error:
            failure = error
        with self._lock:  # First, so that the caller's next job finds this thread.
            self._spare += 1
        with suppress(RuntimeError):  # The loop has closed.
            call(_settle, future, result, failure)


def _settle(future: _Future, result: Any, failure: BaseException | None) -> None:
    with suppress(InvalidStateError):  # Another thread has just cancelled it.
        if not future.done():
            future.set_exception(failure) if failure else future.set_result(result)
