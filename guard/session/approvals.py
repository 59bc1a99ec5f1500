"""Approvals: asked for by a decision, answered by people, and used by the same call again."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any

from guard.common.errors import RefusedError
from guard.common.wording import brief
from guard.session.dates import FAR, NO_DOUBTS, Doubts, is_ahead
from guard.store import Transaction, microseconds, rows
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain

Approval = dict[str, Any]

_KEPT_AFTER_EXPIRY = timedelta(days=1)
_PUBLIC = (
    *("id", "status", "scope", "agent_id", "user", "session", "tool", "arguments", "redacted"),
    *("findings", "roles", "approvers", "decision_id", "created_at", "expires_at"),
)


class Approvals:
    """Keeps approvals. One is pending, then rejected or granted, and then used or standing."""

    def __init__(self, transaction: Transaction, now: datetime, doubts: Doubts = NO_DOUBTS) -> None:
        self._transaction, self._now, self._doubts = transaction, now, doubts

    def ask(
        self,
        bindings: Sequence[str],
        queue: str,
        details: Approval,
        lifetime: timedelta,
        most_pending: int,
    ) -> str | None:
        """The id of the pending approval for this call and its findings, if there is room.

        The call has a binding under each of its tool's names, and first under today's.
        """
        transaction, now = self._transaction, microseconds(self._now)
        long_ago = self._doubts.surely_past(self._now - _KEPT_AFTER_EXPIRY)
        transaction.sweep(rows.APPROVALS_BY_EXPIRY, long_ago - 1)

        def read() -> tuple[list[rows.Approval], int]:
            find = partial(transaction.find, rows.APPROVALS_BY_BINDING, after=now)
            count = partial(transaction.count, rows.APPROVALS_BY_STATUS, (queue, "pending"))
            misdated = count(microseconds(self._now + lifetime + FAR))
            return [row for e in bindings for row in find((e, "pending"))], count(now) - misdated

        transaction.prefetch(read)
        pending, waiting = read()
        for each in map(self._read, pending):
            is_same = all(each[name] == details[name] for name in ("shown", "figures", "roles"))
            is_due = _in_time(each, datetime.fromisoformat(details["asked_at"]))
            if is_same and is_due and each["status"] == "pending":
                return str(each["id"])
        if waiting >= most_pending:
            return None
        approval: Approval = {
            **details,
            "id": secrets.token_hex(16),
            "status": "pending",
            "scope": None,
            "approvers": [],
            "created_at": self._now.isoformat(),
            "expires_at": (self._now + lifetime).isoformat(),
        }
        row = approval["id"], bindings[0], queue, "pending", microseconds(self._now + lifetime)
        self._transaction.put(rows.APPROVALS, rows.Approval(*row, dumps(approval)))
        return str(approval["id"])

    def answer(
        self, id: str, approver: str, roles: Collection[str], granted: bool, scope: str
    ) -> Approval:
        approval = self.get(id)
        can_be_withdrawn = approval["status"] in ("granted", "standing")
        if approval["status"] != "pending" and (granted or not can_be_withdrawn):
            raise RefusedError("approval_closed", f"the approval is {approval['status']}")
        held = sorted({role.strip().casefold() for role in roles})
        is_user = approval["user"] is not None and plain(approver) == plain(approval["user"])
        if approval["roles"] and granted and is_user:
            raise RefusedError("approver_refused", "the call's own user can't approve it")
        # Users may withdraw their own requests.
        if (
            approval["roles"]
            and not is_user
            and not any({*held} & {*each} for each in approval["roles"])
        ):
            needed = " and ".join(" or ".join(each) for each in approval["roles"])
            raise RefusedError("approver_refused", f"the approval needs the role {needed}")
        if scope == "session" and approval["session"] is None:
            raise RefusedError("invalid_input", "the call has no session for the approval to cover")
        # The user's own roles never count, in case a later policy asks for one of them.
        approval["approvers"].append({"name": approver, "roles": [] if is_user else held})
        # Of several approvers, the most cautious sets the scope.
        approval["scope"] = "once" if "once" in (scope, approval["scope"]) else scope
        covered = {role for each in approval["approvers"] for role in each["roles"]}
        if not granted:
            approval["status"] = "rejected"
        elif all(covered & {*each} for each in approval["roles"]):
            approval["status"] = "granted"
        self._save(approval)
        return approval

    def get(self, id: str) -> Approval:
        is_id = id.isascii() and id.isalnum()
        if is_id and (row := self._transaction.get(rows.APPROVALS, id)):
            return self._read(row)
        raise RefusedError("unknown_approval", f"there is no approval {brief(id)}")

    def listed(self, scanned: Iterable[rows.Approval], status: str | None) -> list[Approval]:
        """Needs no open transaction, since reading many takes long."""
        stored = {"expired": ("pending", "granted")}.get(status or "", (status,))
        found = (self._read(row) for row in scanned if not status or row.status in stored)
        chosen = (each for each in found if status in (None, each["status"]))
        return sorted(chosen, key=lambda each: each["created_at"])

    def granted(self, queue: str) -> list[Approval]:
        """Oldest first, and then those that have been used and are standing."""

        def read() -> list[list[rows.Approval]]:
            statuses = "granted", "standing"
            return [self._transaction.find(rows.APPROVALS_BY_STATUS, (queue, e)) for e in statuses]

        self._transaction.prefetch(read)
        by_age = itemgetter("created_at")
        return [each for same in read() for each in sorted(map(self._read, same), key=by_age)]

    def covering(
        self,
        granted: list[Approval],
        bindings: Mapping[str, str],
        call: Mapping[str, Any],
        may_vary: Collection[str],
        at: datetime,
    ) -> Iterator[tuple[Approval, bool]]:
        """The approvals that might answer a call, each with whether the use is a repeat.

        `bindings` has the call's digest under each of its tool's names. No digest has a key yet.
        """
        fixed, matches = _without(call["digests"], may_vary), self._transaction.keys.matches
        for each in granted:
            is_same_caller = all(each[name] == call[name] for name in ("agent_id", "user"))
            # One for the whole session outlives `expires_at`, but only as a repeat.
            is_due = self._now < datetime.fromisoformat(each["expires_at"]) and _in_time(each, at)
            is_fresh = each["status"] == "granted" and is_due
            if not is_same_caller or each["tool"] not in bindings:
                continue
            if is_fresh and matches(each["binding"], bindings[each["tool"]]):
                yield each, False
            elif (
                each["scope"] == "session"
                and _without(each["digests"], may_vary).keys() == fixed.keys()
                and all(matches(each["digests"][name], digest) for name, digest in fixed.items())
            ):
                yield each, True

    def use(self, approval: Approval) -> None:
        self._save({**approval, "status": "standing" if approval["scope"] == "session" else "used"})

    def give_back(self, id: str) -> None:
        """Undo the use of an approval for one call. It still expires when it would have."""
        if (row := self._transaction.get(rows.APPROVALS, id)) and row.status == "used":
            self._save({**self._read(row), "status": "granted"})

    def _save(self, approval: Approval) -> None:
        lasts = approval["scope"] == "session" and approval["status"] in ("granted", "standing")
        expires = None if lasts else microseconds(datetime.fromisoformat(approval["expires_at"]))
        row = approval["id"], approval["binding"], approval["queue"], approval["status"], expires
        self._transaction.put(rows.APPROVALS, rows.Approval(*row, dumps(approval)))

    def _read(self, row: rows.Approval) -> Approval:
        approval = {**reload(row.body), "binding": row.binding, "queue": row.queue}
        if row.expires is not None and approval["status"] in ("pending", "granted"):
            is_late = self._doubts.has_passed(row.expires, microseconds(self._now))
            if is_late or is_ahead(datetime.fromisoformat(approval["created_at"]), self._now):
                approval["status"] = "expired"
        return approval


def public(approval: Approval) -> Approval:
    """Without the digests that bind it."""
    return {name: approval[name] for name in _PUBLIC}


def _in_time(approval: Approval, at: datetime) -> bool:
    """A request may bring a clock of its own, and the approval expires by that too."""
    created, expires, asked = (
        datetime.fromisoformat(approval[name]) for name in ("created_at", "expires_at", "asked_at")
    )
    return at - asked < expires - created


def _without(digests: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: digest for name, digest in digests.items() if name not in names}
