"""How one process's transactions reach a database: in groups, and in turn where they contend."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import NamedTuple

from guard.common.errors import GuardError, StoreError
from guard.store import databases
from guard.store.databases import Busy, Changes, Conflict, Database, Lost

# Each member is a subtransaction, and PostgreSQL slows down past 64 of them.
_MOST_IN_A_GROUP = 48
_TRIES_WHILE_BUSY = 4
_IDLE_SECONDS = 1
_CHAINING_DELAY_SECONDS = 0.2
_LONGEST_TURN_SECONDS = 2
_DRAINING_SECONDS = 5

Undo = Callable[[], object] | None


class Commit:
    """A step: one transaction's changes, on their way."""

    def __init__(self, commits: "Commits", changes: Changes, undo: Undo) -> None:
        self._commits, self.changes, self.undo = commits, changes, undo
        self.future, self.tries = Future[None](), 0

    def start(self) -> Future[None]:
        self._commits.enqueue(self)
        return self.future

    def run(self) -> None:
        self._commits.lead_or_enqueue(self)
        self.future.result()


class Turn(NamedTuple):
    """A step: waiting for those in this process who came first to a contended key."""

    key: str
    future: Future[None]

    def start(self) -> Future[None]:
        return self.future

    def run(self) -> None:
        # A turn only saves work. Its holder may be a task of the loop that this thread is blocking.
        wait([self.future], _LONGEST_TURN_SECONDS)


class Commits:
    """Sends the commits that wait together in one group. Its threads end when they are idle."""

    def __init__(self, database: Database) -> None:
        self._database, self._changed = database, threading.Condition(threading.Lock())
        self._waiting = deque[Commit]()
        self._is_sending = self._has_sender = self.has_keeper = False
        self.turns: dict[str, deque[Turn]] = {}
        self.jobs = deque[Callable[[], object]]()
        """Each undoes an allow that reached nobody, as soon as the database is back."""
        self._working, self._worker = threading.Lock(), 0
        self._chaining, self._chained_from = threading.Lock(), 0.0
        self.is_unchained = False
        self.is_closed = False

    def enqueue(self, commit: Commit) -> None:
        commit.tries += 1
        with self._changed:
            self._waiting.append(commit)
            if not self._has_sender:
                threading.Thread(target=self._send_all, name="guard-commit", daemon=True).start()
                self._has_sender = True
            elif not self._is_sending:
                self._changed.notify_all()

    def lead_or_enqueue(self, commit: Commit) -> None:
        """With nobody ahead, the caller's own thread does the work."""
        with self._changed:
            is_first = not (self._is_sending or self._waiting)
            self._is_sending |= is_first
        if is_first:
            commit.tries += 1
            self._send([commit])
        else:
            self.enqueue(commit)

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: not (self._is_sending or self._waiting), _DRAINING_SECONDS
            )

    def queue_for(self, key: str) -> Turn:
        with self._changed:
            (queue := self.turns.setdefault(key, deque())).append(turn := Turn(key, Future()))
            if len(queue) == 1:
                turn.future.set_result(None)
        return turn

    def leave(self, turn: Turn) -> None:
        with self._changed:
            was_first = (queue := self.turns[turn.key])[0] is turn
            queue.remove(turn)
            successor = queue[0] if queue and was_first else None
            if not queue:
                del self.turns[turn.key]
        if successor:
            successor.future.set_result(None)

    def resolved(self, verdict: StoreError | None, undo: Undo) -> StoreError | None:
        """Finds out what came of a commit whose answer was lost, or else notes it for undoing."""
        if isinstance(lost := verdict, Lost):
            try:
                verdict = None if self._database.has_committed(lost.token) else Conflict()
            except StoreError:
                verdict = StoreError(str(lost))
                self._doubt(lost, undo)
        if self._database.is_remote and not isinstance(verdict, Conflict):
            self.keep_up()
        return verdict

    def _doubt(self, lost: Lost, undo: Undo) -> None:
        if undo:
            self.jobs.append(lambda: self._database.has_committed(lost.token) and undo())

    def do_jobs(self) -> None:
        """As many as the database will let it. A job's own transaction doesn't wait for the job."""
        me = threading.get_ident()
        if self._worker == me or not self._working.acquire(timeout=_LONGEST_TURN_SECONDS):
            return
        try:
            self._worker = me
            with suppress(GuardError):
                while self.jobs:
                    self.jobs.rotate(-1)  # One that keeps failing holds up no other.
                    (job := self.jobs[-1])()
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
        with self._changed:
            self.is_unchained = True
            if not self.has_keeper:
                with suppress(RuntimeError):  # The interpreter is ending. Any reader will chain.
                    threading.Thread(target=self._keep_up, name="guard-chain", daemon=True).start()
                    self.has_keeper = True

    def _keep_up(self) -> None:
        while True:
            time.sleep(_CHAINING_DELAY_SECONDS)
            with self._changed:
                if self.is_closed or not self.is_unchained:
                    self.has_keeper = False
                    return
                self.is_unchained = False
            self.do_jobs()
            try:
                is_done = self._database.chain(wait=False)
            except StoreError:
                is_done = False
            if self.jobs or not is_done:
                self.is_unchained = True
                time.sleep(_IDLE_SECONDS)

    def _send_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting and not self._is_sending, _IDLE_SECONDS
                )
                if not self._waiting:
                    self._has_sender = False
                    return
                if self._is_sending:
                    continue
                size, self._is_sending = min(len(self._waiting), _MOST_IN_A_GROUP), True
                group = [self._waiting.popleft() for _ in range(size)]
            with suppress(Exception):  # Its members have been told.
                self._send(group)

    def _send(self, group: Sequence[Commit]) -> None:
        verdicts: list[StoreError | None] = [StoreError("the store failed")] * len(group)
        try:
            verdicts = self._database.commit([commit.changes for commit in group])
        finally:
            with self._changed:
                self._is_sending = False
                if self._waiting or self.is_closed:
                    self._changed.notify_all()
            self._answer(group, verdicts)

    def _answer(self, group: Sequence[Commit], verdicts: Sequence[StoreError | None]) -> None:
        is_cut_off = False
        for commit, verdict in zip(group, verdicts, strict=True):
            if isinstance(verdict, Busy) and commit.tries < _TRIES_WHILE_BUSY:
                self.enqueue(commit)
            elif is_cut_off and isinstance(verdict, Lost):  # Each try would wait as long again.
                self._doubt(verdict, commit.undo)
                commit.future.set_exception(verdict)
            elif error := self.resolved(verdict, commit.undo):
                is_cut_off |= isinstance(verdict, Lost) and not isinstance(error, Conflict)
                commit.future.set_exception(error)
            else:
                commit.future.set_result(None)
