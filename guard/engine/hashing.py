"""The decision hash, version 1. Users pin it in their tests, so it must never change."""

import hashlib
from collections.abc import Iterable
from decimal import Decimal
from operator import methodcaller
from typing import Any

import msgspec
import rfc8785

from guard.engine.case import Call
from worldstate_providers.exact import plain_digits

_EXACT_IN_A_DOUBLE = 2**53
_IN_UTF_16 = methodcaller("encode", "utf-16-be")


def decision_hash(
    call: Call | None, decision: str, reason: str, findings: Iterable[tuple[str, str]]
) -> str:
    hashed = {
        "agent_id": call and call.agent_id,
        "arguments": call and _canonical(call.arguments),
        "decision": decision,
        "findings": sorted(set(findings)),
        "reason": reason,
        "tool": call and call.tool,
        "v": 1,
    }
    return hashlib.sha256(msgspec.json.encode(hashed)).hexdigest()


def _canonical(value: Any) -> Any:
    """Plain JSON differs from RFC 8785 only in the order of keys and the spelling of numbers.

    The RFC knows only doubles, so a number that would lose digits goes as a string.
    """
    if type(value) is dict:
        found = {}
        for key in sorted(value, key=None if "".join(value).isascii() else _IN_UTF_16):
            found[key] = item if type(item := value[key]) is str else _canonical(item)
        return found
    if type(value) is list:
        return list(map(_canonical, value))
    if type(value) not in (int, Decimal):
        return value
    if not -_EXACT_IN_A_DOUBLE < value < _EXACT_IN_A_DOUBLE:
        return plain_digits(value)
    if type(value) is int:
        return value
    is_exact = Decimal(repr(float(value))) == value
    return msgspec.Raw(rfc8785.dumps(float(value))) if is_exact else plain_digits(value)
