"""Each operation, its body and who may send it. An admin may send any of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from guard.api import protocol
from guard.common.errors import RefusedError
from guard.common.wording import brief
from guard.governance.bodies import BODIES
from guard.server.settings import Principal, Role

# An operation of the protocol that is not listed here is served to admins alone.
_ROLES: dict[str, tuple[Role, ...]] = {
    "decide": ("host", "agent"),
    "verify_action": ("host",),
    "open_session": ("host",),
    "add_to_goal": ("host",),
    "close_session": ("host",),
    "record_result": ("host",),
    "revalidate": ("host",),
    "revoke_seal": ("host",),
    "approve": ("approver",),
    "list_approvals": ("host", "approver", "auditor"),
    **dict.fromkeys(("config_status", "metrics", "metrics_prometheus"), ("host", "auditor")),
    **dict.fromkeys(("config_history", "config_text", "config_diff"), ("auditor",)),
    **dict.fromkeys(("validate_draft", "shadow_draft", "shadow_status"), ("auditor",)),
    "alias_candidates": ("auditor",),
}
# The keys of a body that say who is acting, each with the part of the principal that fills it.
_FROM_CREDENTIAL: dict[str, dict[str, str]] = {
    "approve": {"approver": "name", "roles": "business_roles"},
    **{
        name: {"approver": "name"} for name in ("approve_draft", "approve_alias", "config_rollback")
    },
}

AGENT_SENDS = ("tool", "arguments", "args_text", "case_id", "dry_run")
# Literals and findings are printed with values filled in, and `input_digest` would confirm a guess.
AGENT_SEES = (
    *("case_id", "decision_id", "decision", "reason", "execution_allowed", "next_actions"),
    *("human_readable_guidance", "decision_hash", "policy_version", "approval_id", "dry_run"),
)


@dataclass(frozen=True)
class Operation:
    name: str
    body: type[BaseModel] | None
    roles: tuple[Role, ...]
    decides: bool = False
    from_credential: Mapping[str, str] = field(default_factory=dict)

    def admit(self, principal: Principal) -> None:
        require(principal, self.roles, self.name)

    def body_for(self, principal: Principal, body: dict[str, Any]) -> dict[str, Any]:
        """The body, with what the credential fixes. Refuses one that says otherwise."""
        if "agent" in principal.roles:
            if extra := [key for key in body if key not in AGENT_SENDS]:
                problem = f"an agent may send only {', '.join(AGENT_SENDS)}, not {brief(extra[0])}"
                raise RefusedError("forbidden", problem)
            return {**body, "agent_id": principal.agent_id, "session": principal.session}
        if principal.vouches:
            return body
        if named := [key for key in self.from_credential if key in body]:
            raise RefusedError("forbidden", f"`{named[0]}` comes from the credential; leave it out")
        fixed = {key: getattr(principal, part) for key, part in self.from_credential.items()}
        return {**body, **fixed}


def require(principal: Principal, roles: tuple[Role, ...], what: str) -> None:
    if principal.roles.isdisjoint(allowed := dict.fromkeys((*roles, "admin"))):
        raise RefusedError("forbidden", f"{what} needs the role {' or '.join(allowed)}")


def operations() -> dict[str, Operation]:
    """One for each operation of the protocol."""
    bodies = {**protocol.BODIES, **BODIES}
    return {
        name: Operation(
            name,
            bodies.get(name),
            _ROLES.get(name, ()),
            name in protocol.DECIDING,
            _FROM_CREDENTIAL.get(name, {}),
        )
        for name in protocol.OPERATIONS
    }
