"""One operation from end to end: authenticate, admit, read, ask the gate, answer."""

import asyncio
from functools import partial
from typing import Any

from starlette.requests import Request

from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.gate import Guard
from guard.api.protocol import DECIDING
from guard.common.errors import GuardError, InvalidInputError, LimitError
from guard.server.auth import Authenticator, token_for
from guard.server.metrics import Metrics
from guard.server.operations import AGENT_SEES, Operation, operations
from guard.server.settings import Principal, Settings
from guard.server.wire import read_object


class Sidecar:
    def __init__(self, gate: Guard, settings: Settings) -> None:
        self.gate, self.settings = gate, settings
        self.operations, self.metrics = operations(), Metrics(gate)
        self.authenticator = Authenticator(gate, settings)

    async def answer(self, operation: Operation, request: Request) -> dict[str, Any]:
        principal = await self.authenticator.principal(request)
        operation.admit(principal)
        try:
            body = await read_object(request, self.settings)
            # From an agent, another `op` is left in, to be forbidden like any other key.
            if body.get("op") == operation.name:
                del body["op"]
            elif "op" in body and "agent" not in principal.roles:
                raise InvalidInputError(f"op: this path serves {operation.name}")
        except (InvalidInputError, LimitError) as error:
            if operation.name not in DECIDING:
                raise
            answer = await asyncio.to_thread(self._refuse, operation, error)
        else:
            run = partial(self._run_in_session, request) if principal.session else self.run
            answer = await run(operation, principal, body)
        if "agent" in principal.roles:
            return {key: answer[key] for key in AGENT_SEES if key in answer}
        return answer

    async def run(
        self, operation: Operation, principal: Principal, body: dict[str, Any]
    ) -> dict[str, Any]:
        """Ask the gate for a principal who is already known. Raises if it has no right to."""
        operation.admit(principal)
        body = operation.body_for(principal, body)
        answer = await self.gate.ahandle({**body, "op": operation.name})
        if operation.name == "open_session" and "error" not in answer:
            answer["token"] = await asyncio.to_thread(token_for, self.gate, answer["session"])
        return answer

    async def _run_in_session(
        self, request: Request, operation: Operation, principal: Principal, body: dict[str, Any]
    ) -> dict[str, Any]:
        """The gate finds a session by its id, which may be reopened while a body or route is slow.

        An ended session never returns, so a token that is good before and after was good between.
        """
        await self.authenticator.principal(request)
        answer = await self.run(operation, principal, body)
        try:
            await self.authenticator.principal(request)
        except GuardError:
            if answer["execution_allowed"]:
                undo = {"decision_id": answer["decision_id"], "status": "failed"}
                await self.gate.ahandle({"op": "record_result", **undo})
            raise
        return answer

    def _refuse(self, operation: Operation, error: GuardError) -> dict[str, Any]:
        verifies = operation.name == "verify_action"
        return Decision(core_of(self.gate).runtime.refuse(error, None, verifies=verifies)).to_dict()
