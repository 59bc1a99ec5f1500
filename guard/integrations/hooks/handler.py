"""Turns one event into the gate's operations, and a decision into the host's words."""

import getpass
import json
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

from guard import Decision, Guard, GuardError, InvalidInputError, RefusedError, Session
from guard.api import lifecycle
from guard.api.core import core_of
from guard.api.decision import outcome_of
from guard.api.lifecycle import Approver, Body, Status
from guard.common.render import safe
from guard.constraints.shell.commands import read_commands
from guard.engine.encode.approvals import needs_of
from guard.evidence.steps import Steps, run
from guard.integrations.hooks import answers
from guard.integrations.hooks.answering import Setup
from guard.integrations.hooks.conversations import ensure_session, mark_seen
from guard.integrations.hooks.events import Event
from guard.integrations.hooks.hosts import PERMISSION_REQUEST
from guard.integrations.hooks.links import claims_of
from guard.runtime.outcome import NO_OPTIONS, Options
from guard.session.call_ids import call_with_id

_NOT_ALLOWED, _NOT_DECIDED = "unknown_decision", "unknown_call"
# In its other modes, some versions of Claude Code run an asked call without asking anybody.
_ASKING_MODES = ("default", "acceptEdits", "plan")
# The host's prompt is all that these tools do.
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode", "EnterPlanMode")


