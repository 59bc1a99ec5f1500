"""Turns one event into the gate's operations, and a decision into the host's words."""

import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from guard import Decision, Guard, GuardError, InvalidInputError, RefusedError, Session
from guard.api import lifecycle
from guard.api.core import core_of
from guard.api.decision import outcome_of
from guard.api.lifecycle import Approver, Body, Status
from guard.common.render import safe
from guard.engine.encode.approvals import needs_of
from guard.evidence.steps import Steps, run
from guard.integrations.hooks.conversations import ensure_session, mark_seen
from guard.integrations.hooks.events import Event
from guard.integrations.hooks.hosts import Host
from guard.integrations.hooks.links import policy_claims
from guard.runtime.outcome import NO_OPTIONS, Options

_NOT_ALLOWED, _NOT_DECIDED = "unknown_decision", "unknown_call"


@dataclass(frozen=True)
class Hook:
    gate: Guard
    host: Host
    store: str
    agent_id: str | None = None
    user: str | None = None
    trust_sdk: bool = False

    def handle(self, event: Event) -> dict[str, Any] | None:
        """What to print. An allow prints nothing, which leaves the host's own prompts in force."""
        name, session = event.text("hook_event_name"), event.text("session_id")
        if name not in self.host.events:
            known = ", ".join(self.host.events)
            raise InvalidInputError(f"the event {name[:40]!r} is not one of {known}")
        if name == "SessionStart":
            if event.fields.get("source") == "fork":
                mark_seen(self.gate, session)  # It has a past, under an id that we aren't told.
            return None
        ensure_session(self.gate, session, self.agent_id, self.user)
        if name == "PreToolUse":
            return self._decide(event)
        if name == "UserPromptSubmit":
            text = event.text("prompt", may_be_empty=True)
            if text and event.is_from_a_person(trust_sdk=self.trust_sdk):
                Session(self.gate, session).add_to_goal(text)
        else:
            self._record(event)
        return None

    def _decide(self, event: Event) -> dict[str, Any] | None:
        request = self._request(event, event.text("tool_use_id"))
        decision = self._ask({**request, "dry_run": event.fields.get("review_only") is True})
        if decision.execution_allowed:
            return None
        verdict, reason = "deny", decision.human_readable_guidance
        if self._user_can_confirm(decision):
            verdict = "ask"
        elif decision.reason == "approval_required":
            reason += f" {self._how_to_approve(decision)}"
        output = {
            "hookEventName": "PreToolUse",
            "permissionDecision": verdict,
            "permissionDecisionReason": safe(f"Sealguard: {reason}"),
        }
        return {"hookSpecificOutput": output}

    def _record(self, event: Event) -> None:
        call_id, status = event.text("tool_use_id"), self._status(event)
        problem = self._settle(event, call_id, status)
        if not problem or self.host.reports_refused_calls:
            return
        # The call gets a second id, because the user may have edited it at the prompt.
        request = self._request(event, f"{call_id} as run")
        if not self._settle(event, request["call_id"], "unknown"):
            return  # The event has come twice.

        def confirm(decision: Decision) -> Steps[Body]:
            """No event reports the answer to an "ask". That the call ran is the user's yes."""
            if self._user_can_confirm(decision):
                call = outcome_of(decision).redacted.case.call
                user = (call and call.user) or f"the user of {self.host.name}"
                yield partial(self.gate.approve, str(decision.approval_id), user)
            return request

        # While the user reads a prompt, another session may empty the budget. The call runs on
        # their yes all the same. The log keeps the refusal as it was.
        was_asked = problem == _NOT_ALLOWED and self.host.can_ask
        decision = self._ask(request, confirm if was_asked else None, Options(has_run=True))
        if not decision.execution_allowed:
            status = "unknown"  # It counts against limits, but meets no prerequisite.
        if self._settle(event, request["call_id"], status):
            raise GuardError("the call ran, and could not be recorded")

    def _settle(self, event: Event, call_id: str, status: Status) -> str | None:
        """Records the result, or returns why there is no allowed call to record it for."""
        call = {"session": event.text("session_id"), "agent_id": self.agent_id, "call_id": call_id}
        result = event.fields.get("tool_response", event.fields.get("error"))
        try:
            run(lifecycle.record(core_of(self.gate), call, status, result))
        except RefusedError as error:
            if error.code in (_NOT_ALLOWED, _NOT_DECIDED):
                return error.code
            if error.code != "already_settled":
                raise
        return None

    def _status(self, event: Event) -> Status:
        """Never `failed`: a command that ends in an error may have had its effect first."""
        response = event.fields.get("tool_response")
        flags = response if isinstance(response, dict) else {}
        is_doubtful = (
            event.text("hook_event_name") == "PostToolUseFailure"
            or any(flags.get(name) for name in ("isError", "interrupted", "backgroundTaskId"))
            or fnmatchcase(event.text("tool_name"), self.host.hides_failures_of)
        )
        return "unknown" if is_doubtful else "succeeded"

    def _request(self, event: Event, call_id: str) -> dict[str, Any]:
        caller = {"agent_id": self.agent_id, "user": self.user, "session": event.text("session_id")}
        ids = {"call_id": call_id, "case_id": event.text("tool_use_id")}
        files, said = core_of(self.gate).policy.files, event.fields.get
        claims = event.claims + policy_claims(files, said("tool_input"), said("cwd"))
        return {**event.call, **caller, **ids, "claims": claims}

    def _ask(
        self, request: Body, approver: Approver | None = None, options: Options = NO_OPTIONS
    ) -> Decision:
        decision = run(lifecycle.decide(core_of(self.gate), request, approver, options))
        if decision.reason == "gate_error":
            raise GuardError("; ".join(finding.message for finding in decision.findings))
        return decision

    def _user_can_confirm(self, decision: Decision) -> bool:
        """The host runs the call on its user's yes, so nothing else may be outstanding."""
        if not (self.host.can_ask and decision.reason == "approval_required"):
            return False
        needs, call = self._needs(decision), outcome_of(decision).redacted.case.call
        return not needs["roles"] and (not needs["confirm"] or bool(call and call.user))

    def _needs(self, decision: Decision) -> dict[str, Any]:
        if decision.approval_id and (
            found := run(lifecycle.find_approval(core_of(self.gate), decision.approval_id))
        ):
            return dict(found["outstanding"])
        refused = outcome_of(decision).redacted
        return needs_of(refused.table, (about for _, about in refused.model["finding"]))

    def _how_to_approve(self, decision: Decision) -> str:
        # A PostgreSQL URL may hold a password, and the model reads this.
        is_file = self.store.lower().startswith("sqlite:")
        store = f"--store {shlex.quote(self.store) if is_file else 'URL'}"
        if decision.approval_id is None:
            return (
                f"No approval could be requested; `guard approvals list {store}` shows the queue."
            )
        roles, who = self._needs(decision)["roles"], "the user"
        if roles:
            needed = ", and ".join(" or ".join(each) for each in roles)
            who = f"someone other than the user, with the role {needed},"
        command = f"guard approvals approve {decision.approval_id} {store} --approver NAME"
        command += " --role ROLE" * bool(roles)
        return (
            f"Don't approve it yourself. Once {who} has run `{command}` in their own terminal, "
            "repeat the call with exactly the same arguments."
        )
