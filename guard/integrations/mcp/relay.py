"""The proxy, for one client: calls go through the gate, and all else goes by."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Self

from guard.api import lifecycle
from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.session import Session
from guard.common.errors import RefusedError
from guard.common.tracing import traceparent_in
from guard.evidence.steps import Steps, Undo, in_thread, run_async, undo
from guard.integrations.mcp import asking, frames
from guard.integrations.mcp.catalogue import Catalogue
from guard.integrations.mcp.endpoint import (
    LOG,
    Endpoint,
    Flight,
    NotSentError,
    Upstream,
    WithdrawnError,
)
from guard.integrations.mcp.frames import Emit, Frame, Json, ProtocolError, object_in
from guard.integrations.mcp.outcomes import Outcomes
from guard.integrations.mcp.rounds import Progress, Rounds
from guard.runtime.outcome import Options

REFUSED = 403
"""The JSON-RPC error for a refused call whose client expects a task, and so can read no result."""

_QUESTION = "gate"
_LIST_CHANGED = "notifications/tools/list_changed"
_RESUMING = ("requestState", "inputResponses")
_MOST_ROUNDS = 16
_SECONDS_TO_CANCEL = 2
_NOT_CONFIRMED = "The call was not run: the user did not confirm it."


class _AnsweredError(Exception):
    """Ends a call while its approval is being asked for."""

    def __init__(self, answer: Frame) -> None:
        self.answer = answer


class Relay(Endpoint):
    def __init__(self, session: Session, upstream: Upstream, *, elicits: bool) -> None:
        super().__init__()
        self._core = core = core_of(session)
        self._session, self._upstream, self._elicits = session, upstream, elicits
        self._outcomes, self._rounds, self._questions = Outcomes(core), Rounds(), asking.Questions()
        self._legacy_capabilities: Json = {}
        self._catalogue = Catalogue(core, session.id)
        self._is_greeted = False
        self._subscribed: set[str] = set()
        """The ids of the subscriptions that the server has promised news of its tools."""

    async def open(self, push: Emit) -> Self:
        await self._upstream.open(self._watching(push), self.ended.set)
        self._announcing = asyncio.create_task(self._announce_policy_changes(push))
        return self

    async def _answer(self, flight: Flight) -> Frame:
        request = flight.request
        if request.method == "tools/call":
            return await self._call(flight)
        answer = await self._forward(flight, request)
        match request.method:
            case "initialize" if answer.result:
                self._legacy_capabilities = object_in(request.params, "capabilities")
                self._is_greeted = True
                return self._catalogue.greeting(answer)
            case "tools/list" if isinstance(answer.result.get("tools"), list):
                return await self._catalogue.usable_part(request, answer)
            case "tasks/get":
                await self._outcomes.task_seen(answer.result)
            case "tasks/result":
                await self._outcomes.task_ended(request.params.get("taskId"), answer.result)
        return answer

    async def _take(self, frame: Frame) -> None:
        if not self._questions.take(frame):
            await self._upstream.send(frame)

    async def _close(self) -> None:
        self._announcing.cancel()
        try:
            for decision_id in self._rounds.abandoned():
                await self._outcomes.record(decision_id, "unknown")
        finally:
            await self._upstream.close()

    async def _forward(self, flight: Flight, request: Frame) -> Frame:
        exchange = self._upstream.exchange(request, self._watching(flight.emit))
        try:
            return await flight.unless_cancelled(exchange)
        except WithdrawnError:
            own = frames.notification("notifications/cancelled", {"requestId": request.id})
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._upstream.send(flight.notice or own), _SECONDS_TO_CANCEL
                )
            raise

    def _watching(self, emit: Emit) -> Emit:
        async def watch(frame: Frame) -> None:
            if frame.method == "notifications/tasks":
                await self._outcomes.task_seen(frame.params)
            elif frame.method == _LIST_CHANGED:
                self._catalogue.outdate()
            elif frame.method == "notifications/subscriptions/acknowledged":
                self._subscribed &= self._flights.keys()
                if object_in(frame.params, "notifications").get("toolsListChanged") is True:
                    self._subscribed.add(str(frame.meta.get(frames.SUBSCRIPTION_KEY)))
            await emit(frame)

        return watch

    async def _announce_policy_changes(self, push: Emit) -> None:
        async for _ in self._catalogue.policy_changes():
            if self._is_greeted:
                await push(frames.notification(_LIST_CHANGED, {}))
            for flight in [each for id, each in self._flights.items() if id in self._subscribed]:
                about = {"_meta": {frames.SUBSCRIPTION_KEY: flight.request.id}}
                await flight.emit(frames.notification(_LIST_CHANGED, about))

    async def _call(self, flight: Flight) -> Frame:
        call = self._catalogue.checked(flight.request)
        progress = self._progress(call)
        if approval_id := progress.approval_id:
            answer = object_in(object_in(call.params, "inputResponses"), _QUESTION)
            if not await run_async(self._is_confirmed(approval_id, answer)):
                return _refusal(call, _NOT_CONFIRMED)
        # Each round is decided anew. Under one `call_id`, they spend once between them.
        request = {"tool": call.params["name"], "arguments": call.params.get("arguments")}
        request |= {"session": self._session.id, "call_id": progress.call_id}
        request["traceparent"] = traceparent_in(call.meta.get("traceparent"))

        def approver(decision: Decision) -> Steps[Json | None]:
            is_confirmed = yield partial(self._ask_user, flight, call, progress, decision)
            return request if is_confirmed else None

        # A call is asked about once, and not after the server has begun on it.
        may_ask = self._elicits and not progress.approval_id and not progress.decision_id
        options = Options(cancelled=flight.cancelled)
        try:
            steps = lifecycle.decide(self._core, request, approver if may_ask else None, options)
            decision = await run_async(steps, request)
        except _AnsweredError as early:
            return early.answer
        if decision.execution_allowed:
            return await self._run(flight, call, progress, decision.decision_id)
        if progress.decision_id:
            await self._outcomes.record(progress.decision_id, "unknown")
        waits = f"; see `guard approvals show {decision.approval_id}`" * bool(decision.approval_id)
        LOG.info("%r was not run: %s%s", call.params["name"][:100], decision.reason, waits)
        return _refusal(call, decision.human_readable_guidance)

    def _progress(self, call: Frame) -> Progress:
        answers = {key: call.params[key] for key in ["inputResponses"] if key in call.params}
        if call.params.get("requestState") is None:
            return Progress(secrets.token_hex(16), answers)
        progress = self._rounds.resume(call)
        if progress.approval_id:
            return progress  # The answers are to the gate's question, and not for the server.
        return replace(progress, resumes=progress.resumes | answers)

    async def _run(
        self, flight: Flight, call: Frame, progress: Progress, decision_id: str
    ) -> Frame:
        params = {key: value for key, value in call.params.items() if key not in _RESUMING}
        if (params := params | progress.resumes) != call.params:
            call = call.changed(params=params)
        may_have_left = False
        try:
            if flight.cancelled.is_set():
                raise WithdrawnError
            may_have_left = True
            answer = await self._forward(flight, call)
        except BaseException as error:
            if progress.rounds or (may_have_left and not isinstance(error, NotSentError)):
                await self._outcomes.record(decision_id, "unknown")
            else:
                await in_thread(undo, [Undo(self._core.runtime.withdraw, decision_id)])
            raise
        if answer.result.get("resultType") != "input_required":
            # Before the client hears of it, so that its next call is decided knowing this result.
            await self._outcomes.answered(decision_id, answer)
            return answer
        if progress.rounds >= _MOST_ROUNDS:
            await self._outcomes.record(decision_id, "unknown")
            problem = f"the server asked for input more than {_MOST_ROUNDS} times"
            raise frames.InternalError(problem)
        own = {key: answer.result[key] for key in ["requestState"] if key in answer.result}
        progress = Progress(progress.call_id, own, None, decision_id, progress.rounds + 1)
        state = self._rounds.suspend(call, progress, self._patience)
        return answer.changed(result={**answer.result, "requestState": state})

    async def _ask_user(
        self, flight: Flight, call: Frame, progress: Progress, decision: Decision
    ) -> bool:
        """True once the user has confirmed the call. False if they can't be asked, or may not."""
        declared = object_in(call.meta, frames.CAPABILITIES_KEY)
        if not asking.shows_forms(declared if call.is_modern else self._legacy_capabilities):
            return False
        approval = await run_async(lifecycle.find_approval(self._core, str(decision.approval_id)))
        if not approval or (approval["roles"] and not approval["outstanding"]["confirm"]):
            return False
        question = asking.question(approval, decision.human_readable_guidance)
        if call.is_modern:
            waiting = replace(progress, approval_id=approval["id"])
            raise _AnsweredError(self._ask_back(call, waiting, question))
        answer = await self._questions.ask(flight, question, self._patience)
        if not await run_async(self._is_confirmed(approval["id"], answer)):
            raise _AnsweredError(_refusal(call, _NOT_CONFIRMED))
        return True

    def _ask_back(self, call: Frame, progress: Progress, question: Json) -> Frame:
        asked = {"method": "elicitation/create", "params": {"mode": "form", **question}}
        result = {
            "resultType": "input_required",
            "inputRequests": {_QUESTION: asked},
            "requestState": self._rounds.suspend(call, progress, self._patience),
        }
        return frames.response(call, result)

    def _is_confirmed(self, approval_id: str, answer: Json) -> Steps[bool]:
        """The user answers with no role. A yes only leads to another decision."""
        if (verdict := asking.verdict(answer)) is None:
            return False
        if approval := (yield from lifecycle.find_approval(self._core, approval_id)):
            with suppress(RefusedError):  # It has expired, or was answered in the queue.
                given = {"approver": approval["user"] or "mcp-user", "granted": verdict}
                yield from lifecycle.submit_answer(self._core, approval_id, given)
        return verdict

    @property
    def _patience(self) -> timedelta:
        return self._core.policy.spec.sessions.approval_timeout


def _refusal(call: Frame, text: str) -> Frame:
    if "task" in call.params and not call.is_modern:
        return ProtocolError(REFUSED, text).response(call.id)
    return frames.tool_error(call, text)
