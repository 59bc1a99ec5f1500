"""Real processes for the tests of the MCP front ends, and a look into their store."""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from mcp import StdioServerParameters

GUARD = [sys.executable, "-m", "guard", "mcp"]
PATIENCE = 90
ERAS = ["legacy", "auto"]


class Place:
    """A folder with a policy, a store, and the trace of the calls that reached the shop."""

    def __init__(self, folder, policy):
        self.folder, self.store = folder, f"sqlite:///{folder}/guard.db?synchronous=normal"
        self.policy = folder / "policy.yaml"
        self.policy.write_text(policy if isinstance(policy, str) else json.dumps(policy))
        self.options = ["--policy", str(self.policy), "--store", self.store, "--user", "ann"]
        self.shop = [sys.executable, str(Path(__file__).with_name("shop.py")), f"{folder}/trace"]

    def proxy(self, *arguments):
        return [*GUARD, "proxy", *self.options, *map(str, arguments)]

    def trace(self, field="tool"):
        file = self.folder / "trace"
        lines = file.read_text().splitlines() if file.exists() else []
        return [json.loads(line).get(field) for line in lines]

    def rows(self, query):
        with closing(sqlite3.connect(self.folder / "guard.db")) as database:
            return database.execute(query).fetchall()

    def calls(self):
        """Each allowed call's tool and status."""
        self._await_results()
        rows = self.rows("SELECT body, status FROM calls ORDER BY seq")
        return [(json.loads(body)["tool"], status) for body, status in rows]

    def _await_results(self):
        """One that no decision reads is recorded after its answer. A call may also be under way."""
        deadline = time.monotonic() + 1
        while (
            self.rows("SELECT 1 FROM calls WHERE status = 'started'")
            and time.monotonic() < deadline
        ):
            time.sleep(0.01)

    def results(self):
        self._await_results()
        return [json.loads(row[0]) for row in self.rows("SELECT result FROM calls ORDER BY seq")]

    def spent(self):
        return sum(int(amount) for (amount,) in self.rows("SELECT amount FROM spends"))

    def decisions(self):
        rows = self.rows("SELECT body FROM audit ORDER BY seq")
        found = (each for (body,) in rows if (each := json.loads(body))["kind"] == "decision")
        return [each["ledger"] | each["body"]["answer"] for each in found]


def over_stdio(command):
    return StdioServerParameters(command=str(command[0]), args=list(map(str, command[1:])))


@contextmanager
def listening(command, ready=r"listening on (\S+)\n", **options):
    """Runs a server until the block ends. Yields what it printed as its address."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            deadline = time.monotonic() + PATIENCE
            while not (found := re.search(ready, said := Path(log.name).read_text())):
                assert process.poll() is None, said
                assert time.monotonic() < deadline, said
                time.sleep(0.05)
            yield found[1]
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
                print(Path(log.name).read_text(), file=sys.stderr)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


def is_running(pid):
    try:
        os.kill(pid, 0)
        # An orphan that has ended stays a zombie where nothing reaps it, as in some containers.
        status = Path(f"/proc/{pid}/stat")
        return not (status.exists() and ") Z " in status.read_text())
    except (ProcessLookupError, FileNotFoundError):
        return False


def said(result):
    return result.content[0].text
