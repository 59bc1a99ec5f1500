"""The audit log's hash chain. Each record names the hash of the one before it.

A record's hash covers only its envelope, which has the digests of its ledger and its body. So the
costly parts are made outside any lock, and either can be withheld without breaking the chain.
"""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from guard.common.errors import LimitError
from guard.store.audit_table import Record
from worldstate_providers.exact import MAX_DIGITS, DataError, encode_normalised, loads

if TYPE_CHECKING:
    from guard.store.protocol import Transaction

RECORD_VERSION = 1
BEFORE_THE_FIRST = "0" * 64
MAX_RECORD_BYTES = 256 * 1024 * 1024
MAX_RECORD_DEPTH = 256

_ENVELOPE_BYTES = 1024
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_LONG_NUMBER = b"0" * MAX_DIGITS


class Link(NamedTuple):
    """Where a record stands in the chain."""

    seq: int
    hash: str


class Entry(Struct):
    """A record before it has a place in the chain. Its two parts are canonical JSON."""

    kind: str
    decision_id: str | None
    ledger: str
    body: str
    ledger_digest: str
    body_digest: str
    once: str | None = None
    """The name of what is logged only once. An entry whose name the log has already is dropped."""
    on_commit: Callable[[], object] | None = None
    """For the store to call once the entry is durable, or has been dropped as a repeat."""


def entry(
    kind: str, ledger: dict[str, Any], body: dict[str, Any], once: str | None = None
) -> Entry:
    """Adds the time and the salt to the parts. Raises `LimitError` unless it could be read back."""
    ledger["logged_at"], body["salt"] = datetime.now(UTC), os.urandom(16)
    public, private = encode_normalised(ledger), encode_normalised(body)
    if len(public) + len(private) > MAX_RECORD_DEPTH * 2:
        _require_readable(b"[%b,%b]" % (public, private))
    digests = sha256(public).hexdigest(), sha256(private).hexdigest()
    return Entry(kind, ledger.get("decision_id"), public.decode(), private.decode(), *digests, once)


def _require_readable(text: bytes) -> None:
    room = MAX_RECORD_BYTES - _ENVELOPE_BYTES
    may_be_deep = text.count(b"[") + text.count(b"{") > MAX_RECORD_DEPTH
    if may_be_deep or len(text) > room or _LONG_NUMBER in text.translate(_DIGITS_AS_ZEROS):
        try:
            loads(text, room, MAX_RECORD_DEPTH)
        except DataError as error:
            raise LimitError(f"the audit record could not be read back: {error}") from None


def place(entry: Entry, previous: Link) -> Record:
    """The row of the audit table that an entry makes, next after `previous`."""
    seq, kind = previous.seq + 1, entry.kind
    hash = envelope_hash(kind, seq, previous.hash, entry.ledger_digest, entry.body_digest)
    envelope = f'"kind":"{kind}","v":2,"seq":{seq},"prev":"{previous.hash}"'
    text = f'{{{envelope},"ledger":{entry.ledger},"body":{entry.body}}}'
    return Record(seq, entry.decision_id, hash, text)


def envelope_hash(kind: str, seq: int, prev: str, ledger: str, body: str) -> str:
    """A record's hash, given the digests of its two parts."""
    envelope = {"body": body, "kind": kind, "ledger": ledger, "prev": prev, "seq": seq, "v": 2}
    return sha256(encode_normalised(envelope)).hexdigest()


class Artifact(NamedTuple):
    """A policy, or the rule programs: logged once, and named by its digest from then on."""

    kind: str
    digest: str
    content: Mapping[str, Any]

    @classmethod
    def of(cls, kind: str, content: Mapping[str, Any]) -> "Artifact":
        return cls(kind, digest_of(content), content)


def canonical(data: Any) -> str:
    """The text that is hashed: compact, keys sorted, each number in its one spelling."""
    return encode_normalised(data).decode()


def digest_of(data: Any) -> str:
    return sha256(canonical(data).encode()).hexdigest()


def head(transaction: "Transaction") -> Link:
    last = transaction.log.last()
    return Link(*last) if last else Link(0, BEFORE_THE_FIRST)


def append(transaction: "Transaction", kind: str, fields: Mapping[str, Any]) -> Link:
    previous = head(transaction)
    envelope = {
        "v": RECORD_VERSION,
        "seq": previous.seq + 1,
        "prev": previous.hash,
        "kind": kind,
        "logged_at": datetime.now(UTC).isoformat(),
    }
    body = canonical({**fields, **envelope})
    link = Link(previous.seq + 1, sha256(body.encode()).hexdigest())
    transaction.log.add(Record(link.seq, fields.get("decision_id"), link.hash, body))
    return link


def append_once(transaction: "Transaction", artifact: Artifact) -> None:
    if not transaction.log.has_artifact(artifact.digest):
        fields = {"digest": artifact.digest, "content": artifact.content}
        link = append(transaction, artifact.kind, fields)
        transaction.log.add_artifact(artifact.digest, link.seq)
