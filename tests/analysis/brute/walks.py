"""Short runs of calls, results, approvals and waits, made alike on real gates."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import product
from typing import NamedTuple

from guard import Guard, RefusedError, issue_seal
from guard.testing.suite import Gates
from tests.analysis.brute.policies import TOOLS

START, WAIT = datetime(2026, 1, 1, 12, tzinfo=UTC), timedelta(hours=2)
SECRET = "open-sesame-42"
USERS = {"own": "ann", "second": "ann", "stranger": "bo"}
"""By session."""
DENIED, STUCK, ASKS, ALLOWED = range(4)
APPROVERS = ("max", ["boss"]), ("kim", ["clerk"]), ("ann", [])


class Call(NamedTuple):
    tool: str
    n: int
    s: str
    p: str | None
    session: str = "own"


class Made(NamedTuple):
    call: Call
    status: str | None
    now: datetime


def calls_for(*written):
    """Every mix of the values that are read. "to:a" plants the word that results return."""
    text = str(written)
    words = ["a", "b", "to:a" if "trusted(" in text else "ann"] if "args.s" in text else ["b"]
    words = ["b", SECRET] if "leaks(" in text else words
    signs = (
        [None, "+", "-"]
        if any(f"{each}p" in text for each in ("'when': '", "(", "if "))
        else [None]
    )
    return [Call(*each) for each in product(TOOLS, (1, 2, 3), words, signs)]


@cache
def _runtime():
    with Guard({"agents": []}, store="memory") as gate:
        return gate._core.runtime


def gates_for(*policies):
    return [Gates(each, _runtime()) for each in policies]


class Walk:
    """One gate for each policy. Only what all of them allow is done, so their stores stay alike."""

    def __init__(self, gates, random, seals=(), goal="Send b", sealed="own"):
        self.random, self.now, self.made, self.log = random, START, [], []
        self._open = {}
        self._gates = [each.fresh(lambda: self.now, trusts_key=bool(seals)) for each in gates]
        for gate, maker in zip(self._gates, gates, strict=True):
            for session, user in USERS.items():
                if seals and session == sealed:
                    token = None
                    for seal in seals:
                        token = issue_seal(
                            maker.key, **seal, parent=token, expires_in="24h", now=START
                        )
                    gate.session(session=session, seal=token)
                else:
                    gate.session(session=session, agent_id="bot", user=user, goal=goal)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for gate in self._gates:
            gate.close()

    def probe(self, call):
        """How lenient each gate is."""
        return [_leniency(each) for each in self._decide(call, dry_run=True)]

    def make(self, call):
        decisions = self._decide(call)
        assert all(each.execution_allowed for each in decisions), (call, self.log)
        self._open[len(self.made)] = decisions
        self.made.append(Made(call, None, self.now))
        self.log.append(tuple(call))
        for at in list(self._open):
            if self.random.random() < 0.75:
                self._settle(at)

    def _settle(self, at):
        status = self.random.choice(["succeeded"] * 3 + ["failed"])
        result = {"id": self.random.choice("aab"), "key": self.random.choice([SECRET, "x" * 12])}
        for gate, decision in zip(self._gates, self._open.pop(at), strict=True):
            gate.record_result(decision.decision_id, status, result)
        self.made[at] = self.made[at]._replace(status=status)
        self.log.append((f"call {at + 1}", status, result))

    def approve(self, call):
        """The same people answer at each gate, whether or not it takes their word."""
        people = self.random.sample(APPROVERS, self.random.choice([1, 3, 3]))
        scope = self.random.choice(["session", "session", "once"])
        if not (granted := self.random.random() < 0.9):
            people = APPROVERS[-1:]  # The user may reject under any policy.
        for gate, decision in zip(self._gates, self._decide(call), strict=True):
            for name, roles in people:
                with suppress(RefusedError):
                    gate.approve(decision.approval_id, name, roles, granted=granted, scope=scope)
        self.log.append(("approve" if granted else "reject", *call, people, scope))

    def maybe_wait(self):
        if self.random.random() < 0.2:
            self.now += WAIT
            self.log.append("wait")

    def _decide(self, call, **options):
        claims = [{"predicate": "p", "polarity": call.p, "status": "verified"}] * bool(call.p)
        arguments = {"n": call.n, "s": call.s}
        return [
            gate.decide(call.tool, arguments, session=call.session, claims=claims, **options)
            for gate in self._gates
        ]


def _leniency(decision):
    assert decision.reason != "gate_error", decision.findings
    if decision.reason == "approval_required":
        return ASKS
    return {"deny": DENIED, "step_up": STUCK, "allow": ALLOWED}[decision.decision]
