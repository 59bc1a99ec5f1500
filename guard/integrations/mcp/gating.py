"""One client's calls, each from its decision to its result."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from guard.api import lifecycle
from guard.api.decision import Decision, outcome_of
from guard.common.errors import RefusedError
from guard.common.render import safe
from guard.common.tracing import traceparent_in
from guard.engine.case import Fault
from guard.evidence.steps import Steps, Undo, in_thread, undo
from guard.integrations.mcp import asking, frames
from guard.integrations.mcp.caller import Caller
from guard.integrations.mcp.endpoint import LOG, Flight, NotSentError, WithdrawnError, run
from guard.integrations.mcp.frames import Frame, Json, ProtocolError, object_in
from guard.integrations.mcp.outcomes import Outcomes
from guard.integrations.mcp.readings import GET_PROMPT, READ, SAMPLE, Call
from guard.integrations.mcp.rounds import Progress, Rounds
from guard.integrations.mcp.wildcards import is_named, unnamed
from guard.policy.tools import MCP_METHODS
from guard.runtime.outcome import Options

REFUSED = 403
"""The JSON-RPC error for a refused call whose client can read no `isError`."""

_QUESTION = "gate"
_RESUMING = ("requestState", "inputResponses")
_MOST_ROUNDS = 16
_FORBIDDING = ("forbidden", "approval_rejected")
_REJECTED = "The call was not run: the user said no."
_UNCONFIRMED = "The call was not run: the user did not confirm it."
_QUEUED = (
    " It waits in the approvals queue, where a person can answer it (`guard approvals show {}`)."
    " Tell the user, and make the same call again once it is approved."
)


class _AnsweredError(Exception):
    """Ends a call while its approval is being asked for."""

    def __init__(self, answer: Frame) -> None:
        self.answer = answer


class Gating:
    def __init__(
        self, caller: Caller, forward: Callable[[Flight, Frame], Awaitable[Frame]], *, elicits: bool
    ) -> None:
        self._caller, self._core = caller, caller.core
        self._forward, self._elicits = forward, elicits
        self.outcomes, self.questions = Outcomes(caller.core), asking.Questions()
        self._rounds = Rounds()
        self.legacy_capabilities: Json = {}

    async def open(self) -> None:
        """A later session with the same name has none of this one's labels, and won't do."""
        self._session, self._view = await in_thread(self._caller.stored)

    async def call(self, flight: Flight, call: Call) -> Frame:
        frame, progress = call.frame, self._progress(flight.request)
        if approval_id := progress.approval_id:
            answer = object_in(object_in(frame.params, "inputResponses"), _QUESTION)
            if refusal := await run(self._unless_confirmed(approval_id, answer)):
                return _refusal(frame, refusal)
        request = await self._strictest(call)
        if frame.is_modern:  # Each round is decided anew. Under one `call_id`, they spend once.
            request["call_id"] = progress.call_id

        def approver(decision: Decision) -> Steps[Json | None]:
            is_confirmed = yield partial(self._ask_user, flight, progress, decision)
            return request if is_confirmed else None

        # A call is asked about once, and not after the server has begun on it.
        may_ask = self._elicits and not progress.approval_id and not progress.decision_id
        options = self._options(call, flight)
        self.outcomes.backlog.commit()
        try:
            steps = lifecycle.decide(self._core, request, approver if may_ask else None, options)
            decision = await run(steps, request)
        except _AnsweredError as early:
            return early.answer
        if decision.execution_allowed:
            return await self._run(flight, frame, progress, decision)
        if progress.decision_id:
            await self.outcomes.record(progress.decision_id, "unknown")
        return _refusal(frame, _explained(call, decision))

    async def refusal(self, call: Call) -> Frame | None:
        """The answer to a call that could not run now. Nothing is spent."""
        decision = await self._try(call, await self._strictest(call))
        is_allowed = decision.execution_allowed
        return None if is_allowed else _refusal(call.frame, _explained(call, decision))

    async def refused_sampling(self, request: Frame) -> str | None:
        """Why the server may not have the client's model answer this.

        It is a call if the policy names it, or if the model would read the user's conversation.
        """
        call = Call(request, SAMPLE, {k: it for k, it in request.params.items() if k != "_meta"})
        is_plain = request.params.get("includeContext") in (None, "none", "thisServer")
        if is_plain and not is_named(SAMPLE, self._caller.plan(SAMPLE, self._session, self._view)):
            return None
        asked = await self._strictest(call)
        decision = await run(lifecycle.decide(self._core, asked, None, self._options(call)), asked)
        if not decision.execution_allowed:
            return _explained(call, decision)
        await self.outcomes.record(decision.decision_id, "unknown")
        return None

    async def close(self) -> None:
        await self.outcomes.backlog.close()
        for decision_id in self._rounds.abandoned():
            await self.outcomes.record(decision_id, "unknown")

    async def _strictest(self, call: Call) -> Json:
        """The request for the reading of the call that fares worst."""
        request: Json = {"tool": call.tool, "arguments": call.arguments}
        request |= {"session": self._caller.session, "agent_id": self._caller.agent_id}
        request["traceparent"] = traceparent_in(call.frame.meta.get("traceparent"))
        worst, gravest = 0, call.arguments
        for arguments in (*call.also, *call.perhaps):
            decision = await self._try(call, request | {"arguments": arguments})
            gravity, is_forbidden = _gravity(decision), decision.reason in _FORBIDDING
            if gravity > worst and (arguments in call.also or is_forbidden or gravity == 1):
                worst, gravest = gravity, arguments
        if worst and worst > _gravity(await self._try(call, request)):
            request["arguments"] = gravest
        return request

    async def _try(self, call: Call, request: Json) -> Decision:
        dry = request | {"dry_run": True}
        return await run(lifecycle.decide(self._core, dry, None, self._options(call)), dry)

    def _options(self, call: Call, flight: Flight | None = None) -> Options:
        fault = Fault("invalid_input", call.flaw, halts=True) if call.flaw else None
        if not fault and call.frame.method != "tools/call":
            fault = unnamed(call.tool, self._caller.plan(call.tool, self._session, self._view))
        cancelled = flight.cancelled if flight else None
        return Options(cancelled=cancelled, session_uid=self._session.uid, fault=fault)

    def _progress(self, call: Frame) -> Progress:
        answers = {key: call.params[key] for key in ["inputResponses"] if key in call.params}
        if call.params.get("requestState") is None:
            return Progress(secrets.token_hex(16) if call.is_modern else "", answers)
        progress = self._rounds.resume(call)
        if progress.approval_id:
            return progress  # The answers are to the gate's question, and not for the server.
        return replace(progress, resumes=progress.resumes | answers)

    async def _run(self, flight: Flight, call: Frame, progress: Progress, allow: Decision) -> Frame:
        decision_id = allow.decision_id
        params = {key: value for key, value in call.params.items() if key not in _RESUMING}
        if (params := params | progress.resumes) != call.params:
            call = call.changed(params=params)
        may_have_left = False
        try:
            if flight.cancelled.is_set():
                raise WithdrawnError
            may_have_left = True
            asyncio.get_running_loop().call_soon(self.outcomes.backlog.prepare)
            answer = await self._forward(flight, call)
        except BaseException as error:
            if progress.rounds or (may_have_left and not isinstance(error, NotSentError)):
                await self.outcomes.record(decision_id, "unknown")
            else:
                await in_thread(undo, [Undo(self._core.runtime.withdraw, decision_id)])
            raise
        if answer.result.get("resultType") != "input_required":
            await self.outcomes.answered(decision_id, answer, can_wait=not self._is_read(allow))
            if answer.result.get("cacheScope") == "public":  # Another caller may not be allowed.
                return answer.changed(result={**answer.result, "cacheScope": "private"})
            return answer
        if progress.rounds >= _MOST_ROUNDS:
            await self.outcomes.record(decision_id, "unknown")
            problem = f"the server asked for input more than {_MOST_ROUNDS} times"
            raise frames.InternalError(problem)
        own = {key: answer.result[key] for key in ["requestState"] if key in answer.result}
        progress = Progress(progress.call_id, own, None, decision_id, progress.rounds + 1)
        state = self._rounds.suspend(flight.request, progress, self._patience)
        return answer.changed(result={**answer.result, "requestState": state})

    def _is_read(self, allow: Decision) -> bool:
        """Whether the next decision may rest on the result, which must then be recorded first."""
        plan, policy = outcome_of(allow).unredacted.table.plan, self._core.policy
        # Another proxy's policy may read it, and so may the next edit of this one.
        if (
            plan is None
            or self._caller.is_shared
            or self._caller.follows_policy
            or policy.spec.seal_keys
        ):
            return True
        return bool(
            plan.trusted or plan.secret or (plan.known_as or plan.tool) in policy.remembered
        )

    async def _ask_user(self, flight: Flight, progress: Progress, decision: Decision) -> bool:
        """True once the user has confirmed the call. False if they can't be asked, or may not."""
        call = flight.request
        declared = object_in(call.meta, frames.CAPABILITIES_KEY)
        if not asking.shows_forms(declared if call.is_modern else self.legacy_capabilities):
            return False
        if call.is_modern and call.method not in ("tools/call", READ, GET_PROMPT):
            return False  # No other request may end in `input_required`.
        approval = await run(lifecycle.find_approval(self._core, str(decision.approval_id)))
        if not approval or (approval["roles"] and not approval["outstanding"]["confirm"]):
            return False
        question = asking.question(approval, decision.human_readable_guidance)
        if call.is_modern:
            waiting = replace(progress, approval_id=approval["id"])
            raise _AnsweredError(self._ask_back(call, waiting, question))
        answer = await self.questions.ask(flight, question, self._patience)
        if refusal := await run(self._unless_confirmed(approval["id"], answer)):
            raise _AnsweredError(_refusal(call, refusal))
        return True

    def _ask_back(self, call: Frame, progress: Progress, question: Json) -> Frame:
        asked = {"method": "elicitation/create", "params": {"mode": "form", **question}}
        result = {
            "resultType": "input_required",
            "inputRequests": {_QUESTION: asked},
            "requestState": self._rounds.suspend(call, progress, self._patience),
        }
        return frames.response(call, result)

    def _unless_confirmed(self, approval_id: str, answer: Json) -> Steps[str | None]:
        """What to tell the model. The user has no role, and a yes only leads to a decision."""
        if (verdict := asking.verdict(answer)) is None:
            LOG.info("a call was not confirmed; see `guard approvals show %s`", approval_id)
            return _UNCONFIRMED + _QUEUED.format(approval_id)
        if approval := (yield from lifecycle.find_approval(self._core, approval_id)):
            with suppress(RefusedError):  # It has expired, or was answered in the queue.
                given = {"approver": approval["user"] or "mcp-user", "granted": verdict}
                yield from lifecycle.submit_answer(self._core, approval_id, given)
        return None if verdict else _REJECTED

    @property
    def _patience(self) -> timedelta:
        return self._core.policy.spec.sessions.approval_timeout


