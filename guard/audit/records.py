"""One record of the audit log, read from text that nobody vouches for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

import msgspec

from guard.store import chain
from worldstate_providers.exact import DataError, loads, read_instant

MAX_RECORD_BYTES = 256 * 1024 * 1024
MAX_SEQ = 2**63 - 1
ARTIFACT_KINDS = ("policy", "programs")
_MAX_DEPTH = 256

Record: TypeAlias = dict[str, Any]
Seq: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_SEQ)]
Digest: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class Fault(NamedTuple):
    """Something wrong with a log: where, what kind of thing, and the particulars."""

    where: str
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.where}: {self.kind}: {self.detail}"


Report: TypeAlias = Callable[[Fault], None]


@dataclass(frozen=True, slots=True)
class Entry:
    """A record that has the right shape, with the hash that the log gives for it."""

    record: Record
    hash: str
    is_intact: bool
    """Whether the record really has that hash."""
    line: int | None = None

    @property
    def seq(self) -> int:
        return int(self.record["seq"])

    @property
    def kind(self) -> str:
        return str(self.record["kind"])

    @property
    def logged_at(self) -> datetime:
        return read_instant(self.record["logged_at"])

    @property
    def where(self) -> str:
        return _where(self.record, self.line)

    def fault(self, kind: str, detail: str) -> Fault:
        return Fault(self.where, kind, detail)

    def exported(self) -> Record:
        return {**self.record, "hash": self.hash}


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


class _Answer(TypedDict):
    decision: Literal["allow", "step_up", "deny"]
    reason: str
    findings: list[_Finding]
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
    programs: Digest
    case: _Case
    answer: _Answer
    proof: Annotated[list[_Step], msgspec.Meta(min_length=1)]


class _Artifact(TypedDict):
    digest: Digest
    content: dict[str, Any]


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
    **dict.fromkeys(ARTIFACT_KINDS, _Artifact),
}


def read_line(text: bytes, line: int) -> Entry | Fault:
    """A line of an export: the record, with its `hash` beside its own fields."""
    try:
        record = _parse(text)
    except DataError as error:
        is_cut = not text.endswith(b"\n") and text.count(b"{") > text.count(b"}")
        if is_cut:
            return Fault(f"line {line}", "torn", "the file ends in the middle of a record")
        return Fault(f"line {line}", "malformed", str(error))
    if "v" not in record and "seq" not in record:
        detail = "not an audit record; only an export in the jsonl format can be read"
        return Fault(f"line {line}", "malformed", detail)
    return _entry(record, record.pop("hash", None), line)


def read_row(seq: Any, decision_id: Any, hash: Any, body: Any) -> Entry | Fault:
    """A row of a store's `audit` table."""
    try:
        record = _parse(body if isinstance(body, (str, bytes)) else "null")
    except DataError as error:
        return Fault(_where({"seq": seq, "decision_id": decision_id}), "malformed", str(error))
    entry = _entry(record, hash)
    if isinstance(entry, Entry) and entry.is_intact:
        if entry.seq != seq:
            return entry.fault("out of order", f"it is stored as row {seq}")
        if record.get("decision_id") != decision_id:
            return entry.fault("edited", "its row is filed under another decision")
    return entry


def _parse(text: str | bytes) -> Record:
    data = loads(text, MAX_RECORD_BYTES, _MAX_DEPTH)
    if not isinstance(data, dict):
        raise DataError("a record is a JSON object")
    return data


def _entry(record: Record, hash: Any, line: int | None = None) -> Entry | Fault:
    version = record.get("v")
    if type(version) is int and version != chain.RECORD_VERSION:
        known = f"this Sealguard reads version {chain.RECORD_VERSION}"
        detail = f"the record has version {version}, and {known}; upgrade to read it"
        return Fault(_where(record, line), "unknown version", detail)
    if not isinstance(hash, str):
        return Fault(_where(record, line), "malformed", "the record has no hash")
    is_intact = chain.digest_of(record) == hash
    try:
        _check_shape(record)
    except (msgspec.ValidationError, DataError) as error:
        return Fault(_where(record, line), "malformed" if is_intact else "edited", str(error))
    return Entry(record, hash, is_intact, line)


def _check_shape(record: Record) -> None:
    msgspec.convert(record, _Envelope)
    if not 1970 <= read_instant(record["logged_at"]).year < 9999:
        raise DataError("`logged_at` is out of range")
    if shape := _SHAPES.get(record["kind"]):
        msgspec.convert(record, shape)
    if record["kind"] == "decision":
        earlier: set[int] = set()
        for step in record["proof"]:
            if step["id"] in earlier:
                raise DataError(f"the proof has two steps numbered {step['id']}")
            if not earlier.issuperset(step["uses"]):
                raise DataError(f"proof step {step['id']} uses a step that doesn't come before it")
            earlier.add(step["id"])


def _where(record: Mapping[str, Any], line: int | None = None) -> str:
    seq, decision_id = record.get("seq"), record.get("decision_id")
    parts = [f"seq {seq}"] if type(seq) is int else []
    parts += [f"line {line}"] if line else []
    parts += [f"decision {decision_id[:64]}"] if isinstance(decision_id, str) else []
    return ", ".join(parts) or "a record"


def summary(entry: Entry) -> dict[str, Any]:
    """Who, what and how it came out, under the same names for every kind of record."""
    record = entry.record
    who, session, answer = record, record.get("session"), {}
    if entry.kind == "decision":
        case, answer = record["case"], record["answer"]
        who, session = case["call"] or {}, case["session"] and case["session"]["id"]
    return {
        "seq": entry.seq,
        "logged_at": record["logged_at"],
        "kind": entry.kind,
        "decision_id": record.get("decision_id"),
        "case_id": record.get("case_id"),
        "agent_id": who.get("agent_id"),
        "user": record["approver"] if entry.kind == "approval" else who.get("user"),
        "session": session,
        "tool": who.get("tool") if answer else None,
        "decision": answer.get("decision"),
        "reason": answer.get("reason"),
        "decision_hash": answer.get("decision_hash"),
        "status": record["status"] if entry.kind in ("receipt", "approval") else None,
        "dry_run": bool(record.get("dry_run")),
        "hash": entry.hash,
    }
