"""Claims that a host has attached to a session, which every decision in it can read."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from guard.claims.index import ClaimIndex
from guard.claims.usual import as_claim
from guard.claims.vocabulary import Atom, Vocabulary
from guard.common.errors import InvalidInputError, LimitError
from guard.common.lanes import lane_for, needs
from guard.common.wording import brief
from guard.engine.case import Case
from guard.engine.reads import claim_data
from guard.policy.model import Policy
from worldstate_providers import Claim
from worldstate_providers.exact import dumps, reload

ORIGIN = "session"
MOST_BYTES = 256 * 1024


def attached(
    earlier: str | None, claims: Sequence[Claim], vocabulary: Vocabulary, now: datetime
) -> str | None:
    """The session's claims as they are stored. A new claim replaces those about its literal."""

    def atom(claim: Claim) -> Atom:
        return vocabulary.atom(vocabulary.predicate(claim.predicate), claim.arguments)

    for claim in claims:
        # It would put the predicate in doubt for the rest of the session.
        if (arity := vocabulary.arities.get(atom(claim)[0])) not in (None, len(claim.arguments)):
            raise InvalidInputError(f"claims: {brief(claim.predicate)} takes {arity} argument(s)")
    replaced = set(map(atom, claims))
    kept = [each for each in _read(earlier) if atom(each) not in replaced]
    kept += [each if each.observed_at else as_claim(each, observed_at=now) for each in claims]
    if len((text := dumps(list(map(claim_data, kept)))).encode()) > MOST_BYTES:
        raise LimitError(f"a session's claims are at most {MOST_BYTES} bytes")
    return text if kept else None


def put_into(case: Case, stored: str | None) -> None:
    """In place of those that an earlier attempt at the same decision read."""
    layers = [each for each in case.world.layers if each.origin != ORIGIN]
    case.world.layers = [*layers, _indexed(stored, case.policy)] if stored else layers


@lru_cache(maxsize=64)
def _indexed(stored: str, policy: Policy) -> ClaimIndex:
    needs(lane_for(len(stored)))
    return ClaimIndex(_read(stored), policy.vocabulary, ORIGIN)


def _read(stored: str | None) -> list[Claim]:
    return list(map(Claim.model_validate, reload(stored))) if stored else []
