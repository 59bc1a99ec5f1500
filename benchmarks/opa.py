"""`POST /authorize` with the audit log in SQLite, beside `opa run -s`, which logs nothing.

OPA is looked for on the PATH and under .tools/opa, where conda-forge's build can be put with
`micromamba create -p .tools/opa -c conda-forge opa`. The stores are made in the temporary folder,
so TMPDIR chooses the disk that is flushed.
"""

import json
import os
import re
import selectors
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cedar import Call, calls, our_policy, rego_policy
from benchmarks.timing import Row, Times, expect

TOOLS = 10
AT_ONCE = 16
WARM_UP, ALONE, TOGETHER = 200, 800, 3000
TURN_ALONE, TURN_TOGETHER = 40, 300
TOKEN = "benchmark"


class Side:
    """A server, and a client so bare that it takes little of the machine from either."""

    def __init__(self, port: int, path: str, body: Callable[[Call], Any], key: str) -> None:
        self._port, self._path, self._body, self._key = port, path, body, key
        self.alone, self.together = Times(), Times()

    def ask(self, work: Sequence[Call], at_once: int) -> tuple[Times, float]:
        """The time of each call, and of them all. The answers are checked afterwards."""
        waiting = [(self._request(call), call) for call in reversed(work)]
        each, answers = Times(), []
        with ExitStack() as stack, selectors.DefaultSelector() as selector:

            def send(connection: socket.socket) -> None:
                request, call = waiting.pop()
                selector.register(connection, selectors.EVENT_READ, (call, time.perf_counter()))
                connection.sendall(request)

            address = "127.0.0.1", self._port
            opened = [socket.create_connection(address, 60) for _ in range(at_once)]
            started = time.perf_counter()
            for connection in opened:
                send(stack.enter_context(connection))
            while len(answers) < len(work):
                expect(bool(ready := selector.select(60)), "none within a minute")
                for key, _ in ready:
                    (call, sent), connection = key.data, selector.unregister(key.fd).fileobj
                    answers.append((call, read_body(connection)))
                    each.append(time.perf_counter() - sent)
                    if waiting:
                        send(connection)
            seconds = time.perf_counter() - started
        for call, body in answers:
            answer = json.loads(body)
            is_right = answer.get(self._key) is call.is_allowed
            has_failed = answer.get("reason") == "gate_error"
            expect(is_right and not has_failed, f"{answer} from {self._path} for {call}")
        return each, seconds

    def _request(self, call: Call) -> bytes:
        body = json.dumps(self._body(call))
        return (
            f"POST {self._path} HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {TOKEN}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()


def read_body(connection: socket.socket) -> bytes:
    received = b""
    while more := connection.recv(65536):
        head, gap, body = (received := received + more).partition(b"\r\n\r\n")
        if gap and len(body) >= int(re.findall(rb"(?i)content-length: (\d+)", head)[0]):
            return body
    raise SystemExit("a server closed its connection")


@contextmanager
def serving(command: Callable[[int], list[Any]]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command(port), stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                expect(process.poll() is None, f"{process.args} did not start")
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


@contextmanager
def ours(folder: Path, synchronous: str) -> Iterator[Side]:
    policy = folder / "policy.json"
    policy.write_text(json.dumps(our_policy(TOOLS)))
    store = f"sqlite:///{folder}/{synchronous}.db?synchronous={synchronous}"
    serve = [sys.executable, "-m", "guard", "serve", "--policy", policy, "--store", store]
    with serving(lambda port: [*serve, f"--token={TOKEN}", f"--port={port}"]) as port:
        yield Side(port, "/authorize", lambda call: call.ours, "execution_allowed")
    export = [sys.executable, "-m", "guard", "audit", "export", "--store", store]
    records = map(json.loads, subprocess.check_output(export).splitlines())
    logged = sum(record.get("kind") == "decision" for record in records)
    expect(logged == WARM_UP + ALONE + TOGETHER, f"{logged} decisions in the audit log")


@contextmanager
def opa(program: str, folder: Path) -> Iterator[Side]:
    (policy := folder / "gate.rego").write_text(rego_policy(TOOLS))
    run = [program, "run", "-s", "--skip-version-check", "--log-level=error", policy]
    with serving(lambda port: [*run, f"--addr=127.0.0.1:{port}"]) as port:
        yield Side(port, "/v1/data/gate/allow", lambda call: {"input": call.rego}, "result")


def run() -> Iterator[Row]:
    folders = [os.environ.get("PATH", ""), str(Path(__file__).parents[1] / ".tools/opa/bin")]
    if not (program := shutil.which("opa", path=os.pathsep.join(folders))):
        print("Skipped the HTTP rows: no opa on the PATH or in .tools/opa/bin.", file=sys.stderr)
        return
    fresh = calls(TOOLS)
    with (
        TemporaryDirectory() as name,
        ours(Path(name), "full") as flushed,
        ours(Path(name), "normal") as unflushed,
        opa(program, Path(name)) as peer,
    ):

        def turns(count: int, size: int) -> Iterator[tuple[Side, list[Call]]]:
            for _ in range(count // size):
                turn = [next(fresh) for _ in range(size)]
                yield from ((side, turn) for side in (flushed, peer, unflushed))

        for side, turn in turns(WARM_UP, WARM_UP):
            side.ask(turn, AT_ONCE)
        for side, turn in turns(ALONE, TURN_ALONE):
            side.alone += side.ask(turn, 1)[0]
        for side, turn in turns(TOGETHER, TURN_TOGETHER):
            side.together.append(side.ask(turn, AT_ONCE)[1] / len(turn))

    for side, work, latency, cost in [
        (flushed, "`POST /authorize`, audit on in SQLite", 2, 3),
        (unflushed, "· with `?synchronous=normal`", None, None),
    ]:
        ratio = side.alone.median / peer.alone.median
        yield Row(f"{work}: one at a time", str(side.alone), f"OPA {peer.alone}", ratio, latency)
        rate, peers = 1 / side.together.median, 1 / peer.together.median
        work = f"{work}: {AT_ONCE} at once, as time for each call"
        yield Row(work, f"{rate:,.0f} a second", f"OPA {peers:,.0f}", peers / rate, cost)
