"""A run of concrete calls in the making, and what it has to achieve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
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
    or_unknown: bool = False

    def is_met(self, outcome: bool | None) -> bool:
        return outcome is self.truth or (self.or_unknown and outcome is None)


class Approval(NamedTuple):
    """How a call that steps up is answered. The example's last call then relies on that."""

    roles: list[str]
    by_user: bool
    scope: str
    varying: frozenset[str] = frozenset()
    """The arguments in which the last call may differ."""
    delay: timedelta = timedelta()
    """How long it waits to be used."""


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
    status: str | None = "succeeded"
    """None while it is open."""
    session: int = 0
    """The last call's is 0."""
    approval: Approval | None = None
    is_added: bool = False
    """Whether the search put it in, and so may take it out."""
    times: int = 1
    numbered: frozenset[str] = frozenset()
    """The arguments that differ from one time to the next."""

    def repeats(self) -> list["Call"]:
        """It as it is made each time."""
        if not self.numbered:
            return [self] * self.times
        return [
            replace(self, arguments={**self.arguments, **self._numbered(at)}, numbered=frozenset())
            for at in range(1, self.times + 1)
        ]

    def _numbered(self, at: int) -> dict[str, Any]:
        def changed(value: Any) -> Any:
            return list(map(changed, value)) if isinstance(value, list) else f"{at}-{value}"

        return {name: changed(e) for name, e in self.arguments.items() if name in self.numbered}

    @property
    def needs_approval(self) -> bool:
        """Whether it can run only once a person has approved it."""
        return all(each.always_asks for each in self.sketches)

    @property
    def tool(self) -> str:
        return self.sketches[0].caller.tool

    @property
    def agent(self) -> str:
        return self.sketches[0].caller.agent


@dataclass
class Example:
    calls: list[Call]
    seals: Seals = ()
    user: str | None = None
    goal: str = ""
    start: datetime = DEFAULT_START
    roams: bool = False
    """Whether earlier calls may be those of other sessions, users and agents, or be left open."""
    others: Mapping[int, str | None] = field(default_factory=dict)
    """By session, the users that differ from `user`. Replaced and never changed."""

    @property
    def agent(self) -> str:
        return self.calls[-1].agent

    def copy(self) -> "Example":
        return replace(self, calls=[replace(c, claims=dict(c.claims)) for c in self.calls])

    def before(self, call: Call) -> list[Call]:
        return self.calls[: self.calls.index(call)]

    def time(self, call: Call) -> datetime:
        return self.start + sum((each.wait for each in self.before(call)), call.wait)

    def user_of(self, call: Call) -> str | None:
        return self.others.get(call.session, self.user)

    def new_session(self) -> int:
        return max(each.session for each in self.calls) + 1

    def session_of(self, call: Call) -> str:
        """Its name. Under seals, or where calls roam, a long wait starts another session."""
        number = call.session
        if (self.roams or self.seals) and any(each.wait for each in self.calls):
            timeouts = (each.policy.spec.sessions.idle_timeout for each in call.sketches)
            longest = min(timeouts)
            later = self.calls[self.calls.index(call) + 1 :]
            number += len(self.calls) * sum(each.wait >= longest for each in later)
        return f"s{number + 1}" if number else "s"

    def as_approved(self) -> "Example":
        """With the last call as late as its approval says, and unlike it in what may vary."""
        last = (example := self.copy()).calls[-1]
        for asked in (each for each in self.calls if each.approval):
            assert asked.approval
            last.wait += asked.approval.delay
            for name in asked.approval.varying:
                if (value := asked.arguments.get(name)) == last.arguments.get(name):
                    last.arguments = {**last.arguments, name: other_than(value or "other", 1)}
        return example

    def keep_in_step(self, changed: Call) -> None:
        """An approved call and the last one stay the same call, but for what may vary."""
        for asked in (each for each in self.calls if each.approval):
            assert asked.approval
            other = asked if changed is self.calls[-1] else self.calls[-1]
            source = self.calls[-1] if other is asked else asked
            varying = asked.approval.varying
            own = {name: each for name, each in other.arguments.items() if name in varying}
            other.arguments = source.arguments | own


def other_than(value: Any, number: int) -> Any:
    return value + number if type(value) in (int, Decimal) else f"{value}-{number}"


def passing_goals(sketches: list[Sketch]) -> Iterator[Goal]:
    """What an allow needs of each condition, glob and constraint."""
    for sketch in sketches:
        for condition, root in sketch.roots.items():
            if condition not in sketch.observed:
                yield Goal(sketch.side, root, condition.passes_if)
        for test in (each for at, each in sketch.flags.items() if at in sketch.enforced_flags):
            if not isinstance(test, GlobTest) or test.word != "allow":
                yield Goal(sketch.side, test, not isinstance(test, GlobTest))
            elif test.entry.action != "allow":
                yield Goal(sketch.side, test, True)
