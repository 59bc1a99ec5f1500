"""Serves one client on standard input and output."""

import asyncio
import os
import select
import signal
import stat
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from functools import partial

from guard.common.errors import GuardError
from guard.integrations.mcp.endpoint import Endpoint, Opener
from guard.integrations.mcp.frames import (
    MAX_CLIENT_BYTES,
    Emit,
    Frame,
    ProtocolError,
    aread_from_client,
)
from worldstate_providers.function import in_thread

_SECONDS_TO_FINISH = 10
_CHUNK_BYTES = 65536


async def serve_stdio(opener: Opener) -> None:
    """Until the input ends or a signal comes. Raises `GuardError` if the server ends first."""
    source, sink = os.dup(0), os.dup(1)
    os.dup2(2, 1)  # Whatever else prints, it can't reach the client.
    stop, turn, writing = asyncio.Event(), asyncio.Lock(), threading.Lock()
    can_poll = _is_pipe(sink)

    def write(line: bytes) -> None:
        rest = memoryview(line)
        with writing:
            while rest:
                rest = rest[os.write(sink, rest) :]

    async def emit(frame: Frame) -> None:
        line = frame.line() + b"\n"
        try:
            async with turn:
                # A pipe that has room takes this much without blocking.
                if (
                    can_poll
                    and len(line) <= select.PIPE_BUF
                    and select.select([], [sink], [], 0)[1]
                ):
                    write(line)
                else:
                    await asyncio.wrap_future(in_thread(partial(write, line)))
        except OSError:
            stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(opener.leave, session := await opener.session())
        endpoint = await opener.endpoint(session, emit)
        cleanup.push_async_callback(endpoint.close)
        reading = asyncio.create_task(_read(source, endpoint, emit))
        ends = [reading, *(asyncio.create_task(each.wait()) for each in (stop, endpoint.ended))]
        for task in ends:
            cleanup.callback(task.cancel)
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if reading.done():
            reading.result()
        elif endpoint.ended.is_set():
            await endpoint.drain(_SECONDS_TO_FINISH)
            raise GuardError("the server has ended")


def _is_pipe(descriptor: int) -> bool:
    """Whether it can be waited for without a thread, each hand-over to which delays a call."""
    mode = os.fstat(descriptor).st_mode
    return os.name == "posix" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


async def _chunks(descriptor: int) -> AsyncIterator[bytes]:
    loop, read = asyncio.get_running_loop(), partial(os.read, descriptor, _CHUNK_BYTES)
    if not _is_pipe(descriptor):
        while chunk := await asyncio.wrap_future(in_thread(read)):
            yield chunk
        return

    is_watched = False

    def take() -> None:
        """The pipe stays watched, unless the last chunk is still being seen to."""
        nonlocal is_watched
        if wanted.done():
            loop.remove_reader(descriptor)
            is_watched = False
            return
        try:
            wanted.set_result(read())
        except OSError as error:
            wanted.set_exception(error)

    try:
        while True:
            wanted: asyncio.Future[bytes] = loop.create_future()
            if not is_watched:
                loop.add_reader(descriptor, take)
                os.set_blocking(
                    descriptor, True
                )  # uvloop turns it off, and the output may share it.
                is_watched = True
            if not (chunk := await wanted):
                return
            yield chunk
    finally:
        loop.remove_reader(descriptor)


async def _lines(descriptor: int) -> AsyncIterator[bytes]:
    """Of one that is too long, the start is given and the rest is passed over."""
    start = bytearray()
    async for chunk in _chunks(descriptor):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(start + end)
            start.clear()
        start += rest[: MAX_CLIENT_BYTES + 1 - len(start)]
    yield bytes(start)


async def _read(source: int, endpoint: Endpoint, emit: Emit) -> None:
    async for line in _lines(source):
        if not line or line.isspace():
            continue
        try:
            if (frame := await aread_from_client(line)).is_request:
                endpoint.start(frame, emit)
            else:
                await endpoint.take(frame)
        except ProtocolError as error:
            await emit(error.response())
    await endpoint.drain(_SECONDS_TO_FINISH)
