"""Tells a date that a wrong clock has left in the store from one that is merely recent."""

from datetime import datetime, timedelta

TOLERANCE = timedelta(minutes=1)
"""By how much clocks that are right may differ."""


def is_ahead(moment: datetime, now: datetime) -> bool:
    return moment - now > TOLERANCE
