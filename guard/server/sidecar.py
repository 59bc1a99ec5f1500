"""One operation from end to end: authenticate, admit, read, ask the gate, answer."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from guard.api import protocol
from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import InvalidInputError, LimitError, RefusedError
from guard.common.keys import SigningKey
from guard.common.lanes import Lane, lane_for
from guard.evidence.async_steps import Run
from guard.evidence.steps import Steps
from guard.runtime.operations import WaitApproval, wait_approval
from guard.runtime.outcome import NO_OPTIONS, Options
from guard.server import seals
from guard.server.auth import Authenticator, token_for
from guard.server.connection import ending, has_gone
from guard.server.metrics import Metrics
from guard.server.operations import AGENT_SEES, AGENT_SEES_OF_APPROVAL, Operation, operations
from guard.server.quotas import Shares
from guard.server.settings import Principal, Settings
from guard.server.wire import json_response, read_content, traceparent_of
from guard.session.approvals import Approval

Body = dict[str, Any]
Reader = Callable[[], Body]
"""Gives a request's body. Raises `InvalidInputError` or `LimitError`."""


class Sidecar:
    def __init__(self, gate: Guard, settings: Settings) -> None:
        self.gate, self.settings, self._core = gate, settings, core_of(gate)
        self.operations, self.metrics = operations(), Metrics(gate)
        self.authenticator, self._shares = Authenticator(gate, settings), Shares(settings)
        self._waiting_shares = Shares(settings)
        """Apart, so that waiting takes nothing from a credential's quota for deciding."""
        self._seal_key = SigningKey.load(settings.seal_key) if settings.seal_key else None

    async def answer(self, operation: Operation, request: Request) -> Response:
        is_decide = operation.name == "decide"
        principal = await self.authenticator.principal(request, session_is_read=is_decide)
        operation.admit(principal)
        if operation.name == "wait_approval":
            return await self._wait(principal, request)
        steps = partial(self._answer, operation, principal, traceparent_of(request))
        return await self.serve(request, principal, steps, has_quota=operation.has_quota)

    async def serve(
        self,
        request: Request,
        principal: Principal,
        answer: Callable[[Reader], Steps[Body]],
        *,
        has_quota: bool = True,
    ) -> Response:
        """Answer within the credential's share, and take back an allow that can't be delivered."""
        share = self._shares.of(principal)
        if has_quota:
            await share.require_room()
        async with share:
            content = await read_content(request, self.settings)
            lane = lane_for(len(content or b""))
            run = Run(self._responding(answer, content), lane, owns_loop=True)
            response = await run.result()
            # Nothing has been written yet, so it is certain that the client never had the answer.
            if has_gone(request.scope):
                await run.abandon()
                raise RefusedError("client_gone", "the client went away before it was answered")
            return response

    def run(
        self, operation: Operation, principal: Principal, body: Body, traceparent: str | None = None
    ) -> Steps[Body]:
        """Ask the gate for a principal who may send the operation. It takes the body over."""
        operation.complete(principal, body)
        if operation.name == "issue_seal":
            return (yield from seals.issue(self._core.runtime, self._seal_key, body))
        if operation.name not in protocol.DECIDING:
            answer = yield from protocol.answer(self._core, operation.name, body)
            if operation.name == "open_session" and "error" not in answer:
                answer["token"] = yield from token_for(self.gate, answer["session"])
            return answer
        if traceparent:
            body.setdefault("traceparent", traceparent)
        runtime, uid = self._core.runtime, principal.session_uid
        options = Options(session_uid=uid) if uid else NO_OPTIONS
        outcome = yield from runtime.decide(protocol.DECIDING[operation.name], body, options)
        if uid and outcome.context is None:  # The decision may never have got to the session.
            yield from self.authenticator.confirm(uid)
        return (yield from protocol.worded(runtime, outcome, body))

    async def _wait(self, principal: Principal, request: Request) -> Response:
        """A shutdown ends the wait early, and the client gets the approval as it is."""
        await (share := self._waiting_shares.of(principal)).require_room()
        async with share:
            content = await read_content(request, self.settings)

            def run(*, may_wait: bool) -> Coroutine[Any, Any, Response]:
                steps = partial(self._waited, principal, may_wait)
                return Run(self._responding(steps, content), Lane.THREAD).result()

            waiting = asyncio.create_task(run(may_wait=True))
            ended = asyncio.create_task(ending(request.scope).wait())
            try:
                await asyncio.wait([waiting, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                ended.cancel()
                is_cut_short = waiting.cancel()
            return await run(may_wait=False) if is_cut_short else waiting.result()

    def _waited(self, principal: Principal, may_wait: bool, read: Reader) -> Steps[Body]:
        runtime, given = self._core.runtime, read()
        if given.pop("op", "wait_approval") != "wait_approval":
            raise InvalidInputError("op: this path serves wait_approval")
        body = runtime.read(WaitApproval, given if may_wait else {**given, "timeout_seconds": 0})
        if "agent" not in principal.roles:
            return (yield from wait_approval(runtime, body))
        answer = yield from wait_approval(runtime, body, partial(_is_own, principal))
        return {key: answer[key] for key in AGENT_SEES_OF_APPROVAL}

    def _responding(
        self, answer: Callable[[Reader], Steps[Body]], content: bytes | None
    ) -> Steps[Response]:
        def read() -> Body:
            limits = self.settings.limits
            if content is None:
                raise LimitError(f"the data is larger than {limits.request_bytes} bytes")
            return protocol.read_message(content or b"{}", limits)

        return json_response((yield from answer(read)))

    def _answer(
        self, operation: Operation, principal: Principal, traceparent: str | None, read: Reader
    ) -> Steps[Body]:
        is_agent = "agent" in principal.roles
        try:
            # From an agent, another `op` is left in, to be forbidden like any other key.
            if (body := read()).get("op") == operation.name:
                del body["op"]
            elif "op" in body and not is_agent:
                raise InvalidInputError(f"op: this path serves {operation.name}")
        except (InvalidInputError, LimitError) as error:
            if operation.name not in protocol.DECIDING:
                raise
            if principal.session_uid:
                yield from self.authenticator.confirm(principal.session_uid)
            verifies = operation.name == "verify_action"
            refusal = yield from protocol.refuse(self._core.runtime, error, None, verifies=verifies)
            answer = refusal.to_dict()
        else:
            answer = yield from self.run(operation, principal, body, traceparent)
        return {key: answer[key] for key in AGENT_SEES if key in answer} if is_agent else answer


def _is_own(agent: Principal, approval: Approval) -> bool:
    """An SVID's calls have no session and no user."""
    if agent.session_uid:
        return bool(approval["queue"] == agent.session_uid)
    whose = approval["agent_id"], approval["session"], approval["user"]
    return whose == (agent.agent_id, None, None)
