"""The audit log's hash chain. Each record names the hash of the one before it."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from guard.store.audit_table import Record
from guard.store.protocol import Transaction
from worldstate_providers.exact import encode_normalised

RECORD_VERSION = 1
BEFORE_THE_FIRST = "0" * 64


class Link(NamedTuple):
    """Where a record stands in the chain."""

    seq: int
    hash: str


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
    return hashlib.sha256(canonical(data).encode()).hexdigest()


def head(transaction: Transaction) -> Link:
    last = transaction.log.last()
    return Link(*last) if last else Link(0, BEFORE_THE_FIRST)


def append(transaction: Transaction, kind: str, fields: Mapping[str, Any]) -> Link:
    previous = head(transaction)
    envelope = {
        "v": RECORD_VERSION,
        "seq": previous.seq + 1,
        "prev": previous.hash,
        "kind": kind,
        "logged_at": datetime.now(UTC).isoformat(),
    }
    body = canonical({**fields, **envelope})
    link = Link(previous.seq + 1, hashlib.sha256(body.encode()).hexdigest())
    transaction.log.add(Record(link.seq, fields.get("decision_id"), link.hash, body))
    return link


def append_once(transaction: Transaction, artifact: Artifact) -> None:
    if not transaction.log.has_artifact(artifact.digest):
        fields = {"digest": artifact.digest, "content": artifact.content}
        link = append(transaction, artifact.kind, fields)
        transaction.log.add_artifact(artifact.digest, link.seq)
