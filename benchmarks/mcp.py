"""A call through `guard mcp proxy`, audit included, beside the same server called directly."""

import http.client
import json
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, Times, duration, expect

CALLS, WARM_UP, MOST_ADDED = 600, 50, 0.0015
POLICY = 'agents: [{id: "*", tools: [{name: read_note, allow: "public/**"}]}]'
SERVER = [sys.executable, "-m", "benchmarks.mcp"]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}}
HELLO |= {"clientInfo": {"name": "benchmark", "version": "1"}}
Send = Callable[[dict], bytes]


def run() -> Iterator[Row]:
    for transport in ("stdio", "HTTP"):
        with TemporaryDirectory() as folder, ExitStack() as stack:
            Path(folder, "policy.yaml").write_text(POLICY)
            proxy = [
                sys.executable,
                "-m",
                "guard",
                "mcp",
                "proxy",
                f"--policy={folder}/policy.yaml",
            ]
            proxy.append(f"--store=sqlite:///{folder}/guard.db")
            if transport == "stdio":
                sides = [over_stdio(stack, each) for each in (SERVER, [*proxy, "--", *SERVER])]
            else:
                port = listening(stack, [*SERVER, "http"])
                upstream = f"--upstream=http://127.0.0.1:{port}/mcp"
                ports = port, listening(stack, [*proxy, "--listen=0", upstream])
                sides = [over_http(stack, each) for each in ports]
            direct, proxied = timed(sides)
        added = duration(proxied.median - direct.median)
        work = f"An MCP call through the proxy over {transport}, which adds {added}"
        yield Row.of(work, proxied, "the server itself", direct, 1 + MOST_ADDED / direct.median)


def timed(sides: list[Send]) -> list[Times]:
    """In runs, so that what the proxy does after an answer delays its own next call."""
    times, ids = [Times() for _ in sides], count(1)
    for send in sides:
        send({"id": 0, "method": "initialize", "params": HELLO})
        send({"method": "notifications/initialized"})
    for turn in range(1 + CALLS // WARM_UP):
        for send, own in zip(sides, times, strict=True):
            for _ in range(WARM_UP):
                params = {"name": "read_note", "arguments": {"name": f"public/{(id := next(ids))}"}}
                call = {"id": id, "method": "tools/call", "params": params}
                answer = own.of(send, call) if turn else send(call)
                expect(b"This is public/%d." % id in answer, answer.decode())
    return times


def started(stack: ExitStack, command: list[str], **pipes: int) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(command, **pipes))
    stack.callback(process.terminate)
    return process


def listening(stack: ExitStack, command: list[str]) -> int:
    said = started(stack, command, stderr=subprocess.PIPE).stderr.readline().decode()
    return int(re.search(r":(\d+)/mcp", said)[1])


def over_stdio(stack: ExitStack, command: list[str]) -> Send:
    process = started(stack, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(message: dict) -> bytes:
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        process.stdin.flush()
        return process.stdout.readline() if "id" in message else b""

    return send


def over_http(stack: ExitStack, port: int) -> Send:
    connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}

    def send(message: dict) -> bytes:
        connection.request(
            "POST", "/mcp", json.dumps({"jsonrpc": "2.0", **message}).encode(), headers
        )
        reply = connection.getresponse()
        if session := reply.getheader("mcp-session-id"):
            headers["mcp-session-id"] = session
        return reply.read()

    return send


def serve() -> None:
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("notes", log_level="ERROR")

    @server.tool()
    async def read_note(name: str, lines: int = 20) -> str:
        return f"This is {name}."

    if not sys.argv[1:]:
        return server.run()
    with socket.create_server(("127.0.0.1", 0)) as port:
        port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"http://127.0.0.1:{port.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
        app = server.streamable_http_app()
        config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
        return uvicorn.Server(config).run([port])


if __name__ == "__main__":
    serve()
