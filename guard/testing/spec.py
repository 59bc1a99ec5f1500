"""The keys of a cases file, less the fields of each step's request, which the protocol defines."""

import typing
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, StrictBool

from guard.engine.explain.guidance import GUIDANCE
from guard.engine.request import DecideRequest, VerifyRequest
from guard.policy.spec.values import Duration
from guard.runtime import operations as bodies
from guard.session.seals import SealSpec
from worldstate_providers.claims import Instant, Label, Name, Strict, lower_case

VERSION_KEY = "guard_test"
VERSION = 1

if typing.TYPE_CHECKING:
    Reason = str
else:
    Reason = typing.Literal[*GUIDANCE, "allowed"]


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _hash(value: object) -> object:
    """YAML reads a placeholder such as 0 as a number."""
    return None if value is None else str(value).strip().lower()


_Folded = BeforeValidator(lower_case)
_Lines = Annotated[tuple[Label | str, ...], BeforeValidator(_listed)]


class Shared(Strict):
    """What a file hands down to its cases, and a case to its steps."""

    now: Instant | None = None
    agent_id: Label | None = None
    user: Label | None = None
    session: Label | None = None
    auto_repair: StrictBool | None = None
    given: dict[str, Any] = Field(default_factory=dict)


class FileSpec(Shared):
    guard_test: Any
    policy: Annotated[tuple[Name, ...], BeforeValidator(_listed), Field(min_length=1)] = (
        "policy.yaml",
    )
    anchors: Any = None
    """Room for YAML anchors. It is not read."""
    checks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """What each pinned `checks_hash` stands for."""
    cases: Annotated[list[Any], Field(strict=True)]


class StepsSpec(Shared):
    name: Label | None = None
    steps: Annotated[list[Any], Field(strict=True)]


class ClockSpec(Strict):
    now: Instant | None = None
    advance: Duration | None = None


class StepSpec(ClockSpec):
    name: Label | None = None
    answer: dict[str, Any] = Field(default_factory=dict)


class OperationSpec(StepSpec):
    error: Annotated[Name, _Folded] | None = None


class RevalidateSpec(OperationSpec):
    expect: Annotated[typing.Literal["valid", "invalid"], _Folded] | None = None
    reason: Annotated[Reason, _Folded] | None = None
    changed: _Lines | None = None
    given: dict[str, Any] | None = None


class ObservedSpec(Strict):
    decision: (
        Annotated[
            typing.Literal["allow", "step_up", "deny", "accept", "ask", "reject", "conflict"],
            _Folded,
        ]
        | None
    ) = None
    reason: Annotated[Reason, _Folded] | None = None
    findings: _Lines | None = None


def _observed(value: object) -> object:
    return {"decision": value} if isinstance(value, str) else value


class _DecidingSpec(StepSpec):
    observed: Annotated[ObservedSpec | None, BeforeValidator(_observed)] = None
    reason: Annotated[Reason, _Folded] | None = None
    findings: _Lines | None = None
    missing: _Lines | None = None
    hash: Annotated[str | None, BeforeValidator(_hash)] = None
    checks_hash: Annotated[str | None, BeforeValidator(_hash)] = None
    given: dict[str, Any] = Field(default_factory=dict)
    status: Annotated[typing.Literal["succeeded", "failed", "unknown"], _Folded] | None = None
    result: Any = None


class DecideSpec(_DecidingSpec):
    expect: Annotated[typing.Literal["allow", "step_up", "deny"], _Folded]


class VerifySpec(_DecidingSpec):
    expect: Annotated[typing.Literal["accept", "ask", "reject", "conflict"], _Folded]


class IssueSeal(SealSpec):
    seal: Label
    parent: Label | None = None
    trusted: StrictBool = True


class Operation(NamedTuple):
    subject: str
    """The field that `OPERATION: value` fills."""
    request: type[BaseModel]
    own: type[StepSpec]
    """The keys that are the runner's, and not sent."""


OPERATIONS = {
    "decide": Operation("tool", DecideRequest, DecideSpec),
    "verify_action": Operation("action", VerifyRequest, VerifySpec),
    "open_session": Operation("session", bodies.OpenSession, OperationSpec),
    "add_to_goal": Operation("session", bodies.AddToGoal, OperationSpec),
    "close_session": Operation("session", bodies.CloseSession, OperationSpec),
    "record_result": Operation("decision_id", bodies.RecordResult, OperationSpec),
    "revalidate": Operation("decision_id", bodies.Revalidate, RevalidateSpec),
    "approve": Operation("approval_id", bodies.Approve, OperationSpec),
    "list_approvals": Operation("status", bodies.ListApprovals, OperationSpec),
    "issue_seal": Operation("seal", IssueSeal, OperationSpec),
    "revoke_seal": Operation("seal", bodies.RevokeSeal, OperationSpec),
}
PINS = ("hash", "checks_hash")
DECIDING = ("decide", "verify_action")
