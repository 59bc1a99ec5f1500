"""What the agent-framework adapters share: a tool call's way through the gate."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ValidationError

from guard.api import lifecycle
from guard.api.arguments import as_data
from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.lifecycle import Body, CallStoppedError
from guard.api.protect import ApprovalCallback, ClaimList
from guard.api.protocol import perform
from guard.api.session import Session
from guard.api.signatures import model_schema, require_fit
from guard.common.errors import GuardError, RefusedError, StoreError
from guard.common.lanes import Lane
from guard.evidence.steps import Steps, Undo, awaited, plain, run, run_async
from worldstate_providers.exact import DataError, loads

ToolClaims: TypeAlias = ClaimList | Callable[[str, dict[str, Any]], ClaimList]
"""The host's claims, or a function from a tool's name and arguments to them."""
Pause: TypeAlias = Callable[[dict[str, Any]], object]
"""Stops a framework's run for an approval, by raising, or gives what the run was resumed with."""

_GATE_FAILED = "The call was not run, because it could not be checked."
_NOT_GRANTED = "The call was not run, because its approval was not granted."


class ToolCall(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]
    """As the tool will get them: converted, and with their defaults."""
    id: str | None = None

    def validated(self, schema: type[BaseModel]) -> "ToolCall":
        """With what a tool that has this schema makes of the model's arguments."""
        with failing_closed():
            try:
                return self._replace(arguments=dict(schema.model_validate(self.arguments)))
            except ValidationError as error:
                found = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
                raise NotRunError(f"The arguments are not valid. {'; '.join(found)}") from None


class NotRunError(GuardError):
    """A tool was not run. The message is all that the model is told."""


