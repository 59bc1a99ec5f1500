"""The one event loop in each process that all HTTP exchanges run on.

Cancelling a task holds a total deadline even against a server that drips bytes, and connections
belong to one loop, so callers on any thread or loop hand their requests to this one.
"""

import asyncio
import os
import threading

_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()
_inherited: list[object] = []


def shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            loop = asyncio.SelectorEventLoop()
            threading.Thread(target=loop.run_forever, name="evidence-http", daemon=True).start()
            _loop = loop
        return _loop


def is_shared(loop: asyncio.AbstractEventLoop) -> bool:
    """False for a loop that a fork copied from the parent process."""
    return loop is _loop


def keep_untouched(inherited: object) -> None:
    """Parent and child share sockets and a poller, so a child's clean-up would harm the parent."""
    _inherited.append(inherited)


def _start_afresh() -> None:
    global _lock, _loop
    keep_untouched(_loop)
    _lock, _loop = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
