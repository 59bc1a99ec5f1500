"""`POST /authorize`, flushed to the audit log in SQLite, beside OPA with its decision log on.

The load comes from wrk. OPA is looked for on the PATH and under .tools/opa, where conda-forge's
build can be put with `micromamba create -p .tools/opa -c conda-forge opa`. It writes its log to a
file, and doesn't flush that. Both logs are in the temporary folder, so TMPDIR chooses the disk.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.cedar import Call, calls, our_policy, rego_policy
from benchmarks.timing import Row, duration, expect

TOOLS = 10
AT_ONCE = 16
TURNS = 3
CALLS_A_TURN = 30_000
"""More than either side answers in a turn, which takes a second."""
TOKEN = "benchmark"


class Turn(NamedTuple):
    rate: float
    median: float
    p99: float


class Side:
    """A server, and what it has answered."""

    def __init__(self, url: str, folder: Path, body: Callable[[Call], Any], key: str) -> None:
        self._url, self._folder, self._body, self._key = url, folder, body, key
        self._allowed: dict[str, bool] = {}
        """By decision id."""
        self.turns: dict[int, list[Turn]] = {1: [], AT_ONCE: []}

    def ask(self, work: Sequence[Call], at_once: int) -> Turn:
        asked, answered = self._folder / "calls.jsonl", self._folder / "answers.jsonl"
        asked.write_text("".join(f"{json.dumps(self._body(call))}\n" for call in work))
        script = Path(__file__).with_suffix(".lua")
        wrk = ["wrk", "-t1", f"-c{at_once}", "-d1s", "-s", script, self._url, "--"]
        printed = subprocess.check_output([*wrk, asked, answered, TOKEN], text=True)
        count, failed, microseconds, median, p99 = map(float, printed.splitlines()[-1].split())
        answers = [json.loads(line) for line in answered.read_text().splitlines() if line]
        expect(not failed and len(answers) == count, f"{self._url} failed: {printed}")
        for answer in answers:
            expect(answer.get("reason") != "gate_error", f"{answer} from {self._url}")
            self._allowed[answer["decision_id"]] = answer[self._key]
        return Turn(count / microseconds * 1e6, median / 1e6, p99 / 1e6)

    def check(self, logged_users: dict[str, str], expected: dict[str, bool]) -> None:
        """Each call has a user of its own, so the log tells which call an answer was to."""
        for decision_id, is_allowed in self._allowed.items():
            user = logged_users.get(decision_id)
            expect(user is not None, f"{self._url} did not log the decision {decision_id}")
            expect(is_allowed is expected[user], f"{is_allowed} from {self._url} for {user}")
        expect(len({*logged_users.values()}) == len(logged_users), "a call was sent twice")

    def typical(self, at_once: int) -> Turn:
        return Turn(*map(statistics.median, zip(*self.turns[at_once], strict=True)))


@contextmanager
def serving(command: Callable[[int], list[Any]], errors: Any = None) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command(port), stdout=subprocess.DEVNULL, stderr=errors) as process:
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
def ours(folder: Path, expected: dict[str, bool]) -> Iterator[Side]:
    (policy := folder / "policy.json").write_text(json.dumps(our_policy(TOOLS)))
    store = f"sqlite:///{folder}/guard.db"
    serve = [sys.executable, "-m", "guard", "serve", "--policy", policy, "--store", store]
    with serving(lambda port: [*serve, f"--token={TOKEN}", f"--port={port}"]) as port:
        url = f"http://127.0.0.1:{port}/authorize"
        yield (side := Side(url, folder, lambda call: call.ours, "execution_allowed"))
    export = [sys.executable, "-m", "guard", "audit", "export", "--store", store]
    records = map(json.loads, subprocess.check_output(export).splitlines())
    users = {
        record["ledger"]["decision_id"]: record["body"]["case"]["call"]["user"]
        for record in records
        if record.get("kind") == "decision"
    }
    side.check(users, expected)


@contextmanager
def opa(program: str, folder: Path, expected: dict[str, bool]) -> Iterator[Side]:
    (policy := folder / "gate.rego").write_text(rego_policy(TOOLS))
    run = [program, "run", "-s", "--skip-version-check", "--log-level=error", policy]
    run.append("--set=decision_logs.console=true")
    with (folder / "opa.log").open("w+") as log:
        with serving(lambda port: [*run, f"--addr=127.0.0.1:{port}"], log) as port:
            url = f"http://127.0.0.1:{port}/v1/data/gate/allow"
            yield (side := Side(url, folder, lambda call: {"input": call.rego}, "result"))
        log.seek(0)
        records = [each for each in map(json.loads, log) if "input" in each]
    side.check({each["decision_id"]: each["input"]["user"] for each in records}, expected)


def run() -> Iterator[Row]:
    folders = [os.environ.get("PATH", ""), str(Path(__file__).parents[1] / ".tools/opa/bin")]
    program = shutil.which("opa", path=os.pathsep.join(folders))
    if not (program and shutil.which("wrk")):
        print("Skipped the HTTP rows, which need wrk and opa.", file=sys.stderr)
        return
    fresh, expected = calls(TOOLS), dict[str, bool]()
    with (
        TemporaryDirectory() as name,
        ours(Path(name), expected) as gate,
        opa(program, Path(name), expected) as peer,
    ):
        for number, at_once in enumerate([AT_ONCE, *[1, AT_ONCE] * TURNS]):
            work = list(islice(fresh, CALLS_A_TURN))
            expected |= {call.ours["user"]: call.is_allowed for call in work}
            for side in (gate, peer):
                turn = side.ask(work, at_once)
                if number:  # The first only warms up.
                    side.turns[at_once].append(turn)

    own, theirs = gate.typical(1), peer.typical(1)
    times = [f"{duration(each.median)} (p99 {duration(each.p99)})" for each in (own, theirs)]
    work = "`POST /authorize`, flushed to SQLite: one at a time"
    yield Row(work, times[0], f"OPA with its log {times[1]}", own.median / theirs.median, 3.5)
    rate, peers = gate.typical(AT_ONCE).rate, peer.typical(AT_ONCE).rate
    work = f"· {AT_ONCE} at once, as time for each call"
    yield Row(work, f"{rate:,.0f} a second", f"OPA {peers:,.0f}", peers / rate, 1 / 0.4)
