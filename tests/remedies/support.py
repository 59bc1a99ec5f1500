"""A host that follows a plan to the letter, through the gate's public methods alone."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from guard import Guard, RefusedError
from tests.sessions.support import Clock

SCENARIOS = Path(__file__).parents[2] / "scenarios"


def claim(literal, **more):
    """A verified claim, from a literal as the gate prints it."""
    predicate, _, arguments = literal.removeprefix("not ").partition("(")
    return {
        "predicate": predicate,
        "arguments": json.loads(f"[{arguments.removesuffix(')')}]"),
        "polarity": "-" if literal.startswith("not ") else "+",
        "status": "verified",
        **more,
    }


def outline(decision):
    """The plans without their messages."""
    return [
        [tuple(value for key, value in step.items() if key != "message") for step in plan]
        for plan in decision.remedies
    ]


class Host:
    def __init__(self, policy, *, claims=(), values=None, store="memory", providers=(), **caller):
        """`values` are what the host finds when it goes for a claim that has one."""
        text = policy.read_text("utf-8") if isinstance(policy, Path) else policy
        self.clock, self.claims, self.values = Clock(), list(claims), values or {}
        self.gate = Guard(text, clock=self.clock, store=store, providers=providers)
        self.caller, self.supplied = {"user": "ann", **caller}, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gate.close()

    def ask(self, tool, arguments=None, **options):
        fresh = [
            claim(each, observed_at=self.clock.now, value=self.values.get(each))
            for each in self.supplied
        ]
        claims = [*self.claims, *fresh]
        return self.gate.decide(tool, arguments, claims=claims, **self.caller, **options)

    def run(self, tool, arguments=None, approvals=()):
        """Whether the call was allowed. If so, it has succeeded."""
        decision = self.ask(tool, arguments)
        if decision.approval_id and approvals:
            for number, step in enumerate(approvals):
                # With a call left out of a plan, its approver may come to the wrong one.
                with suppress(RefusedError):
                    self.gate.approve(decision.approval_id, f"boss-{number}", step["roles"][-1:])
            decision = self.ask(tool, arguments)
        if decision.execution_allowed:
            self.gate.record_result(decision.decision_id, "succeeded")
        return decision.execution_allowed

    def follow(self, plan, tool, arguments=None):
        """Whether every call of the plan was allowed, and then this one."""
        arguments, approvals = dict(arguments or {}), []
        for step in plan:
            match step["kind"]:
                case "evidence":
                    self.supplied.append(step["literal"])
                case "approval":
                    approvals.append(step)
                case "lower":
                    arguments[step["argument"]] = step["amount"]
                case "wait":
                    self.clock.now = datetime.fromisoformat(step["until"]).astimezone(UTC)
                case "call":
                    if not self.run(step["tool"], step["arguments"], approvals):
                        return False
                    approvals = []
        return self.run(tool, arguments, approvals)
