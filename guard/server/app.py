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
from guard.governance.metrics import CONTENT_TYPE
from guard.server import authzen
from guard.server.auth import read_store
from guard.server.console.routes import Console
from guard.server.openapi import describe
from guard.server.settings import Settings
from guard.server.sidecar import Sidecar
from guard.server.wire import error_response, json_response, status_of
from guard.store.rows import SETTINGS

Handler = Callable[[Request], Awaitable[dict[str, Any] | Response]]

_LOG = logging.getLogger("guard")
# Only one runs at a time. The others wait for the store, and so share a commit.
_THREADS = 16


def create_app(gate: Guard, settings: Settings) -> Starlette:
    """The ASGI application. It closes the gate when it shuts down."""
    sidecar = Sidecar(gate, settings)
    console, operations = Console(sidecar), sidecar.operations
    description = cache(partial(describe, operations.values()))

    async def health(_: Request) -> dict[str, Any]:
        await asyncio.to_thread(read_store, gate, lambda reader: reader.get(SETTINGS, "clock"))
        return {"status": "ok"}

    async def scrape(_: Request) -> Response:
        # In another pool than the gate's, whose threads may all be waiting for a locked store.
        text = await run_in_threadpool(sidecar.metrics.text)
        return Response(text, media_type=CONTENT_TYPE)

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
        route(
            "POST", authzen.EVALUATION, "authzen_evaluation", partial(authzen.evaluation, sidecar)
        ),
        route(
            "POST",
            authzen.EVALUATIONS,
            "authzen_evaluations",
            partial(authzen.evaluations, sidecar),
        ),
        route("GET", authzen.DISCOVERY, "authzen_discovery", partial(authzen.discovery, sidecar)),
        route("GET", "/healthz", "healthz", health),
        route("GET", "/metrics", "scrape", scrape),
        route("GET", "/openapi.json", "openapi", openapi),
        *(route(method, path, "console", handler) for method, path, handler in console.routes()),
    ]

    async def unrouted(request: Request, error: Any) -> Response:
        async def refuse(_: Request) -> Response:
            if error.status_code == 405:
                refusal = RefusedError("method_not_allowed", "this path takes another method")
                return error_response(refusal, error.headers)
            hint = did_you_mean(request.scope["path"], (each.path for each in routes))
            raise RefusedError("unknown_path", f"no such path; {hint or 'see /openapi.json'}")

        return await _respond(sidecar, "other", refuse, request)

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
        response = error_response(error)
    except Exception as error:
        _LOG.exception("%s failed", label)
        response = error_response(GuardError(f"the gate raised {type(error).__name__}"))
    if (request_id := request.headers.get("x-request-id")) and request_id.isprintable():
        response.headers["X-Request-ID"] = request_id
    sidecar.metrics.count_request(label, response.status_code, time.perf_counter() - started)
    return response
