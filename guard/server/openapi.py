"""The OpenAPI description: bodies from the models that read them, and the answers' shapes."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel, create_model
from pydantic.json_schema import models_json_schema

from guard.api.decision import Decision, Revalidation
from guard.engine.explain.findings import Observed
from guard.server import authzen
from guard.server.operations import AGENT_SEES, Operation
from guard.session.results import Receipt

_Object = dict[str, Any]
_Outcome = Literal["allow", "step_up", "deny", "accept", "ask", "reject", "conflict"]
_OPEN = {
    "/healthz": ("healthz", "Whether the store can be read.", "application/json"),
    "/metrics": ("scrape", "Prometheus metrics.", "text/plain"),
    authzen.DISCOVERY: ("authzen_discovery", "AuthZEN discovery.", "application/json"),
}


def _decision() -> type[BaseModel]:
    """The attributes of the gate's own `Decision`, and what its `to_dict` adds or respells."""
    types = inspect.get_annotations(Decision)
    types |= {"decision": _Outcome, "reason": str, "execution_allowed": bool, "observed": Observed}
    types |= {"proof": list[_Object], "remedies": list[list[_Object]], "timings": dict[str, float]}
    required = {*AGENT_SEES} - {"approval_id", "dry_run"}
    unset = Field(default_factory=lambda: None)
    fields: _Object = {k: kind if k in required else (kind, unset) for k, kind in types.items()}
    doc = "Only `execution_allowed` says that the call may run. An agent gets the required keys."
    return create_model("Decision", __doc__=doc, **fields)


class Approver(BaseModel):
    name: str
    roles: list[str]
    via: str | None = None


class Outstanding(BaseModel):
    confirm: bool
    roles: list[list[str]]


class ApprovalStatus(BaseModel):
    """All that an agent's credential is told of an approval."""

    id: str
    status: Literal["pending", "granted", "rejected", "expired", "used", "standing"]
    note: str | None
    expires_at: str


class Approval(ApprovalStatus):
    """A call that needs a person's yes."""

    scope: Literal["once", "session"] | None
    tool: str
    arguments: _Object
    agent_id: str
    user: str | None
    session: str | None
    redacted: list[str]
    findings: list[_Object]
    confirm: bool
    roles: list[list[str]]
    outstanding: Outstanding
    approvers: list[Approver]
    decision_id: str
    created_at: str


class AccessDecision(BaseModel):
    decision: bool
    context: _Object


class AccessDecisions(BaseModel):
    """With no `evaluations` asked for, the answer is that of one evaluation."""

    evaluations: list[AccessDecision] = []
    decision: bool | None = None


def _answers() -> dict[str, type[BaseModel]]:
    receipt = inspect.get_annotations(Receipt)
    revalidation: _Object = {"valid": bool, "changed": list[str], "reason": str | None}
    return {
        **dict.fromkeys(("decide", "verify_action"), _decision()),
        **dict.fromkeys(
            ("add_to_goal", "bind_user", "attach_claims", "close_session"),
            create_model("SessionId", session=str),
        ),
        "issue_seal": create_model("IssuedSeal", seal=str, id=str, expires_at=str),
        "open_session": create_model("OpenedSession", session=str, token=str),
        "record_result": create_model("RecordedResult", __doc__=Receipt.__doc__, **receipt),
        "revalidate": create_model("Revalidated", __doc__=Revalidation.__doc__, **revalidation),
        "approve": Approval,
        "wait_approval": create_model(
            "AwaitedApproval", __base__=RootModel[Approval | ApprovalStatus]
        ),
        "list_approvals": create_model("Approvals", approvals=list[Approval]),
    }


def describe(operations: Iterable[Operation]) -> dict[str, Any]:
    answers = _answers()
    failure = create_model("Error", error=create_model("ErrorDetail", code=str, message=str))
    posts = {f"/v1/{each.name}": (each, answers.get(each.name)) for each in operations}
    posts["/authorize"] = posts["/v1/decide"]
    for path, body, answer in (
        (authzen.EVALUATION, authzen.AccessRequest, AccessDecision),
        (authzen.EVALUATIONS, authzen.BatchRequest, AccessDecisions),
    ):
        posts[path] = Operation(path, body, ("host",)), answer
    models = [failure, *(model for each, answer in posts.values() for model in (each.body, answer))]
    references, schemas = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models) if model],
        ref_template="#/components/schemas/{model}",
    )

    def content(model: type[BaseModel] | None) -> dict[str, Any]:
        schema = references[model, "validation"] if model else {"type": "object"}
        return {"content": {"application/json": {"schema": schema}}}

    error = {"description": "The request was refused, or the gate failed.", **content(failure)}
    seconds = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
    too_many = {
        **error,
        "description": "The credential is past its quota. Nothing was decided or changed.",
        "headers": {"Retry-After": seconds},
    }
    paths: dict[str, Any] = {}
    for path, (operation, answer_model) in posts.items():
        post = {
            "operationId": path.removeprefix("/v1").strip("/").replace("/", "_"),
            "description": f"Roles: {', '.join(operation.allowed)}.",
            "security": [{"bearer": []}],
            "requestBody": {"required": True, **content(operation.body)},
            "responses": {
                "200": {"description": "The answer.", **content(answer_model)},
                **({"429": too_many} if operation.has_quota else {}),
                "default": error,
            },
        }
        paths[path] = {"post": post}
        if operation.body and operation.from_credential:
            schema = schemas["$defs"][operation.body.__name__]
            needed = schema.get("required", ())
            schema["required"] = [key for key in needed if key not in operation.from_credential]
    for path, (name, summary, media_type) in _OPEN.items():
        responses = {"200": {"description": summary, "content": {media_type: {}}}, "default": error}
        paths[path] = {"get": {"operationId": name, "summary": summary, "responses": responses}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sealguard", "version": version("sealguard")},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }
