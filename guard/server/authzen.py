"""The OpenID AuthZEN Authorization API 1.0, as a translation onto `decide`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from starlette.requests import Request
from starlette.responses import Response

from guard.common.errors import InvalidInputError, LimitError
from guard.common.lanes import Lane
from guard.engine.request import read_body
from guard.evidence.steps import Steps
from guard.server.operations import Operation
from guard.server.sidecar import Body, Sidecar
from guard.server.wire import status_of, traceparent_of
from worldstate_providers.claims import Name
from worldstate_providers.exact import Copier

EVALUATION = "/access/v1/evaluation"
EVALUATIONS = "/access/v1/evaluations"
DISCOVERY = "/.well-known/authzen-configuration"
MOST_EVALUATIONS = 100

_EVALUATED_IN_PLACE = 4
# An evaluation names its own subject, which an agent may not do.
_EVALUATING = Operation("an evaluation", None, ("host",))
_Decide = Callable[[Body], Steps[Body]]
_Object = Annotated[dict[str, Any], Field(strict=True)]
_Semantic = Literal["execute_all", "deny_on_first_deny", "permit_on_first_permit"]
_STOPS_AT = {"execute_all": None, "deny_on_first_deny": False, "permit_on_first_permit": True}
_PARTS = ("subject", "action", "resource", "context")
_SHOWN = (
    *("decision", "reason", "decision_id", "decision_hash", "approval_id", "next_actions"),
    *("human_readable_guidance", "dry_run"),
)


class Entity(BaseModel):
    """As everywhere in AuthZEN, unknown keys are ignored."""

    type: Name
    id: Annotated[str, Field(strict=True)]
    properties: _Object | None = None

    def as_argument(self) -> dict[str, Any]:
        return {"type": self.type, "id": self.id, "properties": self.properties or {}}


class AccessAction(BaseModel):
    name: Name
    properties: _Object | None = None


class AccessContext(BaseModel):
    model_config = ConfigDict(extra="allow")

    agent: Name | None = None
    user: Name | None = None
    session: Name | None = None
    dry_run: StrictBool = False


class AccessRequest(BaseModel):
    subject: Entity
    action: AccessAction
    resource: Entity
    context: AccessContext | None = None


class BatchOptions(BaseModel):
    evaluations_semantic: _Semantic = "execute_all"


class BatchRequest(BaseModel):
    """The top-level parts are defaults, which an evaluation's own replace whole."""

    subject: Entity | None = None
    action: AccessAction | None = None
    resource: Entity | None = None
    context: AccessContext | None = None
    evaluations: list[_Object] | None = None
    options: BatchOptions | None = None


def decide_body(body: dict[str, Any]) -> dict[str, Any]:
    """The `decide` request that an AuthZEN evaluation stands for."""
    asked = read_body(AccessRequest, body, Copier())
    subject, action, resource = asked.subject, asked.action, asked.resource
    context = asked.context or AccessContext()
    if (action.name, resource.type) == ("tools/call", "tool"):
        if action.properties:
            # Passing over what may be the call's arguments would decide another call.
            raise InvalidInputError("action.properties: put arguments in resource.properties")
        tool, arguments = resource.id, resource.properties or {}
    else:
        tool = action.name
        arguments = {
            "subject": subject.as_argument(),
            "action": {"name": action.name, "properties": action.properties or {}},
            "resource": resource.as_argument(),
            "context": context.model_extra or {},
        }
    is_agent = subject.type == "agent"
    return {
        "tool": tool,
        "arguments": arguments,
        "agent_id": subject.id if is_agent else context.agent,
        "user": context.user if is_agent else subject.id,
        "session": context.session,
        "dry_run": context.dry_run,
    }


async def evaluate(sidecar: Sidecar, request: Request, *, is_batch: bool) -> Response:
    principal = await sidecar.authenticator.principal(request)
    _EVALUATING.admit(principal)
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise InvalidInputError("send `Content-Type: application/json`")
    steps = _evaluate_batch if is_batch else _evaluate
    operation, traceparent = sidecar.operations["decide"], traceparent_of(request)
    decide = partial(sidecar.run, operation, principal, traceparent=traceparent)
    return await sidecar.serve(request, principal, lambda read: steps(decide, read()))


def _evaluate_batch(decide: _Decide, body: Body) -> Steps[Body]:
    """In order, because an allow spends what the next evaluation may need."""
    batch = read_body(BatchRequest, body, Copier())
    if not batch.evaluations:
        return (yield from _evaluate(decide, body))
    if len(batch.evaluations) > MOST_EVALUATIONS:
        raise LimitError(f"a batch holds at most {MOST_EVALUATIONS} evaluations")
    if len(batch.evaluations) > _EVALUATED_IN_PLACE:
        yield Lane.THREAD
    stops_at = _STOPS_AT[(batch.options or BatchOptions()).evaluations_semantic]
    defaults, answers = {part: body[part] for part in _PARTS if part in body}, []
    for each in batch.evaluations:
        try:
            answers.append((yield from _evaluate(decide, {**defaults, **each})))
        except InvalidInputError as error:
            problem = {"status": status_of(error.code), "message": str(error)}
            answers.append({"decision": False, "context": {"error": problem}})
        if answers[-1]["decision"] is stops_at:
            break
    return {"evaluations": answers}


async def discovery(sidecar: Sidecar, request: Request) -> dict[str, Any]:
    base = (sidecar.settings.public_url or str(request.base_url)).rstrip("/")
    return {
        "policy_decision_point": base,
        "access_evaluation_endpoint": base + EVALUATION,
        "access_evaluations_endpoint": base + EVALUATIONS,
    }


def _evaluate(decide: _Decide, body: Body) -> Steps[Body]:
    answer = yield from decide(decide_body(body))
    context = {key: answer[key] for key in _SHOWN if key in answer}
    return {"decision": answer["execution_allowed"], "context": context}
