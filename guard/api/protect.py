"""Wraps a function in the gate, so that each call of it goes through the lifecycle."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, TypeAlias

from guard.api.arguments import Binder
from guard.api.core import Core
from guard.api.decision import Decision
from guard.api.lifecycle import Body, Status, admit, is_answered, record_or_log, submit_answer
from guard.api.signatures import require_fit, signature_schema
from guard.evidence.steps import Steps, Undo, run, run_async, undo
from worldstate_providers import Claim

ClaimList: TypeAlias = Iterable[Claim | Mapping[str, Any]]
Claims: TypeAlias = ClaimList | Callable[[dict[str, Any]], ClaimList]
ApprovalCallback: TypeAlias = Callable[[Decision], Any]


@dataclass(frozen=True)
class Protection:
    """The settings of one `Session.protect`."""

    core: Core
    session: str
    tool: str | None
    claims: Claims
    no_effect: tuple[type[BaseException], ...]
    on_approval: ApprovalCallback | None
    wait_seconds: float

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a generator can't be protected: it would run after its result was recorded"
            )
        is_async = inspect.iscoroutinefunction(function)
        if not is_async and inspect.iscoroutinefunction(self.on_approval):
            raise TypeError("a plain function needs a plain `on_approval`")
        signature, tool = inspect.signature(function), self.tool or function.__name__
        require_fit(self.core.runtime, self.session, tool, signature_schema(signature))
        binder = Binder(signature)

        def request(args: Any, kwargs: Any) -> Body:
            arguments = binder.bind(args, kwargs)
            claims = self.claims(arguments) if callable(self.claims) else self.claims
            return {"tool": tool, "arguments": arguments, "claims": claims, "session": self.session}

        def admitted(first: Body, args: Any, kwargs: Any) -> Steps[Decision]:
            # The arguments are read anew after an approval, because they may have changed.
            asking = partial(self._ask, partial(request, args, kwargs))
            return admit(
                self.core, first, asking if self.on_approval or self.wait_seconds else None
            )

        @wraps(function)
        def protected(*args: Any, **kwargs: Any) -> Any:
            decision = None
            undos: list[Undo] = []
            try:
                decision = run(admitted(request(args, kwargs), args, kwargs), undos)
                result = function(*args, **kwargs)
            except BaseException as error:
                if decision is None:
                    undo(undos)
                else:
                    run(self._record(decision, self._status(error)))
                raise
            # An awaitable's work is still to come, and the gate won't hear how it ends.
            status: Status = "unknown" if inspect.isawaitable(result) else "succeeded"
            run(self._record(decision, status, result))
            return result

        @wraps(function)
        async def protected_async(*args: Any, **kwargs: Any) -> Any:
            first = request(args, kwargs)
            decision = await run_async(admitted(first, args, kwargs), first)
            try:
                result = await function(*args, **kwargs)
            except BaseException as error:
                await run_async(self._record(decision, self._status(error)))
                raise
            await run_async(self._record(decision, "succeeded", result), result)
            return result

        return protected_async if is_async else protected

    def _ask(self, request: Callable[[], Body], decision: Decision) -> Steps[Body | None]:
        assert decision.approval_id is not None
        if self.on_approval:
            answer = yield partial(self.on_approval, decision)
            yield from submit_answer(self.core, decision.approval_id, answer)
        if self.wait_seconds and not (
            yield from is_answered(self.core, decision.approval_id, self.wait_seconds)
        ):
            return None  # Asking again could only queue the call anew.
        again: Body = yield request
        return again

    def _record(self, decision: Decision, status: Status, result: Any = None) -> Steps[None]:
        return record_or_log(self.core, decision.decision_id, status, result)

    def _status(self, error: BaseException) -> Status:
        return "failed" if isinstance(error, self.no_effect) else "unknown"
