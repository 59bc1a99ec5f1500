"""Each operation, its body and who may send it. An admin may send any of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from guard.api import protocol
from guard.common.errors import RefusedError
from guard.common.wording import brief
from guard.governance.bodies import Changing
from guard.governance.operations import BODIES
from guard.server.seals import IssueSeal
from guard.server.settings import Principal, Role

# An operation of the protocol that is not listed here is served to admins alone.
_ROLES: dict[str, tuple[Role, ...]] = {
    "decide": ("host", "agent"),
    "verify_action": ("host",),
    "open_session": ("host",),
    "add_to_goal": ("host",),
    "bind_user": ("host",),
    "attach_claims": ("host",),
    "close_session": ("host",),
    "issue_seal": ("host",),
    "record_result": ("host",),
    "revalidate": ("host",),
    "revoke_seal": ("host",),
    "approve": ("approver", "delegate"),
    "list_approvals": ("host", "approver", "delegate", "auditor"),
    "wait_approval": ("host", "agent", "approver", "delegate", "auditor"),
    **dict.fromkeys(("config_status", "metrics", "metrics_prometheus"), ("host", "auditor")),
    **dict.fromkeys(("config_history", "config_text", "config_diff"), ("auditor",)),
    **dict.fromkeys(("validate_draft", "shadow_draft", "shadow_status"), ("auditor",)),
    "alias_candidates": ("auditor",),
}
# The keys of a body that say who is acting, each with the part of the principal that fills it.
_FROM_CREDENTIAL: dict[str, dict[str, str]] = {
    "approve": {"approver": "name", "roles": "business_roles"},
    **{k: {"approver": "name"} for k, body in BODIES.items() if issubclass(body, Changing)},
}

AGENT_SENDS = ("tool", "arguments", "args_text", "signed_claims", "case_id", "dry_run")
# Literals and findings are printed with values filled in, and `input_digest` would confirm a guess.
AGENT_SEES = (
    *("case_id", "decision_id", "decision", "reason", "execution_allowed", "next_actions"),
    *("human_readable_guidance", "decision_hash", "policy_version", "approval_id", "dry_run"),
)
AGENT_SEES_OF_APPROVAL = ("approval_id", "id", "status", "note", "expires_at")


@dataclass(frozen=True)
class Operation:
    name: str
    body: type[BaseModel] | None
    roles: tuple[Role, ...]

    @property
    def from_credential(self) -> Mapping[str, str]:
        return _FROM_CREDENTIAL.get(self.name, {})

    @property
    def has_quota(self) -> bool:
        """A result is never refused: its call has run, and later decisions need to know how."""
        return self.name != "record_result"

    @property
    def allowed(self) -> tuple[Role, ...]:
        return *self.roles, "admin"

    def admits(self, principal: Principal) -> bool:
        return not principal.roles.isdisjoint(self.allowed)

    def admit(self, principal: Principal) -> None:
        if not self.admits(principal):
            raise RefusedError(
                "forbidden", f"{self.name} needs the role {' or '.join(self.allowed)}"
            )

    def complete(self, principal: Principal, body: dict[str, Any]) -> None:
        """Add to the body what the credential fixes. Refuses one that says otherwise."""
        is_answer = self.name == "approve" and not principal.vouches
        if is_answer and "via" in body:
            raise RefusedError("forbidden", "`via` comes from the credential; leave it out")
        if "agent" in principal.roles:
            require_only(AGENT_SENDS, body, "an agent may send")
            body["agent_id"], body["session"] = principal.agent_id, principal.session
        elif is_answer and _is_delegated(principal, body):
            _require_spoken_for(principal, body.get("roles"))
            body["via"] = principal.name
        elif not principal.vouches:
            for key, part in self.from_credential.items():
                if key in body:
                    problem = f"`{key}` comes from the credential; leave it out"
                    raise RefusedError("forbidden", problem)
                body[key] = getattr(principal, part)


def _is_delegated(principal: Principal, body: Mapping[str, Any]) -> bool:
    """A delegate answers in its own name only if it is an approver too, and names nobody."""
    is_own = "approver" not in body and not principal.roles.isdisjoint(("approver", "admin"))
    return "delegate" in principal.roles and not is_own


def _require_spoken_for(delegate: Principal, roles: object) -> None:
    allowed = {role.strip().casefold() for role in delegate.business_roles}
    for role in roles if isinstance(roles, list) else [] if roles is None else [roles]:
        if str(role).strip().casefold() not in allowed:
            problem = f"the role {brief(role)} is not among the delegate's `business_roles`"
            raise RefusedError("forbidden", problem)


def require_only(keys: tuple[str, ...], body: Mapping[str, Any], sender: str) -> None:
    if extra := [key for key in body if key not in keys]:
        raise RefusedError("forbidden", f"{sender} only {', '.join(keys)}, not {brief(extra[0])}")


def operations() -> dict[str, Operation]:
    """One for each operation of the protocol, and the server's own."""
    bodies: dict[str, type[BaseModel]] = {**protocol.BODIES, **BODIES, "issue_seal": IssueSeal}
    return {
        name: Operation(name, bodies.get(name), _ROLES.get(name, ()))
        for name in (*protocol.OPERATIONS, "issue_seal")
    }
