"""The routes, and what every answer goes through: errors, metrics and the request's id."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import cache, partial
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import GuardError, RefusedError, did_you_mean
from guard.evidence.steps import in_thread
from guard.governance.metrics import CONTENT_TYPE
from guard.server import authzen
from guard.server.connection import sent_whole
from guard.server.console.routes import Console
from guard.server.metrics import Metrics
from guard.server.openapi import describe
from guard.server.settings import Settings
from guard.server.sidecar import Sidecar
from guard.server.wire import error_response, header_values, json_response, status_of
from guard.store.rows import SETTINGS

Handler = Callable[[Request], Awaitable[dict[str, Any] | Response]]

_LOG = logging.getLogger("guard")
_SECONDS_TO_RELEASE = 3


def create_app(gate: Guard, settings: Settings) -> ASGIApp:
    """The ASGI application. It closes the gate when it shuts down."""
    sidecar = Sidecar(gate, settings)
    console, operations = Console(sidecar), sidecar.operations
    description = cache(partial(describe, operations.values()))

    def read_store() -> None:
        with core_of(gate).runtime.store.reading() as reader:
            reader.get(SETTINGS, "clock")

    async def health(_: Request) -> dict[str, Any]:
        await in_thread(read_store)
        return {"status": "ok"}

    async def scrape(_: Request) -> Response:
        # In another pool than the gate's, whose threads may all be waiting for a locked store.
        text = await run_in_threadpool(sidecar.metrics.text)
        return Response(text, media_type=CONTENT_TYPE)

    def endpoint(label: str, handler: Handler) -> _Endpoint:
        return _Endpoint(sidecar.metrics, label, handler)

    posts = {
        f"/v1/{name}": endpoint(name, partial(sidecar.answer, operation))
        for name, operation in operations.items()
    }
    posts["/authorize"] = posts["/v1/decide"]
    for path, is_batch in ((authzen.EVALUATION, False), (authzen.EVALUATIONS, True)):
        handler = partial(authzen.evaluate, sidecar, is_batch=is_batch)
        posts[path] = endpoint(f"authzen_{path.rpartition('/')[2]}", handler)
    others = [
        (
            "GET",
            authzen.DISCOVERY,
            endpoint("authzen_discovery", partial(authzen.discovery, sidecar)),
        ),
        ("GET", "/healthz", endpoint("healthz", health)),
        ("GET", "/metrics", endpoint("scrape", scrape)),
        ("GET", "/openapi.json", endpoint("openapi", lambda _: in_thread(description))),
        *((method, path, endpoint("console", each)) for method, path, each in console.routes()),
    ]
    routes = [Route(path, each, methods=["POST"]) for path, each in posts.items()]
    routes += [Route(path, each, methods=[method]) for method, path, each in others]

    async def unrouted(request: Request, error: Any) -> Any:
        async def refuse(_: Request) -> Response:
            if error.status_code == 405:
                refusal = RefusedError("method_not_allowed", "this path takes another method")
                (response := error_response(refusal)).headers.update(error.headers)
                return response
            hint = did_you_mean(request.scope["path"], (each.path for each in routes))
            raise RefusedError("unknown_path", f"no such path; {hint or 'see /openapi.json'}")

        return endpoint("other", refuse)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with gate, closing(console):
            yield
            # Requests that outlasted the grace have been cancelled, and are releasing their allows.
            if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
                await asyncio.wait(cancelled, timeout=_SECONDS_TO_RELEASE)

    rest = Starlette(routes=routes, exception_handlers={HTTPException: unrouted}, lifespan=lifespan)
    rest.router.redirect_slashes = False

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        """An operation is found by its path, past Starlette's middleware and list of patterns."""
        found = scope.get("method") == "POST" and posts.get(scope["path"])
        await (found or rest)(scope, receive, send)

    return app


class _Endpoint:
    """A handler as an ASGI application, which always answers."""

    def __init__(self, metrics: Metrics, label: str, handler: Handler) -> None:
        self._metrics, self._label, self._handler = metrics, label, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, label = time.perf_counter(), self._label
        try:
            answer = await self._handler(Request(scope, receive))
            response = answer if isinstance(answer, Response) else json_response(answer)
        except GuardError as error:
            if status_of(error.code) >= 500:
                _LOG.error("%s failed: %s", label, error)
            response = error_response(error)
        except Exception as error:
            _LOG.exception("%s failed", label)
            response = error_response(GuardError(f"the gate raised {type(error).__name__}"))
        for request_id in header_values(scope, b"x-request-id")[:1]:
            if request_id and request_id.decode("latin-1").isprintable():
                response.raw_headers.append((b"x-request-id", request_id))
        self._metrics.count_request(label, response.status_code, time.perf_counter() - started)
        if not sent_whole(scope, response):
            await response(scope, receive, send)
