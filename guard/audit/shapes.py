"""The fields that a record of each kind must have, before any other code may rely on them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict

import msgspec

from guard.store import chain
from worldstate_providers.exact import DataError, read_instant

MAX_SEQ = 2**63 - 1

Seq: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_SEQ)]
Digest: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class _Envelope(TypedDict):
    v: int
    seq: Seq
    prev: Digest
    kind: str
    logged_at: str
    # The kinds of event differ, but each of these means the same in all that have it.
    decision_id: NotRequired[str | None]
    approval_id: NotRequired[str | None]
    agent_id: NotRequired[str | None]
    user: NotRequired[str | None]
    session: NotRequired[str | None]


class _Call(TypedDict):
    agent_id: str
    tool: str
    arguments: dict[str, Any]
    user: str | None


class _Identified(TypedDict):
    id: str


class _Case(TypedDict):
    call: _Call | None
    now: str
    session: _Identified | None
    approval: _Identified | None
    recorded: dict[str, Any]


class _Finding(TypedDict):
    code: str
    subject: str
    message: str


class _Verdict(TypedDict):
    decision: Literal["allow", "step_up", "deny"]
    reason: str
    findings: list[_Finding]


class _Answer(_Verdict):
    observed: NotRequired[_Verdict]
    missing: list[str]
    decision_hash: str
    input_digest: str
    policy_version: str


class _Step(TypedDict):
    id: int
    kind: Literal["input", "measurement", "rule"]
    statement: str
    fact: str
    uses: list[int]
    rule: NotRequired[str]
    at: NotRequired[str]
    source: NotRequired[str]
    values: NotRequired[dict[str, str]]


class _Decision(TypedDict):
    decision_id: str
    policy: Digest
    case: _Case
    answer: _Answer


class _FirstDecision(TypedDict):
    programs: Digest
    proof: Annotated[list[_Step], msgspec.Meta(min_length=1)]


class _Erasure(TypedDict):
    erased_records: list[Seq]
    stubs: NotRequired[dict[str, Digest]]


class _Named(TypedDict):
    digest: str
    content: Any


class _Artifact(TypedDict):
    digest: str
    content: dict[str, Any]


class _Steps(TypedDict):
    programs: Digest
    steps: Annotated[list[tuple[str, str | None, list[int]]], msgspec.Meta(min_length=1)]


class _Outline(TypedDict):
    digest: str
    content: _Steps


class _Archive(TypedDict):
    seq: Seq
    hash: Digest
    log: Digest


class _Archived(TypedDict):
    archive: _Archive


class _Receipt(TypedDict):
    decision_id: str
    status: str


class _Approval(TypedDict):
    approval_id: str
    approver: str
    granted: bool
    status: str


_SHAPES: dict[str, Any] = {
    "decision": _Decision,
    "receipt": _Receipt,
    "approval": _Approval,
    "policy": _Artifact,
    "programs": _Artifact,
    "outline": _Outline,
    **dict.fromkeys(chain.LISTED_KINDS, _Named),
    "archived": _Archived,
    "erasure": _Erasure,
}


def check_shape(record: dict[str, Any], *, is_whole: bool) -> None:
    msgspec.convert(record, _Envelope)
    if not 1970 <= read_instant(record["logged_at"]).year < 9999:
        raise DataError("`logged_at` is out of range")
    if not is_whole:
        return
    if shape := _SHAPES.get(record["kind"]):
        msgspec.convert(record, shape)
    if record["kind"] == "outline":
        _check_order(enumerate((uses for *_, uses in record["content"]["steps"]), 1))
    elif record["kind"] == "decision" and record["v"] == 1:
        msgspec.convert(record, _FirstDecision)
        _check_order((step["id"], step["uses"]) for step in record["proof"])


def _check_order(steps: Iterable[tuple[int, list[int]]]) -> None:
    earlier: set[int] = set()
    for id, uses in steps:
        if id in earlier:
            raise DataError(f"the proof has two steps numbered {id}")
        if not earlier.issuperset(uses):
            raise DataError(f"proof step {id} uses a step that doesn't come before it")
        earlier.add(id)
