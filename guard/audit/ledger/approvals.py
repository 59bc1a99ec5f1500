"""Checks that an approval was asked for, given by the right people, and used as it may be."""

from datetime import timedelta
from typing import Any

from msgspec import Struct, convert

from guard.audit.ledger.books import Books, key_of
from guard.audit.ledger.calls import Made
from guard.audit.ledger.decided import Decided
from guard.audit.records import Record
from guard.common.wording import brief
from guard.engine.encode.approvals import is_user, needs_of
from guard.store import microseconds
from worldstate_providers.exact import encode_normalised, reload
from worldstate_providers.spelling import plain

_CAN_BE_REJECTED = ("pending", "granted", "standing")
_LOGGING_LAG = 5_000_000
_ERASED = "used an approval whose call or approvers are erased"


class _Approval(Struct, array_like=True):
    asked: int
    changed: int
    """The record that gave it its status."""
    expires: int
    made: Made | None
    subjects: list[str]
    """Of the findings that the approvers were shown."""
    status: str = "pending"
    scope: str | None = None
    approvers: list[Any] = []
    """Each one's name and roles, or None where that is erased."""
    is_whole: bool = False
    logged: tuple[int, int] | None = None
    """From when to when it stands by the gate's clock, which a request's `now` needn't follow."""


