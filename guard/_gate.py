"""The gate. Every front end asks it, and nothing else decides."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from guard._decision import Decision
from guard._errors import GuardError, InvalidInputError, LimitError, did_you_mean
from guard._limits import Limits
from guard._programs import shipped_programs
from guard._requests import (
    DecideRequest,
    VerifyRequest,
    case_id_in,
    empty_case,
    read_body,
    read_case,
)
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate, failure
from guard.engine.redaction import redact
from guard.policy.load import STARTER_NAME, load_policy, starter_text
from guard.policy.source import read_text
from guard.solver import Solver
from worldstate_providers import Claim, WorldState
from worldstate_providers.exact import Copier, DataError, TooLargeError, dumps, loads

_LOG = logging.getLogger("guard")
_CANCELLED = Fault("cancelled", "the host cancelled the request")


class _Event(Protocol):
    def is_set(self) -> bool: ...


class Guard:
    """Decides tool calls under one policy. Safe to share between threads and tasks."""

    def __init__(
        self,
        policy: str | Mapping[str, Any] | None = None,
        *,
        name: str = "policy.yaml",
        limits: Limits | None = None,
    ) -> None:
        """`policy` is a policy's text or data, which messages call `name`. None is the starter.

        Raises `PolicyError` with every mistake in it.
        """
        self._limits = limits or Limits()
        if policy is None:
            policy, name = starter_text(), STARTER_NAME
        text = (
            policy
            if isinstance(policy, str)
            else dumps(Copier(self._limits.policy_bytes).copy(policy))
        )
        self._policy = load_policy(text, name, self._limits)
        self._solver = Solver(shipped_programs(), self._limits.memo_facts)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, limits: Limits | None = None) -> Self:
        """Load a YAML or JSON policy."""
        text = read_text(Path(path), (limits or Limits()).policy_bytes)
        return cls(text, name=os.fspath(path), limits=limits)

    def decide(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        args_text: str | None = None,
        agent_id: str | None = None,
        user: str | None = None,
        claims: Iterable[Claim | Mapping[str, Any]] = (),
        now: datetime | str | None = None,
        case_id: str | int | None = None,
        call_id: str | None = None,
        dry_run: bool = False,
        auto_repair: bool = True,
        cancelled: _Event | bool = False,
        response_mode: Literal["compact", "full"] = "compact",
    ) -> Decision:
        """Decide one call. Bad input and the gate's own failures step up; they don't raise."""
        body = {
            "tool": tool,
            "arguments": arguments,
            "claims": claims,
            "agent_id": agent_id,
            "user": user,
            "now": now,
            "case_id": case_id,
            "dry_run": dry_run,
            "auto_repair": auto_repair,
            "response_mode": response_mode,
        }
        if args_text is not None or call_id is not None:
            body |= {"args_text": args_text, "call_id": call_id}
        if hasattr(cancelled, "is_set"):
            return self._answer(DecideRequest, body, cancelled)
        return self._answer(DecideRequest, body | {"cancelled": cancelled} if cancelled else body)

    def verify_action(
        self,
        action: Mapping[str, Any],
        world_state: WorldState | Mapping[str, Any] | None = None,
        *,
        agent_id: str | None = None,
        user: str | None = None,
        now: datetime | str | None = None,
        case_id: str | int | None = None,
        auto_repair: bool = True,
        response_mode: Literal["compact", "full"] = "compact",
    ) -> Decision:
        """Like `decide`, for an action that brings conditions of its own to add to the policy's."""
        body = {
            "action": action,
            "world_state": world_state,
            "agent_id": agent_id,
            "user": user,
            "now": now,
            "case_id": case_id,
            "auto_repair": auto_repair,
            "response_mode": response_mode,
        }
        return self._answer(VerifyRequest, body)

    def ask(self, request: Mapping[str, Any] | str | bytes) -> Decision:
        """Answer a `decide` or `verify_action` request, given as data or as JSON."""
        try:
            operation, body = self._open(request)
        except GuardError as error:
            return self._refuse(error, request)
        if operation not in _DECIDING:
            hint = (
                did_you_mean(operation, _DECIDING) or f"the operations are {', '.join(_DECIDING)}"
            )
            return self._refuse(InvalidInputError(f"unknown op {operation[:40]!r} ({hint})"), body)
        return self._answer(_DECIDING[operation], body)

    def handle(self, request: Mapping[str, Any] | str | bytes) -> dict[str, Any]:
        """Answer one request of the JSON Lines protocol. Never raises."""
        decision = self.ask(request)
        try:
            return decision.to_dict()
        except Exception as error:
            failed = _failure(empty_case(self._policy, self._limits), error)
            return Decision(failed, case_id=decision.case_id).to_dict()

    async def adecide(self, *args: Any, **kwargs: Any) -> Decision:
        """`decide`, without blocking the event loop."""
        return await asyncio.to_thread(self.decide, *args, **kwargs)

    async def averify_action(self, *args: Any, **kwargs: Any) -> Decision:
        """`verify_action`, without blocking the event loop."""
        return await asyncio.to_thread(self.verify_action, *args, **kwargs)

    async def ahandle(self, request: Mapping[str, Any] | str | bytes) -> dict[str, Any]:
        """`handle`, without blocking the event loop."""
        return await asyncio.to_thread(self.handle, request)

    def _open(self, request: object) -> tuple[str, dict[str, Any]]:
        if isinstance(request, (str, bytes)):
            try:
                request = loads(request, self._limits.request_bytes, self._limits.request_depth)
            except DataError as error:
                is_too_large = isinstance(error, TooLargeError)
                raise (LimitError if is_too_large else InvalidInputError)(str(error)) from None
        if not isinstance(request, Mapping):
            raise InvalidInputError("a request is a JSON object")
        body = dict(request)
        if not isinstance(operation := body.pop("op", "decide"), str):
            raise InvalidInputError("op: expected text")
        return operation, body

    def _answer(
        self,
        model: type[DecideRequest | VerifyRequest],
        body: Mapping[str, Any],
        event: _Event | None = None,
    ) -> Decision:
        started, verifies = time.perf_counter(), model is VerifyRequest
        try:
            request = read_body(model, body, self._limits)
            case = read_case(request, self._policy, self._limits)
        except Exception as error:
            return self._refuse(error, body, verifies=verifies)
        if request.cancelled or (event is not None and event.is_set()):
            case.faults = (_CANCELLED,)
        state = request.world_state if isinstance(request, VerifyRequest) else None
        return Decision(
            self._evaluate(case),
            case_id=request.case_id,
            world_version=state.version if state else None,
            verifies=verifies,
            full=request.response_mode == "full",
            seconds=time.perf_counter() - started,
        )

    def _evaluate(self, case: Case) -> Evaluation:
        call = case.call
        secret = self._policy.slice(call.agent_id, call.tool).redact if call else None
        try:
            evaluation = evaluate(case, self._solver)
            return redact(evaluation, secret) if secret else evaluation
        except Exception as error:
            if call and secret:
                kept = {name: value for name, value in call.arguments.items() if name not in secret}
                case = replace(case, call=call._replace(arguments=kept))
            return _failure(case, error)

    def _refuse(self, error: Exception, body: object, *, verifies: bool = False) -> Decision:
        """The answer to a request that can't be read."""
        case = empty_case(self._policy, self._limits)
        if isinstance(error, (InvalidInputError, LimitError)):
            evaluation = self._evaluate(replace(case, faults=(Fault(error.code, str(error)),)))
        else:
            evaluation = _failure(case, error)
        return Decision(evaluation, case_id=case_id_in(body), verifies=verifies)


_DECIDING: dict[str, type[DecideRequest | VerifyRequest]] = {
    "decide": DecideRequest,
    "verify_action": VerifyRequest,
}


def _failure(case: Case, error: Exception) -> Evaluation:
    _LOG.error("the gate failed", exc_info=error)
    # Only the gate's own messages are known to hold nothing from the call.
    return failure(case, str(error) if isinstance(error, GuardError) else type(error).__name__)
