"""Serves clients of both eras over Streamable HTTP."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from msgspec.structs import replace
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from guard.common.errors import GuardError
from guard.integrations.mcp import frames, mirroring
from guard.integrations.mcp.clients import Client, Clients, Stream
from guard.integrations.mcp.endpoint import LOG, Opener
from guard.integrations.mcp.frames import Frame, ProtocolError

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_SECONDS_OF_SILENCE = 10
# Some legacy clients wait only a few seconds for the headers.
_SECONDS_FOR_HEADERS = 3
_SESSION = "mcp-session-id"
_EVENTS = "text/event-stream"
_UNCACHED = {"cache-control": "no-store", "x-accel-buffering": "no"}
_STATUS_OF = {
    frames.HEADER_MISMATCH: 400,
    frames.MISSING_CAPABILITY: 400,
    frames.UNSUPPORTED_VERSION: 400,
    frames.METHOD_NOT_FOUND: 404,
}


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.error = status, ProtocolError(frames.INVALID_REQUEST, message)


async def serve_http(
    opener: Opener, listening: socket.socket, hosts: Collection[str], token: str | None
) -> None:
    """Until a signal comes. `hosts` are the names it may be reached by, besides loopback's."""
    clients = Clients(opener)
    listener = _Listener(clients, {*_LOOPBACK_NAMES, *(host.lower() for host in hosts)}, token)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Uvicorn waits for the open streams, which end only with their clients' sessions.
            await asyncio.gather(super().shutdown(sockets), clients.close())
            await clients.close()

    config = uvicorn.Config(
        listener,
        interface="asgi3",
        ws="none",
        proxy_headers=False,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_graceful_shutdown=10,
    )
    await Server(config).serve([listening])