class Gatekeeper:
    """Takes a framework's calls through the lifecycle.

    A tool may run once each time `admit` returns. Otherwise that raises `NotRunError`, or
    `pauses_with`, the exception by which the framework stops a run.
    """

    def __init__(
        self,
        session: Session,
        claims: ToolClaims,
        on_approval: ApprovalCallback | None = None,
        wait_seconds: float = 0,
        pauses_with: type[Exception] = NotRunError,
    ) -> None:
        """With `wait_seconds`, a call waits for its approval, and the run is never paused."""
        self._wait_seconds = lifecycle.checked_wait(wait_seconds)
        self._core, self._session = core_of(session), session.id
        self._on_approval, self._pauses_with = on_approval, pauses_with
        self._claims = claims if callable(claims) else tuple(claims)
        self._fitting: set[str] = set()

    def _check(self, tool: str, schema: Any) -> Steps[None]:
        """Raises `PolicyError` if the policy names an argument that the tool doesn't have.

        `schema` is a Pydantic model or a JSON Schema. With anything else, nothing is known.
        """
        if tool not in self._fitting:
            yield Lane.THREAD
            is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
            schema = model_schema(schema) if is_model else schema
            # A store that fails here also fails the decision, which tells the model less.
            with suppress(StoreError):
                require_fit(self._core.runtime, self._session, tool, schema)
                self._fitting.add(tool)

    def admit(self, call: ToolCall, pause: Pause | None = None) -> Decision:
        with failing_closed(self._pauses_with):
            return run(self._admit(call, pause))

    async def aadmit(self, call: ToolCall, pause: Pause | None = None) -> Decision:
        with failing_closed(self._pauses_with):
            return await run_async(self._admit(call, pause), call)

    def _approve(self, answer: Mapping[str, Any]) -> Steps[dict[str, Any]]:
        return perform(self._core.runtime, "approve", answer)

    def _wanted_approval(self, call: ToolCall) -> Steps[dict[str, Any] | None]:
        """The approval that a call would need. It may never run, so it isn't charged for yet."""
        if self._wait_seconds:
            return None
        request = yield from self._request(call)
        tried = yield from lifecycle.decide(self._core, {**request, "dry_run": True})
        if tried.reason != "approval_required":
            return None
        asked = yield from lifecycle.decide(self._core, (yield from self._request(call)))
        return (yield from self._approval(asked.approval_id)) if asked.approval_id else None

    def _succeeded(self, decision: Decision, result: Any) -> Steps[None]:
        """Frameworks pass results as JSON text, and `returns.trusted` reads their fields."""
        if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
            limits = self._core.runtime.limits
            with suppress(DataError):
                result = loads(result, limits.request_bytes, limits.request_depth)
        yield from lifecycle.record_or_log(self._core, decision.decision_id, "succeeded", result)

    check, acheck = plain(_check), awaited(_check)
    succeeded, asucceeded = plain(_succeeded), awaited(_succeeded)
    aapprove, awanted_approval = awaited(_approve), awaited(_wanted_approval)

    def _admit(self, call: ToolCall, pause: Pause | None) -> Steps[Decision]:
        """The call is on record as `unknown` before it runs, and stays so unless it succeeds.

        Calls with one id share an allow until it has a result, and the model picks the ids. Only
        one of them can record this first result; the others ask again, and pay for themselves.
        """
        approver = partial(self._ask, call, pause)
        while True:
            try:
                request = yield from self._request(call)
                decision = yield from lifecycle.admit(self._core, request, approver)
                decision_id, run_id = decision.decision_id, secrets.token_hex(16)
                yield Undo(self._core.runtime.withdraw, decision_id, run_id)
                named = {"decision_id": decision_id, "external_execution_id": run_id}
                yield from lifecycle.record(self._core, named, "unknown")
            except RefusedError as error:
                if error.code != "already_settled":
                    raise
            else:
                return decision

    def _request(self, call: ToolCall) -> Steps[Body]:
        arguments = {name: as_data(value) for name, value in call.arguments.items()}
        if callable(self._claims):
            yield Lane.THREAD  # The host's function may block.
        claims = self._claims(call.tool, arguments) if callable(self._claims) else self._claims
        ids = {"session": self._session, "call_id": call.id or None}
        return {"tool": call.tool, "arguments": arguments, "claims": claims, **ids}

    def _ask(self, call: ToolCall, pause: Pause | None, decision: Decision) -> Steps[Body | None]:
        approval_id = str(decision.approval_id)
        if self._on_approval:
            answer = yield partial(self._on_approval, decision)
        elif self._wait_seconds:
            answer = None
        elif pause:
            # An answer counts only for the approval that it names. A framework replays old
            # answers, and the approval may have been replaced by one that the person has not seen.
            answer = yield partial(pause, (yield from self._approval(approval_id)))
            is_named = isinstance(answer, Mapping) and answer.get("approval_id") == approval_id
            answer = answer if is_named else None
        else:
            return None
        try:
            yield from lifecycle.submit_answer(self._core, approval_id, answer)
        except RefusedError as error:
            logging.getLogger("guard").warning("an approval's answer was refused: %s", error)
        # A rejected call is decided again too, so that the model gets the note.
        if not (yield from lifecycle.is_answered(self._core, approval_id, self._wait_seconds)):
            raise NotRunError(_NOT_GRANTED)
        return (yield from self._request(call))

    def _approval(self, approval_id: str) -> Steps[dict[str, Any]]:
        found = yield from perform(
            self._core.runtime, "list_approvals", {"approval_id": approval_id}
        )
        return {"approval_id": approval_id, **found["approvals"][0]}


@contextmanager
def failing_closed(passing: type[Exception] = NotRunError) -> Iterator[None]:
    """Frameworks show an exception's text to the model, so the host's and the store's stay here."""
    try:
        yield
    except (NotRunError, passing):
        raise
    except CallStoppedError as stopped:
        raise NotRunError(str(stopped)) from None
    except Exception as error:
        logging.getLogger("guard").exception("a tool call could not be checked")
        raise NotRunError(_GATE_FAILED) from error
