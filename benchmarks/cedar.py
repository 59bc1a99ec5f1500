"""`Guard.decide` beside cedarpy and Regorus: three claims, a comparison and a glob."""

import json
import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cedarpy
import opa_eval

from benchmarks.timing import Row, Times, duration, expect
from guard import Guard

CALLS = 4000
TURN = 50
PREDICATES = ("authenticated", "authorized", "in_good_standing")


class Call(NamedTuple):
    """One call, as each side is asked it."""

    ours: dict[str, Any]
    cedar: dict[str, Any]
    rego: dict[str, Any]
    is_allowed: bool


def our_policy(tools: int, ceiling: int = 1000) -> dict[str, Any]:
    entries = [
        {
            "name": f"tool_{number}",
            "allow": "docs/**",
            "argument": "path",
            "preconditions": [
                *(f"{name}(user)" for name in PREDICATES),
                f"args.amount <= {ceiling + number}",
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


def rego_policy(tools: int) -> str:
    facts = "; ".join(f"input.{name}" for name in PREDICATES)
    return "package gate\nimport rego.v1\ndefault allow := false\n" + "\n".join(
        f'allow if {{ input.tool == "tool_{number}"; input.agent_id == "agent"; {facts};'
        f' input.amount <= {1000 + number}; startswith(input.path, "docs/") }}'
        for number in range(tools)
    )


def calls(tools: int) -> Iterator[Call]:
    """Calls without end, and no two alike."""
    chance = random.Random(tools)
    for serial in count():
        number, user = chance.randrange(tools), f"user-{serial}"
        facts = {name: chance.random() < 0.95 for name in PREDICATES}
        folder = "docs" if chance.random() < 0.9 else "keys"
        arguments = {"amount": chance.randrange(1100 + number), "path": f"{folder}/{serial}.md"}
        claims = [
            {"predicate": name, "arguments": [user], "status": "verified"}
            for name, holds in facts.items()
            if holds
        ]
        asked = {"agent_id": "agent", "tool": f"tool_{number}", "user": user}
        ours = {**asked, "arguments": arguments, "claims": claims}
        cedar = {
            "principal": 'Agent::"agent"',
            "action": f'Action::"tool_{number}"',
            "resource": f'User::"{user}"',
            "context": {**facts, **arguments},
        }
        fits = arguments["amount"] <= 1000 + number
        is_allowed = all(facts.values()) and folder == "docs" and fits
        yield Call(ours, cedar, {**asked, **facts, **arguments}, is_allowed)


def compare(tools: int, folder: Path) -> tuple[Times, Times, Times, Times]:
    """The times of `decide`, of `decide` with its answer, of cedarpy and of Regorus.

    Each starts cold. The peers' policies are parsed, and Regorus's input is JSON, beforehand.
    """
    deciding, answering = Guard(our_policy(tools)), Guard(our_policy(tools))
    policies = cedarpy.PolicySet.from_str(cedar_policy(tools))
    entities = cedarpy.Entities.from_json_str("[]")
    (rego := folder / f"{tools}.rego").write_text(rego_policy(tools))
    evaluator = opa_eval.OpaEval(str(rego), query="data.gate.allow")

    def answer(**call: Any) -> dict[str, Any]:
        return answering.decide(**call).to_dict()

    decided, answered, cedar, regorus = Times(), Times(), Times(), Times()
    fresh = calls(tools)
    for _ in range(CALLS // TURN):
        turn, next_turn = list(islice(fresh, TURN)), list(islice(fresh, TURN))
        for call in turn:
            decision = decided.of(deciding.decide, **call.ours)
            expect(decision.execution_allowed == call.is_allowed, f"ours for {call}")
        for call in turn:
            result = cedar.of(cedarpy.is_authorized, call.cedar, policies, entities)
            expect(result.allowed == call.is_allowed, f"Cedar's for {call}")
        for call in next_turn:
            whole = answered.of(answer, **call.ours)
            expect(whole["execution_allowed"] == call.is_allowed, f"our answer for {call}")
        for call in turn:
            text = regorus.of(evaluator.evaluate, json.dumps(call.rego))
            expect(json.loads(text) is call.is_allowed, f"Regorus's for {call}")
    return decided, answered, cedar, regorus


def run() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        decided, answered, cedar, regorus = compare(10, Path(folder))
        yield Row.of("`Guard.decide`, 10 tools", decided, "cedarpy", cedar, 0.5)
        ours, theirs = duration(decided.p99), f"cedarpy {duration(cedar.p99)}"
        yield Row("· its 99th percentile", ours, theirs, decided.p99 / cedar.p99, 1)
        yield Row.of("· with the whole compact answer", answered, "cedarpy", cedar, 1)
        yield Row.of("· beside Regorus", decided, "Regorus", regorus)
        decided, _, cedar, regorus = compare(1000, Path(folder))
        yield Row.of("`Guard.decide`, 1,000 tools", decided, "cedarpy", cedar, 0.03)
        yield Row.of("· beside Regorus", decided, "Regorus", regorus)
