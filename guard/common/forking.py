"""Keeps the gate sound across `os.fork`, whose child has its parent's memory but no threads."""

import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Generic, ParamSpec, TypeVar
from weakref import WeakSet

ValueT = TypeVar("ValueT")
Params = ParamSpec("Params")

before_fork: list[Callable[[], object]] = []
"""Called while every lock from `new_lock` is held."""

_locks: "WeakSet[threading.RLock]" = WeakSet()
_registry = threading.RLock()
_taken: "list[threading.RLock]" = []
_generation = 0


def new_lock() -> threading.RLock:
    """A lock that a fork waits for, so a child finds it free, and what it guards in one piece."""
    with _registry:
        _locks.add(lock := threading.RLock())
    return lock


def without_fork(work: Callable[Params, ValueT]) -> Callable[Params, ValueT]:
    """For code in C that takes locks of its own. A fork waits for every thread that is in it."""

    @wraps(work)
    def shielded(*args: Params.args, **kwargs: Params.kwargs) -> ValueT:
        with _thread.lock:
            return work(*args, **kwargs)

    return shielded


class _Thread(threading.local):
    def __init__(self) -> None:
        self.lock = new_lock()


_thread = _Thread()


class PerProcess(Generic[ValueT]):
    """A value of which each process makes its own, such as a thread with its queue.

    A child keeps its parent's too, because finalising that could disturb the parent.
    """

    def __init__(self, make: Callable[[], ValueT]) -> None:
        self._make, self._made = make, dict[tuple[int, int], ValueT]()

    def __call__(self) -> ValueT:
        # The pid tells of a fork made in C, and the generation of a pid that has come round again.
        process = os.getpid(), _generation
        return self._made.get(process) or self._made.setdefault(process, self._make())


def _take_all() -> None:
    """It waits long for a lock only while holding no other, so their order doesn't matter."""
    busy: threading.RLock | None = _registry
    while busy:
        busy.acquire()
        taken, busy = [busy], _registry
        if _registry.acquire(blocking=False):
            taken.append(_registry)
            for busy in _locks:
                if not busy.acquire(timeout=0.05):
                    break
                taken.append(busy)
            else:
                _taken[:], taken, busy = taken, [], None
        for lock in taken:
            lock.release()
    for prepare in before_fork:
        prepare()


def _release_all() -> None:
    taken, _taken[:] = _taken[:], []
    for lock in taken:
        lock.release()


def _start_child() -> None:
    global _generation
    _generation += 1
    _release_all()
    # The gate imports much on first use, and an import that another thread had begun never ends.
    importing = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    for name, reference in list(importing.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del importing[name]
            sys.modules.pop(name, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_start_child)
