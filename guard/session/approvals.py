"""Approvals: asked for by a decision, answered by people, and used by the same call again."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from guard.common.errors import RefusedError
from guard.common.wording import brief
from guard.engine.encode.approvals import is_user
from guard.engine.evaluation import Evaluation
from guard.session.dates import FAR, NO_DOUBTS, Doubts, is_ahead
from guard.store import Transaction, microseconds, rows
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain

Approval = dict[str, Any]

_KEPT_AFTER_EXPIRY = timedelta(days=1)
_PUBLIC = (
    *("id", "status", "scope", "agent_id", "user", "session", "tool", "arguments", "redacted"),
    *("findings", "confirm", "roles", "approvers", "note"),
    *("decision_id", "created_at", "expires_at"),
)
_UNSAID = {"confirm": False, "note": None}


class Answer(NamedTuple):
    """One person's yes or no."""

    approver: str
    roles: Collection[str] = ()
    granted: bool = True
    scope: str = "once"
    note: str | None = None
    overrule: bool = False
    via: str | None = None


class Approvals:
    """Keeps approvals. One is pending, then rejected or granted, and then used or standing.

    A row is filed under its call's exact `binding`. Once rejected, it is filed under the call's
    `likeness`, which a respelling or another session of the same user shares.
    """

    def __init__(self, transaction: Transaction, now: datetime, doubts: Doubts = NO_DOUBTS) -> None:
        self._transaction, self._now, self._doubts = transaction, now, doubts

    def ask(
        self,
        bindings: Sequence[str],
        queue: str,
        details: Approval,
        lifetime: timedelta,
        most_pending: int,
    ) -> tuple[Approval | None, bool]:
        """The pending approval for this call and its findings, if there is room, and if it is new.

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
            is_same = all(each[e] == details[e] for e in ("shown", "figures", "confirm", "roles"))
            is_due = _in_time(each, datetime.fromisoformat(details["asked_at"]))
            if is_same and is_due and each["status"] == "pending":
                return each, False
        if waiting >= most_pending:
            return None, False
        approval: Approval = {
            **_UNSAID,
            **details,
            "id": secrets.token_hex(16),
            "binding": bindings[0],
            "queue": queue,
            "status": "pending",
            "scope": None,
            "approvers": [],
            "created_at": self._now.isoformat(),
            "expires_at": (self._now + lifetime).isoformat(),
        }
        self._save(approval)
        return approval, True

    def answer(self, id: str, answer: Answer) -> Approval:
        approval, name, granted = self.get(id), answer.approver, answer.granted
        # The user's own roles never count, in case a later policy asks for one of them.
        roles = () if _may_be_user(name, approval) else answer.roles
        held = sorted({role.strip().casefold() for role in roles})
        if answer.overrule:
            self._reopen(approval, name, held)
        can_be_withdrawn = approval["status"] in ("granted", "standing")
        if approval["status"] != "pending" and (granted or not can_be_withdrawn):
            raise RefusedError("approval_closed", f"the approval is {approval['status']}")
        # A user who takes back their own no has no yes to give, if only roles are needed.
        if not (answer.overrule and is_user(name, approval["user"])):
            _require_say(approval, name, held, granted)
        if answer.scope == "session" and approval["session"] is None:
            raise RefusedError("invalid_input", "the call has no session for the approval to cover")
        via = {"via": answer.via} if answer.via else {}
        approval["approvers"].append({"name": name, "roles": held, **via})
        # Of several approvers, the most cautious sets the scope.
        approval["scope"] = "once" if "once" in (answer.scope, approval["scope"]) else answer.scope
        if not granted:
            approval.update(status="rejected", note=answer.note or None)
        elif not any(outstanding(approval).values()):
            approval["status"] = "granted"
        self._save(approval)
        return approval

    def _reopen(self, approval: Approval, name: str, held: Collection[str]) -> None:
        """Every yes has to be given again, so this grants no more than asking anew would."""
        is_over = self._now >= datetime.fromisoformat(approval["expires_at"])
        if approval["status"] != "rejected" or is_over:
            raise RefusedError("approval_closed", "the approval has no rejection that still stands")
        if not is_user(name, approval["approvers"][-1]["name"]) and (
            approval["roles"] and not any({*held} & {*each} for each in approval["roles"])
        ):
            problem = "only who rejected it, or a holder of one of its roles, can overrule that"
            raise RefusedError("approver_refused", problem)
        # Its session may have ended, and nothing would then remove one that stands.
        approval.update(status="pending", approvers=[], note=None, scope="once")

    def rejection(self, likenesses: Sequence[str], at: datetime) -> Approval | None:
        """The rejection of such a call, until its approval would have expired."""
        find = partial(self._transaction.find, rows.APPROVALS_BY_BINDING)

        def read() -> list[rows.Approval]:
            return [row for each in likenesses for row in find((each, "rejected"))]

        self._transaction.prefetch(read)
        now = microseconds(self._now)
        found = (self._read(e) for e in read() if not self._doubts.has_passed(e.expires or 0, now))
        standing = (e for e in found if _in_time(e, at) and not self._is_misdated(e))
        return max(standing, key=itemgetter("expires_at"), default=None)

    def get(self, id: str) -> Approval:
        is_id = id.isascii() and id.isalnum()
        if is_id and (row := self._transaction.get(rows.APPROVALS, id)):
            return self._read(row)
        raise unknown(id)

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
        filed = approval["likeness" if approval["status"] == "rejected" else "binding"]
        row = approval["id"], filed, approval["queue"], approval["status"], expires
        self._transaction.put(rows.APPROVALS, rows.Approval(*row, dumps(approval)))

    def _read(self, row: rows.Approval) -> Approval:
        filed = {"binding": row.binding, "likeness": row.binding, "queue": row.queue}
        approval = {**_UNSAID, **filed, **reload(row.body)}
        if row.expires is not None and approval["status"] in ("pending", "granted"):
            is_late = self._doubts.has_passed(row.expires, microseconds(self._now))
            if is_late or self._is_misdated(approval):
                approval["status"] = "expired"
        return approval

    def _is_misdated(self, approval: Approval) -> bool:
        return is_ahead(datetime.fromisoformat(approval["created_at"]), self._now)


def unknown(id: str) -> RefusedError:
    return RefusedError("unknown_approval", f"there is no approval {brief(id)}")


def public(approval: Approval) -> Approval:
    """Without the digests that bind it."""
    return {**{name: approval[name] for name in _PUBLIC}, "outstanding": outstanding(approval)}


def outstanding(approval: Approval) -> dict[str, Any]:
    """What of its `confirm` and `roles` no yes has met so far."""
    given = approval["approvers"][: -1 if approval["status"] == "rejected" else None]
    held = {role for each in given for role in each["roles"]}
    is_confirmed = any(is_user(each["name"], approval["user"]) for each in given)
    return {
        "confirm": approval["confirm"] and not is_confirmed,
        "roles": [each for each in approval["roles"] if held.isdisjoint(each)],
    }


def in_words(needs: Mapping[str, Any]) -> str:
    """For an approval, or for what is outstanding."""
    roles = (" or ".join(each) for each in needs["roles"])
    return ", and ".join([*["the user's confirmation"] * needs["confirm"], *roles])


def remove_with_session(transaction: Transaction, uid: str) -> None:
    """A rejection stays until it is swept, or opening another session would get round it."""
    found = transaction.find(rows.APPROVALS_BY_QUEUE, uid)
    gone = (e.id for e in found if e.status != "rejected" or reload(e.body)["user"] is None)
    transaction.remove(rows.APPROVALS, *gone)


def _require_say(approval: Approval, name: str, held: Collection[str], granted: bool) -> None:
    """Refuses an answer from somebody whom the approval doesn't need. Its user may say no."""
    needed, is_own = approval["roles"], is_user(name, approval["user"])
    if not (needed or approval["confirm"]) or any({*held} & {*each} for each in needed):
        return
    if is_own and (not needed or outstanding(approval)["confirm"]):
        return
    if _may_be_user(name, approval) and not granted:
        return
    if _may_be_user(name, approval) and needed:
        raise RefusedError("approver_refused", "the call's own user can't approve it in a role")
    roles = " and ".join(" or ".join(each) for each in needed)
    wanted = f"the role {roles}" if needed else "the confirmation of the call's own user"
    raise RefusedError("approver_refused", f"the approval needs {wanted}")


def _may_be_user(name: str, approval: Approval) -> bool:
    return approval["user"] is not None and bool(plain(name) == plain(approval["user"]))


def _in_time(approval: Approval, at: datetime) -> bool:
    """A request may bring a clock of its own, and the approval expires by that too."""
    created, expires, asked = (
        datetime.fromisoformat(approval[name]) for name in ("created_at", "expires_at", "asked_at")
    )
    return at - asked < expires - created


def _without(digests: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: digest for name, digest in digests.items() if name not in names}


def lacks_before_asking(evaluation: Evaluation) -> bool:
    """Whether a call that steps up for what it lacks could be one that was rejected."""
    plan, reason = evaluation.table.plan, evaluation.reason
    is_lacking = reason in ("precondition_not_verified", "evidence_unavailable", "invalid_input")
    return bool(is_lacking and plan and plan.may_ask)
