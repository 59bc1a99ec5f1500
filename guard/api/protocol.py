"""The wire protocol: one JSON object in, one out, the same for every front end."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel

from guard.api.core import Core
from guard.api.decision import Decision, Revalidation
from guard.common.errors import GuardError, InvalidInputError, LimitError, PolicyError, did_you_mean
from guard.common.lanes import Lane
from guard.common.limits import Limits
from guard.engine.request import DecideRequest, VerifyRequest
from guard.evidence.steps import Steps, Undo, undo
from guard.runtime import operations
from guard.runtime.outcome import Outcome
from guard.runtime.runtime import Runtime
from worldstate_providers.exact import DataError, Parsed, TooLargeError, loads

Message = Mapping[str, Any] | str | bytes

DECIDING: dict[str, type[DecideRequest | VerifyRequest]] = {
    "decide": DecideRequest,
    "verify_action": VerifyRequest,
}
_PLAIN: dict[str, tuple[type[BaseModel], Callable[[Runtime, Any], Steps[dict[str, Any]]]]] = {
    "open_session": (operations.OpenSession, operations.open_session),
    "add_to_goal": (operations.AddToGoal, operations.add_to_goal),
    "bind_user": (operations.BindUser, operations.bind_user),
    "attach_claims": (operations.AttachClaims, operations.attach_claims),
    "close_session": (operations.CloseSession, operations.close_session),
    "record_result": (operations.RecordResult, operations.record_result),
    "approve": (operations.Approve, operations.approve),
    "list_approvals": (operations.ListApprovals, operations.list_approvals),
    "wait_approval": (operations.WaitApproval, operations.wait_approval),
    "revoke_seal": (operations.RevokeSeal, operations.revoke_seal),
}
BODIES: dict[str, type[BaseModel]] = {
    **DECIDING,
    **{name: model for name, (model, _) in _PLAIN.items()},
    "revalidate": operations.Revalidate,
}
GOVERNING = (
    *("config_status", "config_history", "config_text", "config_diff"),
    *("config_reload", "config_rollback", "alias_candidates", "approve_alias"),
    *("validate_draft", "shadow_draft", "approve_draft"),
    *("start_shadow", "shadow_status", "stop_shadow", "metrics", "metrics_prometheus"),
)
_REPORTING = ("config_status", "shadow_status", "metrics", "metrics_prometheus")
_READING_MUCH = ("approve", "list_approvals", "wait_approval", "attach_claims")
OPERATIONS = (*BODIES, *GOVERNING)


def ask(runtime: Runtime, message: Message) -> Steps[Decision]:
    """Answer a request for a decision."""
    try:
        operation, body = _open(runtime, message)
    except GuardError as error:
        return (yield from refuse(runtime, error, message))
    if operation not in DECIDING:
        return (yield from _refuse_operation(runtime, operation, body))
    return Decision((yield from runtime.decide(DECIDING[operation], body)))


def handle(core: Core, message: Message) -> Steps[dict[str, Any]]:
    """Answer any request. Never raises."""
    runtime = core.runtime
    try:
        operation, body = _open(runtime, message)
    except GuardError as error:
        return (yield from refuse(runtime, error, message)).to_dict()
    if model := DECIDING.get(operation):
        return (yield from worded(runtime, (yield from runtime.decide(model, body)), body))
    return (yield from answer(core, operation, body))


def worded(runtime: Runtime, outcome: Outcome, body: object) -> Steps[dict[str, Any]]:
    """A decision as it goes over the wire."""
    if outcome.is_full:  # A proof takes another solve, and remedies take many.
        yield Lane.THREAD if outcome.verdict[0] == "allow" else Lane.HEAVY
    try:
        return Decision(outcome).to_dict()
    except Exception as error:
        if outcome.counts and not outcome.repeats:
            yield Lane.THREAD
            undo([Undo(runtime.withdraw, outcome.decision_id)])
        return (yield from refuse(runtime, error, body, verifies=outcome.verifies)).to_dict()


def answer(core: Core, operation: str, body: dict[str, Any]) -> Steps[dict[str, Any]]:
    """Answer a request that is not for a decision. Never raises."""
    runtime = core.runtime
    try:
        if operation in _PLAIN:
            return (yield from perform(runtime, operation, body))
        if operation == "revalidate":
            return (yield from revalidate(runtime, body)).to_dict()
        if operation in GOVERNING:
            yield Lane.THREAD if operation in _REPORTING else Lane.HEAVY
            return core.governed().handle(operation, body)
        return (yield from _refuse_operation(runtime, operation, body)).to_dict()
    except GuardError as error:
        return error_answer(error)
    except Exception as error:
        logging.getLogger("guard").exception("%s failed", operation)
        return error_answer(GuardError(f"the gate raised {type(error).__name__}"))


def perform(runtime: Runtime, operation: str, body: Mapping[str, Any]) -> Steps[dict[str, Any]]:
    """Do an operation that decides nothing. Raises `GuardError`."""
    model, run = _PLAIN[operation]
    if operation in _READING_MUCH:
        yield Lane.THREAD  # An approval's arguments, or a session's claims, may be large.
    return (yield from run(runtime, runtime.read(model, body)))


def refuse(
    runtime: Runtime, error: Exception, body: object, *, verifies: bool = False
) -> Steps[Decision]:
    yield Lane.THREAD
    return Decision(runtime.refuse(error, body, verifies=verifies))


def revalidate(runtime: Runtime, body: Mapping[str, Any]) -> Steps[Revalidation]:
    yield Lane.THREAD
    request = runtime.read(operations.Revalidate, body)
    today, changed = yield from operations.revalidate(runtime, request)
    if today is None:
        return Revalidation(False, changed, None)
    return Revalidation(today.verdict[0] == "allow", changed, Decision(today))


def _refuse_operation(runtime: Runtime, operation: str, body: dict[str, Any]) -> Steps[Decision]:
    hint = did_you_mean(operation, OPERATIONS) or f"the operations are {', '.join(OPERATIONS)}"
    problem = f"unknown op {operation[:40]!r} ({hint})"
    if operation in OPERATIONS:
        problem = f"{operation} gives no decision"
    return refuse(runtime, InvalidInputError(problem), body)


def error_answer(error: GuardError) -> dict[str, Any]:
    described: dict[str, Any] = {"code": error.code, "message": str(error)}
    if isinstance(error, PolicyError):
        described["problems"] = list(map(asdict, error.problems))
    return {"error": described}


def read_message(message: object, limits: Limits) -> dict[str, Any]:
    """A request's object, given as data or as JSON."""
    text = message if isinstance(message, (str, bytes)) else None
    if text is not None:
        try:
            message = loads(text, limits.request_bytes, limits.request_depth)
        except DataError as error:
            is_too_large = isinstance(error, TooLargeError)
            raise (LimitError if is_too_large else InvalidInputError)(str(error)) from None
    if not isinstance(message, (dict, Mapping)):
        raise InvalidInputError("a request is a JSON object")
    return dict(message) if text is None else Parsed(message, len(text))


def _open(runtime: Runtime, message: object) -> tuple[str, dict[str, Any]]:
    body = read_message(message, runtime.limits)
    if not isinstance(operation := body.pop("op", "decide"), str):
        raise InvalidInputError("op: expected text")
    return operation, body
