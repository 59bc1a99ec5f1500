"""A quick call's latency over HTTP, while the same worker has slow work from another credential."""

import asyncio
import http.client
import json
import multiprocessing
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.opa import TOKEN, serving
from benchmarks.timing import Row, Times, duration, expect

WORLD_CLAIMS, POLICY_TOOLS = 200_000, 5000
SLOW_CALLS, FLOODERS = 200, 1000
SECONDS = 2


def policy(version: str, route: int, more_tools: int = 0) -> dict[str, Any]:
    conditions = {
        "quick": "args.n >= 0",
        "large": "all(len(each) > 1 for each in args.to)",
        "worldly": "member(user)",
        "routed": "vetted(args.n)",
        **{f"tool_{number}": f"args.n < {number}" for number in range(more_tools)},
    }
    tools = [{"name": k, "action": "allow", "preconditions": [it]} for k, it in conditions.items()]
    return {
        "version": version,
        "world_state": {"type": "file", "path": "world.json"},
        "evidence_routes": {"vetted": {"type": "http", "endpoint": f"http://127.0.0.1:{route}"}},
        "agents": [{"id": "*", "tools": tools}],
    }


def replace(file: Path, data: object) -> None:
    (new := file.with_suffix(".new")).write_text(json.dumps(data))
    new.replace(file)


def world(version: str, size: int) -> dict[str, Any]:
    claim = {"predicate": "member", "status": "verified"}
    return {"version": version, "claims": [{**claim, "arguments": [n]} for n in range(size)]}


def post(connection: Any, body: object, token: str = TOKEN, path: str = "/authorize") -> Any:
    connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {token}"})
    return json.load(connection.getresponse())


def connect(port: int) -> Any:
    return closing(http.client.HTTPConnection("127.0.0.1", port))


def send_large(port: int, token: str, values: Callable[[], object]) -> None:
    with connect(port) as connection:
        for _ in range(2):
            answer = post(connection, {"tool": "large", "arguments": {"to": values()}}, token)
            expect(answer["execution_allowed"], str(answer))


def recipients() -> list[str]:
    return [f"a{number}@example.com" for number in range(170_000)]


def text() -> list[str]:
    return ["some words here " * 250_000]


def send_many(port: int, token: str, tool: str, at_once: int) -> None:
    """Each caller asks again as soon as it has an answer, be that a 429."""

    async def caller(number: int) -> None:
        body = json.dumps({"tool": tool, "arguments": {"n": number}})
        head = f"Authorization: Bearer {token}\r\nContent-Length: {len(body)}"
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            while time.monotonic() < deadline:
                writer.write(f"POST /authorize HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
                await reader.read(65536)

    async def callers() -> None:
        await asyncio.gather(*map(caller, range(at_once)))

    deadline = time.monotonic() + SECONDS
    asyncio.run(callers())


def change(port: int, file: Path, data: Callable[[], object], key: str) -> None:
    replace(file, data())
    with connect(port) as connection:
        while post(connection, {"tool": "worldly", "user": "1"})[key] != "2":
            time.sleep(0.2)


def quick_calls(port: int, other_work: Callable[[], object]) -> Times:
    """The other work is asked for by a process of its own, so that it can't slow this client."""
    (other := multiprocessing.Process(target=other_work)).start()
    times = Times()
    with connect(port) as connection:
        while other.is_alive():
            answer = times.of(post, connection, {"tool": "quick", "arguments": {"n": len(times)}})
            expect(answer["execution_allowed"], str(answer))
            time.sleep(0.002)
    expect(other.exitcode == 0, "the other work failed")
    return times


def run() -> Iterator[Row]:
    # The route takes connections and never answers.
    with TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as silent:
        route, folder = silent.getsockname()[1], Path(name)
        replace(world_file := folder / "world.json", world("1", 2))
        replace(policy_file := folder / "policy.json", policy("1", route))
        serve = [sys.executable, "-m", "guard", "serve", "--policy", policy_file, "--watch-config"]
        serve += [f"--store=sqlite:///{folder}/guard.db", f"--token={TOKEN}"]
        with serving(lambda port: [*serve, f"--port={port}"]) as port:
            with connect(port) as connection:
                agent = post(connection, {}, path="/v1/open_session")["token"]
            new_world, new_policy = (
                partial(world, "2", WORLD_CLAIMS),
                partial(policy, "2", route, POLICY_TOOLS),
            )
            quick_calls(
                port, partial(time.sleep, 3)
            )  # Until the world file is known to be settled.
            alone = quick_calls(port, partial(time.sleep, SECONDS))
            for work, other in {
                f"{SLOW_CALLS} calls that wait for a route": partial(
                    send_many, port, agent, "routed", SLOW_CALLS
                ),
                f"a flood on {FLOODERS:,} connections": partial(
                    send_many, port, agent, "quick", FLOODERS
                ),
                "calls with 170,000 recipients": partial(send_large, port, agent, recipients),
                "calls with 4 MB of text": partial(send_large, port, agent, text),
                f"a new world of {WORLD_CLAIMS:,} claims": partial(
                    change, port, world_file, new_world, "world_version"
                ),
                f"a new policy of {POLICY_TOOLS:,} tools": partial(
                    change, port, policy_file, new_policy, "policy_version"
                ),
            }.items():
                times = quick_calls(port, other)
                ours = f"{times}, at most {duration(max(times))}"
                yield Row(
                    f"A quick call beside {work}",
                    ours,
                    f"alone {alone}",
                    times.median / alone.median,
                )
