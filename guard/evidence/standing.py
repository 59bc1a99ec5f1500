"""Standing worlds that come from a file, a service or the host."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from guard.claims.index import ClaimIndex
from guard.common.errors import InvalidInputError
from guard.engine.case import Case
from guard.engine.request import with_rules
from guard.evidence.sources import Route, failure_of
from guard.evidence.steps import Fetch, Steps
from worldstate_providers import Query, WorldState


class _Snapshot(NamedTuple):
    state: WorldState
    claims: ClaimIndex
    fetched: float


class Standing(NamedTuple):
    version: str | None = None
    failure: str | None = None


class StandingWorlds:
    def __init__(self, sources: Sequence[Route]) -> None:
        self._sources = sources
        self._snapshots: dict[int, _Snapshot] = {}

    def add_to(self, case: Case, *, afresh: bool) -> Steps[Standing]:
        """Put the claims and rules into the case. An old world never stands in for a failure."""
        world, started, snapshots = case.world, time.monotonic(), dict(self._snapshots)
        due = [
            at
            for at, source in enumerate(self._sources)
            if afresh
            or at not in snapshots
            or not source.max_age
            or started - snapshots[at].fetched > source.max_age.total_seconds()
        ]
        replies = (yield [Fetch(self._sources[at].provider, Query()) for at in due]) if due else []
        for at, reply in zip(due, replies, strict=True):
            if isinstance(reply, Exception):
                self._snapshots.pop(at, None)
                return Standing(failure=failure_of(reply))
            if at in snapshots and snapshots[at].state is reply:
                index = snapshots[at].claims
            else:
                index = ClaimIndex(reply.all_claims(), world.vocabulary, "provider")
            snapshots[at] = self._snapshots[at] = _Snapshot(reply, index, started)
        states = [snapshots[at] for at in sorted(snapshots)]
        if rules := tuple(rule for each in states for rule in each.state.rules):
            try:
                world.rules = with_rules(case.policy, (*world.added_rules, *rules))
            except InvalidInputError as error:
                return Standing(failure=str(error))
            world.added_rules += rules
        world.layers = [*world.layers, *(each.claims for each in states)]
        return Standing(next((each.state.version for each in states if each.state.version), None))
