"""A policy that can be tried out without touching a file or a service that it names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from guard.constraints import Constraint, Violation
from guard.policy.entry import Agent, BoundConstraint, Entry
from guard.policy.model import Policy
from guard.policy.spec import SourceSpec
from worldstate_providers import Provider, ProviderError, Query, WorldState

NOT_ASKED = "a shadow run asks no service"


class Unmeasured(Constraint):
    """Stands in for a constraint that runs the host's code."""

    settings: Any

    def violations(self, arguments: Mapping[str, Any]) -> Iterable[Violation]:
        return ()


class Unasked:
    """Stands in for routes or, with no predicates, for a standing world."""

    def __init__(self, predicates: tuple[str, ...] | None) -> None:
        self.predicates = predicates

    def fetch(self, query: Query) -> WorldState:
        raise ProviderError(NOT_ASKED)

    async def afetch(self, query: Query) -> WorldState:
        raise ProviderError(NOT_ASKED)


def settings_of(constraint: Constraint) -> Any:
    return constraint.settings if isinstance(constraint, Unmeasured) else constraint.model_dump()


def without_outside_checks(policy: Policy) -> Policy:
    def bound(each: BoundConstraint) -> BoundConstraint:
        if each.constraint.replayable:
            return each
        return each._replace(constraint=Unmeasured(settings=settings_of(each.constraint)))

    def entry(each: Entry) -> Entry:
        return replace(each, constraints=tuple(map(bound, each.constraints)))

    agents = tuple(
        Agent(each.id, [*map(entry, each.entries)], needs_seal=each.needs_seal)
        for each in policy.agents
    )
    default = policy.default and entry(policy.default)
    return replace(policy, agents=agents, default=default, follows_links=False)


def without_outside_sources(policy: Policy, active: Policy) -> tuple[Policy, tuple[Provider, ...]]:
    """With the providers that stand in. A file stays if the policy in force reads it likewise."""
    spec, known = policy.spec, active.spec
    routes = {
        name: route
        for name, route in spec.evidence_routes.items()
        if route.path and route == known.evidence_routes.get(name)
    }
    others = *(spec.evidence_routes.keys() - routes.keys()), *policy.provided
    providers, world = [Unasked(others)], spec.world_state
    if isinstance(world, SourceSpec) and not (world.path and world == known.world_state):
        providers, world = [*providers, Unasked(None)], WorldState()
    spec = spec.model_copy(update={"evidence_routes": routes, "world_state": world})
    return replace(policy, spec=spec), tuple(providers)
