"""Bodies in and out: the gate's exact JSON, within its limits, and errors with their statuses."""

import asyncio
from collections.abc import Mapping
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from guard.api.protocol import error_answer, read_message
from guard.common.errors import GuardError, LimitError, RefusedError, StoreError
from guard.server.settings import Settings
from worldstate_providers.exact import dumps

_PARSED_IN_PLACE = 16384
_STATUSES = {
    "invalid_input": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "approver_refused": 403,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "limit_reached": 413,
    "unsupported_media_type": 415,
    "seal_invalid": 422,
    "invalid_policy": 422,
    "gate_error": 500,
    "store_unavailable": 503,
    "spiffe_unavailable": 503,
}


def status_of(code: str) -> int:
    """Any other code is a refusal that names a missing thing, or the state that is in the way."""
    return _STATUSES.get(code, 404 if code.startswith("unknown_") else 409)


def json_response(answer: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    status = status_of(answer["error"]["code"]) if "error" in answer else 200
    sent = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", **(headers or {})}
    if status == 401:
        sent["WWW-Authenticate"] = "Bearer"
    return Response(dumps(answer), status, sent, "application/json")


def error_response(error: GuardError, headers: Mapping[str, str] | None = None) -> Response:
    # These two arise before the caller is known, and their own messages name hosts and files.
    if isinstance(error, StoreError):
        error = RefusedError("store_unavailable", "the store can't be reached")
    elif error.code == "spiffe_unavailable":
        error = RefusedError(error.code, "the trust bundle can't be read")
    return json_response(error_answer(error), headers)


async def read_object(request: Request, settings: Settings) -> dict[str, Any]:
    """The body, which is a JSON object or empty. No more of it is kept than the limit allows."""
    limits = settings.limits
    try:
        async with asyncio.timeout(settings.body_seconds):
            content = await _read(request, limits.request_bytes)
    except (TimeoutError, ClientDisconnect):
        raise RefusedError("request_timeout", "the body did not arrive in time") from None
    if len(content) <= _PARSED_IN_PLACE:
        return read_message(content or b"{}", limits)
    return await asyncio.to_thread(read_message, content, limits)


async def _read(request: Request, most_bytes: int) -> bytes:
    too_large = LimitError(f"the data is larger than {most_bytes} bytes")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > most_bytes:
            raise too_large
    return bytes(content)
