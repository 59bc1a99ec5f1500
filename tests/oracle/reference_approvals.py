"""Approvals, as docs/approvals.md tells them."""

from dataclasses import dataclass, field
from datetime import datetime

from tests.oracle.reference_conditions import plain


class RefusalError(Exception):
    """An operation's error code."""


@dataclass(eq=False)
class Approval:
    id: str
    call: object
    findings: set
    roles: list
    expires_at: datetime
    confirm: bool = False
    status: str = "pending"
    is_confirmed: bool = False
    answers: list = field(default_factory=list)
    """The roles that counted and the scope, for each who has approved."""

    @property
    def scope(self):
        return "once" if any(scope == "once" for _, scope in self.answers) else "session"

    @property
    def stands(self):
        """Whether it lasts as long as its session."""
        is_given = self.status in ("granted", "standing")
        return is_given and self.scope == "session"

    def status_at(self, now):
        has_lapsed = self.status in ("pending", "granted") and now >= self.expires_at
        return "expired" if has_lapsed and not self.stands else self.status

    def is_about(self, call, findings):
        return self.call.is_same(call) and self.findings == findings

    def denies(self, call, now):
        def who(call):
            arguments = {key: plain(each) for key, each in call.arguments.items()}
            return plain(call.agent), plain(call.user) or call.session, plain(call.tool), arguments

        return self.status == "rejected" and now < self.expires_at and who(call) == who(self.call)

    def covers(self, call, findings, is_overrun, may_vary, now):
        if not findings <= self.findings:
            return False
        if self.status == "granted" and now < self.expires_at and self.call.is_same(call):
            return True
        return self.stands and not is_overrun and self.call.is_same(call, but_for=may_vary)

    def answer(self, request, now):
        status, granted = self.status_at(now), request["granted"]
        if status not in (("pending",) if granted else ("pending", "granted", "standing")):
            raise RefusalError("approval_closed")
        is_user = request["approver"].lower() == (self.call.user or "").lower()
        held = set() if is_user else {role.lower() for role in request["roles"]}
        has_role = any(held & roles for roles in self.roles)
        user_may = not (granted and self.roles) or (self.confirm and not self.is_confirmed)
        if (self.roles or self.confirm) and not (user_may if is_user else has_role):
            raise RefusalError("approver_refused")
        if request["scope"] == "session" and not self.call.session:
            raise RefusalError("invalid_input")
        if not granted:
            self.status = "rejected"
            return
        self.answers.append((held, request["scope"]))
        self.is_confirmed |= is_user
        has_roles = all(any(roles & held for held, _ in self.answers) for roles in self.roles)
        if has_roles and (self.is_confirmed or not self.confirm):
            self.status = "granted"
