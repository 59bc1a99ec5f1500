"""The limits on one decision. All are counts, so that no answer depends on a machine's speed."""

from dataclasses import dataclass

from worldstate_providers.documents import MAX_DOCUMENT_BYTES
from worldstate_providers.exact import MAX_BYTES, MAX_DEPTH


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Past a limit, a call steps up with `limit_reached` and a policy is refused."""

    request_bytes: int = MAX_BYTES
    request_depth: int = MAX_DEPTH
    policy_bytes: int = MAX_DOCUMENT_BYTES
    """Counted with every YAML alias written out."""
    measuring_steps: int = 1_000_000
    """Operations on values, over all of a call's conditions."""
    walking_steps: int = 100_000
    """Matches tried while walking the rules back from the claims that a call reads."""
    evidence_rounds: int = 8
    """Times that one decision goes back to its routes, for claims that name further claims."""
    evidence_literals: int = 1000
    """Literals asked for by one decision."""
    history_calls: int = 10_000
    """Earlier calls that one `done` or `started` may list."""
    solver_facts: int = 100_000
    memo_facts: int = 200_000
    """Facts remembered over all the shapes in the solver's memo. 0 turns the memo off."""
