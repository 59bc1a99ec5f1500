"""What is in doubt about the time, so that a wrong clock neither frees nor blocks anything."""

from datetime import datetime, timedelta
from typing import NamedTuple

from guard.store import microseconds

FAR = timedelta(days=1)
"""A date that is so far ahead of the gate's time has come from a wrong clock."""

_MOST_LAPSED = 1000


def is_ahead(moment: datetime, now: datetime) -> bool:
    return moment - now > FAR


class Leap(NamedTuple):
    """A jump ahead that the clock may yet take back. Times are in microseconds."""

    start: int
    end: int
    believed_at: int


class Doubts:
    """Shared by a gate's threads. Each attribute is replaced, and never changed."""

    def __init__(self) -> None:
        self.leaps: tuple[Leap, ...] = ()
        self.lapsed: frozenset[int] = frozenset()
        """The deadlines that have been found to be past during a leap."""
        self.lag = timedelta()
        """By how much the true time may be earlier than the gate's. Windows reach back further."""

    def surely_past(self, now: datetime) -> int:
        """The gate's time will never be before this again, so what ends earlier can be swept."""
        return min([microseconds(now), *(leap.start for leap in self.leaps)])

    def has_passed(self, deadline: int, now: int) -> bool:
        """What was once found to have expired stays so, even if the leap is taken back."""
        if deadline > now:
            return deadline in self.lapsed
        if self.leaps and deadline > self.leaps[0].start:
            self.lapsed |= {deadline}
            if len(self.lapsed) > _MOST_LAPSED:  # Too much rests on this time to go back on it.
                self.leaps, self.lapsed = (), frozenset(e for e in self.lapsed if e > now)
        return True


NO_DOUBTS = Doubts()
