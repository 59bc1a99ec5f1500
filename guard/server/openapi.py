"""The OpenAPI description: bodies from the models that read them, and the answers' shapes."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from guard.api.decision import Revalidation
from guard.server import authzen
from guard.server.operations import Operation
from guard.session.results import Receipt


class Finding(BaseModel):
    code: str
    subject: str
    message: str
    at: str | None
    values: dict[str, str] = {}


class Decision(BaseModel):
    """Only `execution_allowed` says that the call may run. An agent gets the required keys."""

    case_id: str | int | None
    decision_id: str
    decision: Literal["allow", "step_up", "deny", "accept", "ask", "reject", "conflict"]
    reason: str
    execution_allowed: bool
    next_actions: list[str]
    human_readable_guidance: str
    decision_hash: str
    policy_version: str
    approval_id: str | None = None
    dry_run: bool = False
    repeats: str | None = None
    missing: list[str] = []
    contradicted: list[str] = []
    conflicts: list[str] = []
    violations: list[str] = []
    findings: list[Finding] = []
    world_version: str | None = None
    input_digest: str | None = None
    proof: list[dict[str, Any]] = []
    read_set: list[dict[str, Any]] = []
    remedies: list[list[dict[str, Any]]] = []
    timings: dict[str, float] = {}
    audit: dict[str, Any] | None = None


class SessionId(BaseModel):
    session: str


class OpenedSession(SessionId):
    token: str


class Revalidated(BaseModel):
    __doc__ = Revalidation.__doc__

    valid: bool
    changed: list[str]
    reason: str | None


class RecordedResult(BaseModel):
    __doc__ = Receipt.__doc__

    decision_id: str
    status: str
    external_execution_id: str | None
    recorded_at: str
    result_digest: str


class Approval(BaseModel):
    id: str
    status: str
    tool: str
    arguments: dict[str, Any]
    agent_id: str
    user: str | None
    session: str | None
    roles: list[list[str]]
    expires_at: str


class Approvals(BaseModel):
    approvals: list[Approval]


class AccessDecision(BaseModel):
    decision: bool
    context: dict[str, Any]


class AccessDecisions(BaseModel):
    """With no `evaluations` asked for, the answer is that of one evaluation."""

    evaluations: list[AccessDecision] = []
    decision: bool | None = None


class ErrorDetail(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: ErrorDetail


_ANSWERS: dict[str, type[BaseModel]] = {
    "decide": Decision,
    "verify_action": Decision,
    "open_session": OpenedSession,
    "add_to_goal": SessionId,
    "close_session": SessionId,
    "record_result": RecordedResult,
    "revalidate": Revalidated,
    "approve": Approval,
    "list_approvals": Approvals,
}
_OPEN = {
    "/healthz": ("healthz", "Whether the store can be read.", "application/json"),
    "/metrics": ("scrape", "Prometheus metrics.", "text/plain"),
    authzen.DISCOVERY: ("authzen_discovery", "AuthZEN discovery.", "application/json"),
}


def describe(operations: Iterable[Operation]) -> dict[str, Any]:
    posts = {f"/v1/{each.name}": (each, _ANSWERS.get(each.name)) for each in operations}
    posts["/authorize"] = posts["/v1/decide"]
    for path, body, answer in (
        (authzen.EVALUATION, authzen.AccessRequest, AccessDecision),
        (authzen.EVALUATIONS, authzen.BatchRequest, AccessDecisions),
    ):
        posts[path] = Operation(path, body, ("host",)), answer
    models = [Error, *(model for each, answer in posts.values() for model in (each.body, answer))]
    references, schemas = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models) if model],
        ref_template="#/components/schemas/{model}",
    )

    def content(model: type[BaseModel] | None) -> dict[str, Any]:
        schema = references[model, "validation"] if model else {"type": "object"}
        return {"content": {"application/json": {"schema": schema}}}

    error = {"description": "The request was refused, or the gate failed.", **content(Error)}
    paths: dict[str, Any] = {}
    for path, (operation, answer_model) in posts.items():
        roles = ", ".join(dict.fromkeys((*operation.roles, "admin")))
        post = {
            "operationId": path.removeprefix("/v1").strip("/").replace("/", "_"),
            "description": f"Roles: {roles}.",
            "security": [{"bearer": []}],
            "requestBody": {"required": True, **content(operation.body)},
            "responses": {
                "200": {"description": "The answer.", **content(answer_model)},
                "default": error,
            },
        }
        paths[path] = {"post": post}
    for path, (name, summary, media_type) in _OPEN.items():
        responses = {"200": {"description": summary, "content": {media_type: {}}}, "default": error}
        paths[path] = {"get": {"operationId": name, "summary": summary, "responses": responses}}
    for operation, _ in posts.values():
        if operation.body and operation.from_credential:
            schema = schemas["$defs"][operation.body.__name__]
            needed = schema.get("required", ())
            schema["required"] = [key for key in needed if key not in operation.from_credential]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sealguard", "version": version("sealguard")},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }
