"""Plans that would get a refused call allowed. Clingo picks the steps; a dry run checks them."""

from guard.remedies.planner import find_remedies

__all__ = ["find_remedies"]
