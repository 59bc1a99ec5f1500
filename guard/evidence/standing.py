"""Standing worlds that come from a file, a service or the host."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from guard.claims.index import ClaimIndex
from guard.claims.rules import RuleSet
from guard.claims.vocabulary import Vocabulary
from guard.common.errors import InvalidInputError
from guard.common.lanes import Lane, attempt, needs
from guard.engine.case import Case
from guard.engine.request import with_rules
from guard.evidence.indexing import Indexer
from guard.evidence.sources import Route, failure_of
from guard.evidence.steps import Fetch, Steps
from worldstate_providers import FileProvider, ProviderError, Query, WorldState
from worldstate_providers.claims import Rule

_SLOW_SECONDS = 0.05


class Standing(NamedTuple):
    version: str | None = None
    failure: str | None = None


PUT_OFF = Standing(failure="it has not been waited for")


class _Snapshot(NamedTuple):
    state: WorldState
    claims: ClaimIndex
    fetched: float


class _Source:
    def __init__(self, route: Route) -> None:
        self.route, self.indexer = route, Indexer("provider")
        self.snapshot: _Snapshot | None = None
        self.asked_since: float | None = None
        """Since when it has been asked without giving a prompt answer."""

    def kept(self, now: float) -> _Snapshot | None:
        """A snapshot that is young enough to stand in for a fetch."""
        max_age, snapshot = self.route.max_age, self.snapshot
        is_young = snapshot and max_age and now - snapshot.fetched <= max_age.total_seconds()
        return snapshot if is_young else None

    def is_slow(self, now: float) -> bool:
        if isinstance(provider := self.route.provider, FileProvider):
            return provider.is_slow(self.snapshot.state if self.snapshot else None)
        return self.asked_since is not None and now - self.asked_since > _SLOW_SECONDS


class StandingWorlds:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._sources = list(map(_Source, routes))
        self._joined: tuple[tuple[Rule, ...], RuleSet] | None = None

    def read_files(self, vocabulary: Vocabulary) -> None:
        for source in self._sources:
            if isinstance(provider := source.route.provider, FileProvider):
                with suppress(ProviderError):
                    source.indexer.of(provider.fetch(Query()), vocabulary)

    def add_to(self, case: Case, *, afresh: bool = True, waits: bool = False) -> Steps[Standing]:
        """Put the claims and rules into the case. An old world never stands in for a failure.

        Unless the call `waits`, a source that would be slow is put off: it may read no claim.
        """
        world, now = case.world, time.monotonic()
        snapshots = {each: None if afresh else each.kept(now) for each in self._sources}
        due = [source for source, snapshot in snapshots.items() if snapshot is None]
        # A request's own claims are checked for conflicts with the world, even if none is read.
        if not waits and any(each.is_slow(now) for each in due) and not world.own_claims():
            return PUT_OFF
        for source in due:
            source.asked_since = source.asked_since or now
        replies = (yield [Fetch(each.route.provider, Query()) for each in due]) if due else []
        for source, reply in zip(due, replies, strict=True):
            if isinstance(reply, Exception):
                source.snapshot = None
            else:
                index = yield from attempt(source.indexer.of, reply, world.vocabulary)
                snapshots[source] = source.snapshot = _Snapshot(reply, index, now)
            if time.monotonic() - now < _SLOW_SECONDS:
                source.asked_since = None
        if failures := [failure_of(each) for each in replies if isinstance(each, Exception)]:
            return Standing(failure=failures[0])
        states = [each for each in snapshots.values() if each]
        if rules := tuple(rule for each in states for rule in each.state.rules):
            try:
                world.rules = yield from attempt(self._with_rules, case, world.added_rules + rules)
            except InvalidInputError as error:
                return Standing(failure=str(error))
            world.added_rules += rules
        world.layers = [*world.layers, *(each.claims for each in states)]
        return Standing(next((each.state.version for each in states if each.state.version), None))

    def _with_rules(self, case: Case, rules: tuple[Rule, ...]) -> RuleSet:
        if not ((last := self._joined) and [*map(id, last[0])] == [*map(id, rules)]):
            needs(Lane.THREAD)
            last = self._joined = rules, with_rules(case.policy, rules)
        return last[1]
