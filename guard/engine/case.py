"""Everything that a decision depends on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from guard.claims.vocabulary import Ground
from guard.claims.world import World
from guard.common.limits import Limits
from guard.engine.lookups import Lookups
from guard.policy.entry import Condition
from guard.policy.model import Policy
from guard.redaction.copies import Carriers
from guard.redaction.withheld import Withheld
from worldstate_providers import Rule

_NO_LOOKUPS = Lookups()
"""With no source it answers nothing, and so stays empty."""


class Call(NamedTuple):
    agent_id: str
    tool: str
    """The canonical name."""
    arguments: dict[str, Any]
    user: str | None = None
    conditions: tuple[Condition, ...] = ()
    """The request's own, which add to the policy's."""


class Fault(NamedTuple):
    """A finding about the request or the gate as a whole."""

    code: str
    message: str
    halts: bool = False
    """Whether the conditions went unmeasured because of it."""
    is_observed: bool = False
    """Whether it bears only on observed parts of the policy, and so stops no call."""


class SessionView(NamedTuple):
    id: str
    seals: Sequence[Mapping[str, Any]] = ()
    """From the root down: each one's `id`, `agent_id`, `tools`, `budgets`, and `flaw` or null."""


class Case(Struct):
    policy: Policy
    limits: Limits
    call: Call | None
    """None if the request couldn't be read."""
    world: World
    faults: tuple[Fault, ...] = ()
    recorded: Mapping[str, Any] = {}
    """Measurements to take as given, by their key, because they can't be made again."""
    session: SessionView | None = None
    approval: Mapping[str, Any] | None = None
    """A granted one: its `id`, `approvers`, what was `shown`, and whether it is `repeated`.

    Or one that is `rejected`, with its `id`, `approvers` and `note`.
    """
    lookups: Lookups = _NO_LOOKUPS
    own_rules: tuple[Rule, ...] = ()
    """The rules that the request brought."""
    looked_up: Sequence[Ground] | None = None
    """The premises that were tried, if the world is no longer the whole one that was searched."""
    withheld: Withheld = {}
    """Where secrets were taken out of the call's arguments."""
    carriers: Carriers | None = None
    """The values in the arguments that hold a secret which a tool has returned."""
