"""The wire protocol: one JSON object in, one out, the same for every front end."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel

from guard.api.decision import Decision
from guard.common.errors import GuardError, InvalidInputError, LimitError, PolicyError, did_you_mean
from guard.engine.request import BodyT, DecideRequest, Request, VerifyRequest, read_body
from guard.evidence.steps import Steps
from guard.runtime import operations as bodies
from guard.runtime.operations import Operations
from guard.runtime.runtime import Runtime
from worldstate_providers.exact import Copier, DataError, TooLargeError, loads

Message = Mapping[str, Any] | str | bytes

_DECIDING: dict[str, type[Request]] = {"decide": DecideRequest, "verify_action": VerifyRequest}
_PLAIN: dict[str, tuple[type[BaseModel], Callable[[Operations, Any], Any]]] = {
    "open_session": (bodies.OpenSession, Operations.open_session),
    "add_to_goal": (bodies.AddToGoal, Operations.add_to_goal),
    "close_session": (bodies.CloseSession, Operations.close_session),
    "record_result": (
        bodies.RecordResult,
        lambda *given: Operations.record_result(*given).to_dict(),
    ),
    "approve": (bodies.Approve, Operations.approve),
    "list_approvals": (bodies.ListApprovals, Operations.list_approvals),
    "revoke_seal": (bodies.RevokeSeal, Operations.revoke_seal),
}
GOVERNING = (
    *("config_status", "config_history", "config_text", "config_diff"),
    *("config_reload", "config_rollback", "alias_candidates", "approve_alias"),
    *("validate_draft", "shadow_draft", "approve_draft"),
    *("start_shadow", "shadow_status", "stop_shadow", "metrics", "metrics_prometheus"),
)
_OPERATIONS = (*_DECIDING, *_PLAIN, "revalidate", *GOVERNING)

Govern = Callable[[str, dict[str, Any]], dict[str, Any]]


class Protocol:
    def __init__(self, runtime: Runtime, operations: Operations, govern: Govern) -> None:
        self._runtime, self._operations, self._govern = runtime, operations, govern

    def read(self, model: type[BodyT], body: object) -> BodyT:
        limits = self._runtime.limits
        return read_body(model, body, Copier(limits.request_bytes, limits.request_depth - 1))

    def ask(self, message: Message) -> Steps[Decision]:
        try:
            operation, body = self._open(message)
        except GuardError as error:
            return self._runtime.refuse(error, message)
        return (yield from self._ask(operation, body))

    def handle(self, message: Message) -> Steps[dict[str, Any]]:
        try:
            operation, body = self._open(message)
        except GuardError as error:
            return self._runtime.refuse(error, message).to_dict()
        if operation in _DECIDING or operation not in _OPERATIONS:
            decision = yield from self._ask(operation, body)
            try:
                return decision.to_dict()
            except Exception as error:
                verifies = operation == "verify_action"
                return self._runtime.refuse(error, body, verifies=verifies).to_dict()
        try:
            if operation in GOVERNING:
                return self._govern(operation, body)
            if operation == "revalidate":
                request = self.read(bodies.Revalidate, body)
                return (yield from self._operations.revalidate(request)).to_dict()
            model, run = _PLAIN[operation]
            return dict(run(self._operations, self.read(model, body)))
        except PolicyError as error:
            problems = list(map(asdict, error.problems))
            return {"error": {"code": error.code, "message": str(error), "problems": problems}}
        except GuardError as error:
            return {"error": {"code": error.code, "message": str(error)}}
        except Exception as error:
            logging.getLogger("guard").exception("%s failed", operation)
            return {
                "error": {
                    "code": "gate_error",
                    "message": f"the gate raised {type(error).__name__}",
                }
            }

    def _ask(self, operation: str, body: dict[str, Any]) -> Steps[Decision]:
        if operation in _DECIDING:
            return (yield from self._runtime.answer(_DECIDING[operation], body))
        hint = (
            did_you_mean(operation, _OPERATIONS) or f"the operations are {', '.join(_OPERATIONS)}"
        )
        problem = f"unknown op {operation[:40]!r} ({hint})"
        if operation in _OPERATIONS:
            problem = f"{operation} gives no decision"
        return self._runtime.refuse(InvalidInputError(problem), body)

    def _open(self, message: object) -> tuple[str, dict[str, Any]]:
        if isinstance(message, (str, bytes)):
            limits = self._runtime.limits
            try:
                message = loads(message, limits.request_bytes, limits.request_depth)
            except DataError as error:
                is_too_large = isinstance(error, TooLargeError)
                raise (LimitError if is_too_large else InvalidInputError)(str(error)) from None
        if not isinstance(message, Mapping):
            raise InvalidInputError("a request is a JSON object")
        body = dict(message)
        if not isinstance(operation := body.pop("op", "decide"), str):
            raise InvalidInputError("op: expected text")
        return operation, body
