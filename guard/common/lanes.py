"""Keeps slow work away from quick calls, which async code decides on its event loop.

Nobody can tell beforehand that a call will be quick. So it is tried where it is, and code that is
about to wait or to work hard says so with `needs`. The attempt then starts again in another lane.
"""

import threading
from collections.abc import Callable, Generator
from enum import IntEnum
from typing import Any, TypeVar

ResultT = TypeVar("ResultT")

_MOST_BYTES_ON_A_LOOP, _MOST_BYTES_IN_A_THREAD = 4096, 32768
_BYTES_AN_ITEM = 8


class Lane(IntEnum):
    LOOP = 0
    """Work that waits for nothing, and takes a fraction of a millisecond."""
    THREAD = 1
    """Work that may wait for a database or a lock, or take some milliseconds."""
    HEAVY = 2
    """Work that may take seconds. Little of it runs at once, since it competes for the GIL."""


class WrongLane(BaseException):
    """Ends an attempt. It is no `Exception`, so that nothing on its way takes it for a failure."""

    def __init__(self, needed: Lane) -> None:
        self.needed = needed


class _Here(threading.local):
    lane = Lane.HEAVY
    """Where this thread's steps are running. Plain code may take as long as it likes."""
    is_attempt = False


here = _Here()


def attempt(work: Callable[..., ResultT], *args: Any) -> Generator[Lane, Any, ResultT]:
    """Do work in the quickest lane that will have it. It must bear being cut off and run again."""
    while here.lane is not Lane.HEAVY:
        try:
            here.is_attempt = True
            return work(*args)
        except WrongLane as wrong:
            needed = wrong.needed
        finally:
            here.is_attempt = False
        yield needed
        if here.lane < needed:  # Plain code, called from inside other steps, can't be moved.
            break
    return work(*args)


def on_the_loop(work: Callable[..., object], *args: Any) -> None:
    """An attempt outside any steps, which is given up if it needs another lane."""
    outer, here.lane = here.lane, Lane.LOOP
    try:
        next(attempt(work, *args), None)
    finally:
        here.lane = outer


def needs(lane: Lane) -> None:
    """Say what is about to be done. It raises only inside an `attempt`."""
    if here.is_attempt and here.lane < lane:
        raise WrongLane(lane)


def lane_for(size: int) -> Lane:
    """For work on so many bytes of a caller's data."""
    if size <= _MOST_BYTES_ON_A_LOOP:
        return Lane.LOOP
    return Lane.THREAD if size <= _MOST_BYTES_IN_A_THREAD else Lane.HEAVY


def lane_of(data: object) -> Lane:
    """For work on a caller's Python values. It looks at no more of them than it has to."""
    size, waiting = 0, [data]
    while waiting and size <= _MOST_BYTES_IN_A_THREAD:
        if isinstance(value := waiting.pop(), (str, bytes)):
            size += len(value)
        elif isinstance(value, (dict, list, tuple, set)):
            size += _BYTES_AN_ITEM * len(value)
            if size <= _MOST_BYTES_IN_A_THREAD:
                waiting += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__pydantic_fields__") or hasattr(value, "__dataclass_fields__"):
            waiting.append(getattr(value, "__dict__", None))
        elif hasattr(value, "__iter__"):
            size += _MOST_BYTES_ON_A_LOOP + 1  # Going through it may use it up.
    return lane_for(size)
