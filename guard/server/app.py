"""The routes, and what every answer goes through: errors, metrics and the request's id."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import cache, partial
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from guard.api.gate import Guard
from guard.common.errors import GuardError, RefusedError, did_you_mean
from guard.server import authzen, metrics
from guard.server.console import Console
from guard.server.openapi import describe
from guard.server.session_tokens import read_store
from guard.server.settings import Settings
from guard.server.sidecar import Sidecar
from guard.server.wire import error_body, json_response, status_of
from guard.store.rows import SETTINGS

Handler = Callable[[Request], Awaitable[dict[str, Any] | Response]]

_LOG = logging.getLogger("guard")
# Only one runs at a time. The others wait for the store, and so share a commit.
_THREADS = 16


def create_app(gate: Guard, settings: Settings) -> Starlette:
    """The ASGI application. It closes the gate when it shuts down."""
    sidecar = Sidecar(gate, settings)
    access, operations = authzen.AuthZen(sidecar), sidecar.operations
    description = cache(partial(describe, operations.values()))
    console = Console(sidecar)

    async def health(_: Request) -> dict[str, Any]:
        await asyncio.to_thread(read_store, gate, lambda reader: reader.get(SETTINGS, "clock"))
        return {"status": "ok"}

    async def scrape(_: Request) -> Response:
        # In another pool than the gate's, whose threads may all be waiting for a locked store.
        text = await run_in_threadpool(sidecar.metrics.text)
        return Response(text, media_type=metrics.CONTENT_TYPE)

    async def openapi(_: Request) -> dict[str, Any]:
        return await asyncio.to_thread(description)

    def route(method: str, path: str, label: str, handler: Handler) -> Route:
        return Route(path, partial(_respond, sidecar, label, handler), methods=[method])

    routes = [
        route("POST", "/authorize", "decide", partial(sidecar.answer, operations["decide"])),
        *(
            route("POST", f"/v1/{name}", name, partial(sidecar.answer, operation))
            for name, operation in operations.items()
        ),
        route("POST", authzen.EVALUATION, "authzen_evaluation", access.evaluation),
        route("POST", authzen.EVALUATIONS, "authzen_evaluations", access.evaluations),
        route("GET", authzen.DISCOVERY, "authzen_discovery", access.discovery),
        route("GET", "/healthz", "healthz", health),
        route("GET", "/metrics", "scrape", scrape),
        route("GET", "/openapi.json", "openapi", openapi),
        *(route(method, path, "console", handler) for method, path, handler in console.routes()),
    ]

    async def unrouted(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        if error.status_code == 405:
            refusal = RefusedError("method_not_allowed", "this path takes another method")
        else:
            hint = did_you_mean(request.scope["path"], (each.path for each in routes))
            refusal = RefusedError("unknown_path", f"no such path; {hint or 'see /openapi.json'}")
        response = json_response(error_body(refusal), error.headers)
        return _finish(sidecar, "other", request, response, time.perf_counter())

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "guard"))
        with gate, closing(console):
            yield

    app = Starlette(routes=routes, exception_handlers={HTTPException: unrouted}, lifespan=lifespan)
    app.router.redirect_slashes = False
    app.state.sidecar = sidecar
    return app


async def _respond(sidecar: Sidecar, label: str, handler: Handler, request: Request) -> Response:
    started = time.perf_counter()
    try:
        answer = await handler(request)
        response = answer if isinstance(answer, Response) else json_response(answer)
    except GuardError as error:
        if status_of(error.code) >= 500:
            _LOG.error("%s failed: %s", label, error)
        response = json_response(error_body(error))
    except Exception as error:
        _LOG.exception("%s failed", label)
        response = json_response(error_body(GuardError(f"the gate raised {type(error).__name__}")))
    return _finish(sidecar, label, request, response, started)


def _finish(
    sidecar: Sidecar, label: str, request: Request, response: Response, started: float
) -> Response:
    if (request_id := request.headers.get("x-request-id")) and request_id.isprintable():
        response.headers["X-Request-ID"] = request_id
    sidecar.metrics.count_request(label, response.status_code, time.perf_counter() - started)
    return response
