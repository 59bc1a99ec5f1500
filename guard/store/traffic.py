"""How one process's transactions reach a database: in groups, and in turn where they contend."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from guard.common.errors import GuardError, StoreError
from guard.store import databases
from guard.store.databases import Busy, Changes, Channel, Conflict, Database, Lost, Query, Verdicts
from guard.store.groups import Groups, Member

_TRIES_WHILE_BUSY = 4
_CHAINING_DELAY_SECONDS = 0.2
_RETRY_SECONDS = 1
_LONGEST_TURN_SECONDS = 2

Commit: TypeAlias = Member[Changes, None]
Fetch: TypeAlias = Member[Sequence[Query], list[list[Any]] | None]


class Turn(NamedTuple):
    """A step: waiting for those in this process who came first to a contended key."""

    key: str
    future: Future[None]

    def start(self) -> Future[None]:
        return self.future

    def run(self) -> None:
        # A turn only saves work. Its holder may be a task of the loop that this thread is blocking.
        wait([self.future], _LONGEST_TURN_SECONDS)


class Traffic:
    """One process's queues before a database, and what it still owes that database."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self.commits = Groups(self._commit, is_remote=database.is_remote)
        self.fetches = Groups(self._fetch, is_remote=database.is_remote)
        self.turns: dict[str, deque[Turn]] = {}
        self._at_once = 2 if database.is_remote else 1
        """On a server, the second already waits for the lock, and gets it with no delay."""
        self.jobs = deque[Callable[[], object]]()
        """Each undoes an allow that reached nobody, as soon as the database is back."""
        self._working, self._worker = threading.Lock(), 0
        self._chaining, self._chained_from = threading.Lock(), 0.0
        self._is_behind = self.is_keeping_up = self.is_closed = False

    def queue_for(self, key: str) -> Turn:
        with self._lock:
            (queue := self.turns.setdefault(key, deque())).append(turn := Turn(key, Future()))
            if len(queue) <= self._at_once:
                turn.future.set_result(None)
        return turn

    def leave(self, turn: Turn) -> None:
        with self._lock:
            had_turn = (queue := self.turns[turn.key]).index(turn) < self._at_once
            queue.remove(turn)
            is_next = had_turn and len(queue) >= self._at_once
            successor = queue[self._at_once - 1] if is_next else None
            if not queue:
                del self.turns[turn.key]
        if successor:
            successor.future.set_result(None)

    def commit(self, channel: Channel, group: Sequence[Changes]) -> Verdicts:
        """Where an answer is lost, it finds out what has happened, or has that undone later."""
        if not self._database.is_remote:
            return channel.commit(group)
        doubtful = list(group)
        try:
            verdicts = channel.commit(group)
            doubtful = [e for e, it in zip(group, verdicts, strict=True) if isinstance(it, Lost)]
            with suppress(StoreError):
                for at, changes in enumerate(group):
                    if isinstance(verdicts[at], Lost):
                        has_happened = self._database.has_committed(changes.token)
                        verdicts[at] = None if has_happened else Conflict()
                        del doubtful[0]
            return verdicts
        finally:
            self.jobs.extend([partial(self._undo, changes) for changes in doubtful])
            self.keep_up()

    def _undo(self, changes: Changes) -> None:
        if self._database.has_committed(changes.token) and changes.undo:
            changes.undo()

    def do_jobs(self) -> None:
        """As many as the database will let it. A job's own transaction doesn't wait for the job."""
        me = threading.get_ident()
        if self._worker == me or not self._working.acquire(timeout=_LONGEST_TURN_SECONDS):
            return
        try:
            self._worker = me
            with suppress(GuardError):
                while self.jobs:
                    job = self.jobs[0]
                    self.jobs.rotate(-1)  # One that keeps failing holds up no other.
                    job()
                    self.jobs.remove(job)
        finally:
            self._worker = 0
            self._working.release()

    def chain_now(self) -> None:
        """Threads that ask together share the work."""
        asked_at = time.monotonic()
        if not self._chaining.acquire(timeout=databases.LOCK_TIMEOUT_SECONDS):
            raise StoreError("the store is busy")
        try:
            if self._chained_from <= asked_at:
                started = time.monotonic()
                self._database.chain(wait=True)
                self._chained_from = started
        finally:
            self._chaining.release()

    def keep_up(self) -> None:
        """Has the committed entries chained soon, and the jobs done."""
        with self._lock:
            self._is_behind = True
            if not self.is_keeping_up:
                with suppress(RuntimeError):  # The interpreter is ending. Any reader will chain.
                    threading.Thread(target=self._keep_up, name="guard-chain", daemon=True).start()
                    self.is_keeping_up = True

    def _keep_up(self) -> None:
        while True:
            time.sleep(_CHAINING_DELAY_SECONDS)
            with self._lock:
                if self.is_closed or not self._is_behind:
                    self.is_keeping_up = False
                    return
                self._is_behind = False
            is_done = False
            with suppress(StoreError):
                self.do_jobs()
                is_done = self._database.chain(wait=False)
            if self.jobs or not is_done:
                self._is_behind = True
                time.sleep(_RETRY_SECONDS)

    def _commit(self, group: Sequence[Commit]) -> None:
        verdicts = self.commit(self._database, [each.load for each in group])
        for commit, verdict in zip(group, verdicts, strict=True):
            if isinstance(verdict, Busy) and commit.tries < _TRIES_WHILE_BUSY:
                commit.start()
            elif verdict:
                commit.future.set_exception(verdict)
            else:
                commit.future.set_result(None)

    def _fetch(self, group: Sequence[Fetch]) -> None:
        """If it fails, each gets None and asks alone, since the fault may be one member's."""
        answers = None
        with suppress(StoreError, ValueError):
            answers = iter(self._database.read([query for each in group for query in each.load]))
        for fetch in group:
            fetch.future.set_result(list(islice(answers, len(fetch.load))) if answers else None)
