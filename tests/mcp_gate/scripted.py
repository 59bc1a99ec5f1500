"""A relay with the real gate, between a client and a server that a test plays itself."""

import asyncio
import json
from contextlib import asynccontextmanager

from guard import Guard
from guard.integrations.mcp import frames
from guard.integrations.mcp.caller import Caller
from guard.integrations.mcp.pins import Server
from guard.integrations.mcp.relay import Relay
from tests.mcp_gate.support import PATIENCE

MODERN = {frames.VERSION_KEY: frames.MODERN_VERSION, frames.CAPABILITIES_KEY: {"elicitation": {}}}
NAMES = ["lookup", "wipe", "pay", "refund", "survey", "slow", "read"]
YES = {"action": "accept", "content": {"ok": True}}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Script:
    """Answers each request with the next of `results`, or raises it. With none left, it waits."""

    def __init__(self):
        self.results, self.received = [], []
        self.tools = [{"name": name} for name in NAMES]
        """What it answers when the proxy itself asks for the list."""

    async def open(self, push, on_end):
        self.push = push

    async def exchange(self, request, emit):
        if str(request.id).startswith("sealguard-"):
            return frames.response(request, {"tools": self.tools})
        await self.send(request)
        if not self.results:
            await asyncio.Future()
        if isinstance(result := self.results.pop(0), Exception):
            raise result
        member = result if "error" in result else {"result": result}
        return frames.Frame({"jsonrpc": "2.0", "id": request.id, **member})

    async def send(self, frame):
        self.received.append(json.loads(frame.line()))

    async def close(self):
        pass


class Wire:
    def __init__(self, gate, session, elicits, is_shared):
        self.gate, self.server, self.inbox = gate, Script(), asyncio.Queue()
        self.relay = Relay(
            Caller(gate._core, session.id, None, is_shared),
            self.server,
            Server("script", "script"),
            elicits=elicits,
        )
        self.last_id = 0

    def start(self, method, **params):
        self.last_id += 1
        frame = frames.read_from_client(frames.request(self.last_id, method, params).line())
        return self.relay.start(frame, self.inbox.put)

    async def next(self):
        return json.loads((await asyncio.wait_for(self.inbox.get(), PATIENCE)).line())

    async def ask(self, method, **params):
        self.start(method, **params)
        answer = await self.next()
        return answer.get("result", answer)

    async def call(self, name, arguments=None, **params):
        return await self.ask("tools/call", name=name, arguments=arguments or {}, **params)

    async def tell(self, **message):
        await self.relay.take(frames.Frame({"jsonrpc": "2.0", **message}))

    async def greet(self, **capabilities):
        self.server.results.insert(0, {"protocolVersion": "2025-11-25"})
        await self.ask("initialize", capabilities=capabilities)
        self.server.received.clear()


@asynccontextmanager
async def wired(place, elicits=True, is_shared=True, **session):
    with Guard.from_file(place.policy, store=place.store) as gate:
        wire = Wire(gate, gate.session(user="ann", **session), elicits, is_shared)
        await wire.relay.open(wire.inbox.put)
        try:
            yield wire
        finally:
            await wire.relay.close()