class Hook:
    """Answers one event."""

    def __init__(self, gate: Guard, setup: Setup) -> None:
        self.gate, self.setup = gate, setup
        self.host, self.agent_id, self.user = setup.host, setup.agent, setup.user
        with suppress(KeyError, OSError):  # A container's user may have no name.
            self.user = setup.user or getpass.getuser()
        self._allowed: Decision | None = None
        self._note: tuple[object, str] | None = None
        self._needs = cache(self._find_needs)

    def handle(self, event: Event) -> dict[str, Any] | None:
        """What to print. Nothing leaves the host's own prompts in force."""
        name, session = event.text("hook_event_name"), event.text("session_id")
        if name == PERMISSION_REQUEST and self.host.asks_hooks_to_permit:
            return self._permit(event)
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
            if text and event.is_from_a_person(trust_sdk=self.setup.trust_sdk):
                Session(self.gate, session).add_to_goal(text)
        else:
            self._record(event)
        return None

    def finish(self) -> None:
        """What the host needn't wait for. If it is lost, the user is only prompted again."""
        if self._note:
            answers.note(self.gate, *self._note)

    def take_back(self) -> None:
        """Releases an allow that never reached the host."""
        if self._allowed is not None and (context := outcome_of(self._allowed).context):
            core_of(self.gate).runtime.recorder.take_back(context)

    def try_out(self, event: Event) -> Decision:
        """Decides a call in a dry run."""
        ensure_session(self.gate, event.text("session_id"), self.agent_id, self.user)
        return self._ask({**self._request(event, event.text("tool_use_id")), "dry_run": True})

    def _decide(self, event: Event) -> dict[str, Any] | None:
        request = self._request(event, event.text("tool_use_id"))
        request["dry_run"] = event.fields.get("review_only") is True

        def recall(decision: Decision) -> Steps[Body | None]:
            id = str(decision.approval_id)
            if not (self._may_remember(decision) and (yes := answers.earlier_yes(self.gate, id))):
                return None
            yield partial(self.gate.approve, id, str(self.user), via=f"approval {yes}")
            return request

        decision = self._ask(request, recall)
        if decision.execution_allowed:
            self._allowed = decision
            return self._allow(event, decision)
        reason = decision.human_readable_guidance
        if self._user_can_confirm(decision):
            if self._may_remember(decision) and _is_user_asked(event):
                self._note = _question(event), str(decision.approval_id)
            return _verdict("ask", reason)
        if decision.reason == "approval_required":
            reason += f" {self._how_to_approve(decision)}"
        return _verdict("deny", reason)

    def _allow(self, event: Event, decision: Decision) -> dict[str, Any] | None:
        """Spares the user the host's own prompt, if they have said yes or have opted in."""
        if (
            decision.dry_run
            or (decision.observed and decision.observed.decision != "allow")
            or event.fields.get("permission_mode") == "plan"
            or event.text("tool_name") in _QUESTIONS
        ):
            return None
        approval = outcome_of(decision).redacted.case.approval
        if self.host.can_ask and approval and answers.is_users_own(approval, self.user):
            return _verdict("allow", "The user has approved this.")
        if self.setup.answer_allow and self.host.can_ask:
            return _verdict("allow", "The policy allows this.")
        is_redacted = outcome_of(decision).redacted.case.withheld  # Its digest would need a key.
        is_answered = self.setup.answer_allow and self.host.asks_hooks_to_permit and not is_redacted
        if is_answered and (approval or not self._runs_project_code(event)):
            self._note = _permission(event), decision.decision_id
        return None

    def _runs_project_code(self, event: Event) -> bool:
        """The agent may have written that code, and Codex's prompt may be to leave the sandbox."""
        line = event.call["arguments"].get("command")
        if event.call["tool"] not in answers.SHELL_TOOLS or not isinstance(line, str):
            return False
        commands = read_commands(line, table=core_of(self.gate).policy.programs.table)
        return any(e.effects & {"check", "script"} or e.name == "git commit" for e in commands)

    def _permit(self, event: Event) -> dict[str, Any] | None:
        """The host is about to prompt. The event has no call id, and decides nothing anew."""
        if not (self.setup.answer_allow and (id := answers.noted(self.gate, _permission(event)))):
            return None
        with core_of(self.gate).runtime.store.reading() as reader:
            call = call_with_id(reader, id)
        if not call or call.status != "started":
            return None
        output = {"hookEventName": PERMISSION_REQUEST, "decision": {"behavior": "allow"}}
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
        self._remember_yes(event)

        def confirm(decision: Decision) -> Steps[Body]:
            """No event reports the answer to an "ask". That the call ran is the user's yes."""
            if self._user_can_confirm(decision):
                call = outcome_of(decision).redacted.case.call
                user = (call and call.user) or f"the user of {self.host.name}"
                if (mode := event.fields.get("permission_mode")) not in (*_ASKING_MODES, None):
                    user = f"{self.host.name} in the mode {str(mode)[:40]}"
                with suppress(RefusedError):  # As when it takes the user to confirm.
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

    def _remember_yes(self, event: Event) -> None:
        """Only to the very question that was put: its folder is the one before the command ran."""
        response = event.fields.get("tool_response")
        was_stopped = isinstance(response, dict) and response.get("interrupted")
        if was_stopped or event.fields.get("is_interrupt") or not _is_user_asked(event):
            return
        with suppress(RefusedError):  # It may have expired, or been answered.
            if asked := answers.noted(self.gate, _question(event)):
                self.gate.approve(asked, str(self.user), scope="session")

    def _may_remember(self, decision: Decision) -> bool:
        is_open = bool(self.user and decision.approval_id)
        return is_open and answers.may_be_remembered(decision, self._needs(decision))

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
        claims = claims_of(core_of(self.gate).policy, event.fields, self.host.name)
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

    def _find_needs(self, decision: Decision) -> dict[str, Any]:
        if decision.approval_id and (
            found := run(lifecycle.find_approval(core_of(self.gate), decision.approval_id))
        ):
            return dict(found["outstanding"])
        refused = outcome_of(decision).redacted
        return needs_of(refused.table, (about for _, about in refused.model["finding"]))

    def _how_to_approve(self, decision: Decision) -> str:
        # A PostgreSQL URL may hold a password, and the model reads this.
        is_file = self.setup.store.lower().startswith("sqlite:")
        store = f"--store {shlex.quote(self.setup.store) if is_file else 'URL'}"
        if decision.approval_id is None:
            return (
                f"No approval could be requested; `guard approvals list {store}` shows the queue."
            )
        roles, who = self._needs(decision)["roles"], "the user"
        if roles:
            needed = ", and ".join(" or ".join(each) for each in roles)
            who = f"someone other than the user, with the role {needed},"
        command = f"guard approvals approve {decision.approval_id} {store} --approver NAME"
        command += " --role ROLE" * bool(roles) + " --scope session" * self._may_remember(decision)
        return (
            f"Don't approve it yourself. Once {who} has run `{command}` in their own terminal, "
            "repeat the call with exactly the same arguments."
        )


def _verdict(verdict: str, reason: str) -> dict[str, Any]:
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": verdict,
        "permissionDecisionReason": safe(f"Sealguard: {reason}"),
    }
    return {"hookSpecificOutput": output}


def _is_user_asked(event: Event) -> bool:
    return event.fields.get("permission_mode") in _ASKING_MODES


def _question(event: Event) -> object:
    """The same before and after a call, unless it was edited at the prompt."""
    return ["asked", event.text("session_id"), event.text("tool_use_id"), _as_text(event.call)]


def _permission(event: Event) -> object:
    """The same before a call and at its prompt, where Codex adds the model's reason."""
    call = event.call
    if call["tool"] in answers.SHELL_TOOLS:
        call["arguments"] = {k: it for k, it in call["arguments"].items() if k != "description"}
    where = [event.fields.get(name) for name in ("session_id", "turn_id", "agent_id", "cwd")]
    return ["allowed", _as_text([where, call])]


def _as_text(data: object) -> str:
    return json.dumps(data, sort_keys=True, default=repr)
