"""One record of the audit log, read from text that nobody vouches for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias, TypedDict

import msgspec

from guard.audit.shapes import Digest, Seq, check_shape
from guard.engine.record import whole_case
from guard.store import chain
from worldstate_providers.exact import (
    MAX_DIGITS,
    DataError,
    encode_normalised,
    loads,
    read_decimal,
    read_instant,
)

_PARTS = "ledger", "body"
_MARKS = "erased", "omitted"
"""Beside a record's own fields, and not hashed. Each says why a part is withheld."""
_NO_TIME = "1970-01-01T00:00:00Z"

Record: TypeAlias = dict[str, Any]


class Fault(NamedTuple):
    """Something wrong with a log: where, what kind of thing, and the particulars."""

    where: str
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.where}: {self.kind}: {self.detail}"


Report: TypeAlias = Callable[[Fault], None]


@dataclass(slots=True)
class Entry:
    """A record that has the right shape, with the hash that the log gives for it."""

    record: Record
    """Its fields side by side, as version 1 had them. A decision of version 2 has no `proof`."""
    logged: Record
    """As the log holds it."""
    hash: str
    is_intact: bool
    """Whether the record really has that hash."""
    line: int | None = None
    withheld: Sequence[str] = ()
    """The parts of which the log has only a digest."""
    seq: int = field(init=False)
    kind: str = field(init=False)
    """A record with a part withheld lacks the fields of its own kind, so it has another."""

    def __post_init__(self) -> None:
        self.seq, self.kind = self.record["seq"], self.record["kind"]
        if self.withheld:
            self.kind = next((mark for mark in _MARKS if mark in self.logged), "withheld")

    @property
    def logged_at(self) -> datetime:
        return read_instant(self.record["logged_at"])

    @property
    def where(self) -> str:
        return _where(self.record, self.line)

    def fault(self, kind: str, detail: str) -> Fault:
        return Fault(self.where, kind, detail)

    def exported(self) -> Record:
        return {**self.logged, "hash": self.hash}


class _Parts(msgspec.Struct, forbid_unknown_fields=True):
    v: int
    seq: Seq
    prev: Digest
    kind: str
    ledger: dict[str, Any] | Digest
    body: dict[str, Any] | Digest


class _Written(_Parts):
    ledger: dict[str, Any]
    body: dict[str, Any]
    hash: str = ""


_QUICK_DECODER = msgspec.json.Decoder(_Written, float_hook=read_decimal)
_MOST_QUICK_BYTES = 1024 * 1024
_LINE = b'{"body":%b,"kind":"%b","ledger":%b,"prev":"%b","seq":%d,"v":2,"hash":"%b"}\n'
_ROW = b'{"kind":"%b","v":2,"seq":%d,"prev":"%b","ledger":%b,"body":%b}'
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * MAX_DIGITS


class _Stub(msgspec.Struct, forbid_unknown_fields=True):
    """What stands for a record of version 1, whose hash covered all of it at once."""

    v: int
    seq: Seq
    prev: Digest
    kind: str
    ledger: dict[str, Any] | None = None


class _Marks(TypedDict, total=False):
    erased: Seq
    omitted: bool


def read_line(text: bytes, line: int) -> Entry | Fault:
    """A line of an export: the record, with its `hash` beside its own fields."""
    if entry := _as_written(text, None, line):
        return entry
    try:
        record = _parse(text)
    except DataError as error:
        is_cut = not text.endswith(b"\n") and text.count(b"{") > text.count(b"}")
        if is_cut:
            return Fault(f"line {line}", "torn", "the file ends in the middle of a record")
        return Fault(f"line {line}", "malformed", str(error))
    if ("v" not in record and "seq" not in record) or (
        record.get("v") == 2 and "logged_at" in record
    ):
        detail = "not an audit record; only an export in the jsonl format can be read"
        return Fault(f"line {line}", "malformed", detail)
    return _entry(record, record.pop("hash", None), line)


def read_row(seq: Any, decision_id: Any, hash: Any, body: Any) -> Entry | Fault:
    """A row of a store's `audit` table."""
    entry: Entry | Fault | None = None
    if type(body) is str and type(hash) is str:
        entry = _as_written(body.encode(errors="surrogatepass"), hash, None)
    try:
        entry = entry or _entry(_parse(body if isinstance(body, (str, bytes)) else "null"), hash)
    except DataError as error:
        return Fault(_where({"seq": seq, "decision_id": decision_id}), "malformed", str(error))
    if isinstance(entry, Entry) and entry.is_intact:
        if entry.kind == "omitted":
            return entry.fault("withheld", "only a slice may omit a record")
        if entry.seq != seq:
            return entry.fault("out of order", f"it is stored as row {seq}")
        if entry.record.get("decision_id") != decision_id and "ledger" not in entry.withheld:
            return entry.fault("edited", "its row is filed under another decision")
    return entry


def _as_written(text: bytes, hash: str | None, line: int | None) -> Entry | None:
    """A sound record in the very bytes that a gate or an export writes, which few checks can show.

    Text that is canonical has no repeated key. None leaves all else to the careful reader.
    """
    if (
        len(text) > _MOST_QUICK_BYTES
        or text.count(b"[") + text.count(b"{") > chain.MAX_RECORD_DEPTH
    ):
        return None
    try:
        it = _QUICK_DECODER.decode(text)
        ledger, body = encode_normalised(it.ledger), encode_normalised(it.body)
        kind, prev = it.kind.encode(), it.prev.encode()
        if line:
            is_usual = text == _LINE % (body, kind, ledger, prev, it.seq, it.hash.encode())
        else:
            is_usual = text == _ROW % (kind, it.seq, prev, ledger, body)
        digests = sha256(ledger).hexdigest(), sha256(body).hexdigest()
        hash = hash or it.hash
        if not is_usual or hash != chain.envelope_hash(it.kind, it.seq, it.prev, *digests):
            return None
        if len(text) > MAX_DIGITS and _LONG_NUMBER in text.translate(_DIGITS_AS_ZEROS):
            return None
        logged: Record = {"body": it.body, "kind": it.kind, "ledger": it.ledger, "prev": it.prev}
        logged |= {"seq": it.seq, "v": 2}
        check_shape(record := _side_by_side(it), is_whole=True)
    except ValueError:
        return None
    return Entry(record, logged, hash, True, line)


