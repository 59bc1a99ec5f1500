"""The operations around a decision: sessions, results, revalidation, approvals and revocation."""

import re
import time
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, Field, StrictBool

from guard.api.decision import Decision
from guard.common.errors import InvalidInputError, RefusedError
from guard.engine.reads import changed_since
from guard.engine.record import call_data
from guard.engine.redaction import Secrets, split_call
from guard.engine.request import DEFAULT_AGENT, Request, VerifyRequest
from guard.evidence.steps import Steps
from guard.policy.spec import Texts
from guard.redaction.withheld import whole
from guard.runtime.runtime import RequestContext, Runtime
from guard.session.approvals import Approvals, public
from guard.session.call_ids import allowed_under
from guard.session.results import Receipt, allowed_call, release, settle
from guard.session.seals import read_seal
from guard.session.sessions import Sessions
from guard.store import Transaction
from guard.store.rows import StoredCall, StoredRequest
from worldstate_providers import Claim
from worldstate_providers.claims import Exact, Instant, Label, Name, Strict, lower_case
from worldstate_providers.exact import Copier

_Text = Annotated[
    str, Field(strict=True), BeforeValidator(lambda text, info: info.context.copy(text))
]


class _Body(Strict):
    case_id: Label | None = None
    """The host's own label, which changes nothing."""
    now: Instant | None = None
    """The time to revalidate at. The other operations go by the gate's clock."""


class OpenSession(_Body):
    session: Label | None = None
    agent_id: Label | None = None
    user: Label | None = None
    goal: _Text | None = None
    seal: _Text | None = None


class CloseSession(_Body):
    session: Label


class AddToGoal(CloseSession):
    text: _Text


class RecordResult(_Body):
    decision_id: Name | None = None
    call_id: Label | None = None
    """In place of `decision_id`, with the `session` and `agent_id` of its request."""
    session: Label | None = None
    agent_id: Label | None = None
    status: Annotated[typing.Literal["succeeded", "failed", "unknown"], BeforeValidator(lower_case)]
    result: Exact = None
    external_execution_id: Label | None = None


class Revalidate(_Body):
    decision_id: Name
    claims: tuple[Claim, ...] | None = None
    """Take the place of the claims that the request brought."""


class Approve(_Body):
    approval_id: Name
    approver: Label
    roles: Texts = ()
    granted: StrictBool = True
    scope: typing.Literal["once", "session"] = "once"


class ListApprovals(_Body):
    approval_id: Name | None = None
    status: (
        typing.Literal["pending", "granted", "rejected", "expired", "used", "standing"] | None
    ) = None


class RevokeSeal(_Body):
    seal: _Text
    """The seal, or its id."""


