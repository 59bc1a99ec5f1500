"""The listener's checks, and the ways that an HTTP server can fail."""

import asyncio
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme

from guard.integrations.mcp import frames, replies
from guard.integrations.mcp.endpoint import NotSentError, UpstreamError
from guard.integrations.mcp.remote import Remote
from tests.mcp_gate.conftest import POLICY
from tests.mcp_gate.scripted import MODERN
from tests.mcp_gate.support import PATIENCE, Place, listening

HEADERS = {
    "authorization": "Bearer sesame",
    "mcp-protocol-version": frames.MODERN_VERSION,
    "mcp-method": "tools/call",
    "mcp-name": "lookup",
    "mcp-param-region": "=?base64?5YyX?=",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    place = Place(tmp_path_factory.mktemp("served"), POLICY)
    options = ["--listen", 0, "--token", "sesame", "--allow-host", "gate.example"]
    with listening(place.proxy(*options, "--", *place.shop)) as place.url:
        yield place


def post(place, changes=(), method="tools/call", path="", **params):
    headers = {**HEADERS, "mcp-method": method, **dict(changes)}
    params = {"name": "lookup", "arguments": {"region": "北"}, "_meta": MODERN, **params}
    return httpx.post(
        place.url + path,
        json=frames.request(1, method, params).data,
        headers={name: value for name, value in headers.items() if value is not None},
        timeout=PATIENCE,
    )


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"host": "evil.example"}, 403, -32600),
        ({"host": "["}, 403, -32600),
        ({"origin": "http://evil.example"}, 403, -32600),
        ({"origin": "http://localhost:1"}, 403, -32600),
        ({"origin": "null"}, 403, -32600),
        ({"authorization": None}, 401, -32600),
        ({"authorization": "Bearer wrong"}, 401, -32600),
        ({"content-type": "text/plain"}, 415, -32600),
        ({"mcp-name": "wipe"}, 400, -32020),
        ({"mcp-name": None}, 400, -32020),
        ({"mcp-name": "=?base64?!?="}, 400, -32020),
        ({"mcp-method": "ping"}, 400, -32020),
        ({"mcp-protocol-version": "2025-11-25"}, 400, -32020),
        ({"mcp-param-region": "south"}, 400, -32020),
    ],
)
def test_a_refused_request_reaches_no_tool(served, changes, status, code):
    before = served.trace()
    reply = post(served, changes)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    assert served.trace() == before


def test_a_listed_tool_needs_its_mirrored_arguments(served):
    assert post(served, method="tools/list", path="/listed").status_code == 200
    assert post(served, {"mcp-param-region": None}, path="/listed").status_code == 400
    names = {"host": "gate.example", "origin": "https://gate.example"}
    assert post(served, names, path="/listed").json()["result"]["structuredContent"]


def test_the_modern_protocol_has_no_handshake(served):
    reply = post(served, method="initialize")
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, -32601)


def test_an_oversized_body_is_refused(served):
    assert post(served, arguments={"a": "x" * frames.MAX_CLIENT_BYTES}).status_code == 413


@pytest.mark.anyio
async def test_modern_requests_may_share_an_id_and_a_progress_token(served):
    meta = {**MODERN, "progressToken": "p"}
    replies = await asyncio.gather(*(asyncio.to_thread(post, served, _meta=meta) for _ in range(5)))
    for reply in replies:
        progress, answer = (each.data for each in (await events_in(reply.content))[0])
        assert (progress["params"]["progressToken"], answer["id"]) == ("p", 1)


def test_a_modern_client_keeps_its_session_when_its_server_dies(served):
    def call(name, **arguments):
        headers = {"mcp-name": name, "mcp-param-region": None}
        return post(served, headers, path="/hardy", name=name, arguments=arguments).json()

    call("lookup")
    assert "ended before it answered" in call("crash")["error"]["message"]
    assert call("pay", to="DE-1", amount=1)["result"]["content"][0]["text"] == "done"


