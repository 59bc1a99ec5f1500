"""Keeps the recording of results that no decision reads out of the way of the calls."""

import asyncio
from collections.abc import Callable
from typing import Any

from guard.evidence.steps import Steps
from guard.integrations.mcp.endpoint import run

_SECONDS_IDLE = 0.005


class Backlog:
    """Each is worked out while the server has the next call, and shares a later decision's commit.

    If no call comes, it is done after a few milliseconds.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[Steps[None], object]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._may_commit = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, steps: Steps[None], data: object) -> None:
        self._waiting.append((steps, data))
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_SECONDS_IDLE, self._flush)

    def prepare(self) -> None:
        for steps, data in self._waiting:
            task = asyncio.create_task(run(_pausing(steps, self._may_commit.wait), data))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting.clear()

    def commit(self) -> None:
        self._may_commit.set()
        self._may_commit = asyncio.Event()

    async def close(self) -> None:
        self._flush()
        await asyncio.gather(*self._tasks)

    def _flush(self) -> None:
        self.prepare()
        self.commit()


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
