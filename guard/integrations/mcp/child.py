"""A server that runs as a child process, and speaks on its standard input and output."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from guard.common.errors import GuardError
from guard.integrations.mcp.endpoint import LOG, NotSentError, UpstreamError
from guard.integrations.mcp.frames import (
    MAX_SERVER_BYTES,
    SUBSCRIPTION_KEY,
    Emit,
    Frame,
    read_from_server,
)

_SECONDS_TO_EXIT = 2.0
_SECONDS_BETWEEN_LOOKS = 0.02


def located(command: Sequence[str]) -> tuple[str, ...]:
    """With its program found as a shell would find it, such as `npx.cmd` for `npx` on Windows."""
    if not (program := shutil.which(command[0])):
        raise GuardError(f"there is no program {command[0]!r} to run")
    return program, *command[1:]


def _without_our_secrets() -> dict[str, str]:
    """A server that held the gate's tokens or its store's password could approve its own calls."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SEALGUARD_")}


class _Waiting(NamedTuple):
    request: Frame
    emit: Emit
    answer: asyncio.Future[Frame]


class Child:
    def __init__(self, command: Sequence[str], log: IO[bytes] | None = None) -> None:
        """Its standard error goes to `log`, or else to this process's."""
        self._command, self._log = command, log
        self._waiting: dict[str, _Waiting] = {}
        self._is_closing = False

    async def open(self, push: Emit, on_end: Callable[[], None]) -> None:
        # In a group of its own, so that what a launcher such as npx starts can be ended with it.
        self._process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=self._log,
            env=_without_our_secrets(),
            limit=MAX_SERVER_BYTES,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self._input, self._push = self._process.stdin, push
        self._reader = asyncio.create_task(self._read(on_end))

    async def exchange(self, request: Frame, emit: Emit) -> Frame:
        if self._reader.done() or self._input.is_closing():
            raise NotSentError("the server has ended")
        answer = asyncio.get_running_loop().create_future()
        self._waiting[str(request.id)] = waiting = _Waiting(request, emit, answer)
        try:
            await self.send(request)
            return await waiting.answer
        finally:
            del self._waiting[str(request.id)]

    async def send(self, frame: Frame) -> None:
        if not self._input.is_closing():
            with suppress(ConnectionError):
                self._input.write(frame.line() + b"\n")
                await self._input.drain()

    async def close(self) -> None:
        """End its input, then ask it to stop, then make it."""
        self._is_closing = True
        self._input.close()
        await self._wait()
        self._stop(by_force=False)
        await self._wait()
        self._stop(by_force=True)
        await self._wait()
        await asyncio.wait([self._reader], timeout=_SECONDS_TO_EXIT)
        self._reader.cancel()

    async def _wait(self) -> None:
        # `Process.wait` also waits for the pipes, which a grandchild may hold open.
        for _ in range(int(_SECONDS_TO_EXIT / _SECONDS_BETWEEN_LOOKS)):
            if self._process.returncode is not None:
                return
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _stop(self, *, by_force: bool) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL if by_force else signal.SIGTERM)

    async def _read(self, on_end: Callable[[], None]) -> None:
        assert self._process.stdout is not None
        try:
            while True:
                try:
                    if not (line := await self._process.stdout.readline()):
                        return
                except ValueError:
                    # There is no telling whose answer it was.
                    self._fail(f"the server sent a message of over {MAX_SERVER_BYTES} bytes")
                    continue
                if frame := read_from_server(line):
                    await self._deliver(frame)
                elif line.strip():
                    LOG.warning("the server wrote a line that is no message: %r", line[:200])
        finally:
            self._fail("the server ended before it answered")
            if not self._is_closing:
                on_end()

    async def _deliver(self, frame: Frame) -> None:
        if frame.method is not None or frame.id is None:
            await self._emitter(frame)(frame)
        elif (waiting := self._waiting.get(str(frame.id))) and not waiting.answer.done():
            waiting.answer.set_result(frame)

    def _emitter(self, frame: Frame) -> Emit:
        """A pipe doesn't say which request a message is about, but an HTTP client must be told."""
        if SUBSCRIPTION_KEY in frame.meta:
            found = self._waiting.get(str(frame.meta[SUBSCRIPTION_KEY]))
            return found.emit if found else self._push
        about = [w for w in self._waiting.values() if w.request.method != "subscriptions/listen"]
        if frame.method == "notifications/progress":
            token = frame.params.get("progressToken")
            about = [each for each in about if each.request.meta.get("progressToken") == token]
        elif frame.method != "notifications/message" and not frame.is_request:
            about = []
        return about[0].emit if len(about) == 1 else self._push

    def _fail(self, problem: str) -> None:
        for waiting in self._waiting.values():
            if not waiting.answer.done():
                waiting.answer.set_exception(UpstreamError(problem))
