"""Sends what waits together in one group, so that it shares a round trip and a flush."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar

from guard.common.errors import StoreError
from guard.common.lanes import on_the_loop

LoadT = TypeVar("LoadT")
ReplyT = TypeVar("ReplyT")
Soon = Callable[[Callable[[], object]], object]
"""Has something called in an event loop's next turn."""

# Each member of a commit is a subtransaction, and PostgreSQL slows down past 64 of them.
_MOST_IN_A_GROUP = 48
_IDLE_SECONDS = 1
_DRAINING_SECONDS = 5


class Member(Generic[LoadT, ReplyT]):
    """A step: one load on its way, with the `future` of its reply."""

    def __init__(self, groups: "Groups[LoadT, ReplyT]", load: LoadT) -> None:
        self._groups, self.load = groups, load
        self.future: Future[ReplyT] = Future()
        self.tries = 0

    def start(self) -> Future[ReplyT]:
        self._groups.add(self, may_lead=False)
        return self.future

    def start_on(self, soon: Soon) -> Future[ReplyT]:
        self._groups.add_on(self, soon)
        return self.future

    def run(self) -> ReplyT:
        self._groups.add(self, may_lead=True)
        return self.future.result()


class Groups(Generic[LoadT, ReplyT]):
    """Has one group under way at a time, in a thread that ends when it is idle."""

    def __init__(
        self, send: Callable[[Sequence[Member[LoadT, ReplyT]]], None], *, is_remote: bool
    ) -> None:
        """`send` settles each member's future, or starts the member again."""
        self._is_remote = is_remote
        self._send, self._changed = send, threading.Condition(threading.Lock())
        self._waiting = deque[Member[LoadT, ReplyT]]()
        self._on_the_loop: list[Member[LoadT, ReplyT]] = []
        self._is_sending = self._has_thread = self._is_draining = False

    def add(self, member: Member[LoadT, ReplyT], *, may_lead: bool) -> None:
        """If it `may_lead` and nobody is ahead, the caller's own thread does the work."""
        is_leader = False
        try:
            with self._changed:
                member.tries += 1
                if may_lead and not (self._is_sending or self._waiting):
                    is_leader = self._is_sending = True
                else:
                    self._waiting.append(member)
                    self._wake()
            if is_leader:
                self._send([member])
        except BaseException as error:
            if is_leader:
                _fail([member], error)
            raise
        finally:
            if is_leader:
                self._is_sending = False  # Here, where Ctrl-C can't come between.
                with self._changed:
                    self._wake()

    def add_on(self, member: Member[LoadT, ReplyT], soon: Soon) -> None:
        """For the one event loop that may send its own groups, which spares it two hand-overs."""
        member.tries += 1
        self._on_the_loop.append(member)
        if len(self._on_the_loop) == 1:
            soon(partial(self._gather, soon, 2))

    def _gather(self, soon: Soon, turns_left: int) -> None:
        """A request that has arrived takes two turns to get here, and is worth waiting for."""
        if turns_left and len(self._on_the_loop) < _MOST_IN_A_GROUP:
            soon(partial(self._gather, soon, turns_left - 1))
        else:
            self._send_gathered()

    def _send_gathered(self) -> None:
        """Where it would have to wait for a lock or the network, the thread takes the group."""
        group, self._on_the_loop = self._on_the_loop, []
        with self._changed:
            is_leader = not (self._is_remote or self._is_sending or self._waiting)
            self._is_sending |= is_leader
        try:
            if is_leader:
                on_the_loop(self._send, group)
        except Exception as error:
            _fail(group, error)
        finally:
            with self._changed:
                self._is_sending &= not is_leader
                self._waiting += [each for each in group if not each.future.done()]
                self._wake()

    def drain(self) -> None:
        with self._changed:
            self._is_draining = True
            self._changed.wait_for(
                lambda: not (self._is_sending or self._waiting), _DRAINING_SECONDS
            )

    def _wake(self) -> None:
        if self._waiting and not self._has_thread:
            threading.Thread(target=self._serve, name="guard-store", daemon=True).start()
            self._has_thread = True
        elif not self._is_sending and (self._waiting or self._is_draining):
            self._changed.notify_all()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting and not self._is_sending, _IDLE_SECONDS
                )
                if not self._waiting:
                    self._has_thread = False
                    return
                if self._is_sending:
                    continue
                size, self._is_sending = min(len(self._waiting), _MOST_IN_A_GROUP), True
                group = [self._waiting.popleft() for _ in range(size)]
            try:
                self._send(group)
            except Exception as error:
                _fail([each for each in group if each not in list(self._waiting)], error)
            with self._changed:
                self._is_sending = False
                self._wake()


def _fail(group: Sequence[Member[Any, Any]], error: BaseException) -> None:
    for member in group:
        if not member.future.done():
            member.future.set_exception(StoreError(f"the store raised {type(error).__name__}"))