@dataclass(frozen=True)
class Revalidation:
    """Whether an allowed call is still allowed. If not, its reservation has been released."""

    valid: bool
    changed: list[str]
    """The claims that the allow read, derived ones included, that now say something else."""
    decision: Decision | None
    """Today's decision, unless the call had been released or its session had ended."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a Revalidation is neither true nor false; test `revalidation.valid`")

    def to_dict(self) -> dict[str, Any]:
        today = None if self.decision is None else self.decision.reason
        return {"valid": self.valid, "changed": self.changed, "reason": today}


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._store, self._audit_log = runtime, runtime.store, runtime.audit_log

    def open_session(self, body: OpenSession) -> dict[str, Any]:
        if body.goal is not None and body.seal is not None:
            raise InvalidInputError("give a goal or a seal, not both")
        with self._store.transaction() as transaction:
            sessions = Sessions(transaction, self._runtime.policy, self._runtime.clock())
            opened = sessions.open(
                body.session, body.agent_id, body.user, body.goal or "", body.seal
            )
            # The goal is logged by the decisions that read it, which know what to redact.
            self._audit_log.add_event(
                transaction,
                "session_opened",
                session=opened.id,
                agent_id=opened.agent_id,
                user=opened.user,
                seals=[seal.id for seal in opened.seals()],
            )
        return {"session": opened.id}

    def add_to_goal(self, body: AddToGoal) -> dict[str, Any]:
        with self._store.transaction() as transaction:
            sessions = Sessions(transaction, self._runtime.policy, self._runtime.clock())
            sessions.add_to_goal(body.session, body.text, self._runtime.limits.request_bytes)
            self._audit_log.add_event(transaction, "goal_extended", session=body.session)
        return {"session": body.session}

    def close_session(self, body: CloseSession) -> dict[str, Any]:
        with self._store.transaction() as transaction:
            Sessions(transaction, self._runtime.policy, self._runtime.clock()).close(body.session)
            self._audit_log.add_event(transaction, "session_closed", session=body.session)
        return {"session": body.session}

    def revoke_seal(self, body: RevokeSeal) -> dict[str, Any]:
        is_id = re.fullmatch("[0-9a-f]{32}", given := body.seal.strip().lower())
        seal_id = given if is_id else read_seal(body.seal).id
        with self._store.transaction() as transaction:
            Sessions(transaction, self._runtime.policy, self._runtime.clock()).revoke(seal_id)
            self._audit_log.add_event(transaction, "seal_revoked", seal=seal_id)
        return {"seal": seal_id, "revoked": True}

    def record_result(self, body: RecordResult) -> Receipt:
        if (body.decision_id is None) == (body.call_id is None):
            raise InvalidInputError("give a decision_id or a call_id, and not both")
        with self._store.transaction() as transaction:
            decision_id = body.decision_id or self._allowed_as(transaction, body)
            recent = self._runtime.recent.get(decision_id)
            secrets = Secrets(split_call(recent).secrets) if recent else None
            call = self._runtime.stored_call(transaction, decision_id)
            reported = body.status, body.result, body.external_execution_id
            now, policy = self._runtime.clock(), self._runtime.policy
            receipt, is_new = settle(transaction, call, *reported, now, secrets, policy)
            if is_new:
                self._audit_log.add_event(transaction, "receipt", **receipt.to_dict())
        return receipt

    def _allowed_as(self, transaction: Transaction, body: RecordResult) -> str:
        """The id of the latest allow under a `call_id`."""
        agent_id, uid = body.agent_id, None
        if body.session:
            sessions = Sessions(transaction, self._runtime.policy, self._runtime.clock())
            session = sessions.use(body.session)
            agent_id, uid = session.caller(agent_id, None)[0], session.uid
        return allowed_under(transaction, agent_id or DEFAULT_AGENT, uid, body.call_id)

    def approve(self, body: Approve) -> dict[str, Any]:
        with self._store.transaction() as transaction:
            approvals = Approvals(transaction, self._runtime.clock())
            answer = body.approver, body.roles, body.granted, body.scope
            approval = approvals.answer(body.approval_id, *answer)
            fields = body.model_dump(exclude={"case_id", "now"})
            outcome = {"status": approval["status"], "decision_id": approval["decision_id"]}
            self._audit_log.add_event(transaction, "approval", **fields, **outcome)
        return {"approval_id": approval["id"], **public(approval)}

    def list_approvals(self, body: ListApprovals) -> dict[str, Any]:
        with self._store.transaction() as transaction:
            approvals = Approvals(transaction, self._runtime.clock())
            one = body.approval_id
            found = [approvals.get(one)] if one else approvals.listed(body.status)
        return {"approvals": list(map(public, found))}

    def revalidate(self, body: Revalidate) -> Steps[Revalidation]:
        with self._store.transaction() as transaction:
            call = self._runtime.stored_call(transaction, body.decision_id)
            stored = transaction.request(call.seq)
        if call.status == "released":
            return Revalidation(False, [], None)
        try:
            decision = yield from self._runtime.decide(self._asking_again(call, stored, body))
        except RefusedError as error:
            if error.code != "unknown_session":
                raise
            with self._store.transaction() as transaction:
                if (call := allowed_call(transaction, call.id)).status == "started":
                    release(transaction, call, "released")
                    self._audit_log.add_event(transaction, "released", decision_id=call.id)
            return Revalidation(False, [], None)
        changed = changed_since(stored["read"], decision._evaluation)
        return Revalidation(decision.execution_allowed, changed, decision)

    def _asking_again(
        self, call: StoredCall, stored: StoredRequest, body: Revalidate
    ) -> RequestContext:
        recent, unseen = self._runtime.recent.get(call.id), None
        claims: Sequence[object]
        rules: Sequence[object]
        arguments, claims = call.body["args"], stored["claims"]
        conditions, rules = stored["conditions"], stored["rules"]
        if recent and recent.call:
            arguments, claims = recent.call.arguments, recent.world.own_claims()
            conditions, rules = call_data(recent.call)["conditions"], recent.own_rules
        elif stored.get("is_masked"):
            raise InvalidInputError("only the process that decided the call knows its conditions")
        elif not stored["is_whole"] and body.claims is None:
            raise InvalidInputError(
                "a claim held a redacted value and was not stored; send `claims`"
            )
        else:
            unseen = call.body.get("withheld") or whole(call.body["hidden"])
        data = {
            "action": {"tool": call.body["tool"], "arguments": arguments, **conditions},
            "world_state": {
                "claims": claims if body.claims is None else body.claims,
                "rules": rules,
            },
            "agent_id": call.body["agent"],
            "user": call.body["user"],
            "session": call.body["session"],
            "now": body.now,
        }
        request: Request = VerifyRequest.model_validate(data, context=Copier(2**40, 200))
        return RequestContext(request, time.perf_counter(), revalidates=call.id, unseen=unseen)
