"""The steps of a plan, what each costs, and how it goes over the wire."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, ClassVar, TypeAlias

from guard.claims.vocabulary import Atom, Ground
from guard.common.wording import brief, spell
from worldstate_providers.exact import reload


@dataclass(frozen=True)
class Evidence:
    """The host sends a verified claim with each later call."""

    price: ClassVar[int] = 1

    atom: Atom
    positive: bool
    ground: Ground = field(compare=False)
    literal: str = field(compare=False)
    """As it may be shown."""
    renews: bool = False
    """Whether it is a claim that is verified now, and will have lapsed by then."""
    supposes: frozenset[tuple[str, bool]] = frozenset()
    """For a claim with a value, which nobody knows yet: how its comparisons are taken to go."""
    passes: tuple[str, ...] = field(default=(), compare=False)
    """The conditions that those comparisons stand in."""


@dataclass(frozen=True)
class Run:
    """Another call is made, and succeeds."""

    price: ClassVar[int] = 2

    tool: str
    keys: str
    """Its arguments, as JSON."""
    passes: tuple[str, ...] = field(default=(), compare=False)
    """The conditions that read its result, which nobody knows yet."""


@dataclass(frozen=True)
class Approval:
    """People approve the call that comes straight after."""

    price: ClassVar[int] = 4

    tool: str
    roles: frozenset[frozenset[str]]
    """One role of each set is needed."""
    confirm: bool = False
    """Whether the user's own yes is."""


@dataclass(frozen=True)
class Lower:
    price: ClassVar[int] = 6

    argument: str
    amount: int | Decimal


@dataclass(frozen=True)
class Wait:
    price: ClassVar[int] = 8

    until: datetime
    outlasts_session: bool = False
    """Whether the session would end meanwhile, if it were left idle."""


Step: TypeAlias = Evidence | Run | Approval | Lower | Wait
Plan: TypeAlias = tuple[Step, ...]


def price_of(plan: Plan) -> int:
    return sum(step.price for step in plan)


def to_wire(plan: Plan) -> list[dict[str, Any]]:
    """Claims about the parts of a redacted argument read alike, and their number stays hidden."""
    steps: list[dict[str, Any]] = []
    for each in (each for step in plan for each in _described(step)):
        if each["kind"] != "evidence" or each not in steps:
            steps.append(each)
    return steps


def _described(step: Step) -> Iterator[dict[str, Any]]:
    match step:
        case Evidence(literal=literal):
            message = f"Supply verified evidence of {literal}"
            if step.renews:
                message = f"Verify {literal} again, because its claim will have lapsed"
            elif step.passes:
                message += f", whose value must get the call past {' and '.join(step.passes)}"
            yield {"kind": "evidence", "literal": literal, "message": f"{message}."}
        case Run(tool, keys, passes):
            given = f" with {brief(arguments)}" if (arguments := reload(keys)) else ""
            message = f"Call {tool}{given}, and record that it succeeded."
            if passes:
                message = f"Call {tool}{given}, whose result must get the call past "
                message += f"{' and '.join(passes)}, and record that it succeeded."
            yield {"kind": "call", "tool": tool, "arguments": arguments, "message": message}
        case Approval(tool, needed, confirm):
            if confirm:
                message = f"Have the user confirm the call to {tool}."
                yield {"kind": "approval", "roles": [], "confirm": True, "message": message}
            for roles in _one_for_each_person(needed) or [[]] * (not confirm):
                who = f"somebody with the role {' or '.join(roles)}" if roles else "a person"
                message = f"Have {who} approve the call to {tool}."
                yield {"kind": "approval", "roles": roles, "message": message}
        case Lower(argument, amount):
            message = f"Lower {argument} to {spell(amount)}."
            yield {"kind": "lower", "argument": argument, "amount": amount, "message": message}
        case Wait(until, outlasts_session):
            meanwhile = ", and keep the session in use meanwhile" * outlasts_session
            message = f"Wait until {spell(until)}{meanwhile}."
            yield {"kind": "wait", "until": spell(until), "message": message}


def _one_for_each_person(needed: Iterable[frozenset[str]]) -> list[list[str]]:
    """Where a role would satisfy several entries, one person who holds it is enough."""
    people: list[frozenset[str]] = []
    for roles in sorted(needed, key=lambda each: (len(each), sorted(each))):
        if shared := next((each for each in people if each & roles), None):
            people[people.index(shared)] &= roles
        else:
            people.append(roles)
    return [sorted(each) for each in people]
