"""A call's one lifecycle: decide, ask for approval and decide again, revalidate, run, record.

`protect`, the framework adapters, the MCP proxy and the hooks all go through these steps. Each
runs the tool in its own way, and has its own way to reach a person.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from guard.api.arguments import as_data
from guard.api.core import Core
from guard.api.decision import Decision, outcome_of
from guard.api.protocol import perform
from guard.common.errors import GuardError, InvalidInputError, LimitError, RefusedError, StoreError
from guard.engine.request import DecideRequest
from guard.evidence.steps import Steps, run
from guard.runtime import operations
from guard.runtime.outcome import NO_OPTIONS, Options

Body: TypeAlias = Mapping[str, Any]
Status: TypeAlias = Literal["succeeded", "failed", "unknown"]
Approver: TypeAlias = Callable[[Decision], Steps[Body | None]]
"""Has a decision's approval answered. Gives the request to decide next, or None to stop here."""


class CallStoppedError(GuardError):
    """A protected function was not run. The message is the guidance, which a model may be shown."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.human_readable_guidance)
        self.decision, self.code = decision, decision.reason


class PermissionDeniedError(CallStoppedError):
    """The call was denied, or stepped up for something that no approval can answer."""


class NeedsApprovalError(CallStoppedError):
    """The call may run once `decision.approval_id` has been granted."""


def decide(
    core: Core, request: Body, approver: Approver | None = None, options: Options = NO_OPTIONS
) -> Steps[Decision]:
    """Decide a call, and once more if `approver` has had its approval answered."""
    at_first = replace(options, may_ask=True) if approver else options
    outcome = yield from core.runtime.decide(DecideRequest, request, at_first)
    if approver and outcome.approval_id and (again := (yield from approver(Decision(outcome)))):
        outcome = yield from core.runtime.decide(DecideRequest, again, options)
    return Decision(outcome)


def admit(core: Core, request: Body, approver: Approver | None = None) -> Steps[Decision]:
    """Decide a call, and see that the allow still stands. Raises unless it may run at once."""
    decision = yield from decide(core, request, approver)
    _require_allow(decision)
    runtime, allowed = core.runtime, outcome_of(decision)
    if runtime.may_have_changed(allowed):
        assert allowed.context is not None
        held = allowed.context.request
        today = yield from operations.decide_again(runtime, allowed.decision_id, held)
        if today is None:
            message = f"the allow {allowed.decision_id} was withdrawn before the call could run"
            raise GuardError(message)
        _require_allow(Decision(today))
    return decision


def submit_answer(core: Core, approval_id: str, answer: object) -> Steps[None]:
    """Give the gate what an `on_approval` returned: True, or the arguments of `Guard.approve`."""
    if isinstance(answer, Mapping):
        yield from perform(core.runtime, "approve", {**answer, "approval_id": approval_id})
    elif answer is True:
        # The callback may have answered already, or the approval may need a role.
        with suppress(GuardError):
            yield from submit_answer(core, approval_id, {"approver": "on_approval"})


def find_approval(core: Core, approval_id: str) -> Steps[dict[str, Any] | None]:
    """None if it has gone, as with its session, or if the store can't say."""
    with suppress(GuardError):
        found = yield from perform(core.runtime, "list_approvals", {"approval_id": approval_id})
        return dict(found["approvals"][0])
    return None


def is_answered(core: Core, approval_id: str, seconds: float) -> Steps[bool]:
    """Waits for a yes or a no, after which the call is worth deciding again."""
    with suppress(GuardError):
        body = {"approval_id": approval_id, "timeout_seconds": seconds}
        approval = yield from perform(core.runtime, "wait_approval", body)
        return approval["status"] not in ("pending", "expired")
    return False


def checked_wait(seconds: float) -> float:
    if not 0 <= seconds <= operations.LONGEST_WAIT_SECONDS:
        raise ValueError(f"`wait_seconds` is from 0 to {operations.LONGEST_WAIT_SECONDS}")
    return seconds


def record(core: Core, call: Body, status: Status, result: Any = None) -> Steps[None]:
    """Record a run of the call that is named as for `record_result`, even if not its result."""
    body = {**call, "status": status}
    try:
        yield from perform(core.runtime, "record_result", {**body, "result": result})
    except (InvalidInputError, LimitError):
        yield from perform(core.runtime, "record_result", body)


def record_or_log(core: Core, decision_id: str, status: Status, result: Any = None) -> Steps[None]:
    """The tool has run, so its caller gets its outcome even if that can't be recorded."""
    steps = partial(record, core, {"decision_id": decision_id}, status, as_data(result))
    try:
        yield from steps()
    except GuardError as error:
        logging.getLogger("guard").error("a result was not recorded: %s", error)
        # The agent sees its secrets all the same, so the gate must, before it decides again.
        if isinstance(error, StoreError) and core.policy.has_secrets:
            core.runtime.store.defer(partial(_record_late, steps))


def _record_late(steps: Callable[[], Steps[None]]) -> None:
    with suppress(RefusedError):  # The host may have recorded another meanwhile.
        run(steps())


def _require_allow(decision: Decision) -> None:
    if not decision.execution_allowed:
        needs_approval = decision.reason == "approval_required"
        raise (NeedsApprovalError if needs_approval else PermissionDeniedError)(decision)
