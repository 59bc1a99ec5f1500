"""Where the time goes: `python -m benchmarks.phases`. Timing each phase adds a little to it."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks import cedar, clayseal
from guard import Decision, Guard, _protocol, _runtime
from guard.engine import evaluation
from guard.runtime.audit_log import AuditLog
from guard.session.ledger import Ledger
from guard.store import Store, Transaction

PHASES = {
    "Reading the request": [
        (_runtime, "read_body"),
        (_runtime, "read_case"),
        (_protocol, "read_body"),
    ],
    "Measuring": [(evaluation, "measure")],
    "The solver's memo": [(_runtime, "evaluate")],
    "Findings, proof and hashes": [(AuditLog, "decision_record"), (Decision, "to_dict")],
    "Preparing rows": [(Ledger, "reserve"), (Ledger, "_look_up"), (AuditLog, "add_decision")],
    "SQL statements": [(Transaction, "run"), (Store, "_begin")],
}
REST = "The rest: commits, sessions, counters, glue"


def profile(work: Iterable[Callable[[], object]]) -> dict[str, float]:
    """Each phase's median seconds, less those of the phases inside it."""
    own: Counter[str] = Counter()
    stack: list[str] = []

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            stack.append(name)
            started = time.perf_counter()
            result = function(*args, **kwargs)
            own[stack.pop()] += (seconds := time.perf_counter() - started)
            if stack:
                own[stack[-1]] -= seconds
            return result

        return call

    samples = []
    with ExitStack() as patches:
        for name, places in PHASES.items():
            for owner, attribute in places:
                wrapper = timed(name, getattr(owner, attribute))
                patches.enter_context(patch.object(owner, attribute, wrapper))
        for call in work:
            timed(REST, call)()
            samples.append(own.copy())
            own.clear()
    return {name: statistics.median(each[name] for each in samples) for name in (*PHASES, REST)}


def main() -> None:
    calls = [{"agent_id": "agent", **ours} for ours, _, _ in cedar.calls(10)]
    plain, serials = Guard(cedar.our_policy(10)), count()
    budgeted = Guard(clayseal.OURS, store="memory")
    refund = budgeted.session(agent_id="agent", goal=clayseal.GOAL).protect(clayseal.refund)
    with (
        TemporaryDirectory() as folder,
        Guard(cedar.our_policy(10), store=f"sqlite:///{folder}/log.db") as audited,
    ):
        columns = {
            "`decide`": profile(partial(plain.decide, **call) for call in calls),
            "Protected call": profile(partial(refund, f"INV-{next(serials)}", 1) for _ in calls),
            "Audited answer": profile(partial(audited.handle, call) for call in calls),
        }
    print(f"| µs | {' | '.join(columns)} |\n|---|---|---|---|")
    for name in (*PHASES, REST):
        print(f"| {name} | {' | '.join(f'{each[name] * 1e6:.0f}' for each in columns.values())} |")


if __name__ == "__main__":
    main()
