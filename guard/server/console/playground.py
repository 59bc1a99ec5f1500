"""One call: as a dry run, or under a draft on a gate with no past that reaches nothing outside."""

from typing import Any

from guard.api.core import Core
from guard.api.decision import outcome_of
from guard.governance import governance_of
from guard.governance.bodies import Draft
from guard.governance.drafts import load_draft
from guard.governance.scenarios import InertGates, lacks_of
from guard.server.operations import require_only
from worldstate_providers.claims import Exact, Label

_REHEARSED = ("tool", "arguments", "agent_id", "user", "claims")


class Trial(Draft):
    tool: Label
    arguments: Exact = None
    agent_id: Label | None = None
    user: Label | None = None
    goal: Label | None = None
    claims: Exact = None


def as_dry_run(body: dict[str, Any]) -> dict[str, Any]:
    """In no session, because even a dry run keeps one from expiring."""
    require_only(_REHEARSED, body, "the playground sends")
    return {**body, "dry_run": True, "response_mode": "full"}


def try_call(core: Core, trial: Trial) -> dict[str, Any]:
    """A full answer, and `lacks`: what a real gate would have fetched or checked as well."""
    draft = load_draft(governance_of(core).live, trial.draft)
    gates = InertGates(core.runtime, draft)
    with gates.fresh(core.runtime.clock, trusts_key=False) as scratch:
        session = scratch.session(agent_id=trial.agent_id, user=trial.user, goal=trial.goal)
        decision = scratch.decide(
            trial.tool,
            trial.arguments,
            session=session.id,
            claims=trial.claims or (),
            dry_run=True,
            response_mode="full",
        )
        lacks = [each._asdict() for each in lacks_of(outcome_of(decision).redacted)]
        return {**decision.to_dict(), "lacks": lacks}
