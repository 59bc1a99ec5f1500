"""A policy's standing world: reading it without a network, and the conflicts in it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Ground
from guard.claims.world import World
from guard.common.limits import Limits
from guard.common.programs import Solves
from guard.engine.case import Case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.table import FactTable
from guard.engine.request import with_rules
from guard.policy.model import Policy
from guard.policy.spec import SourceSpec
from worldstate_providers import FileProvider, Query, WorldState

_LIMITS = Limits(walking_steps=2_000_000)


def offline(policy: Policy, *, reads_files: bool) -> Policy:
    """With no route to ask. A file's world becomes the policy's own, and a service's is empty."""
    source = policy.spec.world_state
    nowhere = {"evidence_routes": {}, "world_state": WorldState()}
    policy = replace(policy, spec=policy.spec.model_copy(update=nowhere), follows_links=False)
    if not (reads_files and isinstance(source, SourceSpec) and source.path):
        return policy
    state = FileProvider(Path(policy.source.file).absolute().parent / source.path).fetch(Query())
    claims = ClaimIndex(state.claims, policy.vocabulary, "world_state")
    return replace(policy, standing=claims, rules=with_rules(policy, tuple(state.rules)))


def conflicts(policy: Policy, solver: Solves, now: datetime) -> Iterator[Ground]:
    """Those that the gate would find if a request brought the standing claims as its own."""
    claims = (claim for each in policy.standing.by_atom.values() for claim in each)
    layer = ClaimIndex(claims, policy.vocabulary, "request")
    table, world = FactTable(), World(policy.vocabulary, policy.rules, [layer], now)
    Evidence(Case(policy, _LIMITS, None, world)).enter_own_conflicts(table)
    if table.facts:
        for _, (_, atom) in solver.answer(tuple(table.facts)).model.get("finding", ()):
            yield table.grounds[atom]