class ApprovalCheck:
    def __init__(self, books: Books) -> None:
        self._books = books
        books.run("CREATE TABLE approvals (id TEXT PRIMARY KEY, body, rejects)")
        books.run("CREATE INDEX rejections ON approvals (rejects) WHERE rejects IS NOT NULL")

    def answered(self, record: Record) -> None:
        books, id, is_granted = self._books, record["approval_id"], record["granted"]
        if (approval := self._get(id)) is None:
            books.unexplained(None, "it answers an approval that no decision asked for")
            # Even so it can be used only once, and not at all if it is rejected.
            approval = _unknown()
        elif record.get("overrule"):
            if approval.status != "rejected":
                detail = f"it overrules an approval that is {approval.status}"
                return books.contradicts(approval.changed, detail)
            approval.approvers, approval.scope, approval.is_whole = [], "once", True
        elif approval.status not in (("pending",) if is_granted else _CAN_BE_REJECTED):
            return books.contradicts(approval.changed, f"the approval is already {approval.status}")
        if not is_granted and record["status"] != "rejected":
            books.contradicts(None, f"a refusal leaves the approval {brief(record['status'])}")
        approver, user = None, approval.made and approval.made.user
        if "approver" in record:
            roles = sorted({role.strip().casefold() for role in record["roles"]})
            is_own = user is not None and plain(record["approver"]) == plain(user)
            approver = {"name": record["approver"], "roles": [] if is_own else roles}
            approver |= {"via": record["via"]} if "via" in record else {}
        approval.approvers.append(approver)
        approval.scope = "once" if "once" in (record["scope"], approval.scope) else record["scope"]
        status = "granted" if record["status"] == "granted" else "pending"
        return self._save(id, approval, status if is_granted else "rejected")

    def give_back(self, id: str | None) -> None:
        if id and (approval := self._get(id)) and approval.status == "used":
            self._save(id, approval, "granted")

    def decided(self, it: Decided) -> None:
        if it.case and it.record["v"] > 1:
            given = it.case["approval"] and it.case["approval"]["id"]
            if given != it.record.get("under_approval"):
                self._books.contradicts(None, "its ledger and its body name other approvals")
        if id := it.record.get("approval_id"):
            self._asked(it, id)
        if it.case and it.case["approval"] and it.case["approval"].get("rejected"):
            self._denied(it.case["approval"]["id"])
        if it.is_allowed and it.made and not it.earlier_id:
            self._check_not_rejected(it, it.made)
        # A call keeps its approval when it is decided again.
        if it.approval_id and it.is_allowed and it.approval_id != (it.own and it.own.approval):
            if it.earlier_id and not it.own:
                self._books.unexplained(None, "it keeps an approval that no call used")
            else:
                self._used(it, it.approval_id)

    def _check_not_rejected(self, it: Decided, made: Made) -> None:
        """Calls with redacted arguments may differ in those, and an erasure takes rejections."""
        books, after = self._books, 0
        if made.withheld or books.has_erasure or not (it.approval_id or it.plan.may_stop_asking):
            return
        query = "SELECT rowid, body FROM approvals WHERE rejects = ? AND rowid > ? ORDER BY rowid"
        likeness, logged = _likeness(made), microseconds(books.entry.logged_at)
        while row := books.first(query, likeness, after):
            after, rejected = row[0], convert(reload(row[1]), _Approval)
            assert rejected.made is not None
            start, end = rejected.logged or (0, 0)
            stands = it.moment < rejected.expires and start <= logged < end - _LOGGING_LAG
            if stands and books.names_of(it.policy, made.tool).get(rejected.made.tool):
                books.contradicts(rejected.changed, "it allows a call whose rejection still stands")
                return

    def _denied(self, id: str) -> None:
        if (approval := self._get(id)) is None:
            self._books.unexplained(None, "it rests on a rejection that nobody gave")
        elif approval.status != "rejected":
            detail = f"it takes an approval that is {approval.status} for rejected"
            self._books.contradicts(approval.changed, detail)

    def _asked(self, it: Decided, id: str) -> None:
        if (known := self._get(id)) is None:
            timeout = it.policy.spec.sessions.approval_timeout // timedelta.resolution
            findings = it.record["answer"]["findings"] if it.case else ()
            subjects = [each["subject"] for each in findings]
            asked = _Approval(it.seq, 0, it.moment + timeout, it.made, subjects)
            # One that was first asked for before the log began may have approvers from then.
            asked.is_whole = not self._books.has_past
            if it.record["v"] > 1:
                logged = microseconds(self._books.entry.logged_at)
                asked.logged = logged, logged + timeout
            self._save(id, asked, "pending")
        elif known.status != "pending":
            self._books.contradicts(
                known.changed, f"it asks for an approval that is {known.status}"
            )
        elif not self._is_same_call(it, known.made, frozenset()):
            self._books.contradicts(known.asked, "it asks for another call's approval")

    def _used(self, it: Decided, id: str) -> None:
        books = self._books
        if (approval := self._get(id)) is None:
            books.unexplained(None, "it used an approval that no decision asked for")
            approval = _unknown()
        elif flaw := self._flaw(it, approval):
            return books.contradicts(*flaw)
        elif approval.asked and not (it.case and approval.made and all(approval.approvers)):
            books.leave(_ERASED)
        return self._save(id, approval, "used" if approval.scope == "once" else "standing")

    def _flaw(self, it: Decided, approval: _Approval) -> tuple[int, str] | None:
        said, given = "it used an approval", it.case and it.case["approval"]
        may_repeat = approval.scope != "once"
        is_repeat = given["repeated"] if given else may_repeat
        if approval.status not in (("granted", "standing") if is_repeat else ("granted",)):
            status = "already used" if approval.status in ("used", "standing") else approval.status
            return approval.changed, f"{said} that is {status}"
        if is_repeat and not may_repeat:
            return approval.changed, f"{said} for one call as one for the session"
        if not is_repeat and it.moment >= approval.expires:
            return approval.asked, f"{said} that had expired"
        if not (given and it.case):
            return None
        entries = it.table.entries
        may_vary = frozenset().union(*(each.may_vary for each in entries if is_repeat))
        if not self._is_same_call(it, approval.made, may_vary):
            return approval.asked, f"{said} for another call"
        if is_repeat and approval.made and approval.made.session is None:
            return approval.asked, f"{said} for a session, but the call has none"
        shown = [each for each in given["shown"] if not each.startswith("entry") and approval.made]
        if not all(any(f" {e}: " in each for e in approval.subjects) for each in shown):
            return approval.asked, f"{said} for more than its approvers were shown"
        known, named = approval.approvers, given["approvers"]
        if all(known) and named != known:
            detail = f"{said} that other people gave, or in other roles"
            if approval.is_whole or named[-len(known) :] != known:
                return approval.changed, detail
            self._books.unexplained(approval.changed, detail)
        held = {role for each in given["approvers"] for role in each["roles"]}
        # Which conditions have fired, and so need their roles, is for the proof to say.
        needs = needs_of(it.table, ())
        for roles in needs["roles"]:
            if held.isdisjoint(roles):
                return approval.changed, f"{said} that lacks the role {' or '.join(roles)}"
        user = it.case["call"]["user"]
        if needs["confirm"] and not any(is_user(each["name"], user) for each in named):
            return approval.changed, f"{said} that its user has not confirmed"
        return None

    def _is_same_call(self, it: Decided, asked: Made | None, may_vary: frozenset[str]) -> bool:
        return not (asked and it.made) or it.is_same_as(asked, self._books, may_vary)

    def _get(self, id: str) -> _Approval | None:
        row = self._books.first("SELECT body FROM approvals WHERE id = ?", id)
        return convert(reload(row[0]), _Approval) if row else None

    def _save(self, id: str, approval: _Approval, status: str) -> None:
        approval.status, approval.changed = status, self._books.entry.seq
        made = approval.made if status == "rejected" else None
        rejects = _likeness(made) if made and not made.withheld else None
        row = id, encode_normalised(approval), rejects
        self._books.run("INSERT OR REPLACE INTO approvals VALUES (?, ?, ?)", *row)


def _likeness(made: Made) -> bytes:
    """The same however the call is spelt. With no user, a session stands for one."""
    given = {name: value for name, value in made.arguments.items() if value is not None}
    return key_of(
        plain([made.agent, made.user, made.session if made.user is None else None, given])
    )


def _unknown() -> _Approval:
    """One that was asked for before the log began."""
    return _Approval(0, 0, 2**62, None, [], approvers=[None])
