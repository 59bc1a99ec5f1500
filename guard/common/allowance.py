"""A bound on work, counted in steps, so that a decision never depends on the clock."""

from guard.common.errors import LimitError
from guard.common.lanes import Lane, needs

_MOST_ON_A_LOOP, _MOST_IN_A_THREAD = 500, 10_000


class Allowance:
    """Its steps are handed out in instalments, and each further one needs a slower lane."""

    doing = "measuring the call"

    def __init__(self, most: int) -> None:
        self._most = most
        self._steps_left = self._handed_out = most if most < _MOST_ON_A_LOOP else _MOST_ON_A_LOOP

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            self._hand_out(self._handed_out - self._steps_left)

    def renew(self) -> None:
        """Start again with nothing spent."""
        Allowance.__init__(self, self._most)

    def _hand_out(self, spent: int) -> None:
        if spent > self._most:
            raise LimitError(f"{self.doing} takes more than {self._most} steps")
        is_heavy = spent > _MOST_IN_A_THREAD
        needs(Lane.HEAVY if is_heavy else Lane.THREAD)
        self._handed_out = self._most if is_heavy else min(self._most, _MOST_IN_A_THREAD)
        self._steps_left = self._handed_out - spent
