"""Threads for work that may hang."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

ResultT = TypeVar("ResultT")

_IDLE_SECONDS = 10


class Workers:
    """Up to `size` threads, made as they are needed.

    Python would wait for a `ThreadPoolExecutor`'s at exit, and one of those takes no more work
    once the main thread has ended, though others may go on deciding.
    """

    def __init__(self, size: int) -> None:
        self._jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]()
        self._lock, self._room = threading.Lock(), size
        self._spare = 0
        """The threads that have no job, less the jobs that have no thread."""

    def submit(self, work: Callable[[], ResultT]) -> Future[ResultT]:
        """It runs with the caller's context variables."""
        with self._lock:
            if self._spare <= 0 and self._room:
                threading.Thread(target=self._serve, name="evidence", daemon=True).start()
                self._room, self._spare = self._room - 1, self._spare + 1
            self._spare -= 1
        future: Future[ResultT] = Future()
        self._jobs.put((future, partial(copy_context().run, work)))
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._room, self._spare = self._room + 1, self._spare - 1
                        return

    def _run(self, future: Future[Any], work: Callable[[], Any]) -> None:
        settle: Callable[[], object] = tuple
        if future.set_running_or_notify_cancel():
            try:
                settle = partial(future.set_result, work())
            except BaseException as error:
                settle = partial(future.set_exception, error)
        with self._lock:  # First, so that the caller's next job finds this thread.
            self._spare += 1
        settle()
