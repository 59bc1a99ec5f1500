"""Serves one client on standard input and output."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import BinaryIO, TypeVar

from guard.common.errors import GuardError
from guard.integrations.mcp.endpoint import Endpoint, Opener, close_session
from guard.integrations.mcp.frames import (
    MAX_CLIENT_BYTES,
    Emit,
    Frame,
    ProtocolError,
    read_from_client,
)

ResultT = TypeVar("ResultT")

_SECONDS_TO_FINISH = 10


async def serve_stdio(opener: Opener) -> None:
    """Until the input ends or a signal comes. Raises `GuardError` if the server ends first."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(2, 1)  # Whatever else prints, it can't reach the client.
    stop, turn, writing = asyncio.Event(), asyncio.Lock(), threading.Lock()

    def write(line: bytes) -> None:
        rest = memoryview(line + b"\n")
        with writing:
            while rest:
                rest = rest[os.write(sink, rest) :]

    async def emit(frame: Frame) -> None:
        try:
            async with turn:
                await _in_daemon(lambda: write(frame.line()))
        except OSError:
            stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    session = await opener.session()
    try:
        await _serve(source, await opener.endpoint(session, emit), emit, stop)
    finally:
        await close_session(session)


async def _serve(source: BinaryIO, endpoint: Endpoint, emit: Emit, stop: asyncio.Event) -> None:
    reading = asyncio.create_task(_read(source, endpoint, emit))
    ends = [reading, asyncio.create_task(stop.wait()), asyncio.create_task(endpoint.ended.wait())]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if reading.done():
            reading.result()
        elif endpoint.ended.is_set():
            await endpoint.drain(_SECONDS_TO_FINISH)
            raise GuardError("the server has ended")
    finally:
        for task in ends:
            task.cancel()
        await endpoint.close()


async def _read(source: BinaryIO, endpoint: Endpoint, emit: Emit) -> None:
    while line := await _in_daemon(lambda: _line(source)):
        if line.isspace():
            continue
        try:
            if (frame := read_from_client(line)).is_request:
                endpoint.start(frame, emit)
            else:
                await endpoint.take(frame)
        except ProtocolError as error:
            await emit(error.response())
    await endpoint.drain(_SECONDS_TO_FINISH)


def _line(source: BinaryIO) -> bytes:
    """Of an oversized line, just enough to have it refused."""
    line = rest = source.readline(MAX_CLIENT_BYTES + 1)
    while len(rest) > MAX_CLIENT_BYTES and not rest.endswith(b"\n"):
        rest = source.readline(MAX_CLIENT_BYTES + 1)
    return line


async def _in_daemon(work: Callable[[], ResultT]) -> ResultT:
    """Unlike a pool's thread, one that is stuck on a silent client doesn't hold up the exit."""
    future: Future[ResultT] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
