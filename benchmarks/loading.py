"""Loading a policy, beside release 0.1.0. No process loads the same text twice."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress

import yaml

from benchmarks.cedar import our_policy
from benchmarks.release import COMMIT, ROOT, both
from benchmarks.timing import Row, Times
from guard import Guard, PolicyError

ROUNDS = 3
FIRST = "agents: [{id: first, tools: [{name: first, action: allow}]}]"


def generated(tools: int, serial: int) -> str:
    return yaml.safe_dump(our_policy(tools, ceiling=1000 * serial))


def scenarios() -> Iterator[str]:
    """As 0.1.0 had them, since it lacks today's words. One that now needs an edit is left out."""
    for path in sorted(ROOT.glob("scenarios/*/policy.yaml")):
        name = f"{COMMIT}:{path.relative_to(ROOT).as_posix()}"
        shown = subprocess.run(["git", "-C", ROOT, "show", name], capture_output=True)
        with suppress(PolicyError), Guard(text := shown.stdout.decode(), store="memory"):
            yield text


def run() -> Iterator[Row]:
    shipped = list(scenarios())
    works = {
        "Loading a process's first policy": [FIRST],
        "Loading 20 policies of 10 tools": [generated(10, serial) for serial in range(20)],
        f"Loading {len(shipped)} scenarios' policies": shipped,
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
