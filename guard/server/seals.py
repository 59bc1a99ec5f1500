"""`issue_seal`, for hosts that can't call Python. Only a server has it, since it holds the key."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field

from guard.common.errors import RefusedError
from guard.common.keys import SigningKey
from guard.common.lanes import Lane
from guard.evidence.steps import Steps
from guard.runtime.runtime import Runtime
from guard.session.seals import SealSpec, issue_seal, read_seal
from guard.store import Transaction


class IssueSeal(SealSpec):
    parent: Annotated[str, Field(strict=True)] | None = None
    """Issue a child of this seal, for a sub-agent."""


def issue(runtime: Runtime, key: SigningKey | None, body: dict[str, Any]) -> Steps[dict[str, Any]]:
    """Gives only a seal that would open a session now."""
    if key is None:
        raise RefusedError("no_seal_key", "the server was started without --seal-key")
    yield Lane.HEAVY  # Its conditions are parsed, and may be many.
    runtime.read(IssueSeal, body)
    token = issue_seal(key, **body, now=runtime.clock())
    yield from runtime.store.transact(partial(_check_and_log, runtime, token))
    seal = read_seal(token)
    return {"seal": token, "id": seal.id, "expires_at": seal.expires_at.isoformat()}


def _check_and_log(runtime: Runtime, token: str, transaction: Transaction) -> None:
    runtime.sessions(transaction).require_sound(token)
    ids = [each.id for each in read_seal(token).chain()]
    runtime.audit_log.add_event(transaction, "seal_issued", seal=ids[-1], seals=ids)
