"""Turns one event into the gate's operations, and a decision into the host's words."""

import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from guard import Decision, Guard, GuardError, InvalidInputError, RefusedError
from guard.common.render import safe
from guard.integrations.hooks.conversations import ensure_session, mark_seen
from guard.integrations.hooks.events import Event
from guard.integrations.hooks.hosts import Host
from guard.integrations.hooks.overruns import count_overrun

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
                _check(self.gate.handle({"op": "add_to_goal", "session": session, "text": text}))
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
        decision = self._ask(request)
        # No event reports the answer to an "ask". That the call ran is the user's yes.
        if problem == _NOT_ALLOWED and self._user_can_confirm(decision) and decision.approval_id:
            self.gate.approve(decision.approval_id, self.user or f"the user of {self.host.name}")
            decision = self._ask(request)
        if not decision.execution_allowed:
            count_overrun(self.gate, request, decision)
            status = "unknown"  # It counts against limits, but meets no prerequisite.
        if self._settle(event, request["call_id"], status):
            raise GuardError("the call ran, and could not be recorded")

    def _settle(self, event: Event, call_id: str, status: str) -> str | None:
        """Records the result, or returns why there is no allowed call to record it for."""
        body = {
            "op": "record_result",
            "session": event.text("session_id"),
            "agent_id": self.agent_id,
            "call_id": call_id,
            "status": status,
        }
        result = event.fields.get("tool_response", event.fields.get("error"))
        answer = self.gate.handle({**body, "result": result})
        if _code(answer) in ("limit_reached", "invalid_input"):
            answer = self.gate.handle(body)  # The call counts, even if its result can't be kept.
        if (code := _code(answer)) in (_NOT_ALLOWED, _NOT_DECIDED):
            return code
        if code != "already_settled":
            _check(answer)
        return None

    def _status(self, event: Event) -> str:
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
        return {**event.call, **caller, **ids, "claims": event.claims}

    def _ask(self, request: dict[str, Any]) -> Decision:
        decision = self.gate.ask(request)
        if decision.reason == "gate_error":
            raise GuardError("; ".join(finding.message for finding in decision.findings))
        return decision

    def _user_can_confirm(self, decision: Decision) -> bool:
        return self.host.can_ask and decision.reason == "approval_required" and not _roles(decision)

    def _how_to_approve(self, decision: Decision) -> str:
        # A PostgreSQL URL may hold a password, and the model reads this.
        is_file = self.store.lower().startswith("sqlite:")
        store = f"--store {shlex.quote(self.store) if is_file else 'URL'}"
        if decision.approval_id is None:
            return (
                f"No approval could be requested; `guard approvals list {store}` shows the queue."
            )
        roles, who = _roles(decision), "the user"
        if roles:
            needed = ", and ".join(" or ".join(each) for each in roles)
            who = f"someone other than the user, with the role {needed},"
        command = f"guard approvals approve {decision.approval_id} {store} --approver NAME"
        command += " --role ROLE" * bool(roles)
        return (
            f"Don't approve it yourself. Once {who} has run `{command}` in their own terminal, "
            "repeat the call with exactly the same arguments."
        )


def _roles(decision: Decision) -> list[list[str]]:
    entries = decision._evaluation.table.entries
    return sorted(map(sorted, {entry.approvers for entry in entries if entry.approvers}))


def _code(answer: dict[str, Any]) -> str | None:
    return answer["error"]["code"] if "error" in answer else None


def _check(answer: dict[str, Any]) -> None:
    if "error" in answer:
        raise RefusedError(**answer["error"])
