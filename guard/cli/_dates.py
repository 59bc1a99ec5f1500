"""Times as people type them. A day starts at midnight UTC, and an hour needs its zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click

from guard.common.wording import brief

_FORMS = "2026-01-31, 2026-01-31 09:30+02:00, 31 Jan 2026, yesterday or 30 days ago"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(r"([0-9]{1,9}) ?(min(?:ute)?s?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_IN_DIGITS = re.compile(r"([0-9]{1,2})[/.-]([0-9]{1,2})[/.-]([0-9]{4})")
_CLOCK = re.compile(r"(.+?)(?: at |[ t])([0-9]{1,2})(:[0-9]{2}.*)")
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%b %Y", "%B %Y"),
)


def moment(text: str) -> datetime:
    """An option's time. A day or a month stands for its start."""
    words = " ".join(text.lower().split())
    try:
        return _read(words, datetime.now(UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{brief(text)} is not a time such as {_FORMS}") from None


def _read(words: str, now: datetime) -> datetime:
    if words == "now":
        return now
    if ago := _AGO.fullmatch(words):
        return now - timedelta(**{_UNITS[ago[2][0]]: int(ago[1])})
    words = re.sub(r" ?(utc|gmt)$", "z", words)
    if clock := _CLOCK.fullmatch(words):
        words = f"{_day(clock[1], now).date()}t{clock[2]:0>2}{clock[3].replace(' ', '')}"
    try:
        found = datetime.fromisoformat(words.upper())
    except ValueError:
        return _day(words, now)
    if not found.tzinfo and "t" in words:
        raise click.BadParameter(f"{found} has no time zone; add Z or an offset such as +02:00")
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _day(words: str, now: datetime) -> datetime:
    if words in ("today", "yesterday"):
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight - timedelta(days=words == "yesterday")
    if parts := _IN_DIGITS.fullmatch(words):
        first, second, year = map(int, parts.groups())
        month, day = sorted((first, second))
        if 0 < month < day <= 12:
            either = f"{year}-{month:02}-{day:02} or {year}-{day:02}-{month:02}"
            raise click.BadParameter(f"{brief(words)} could be {either}; give one of those")
        return datetime(year, month, day, tzinfo=UTC)
    words = re.sub(r"(?<=[0-9])(st|nd|rd|th)\b|,", "", words)
    for form in _DAYS:
        with suppress(ValueError):
            return datetime.strptime(words, form).replace(tzinfo=UTC)
    raise ValueError(words)
