"""Serves one client on standard input and output."""

import asyncio
import os
import signal
import threading
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import BinaryIO

from guard.common.errors import GuardError
from guard.common.files import read_line
from guard.integrations.mcp.endpoint import Endpoint, Opener, close_session
from guard.integrations.mcp.frames import (
    MAX_CLIENT_BYTES,
    Emit,
    Frame,
    ProtocolError,
    aread_from_client,
)
from worldstate_providers.function import in_thread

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
                await asyncio.wrap_future(in_thread(lambda: write(frame.line())))
        except OSError:
            stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(close_session, session := await opener.session())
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


async def _read(source: BinaryIO, endpoint: Endpoint, emit: Emit) -> None:
    next_line = partial(read_line, source, MAX_CLIENT_BYTES + 1)
    while line := await asyncio.wrap_future(in_thread(next_line)):
        if line.isspace():
            continue
        try:
            if (frame := await aread_from_client(line)).is_request:
                endpoint.start(frame, emit)
            else:
                await endpoint.take(frame)
        except ProtocolError as error:
            await emit(error.response())
    await endpoint.drain(_SECONDS_TO_FINISH)
