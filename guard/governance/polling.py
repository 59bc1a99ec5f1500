"""Calls a method again and again in the background, for as long as its object is in use."""

import logging
import os
import threading
import weakref
from collections.abc import Callable

_RUNNING: "weakref.WeakSet[Poller]" = weakref.WeakSet()


class Poller:
    def __init__(self, poll: Callable[[], None], seconds: float) -> None:
        self._poll, self.seconds = weakref.WeakMethod(poll), seconds
        self.start()
        _RUNNING.add(self)

    def stop(self) -> None:
        _RUNNING.discard(self)
        self._stopped.set()

    def start(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="guard-policy", daemon=True).start()

    def _run(self) -> None:
        while not self._stopped.wait(self.seconds) and (poll := self._poll()):
            try:
                poll()
            except Exception:  # Whatever went wrong, the next edit must still be seen.
                logging.getLogger("guard").exception("looking for a new policy failed")
            del poll


def _restart_all() -> None:
    """A pre-forking server's workers inherit the gate, but none of its threads."""
    for poller in list(_RUNNING):
        poller.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
