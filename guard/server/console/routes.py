"""The console's routes. A change is one of the server's operations, under the same roles."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from guard.api.core import core_of
from guard.api.protocol import read_message
from guard.common.errors import GuardError, LimitError, RefusedError
from guard.common.lanes import Lane
from guard.evidence.steps import Steps, in_thread
from guard.server.console import browser, views
from guard.server.console.sign_in import LIFETIME, Halves, SignIns, cookie_name
from guard.server.operations import Operation
from guard.server.settings import Principal
from guard.server.sidecar import Body, Reader, Sidecar
from guard.server.wire import error_response, json_response, read_content
from guard.store import SqlStore, open_store
from guard.store.databases import is_in_memory
from guard.store.log_index import LogIndex
from worldstate_providers.claims import Strict

Handler = Callable[[Request], Awaitable[Response]]

_MOST_SIGN_IN_BYTES = 16384
_OPERATIONS = (
    *("decide", "approve", "list_approvals", "close_session"),
    *("config_status", "config_history", "config_text", "config_diff", "config_rollback"),
    *("config_reload", "validate_draft", "shadow_draft", "approve_draft"),
    *("alias_candidates", "approve_alias"),
)


class _SignIn(Strict):
    token: Annotated[str, Field(strict=True, max_length=2048)]


class Console:
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar, self._core, self._settings = sidecar, core_of(sidecar.gate), sidecar.settings
        url, runtime = self._settings.store, self._core.runtime
        # On a connection of its own, a search keeps no decision waiting.
        self._store = store = runtime.store if is_in_memory(url) else open_store(url)
        # A store in memory keeps no audit log, so its pages show an empty one.
        logged = store if isinstance(store, SqlStore) else SqlStore("sqlite:///:memory:")
        self._index = index = LogIndex(logged)
        read, clock = runtime.read, runtime.clock
        self._sign_ins = SignIns(store, self._settings.tokens, clock)
        self._views: dict[str, Callable[[Principal, Body], Body]] = {
            "overview": lambda _, body: views.overview(index, read(views.Period, body), clock()),
            "search": lambda _, body: views.search(index, read(views.Search, body)),
            "decision": lambda _, body: views.one(index, read(views.Wanted, body)),
            "sessions": lambda who, _: views.sessions(
                store, clock(), with_goals="admin" in who.roles
            ),
            "budgets": lambda *_: views.budgets(store, index, self._core.policy, clock()),
            "try_call": lambda _, body: views.try_call(self._core, read(views.Trial, body)),
        }
        self._offered = {name: Operation(name, None, ("auditor",)) for name in self._views}
        self._offered |= {name: sidecar.operations[name] for name in _OPERATIONS}

    def routes(self) -> list[tuple[str, str, Handler]]:
        """Each with its method and path."""
        return [
            ("GET", "/", self._guarded(_to_front_page)),
            ("GET", "/console", self._guarded(_to_front_page)),
            ("POST", "/console/api/{name}", self._guarded(self._api)),
            ("GET", "/console/{name:path}", self._guarded(_file)),
        ]

    def close(self) -> None:
        self._store.close()
        self._index.close()

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            try:
                browser.check_host(request, self._settings.public_url)
                response = await handler(request)
            except GuardError as error:
                response = error_response(error)
            response.headers.update(browser.HEADERS)
            return response

        return guarded

    async def _api(self, request: Request) -> Response:
        browser.check_origin(request, self._settings.public_url)
        name, halves = request.path_params["name"], Halves.of(request)
        if name == "sign_in":
            return await self._sign_in(request)
        principal = await in_thread(self._sign_ins.principal, halves)
        if name == "sign_out":
            await in_thread(self._sign_ins.end, halves)
            response = json_response({})
            response.delete_cookie(cookie_name(request), path="/console")
            return response
        if name == "me":
            return json_response(self._described(principal))
        if name not in self._offered:
            raise RefusedError("unknown_path", "the console has no such request")
        (operation := self._offered[name]).admit(principal)
        return await self._sidecar.serve(
            request, principal, partial(self._answer, operation, principal)
        )

    def _answer(self, operation: Operation, principal: Principal, read: Reader) -> Steps[Body]:
        body, name = read(), operation.name
        if name in self._views:
            yield Lane.HEAVY
            return self._views[name](principal, body)
        body = views.as_dry_run(body) if name == "decide" else body
        return (yield from self._sidecar.run(operation, principal, body))

    async def _sign_in(self, request: Request) -> Response:
        content = await read_content(request, self._settings)
        if content is None or len(content) > _MOST_SIGN_IN_BYTES:
            raise LimitError(f"the data is larger than {_MOST_SIGN_IN_BYTES} bytes")
        body = self._core.runtime.read(_SignIn, read_message(content, self._settings.limits))
        halves = await in_thread(self._sign_ins.start, body.token)
        response = json_response({"csrf": halves.csrf})
        response.set_cookie(
            cookie_name(request),
            halves.cookie,
            max_age=int(LIFETIME.total_seconds()),
            path="/console",
            secure=request.headers["origin"].startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    def _described(self, principal: Principal) -> Body:
        return {
            "name": principal.name,
            "roles": sorted(principal.roles),
            "business_roles": principal.business_roles,
            "vouches": principal.vouches,
            "may": [name for name, each in self._offered.items() if each.admits(principal)],
        }


async def _to_front_page(_: Request) -> Response:
    return RedirectResponse("console/")


async def _file(request: Request) -> Response:
    return browser.static_file(request, request.path_params["name"] or "index.html")
