"""A recursive rule over 100,000 standing claims, beside itself over 1,000."""

import random
from collections.abc import Iterator

from benchmarks.timing import Row, Times, expect
from guard import Guard

CALLS = 1000
DEPTH = 10
RULES = [
    {"premises": ["manages(A, B)"], "conclusion": "above(A, B)"},
    {"premises": ["above(A, B)", "above(B, C)"], "conclusion": "above(A, C)"},
]
ENTRY = {"name": "review", "action": "allow", "preconditions": ["above(user, args.employee)"]}


def firm(claims: int) -> Guard:
    """Chains of command of one depth, so that only the size of the world differs."""
    standing = [
        {
            "predicate": "manages",
            "arguments": [f"{team}.{level}", f"{team}.{level + 1}"],
            "status": "verified",
        }
        for team in range(claims // DEPTH)
        for level in range(DEPTH)
    ]
    world = {"claims": standing}
    return Guard({"world_state": world, "rules": RULES, "agents": [{"id": "*", "tools": [ENTRY]}]})


def run() -> Iterator[Row]:
    chance = random.Random(0)
    sides = [(claims, firm(claims), Times()) for claims in (1_000, 100_000)]
    for serial in range(CALLS):
        boss, employee = chance.sample(range(DEPTH + 1), 2)
        for claims, gate, times in sides:
            team = chance.randrange(claims // DEPTH)
            arguments = {"employee": f"{team}.{employee}", "form": serial}
            decision = times.of(gate.decide, "review", arguments, user=f"{team}.{boss}")
            expect(decision.execution_allowed == (boss < employee), f"{boss} above {employee}")
    (_, _, small), (_, _, large) = sides
    work = "A recursive rule over 100,000 standing claims"
    yield Row(work, str(large), f"over 1,000: {small}", large.median / small.median, 2.0)
