"""This checkout and release 0.1.0, which git supplies, each in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.timing import expect

ROOT = Path(__file__).parents[1]
COMMIT = "7ad86a4"
PACKAGES = ("guard", "worldstate_providers", "rules")


class Side:
    """A new process that runs `benchmarks/worker.py` on the source under `root`."""

    def __init__(self, root: Path, stack: ExitStack, *store: str) -> None:
        self._process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", ROOT / "benchmarks/worker.py", *store],
                env={**os.environ, "PYTHONPATH": str(root)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        expect(Path(self.ask("where")).is_relative_to(root), f"the gate is not from {root}")

    def ask(self, method: str, *arguments: object) -> Any:
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        expect(bool(line := self._process.stdout.readline()), "a worker has ended")
        return json.loads(line)


@cache
def unpacked() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT, *PACKAGES])
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    # Neither side is to pay for compiling a module that it imports late.
    for root in (ROOT, folder.name):
        compiling = [sys.executable, "-m", "compileall", "-q", *PACKAGES]
        subprocess.run(compiling, cwd=root, check=True)
    return folder


@contextmanager
def both() -> Iterator[tuple[Side, Side]]:
    """Today's gate and 0.1.0's, in processes that have loaded no policy yet."""
    with ExitStack() as stack:
        # 0.1.0 is in memory when it is given no store.
        yield Side(ROOT, stack, "memory"), Side(Path(unpacked().name), stack)
