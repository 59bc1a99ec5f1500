"""The operations around a decision: sessions, results, revalidation, approvals and revocation."""

import re
import time
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from guard.claims.signatures import tokens_of, unsigned
from guard.claims.usual import as_claim
from guard.common.errors import InvalidInputError, RefusedError
from guard.common.lanes import Lane
from guard.conditions.fields import covers
from guard.engine.reads import changed_since
from guard.engine.record import call_data
from guard.engine.request import DEFAULT_AGENT, BodyT, Request, SignedClaims, VerifyRequest
from guard.evidence.steps import ResultT, Steps
from guard.policy.model import Policy
from guard.policy.spec.values import Texts
from guard.redaction.withheld import Withheld, whole
from guard.runtime.outcome import Options, Outcome
from guard.runtime.runtime import Runtime
from guard.session.approvals import Answer, Approval, Approvals, public, unknown
from guard.session.call_ids import allowed_under
from guard.session.leaks import NO_RESULT
from guard.session.notifications import add_notification
from guard.session.results import allowed_call, release, settle, stored_request
from guard.session.seals import read_seal
from guard.store import Transaction
from guard.store.databases import Conflict
from guard.store.rows import APPROVALS, StoredCall, StoredRequest
from worldstate_providers import Claim
from worldstate_providers.claims import Exact, Instant, Label, Name, Strict, lower_case
from worldstate_providers.exact import Copier

LONGEST_WAIT_SECONDS = 86400
_Text = Annotated[
    str, Field(strict=True), BeforeValidator(lambda text, info: info.context.copy(text))
]


def _number(value: object) -> object:
    if isinstance(value, (bool, str)):
        raise ValueError("expected a number")
    return value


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


class BindUser(CloseSession):
    user: Label


class AttachClaims(CloseSession):
    claims: tuple[Claim, ...]
    replace: StrictBool = False
    """Whether all the earlier ones go, and not only those about the same literals."""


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
    signed_claims: SignedClaims | None = None
    """Take the place of its signed ones."""


class Approve(_Body):
    approval_id: Name
    approver: Label
    roles: Texts = ()
    granted: StrictBool = True
    scope: typing.Literal["once", "session"] = "once"
    note: Annotated[_Text, Field(max_length=1000)] | None = None
    """Why. That of a rejection goes into the guidance, and so to the agent's model."""
    overrule: StrictBool = False
    """Lift the approval's rejection. Any earlier yes has to be given again."""
    via: Label | None = None
    """The delegate that has brought the approver's answer."""


class WaitApproval(_Body):
    approval_id: Name
    timeout_seconds: Annotated[
        float, BeforeValidator(_number), Field(ge=0, le=LONGEST_WAIT_SECONDS)
    ] = 30


class ListApprovals(_Body):
    approval_id: Name | None = None
    status: (
        typing.Literal["pending", "granted", "rejected", "expired", "used", "standing"] | None
    ) = None


class RevokeSeal(_Body):
    seal: _Text
    """The seal, or its id."""


def _in_transaction(
    work: Callable[[Runtime, BodyT, Transaction], ResultT],
) -> Callable[[Runtime, BodyT], Steps[ResultT]]:
    """An operation that is one transaction, which is run again on a conflict."""
    return lambda runtime, body: runtime.store.transact(partial(work, runtime, body))


def open_session(runtime: Runtime, body: OpenSession) -> Steps[dict[str, Any]]:
    if body.goal is not None and body.seal is not None:
        raise InvalidInputError("give a goal or a seal, not both")
    # Apart, and only once: all who open sessions together find the same ones to end.
    with suppress(Conflict):
        yield from runtime.store.transact(lambda it: runtime.sessions(it).sweep(), retries=False)
    return (yield from _open_session(runtime, body))


@_in_transaction
def _open_session(runtime: Runtime, body: OpenSession, transaction: Transaction) -> dict[str, Any]:
    sessions = runtime.sessions(transaction)
    opened = sessions.open(body.session, body.agent_id, body.user, body.goal or "", body.seal)
    # The goal is logged by the decisions that read it, which know what to redact.
    runtime.audit_log.add_event(
        transaction,
        "session_opened",
        session=opened.id,
        agent_id=opened.agent_id,
        user=opened.user,
        seals=[seal.id for seal in opened.seals()],
        **({"terms": [seal.terms for seal in opened.seals()]} if opened.seal else {}),
    )
    return {"session": opened.id}


@_in_transaction
def add_to_goal(runtime: Runtime, body: AddToGoal, transaction: Transaction) -> dict[str, Any]:
    runtime.sessions(transaction).add_to_goal(body.session, body.text, runtime.limits.request_bytes)
    runtime.audit_log.add_event(transaction, "goal_extended", session=body.session)
    return {"session": body.session}


