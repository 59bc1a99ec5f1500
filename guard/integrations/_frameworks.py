"""What the agent-framework adapters share: a tool call's way through the gate."""

import asyncio
import inspect
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ValidationError

from guard.api.decision import Decision
from guard.api.protect import (
    ApprovalCallback,
    CallStoppedError,
    as_data,
    record_outcome,
    require_allow,
    require_valid,
    survives_answer,
)
from guard.api.session import Session
from guard.api.signatures import model_schema, require_fit
from guard.common.errors import GuardError, RefusedError, StoreError
from guard.evidence.steps import Steps, awaited, run, run_async, threaded
from guard.runtime import operations as bodies
from worldstate_providers import Claim
from worldstate_providers.exact import DataError, loads

_ClaimList: TypeAlias = Iterable[Claim | Mapping[str, Any]]
ToolClaims: TypeAlias = _ClaimList | Callable[[str, dict[str, Any]], _ClaimList]
"""The host's claims, or a function from a tool's name and arguments to them."""

_GATE_FAILED = "The call was not run, because it could not be checked."
_NOT_GRANTED = "The call was not run, because its approval was not granted."


class ToolCall(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]
    """As the tool will get them: converted, and with their defaults."""
    id: str | None = None


class NotRunError(GuardError):
    """The message is all that the model is told. `approval` is one that would let the call run."""

    def __init__(self, message: str, approval: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.approval = approval


class Gatekeeper:
    """A tool may run once each time `admit` returns. Otherwise that raises `NotRunError`."""

    def __init__(
        self, session: Session, claims: ToolClaims, on_approval: ApprovalCallback | None = None
    ) -> None:
        self.gate, self._session, self._on_approval = session._gate, session.id, on_approval
        self._claims = claims if callable(claims) else tuple(claims)
        self._fitting: set[str] = set()

    def check(self, tool: str, schema: Any) -> None:
        """Raises `PolicyError` if the policy names an argument that the tool doesn't have.

        `schema` is a Pydantic model or a JSON Schema. With anything else, nothing is known.
        """
        if tool not in self._fitting:
            is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
            schema = model_schema(schema) if is_model else schema
            # A store that fails here also fails the decision, which tells the model less.
            with suppress(StoreError):
                require_fit(self.gate, self._session, tool, schema)
                self._fitting.add(tool)

    def admit(self, call: ToolCall) -> Decision:
        with failing_closed():
            try:
                return run(self._admit(call))
            except CallStoppedError as stopped:
                if not (approval_id := stopped.decision.approval_id):
                    raise
                if not self._on_approval:
                    raise NotRunError(str(stopped), self._approval(approval_id)) from None
                self._take_answer(approval_id, self._on_approval(stopped.decision))
            return run(self._admit(call))

    async def aadmit(self, call: ToolCall) -> Decision:
        with failing_closed():
            try:
                return await run_async(self._admit(call))
            except CallStoppedError as stopped:
                if not (approval_id := stopped.decision.approval_id):
                    raise
                if not self._on_approval:
                    approval = await asyncio.to_thread(self._approval, approval_id)
                    raise NotRunError(str(stopped), approval) from None
                answer = self._on_approval(stopped.decision)
                answer = await answer if inspect.isawaitable(answer) else answer
                await asyncio.to_thread(self._take_answer, approval_id, answer)
            return await run_async(self._admit(call))

    def resume(self, approval: Mapping[str, Any], answer: object) -> None:
        """Take what the host resumed with, and raise unless the approval is then granted.

        An answer counts only for the approval that it names. A framework replays old answers, and
        the approval may have been replaced by one that the person has not seen.
        """
        given = dict(answer) if isinstance(answer, Mapping) else {}
        is_named = given.pop("approval_id", None) == approval["approval_id"]
        with failing_closed():
            self._take_answer(approval["approval_id"], given if is_named else None)

    def _wanted_approval(self, call: ToolCall) -> Steps[dict[str, Any] | None]:
        """The approval that a call would need. It may never run, so it isn't charged for yet."""
        if (yield from self._decide(call, dry_run=True)).reason != "approval_required":
            return None
        approval_id = (yield from self._decide(call)).approval_id
        return self._approval(approval_id) if approval_id else None

    def succeeded(self, decision: Decision, result: Any) -> None:
        """Frameworks pass results as JSON text, and `returns.trusted` reads their fields."""
        if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
            limits = self.gate._limits
            with suppress(DataError):
                result = loads(result, limits.request_bytes, limits.request_depth)
        record_outcome(self.gate, decision, "succeeded", result)

    acheck, aresume, asucceeded = threaded(check), threaded(resume), threaded(succeeded)
    awanted_approval = awaited(_wanted_approval)

    def _admit(self, call: ToolCall) -> Steps[Decision]:
        """The call is on record as `unknown` before it runs, and stays so unless it succeeds.

        Calls with one id share an allow until it has a result, and the model picks the ids. Only
        one of them can record this first result; the others ask again, and pay for themselves.
        """
        while True:
            decision = yield from self._decide(call)
            try:
                require_valid((yield from self.gate._revalidate(require_allow(decision))), decision)
                run_id = secrets.token_hex(16)
                self.gate.record_result(
                    decision.decision_id, "unknown", external_execution_id=run_id
                )
            except RefusedError as error:
                if error.code != "already_settled":
                    raise
            else:
                return decision

    def _decide(self, call: ToolCall, *, dry_run: bool = False) -> Steps[Decision]:
        arguments = {name: as_data(value) for name, value in call.arguments.items()}
        return self.gate._decide(
            call.tool,
            arguments,
            session=self._session,
            claims=self._claims(call.tool, arguments) if callable(self._claims) else self._claims,
            call_id=call.id or None,
            dry_run=dry_run,
        )

    def _take_answer(self, approval_id: str, answer: object) -> None:
        try:
            survives_answer(self.gate, approval_id, answer)
        except RefusedError as error:
            logging.getLogger("guard").warning("an approval's answer was refused: %s", error)
        if self._approval(approval_id)["status"] not in ("granted", "standing"):
            raise NotRunError(_NOT_GRANTED)

    def _approval(self, approval_id: str) -> dict[str, Any]:
        body = self.gate._protocol.read(bodies.ListApprovals, {"approval_id": approval_id})
        (approval,) = self.gate._operations.list_approvals(body)["approvals"]
        return {"approval_id": approval_id, **approval}


@contextmanager
def failing_closed() -> Iterator[None]:
    """Frameworks show an exception's text to the model, so the host's and the store's stay here."""
    try:
        yield
    except NotRunError:
        raise
    except CallStoppedError as stopped:
        raise NotRunError(str(stopped)) from None
    except Exception as error:
        logging.getLogger("guard").exception("a tool call could not be checked")
        raise NotRunError(_GATE_FAILED) from error


def validated(schema: type[BaseModel], arguments: object) -> dict[str, Any]:
    """What a tool with this schema makes of the model's arguments."""
    with failing_closed():
        try:
            return dict(schema.model_validate(arguments))
        except ValidationError as error:
            found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise NotRunError(f"The arguments are not valid. {'; '.join(found)}") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"{error}; this adapter needs `pip install 'sealguard[{extra}]'`"
        raise ImportError(message, name=error.name) from error
