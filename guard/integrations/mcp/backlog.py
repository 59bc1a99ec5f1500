"""Keeps the recording of results that no decision reads out of the way of the calls."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from guard.evidence.steps import Steps
from guard.integrations.mcp.endpoint import run

_SECONDS_IDLE, _SECONDS_AT_MOST = 0.005, 0.05


class Backlog:
    """Each is worked out while the server has the next call, and shares a later decision's commit.

    If no call comes, it is done after a few milliseconds. A flush stops the loop, so one that is
    due while the next call is under way is put off a little.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[Steps[None], object]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._may_commit = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._latest = 0.0

    def add(self, steps: Steps[None], data: object) -> None:
        self._waiting.append((steps, data))
        self._latest = time.monotonic() + _SECONDS_AT_MOST
        self._flush_in(_SECONDS_IDLE)

    def prepare(self) -> None:
        for steps, data in self._waiting:
            task = asyncio.create_task(run(_pausing(steps, self._may_commit.wait), data))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting.clear()

    def commit(self) -> None:
        """Along with the decision that is about to be made."""
        self._may_commit.set()
        self._may_commit = asyncio.Event()
        if self._waiting:
            self._flush_in(self._latest - time.monotonic())

    def flush(self) -> None:
        self.prepare()
        self.commit()

    async def close(self) -> None:
        self.flush()
        await asyncio.gather(*self._tasks)

    def _flush_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.flush)


def _pausing(steps: Steps[None], pause: Callable[[], Any]) -> Steps[None]:
    """The same steps, with a pause before the first that waits."""
    try:
        wait = next(steps)
        yield pause
        while True:
            try:
                reply = yield wait
            except Exception as error:
                wait = steps.throw(error)
            else:
                wait = steps.send(reply)
    except StopIteration:
        return
