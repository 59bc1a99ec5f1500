"""The OpenID AuthZEN Authorization API 1.0, as a translation onto `decide`."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from starlette.requests import Request

from guard.common.errors import InvalidInputError, LimitError, RefusedError
from guard.engine.request import read_body
from guard.server.operations import Operation
from guard.server.settings import Principal
from guard.server.sidecar import Sidecar
from guard.server.wire import read_object, status_of
from worldstate_providers.claims import Name
from worldstate_providers.exact import Copier

EVALUATION = "/access/v1/evaluation"
EVALUATIONS = "/access/v1/evaluations"
DISCOVERY = "/.well-known/authzen-configuration"
MOST_EVALUATIONS = 100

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


async def evaluation(sidecar: Sidecar, request: Request) -> dict[str, Any]:
    return await _evaluate(sidecar, *await _open(sidecar, request))


async def evaluations(sidecar: Sidecar, request: Request) -> dict[str, Any]:
    """In order, because an allow spends what the next evaluation may need."""
    principal, body = await _open(sidecar, request)
    batch = await asyncio.to_thread(read_body, BatchRequest, body, Copier())
    if not batch.evaluations:
        return await _evaluate(sidecar, principal, body)
    if len(batch.evaluations) > MOST_EVALUATIONS:
        raise LimitError(f"a batch holds at most {MOST_EVALUATIONS} evaluations")
    stops_at = _STOPS_AT[(batch.options or BatchOptions()).evaluations_semantic]
    defaults, answers = {part: body[part] for part in _PARTS if part in body}, []
    for each in batch.evaluations:
        try:
            answers.append(await _evaluate(sidecar, principal, {**defaults, **each}))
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


async def _open(sidecar: Sidecar, request: Request) -> tuple[Principal, dict[str, Any]]:
    principal = await sidecar.authenticator.principal(request)
    # An evaluation names its own subject, which an agent may not do.
    Operation("an evaluation", None, ("host",)).admit(principal)
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise RefusedError("unsupported_media_type", "send `Content-Type: application/json`")
    return principal, await read_object(request, sidecar.settings)


async def _evaluate(sidecar: Sidecar, principal: Principal, body: dict[str, Any]) -> dict[str, Any]:
    decide = sidecar.operations["decide"]
    answer = await sidecar.run(decide, principal, decide_body(body))
    context = {key: answer[key] for key in _SHOWN if key in answer}
    return {"decision": answer["execution_allowed"], "context": context}
