"""Asks a stdio server what tools it has."""

import asyncio
import itertools
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

from guard.common.errors import GuardError
from guard.common.render import safe
from guard.integrations.mcp import frames
from guard.integrations.mcp.child import Child, located
from guard.integrations.mcp.frames import Frame, Json, ProtocolError

_SECONDS_TO_DISCOVER = 5
_MOST_PAGES = 1000
_LAST_WORDS_BYTES = 2000


def list_tools(command: Sequence[str], timeout_seconds: float = 60) -> list[Json]:
    """Start a server of either era, return its tools as it lists them, and stop it.

    Raises `GuardError` if it gives no list in time. What it writes to standard error is shown only
    there, so that it can't draw on the terminal.
    """
    command = located(command)
    with tempfile.TemporaryFile() as log:
        try:
            return asyncio.run(_Lister(Child(command, log)).run(timeout_seconds))
        except GuardError as error:
            log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0))
            said = log.read(_LAST_WORDS_BYTES).decode(errors="replace").strip().splitlines()
            lines = [str(error), *(f"  the server says: {line}" for line in said)]
            raise GuardError("\n".join(map(safe, lines))) from None


class _Lister:
    def __init__(self, child: Child) -> None:
        self._child, self._ids = child, itertools.count()

    async def run(self, seconds: float) -> list[Json]:
        await self._child.open(self._decline, lambda: None)
        try:
            async with asyncio.timeout(seconds):
                return await self._pages(await self._greet())
        except TimeoutError:
            raise GuardError(f"the server listed no tools within {seconds:g} seconds") from None
        finally:
            await self._child.close()

    async def _greet(self) -> Json:
        """Returns the parameters that each later request needs."""
        modern = {"_meta": {frames.VERSION_KEY: frames.MODERN_VERSION, frames.CAPABILITIES_KEY: {}}}
        discovering = asyncio.create_task(self._ask("server/discover", modern))
        # If the handshake settles it, nobody awaits this, and asyncio would log its failure.
        discovering.add_done_callback(lambda done: done.cancelled() or done.exception())
        # Some legacy servers ignore the probe. A modern one may only be slow to start.
        await asyncio.wait([discovering], timeout=_SECONDS_TO_DISCOVER)
        if not discovering.done() or discovering.exception():
            hello = {
                "protocolVersion": frames.LEGACY_VERSIONS[-1],
                "capabilities": {},
                "clientInfo": {"name": "sealguard", "version": version("sealguard")},
            }
            with suppress(GuardError):
                await self._ask("initialize", hello)
                await self._child.send(frames.notification("notifications/initialized", {}))
                discovering.cancel()
                return {}
        await discovering
        return modern

    async def _pages(self, params: Json) -> list[Json]:
        tools: list[Json] = []
        for _ in range(_MOST_PAGES):
            page = await self._ask("tools/list", params)
            if not isinstance(page.get("tools"), list):
                raise GuardError("the server's answer holds no list of tools")
            tools += page["tools"]
            if page.get("nextCursor") is None:
                return tools
            params = {**params, "cursor": page["nextCursor"]}
        raise GuardError(f"the server's list has more than {_MOST_PAGES} pages")

    async def _ask(self, method: str, params: Json) -> Json:
        request = frames.request(next(self._ids), method, params)
        answer = await self._child.exchange(request, self._decline)
        if error := frames.object_in(answer.data, "error"):
            raise GuardError(f"the server refused {method}: {str(error.get('message'))[:200]}")
        return answer.result

    async def _decline(self, frame: Frame) -> None:
        if frame.is_request:
            refusal = ProtocolError(frames.METHOD_NOT_FOUND, "not supported").response(frame.id)
            is_ping = frame.method == "ping"
            await self._child.send(frames.response(frame, {}) if is_ping else refusal)
