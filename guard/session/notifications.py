"""The outbox of webhooks. An event is written by the transaction that causes it."""

import secrets
import time
from datetime import datetime, timedelta

from guard.policy.model import Policy
from guard.session.approvals import Approval, public
from guard.store import Transaction, rows
from worldstate_providers.exact import dumps


def system_time() -> int:
    """Retries go by this, since a host's own clock may stand still."""
    return time.time_ns() // 1000


def receiver_of(transaction: Transaction, policy: Policy) -> str | None:
    """An approval keeps it, so that a command with no policy knows whom to tell of an answer."""
    notify = policy.spec.approvals.notify
    return receiver_key(transaction, notify.url) if notify else None


def receiver_key(transaction: Transaction, url: str) -> str:
    return transaction.digest("receiver", url)


def add_notification(transaction: Transaction, kind: str, approval: Approval, at: datetime) -> None:
    if receiver := approval.get("receiver"):
        data = {"approval_id": approval["id"], **public(approval)}
        body, now = dumps({"type": kind, "timestamp": at.isoformat(), "data": data}), system_time()
        row = rows.Notification(secrets.token_hex(16), receiver, now, now, 0, body)
        transaction.add(rows.NOTIFICATIONS, row)
        # A sender gives up sooner. This is for a URL that no node sends to any more.
        unclaimed = 2 * rows.NOTIFICATION_LIFETIME // timedelta.resolution
        transaction.sweep(rows.NOTIFICATIONS_BY_AGE, now - unclaimed)
