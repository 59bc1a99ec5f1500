"""An HTTP server on the official SDK, behind a door that turns requests away."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from mcp import Client, MCPError

from guard.integrations.mcp import frames
from tests.mcp_gate.scripted import MODERN
from tests.mcp_gate.support import PATIENCE, listening, over_stdio, said

CHALLENGE = 'Bearer error="invalid_token", resource_metadata="https://shop.example/meta"'


class Door(BaseHTTPRequestHandler):
    def do_POST(self):
        body, door = self.rfile.read(int(self.headers["content-length"])), self.server
        if door.locked_to in body:
            reply = httpx.Response(401, headers={"www-authenticate": CHALLENGE})
        else:
            door.session = self.headers["mcp-session-id"]
            reply = door.http.post(door.url, content=body, headers=self.headers.items())
        self.send_response(reply.status_code)
        for name in reply.headers.keys() & {"content-type", "mcp-session-id", "www-authenticate"}:
            self.send_header(name, reply.headers[name])
        self.end_headers()
        self.wfile.write(reply.content)


@pytest.fixture
def door(place):
    with (
        listening([*place.shop, "http"]) as url,
        httpx.Client(timeout=PATIENCE) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Door) as door,
    ):
        door.url, door.http, door.locked_to = url, http, b"nothing"
        door.option = f"--upstream=http://127.0.0.1:{door.server_port}/mcp"
        threading.Thread(target=door.serve_forever, args=[0.01]).start()
        yield door
        door.shutdown()


@pytest.mark.anyio
async def test_an_expired_session_is_renewed_and_each_call_runs_once(place, door):
    async with Client(over_stdio(place.proxy(door.option)), mode="legacy") as client:
        await client.call_tool("lookup", {})
        door.http.delete(door.url, headers={"mcp-session-id": door.session}).raise_for_status()
        door.locked_to = b"initialize"
        with pytest.raises(MCPError, match="HTTP 401: Bearer error"):
            await client.call_tool("pay", {"amount": 7})
        door.locked_to = b"nothing"
        answers = await asyncio.gather(*(client.call_tool("pay", {"amount": n}) for n in (1, 2)))
        assert list(map(said, answers)) == ["done", "done"]
    assert (place.trace(), place.spent()) == (["lookup", "pay", "pay"], 3)


def test_a_challenge_reaches_an_http_client_of_either_era(place, door):
    def post(method, headers=(), **params):
        headers = {"mcp-method": method, "mcp-name": "pay", **dict(headers)}
        return door.http.post(url, json=frames.request(1, method, params).data, headers=headers)

    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    call = {"name": "pay", "arguments": {"amount": 5}}
    with listening(place.proxy("--listen", 0, door.option)) as url:
        legacy = {"mcp-session-id": post("initialize", **hello).headers["mcp-session-id"]}
        modern = {"mcp-protocol-version": frames.MODERN_VERSION}
        for door.locked_to in (b"jsonrpc", b"tools/call"):
            replies = [post("tools/call", legacy, **call)]
            replies.append(post("tools/call", modern, **call, _meta=MODERN))
            replies += [post("initialize", **hello)] if door.locked_to == b"jsonrpc" else []
            assert {(e.status_code, e.headers["www-authenticate"]) for e in replies} == {
                (401, CHALLENGE)
            }
    assert (place.trace(), place.spent()) == ([], 0)