class _Listener:
    def __init__(self, clients: Clients, hosts: set[str], token: str | None) -> None:
        self._clients, self._hosts, self._token = clients, hosts, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            start, _, name = scope["path"].removeprefix("/").partition("/")
            request = Request({**scope, "path_params": {"name": name}}, receive)
            reply = await self._reply(request) if start == "mcp" else Response(status_code=404)
            await reply(scope, receive, send)

    async def _reply(self, request: Request) -> Response:
        try:
            self._check_caller(request.headers)
            if request.method == "POST":
                return await self._post(request)
            if request.method not in ("GET", "DELETE") or _SESSION not in request.headers:
                return Response(status_code=405, headers={"allow": "POST"})
            client = self._legacy_client(request)
            if request.method == "GET":
                return _Events(await client.listen())
            client.endpoint.ended.set()
            return Response()
        except _RefusedError as refusal:
            challenge = {"www-authenticate": "Bearer"} if refusal.status == 401 else {}
            return _json(refusal.error.response(), refusal.status, challenge)
        except ProtocolError as error:
            return _failure(error)

    def _check_caller(self, headers: Headers) -> None:
        """A web page must not reach the tools, by its own name or by one rebound to loopback."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            is_known = urlsplit(f"//{host}").hostname in self._hosts
        except ValueError:
            is_known = False
        if not is_known:
            raise _RefusedError(403, "the Host is not one of this listener's names")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise _RefusedError(403, "the Origin is not this listener's")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.encode("latin-1"), self._token.encode())
        ):
            raise _RefusedError(401, "the bearer token is missing or wrong")

    async def _post(self, request: Request) -> Response:
        frame = await frames.aread_from_client(await _body(request))
        version = request.headers.get("mcp-protocol-version", frames.LEGACY_VERSIONS[-1])
        is_modern = frame.is_modern or version not in frames.LEGACY_VERSIONS
        name, opened = request.path_params.get("name", ""), {}
        try:
            frame = _with_headers(frame, request.headers, is_modern=is_modern)
            if is_modern and not frame.is_request:
                return Response(status_code=202)  # Without a session, it can be about nothing.
            if is_modern and frame.method == "initialize":
                # It could turn a server on a pipe to the legacy protocol, for all who share it.
                error = ProtocolError(frames.METHOD_NOT_FOUND, "this revision has no initialize")
                return _json(error.response(frame.id), 404)
            if is_modern:
                client = await self._open(name, None)
            elif frame.method == "initialize" and frame.is_request:
                opened = {_SESSION: secrets.token_urlsafe(32)}
                client = await self._open(name, opened[_SESSION])
            else:
                client = self._legacy_client(request)
        except ProtocolError as error:
            return _failure(error, frame.id if frame.is_request else None)
        if not frame.is_request:
            await client.endpoint.take(frame)
            return Response(status_code=202)
        stream, id = client.start(frame)
        if is_modern:
            return await _modern_reply(request, stream, lambda: client.endpoint.cancel(id))
        # A legacy client that hangs up has cancelled nothing: its call runs on and is recorded.
        first = await stream.peek(_SECONDS_FOR_HEADERS)
        if first is None or first.method is not None:
            return _Events(stream, opened)
        if is_unwelcome := opened and "error" in first.data:
            client.endpoint.ended.set()
        if is_unwelcome or first.status in (401, 403):
            return _json(first, first.status or 200)
        return Response(_event(first), 200, _UNCACHED | opened, _EVENTS)

    async def _open(self, name: str, session: str | None) -> Client:
        try:
            return await self._clients.open(name, session)
        except ProtocolError:
            raise
        except (GuardError, OSError) as error:
            LOG.error("a client can't be served: %s", error)
            raise frames.InternalError() from None

    def _legacy_client(self, request: Request) -> Client:
        if not (session := request.headers.get(_SESSION)):
            raise _RefusedError(400, "the header Mcp-Session-Id is missing; send initialize first")
        if not (client := self._clients.find(request.path_params.get("name", ""), session)):
            raise _RefusedError(404, "the session has ended")
        return client


async def _body(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise _RefusedError(415, "the Content-Type must be application/json")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > frames.MAX_CLIENT_BYTES:
            raise _RefusedError(413, f"a message is at most {frames.MAX_CLIENT_BYTES} bytes")
    return bytes(body)


def _with_headers(frame: Frame, headers: Headers, *, is_modern: bool) -> Frame:
    """Whatever routed the request here by its headers must have seen what the gate will see."""
    said: dict[str, str] = {}
    for name, text in headers.items():
        if name.startswith("mcp-"):
            if name in said:
                raise mirroring.mismatch(name)
            said[name] = mirroring.unwrapped(name, text)
    is_required = is_modern and frame.is_request
    for key in (frames.VERSION_KEY, frames.CAPABILITIES_KEY) if is_required else ():
        if key not in frame.meta:
            raise ProtocolError(frames.INVALID_PARAMS, f"_meta needs {key}")
    for name, value in mirroring.routing_headers(frame).items():
        if said.get(name, None if is_required else value) != value:
            raise mirroring.mismatch(name)
    mirrored = {k: v for k, v in said.items() if k.startswith(mirroring.PARAM_PREFIX)}
    return replace(frame, mirrored=mirrored)


async def _modern_reply(request: Request, stream: Stream, cancel: Callable[[], object]) -> Response:
    """Plain JSON if the answer comes first and soon, so that an error can have its status."""
    hangup = asyncio.ensure_future(request.receive())
    hangup.add_done_callback(stream.end)
    first = await stream.peek(_SECONDS_OF_SILENCE)
    hangup.remove_done_callback(stream.end)
    hangup.cancel()
    if first and first.method is None:
        return _json(first, first.status or _status_of(first))
    return _Events(stream, on_close=cancel)


class _Events(StreamingResponse):
    def __init__(
        self,
        stream: Stream,
        headers: dict[str, str] | None = None,
        on_close: Callable[[], object] = lambda: None,
    ) -> None:
        self._stream, self._on_close = stream, on_close
        headers = _UNCACHED | (headers or {})
        super().__init__(self._events(), headers=headers, media_type=_EVENTS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette itself may notice a hang-up only at the next write.
        hangup = asyncio.create_task(self.listen_for_disconnect(receive))
        hangup.add_done_callback(self._stream.end)
        try:
            await self.stream_response(send)
        finally:
            hangup.cancel()
            self._on_close()

    async def _events(self) -> AsyncIterator[bytes]:
        stream = self._stream
        while (frame := await stream.peek(_SECONDS_OF_SILENCE)) or not stream.is_over:
            yield _event(stream.pop()) if frame else b":\n\n"


def _event(frame: Frame) -> bytes:
    return b"event: message\ndata: %b\n\n" % frame.line()


def _status_of(answer: Frame) -> int:
    code = frames.object_in(answer.data, "error").get("code")
    return _STATUS_OF.get(code, 200) if isinstance(code, int) else 200


def _failure(error: ProtocolError, id: frames.Id | None = None) -> Response:
    return _json(error.response(id), 503 if isinstance(error, frames.InternalError) else 400)


def _json(frame: Frame, status: int, headers: dict[str, str] | None = None) -> Response:
    headers = {"www-authenticate": frame.challenge} if frame.challenge else headers
    return Response(frame.line(), status, headers, "application/json")
