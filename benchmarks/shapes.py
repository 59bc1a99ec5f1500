"""A decision whose shape the memo has never seen, beside bare clingo on the same program."""

from collections.abc import Iterator
from itertools import product

import clingo

from benchmarks.timing import Row, Times, expect
from guard import Guard
from guard.common.programs import write_term

PREDICATES = ("authenticated", "authorized", "in_good_standing", "reachable", "solvent")
ENTRY = {
    "name": "read",
    "allow": "docs/**",
    "argument": "path",
    "preconditions": [*(f"{name}(user)" for name in PREDICATES), "args.amount <= 1000"],
}


def bare(program: str) -> list[clingo.Symbol]:
    control = clingo.Control()
    control.add(program)
    control.ground()
    with control.solve(yield_=True) as models:
        return list(next(iter(models)).symbols(shown=True))


def run() -> Iterator[Row]:
    gate, ours, theirs = Guard({"agents": [{"id": "*", "tools": [ENTRY]}]}), Times(), Times()
    rules = "".join(gate._solver.programs.deciding.values())
    # Each claim is affirmed, denied or missing, and every such pattern is a shape of its own.
    for serial, signs in enumerate(product("+-?", repeat=len(PREDICATES))):
        user, misses = f"user-{serial}", gate._solver.misses
        claims = [
            {"predicate": name, "arguments": [user], "polarity": sign, "status": "verified"}
            for name, sign in zip(PREDICATES, signs, strict=True)
            if sign != "?"
        ]
        arguments = {"path": f"docs/{serial}", "amount": serial}
        decision = ours.of(gate.decide, "read", arguments, user=user, claims=claims)
        expect(gate._solver.misses == misses + 1, "the shape is new")
        expected = "deny" if "-" in signs else "step_up" if "?" in signs else "allow"
        expect(decision.decision == expected, f"ours for {signs}")
        facts = "".join(f"{write_term(fact)}." for fact in decision._evaluation.facts)
        shown = theirs.of(bare, rules + facts)
        expect(f"decision({expected})" in map(str, shown), f"clingo's for {signs}")
    work = "A shape never seen before"
    yield Row(work, str(ours), f"bare clingo {theirs}", ours.median / theirs.median, 1.5)
