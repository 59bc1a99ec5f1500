"""`guard audit replay` on exports of 10,000 and of 100,000 decisions: time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cedar import PREDICATES, our_policy
from benchmarks.timing import Row, expect
from guard import Guard

AUDIT = (sys.executable, "-m", "guard", "audit")


def replay(export: Path) -> tuple[float, float]:
    """Seconds, and MiB at the peak, in a process of its own."""
    started = time.perf_counter()
    with subprocess.Popen([*AUDIT, "replay", export], stdout=subprocess.DEVNULL) as process:
        peak = 0
        # A child's `ru_maxrss` starts at its parent's, so the kernel is asked while it runs.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks = (line.split()[1] for line in status.splitlines() if line.startswith("VmHWM"))
            peak = int(next(peaks, peak))
            time.sleep(0.05)
    expect(process.returncode == os.EX_OK, f"the replay of {export.name}")
    return time.perf_counter() - started, peak / 1024


def run() -> Iterator[Row]:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        store = f"sqlite:///{folder}/log.db?synchronous=normal"
        with Guard(our_policy(10), store=store) as gate:
            for start, end in [(0, 10_000), (10_000, 100_000)]:
                for serial in range(start, end):
                    user, arguments = (
                        f"user-{serial}",
                        {"amount": serial % 1200, "path": f"docs/{serial}"},
                    )
                    claims = [
                        {"predicate": name, "arguments": [user], "status": "verified"}
                        for name in PREDICATES
                    ]
                    gate.decide(
                        f"tool_{serial % 10}", arguments, agent_id="agent", user=user, claims=claims
                    )
                export = Path(folder, f"{end}.jsonl")
                with export.open("wb") as file:
                    subprocess.run([*AUDIT, "export", "--store", store], stdout=file, check=True)
                results.append(replay(export))
    (short, small), (long, large) = results
    yield Row(
        "Replaying 100,000 records", f"{long:.1f} s", f"10,000: {short:.1f} s", long / short, 11
    )
    yield Row(
        "· its peak memory", f"{large:.0f} MiB", f"10,000: {small:.0f} MiB", large / small, 1.1
    )
