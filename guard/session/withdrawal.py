"""Takes back an allow whose call never ran."""

from datetime import datetime

from guard.session.approvals import Approvals
from guard.session.call_ids import call_with_id
from guard.session.results import release
from guard.store import Transaction, rows
from guard.store.rows import StoredCall


def withdraw(transaction: Transaction, decision_id: str, now: datetime, run_id: str | None) -> bool:
    """Release an allow that reached nobody, and say whether there was one to release.

    An allow that a retry has been given under the same `call_id` may be running, and stays. An
    adapter records its call as `unknown` just before it runs, and takes that back by its `run_id`.
    """
    if (call := call_with_id(transaction, decision_id)) is None:
        return False
    if run_id and call.status == "unknown":
        whole = transaction.get(rows.CALLS, call.seq, whole=True)
        is_unrun = whole and whole.receipt and whole.receipt["external_execution_id"] == run_id
    else:
        is_unrun = call.status == "started" and not call.body.get("repeated")
    if is_unrun:
        release_unrun(transaction, call, now)
    return bool(is_unrun)


def release_unrun(transaction: Transaction, call: StoredCall, now: datetime) -> None:
    """Give back the call's spend, its place in history, and an approval that it used up."""
    release(transaction, call, "released")
    if approval := call.body["approval"]:
        Approvals(transaction, now).give_back(approval["id"])
