"""Sends what waits together in one group, so that it shares a round trip and a flush."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from guard.common.errors import StoreError

LoadT = TypeVar("LoadT")
ReplyT = TypeVar("ReplyT")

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

    def run(self) -> ReplyT:
        self._groups.add(self, may_lead=True)
        return self.future.result()


class Groups(Generic[LoadT, ReplyT]):
    """Has one group under way at a time, in a thread that ends when it is idle."""

    def __init__(
        self, send: Callable[[Sequence[Member[LoadT, ReplyT]]], None], linger: float
    ) -> None:
        """`send` settles each member's future, or starts the member again.

        Once groups begin to form, the next is given `linger` seconds to grow.
        """
        self._linger = linger
        self._send, self._changed = send, threading.Condition(threading.Lock())
        self._waiting = deque[Member[LoadT, ReplyT]]()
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
            if self._linger and 1 < size < _MOST_IN_A_GROUP:
                time.sleep(self._linger)
            with self._changed:
                self._is_sending = False
                self._wake()


def _fail(group: Sequence[Member[Any, Any]], error: BaseException) -> None:
    for member in group:
        if not member.future.done():
            member.future.set_exception(StoreError(f"the store raised {type(error).__name__}"))
