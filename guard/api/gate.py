"""The gate. Every front end asks it, and nothing else decides."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, Unpack

from guard.api.decision import Decision
from guard.api.protocol import Message, Protocol
from guard.api.session import Session
from guard.common.limits import Limits
from guard.engine.request import DecideRequest, VerifyRequest
from guard.evidence.steps import Steps, awaited, plain, threaded
from guard.policy.load import STARTER_NAME, load_policy, starter_text
from guard.policy.model import Policy
from guard.policy.source import Source, read_text, text_of
from guard.runtime import operations as bodies
from guard.runtime.operations import Operations, Revalidation
from guard.runtime.runtime import NO_POLICY, Event, Runtime
from guard.session.results import Receipt
from worldstate_providers import Claim, Provider, WorldState

if TYPE_CHECKING:
    from guard.governance import Governance
    from guard.solver import Solver


class _Snapshot(NamedTuple):
    """All that depends on the policy. A request takes one at its start, and sees no other."""

    runtime: Runtime
    operations: Operations
    protocol: Protocol


class _Options(TypedDict, total=False):
    store: str | None
    providers: Iterable[Provider]
    limits: Limits | None
    clock: Callable[[], datetime] | None


class Guard:
    """Decides tool calls, each under one policy. Safe to share between threads and tasks.

    Each method has a twin for async code, whose name starts with `a`.
    """

    def __init__(
        self,
        policy: str | Mapping[str, Any] | None = None,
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
        text = policy if isinstance(policy, str) else text_of(policy, name, limits.policy_bytes)
        provided = {predicate for each in providers for predicate in each.predicates or ()}
        is_supplied = _names_provider(text, name, limits)
        first = load_policy(NO_POLICY if is_supplied else text, name, limits, provided=provided)
        self._start(Runtime(first, limits, store, providers, clock))
        if is_supplied:
            self._governance().live.follow_provider(text)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, watch: bool = False, **options: Unpack[_Options]
    ) -> Self:
        """Load a YAML or JSON policy. With `watch`, each good edit of it is put in force."""
        text = read_text(Path(path), (options.get("limits") or Limits()).policy_bytes)
        gate = cls(text, name=os.fspath(path), **options)
        gate._file = Path(path).absolute()
        if watch:
            gate._governance().live.watch_file()
        return gate

    def _start(self, runtime: Runtime) -> None:
        self._limits, self._starting = runtime.limits, threading.Lock()
        self._file: Path | None = None
        self._governed: Governance | None = None
        self._put_in_force(runtime)

    def _put_in_force(self, runtime: Runtime) -> None:
        operations = Operations(runtime)
        self._snapshot = _Snapshot(runtime, operations, Protocol(runtime, operations, self._govern))

    def _governance(self) -> "Governance":
        from guard.governance import Governance

        with self._starting:
            self._governed = self._governed or Governance(self)
            return self._governed

    def _govern(self, operation: str, body: dict[str, Any]) -> dict[str, Any]:
        return self._governance().handle(operation, body)

    @property
    def _runtime(self) -> Runtime:
        return self._snapshot.runtime

    @property
    def _operations(self) -> Operations:
        return self._snapshot.operations

    @property
    def _protocol(self) -> Protocol:
        return self._snapshot.protocol

    @property
    def _policy(self) -> Policy:
        return self._snapshot.runtime.policy

    @property
    def _solver(self) -> "Solver":
        return self._snapshot.runtime.solver

    def close(self) -> None:
        """Stop watching, and let go of the store and of the connections to evidence routes."""
        if self._governed:
            self._governed.close()
        self._runtime.close()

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
        now: datetime | str | None = None,
        case_id: str | int | None = None,
        call_id: str | None = None,
        dry_run: bool = False,
        auto_repair: bool = True,
        cancelled: Event | bool = False,
        response_mode: Literal["compact", "full"] = "compact",
    ) -> Steps[Decision]:
        """Decide one call. Bad input and the gate's own failures step up; they don't raise."""
        event = cancelled if hasattr(cancelled, "is_set") else None
        body = {
            "tool": tool,
            "arguments": arguments,
            "args_text": args_text,
            "agent_id": agent_id,
            "user": user,
            "session": session,
            "claims": claims,
            "now": now,
            "case_id": case_id,
            "call_id": call_id,
            "dry_run": dry_run,
            "auto_repair": auto_repair,
            "cancelled": event is None and bool(cancelled),
            "response_mode": response_mode,
        }
        return self._snapshot.runtime.answer(DecideRequest, body, event)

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
        return self._runtime.answer(VerifyRequest, body)

    def _ask(self, request: Message) -> Steps[Decision]:
        """Answer a `decide` or `verify_action` request, given as data or as JSON."""
        return self._protocol.ask(request)

    def _handle(self, request: Message) -> Steps[dict[str, Any]]:
        """Answer any request of the JSON Lines protocol, given as data or as JSON. Never raises."""
        return self._protocol.handle(request)

    def _revalidate(
        self,
        decision_id: str,
        *,
        claims: Iterable[Claim | Mapping[str, Any]] | None = None,
        now: datetime | str | None = None,
    ) -> Steps[Revalidation]:
        """Decide an allowed call again, just before it runs. If it no longer passes, release it."""
        body = {"decision_id": decision_id, "claims": claims, "now": now}
        return self._operations.revalidate(self._protocol.read(bodies.Revalidate, body))

    decide, adecide = plain(_decide), awaited(_decide)
    verify_action, averify_action = plain(_verify_action), awaited(_verify_action)
    ask, aask = plain(_ask), awaited(_ask)
    handle, ahandle = plain(_handle), awaited(_handle)
    revalidate, arevalidate = plain(_revalidate), awaited(_revalidate)

    def record_result(
        self,
        decision_id: str,
        status: Literal["succeeded", "failed", "unknown"],
        result: Any = None,
        *,
        external_execution_id: str | None = None,
    ) -> Receipt:
        """Say what came of an allowed call. `failed` means no effect, and releases its spend."""
        body = {
            "decision_id": decision_id,
            "status": status,
            "result": result,
            "external_execution_id": external_execution_id,
        }
        return self._operations.record_result(self._protocol.read(bodies.RecordResult, body))

    def session(
        self,
        *,
        agent_id: str | None = None,
        user: str | None = None,
        goal: str | None = None,
        seal: str | None = None,
        session: str | None = None,
    ) -> Session:
        """Open a session with the user's goal, or a seal, before the agent reads anything else."""
        body = {"session": session, "agent_id": agent_id, "user": user, "goal": goal, "seal": seal}
        opened = self._operations.open_session(self._protocol.read(bodies.OpenSession, body))
        return Session(self, opened["session"])

    def approve(
        self,
        approval_id: str,
        approver: str,
        roles: Iterable[str] = (),
        *,
        granted: bool = True,
        scope: Literal["once", "session"] = "once",
    ) -> dict[str, Any]:
        """Answer an approval for a person whom the host has authenticated. Then ask again."""
        body = {
            "approval_id": approval_id,
            "approver": approver,
            "roles": roles,
            "granted": granted,
            "scope": scope,
        }
        return self._operations.approve(self._protocol.read(bodies.Approve, body))

    def approvals(self, status: str | None = "pending") -> list[dict[str, Any]]:
        """The approvals with this status, or all of them, oldest first."""
        body = self._protocol.read(bodies.ListApprovals, {"status": status})
        return list(self._operations.list_approvals(body)["approvals"])

    def revoke_seal(self, seal: str) -> None:
        """Revoke a seal, given whole or by its id, and with it all its descendants."""
        self._operations.revoke_seal(self._protocol.read(bodies.RevokeSeal, {"seal": seal}))

    arecord_result, asession = threaded(record_result), threaded(session)
    aapprove, aapprovals = threaded(approve), threaded(approvals)
    arevoke_seal = threaded(revoke_seal)


def _names_provider(text: str, name: str, limits: Limits) -> bool:
    if "policy_provider" not in text:
        return False
    data = Source(text, name, limits.policy_bytes).data
    return isinstance(data, dict) and data.get("policy_provider") is not None
