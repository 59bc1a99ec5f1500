"""Decodes a request of the usual kind in C. It never refuses one, but leaves it to its model."""

from datetime import datetime
from decimal import Decimal
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert, json

from guard.claims.usual import Name, UsualClaim, Whole
from worldstate_providers.exact import Copier, Parsed, read_instant

_BUILT_IN = frozenset([str, int, bool, type(None), dict, list, tuple, float, Decimal, datetime])
_ARGUMENTS = attrgetter("arguments")
_encode = json.Encoder(decimal_format="number").encode


class UsualRequest(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Has the attributes of a `DecideRequest`. Its bounds keep the cost of a refusal small."""

    tool: Name
    arguments: Any = None
    args_text: None = None
    claims: Annotated[tuple[UsualClaim, ...], Meta(max_length=256)] = ()
    case_id: Name | Whole | None = None
    agent_id: Name | None = None
    user: Name | None = None
    session: Name | None = None
    now: Any = None
    response_mode: Literal["compact", "full"] = "compact"
    auto_repair: bool = True
    call_id: Name | None = None
    dry_run: bool = False
    cancelled: bool = False
    traceparent: Name | None = None
    signed_claims: tuple[()] | None = None


def read_usual(body: dict[str, Any], allowance: Copier) -> UsualRequest | None:
    """What `DecideRequest` would make of the body, or None."""
    try:
        request = convert(body, UsualRequest)
        claims = request.claims
        if request.now is not None:
            request.now = read_instant(request.now)
        for claim in claims:
            if claim.value is not None:
                claim.value = allowance.copy(claim.value)
            if claim.observed_at is not None:
                claim.observed_at = read_instant(claim.observed_at)
            if claim.expires_at is not None:
                claim.expires_at = read_instant(claim.expires_at)
        if type(body) is Parsed:
            return request
        # msgspec keeps an enum, takes a set for a list, and lets a mapping have unknown keys.
        parts = chain(
            dict.values(body), *map(dict.values, body.get("claims", ())), *map(_ARGUMENTS, claims)
        )
        if not _BUILT_IN.issuperset(map(type, parts)):
            return None
        request.arguments = allowance.copy(request.arguments)
        # Encoding refuses a lone surrogate.
        return request if allowance.holds(len(_encode(request))) else None
    except (ValueError, TypeError):
        return None
