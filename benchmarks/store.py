"""`guard serve` on a PostgreSQL that is 2 ms away, beside release 0.1.0.

It starts its own server, which flushes to the temporary folder's disk, and a proxy for the delay.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.release import ROOT, unpacked
from benchmarks.timing import Row, Times, expect
from tests.store.servers import PostgreSQL, Proxy, free_port

DELAY, CALLERS, SECONDS, TOKEN = 0.002, 32, 5, "benchmark"
ROOM = 600
RECIPIENTS = 3000
ONCE = ["started.refund(order=args.order)"]
POLICY = {
    "budgets": {
        "own": {"limit": 10**9, "per": ["user"], "window": "24h"},
        "one": {"limit": 10**9, "window": "24h"},
        "small": {"limit": ROOM},
    },
    "agents": [
        {
            "id": "*",
            "tools": [
                {"name": "refund", "action": "allow", "spend": {"own": 1}, "forbid_if": ONCE},
                {
                    "name": "pay",
                    "action": "allow",
                    "spend": {"one": 1},
                    "forbid_if": ["started.pay(order=args.order)"],
                },
                {"name": "draw", "action": "allow", "spend": {"small": 1}},
                {
                    "name": "mail",
                    "action": "allow",
                    "spend": {"own": 1},
                    "forbid_if": ["any(started.mail(to=each) for each in args.to)"],
                },
            ],
        }
    ],
}

Ask = Callable[[dict[str, Any]], str]
_orders = count()


@contextmanager
def node(root: Path, policy: Path, store: str, workers: int) -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-P", "-m", "guard", "serve", "--policy", policy, "--store", store]
    command += [f"--token={TOKEN}", f"--port={port}", f"--workers={workers}"]
    environment = {**os.environ, "PYTHONPATH": str(root)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                expect(process.poll() is None, f"{command} did not start")
                with suppress(OSError), caller(port) as ask:
                    ask(call("refund", "warm-up"))
                    break
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


@contextmanager
def caller(port: int) -> Iterator[Ask]:
    """Gives each answer's reason. It is bare, so as to leave the machine to the servers."""

    def ask(body: dict[str, Any]) -> str:
        text = json.dumps(body)
        head = f"POST /authorize HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {TOKEN}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n"
        connection.sendall((head + text).encode())
        answer = json.loads(read_body(connection))
        return str(answer.get("reason", answer))

    with socket.create_connection(("127.0.0.1", port), 120) as connection:
        yield ask


def read_body(connection: socket.socket) -> bytes:
    received = b""
    while more := connection.recv(65536):
        head, gap, body = (received := received + more).partition(b"\r\n\r\n")
        if gap and len(body) >= int(re.findall(rb"(?i)content-length: (\d+)", head)[0]):
            return body
    raise ConnectionError("a server closed its connection")


def call(tool: str, user: str) -> dict[str, Any]:
    return {"tool": tool, "user": user, "arguments": {"order": next(_orders)}}


def crowd(port: int, tool: str, is_over: Callable[[Counter[str]], bool]) -> Counter[str]:
    def work(user: int) -> Counter[str]:
        reasons = Counter[str]()
        with caller(port) as ask:
            while not is_over(reasons):
                reasons[ask(call(tool, f"user {user}"))] += 1
        return reasons

    with ThreadPoolExecutor(CALLERS) as threads:
        return sum(threads.map(work, range(CALLERS)), Counter[str]())


def rate(port: int, tool: str, seconds: float = SECONDS) -> float:
    started = time.perf_counter()
    reasons = crowd(port, tool, lambda _: time.perf_counter() > started + seconds)
    expect({*reasons} == {"allowed"}, f"{reasons} for {tool}")
    return reasons.total() / (time.perf_counter() - started)


def latency(port: int) -> Times:
    times, end = Times(), time.perf_counter() + SECONDS
    with caller(port) as ask:
        while time.perf_counter() < end:
            expect(times.of(ask, call("refund", "bystander")) == "allowed", "for the bystander")
    return times


def large_calls(port: int, is_over: threading.Event) -> int:
    """Dry and real, with many history keys, and with as many bytes as a request may have."""
    with caller(port) as ask:
        for turn in count():
            body = call("mail" if turn % 3 else "refund", "agent") | {"dry_run": turn % 3 == 1}
            if turn % 3:
                body["arguments"]["to"] = [f"{turn}.{n}@example.org" for n in range(RECIPIENTS)]
            else:
                body["arguments"]["memo"] = "many words " * 90_000
            expect((reason := ask(body)) == "allowed", f"{reason} for a large call")
            if is_over.is_set() and turn >= 2:
                break
    return turn


def run() -> Iterator[Row]:
    if not PostgreSQL.programs:
        print("Skipped the store's rows: PostgreSQL is not installed.", file=sys.stderr)
        return
    with ExitStack() as stack:
        server = stack.enter_context(PostgreSQL.running(fsync="on"))
        policy = Path(stack.enter_context(TemporaryDirectory())) / "policy.json"
        policy.write_text(json.dumps(POLICY))
        new_url, old_url = (
            stack.enter_context(Proxy(server.new_database(), DELAY)).url for _ in range(2)
        )
        ours = partial(node, ROOT, policy, new_url)
        with ours(2) as new, node(Path(unpacked().name), policy, old_url, 2) as old:
            rate(new, "refund", 2)
            for tool, work, target in [
                ("refund", f"A budget and a once-only rule, {CALLERS} callers, own keys", 25),
                ("pay", "· all on one pot", 5),
            ]:
                now, then = rate(new, tool), rate(old, tool)
                work += ", as time for each call"
                yield Row(
                    work, f"{now:,.0f} a second", f"0.1.0 {then:,.0f}", then / now, 1 / target
                )
            drawn = crowd(new, "draw", lambda reasons: reasons["budget_exceeded"] > 0)
            expect(drawn == {"allowed": ROOM, "budget_exceeded": CALLERS}, f"{drawn} from one pot")

        with ours(1) as quiet, ours(1) as busy, ThreadPoolExecutor(1) as agent:
            alone, is_over = latency(quiet), threading.Event()
            working = agent.submit(large_calls, busy, is_over)
            try:
                beside = latency(quiet)
            finally:
                is_over.set()
            working.result()
        yield Row.of("A call beside the largest calls on another node", beside, "alone", alone, 3)
