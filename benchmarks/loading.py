"""Loading a policy, beside release 0.1.0. No process loads the same text twice."""

from collections.abc import Iterator

import yaml

from benchmarks.cedar import our_policy
from benchmarks.release import ROOT, both
from benchmarks.timing import Row, Times

ROUNDS = 3
FIRST = "agents: [{id: first, tools: [{name: first, action: allow}]}]"


def generated(tools: int, serial: int) -> str:
    return yaml.safe_dump(our_policy(tools, ceiling=1000 * serial))


def run() -> Iterator[Row]:
    shipped = [path.read_text("utf-8") for path in sorted(ROOT.glob("scenarios/*/policy.yaml"))]
    works = {
        "Loading a process's first policy": [FIRST],
        "Loading 20 policies of 10 tools": [generated(10, serial) for serial in range(20)],
        f"Loading the {len(shipped)} scenarios' policies": shipped,
        "Loading a policy of 1,000 tools": [generated(1000, 20)],
    }
    totals = {work: (Times(), Times()) for work in works}
    for _ in range(ROUNDS):
        with both() as sides:
            for work, texts in works.items():
                turns = [[side.ask("load", text) for side in sides] for text in texts]
                for times, seconds in zip(totals[work], zip(*turns, strict=True), strict=True):
                    times.append(sum(seconds))
    for work, (new, old) in totals.items():
        target = None if works[work] == [FIRST] else 1
        yield Row.of(work, new, "0.1.0", old, target)
