"""Wraps a function in the gate: bind defaults, decide, revalidate, run, record."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec
from pydantic import BaseModel

from guard.api.decision import Decision
from guard.api.signatures import require_fit, signature_schema
from guard.common.errors import GuardError, InvalidInputError, LimitError
from guard.evidence.steps import in_thread
from guard.runtime.operations import Revalidation
from worldstate_providers import Claim

if TYPE_CHECKING:
    from guard.api.gate import Guard

_ClaimList: TypeAlias = Iterable[Claim | Mapping[str, Any]]
Claims: TypeAlias = _ClaimList | Callable[[dict[str, Any]], _ClaimList]
ApprovalCallback: TypeAlias = Callable[[Decision], Any]

# No method's object is one of these: `book(cls="first")` has an argument, and the policy sees it.
_PLAIN_DATA = (str, bytes, int, float, bool, Decimal, list, tuple, set, dict, type(None))


class CallStoppedError(GuardError):
    """A protected function was not run. The message is the guidance, which a model may be shown."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.human_readable_guidance)
        self.decision, self.code = decision, decision.reason


class PermissionDeniedError(CallStoppedError):
    """The call was denied, or stepped up for something that no approval can answer."""


class NeedsApprovalError(CallStoppedError):
    """The call may run once `decision.approval_id` has been granted."""


@dataclass(frozen=True)
class Protection:
    gate: "Guard"
    session: str
    tool: str | None
    claims: Claims
    no_effect: tuple[type[BaseException], ...]
    on_approval: ApprovalCallback | None

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a generator can't be protected: it would run after its result was recorded"
            )
        is_async = inspect.iscoroutinefunction(function)
        if not is_async and inspect.iscoroutinefunction(self.on_approval):
            raise TypeError("a plain function needs a plain `on_approval`")
        signature, tool = inspect.signature(function), self.tool or function.__name__
        require_fit(self.gate, self.session, tool, signature_schema(signature))

        def request(args: Any, kwargs: Any) -> dict[str, Any]:
            arguments = _arguments(signature, args, kwargs)
            claims = self.claims(arguments) if callable(self.claims) else self.claims
            return {"tool": tool, "arguments": arguments, "claims": claims, "session": self.session}

        @functools.wraps(function)
        def protected(*args: Any, **kwargs: Any) -> Any:
            decision = self.gate.decide(**request(args, kwargs))
            if decision.approval_id and self.on_approval:
                answer = self.on_approval(decision)
                if survives_answer(self.gate, decision.approval_id, answer):
                    decision = self.gate.decide(**request(args, kwargs))
            require_valid(self.gate.revalidate(require_allow(decision)), decision)
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                record_outcome(self.gate, decision, self._status(error))
                raise
            # An awaitable's work is still to come, and the gate won't hear how it ends.
            record_outcome(
                self.gate,
                decision,
                "unknown" if inspect.isawaitable(result) else "succeeded",
                result,
            )
            return result

        @functools.wraps(function)
        async def protected_async(*args: Any, **kwargs: Any) -> Any:
            decision = await self.gate.adecide(**request(args, kwargs))
            if decision.approval_id and self.on_approval:
                answer = self.on_approval(decision)
                answer = await answer if inspect.isawaitable(answer) else answer
                if await in_thread(survives_answer, self.gate, decision.approval_id, answer):
                    decision = await self.gate.adecide(**request(args, kwargs))
            require_valid(await self.gate.arevalidate(require_allow(decision)), decision)
            try:
                result = await function(*args, **kwargs)
            except BaseException as error:
                await in_thread(record_outcome, self.gate, decision, self._status(error))
                raise
            await in_thread(record_outcome, self.gate, decision, "succeeded", result)
            return result

        return protected_async if is_async else protected

    def _status(self, error: BaseException) -> Literal["failed", "unknown"]:
        return "failed" if isinstance(error, self.no_effect) else "unknown"


def survives_answer(gate: "Guard", approval_id: str, answer: object) -> bool:
    """Give the answer. After a rejection, asking again would only queue the call anew."""
    if isinstance(answer, Mapping):
        gate.approve(approval_id, **answer)
    elif answer is True:
        # The callback may have answered already, or the approval may need a role.
        gate.handle({"op": "approve", "approval_id": approval_id, "approver": "on_approval"})
    found = gate.handle({"op": "list_approvals", "approval_id": approval_id})
    return all(each["status"] != "rejected" for each in found.get("approvals", ()))


def record_outcome(
    gate: "Guard",
    decision: Decision,
    status: Literal["succeeded", "failed", "unknown"],
    result: Any = None,
) -> None:
    """The tool has run, so its caller gets its outcome even if that can't be recorded."""
    try:
        try:
            gate.record_result(decision.decision_id, status, as_data(result))
        except (InvalidInputError, LimitError):
            gate.record_result(decision.decision_id, status)
    except GuardError as error:
        logging.getLogger("guard").error("a result was not recorded: %s", error)


def require_allow(decision: Decision) -> str:
    if decision.execution_allowed:
        return decision.decision_id
    needs_approval = decision.reason == "approval_required"
    raise (NeedsApprovalError if needs_approval else PermissionDeniedError)(decision)


def require_valid(revalidation: Revalidation, decision: Decision) -> None:
    if not revalidation.valid:
        if revalidation.decision is not None:
            require_allow(revalidation.decision)
        raise GuardError(
            f"the allow {decision.decision_id} was withdrawn before the call could run"
        )


def _arguments(signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    arguments: dict[str, Any] = {}
    for at, (name, value) in enumerate(bound.arguments.items()):
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            # A keyword may repeat the name of a positional-only parameter, and would hide it.
            if repeated := arguments.keys() & value.keys():
                raise TypeError(f"the argument {min(repeated)!r} is given twice")
            arguments |= value
        elif at or name not in ("self", "cls") or type(value) in _PLAIN_DATA:
            arguments[name] = value
    return {name: as_data(value) for name, value in arguments.items()}


def as_data(value: Any) -> Any:
    """Dataclasses, models, dates and the like as JSON data. The gate refuses what is left over."""
    try:
        return msgspec.to_builtins(value, builtin_types=(Decimal, bytes), enc_hook=_other_as_data)
    except (TypeError, ValueError, RecursionError):
        return value


def _other_as_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        from pydantic import RootModel  # Importing it builds a model.

        # Not `model_dump`, which leaves out fields that the function will still see.
        return value.root if isinstance(value, RootModel) else dict(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError
