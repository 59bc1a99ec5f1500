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
from guard.runtime.metrics import Metrics
from guard.session.notifications import receiver_key, system_time
from guard.store import Store, Transaction, rows
from worldstate_providers.exact import dumps, reload

if TYPE_CHECKING:
    from guard.runtime.webhooks import Receiver

_LOG = logging.getLogger("guard")
_SECOND = 1_000_000
_AT_ONCE, _MOST_STRAYS = 16, 1000
_POLL_SECONDS, _CLOSING_SECONDS = 1, 2
_SHARED = "shared"
"""Marks a URL that another policy may use too. What waits for it could be that one's."""
_LEASE_SECONDS, _LONGEST_PAUSE_SECONDS = 20, 300


class Notifier:
    """Has no thread until a policy names a receiver."""

    server_url = "http://127.0.0.1:8787"
    """Where the console is, unless the policy says. A server sets it before it opens its gate."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store, self._metrics, self._sender = store, metrics, PerProcess(_Sender)
        self._receiver: Receiver | None = None
        self._urls: set[str] = set()
        """What was meant for an earlier policy's URL goes to today's."""
        self._known: Receiver | None = None
        self._keys: set[str] = set()
        """Of those URLs, and of the ones that `_known` had before this process started."""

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
        if receiver is not self._known:
            self._keys |= self._store.run(partial(_keys_of, receiver, self._urls))
            self._known = receiver
            self._warn_of_strays()
        with self._store.reading() as reader:
            find = partial(reader.find, rows.NOTIFICATIONS_BY_RECEIVER, most=_AT_ONCE)
            due = [row for key in self._keys for row in find(key, upto=system_time())]
        # An answer doesn't set out along with its request, which it could overtake.
        due.sort(key=lambda row: row.created, reverse=True)
        firsts = [*{reload(row.body)["data"]["id"]: row for row in due}.values()]
        if not (taken := firsts and self._store.run(partial(_take, firsts))):
            return bool(due)
        failures = receiver.send(taken, self.server_url)
        if failure := next(filter(None, failures), None):
            _LOG.warning("an approval's webhook did not arrive: %s; trying again", failure)
        abandoned = self._store.run(partial(_settle, taken, failures))
        for row in abandoned:
            _LOG.error("gave up on the webhook %s after %d tries", row.id, row.attempts)
        delivered = failures.count(None)
        self._metrics.count_webhooks(delivered, len(failures) - delivered, len(abandoned))
        return True

    def _warn_of_strays(self) -> None:
        with self._store.reading() as reader:
            oldest = reader.find(rows.NOTIFICATIONS_BY_AGE, None, most=_MOST_STRAYS)
        if strays := sum(row.receiver not in self._keys for row in oldest):
            _LOG.warning("unsent webhooks that wait for a gate with another URL: %d", strays)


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


def _keys_of(receiver: "Receiver", urls: set[str], transaction: Transaction) -> set[str]:
    """Notes the receiver's URL in the store, and gives the key of each that has been its alone."""

    def noted(name: str) -> list[str]:
        row = transaction.get(rows.SETTINGS, f"receiver:{name}")
        return reload(row.value) if row else []

    def note(name: str, *more: str) -> list[str]:
        if (values := sorted({*(earlier := noted(name)), *more})) != earlier:
            transaction.put(rows.SETTINGS, rows.Setting(f"receiver:{name}", dumps(values)))
        return values

    own, identities = receiver_key(transaction, receiver.url), receiver.identities or [_SHARED]
    users = {*noted(own)}
    note(own, *identities, *([_SHARED] if users and users.isdisjoint(identities) else []))
    had = {key for each in receiver.identities for key in note(each, own)}
    alone = {key for key in had if _SHARED not in noted(key)}
    return {own, *alone, *(receiver_key(transaction, url) for url in urls)}


def _take(due: list[rows.Notification], transaction: Transaction) -> list[rows.Notification]:
    """Those that no other node has taken meanwhile."""
    taken, until = [], system_time() + _LEASE_SECONDS * _SECOND
    for row in _unchanged(due, transaction):
        taken.append(replace(row, due=until, attempts=row.attempts + 1))
        transaction.put(rows.NOTIFICATIONS, taken[-1])
    return taken


def _settle(
    sent: list[rows.Notification], failures: list[str | None], transaction: Transaction
) -> list[rows.Notification]:
    """Gives those that will not be tried again, though they failed."""
    abandoned = []
    now, failed = system_time(), {e.id for e, why in zip(sent, failures, strict=True) if why}
    for row in _unchanged(sent, transaction):
        is_too_old = timedelta(microseconds=now - row.created) > rows.NOTIFICATION_LIFETIME
        if row.id in failed and not is_too_old:
            pause = min(2**row.attempts * _SECOND // 4, _LONGEST_PAUSE_SECONDS * _SECOND)
            transaction.put(rows.NOTIFICATIONS, replace(row, due=now + pause))
            continue
        transaction.remove(rows.NOTIFICATIONS, row.id)
        if row.id in failed:
            abandoned.append(row)
    return abandoned


def _unchanged(seen: list[rows.Notification], transaction: Transaction) -> list[rows.Notification]:
    def read() -> list[rows.Notification]:
        return [row for row in seen if transaction.get(rows.NOTIFICATIONS, row.id) == row]

    transaction.prefetch(read)
    return read()
