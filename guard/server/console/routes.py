"""The console's routes. A change is one of the server's operations, under the same roles."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from guard.api.core import core_of
from guard.common.errors import GuardError, RefusedError
from guard.server.console import browser, decisions, playground, state
from guard.server.console.sign_in import LIFETIME, Halves, SignIns, cookie_name
from guard.server.operations import require
from guard.server.settings import Principal
from guard.server.sidecar import Sidecar
from guard.server.wire import error_body, json_response, read_object
from guard.store import SqlStore, open_store
from guard.store.databases import is_in_memory
from guard.store.log_index import LogIndex
from worldstate_providers.claims import Strict

Handler = Callable[[Request], Awaitable[Response]]
Body = dict[str, Any]

_OPERATIONS = (
    *("decide", "approve", "list_approvals", "close_session"),
    *("config_status", "config_history", "config_text", "config_rollback"),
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
        self._store = runtime.store if is_in_memory(url) else open_store(url)
        # A store in memory keeps no audit log, so its pages show an empty one.
        logged = (
            self._store if isinstance(self._store, SqlStore) else SqlStore("sqlite:///:memory:")
        )
        self._index = index = LogIndex(logged)
        self._clock, read = runtime.clock, runtime.read
        self._sign_ins = SignIns(self._store, self._settings.tokens, self._clock)
        self._views: dict[str, Callable[[Principal, Body], Body]] = {
            "overview": lambda _, body: decisions.overview(
                index, read(decisions.Period, body), self._clock()
            ),
            "search": lambda _, body: decisions.search(index, read(decisions.Search, body)),
            "decision": lambda _, body: decisions.one(index, read(decisions.Wanted, body)),
            "sessions": lambda principal, _: state.sessions(
                self._store, self._clock(), with_goals="admin" in principal.roles
            ),
            "budgets": lambda *_: state.budgets(
                self._store, index, self._core.policy, self._clock()
            ),
            "try_call": lambda _, body: playground.try_call(
                self._core, read(playground.Trial, body)
            ),
        }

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
                response = json_response(error_body(error))
            response.headers.update(browser.HEADERS)
            return response

        return guarded

    async def _api(self, request: Request) -> Response:
        browser.check_origin(request, self._settings.public_url)
        name, halves = request.path_params["name"], Halves.of(request)
        if name == "sign_in":
            return await self._sign_in(request)
        principal = await asyncio.to_thread(self._sign_ins.principal, halves)
        if name == "sign_out":
            await asyncio.to_thread(self._sign_ins.end, halves)
            response = json_response({})
            response.delete_cookie(cookie_name(request), path="/console")
            return response
        if name == "me":
            return json_response(self._described(principal))
        self._admit(principal, name)
        body = await read_object(request, self._settings)
        if name in self._views:
            return json_response(await asyncio.to_thread(self._views[name], principal, body))
        if name == "decide":
            body = playground.as_dry_run(body)
        operation = self._sidecar.operations[name]
        return json_response(await self._sidecar.run(operation, principal, body))

    async def _sign_in(self, request: Request) -> Response:
        body = self._core.runtime.read(_SignIn, await read_object(request, self._settings))
        halves = await asyncio.to_thread(self._sign_ins.start, body.token)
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

    def _admit(self, principal: Principal, name: str) -> None:
        if name in self._views:
            require(principal, ("auditor",), name)
        elif name in _OPERATIONS:
            self._sidecar.operations[name].admit(principal)
        else:
            raise RefusedError("unknown_path", "the console has no such request")

    def _described(self, principal: Principal) -> Body:
        return {
            "name": principal.name,
            "roles": sorted(principal.roles),
            "business_roles": principal.business_roles,
            "vouches": principal.vouches,
            "may": [name for name in (*self._views, *_OPERATIONS) if self._may(principal, name)],
        }

    def _may(self, principal: Principal, name: str) -> bool:
        try:
            self._admit(principal, name)
        except RefusedError:
            return False
        return True


async def _to_front_page(_: Request) -> Response:
    return RedirectResponse("console/")


async def _file(request: Request) -> Response:
    return browser.static_file(request, request.path_params["name"] or "index.html")
