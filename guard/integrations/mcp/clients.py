"""The clients of an HTTP listener. Each has its own endpoint, gate session and server."""

import asyncio
import itertools
from collections import deque

from guard.api.session import Session
from guard.integrations.mcp.endpoint import Endpoint, Opener
from guard.integrations.mcp.frames import SUBSCRIPTION_KEY, Emit, Frame, InternalError

_MOST_CLIENTS = 64
_MOST_UNREAD = 256
_NUMBERS = itertools.count(1)


class Stream:
    """The messages on their way to one HTTP response."""

    def __init__(self) -> None:
        self._unread: deque[Frame] = deque()
        self._news, self._room = asyncio.Event(), asyncio.Event()
        self.is_over = False

    async def put(self, frame: Frame) -> None:
        while len(self._unread) >= _MOST_UNREAD and not self.is_over:
            self._room.clear()
            await self._room.wait()
        if not self.is_over:
            self._unread.append(frame)
            self._news.set()

    def end(self, *_: object) -> None:
        self.is_over = True
        self._news.set()
        self._room.set()

    async def peek(self, seconds: float) -> Frame | None:
        """None if the stream ends, or stays silent for so long."""
        if not self._unread and not self.is_over:
            self._news.clear()
            timer = asyncio.get_running_loop().call_later(seconds, self._news.set)
            try:
                await self._news.wait()
            finally:
                timer.cancel()
        return self._unread[0] if self._unread else None

    def pop(self) -> Frame:
        self._room.set()
        return self._unread.popleft()


class Client:
    endpoint: Endpoint

    def __init__(self, *, is_legacy: bool) -> None:
        self.is_legacy = is_legacy
        self.listening: Stream | None = None
        self.streams: list[Stream] = []
        self._backlog: deque[Frame] = deque(maxlen=_MOST_UNREAD)

    @property
    def is_idle(self) -> bool:
        return not self.endpoint.is_busy and (self.listening is None or self.listening.is_over)

    async def push(self, frame: Frame) -> None:
        """In the modern protocol, there is nowhere to send a message that nobody asked for."""
        if not self.is_legacy:
            return
        for stream in (self.listening, *self.streams):
            if stream and not stream.is_over:
                await stream.put(frame)
                return
        self._backlog.append(frame)

    async def listen(self) -> Stream:
        if self.listening:
            self.listening.end()
        stream = self.listening = Stream()
        while self._backlog:
            await stream.put(self._backlog.popleft())
        return stream

    def start(self, request: Frame) -> tuple[Stream, object]:
        """Returns the request's messages, and the id that the endpoint knows it by."""
        stream = Stream()
        emit: Emit = stream.put
        if not self.is_legacy:
            request, emit = _renumbered(request, emit)
        task = self.endpoint.start(request, emit)
        self.streams.append(stream)
        task.add_done_callback(lambda _: self.streams.remove(stream))
        task.add_done_callback(stream.end)
        return stream, request.id


class Clients:
    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._lasting: dict[str, Session] = {}
        """A modern client can't be told to start afresh, so its labels outlive its server."""
        self._by_key: dict[tuple[str, str | None], Client] = {}
        self._opening = asyncio.Lock()
        self._watchers: set[asyncio.Task[None]] = set()

    def find(self, name: str, session: str | None) -> Client | None:
        client = self._by_key.pop((name, session), None)
        if client is None or client.endpoint.ended.is_set():
            return None
        self._by_key[name, session] = client  # The least recently used comes first.
        return client

    async def open(self, name: str, session: str | None) -> Client:
        """A modern client has no session, and is known by its name alone."""
        if found := self.find(name, session):
            return found
        async with self._opening:
            if found := self.find(name, session):
                return found
            client = Client(is_legacy=session is not None)
            gate_session = await self._gate_session(None if client.is_legacy else name)
            try:
                client.endpoint = await self._opener.endpoint(gate_session, client.push)
            except BaseException:
                if client.is_legacy:
                    await self._opener.leave(gate_session)
                raise
            self._by_key[name, session] = client
            watcher = asyncio.create_task(self._close_when_ended(client, gate_session))
            self._watchers.add(watcher)
            watcher.add_done_callback(self._watchers.discard)
            return client

    async def close(self) -> None:
        for client in self._by_key.values():
            client.endpoint.ended.set()
        await asyncio.gather(*self._watchers)
        while self._lasting:
            await self._opener.leave(self._lasting.popitem()[1])

    async def _gate_session(self, name: str | None) -> Session:
        if name in self._lasting:
            return self._lasting[name]
        self._make_room()
        session = await self._opener.session()
        if name is not None:
            self._lasting[name] = session
        return session

    def _make_room(self) -> None:
        self._by_key = {k: c for k, c in self._by_key.items() if not c.endpoint.ended.is_set()}
        legacy = sum(client.is_legacy for client in self._by_key.values())
        if legacy + len(self._lasting) < _MOST_CLIENTS:
            return
        # A legacy client is told that its session has ended. A modern one would silently lose
        # its labels.
        for client in self._by_key.values():
            if client.is_legacy and client.is_idle:
                client.endpoint.ended.set()
                return
        raise InternalError(f"at most {_MOST_CLIENTS} clients are served at once")

    async def _close_when_ended(self, client: Client, session: Session) -> None:
        await client.endpoint.ended.wait()
        await client.endpoint.drain(1)  # If the server has died, its calls are being told so.
        if client.listening:
            client.listening.end()
        await client.endpoint.close()
        if client.is_legacy:
            await self._opener.leave(session)


def _renumbered(request: Frame, emit: Emit) -> tuple[Frame, Emit]:
    """Modern ids and progress tokens hold for one HTTP exchange, but may come to share a pipe."""
    number, token = next(_NUMBERS), request.meta.get("progressToken")
    params = request.params
    if token is not None:
        params = {**params, "_meta": {**request.meta, "progressToken": number}}

    async def restore(frame: Frame) -> None:
        member = "result" if frame.method is None else "params"
        if isinstance(body := frame.data.get(member), dict):
            if isinstance(meta := body.get("_meta"), dict) and SUBSCRIPTION_KEY in meta:
                body = {**body, "_meta": {**meta, SUBSCRIPTION_KEY: request.id}}
            if frame.method == "notifications/progress":
                body = {**body, "progressToken": token}
            frame = frame.changed(**{member: body})
        await emit(frame.changed(id=request.id) if frame.method is None else frame)

    return request.changed(id=number, params=params), restore
