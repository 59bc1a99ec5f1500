"""The gate. Every front end asks it, and nothing else decides."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from guard.api import protocol
from guard.api.core import Core, core_of
from guard.api.decision import Decision, Revalidation
from guard.api.protocol import Message, perform
from guard.api.session import Session
from guard.common.limits import Limits
from guard.engine.request import DecideRequest, VerifyRequest
from guard.evidence.steps import Steps, awaited, plain
from guard.policy.files import Files, provider_source, read_files
from guard.policy.load import STARTER_NAME, load_policy, starter_text
from guard.policy.source import text_of
from guard.runtime.outcome import NO_OPTIONS, Event, Options
from guard.runtime.runtime import NO_POLICY, Runtime
from guard.session.results import Receipt
from worldstate_providers import Claim, Provider, WorldState

_Path = str | os.PathLike[str]


class _Options(TypedDict, total=False):
    store: str | None
    providers: Iterable[Provider]
    limits: Limits | None
    clock: Callable[[], datetime] | None


class Guard:
    """Decides tool calls, each under one policy. Safe to share between threads and tasks.

    Each method has a twin for async code, whose name starts with `a`.
    """

    _is_quiet = False

    def __init__(
        self,
        policy: str | Mapping[str, Any] | Files | None = None,
        *,
        name: str = "policy.yaml",
        store: str | None = None,
        providers: Iterable[Provider] = (),
        limits: Limits | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        """`policy` is a policy's text or data, which messages call `name`. None is the starter.

        `store` is `sqlite:///FILE`, `postgresql://...` or `memory`, which has no audit log. It may
        be left out, and is then `memory`, if no budget or history outlives a session.
        Raises `PolicyError` with every mistake, or `StoreError`.
        """
        limits, providers = limits or Limits(), list(providers)
        if policy is None:
            policy, name = starter_text(), STARTER_NAME
        if isinstance(policy, Files):
            files = policy
        else:
            text = policy if isinstance(policy, str) else text_of(policy, name, limits.policy_bytes)
            files = Files.of_text(text, name)
        provided = {predicate for each in providers for predicate in each.predicates or ()}
        is_supplied = provider_source(files, limits.policy_bytes) is not None
        first = load_policy(NO_POLICY if is_supplied else files, name, limits, provided=provided)
        self._core = Core(Runtime(first, limits, store, providers, clock, is_quiet=self._is_quiet))
        if isinstance(policy, Files):
            self._core.paths = tuple(Path(files.path(each)).absolute() for each in files.roots)
        if is_supplied:
            self._core.governed().follow_provider(files)

    @classmethod
    def from_file(
        cls,
        path: _Path | Iterable[_Path],
        *more: _Path,
        watch: bool = False,
        **options: Unpack[_Options],
    ) -> Self:
        """Load a policy from YAML or JSON files. With `watch`, each good edit is put in force."""
        paths = [path] if isinstance(path, (str, os.PathLike)) else path
        files = read_files([*paths, *more], options.get("limits") or Limits())
        gate = cls(files, name=files.path(files.root), **options)
        if watch:
            core_of(gate).governed().watch_file()
        return gate

    def close(self) -> None:
        """Stop watching, and let go of the store and of the connections to evidence routes."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _decide(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        args_text: str | None = None,
        agent_id: str | None = None,
        user: str | None = None,
        session: str | None = None,
        claims: Iterable[Claim | Mapping[str, Any]] = (),
        signed_claims: Iterable[str] | None = None,
        now: datetime | str | None = None,
        case_id: str | int | None = None,
        call_id: str | None = None,
        dry_run: bool = False,
        auto_repair: bool = True,
        cancelled: Event | bool = False,
        response_mode: Literal["compact", "full"] = "compact",
    ) -> Steps[Decision]:
        """Decide one call. Bad input and the gate's own failures step up; they don't raise."""
        options = Options(cancelled) if hasattr(cancelled, "is_set") else NO_OPTIONS
        body = {
            "tool": tool,
            "arguments": arguments,
            "args_text": args_text,
            "agent_id": agent_id,
            "user": user,
            "session": session,
            "claims": claims,
            "signed_claims": signed_claims,
            "now": now,
            "case_id": case_id,
            "call_id": call_id,
            "dry_run": dry_run,
            "auto_repair": auto_repair,
            "cancelled": options is NO_OPTIONS and bool(cancelled),
            "response_mode": response_mode,
        }
        return Decision((yield from self._core.runtime.decide(DecideRequest, body, options)))

    def _verify_action(
        self,
        action: Mapping[str, Any],
        world_state: WorldState | Mapping[str, Any] | None = None,
        *,
        agent_id: str | None = None,
        user: str | None = None,
        session: str | None = None,
        now: datetime | str | None = None,
        case_id: str | int | None = None,
        dry_run: bool = False,
        auto_repair: bool = True,
        response_mode: Literal["compact", "full"] = "compact",
    ) -> Steps[Decision]:
        """Like `decide`, for an action that brings conditions of its own to add to the policy's."""
        body = {
            "action": action,
            "world_state": world_state,
            "agent_id": agent_id,
            "user": user,
            "session": session,
            "now": now,
            "case_id": case_id,
            "dry_run": dry_run,
            "auto_repair": auto_repair,
            "response_mode": response_mode,
        }
        return Decision((yield from self._core.runtime.decide(VerifyRequest, body)))

    def _ask(self, request: Message) -> Steps[Decision]:
        """Answer a `decide` or `verify_action` request, given as data or as JSON."""
        return protocol.ask(self._core.runtime, request)

    def _handle(self, request: Message) -> Steps[dict[str, Any]]:
        """Answer any request of the JSON Lines protocol, given as data or as JSON. Never raises."""
        return protocol.handle(self._core, request)

    def _revalidate(
        self,
        decision_id: str,
        *,
        claims: Iterable[Claim | Mapping[str, Any]] | None = None,
        signed_claims: Iterable[str] | None = None,
        now: datetime | str | None = None,
    ) -> Steps[Revalidation]:
        """Decide an allowed call again, just before it runs. If it no longer passes, release it."""
        body = {
            "decision_id": decision_id,
            "claims": claims,
            "signed_claims": signed_claims,
            "now": now,
        }
        return protocol.revalidate(self._core.runtime, body)

    def _record_result(
        self,
        decision_id: str,
        status: Literal["succeeded", "failed", "unknown"],
        result: Any = None,
        *,
        external_execution_id: str | None = None,
    ) -> Steps[Receipt]:
        """Say what came of an allowed call. `failed` means no effect, and releases its spend."""
        body = {
            "decision_id": decision_id,
            "status": status,
            **({} if result is None else {"result": result}),
            "external_execution_id": external_execution_id,
        }
        return Receipt(**(yield from perform(self._core.runtime, "record_result", body)))

    def _session(
        self,
        *,
        agent_id: str | None = None,
        user: str | None = None,
        goal: str | None = None,
        seal: str | None = None,
        session: str | None = None,
    ) -> Steps[Session]:
        """Open a session with the user's goal, or a seal, before the agent reads anything else."""
        body = {"session": session, "agent_id": agent_id, "user": user, "goal": goal, "seal": seal}
        opened = yield from perform(self._core.runtime, "open_session", body)
        return Session(self, opened["session"])

    def _approve(
        self,
        approval_id: str,
        approver: str,
        roles: Iterable[str] = (),
        *,
        granted: bool = True,
        scope: Literal["once", "session"] = "once",
        note: str | None = None,
        overrule: bool = False,
        via: str | None = None,
    ) -> Steps[dict[str, Any]]:
        """Answer an approval for a person whom the host has authenticated. Then ask again.

        A rejection's `note` is for the agent, and `overrule` lifts a rejection. `via` names
        what has brought the answer, such as a chat bot.
        """
        body = {
            "approval_id": approval_id,
            "approver": approver,
            "roles": roles,
            "granted": granted,
            "scope": scope,
            "note": note,
            "overrule": overrule,
            "via": via,
        }
        return perform(self._core.runtime, "approve", body)

    def _wait_approval(
        self, approval_id: str, timeout_seconds: float = 30
    ) -> Steps[dict[str, Any]]:
        """The approval, as soon as it is no longer pending, or else when the time is up."""
        body = {"approval_id": approval_id, "timeout_seconds": timeout_seconds}
        return perform(self._core.runtime, "wait_approval", body)

    def _approvals(self, status: str | None = "pending") -> Steps[list[dict[str, Any]]]:
        """The approvals with this status, or all of them, oldest first."""
        listed = yield from perform(self._core.runtime, "list_approvals", {"status": status})
        return list(listed["approvals"])

    def _revoke_seal(self, seal: str) -> Steps[None]:
        """Revoke a seal, given whole or by its id, and with it all its descendants."""
        yield from perform(self._core.runtime, "revoke_seal", {"seal": seal})

    decide, adecide = plain(_decide), awaited(_decide)
    verify_action, averify_action = plain(_verify_action), awaited(_verify_action)
    ask, aask = plain(_ask), awaited(_ask)
    handle, ahandle = plain(_handle), awaited(_handle)
    revalidate, arevalidate = plain(_revalidate), awaited(_revalidate)
    record_result, arecord_result = plain(_record_result), awaited(_record_result)
    session, asession = plain(_session), awaited(_session)
    approve, aapprove = plain(_approve), awaited(_approve)
    wait_approval, await_approval = plain(_wait_approval), awaited(_wait_approval)
    approvals, aapprovals = plain(_approvals), awaited(_approvals)
    revoke_seal, arevoke_seal = plain(_revoke_seal), awaited(_revoke_seal)


class QuietGuard(Guard):
    """A gate that enforces nothing. It makes no span, and needs no secret for webhooks."""

    _is_quiet = True


class RuntimeGuard(Guard):
    """A gate on a runtime that a tool has put together, from a policy that is already loaded."""

    def __init__(self, runtime: Runtime) -> None:
        self._core = Core(runtime)
