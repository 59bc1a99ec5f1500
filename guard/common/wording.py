"""How values and literals are written for people. Hashes depend on `spell` and `spell_literal`."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from worldstate_providers.exact import plain_digits

_PLAIN_NAME = re.compile(r"(?!\d)(?:\w|[^\x00-\x7f])++", re.ASCII)
_BRIEF = 200
_as_json = json.encoder.encode_basestring


def spell(value: object) -> str:
    """A value as a condition would write it."""
    return _as_json(value) if type(value) is str else "".join(_pieces(value))


def brief(value: Any) -> str:
    """Like `spell`, but cut short, so that a message stays a line and costs little."""
    if type(value) is str and len(text := _as_json(value[:_BRIEF])) <= _BRIEF:
        return text
    if type(value) in (int, Decimal) and len(text := plain_digits(value)) <= _BRIEF:
        return text
    text = ""
    for piece in _pieces(value[: _BRIEF + 1] if isinstance(value, str) else value):
        text += piece
        if len(text) > _BRIEF:
            return text[:_BRIEF] + "…"
    return text


def spell_literal(predicate: str, arguments: Iterable[str], positive: bool = True) -> str:
    """A literal from its predicate and its arguments, which are already spelled."""
    name = predicate if _PLAIN_NAME.fullmatch(predicate) else spell(predicate)
    listed = ", ".join(arguments)
    return f"{'' if positive else 'not '}{name}{f'({listed})' if listed else ''}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{spell(key)}: "
            yield from _pieces(item)
        yield "}"
    elif isinstance(value, (list, tuple)):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _pieces(item)
        yield "]"
    elif value is None or isinstance(value, (str, bool)):
        yield json.dumps(value, ensure_ascii=False) if type(value) is not str else _as_json(value)
    elif isinstance(value, (int, Decimal)):
        yield plain_digits(value)
    elif isinstance(value, datetime):
        yield value.isoformat().replace("+00:00", "Z")
    elif isinstance(value, timedelta):
        yield _duration(value)
    else:
        yield str(value)


def _duration(span: timedelta) -> str:
    microseconds = abs(span) // timedelta(microseconds=1)
    parts = []
    for unit, size in [("d", 86_400_000_000), ("h", 3_600_000_000), ("m", 60_000_000)]:
        count, microseconds = divmod(microseconds, size)
        parts += [f"{count}{unit}"] if count else []
    if microseconds or not parts:
        parts.append(f"{plain_digits(Decimal(f'{microseconds}e-6'))}s")
    return ("-" if span < timedelta() else "") + "".join(parts)
