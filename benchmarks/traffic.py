"""`Guard.handle` over recorded calls, beside release 0.1.0: from a cold start, and then warm.

The calls are not in this repository. They are looked for in `../shared/cases`, or in the folder
that TRAFFIC names: `airline/requests.jsonl`, `retail/requests.jsonl` and `agentdojo/*.jsonl.gz`.
The scenarios' pages say where they are from.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.release import ROOT, Side, both
from benchmarks.timing import Row, Times, expect
from scenarios.agentdojo.replay import read_runs

DATA = Path(os.environ.get("TRAFFIC") or ROOT.parent / "shared/cases")
ROUNDS, WARM_PASSES, TURN = 3, 2, 20
_SERIALS = count()

Turn = list[dict[str, Any]]


def calls(domain: str) -> Iterator[Turn]:
    """Each call is for a customer, and an order or a reservation, that no other call names."""
    requests = []
    for line in (DATA / domain / "requests.jsonl").read_text("utf-8").splitlines():
        request, serial = json.loads(line), next(_SERIALS)
        records = map(request["arguments"].get, ("order_id", "reservation_id"))
        for name in filter(None, (request["user"], *records)):
            line = line.replace(json.dumps(name), json.dumps(f"{name}-{serial}"))
        requests.append(json.loads(line))
    return (requests[start : start + TURN] for start in range(0, len(requests), TURN))


def sessions() -> Iterator[Turn]:
    """Each run has a user and a session of its own, and its goal and text results name it."""
    for path in sorted(DATA.glob("agentdojo/*.jsonl.gz")):
        for run in read_runs(path):
            name = f"run{next(_SERIALS)}"
            opening = {"agent_id": run["suite"], "user": name, "goal": f"{run['goal']}\n{name}"}
            turn = [{"op": "open_session", "session": name, **opening}]
            for call in run["calls"]:
                asked = {"tool": call["tool"], "arguments": call["arguments"]}
                status, result = "failed" if call["failed"] else "succeeded", call["result"]
                result = f"{result}\n{name}" if isinstance(result, str) else result
                turn.append({"case_id": run["id"], "session": name, **asked})
                turn.append({"op": "record_result", "status": status, "result": result})
            yield [*turn, {"op": "close_session", "session": name}]


def one_pass(sides: tuple[Side, Side], turns: Iterator[Turn], totals: tuple[Times, Times]) -> int:
    """Adds each side's total time, and returns the number of decisions."""
    answers = [[side.ask("handle", turn) for side in sides] for turn in turns]
    for (_, new), (_, old) in answers:
        expect(new == old, f"{new}, where 0.1.0 says {old}")
    for times, side in zip(totals, zip(*answers, strict=True), strict=True):
        times.append(sum(seconds for seconds, _ in side))
    return sum(len(said) for (_, said), _ in answers)


def compare(name: str, file: Path, traffic: Callable[[], Iterator[Turn]]) -> Iterator[Row]:
    policy = file.read_text("utf-8")
    cold, warm = (Times(), Times()), (Times(), Times())
    for _ in range(ROUNDS):
        with both() as sides:
            for side in sides:
                side.ask("load", policy)
            for totals in (cold, *[warm] * WARM_PASSES):
                decisions = one_pass(sides, traffic(), totals)
    for work, (new, old), target in [
        (f"`Guard.handle`, {name}'s {decisions:,} calls, warm", warm, 0.25),
        ("· from a cold start", cold, 0.33),
    ]:
        yield Row.of(work, new, "0.1.0", old, target)


def run() -> Iterator[Row]:
    if not DATA.is_dir():
        print(f"Skipped the recorded traffic: it is not at {DATA}.", file=sys.stderr)
        return
    yield from compare(
        "the airline", ROOT / "scenarios/tau_airline/policy.yaml", partial(calls, "airline")
    )
    # The scenario's own policy has words that 0.1.0 lacks.
    yield from compare("the shop", DATA / "retail/policy.yaml", partial(calls, "retail"))
    yield from compare("AgentDojo", ROOT / "scenarios/agentdojo/policy.yaml", sessions)