def _parse(text: str | bytes) -> Record:
    data = loads(text, chain.MAX_RECORD_BYTES, chain.MAX_RECORD_DEPTH)
    if not isinstance(data, dict):
        raise DataError("a record is a JSON object")
    return data


def _entry(logged: Record, hash: Any, line: int | None = None) -> Entry | Fault:
    version, is_intact = logged.get("v"), True
    if type(version) is int and not 1 <= version <= chain.RECORD_VERSION:
        known = f"this Sealguard reads up to version {chain.RECORD_VERSION}"
        detail = f"the record has version {version}, and {known}; upgrade to read it"
        return Fault(_where(logged, line), "unknown version", detail)
    if not isinstance(hash, str):
        return Fault(_where(logged, line), "malformed", "the record has no hash")
    try:
        marks, hashed = msgspec.convert(logged, _Marks), _unmarked(logged)
        if version == 1 and marks:
            record, withheld = _from_stub(hashed)
        else:
            is_intact = hash_of(logged) == hash
            withheld = [e for e in _PARTS if version == 2 and type(logged.get(e)) is str]
            record = _side_by_side(msgspec.convert(hashed, _Parts)) if version == 2 else logged
        if len(marks) > 1 or (marks and withheld != [*_PARTS]["erased" in marks :]):
            raise DataError(f"it is marked as {min(marks)}, but is not")
        check_shape(record, is_whole=not withheld)
    except (msgspec.ValidationError, DataError) as error:
        return Fault(_where(logged, line), "malformed" if is_intact else "edited", str(error))
    return Entry(record, logged, hash, is_intact, line, withheld)


def hash_of(logged: Record) -> str:
    """Version 2 hashes the digests of its parts. A part that is withheld is its digest already."""
    parts = _PARTS if logged.get("v") == 2 else ()
    digests = {e: chain.digest_of(logged[e]) for e in parts if isinstance(logged.get(e), dict)}
    return chain.digest_of(_unmarked(logged) | digests)


def _unmarked(logged: Record) -> Record:
    return {name: value for name, value in logged.items() if name not in _MARKS}


def _from_stub(logged: Record) -> tuple[Record, list[str]]:
    ledger = msgspec.convert(logged, _Stub).ledger
    envelope = {name: logged[name] for name in ("v", "seq", "prev", "kind")}
    return (ledger or {"logged_at": _NO_TIME}) | envelope, ["body"] if ledger else [*_PARTS]


def _side_by_side(parts: _Parts) -> Record:
    ledger = parts.ledger if isinstance(parts.ledger, dict) else {"logged_at": _NO_TIME}
    body = parts.body if isinstance(parts.body, dict) else {}
    if not chain.LEDGER_FIELDS.isdisjoint(body):
        raise DataError(f"`{min(body.keys() & chain.LEDGER_FIELDS)}` belongs in the ledger")
    record: Record = {**body, **ledger, "v": 2, "seq": parts.seq, "prev": parts.prev}
    record["kind"] = parts.kind
    record.pop("salt", None)
    if parts.kind == "decision" and body is parts.body and ledger is parts.ledger:
        try:
            verdict = {name: record.pop(name) for name in ("decision", "reason")}
            usual: Record = {"findings": [], "missing": [], "world_version": None}
            record["answer"] = usual | record["answer"] | verdict
            record["case"] = whole_case(record["case"], record.pop("now"))
            record.setdefault("case_id", None)
            msgspec.convert(record["outline"], str)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise DataError("it lacks the fields of a decision") from None
    return record


def _where(record: Mapping[str, Any], line: int | None = None) -> str:
    ledger = record["ledger"] if isinstance(record.get("ledger"), dict) else record
    seq, decision_id = record.get("seq"), ledger.get("decision_id")
    parts = [f"seq {seq}"] if type(seq) is int else []
    parts += [f"line {line}"] if line else []
    parts += [f"decision {decision_id[:64]}"] if isinstance(decision_id, str) else []
    return ", ".join(parts) or "a record"


def artifacts_named(entry: Entry) -> list[tuple[str, str]]:
    """The kind and name of each artifact that a record needs before it."""
    record = entry.record
    if entry.kind == "outline":
        return [("programs", record["content"]["programs"])]
    kinds = ("policy", "programs" if record["v"] == 1 else "outline")
    return [(kind, record[kind]) for kind in kinds] if entry.kind == "decision" else []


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
        **({"observed": answer["observed"]} if "observed" in answer else {}),
    }


def all_findings(record: Record) -> list[Record]:
    """A decision's, with the observed ones. Any of them may quote an earlier call."""
    answer = record["answer"]
    return [*answer["findings"], *answer.get("observed", {}).get("findings", ())]


def would_have_stopped(entry: Entry) -> Record | None:
    """The observed verdict on an allowed call that only observation let through."""
    answer = entry.record["answer"] if entry.kind == "decision" else {}
    observed: Record | None = answer.get("observed")
    is_spared = observed and answer["decision"] == "allow" != observed["decision"]
    return observed if is_spared else None
