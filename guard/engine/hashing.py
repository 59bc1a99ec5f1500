"""The decision hash, version 1. Users pin it in their tests, so it must never change."""

import hashlib
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import rfc8785

from guard.engine.case import Call
from worldstate_providers.exact import plain_digits

_EXACT_IN_A_DOUBLE = 2**53


def decision_hash(
    call: Call | None, decision: str, reason: str, findings: Iterable[tuple[str, str]]
) -> str:
    hashed = {
        "v": 1,
        "agent_id": call and call.agent_id,
        "tool": call and call.tool,
        "arguments": call and _as_doubles(call.arguments),
        "decision": decision,
        "reason": reason,
        "findings": [list(pair) for pair in sorted(set(findings))],
    }
    return hashlib.sha256(rfc8785.dumps(hashed)).hexdigest()


def _as_doubles(value: Any) -> Any:
    """RFC 8785 knows only doubles. A number that would lose digits goes as a string."""
    if type(value) is dict:
        return {key: _as_doubles(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_as_doubles, value))
    if type(value) not in (int, Decimal):
        return value
    fits = -_EXACT_IN_A_DOUBLE < value < _EXACT_IN_A_DOUBLE and Decimal(repr(float(value))) == value
    return float(value) if fits else plain_digits(value)
