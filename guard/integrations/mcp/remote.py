"""A server behind a Streamable HTTP address."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from importlib.util import find_spec
from urllib.request import getproxies, proxy_bypass

import httpx2
from msgspec.structs import replace

from guard.integrations.mcp.endpoint import (
    LOG,
    ChallengeError,
    NotSentError,
    RenewedError,
    UpstreamError,
)
from guard.integrations.mcp.frames import (
    Emit,
    Frame,
    notification,
    object_in,
    own_id,
)
from guard.integrations.mcp.mirroring import routing_headers, wrapped
from guard.integrations.mcp.replies import EVENTS, Place, Reply

# A tool may take as long as its client will wait.
_TIMEOUT = httpx2.Timeout(30, read=None)
_SECONDS_TO_ACCEPT = 10
_SECONDS_TO_CLOSE = 2
_FORGETFUL = "the server keeps losing its session"
_NO_SESSION = re.compile(r"no valid session|session not found|invalid session id", re.I)
_SESSION, _INITIALIZED = "mcp-session-id", "notifications/initialized"


class Remote:
    """A request is posted once. A broken stream may be resumed, but no call is resent from here."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url, self._own_headers = httpx2.URL(url), {"user-agent": "sealguard", **headers}
        self._legacy: dict[str, str] = {}
        """The headers that a handshake has settled."""
        self._listening: asyncio.Task[None] | None = None
        self._greeting = asyncio.Lock()
        self._hello: Frame | None = None
        """The client's `initialize`, to send again if the server forgets its session."""
        self._settings: dict[str | None, Frame] = {}
        """Likewise its subscription to each URI, and under None its level of logging."""

    async def open(self, push: Emit, on_end: Callable[[], None]) -> None:
        self._push = push
        limits = httpx2.Limits(max_connections=None)
        self._http, self._quick = httpx2.AsyncClient(timeout=_TIMEOUT, limits=limits), None
        is_plain = not (self._url.userinfo or "accept-encoding" in self._own_headers)
        if is_plain and find_spec("httptools") and not _has_proxy(self._url):
            from guard.integrations.mcp.connections import Connections

            self._quick = Connections(self._url, self._http.cookies)

    async def exchange(self, request: Frame, emit: Emit) -> Frame:
        async with self._greeting:  # What follows a handshake needs the session that it opens.
            if request.method == "initialize":
                self._hello, self._settings = request, {}
                return await self._greet(request, emit)
            session = self._legacy.get(_SESSION)
        try:
            answer = await self._exchange(request, emit)
        except RenewedError:
            await self._renew(session)
            raise
        if request.method == "resources/unsubscribe":
            self._settings.pop(str(request.params.get("uri")), None)
        elif request.method == "resources/subscribe" and "result" in answer.data:
            self._settings[request.params["uri"]] = request
        elif request.method == "logging/setLevel" and "result" in answer.data:
            self._settings[None] = request
        return answer

    async def send(self, frame: Frame) -> None:
        if frame.method is not None:  # A handshake may itself be waiting for a response.
            async with self._greeting:
                if frame.method == "notifications/cancelled" and not self._legacy:
                    return  # The modern protocol cancels by closing the request's stream.
        try:
            async with asyncio.timeout(_SECONDS_TO_ACCEPT), aclosing(await self._post(frame)):
                pass
        except (UpstreamError, TimeoutError) as error:
            LOG.warning("a message was not delivered: %s", str(error) or "the server is silent")
        if frame.method == _INITIALIZED and not self._listening:
            self._listening = asyncio.create_task(self._listen())

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if _SESSION in self._legacy:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_SECONDS_TO_CLOSE):
                    await (await self._request("DELETE", self._legacy)).aclose()
        if self._quick:
            self._quick.close()
        await self._http.aclose()

    async def _greet(self, hello: Frame, emit: Emit) -> Frame:
        self._legacy = {}
        answer = await self._exchange(hello, emit)
        if isinstance(agreed := answer.result.get("protocolVersion"), str):
            self._legacy |= wrapped({"mcp-protocol-version": agreed})
        return answer

    async def _renew(self, expired: str | None) -> None:
        async with self._greeting:
            if not self._hello or (old := self._legacy).get(_SESSION) != expired:
                return  # Another request has seen to it.
            try:
                if not (await self._greet(self._hello.changed(id=own_id()), self._push)).result:
                    raise UpstreamError("the server refused")
                await (await self._post(notification(_INITIALIZED, {}))).aclose()
                await self._restore_settings()
            except BaseException as error:
                self._legacy = old  # So that the next request tries again.
                if isinstance(error, UpstreamError) and not isinstance(error, ChallengeError):
                    raise NotSentError(f"the server's session can't be renewed: {error}") from None
                raise
        LOG.info("the server's session had expired, and was initialised again")
        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(self._listen())

    async def _restore_settings(self) -> None:
        """One that the server no longer takes is no reason to stop the calls."""
        for setting in list(self._settings.values()):
            try:
                answer = await self._exchange(setting.changed(id=own_id()), self._push)
            except NotSentError:
                raise
            except UpstreamError:
                answer = None
            if not (answer and "result" in answer.data):
                LOG.warning("the server's new session has refused a %s", setting.method)

    async def _exchange(self, request: Frame, emit: Emit) -> Frame:
        has_session = _SESSION in self._legacy and not request.is_modern
        reply, place = await self._post(request), Place()
        status, challenge = reply.status, reply.headers.get("www-authenticate")
        if status == 401 or (status == 403 and challenge):
            await reply.aclose()
            is_text = challenge and challenge.isascii() and challenge.isprintable()
            raise ChallengeError(status, challenge if is_text else None)
        may_be_forgotten = status in (400, 404) and has_session
        if request.method == "initialize" and (session := reply.headers.get(_SESSION)):
            self._legacy[_SESSION] = session
        while True:
            async with aclosing(reply):
                async for frame in reply.frames(place):
                    if frame.method is not None:
                        await emit(frame)
                    elif may_be_forgotten and _says_session_is_gone(frame):
                        raise RenewedError(_FORGETFUL)
                    elif str(frame.id) == str(request.id):
                        return replace(frame, status=reply.status)
                    elif may_be_forgotten and status == 404:
                        break
                    elif "error" in frame.data and reply.status >= 400:
                        # It was refused before its id was read.
                        return replace(frame.changed(id=request.id), status=reply.status)
            if may_be_forgotten and status == 404:
                raise RenewedError(_FORGETFUL)
            if reply.status >= 300:
                raise UpstreamError(f"the server answered with HTTP {reply.status}")
            if request.is_modern or not place.last_id or not reply.is_stream:
                raise UpstreamError("the server's reply ended without an answer")
            await asyncio.sleep(place.retry_seconds)
            try:
                reply = await self._get(place)
            except NotSentError as error:
                raise UpstreamError(str(error)) from None

    async def _listen(self) -> None:
        place, has_streamed = Place(), False
        while True:
            with suppress(UpstreamError):
                async with aclosing(await self._get(place)) as reply:
                    if not reply.is_stream:
                        # A client that only waits for news would make no request to renew it.
                        if self._settings and has_streamed and reply.status in (400, 404):
                            await self._renew_if_gone()
                        return
                    has_streamed = True
                    async for frame in reply.frames(place):
                        if frame.method is not None:
                            await self._push(frame)
            await asyncio.sleep(place.retry_seconds)

    async def _renew_if_gone(self) -> None:
        with suppress(RenewedError):
            await self.exchange(
                Frame({"jsonrpc": "2.0", "id": own_id(), "method": "ping"}), self._push
            )

    async def _post(self, frame: Frame) -> Reply:
        headers = {"accept": f"application/json, {EVENTS}", "content-type": "application/json"}
        if frame.is_modern:
            headers |= wrapped({**routing_headers(frame), **(frame.mirrored or {})})
        else:
            headers |= self._legacy
        return await self._request("POST", headers, frame.line())

    async def _get(self, place: Place) -> Reply:
        resumes = {"last-event-id": place.last_id} if place.last_id else {}
        return await self._request("GET", {"accept": EVENTS, **self._legacy, **resumes})

    async def _request(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> Reply:
        headers = self._own_headers | headers
        try:
            if self._quick:
                return await self._quick.send(method, headers, body or b"")
            request = httpx2.Request(
                method, self._url, headers=headers, content=body, cookies=self._http.cookies
            )
            reply = await self._http.send(request, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            LOG.warning("the server can't be reached: %s", str(error) or type(error).__name__)
            raise NotSentError("the server can't be reached") from None
        except httpx2.HTTPError as error:
            raise UpstreamError(f"the server's connection failed: {type(error).__name__}") from None
        return Reply(reply.status_code, reply.headers, reply.aiter_bytes(), reply.aclose)


def _has_proxy(url: httpx2.URL) -> bool:
    return bool(getproxies().keys() & {url.scheme, "all"}) and not proxy_bypass(url.host)


def _says_session_is_gone(answer: Frame) -> bool:
    """The protocol asks for a 404, but servers on the TypeScript SDK's example give a 400."""
    error = object_in(answer.data, "error")
    return bool(_NO_SESSION.search(str(error.get("message"))[:200]))
