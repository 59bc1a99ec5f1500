"""How often the memo answers, from cold, on the recorded airline and AgentDojo calls.

The calls are not in this repository. TRAFFIC names a folder with `airline/requests.jsonl` and
`agentdojo/*.jsonl.gz`; the scenarios' pages say where they are from.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row
from guard import Guard
from scenarios.agentdojo import replay

AIRLINE = Path(__file__).parents[1] / "scenarios/tau_airline/policy.yaml"


def hit_rate(name: str, gate: Guard) -> Row:
    totals = gate._runtime.traffic.totals()
    hits, decisions = totals.memo_hits, sum(totals.by_outcome.values())
    return Row(f"Memo hits, {name}", f"{hits:,}", f"{decisions:,} decisions", hits / decisions)


def run() -> Iterator[Row]:
    if not (folder := os.environ.get("TRAFFIC")):
        print("Skipped the memo's hit rate: TRAFFIC names no folder.", file=sys.stderr)
        return
    with Guard.from_file(AIRLINE) as gate:
        for line in Path(folder, "airline/requests.jsonl").read_bytes().splitlines():
            gate.ask(line)
        yield hit_rate("airline", gate)
    with Guard.from_file(replay.POLICY) as gate:
        for path in sorted(Path(folder, "agentdojo").glob("*.jsonl.gz")):
            for each in replay.read_runs(path):
                replay.replay(gate, each)
        yield hit_rate("AgentDojo", gate)
