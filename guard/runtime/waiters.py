"""Those who wait for approvals. One thread looks at the store for all of them."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from guard.common.errors import GuardError, RefusedError
from guard.common.forking import PerProcess, new_lock
from guard.evidence.steps import Steps
from guard.runtime.clock import Clock
from guard.session.approvals import Approvals
from guard.store import Store

_SHORTEST_PAUSE_SECONDS = 0.2
_MOST_READS_A_SECOND = 500


class Alarm:
    """Wakes one waiter. Plain code blocks on it, and async code awaits it and holds no thread."""

    def __init__(self, deadline: float) -> None:
        from concurrent.futures import Future

        self._deadline, self._rung = deadline, Future[bool]()

    def ring(self, *, may_look: bool = True) -> None:
        if not self._rung.done():
            self._rung.set_result(may_look)

    def sleep(self) -> Steps[bool]:
        """Until it rings or the time is up. Says whether the store is still there to look at."""
        # Async steps await what a callback returns, and plain ones just send it back.
        if (yield lambda: self) is self:
            with suppress(TimeoutError):
                self._rung.result(self._deadline - time.monotonic())
        return not self._rung.done() or self._rung.result()

    def __await__(self) -> Generator[Any, None, object]:
        import asyncio

        rung = asyncio.wrap_future(self._rung)
        return asyncio.wait([rung], timeout=self._deadline - time.monotonic()).__await__()


class Waiters:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock, self._lock, self._is_closed = store, clock, new_lock(), False
        self._state = PerProcess(_State)

    @contextmanager
    def alarm(self, approval_id: str, deadline: float) -> Iterator[Alarm]:
        """One that rings when the approval may no longer be pending."""
        alarm, state = Alarm(deadline), self._state()
        with self._lock:
            state.alarms.setdefault(approval_id, set()).add(alarm)
            if self._is_closed:
                alarm.ring(may_look=False)
            elif not state.is_watched:
                threading.Thread(target=self._watch, name="guard-waiters", daemon=True).start()
                state.is_watched = True
        try:
            yield alarm
        finally:
            with self._lock:
                state.alarms[approval_id].discard(alarm)
                if not state.alarms[approval_id]:
                    del state.alarms[approval_id]

    def wake(self, *approval_ids: str) -> None:
        with self._lock:
            for each in approval_ids:
                for alarm in list(self._state().alarms.get(each, ())):
                    alarm.ring(may_look=not self._is_closed)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.wake(*self._state().alarms)

    def _watch(self) -> None:
        """For what other processes answer, and what expires."""
        state, ids = self._state(), list[str]()
        while True:
            time.sleep(max(_SHORTEST_PAUSE_SECONDS, len(ids) / _MOST_READS_A_SECOND))
            with self._lock:
                if self._is_closed or not (ids := list(state.alarms)):
                    state.is_watched = False
                    return
            with suppress(GuardError), self._store.reading() as reader:  # It may come back.
                read = partial(_closed, Approvals(reader, self._clock(), self._clock.doubts), ids)
                reader.prefetch(read)
                closed = read()
                self.wake(*closed)


class _State:
    def __init__(self) -> None:
        self.alarms: dict[str, set[Alarm]] = {}
        self.is_watched = False


def _closed(approvals: Approvals, ids: list[str]) -> list[str]:
    def is_pending(id: str) -> bool:
        with suppress(RefusedError):  # It has gone with its session.
            return bool(approvals.get(id)["status"] == "pending")
        return False

    return [each for each in ids if not is_pending(each)]
