"""Adds up the counts of a server's workers, each of which keeps its own in a shared folder."""

import json
import os
import threading
from collections import Counter
from pathlib import Path

from guard.common.files import replacing
from guard.runtime.metrics import Metrics, Totals


class Workers:
    def __init__(self, folder: Path, traffic: Metrics) -> None:
        self._folder, self._traffic, self._lock = folder, traffic, threading.Lock()
        # A worker that has died keeps its file, so that no sum ever falls.
        self._own = folder / f"{os.urandom(8).hex()}.totals"

    def publish(self) -> None:
        with self._lock, replacing(self._own) as file:
            totals = self._traffic.totals()
            file.write(json.dumps([[*totals.by_outcome.items()], *totals[1:]]).encode())

    def totals(self) -> Totals:
        self.publish()
        files = [json.loads(file.read_bytes()) for file in self._folder.glob("*.totals")]
        outcomes, latencies, seconds, hits = zip(*files, strict=True)
        by_outcome: Counter[tuple[str, str]] = Counter()
        for (decision, reason), count in (pair for each in outcomes for pair in each):
            by_outcome[decision, reason] += count
        by_latency = [sum(counts) for counts in zip(*latencies, strict=True)]
        return Totals(by_outcome, by_latency, sum(seconds), sum(hits))
