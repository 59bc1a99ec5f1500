"""Blocking connections that threads, event loops and forks can share, under a total deadline.

No driver keeps a deadline against a server that is silent or drips bytes. So connecting is left to
a thread that the caller can walk away from, and a watchdog cuts off a connection that is overdue.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, Protocol, TypeVar

from worldstate_providers.protocol import ProviderError
from worldstate_providers.workers import Workers

_IDLE_SECONDS = 30
"""A firewall may forget a connection that is idle for longer, and tell neither end."""


class Link(Protocol):
    """One connection."""

    def abort(self) -> None:
        """From another thread, make the work that is under way fail soon."""

    def close(self) -> None: ...


class HungUpError(ProviderError):
    """The connection was lost. If it had been idle, the work is tried once more on a new one."""


LinkT = TypeVar("LinkT", bound=Link)
ResultT = TypeVar("ResultT")


class _Watchdog:
    def __init__(self) -> None:
        self._lock, self._sooner = threading.Lock(), threading.Event()
        self._deadlines: dict[Link, float] = {}
        self._wakes_at = math.inf
        self._thread: threading.Thread | None = None

    def watch(self, link: Link, deadline: float) -> None:
        with self._lock:
            if not self._thread:
                thread = threading.Thread(target=self._run, name="evidence-deadlines", daemon=True)
                thread.start()
                self._thread = thread
            self._deadlines[link] = deadline
            if deadline < self._wakes_at:
                self._wakes_at = deadline
                self._sooner.set()

    def forget(self, link: Link) -> None:
        with self._lock:
            del self._deadlines[link]

    def _run(self) -> None:
        while True:
            with self._lock:
                self._sooner.clear()
                if self._wakes_at <= (now := time.monotonic()):
                    for link, deadline in self._deadlines.items():
                        if deadline <= now:
                            with suppress(Exception):
                                link.abort()
                            self._deadlines[link] = now + 0.05  # It may have been between steps.
                    self._wakes_at = min(self._deadlines.values(), default=math.inf)
                left = self._wakes_at - now
            self._sooner.wait(min(left, 3600))


_watchdog = _Watchdog()


def _start_child() -> None:
    global _watchdog
    _watchdog = _Watchdog()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_child)


class _Share(Generic[LinkT]):
    """One process's part of a pool. A child leaves its parent's alone, as they share sockets."""

    def __init__(self, size: int) -> None:
        self.pid, self.watchdog = os.getpid(), _watchdog
        self.idle: list[tuple[LinkT, float]] = []
        self.slots = threading.Semaphore(size)
        self.threads = Workers(size)
        self.emptied_at = 0.0

    def take(self) -> LinkT | None:
        with suppress(IndexError):
            while True:
                link, since = self.idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS:
                    return link
                _close(link)
        return None

    def empty(self) -> None:
        if self.pid == os.getpid():
            self.emptied_at = time.monotonic()
            while link := self.take():
                _close(link)


class Pool(Generic[LinkT]):
    """Runs work on up to `size` connections. One whose work raises is not used again."""

    def __init__(self, connect: Callable[[], LinkT], size: int, timeout: float, name: str) -> None:
        self._connect, self._size, self._timeout, self._name = connect, size, timeout, name
        self._shares: dict[tuple[int, _Watchdog], _Share[LinkT]] = {}

    def run(self, works: Sequence[Callable[[LinkT], ResultT]]) -> list[ResultT]:
        """All at once, under one deadline. A lone one with a connection ready needs no thread."""
        share, deadline = self._share(), time.monotonic() + self._timeout
        if len(works) == 1 and share.idle and share.slots.acquire(blocking=False):
            try:
                if link := share.take():
                    return [self._use(share, link, works[0], deadline)]
            except HungUpError:
                share.empty()  # The server may have been restarted.
            finally:
                share.slots.release()
        futures = [share.threads.submit(partial(self._work, share, e, deadline)) for e in works]
        try:
            return [each.result(deadline - time.monotonic()) for each in futures]
        except TimeoutError:
            raise self._too_late() from None
        finally:
            for each in futures:
                each.cancel()

    async def arun(self, works: Sequence[Callable[[LinkT], ResultT]]) -> list[ResultT]:
        import asyncio

        share, deadline = self._share(), time.monotonic() + self._timeout
        loop, submit = asyncio.get_running_loop(), share.threads.asubmit
        futures = [submit(partial(self._work, share, each, deadline), loop) for each in works]
        try:
            async with asyncio.timeout(self._timeout):
                return [await each for each in futures]
        except TimeoutError:
            raise self._too_late() from None
        finally:
            for each in futures:
                if not each.cancel() and not each.cancelled():
                    each.exception()  # Or asyncio would log it as forgotten.

    def close(self) -> None:
        """Work under way finishes, and later work connects again."""
        for share in list(self._shares.values()):
            share.empty()

    def _share(self) -> _Share[LinkT]:
        if (share := self._shares.get(process := (os.getpid(), _watchdog))) is None:
            share = self._shares.setdefault(process, _Share(self._size))
            weakref.finalize(self, share.empty)
        return share

    def _work(
        self, share: _Share[LinkT], work: Callable[[LinkT], ResultT], deadline: float
    ) -> ResultT:
        left = deadline - time.monotonic()
        if left <= 0 or not share.slots.acquire(timeout=left):
            raise self._too_late()
        try:
            if link := share.take():
                with suppress(HungUpError):
                    return self._use(share, link, work, deadline)
            return self._use(share, None, work, deadline)
        finally:
            share.slots.release()

    def _use(
        self,
        share: _Share[LinkT],
        link: LinkT | None,
        work: Callable[[LinkT], ResultT],
        deadline: float,
    ) -> ResultT:
        started, is_sound = time.monotonic(), False
        try:
            link = link or self._connect()
            share.watchdog.watch(link, deadline)
            try:
                result = work(link)
            finally:
                share.watchdog.forget(link)
            # What was cut off may look finished.
            is_sound = time.monotonic() < deadline
        except Exception:
            if time.monotonic() < deadline:
                raise
        finally:
            if link and is_sound and started > share.emptied_at:
                share.idle.append((link, time.monotonic()))
            elif link:
                _close(link)
        if not is_sound:
            raise self._too_late()
        return result

    def _too_late(self) -> ProviderError:
        return ProviderError(f"{self._name} did not answer within {self._timeout:g} s")


def _close(link: Link) -> None:
    with suppress(Exception):
        link.close()