def test_a_legacy_session_from_start_to_end(served):
    legacy = {"mcp-protocol-version": None, "mcp-name": None}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    assert post(served, legacy, "ping", _meta={}).status_code == 400
    session = post(served, legacy, "initialize", _meta={}, **hello).headers["mcp-session-id"]
    legacy["mcp-session-id"] = session
    assert post(served, legacy, "ping", _meta={}).status_code == 200
    assert post(served, legacy, "ping", "/other", _meta={}).status_code == 404
    httpx.delete(served.url, headers={**HEADERS, "mcp-session-id": session}).raise_for_status()
    assert post(served, legacy, "ping", _meta={}).status_code == 404


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.anyio
async def test_events_however_they_are_cut(ending, size):
    message = 'data: {"jsonrpc": "a\u2028b",\ndata:"id": "c"}'
    stream = f"\ufeffid: 7\n: hi\nretry: 500\n{message}\n\nid: 8\n{message}".encode()
    stream = stream.replace(b"\n", ending)
    found, place = await events_in(*(stream[at : at + size] for at in range(0, len(stream), size)))
    assert [each.raw for each in found] == ['{"jsonrpc": "a\u2028b",\n"id": "c"}'.encode()]
    assert (place.last_id, place.retry_seconds) == ("7", 0.5)


@pytest.mark.anyio
async def test_an_event_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("guard.integrations.mcp.replies.MAX_SERVER_BYTES", 100)
    with pytest.raises(UpstreamError, match="over 100 bytes"):
        await events_in(b"data: ", b"x" * 60, b"x" * 60)


async def events_in(*chunks):
    async def body():
        for chunk in chunks:
            yield chunk

    reply = replies.Reply(200, {"content-type": "text/event-stream"}, body(), None)
    place = replies.Place()
    return [frame async for frame in reply.frames(place)], place


@contextmanager
def answering(*replies):
    """A server that gives these statuses and event streams in turn."""
    seen, left = [], list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            seen.append((self.command, self.headers["last-event-id"], self.headers["x-key"]))
            status, body = left.pop(0)
            self.send_response(status)
            self.send_header("content-type", "text/event-stream")
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, seen
        finally:
            server.shutdown()


async def exchange(port):
    remote = Remote(f"http://127.0.0.1:{port}/mcp", {"x-key": "k"})
    await remote.open(None, None)
    try:
        return await remote.exchange(frames.request(1, "tools/call", {"name": "pay"}), None)
    finally:
        await remote.close()


@pytest.mark.anyio
@pytest.mark.parametrize("has_httptools", [False, True])
async def test_a_broken_stream_is_resumed_and_the_call_not_resent(monkeypatch, has_httptools):
    monkeypatch.setattr("guard.integrations.mcp.remote.find_spec", lambda _: has_httptools)
    answer = b'data: {"jsonrpc": "2.0",\ndata: "id": 1, "result": {"a": 1}}\n\n'
    with answering((200, b"id: e1\nretry: 1\ndata:\n\n"), (200, answer)) as (port, seen):
        assert (await exchange(port)).result == {"a": 1}
    assert seen == [("POST", None, "k"), ("GET", "e1", "k")]


@pytest.mark.anyio
@pytest.mark.parametrize("status", [200, 307, 404, 500])
async def test_a_reply_without_an_answer_may_have_had_an_effect(status):
    with answering((status, b"")) as (port, seen), pytest.raises(UpstreamError) as raised:
        await exchange(port)
    assert (raised.type, len(seen)) == (UpstreamError, 1)


@pytest.mark.anyio
async def test_one_connection_serves_call_after_call_over_tls(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    heads = []

    async def serve(reader, writer):
        event = b'data: {"jsonrpc": "2.0", "id": 1, "result": {"a": "%b"}}\n\n' % (b"x" * 10**5)
        head = b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nset-cookie: node=7\r\n"
        head += b"content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        parts = [event[at : at + 500] for at in range(0, len(event), 500)]
        for _ in range(2):
            heads.append((writer, b"node=7" in await reader.readuntil(b"}}")))
            writer.write(head + b"".join(b"%x\r\n%b\r\n" % (len(e), e) for e in [*parts, b""]))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
        call = frames.request(1, "tools/call", {"name": "pay"})
        await (doubter := Remote(url, {})).open(None, None)
        with pytest.raises(NotSentError):
            await doubter.exchange(call, None)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        await (remote := Remote(url, {})).open(None, None)
        for _ in range(2):
            assert len((await remote.exchange(call, None)).result["a"]) == 10**5
            await asyncio.sleep(0.02)
        await asyncio.gather(doubter.close(), remote.close())
    assert heads == [(heads[0][0], False), (heads[0][0], True)]


@pytest.mark.anyio
async def test_a_refused_connection_had_none():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(NotSentError):
            await exchange(deaf.getsockname()[1])
