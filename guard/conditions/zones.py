"""Time zones, and the time of day and the date in one."""

from functools import cache
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

from guard.common.wording import brief
from guard.conditions.values import Set, Unusable, instant, text

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DAY_NAMES = {name.lower(): day for day in _DAYS for name in (day, day[:3])}


@cache
def zone_names() -> dict[str, str]:
    """By their lower case. A machine's own list may have `localtime`, which no replay could use."""
    listed = resources.files("tzdata").joinpath("zones").read_text("utf-8")
    return {name.lower(): name for name in listed.split()}


def zone(name: Any) -> ZoneInfo:
    if (found := zone_names().get(text(name).strip().lower())) is None:
        raise Unusable(f"unknown time zone {brief(name)}")
    return ZoneInfo(found)


def local(value: Any, zone_name: Any) -> dict[str, Any]:
    """A date alone is that day in every zone, and has no hour."""
    moment, there, clock = instant(value), zone(zone_name), {}
    if moment.tzinfo is None:
        raise Unusable(f"{brief(value)} has no time zone")
    if type(value) is not str or len(value.strip()) > len("2026-01-31"):
        try:
            moment = moment.astimezone(there)
        except OverflowError:
            raise Unusable("a time is out of range") from None
        clock = {"hour": moment.hour, "minute": moment.minute}
    return {"date": moment.date().isoformat(), **clock, "weekday": _DAYS[moment.weekday()]}


def weekdays(value: Any) -> Any:
    """A day's name as `local` gives it, or those of a list's items or of an object's keys."""
    if type(value) is dict:
        if len(named := {_weekday(key): item for key, item in value.items()}) < len(value):
            raise Unusable("a day is named twice")
        return named
    return type(value)(map(_weekday, value)) if type(value) in (list, Set) else _weekday(value)


def _weekday(name: Any) -> str:
    if type(name) is not str or (day := _DAY_NAMES.get(name.strip().lower())) is None:
        raise Unusable(f"{brief(name)} is not the name of a day")
    return day