@_in_transaction
def bind_user(runtime: Runtime, body: BindUser, transaction: Transaction) -> dict[str, Any]:
    if runtime.sessions(transaction).bind_user(body.session, body.user):
        runtime.audit_log.add_event(transaction, "user_bound", session=body.session, user=body.user)
    return {"session": body.session}


@_in_transaction
def attach_claims(runtime: Runtime, body: AttachClaims, transaction: Transaction) -> dict[str, Any]:
    runtime.sessions(transaction).attach(body.session, body.claims, replace=body.replace)
    # What they say is logged by the decisions that read them, which know what to redact.
    names = sorted({runtime.policy.vocabulary.predicate(e.predicate) for e in body.claims})
    about = {"session": body.session, "predicates": names, "replace": body.replace}
    runtime.audit_log.add_event(transaction, "claims_attached", **about)
    return {"session": body.session}


@_in_transaction
def close_session(runtime: Runtime, body: CloseSession, transaction: Transaction) -> dict[str, Any]:
    runtime.sessions(transaction).close(body.session)
    runtime.audit_log.add_event(transaction, "session_closed", session=body.session)
    return {"session": body.session}


@_in_transaction
def revoke_seal(runtime: Runtime, body: RevokeSeal, transaction: Transaction) -> dict[str, Any]:
    is_id = re.fullmatch("[0-9a-f]{32}", given := body.seal.strip().lower())
    seal_id = given if is_id else read_seal(body.seal).id
    runtime.sessions(transaction).revoke(seal_id)
    runtime.audit_log.add_event(transaction, "seal_revoked", seal=seal_id)
    return {"seal": seal_id, "revoked": True}


@_in_transaction
def record_result(runtime: Runtime, body: RecordResult, transaction: Transaction) -> dict[str, Any]:
    if (body.decision_id is None) == (body.call_id is None):
        raise InvalidInputError("give a decision_id or a call_id, and not both")
    decision_id = body.decision_id or _allowed_as(runtime, transaction, body)
    secrets = runtime.recent.secrets(decision_id)
    call = runtime.stored_call(transaction, decision_id)
    result = body.result if "result" in body.model_fields_set else NO_RESULT
    reported = body.status, result, body.external_execution_id
    receipt, is_new = settle(transaction, call, *reported, runtime.clock(), secrets, runtime.policy)
    if is_new and runtime.audit_log.is_kept:
        runtime.audit_log.add_event(transaction, "receipt", **receipt.to_dict())
    return receipt.to_dict()


def _allowed_as(runtime: Runtime, transaction: Transaction, body: RecordResult) -> str:
    """The id of the latest allow under a `call_id`."""
    agent_id, uid = body.agent_id, None
    if body.session:
        session = runtime.sessions(transaction).use(body.session)
        agent_id, uid = session.caller(agent_id, None)[0], session.uid
    return allowed_under(transaction, agent_id or DEFAULT_AGENT, uid, body.call_id)


def approve(runtime: Runtime, body: Approve) -> Steps[dict[str, Any]]:
    if body.overrule and not body.granted:
        raise InvalidInputError("a rejection is overruled by approving")
    if not body.granted:
        runtime.may_hold_rejection.set()
    answered = yield from _approve(runtime, body)
    runtime.waiters.wake(body.approval_id)
    if runtime.notifier:
        runtime.notifier.wake()
    return answered


@_in_transaction
def _approve(runtime: Runtime, body: Approve, transaction: Transaction) -> dict[str, Any]:
    fields, now = body.model_dump(include={*Answer._fields}), runtime.clock()
    approvals = Approvals(transaction, now, runtime.clock.doubts)
    approval = approvals.answer(body.approval_id, Answer(**fields))
    add_notification(transaction, "approval.answered", approval, now)
    said = {k: it for k, it in fields.items() if it or k in ("roles", "granted")}
    outcome = {"status": approval["status"], "decision_id": approval["decision_id"]}
    runtime.audit_log.add_event(
        transaction, "approval", approval_id=body.approval_id, **said, **outcome
    )
    return {"approval_id": approval["id"], **public(approval)}


def wait_approval(
    runtime: Runtime, body: WaitApproval, may_see: Callable[[Approval], bool] = bool
) -> Steps[dict[str, Any]]:
    """The approval once it is no longer pending, the time is up, or the gate is closing."""
    deadline, id = time.monotonic() + body.timeout_seconds, body.approval_id
    while True:
        # Set first, so that no answer slips in between the look and the wait.
        with runtime.waiters.alarm(id, deadline) as alarm:
            with runtime.store.reading() as reader:
                approval = Approvals(reader, runtime.clock(), runtime.clock.doubts).get(id)
            if not may_see(approval):
                raise unknown(id)
            is_over = approval["status"] != "pending" or time.monotonic() >= deadline
            if is_over or not (yield from alarm.sleep()):
                return {"approval_id": id, **public(approval)}


