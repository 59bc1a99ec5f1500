"""`Guard.decide` beside cedarpy: three claims, a comparison and a glob, on 10 and 1,000 tools."""

import random
from collections.abc import Iterator
from typing import Any

import cedarpy

from benchmarks.timing import Row, Times, expect
from guard import Guard

CALLS = 4000
TURN = 50
PREDICATES = ("authenticated", "authorized", "in_good_standing")


def our_policy(tools: int) -> dict[str, Any]:
    entries = [
        {
            "name": f"tool_{number}",
            "allow": "docs/**",
            "argument": "path",
            "preconditions": [
                *(f"{name}(user)" for name in PREDICATES),
                f"args.amount <= {1000 + number}",
            ],
        }
        for number in range(tools)
    ]
    return {"agents": [{"id": "agent", "tools": entries}]}


def cedar_policy(tools: int) -> str:
    facts = " && ".join(f"context.{name}" for name in PREDICATES)
    return "\n".join(
        f'permit(principal == Agent::"agent", action == Action::"tool_{number}", resource) when'
        f' {{ {facts} && context.amount <= {1000 + number} && context.path like "docs/*" }};'
        for number in range(tools)
    )


def calls(tools: int) -> Iterator[tuple[dict[str, Any], dict[str, Any], bool]]:
    """The same call for each side, and whether it should be allowed. No two are alike."""
    chance = random.Random(tools)
    for serial in range(CALLS):
        number, user = chance.randrange(tools), f"user-{serial}"
        facts = {name: chance.random() < 0.95 for name in PREDICATES}
        folder = "docs" if chance.random() < 0.9 else "keys"
        arguments = {"amount": chance.randrange(1100 + number), "path": f"{folder}/{serial}.md"}
        claims = [
            {"predicate": name, "arguments": [user], "status": "verified"}
            for name, holds in facts.items()
            if holds
        ]
        ours = {"tool": f"tool_{number}", "arguments": arguments, "user": user, "claims": claims}
        theirs = {
            "principal": 'Agent::"agent"',
            "action": f'Action::"tool_{number}"',
            "resource": f'User::"{user}"',
            "context": {**facts, **arguments},
        }
        fits = arguments["amount"] <= 1000 + number
        yield ours, theirs, all(facts.values()) and folder == "docs" and fits


def compare(tools: int, target: float) -> Iterator[Row]:
    gate = Guard(our_policy(tools))
    policies, entities = (
        cedarpy.PolicySet.from_str(cedar_policy(tools)),
        cedarpy.Entities.from_json_str("[]"),
    )
    every, hits, misses, answers, peer = Times(), Times(), Times(), Times(), Times()
    work = list(calls(tools))
    for turn in (work[start : start + TURN] for start in range(0, CALLS, TURN)):
        decisions = []
        for ours, _, allowed in turn:
            before = gate._solver.misses
            decisions.append(every.of(gate.decide, agent_id="agent", **ours))
            (hits if gate._solver.misses == before else misses).append(every[-1])
            expect(decisions[-1].execution_allowed == allowed, f"ours for {ours}")
        for _, theirs, allowed in turn:
            result = peer.of(cedarpy.is_authorized, theirs, policies, entities)
            expect(result.allowed == allowed, f"Cedar's for {theirs}")
        for decision in decisions:
            answers.of(decision.to_dict)
    for name, times, goal in [
        (f"`Guard.decide`, {tools:,} tools", every, target),
        (f"· its {len(hits):,} memo hits", hits, None),
        (f"· its {len(misses):,} memo misses", misses, None),
        ("· then `to_dict()`: findings, guidance and hashes", answers, None),
    ]:
        yield Row(name, str(times), f"cedarpy {peer}", times.median / peer.median, goal)


def run() -> Iterator[Row]:
    yield from compare(10, 1.0)
    yield from compare(1000, 0.1)
