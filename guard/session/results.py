"""Settles an allowed call with what came of it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from guard._errors import RefusedError
from guard._spelling import brief
from guard.conditions.respelling import loosely
from guard.engine.redaction import Secrets
from guard.session.budgets import Pots
from guard.session.history import History, StoredCall
from guard.session.provenance import record_returned
from guard.store import Transaction
from worldstate_providers.exact import dumps, reload

_REDACTED = "[redacted]"


@dataclass(frozen=True)
class Receipt:
    """That a call's result is on record."""

    decision_id: str
    status: str
    external_execution_id: str | None
    recorded_at: str
    result_digest: str
    """Salted, because a result may be as private as it is easy to guess."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def allowed_call(transaction: Transaction, decision_id: str) -> StoredCall:
    is_id = decision_id.isascii() and decision_id.isalnum()
    if call := History(transaction).get(decision_id) if is_id else None:
        return call
    raise RefusedError("unknown_decision", f"no allowed call has the id {brief(decision_id)}")


def release(transaction: Transaction, call: StoredCall, status: str) -> None:
    History(transaction).set_status(call, status)
    Pots(transaction).release(call.seq)


def settle(
    transaction: Transaction,
    call: StoredCall,
    status: str,
    result: Any,
    execution_id: str | None,
    now: datetime,
    secrets: Secrets | None,
) -> tuple[Receipt, bool]:
    """Returns the receipt, and whether it is new: a host may send the same result twice."""
    digest = transaction.digest("result", result)
    if text := transaction.first("SELECT receipt FROM calls WHERE seq = ?", call.seq)[0]:
        old = Receipt(**reload(text))
        if (old.status, old.result_digest, old.external_execution_id) == (
            status,
            digest,
            execution_id,
        ):
            return old, False
    if call.status not in ("started", "unknown") or call.status == status:
        raise RefusedError("already_settled", f"the call is already recorded as {call.status}")
    if status == "failed":
        release(transaction, call, status)
    else:
        History(transaction).set_status(call, status)
    if status == "succeeded" and call.session:
        record_returned(transaction, call, result)
    if hidden := {loose for _, loose in call.body["hidden"].values()}:
        result = _scrubbed(
            result,
            lambda leaf: (
                transaction.digest(loosely(leaf)) in hidden or bool(secrets and secrets.among(leaf))
            ),
        )
    receipt = Receipt(call.id, status, execution_id, now.isoformat(), digest)
    statement = "UPDATE calls SET result = ?, receipt = ? WHERE seq = ?"
    transaction.run(statement, dumps(result), dumps(receipt), call.seq)
    return receipt, True


def _scrubbed(value: Any, is_secret: Callable[[Any], bool]) -> Any:
    """A tool may echo a redacted argument, and history would then show it to later decisions."""
    if isinstance(value, list):
        return [_scrubbed(item, is_secret) for item in value]
    if isinstance(value, dict):
        return {
            _scrubbed(key, is_secret): _scrubbed(item, is_secret) for key, item in value.items()
        }
    return _REDACTED if is_secret(value) else value