def list_approvals(runtime: Runtime, body: ListApprovals) -> Steps[dict[str, Any]]:
    yield Lane.THREAD if body.approval_id else Lane.HEAVY
    with runtime.store.reading() as reader:
        approvals = Approvals(reader, runtime.clock(), runtime.clock.doubts)
        if body.approval_id:
            return {"approvals": [public(approvals.get(body.approval_id))]}
        scanned = reader.scan(APPROVALS)
    return {"approvals": list(map(public, approvals.listed(scanned, body.status)))}


def revalidate(runtime: Runtime, body: Revalidate) -> Steps[tuple[Outcome | None, list[str]]]:
    """Today's outcome, unless the call has been released, and the claims that have changed."""

    def read(transaction: Transaction) -> tuple[StoredCall, StoredRequest]:
        call = runtime.stored_call(transaction, body.decision_id)
        return call, stored_request(transaction, call)

    call, stored = yield from runtime.store.transact(read)
    if call.status == "released":
        return None, []
    if "erased" in call.body:
        raise RefusedError("already_settled", "the call's data was erased; decide it anew")
    today = yield from decide_again(runtime, call.id, *_stored_request(runtime, call, stored, body))
    return today, changed_since(stored["read"], today.redacted) if today else []


def decide_again(
    runtime: Runtime, decision_id: str, request: Request, unseen: Withheld | None = None
) -> Steps[Outcome | None]:
    """Decide an allowed call as of now. If its session has ended, release it and give None."""
    options = Options(revalidates=decision_id, unseen=unseen)
    try:
        return (yield from runtime.decide(type(request), request, options))
    except RefusedError as error:
        if error.code != "unknown_session":
            raise

    def give_up(transaction: Transaction) -> None:
        if (call := allowed_call(transaction, decision_id)).status == "started":
            release(transaction, call, "released")
            runtime.audit_log.add_event(transaction, "released", decision_id=call.id)

    yield from runtime.store.transact(give_up)
    return None


def _stored_request(
    runtime: Runtime, call: StoredCall, stored: StoredRequest, body: Revalidate
) -> tuple[Request, Withheld | None]:
    """The call's request, as far as it was kept, and the redacted arguments that it lacks."""
    recent, unseen = runtime.recent.get(call.id), None
    claims: Sequence[object]
    rules: Sequence[object]
    arguments, claims = call.body["args"], stored["claims"]
    conditions, rules = stored["conditions"], stored["rules"]
    signed = stored.get("signed_claims", [])
    if recent and recent.call:
        own = recent.world.own_claims()
        arguments, claims = recent.call.arguments, [*map(as_claim, unsigned(own))]
        signed = [each.token for each in tokens_of(own)]
        conditions, rules = call_data(recent.call)["conditions"], recent.own_rules
    elif stored.get("is_masked"):
        raise InvalidInputError("only the process that decided the call knows its conditions")
    elif not stored["is_whole"] and body.claims is None:
        raise InvalidInputError("a claim held a redacted or erased value; send `claims`")
    elif body.claims is None and _reads_more(runtime.policy, call, stored):
        raise InvalidInputError("the policy now reads fields that were not stored; send `claims`")
    else:
        unseen = call.body.get("withheld") or whole(call.body["hidden"])
    if body.signed_claims is not None:
        signed = [each.token for each in body.signed_claims]
    data = {
        "action": {"tool": call.body["tool"], "arguments": arguments, **conditions},
        "world_state": {
            "claims": claims if body.claims is None else body.claims,
            "rules": rules,
        },
        "signed_claims": signed,
        "agent_id": call.body["agent"],
        "user": call.body["user"],
        "session": call.body["session"],
        "now": body.now,
    }
    return VerifyRequest.model_validate(data, context=Copier(2**40, 200)), unseen


def _reads_more(policy: Policy, call: StoredCall, stored: StoredRequest) -> bool:
    """Whether today's policy could read a field of a claim that the store left out."""
    if "cut" not in stored:
        return False
    tool = policy.tool_aliases.get(call.body["tool"], call.body["tool"])
    wanted = policy.plan(call.body["agent"], tool).fields
    return stored.get("sealed_under", policy.digest) != policy.digest or not all(
        covers(kept, wanted.get(policy.vocabulary.predicate(name), ()))
        for name, kept in stored["cut"].items()
    )
