"""A budget, and the stretch of time that it covers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from guard.conditions.nodes import Node


@dataclass(frozen=True, slots=True)
class Budget:
    limit: int | Decimal
    per: tuple[Node, ...]
    window: timedelta | str | None
    """A rolling length of time, or the calendar's `day`, `week` or `month`."""
    zone: ZoneInfo | None
    asks: bool
    """Whether an overrun may be approved."""

    def since(self, now: datetime) -> datetime | None:
        """The earliest moment whose spends still count."""
        if self.window is None:
            return None
        if isinstance(self.window, timedelta):
            return now.astimezone(UTC) - self.window + timedelta.resolution
        today = now.astimezone(self.zone or UTC).date()
        back = {"day": 0, "week": today.weekday(), "month": today.day - 1}[self.window]
        first = today - timedelta(days=back)
        return datetime(first.year, first.month, first.day, tzinfo=self.zone or UTC).astimezone(UTC)
