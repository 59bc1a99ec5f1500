"""The ids that hosts give their calls and conversations, so that neither counts twice."""

from collections.abc import Callable
from datetime import datetime, timedelta

from guard.common.errors import InvalidInputError, RefusedError
from guard.session.dates import Doubts
from guard.store import Transaction, microseconds, rows
from guard.store.rows import StoredCall

_KEPT = timedelta(days=30)


class CallIdClaim:
    """One request's use of a `call_id`. `binding` is the digest of its call."""

    def __init__(
        self, transaction: Transaction, agent_id: str, uid: str | None, call_id: str, binding: str
    ) -> None:
        self._transaction, self._binding = transaction, binding
        self._key = transaction.digest(agent_id, uid, call_id)

    def earlier(
        self, now: datetime, doubts: Doubts, is_same: Callable[[str], bool], *, keep: bool
    ) -> StoredCall | None:
        """The call that was allowed under the id, if it has no result yet.

        `is_same` knows the call's digests under other keys, and under its tool's other names.
        """
        if (known := self._transaction.get(rows.CALL_IDS, self._key)) is None:
            if keep:
                # Each new id clears away more than it adds, so no timer is needed.
                self._transaction.sweep(rows.CALL_IDS_BY_EXPIRY, doubts.surely_past(now) - 1)
                self.keep(None, now)
            return None
        if known.binding not in (self._binding, "") and not is_same(known.binding):
            raise InvalidInputError("the call_id was used for another call")
        call = call_with_id(self._transaction, known.decision_id) if known.decision_id else None
        return call if call and call.status == "started" else None

    def keep(self, decision_id: str | None, now: datetime) -> None:
        row = rows.CallId(self._key, self._binding, decision_id, microseconds(now + _KEPT))
        self._transaction.put(rows.CALL_IDS, row)


def call_with_id(transaction: Transaction, decision_id: str) -> StoredCall | None:
    return found[0] if (found := transaction.find(rows.CALLS_BY_ID, decision_id)) else None


def allowed_under(
    transaction: Transaction, agent_id: str, uid: str | None, call_id: str | None
) -> str:
    """The id of the latest allow under a `call_id`."""
    if (
        known := transaction.get(rows.CALL_IDS, transaction.digest(agent_id, uid, call_id))
    ) is None:
        raise RefusedError("unknown_call", "no call was decided under this call_id")
    if known.decision_id is None:
        raise RefusedError("unknown_decision", "the call under this call_id was not allowed")
    return known.decision_id


def has_seen_conversation(transaction: Transaction, conversation: str) -> bool:
    return (
        transaction.get(rows.CALL_IDS, transaction.digest("conversation", conversation)) is not None
    )


def add_conversation(transaction: Transaction, conversation: str) -> None:
    """It stands among the other ids that hosts have used, and never expires."""
    digest = transaction.digest("conversation", conversation)
    transaction.put(rows.CALL_IDS, rows.CallId(digest, "", None, None))
