"""Sends the webhooks that are in the store, and tries again until they arrive.

A node takes one by putting off its next try, so no other sends it meanwhile. If the node dies, that
time comes and another takes over.
"""

import logging
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from guard.common.errors import GuardError
from guard.common.forking import PerProcess
from guard.session.notifications import receiver_key, system_time
from guard.store import Store, Transaction, rows
from worldstate_providers.exact import reload

if TYPE_CHECKING:
    from guard.runtime.webhooks import Receiver

_LOG = logging.getLogger("guard")
_SECOND = 1_000_000
_AT_ONCE = 16
_POLL_SECONDS, _CLOSING_SECONDS = 1, 2
_LEASE_SECONDS, _LONGEST_PAUSE_SECONDS = 20, 300


class Notifier:
    """Has no thread until a policy names a receiver."""

    server_url = "http://127.0.0.1:8787"
    """Where the console is, unless the policy says. A server sets it before it opens its gate."""

    def __init__(self, store: Store) -> None:
        self._store, self._sender = store, PerProcess(_Sender)
        self._receiver: Receiver | None = None
        self._urls: set[str] = set()
        """What was meant for an earlier policy's URL goes to today's."""

    def send_to(self, receiver: "Receiver | None") -> None:
        if receiver:
            self._urls = self._urls | {receiver.url}
        self._receiver = receiver
        self.wake()

    def wake(self) -> None:
        """Something may be due."""
        if self._receiver:
            self._sender().wake(self)

    def close(self) -> None:
        """Gives what is due a moment to leave. The rest stays in the store."""
        self._sender().stop()
        self._receiver = None

    def send_due(self) -> bool:
        """One round. Says whether another might find more."""
        if not (receiver := self._receiver):
            return False
        with self._store.reading() as reader:
            find = partial(reader.find, rows.NOTIFICATIONS_BY_RECEIVER, most=_AT_ONCE)
            keys = (receiver_key(reader, url) for url in self._urls)
            due = [row for key in keys for row in find(key, upto=system_time())]
        # An answer doesn't set out along with its request, which it could overtake.
        due.sort(key=lambda row: row.created, reverse=True)
        firsts = [*{reload(row.body)["data"]["id"]: row for row in due}.values()]
        if not (taken := firsts and self._store.run(partial(_take, firsts))):
            return bool(due)
        failures = receiver.send(taken, self.server_url)
        if failure := next(filter(None, failures), None):
            _LOG.warning("an approval's webhook did not arrive: %s; trying again", failure)
        self._store.run(partial(_settle, taken, failures))
        return True


class _Sender:
    """One process's thread. It holds the notifier only weakly, and ends with it."""

    def __init__(self) -> None:
        self._woken, self._starting, self._is_closing = threading.Event(), threading.Lock(), False
        self._thread: threading.Thread | None = None

    def wake(self, notifier: Notifier) -> None:
        self._woken.set()
        if self._starting.acquire(blocking=False):  # Never released.
            run = partial(self._run, weakref.WeakMethod(notifier.send_due))
            self._thread = thread = threading.Thread(target=run, name="guard-webhooks", daemon=True)
            thread.start()
            weakref.finalize(notifier, self.stop)  # Also at exit, for a script that never closes.

    def stop(self) -> None:
        was_closing, self._is_closing = self._is_closing, True
        self._woken.set()
        if self._thread and not was_closing:
            with suppress(RuntimeError):  # The thread itself has let go of the notifier.
                self._thread.join(_CLOSING_SECONDS)

    def _run(self, method: "weakref.WeakMethod[Callable[[], bool]]") -> None:
        while send_due := method():
            self._woken.clear()
            is_last = self._is_closing
            try:
                while send_due():
                    pass
            except Exception as error:  # Whatever went wrong, the next round may not meet it.
                if not self._is_closing:
                    cause = error if isinstance(error, GuardError) else type(error).__name__
                    _LOG.warning("can't send approvals' webhooks: %s", cause)
            del send_due
            if is_last:
                return
            self._woken.wait(_POLL_SECONDS)


def _take(due: list[rows.Notification], transaction: Transaction) -> list[rows.Notification]:
    """Those that no other node has taken meanwhile."""
    taken, until = [], system_time() + _LEASE_SECONDS * _SECOND
    for row in _unchanged(due, transaction):
        taken.append(replace(row, due=until, attempts=row.attempts + 1))
        transaction.put(rows.NOTIFICATIONS, taken[-1])
    return taken


def _settle(
    sent: list[rows.Notification], failures: list[str | None], transaction: Transaction
) -> None:
    now, failed = system_time(), {e.id for e, why in zip(sent, failures, strict=True) if why}
    for row in _unchanged(sent, transaction):
        is_too_old = timedelta(microseconds=now - row.created) > rows.NOTIFICATION_LIFETIME
        if row.id in failed and not is_too_old:
            pause = min(2**row.attempts * _SECOND // 4, _LONGEST_PAUSE_SECONDS * _SECOND)
            transaction.put(rows.NOTIFICATIONS, replace(row, due=now + pause))
            continue
        transaction.remove(rows.NOTIFICATIONS, row.id)
        if row.id in failed:
            _LOG.error("gave up on the webhook %s after %d tries", row.id, row.attempts)


def _unchanged(seen: list[rows.Notification], transaction: Transaction) -> list[rows.Notification]:
    def read() -> list[rows.Notification]:
        return [row for row in seen if transaction.get(rows.NOTIFICATIONS, row.id) == row]

    transaction.prefetch(read)
    return read()