def _gravity(decision: Decision) -> int:
    """It is 1 both before and after an approval, so that one is asked for, and used up."""
    if decision.execution_allowed:
        return 1 if outcome_of(decision).unredacted.case.approval else 0
    return 1 if decision.reason == "approval_required" else 3 if decision.decision == "deny" else 2


def _explained(call: Call, decision: Decision) -> str:
    """Logs a refusal, and words it for the model."""
    text, note = decision.human_readable_guidance, ""
    if decision.approval_id:
        text += _QUEUED.format(decision.approval_id)
        note = f"; see `guard approvals show {decision.approval_id}`"
    elif decision.reason == "unknown_tool" and call.frame.method != "tools/call":
        text += f" The policy needs an entry with the name {call.tool[:100]}, as for a tool."
        note = "; to grant it, give the policy an entry with that name"
    LOG.info("%s was not run: %s%s", safe(repr(call.tool[:100])), decision.reason, note)
    return text


def _refusal(call: Frame, text: str) -> Frame:
    if call.method == "tools/call" and (call.is_modern or "task" not in call.params):
        return frames.tool_error(call, text)
    is_known = call.method in (*MCP_METHODS, "tools/call", "resources/subscribe")
    return ProtocolError(REFUSED if is_known else frames.METHOD_NOT_FOUND, text).response(call.id)
