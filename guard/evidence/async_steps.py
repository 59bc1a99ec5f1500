"""Takes steps on an event loop: quick work in place, and slow work in the gate's own threads."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import ContextVar, copy_context
from threading import get_ident
from typing import Any, Generic

from guard.common.forking import PerProcess
from guard.common.lanes import Lane, here
from guard.evidence.steps import Fetch, ResultT, Steps, Undo, undo
from worldstate_providers import WorldState

_POOLS = {
    Lane.THREAD: PerProcess(lambda: ThreadPoolExecutor(64, "guard")),
    Lane.HEAVY: PerProcess(lambda: ThreadPoolExecutor(2, "guard-heavy")),
}
# Steps that are being wound up may wait for each other, so none of them may have to queue.
_WINDING_UP = PerProcess(lambda: ThreadPoolExecutor(sys.maxsize, "guard-undo"))
_CANCELLING_SECONDS = 2
_FINISHED = object()

turns: ContextVar[Mapping[Lane, asyncio.Semaphore] | None] = ContextVar("turns", default=None)
"""How many of each lane's threads the current caller may take, so that some are left for others."""


class Run(Generic[ResultT]):
    """One passage through some steps.

    If it is cancelled, a thread takes the steps as far as the next route or callback, so that no
    result is lost, and then takes back what they allowed.
    """

    def __init__(
        self, steps: Steps[ResultT], lane: Lane = Lane.LOOP, *, owns_loop: bool = False
    ) -> None:
        """A loop that does nothing but decide may as well make its own commits."""
        self._steps, self._lane, self._owns_loop = steps, lane, owns_loop
        self._undos: list[Undo] = []
        self._wait: Any = lane
        """What the steps have stopped at. Once a commit has been started, its future."""
        self._advancing: Future[None] | None = None
        self._result: ResultT

    async def result(self) -> ResultT:
        try:
            while (wait := self._wait) is not _FINISHED:
                reply = None
                if type(wait) is list and len(wait) == 1:
                    reply = [await _fetch(wait[0])]
                elif type(wait) is list:
                    reply = await asyncio.gather(*map(_fetch, wait))
                elif callable(wait):
                    reply = await reply if inspect.isawaitable(reply := wait()) else reply
                elif type(wait) is Future:
                    await _done(wait)
                if self._lane is Lane.LOOP:
                    self._advance(Lane.LOOP, reply)
                else:
                    await self._advance_in_thread(reply)
        except GeneratorExit:  # The loop has gone, so nothing can be awaited.
            with suppress(RuntimeError):
                _submit(_WINDING_UP(), self._wind_up)
            raise
        except BaseException:
            await self.abandon()
            raise
        return self._result

    async def abandon(self) -> None:
        """Take back what was allowed, since the result will reach nobody.

        It outlasts further cancellations, so that the caller's next try finds the call released.
        Only if that takes long does it leave the rest to a thread.
        """
        if self._wait is _FINISHED and not (self._undos or self._advancing):
            return
        loop = asyncio.get_running_loop()
        deadline, wound_up = (
            loop.time() + _CANCELLING_SECONDS,
            _submit(_WINDING_UP(), self._wind_up),
        )
        waiting, cancelled = _done(wound_up), None
        while not waiting.done() and (left := deadline - loop.time()) > 0:
            try:
                await asyncio.wait([waiting], timeout=left)
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    async def _advance_in_thread(self, reply: Any) -> None:
        lane = self._lane
        async with own[lane] if (own := turns.get()) else nullcontext():
            self._advancing = advancing = _submit(_POOLS[lane](), self._advance, lane, reply)
            await _done(advancing)
        self._advancing = None
        advancing.result()

    def _advance(self, lane: Lane, reply: Any = None) -> None:
        """Take the steps until they end, or have to wait or to leave this lane."""
        steps, waited, outer = self._steps, self._wait, here.lane
        self._wait, here.lane = _FINISHED, lane
        try:
            if type(waited) is not Future:
                wait = steps.send(reply)
            elif error := waited.exception():
                wait = steps.throw(error)
            else:
                wait = steps.send(waited.result())
            while type(wait) is Undo or (type(wait) is Lane and wait <= lane):
                if type(wait) is Undo:
                    self._undos.append(wait)
                wait = steps.send(None)
        except StopIteration as finished:
            self._result = finished.value
            return
        finally:
            here.lane = outer
        if isinstance(wait, Lane):
            self._wait = self._lane = wait
        elif isinstance(wait, list) or callable(wait):
            self._wait = wait
        elif self._owns_loop and lane is Lane.LOOP and hasattr(wait, "start_on"):
            self._wait = wait.start_on(asyncio.get_running_loop().call_soon)
        else:
            self._wait = wait.start()

    def _wind_up(self) -> None:
        try:
            if self._advancing and not self._advancing.cancel():
                self._advancing.result()
            while type(self._wait) in (Lane, Future):
                self._advance(Lane.HEAVY)
        finally:
            self._steps.close()
            undo(self._undos)


def _submit(pool: ThreadPoolExecutor, work: Callable[..., None], *args: Any) -> Future[None]:
    return pool.submit(copy_context().run, work, *args)


def _done(future: Future[Any]) -> asyncio.Future[None]:
    """Unlike `asyncio.wrap_future`, cancelling this leaves the work alone."""
    loop, thread = asyncio.get_running_loop(), get_ident()
    waiting: asyncio.Future[None] = loop.create_future()

    def wake() -> None:
        if not waiting.done():
            waiting.set_result(None)

    def notify(_: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            if get_ident() == thread:
                wake()
            else:
                loop.call_soon_threadsafe(wake)

    future.add_done_callback(notify)
    return waiting


async def _fetch(fetch: Fetch) -> WorldState | Exception:
    try:
        with fetch.traced() if fetch.trace else nullcontext(fetch.query) as query:
            return WorldState.model_validate(await fetch.provider.afetch(query))
    except Exception as error:
        return error
