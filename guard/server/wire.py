"""Bodies in and out: the gate's exact JSON, within its limits, and errors with their statuses."""

import asyncio
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from guard.api.protocol import error_answer
from guard.common.errors import GuardError, RefusedError, StoreError
from guard.common.tracing import traceparent_in
from guard.server.connection import has_arrived
from guard.server.settings import Settings
from worldstate_providers.exact import dumps

_HEADERS = (
    (b"content-type", b"application/json"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
)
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
    "too_many_requests": 429,
    "client_gone": 499,
    "gate_error": 500,
    "store_unavailable": 503,
    "spiffe_unavailable": 503,
}


def status_of(code: str) -> int:
    """Any other code is a refusal that names a missing thing, or the state that is in the way."""
    return _STATUSES.get(code, 404 if code.startswith("unknown_") else 409)


class _JsonResponse(Response):
    """Its headers are encoded beforehand, since nearly every answer is one."""

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code, self.background = body, status, None
        self.raw_headers = [*_HEADERS, (b"content-length", b"%d" % len(body))]


def json_response(answer: Mapping[str, Any]) -> Response:
    status = status_of(answer["error"]["code"]) if "error" in answer else 200
    response = _JsonResponse(dumps(answer).encode(), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def error_response(error: GuardError) -> Response:
    # These two arise before the caller is known, and their own messages name hosts and files.
    if isinstance(error, StoreError):
        error = RefusedError("store_unavailable", "the store can't be reached")
    elif error.code == "spiffe_unavailable":
        error = RefusedError(error.code, "the trust bundle can't be read")
    response = json_response(error_answer(error))
    if error.code == "too_many_requests":
        response.headers["Retry-After"] = "1"
    return response


def header_values(scope: Scope, name: bytes) -> list[bytes]:
    return [value for key, value in scope["headers"] if key == name]


def traceparent_of(request: Request) -> str | None:
    sent = header_values(request.scope, b"traceparent")
    return traceparent_in(sent[0].decode("latin-1")) if len(sent) == 1 else None


async def read_content(request: Request, settings: Settings) -> bytes | None:
    """The body, or None if it is past the limit. No more of it is kept than the limit allows."""
    most_bytes, scope = settings.limits.request_bytes, request.scope
    if has_arrived(scope):
        return await _read(request, most_bytes)
    if any(int(each) > most_bytes for each in header_values(scope, b"content-length")):
        return None
    try:
        async with asyncio.timeout(settings.body_seconds):
            return await _read(request, most_bytes)
    except TimeoutError:
        raise RefusedError("request_timeout", "the body did not arrive in time") from None


async def _read(request: Request, most_bytes: int) -> bytes | None:
    parts, size = [], 0
    while (message := await request.receive())["type"] == "http.request":
        parts.append(part := message.get("body", b""))
        if (size := size + len(part)) > most_bytes:
            return None
        if not message.get("more_body"):
            return b"".join(parts)
    raise RefusedError("client_gone", "the client went away before it was answered")
