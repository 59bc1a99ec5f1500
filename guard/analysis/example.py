"""A run of concrete calls in the making, and what it has to achieve."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from guard.analysis.flags import Flag, GlobTest
from guard.analysis.sketch import Sketch
from guard.claims.vocabulary import Atom
from guard.conditions.nodes import Node
from guard.policy.plan import Seals
from guard.testing.load import DEFAULT_START
from worldstate_providers import Claim


class Goal(NamedTuple):
    """How one test must come out under one of the policies. None is unknown."""

    side: int
    test: Node | Flag
    truth: bool | None


@dataclass(eq=False)
class Call:
    sketches: list[Sketch]
    goals: list[Goal]
    hints: list[tuple[Node, Any]] = field(default_factory=list)
    """The values that the solver picked."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Replaced and never changed, like `result`, so that copies can share them."""
    claims: dict[Atom, Claim] = field(default_factory=dict)
    result: Any = None
    wait: timedelta = timedelta()

    @property
    def tool(self) -> str:
        return self.sketches[0].caller.tool


@dataclass
class Example:
    calls: list[Call]
    seals: Seals = ()
    user: str | None = None
    goal: str = ""
    start: datetime = DEFAULT_START

    @property
    def agent(self) -> str:
        return self.calls[-1].sketches[0].caller.agent

    def copy(self) -> "Example":
        return replace(self, calls=[replace(c, claims=dict(c.claims)) for c in self.calls])

    def before(self, call: Call) -> list[Call]:
        return self.calls[: self.calls.index(call)]

    def time(self, call: Call) -> datetime:
        return self.start + sum((each.wait for each in self.before(call)), call.wait)


def passing_goals(sketches: list[Sketch]) -> Iterator[Goal]:
    """What an allow needs of each condition, glob and constraint."""
    for sketch in sketches:
        for condition, root in sketch.roots.items():
            yield Goal(sketch.side, root, condition.kind not in ("forbid_if", "ask_if"))
        for test in sketch.flags.values():
            if not isinstance(test, GlobTest) or test.word != "allow":
                yield Goal(sketch.side, test, not isinstance(test, GlobTest))
            elif test.entry.action != "allow":
                yield Goal(sketch.side, test, True)
