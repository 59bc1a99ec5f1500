"""The audit log's hash chain. Each record names the hash of the one before it.

A record's hash covers only its envelope, which has the digests of its ledger and its body. So the
costly parts are made outside any lock, and either can be withheld without breaking the chain.
"""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple

from msgspec import Struct

from guard.common.errors import LimitError
from guard.store.audit_table import AuditTable, Record
from worldstate_providers.exact import MAX_DIGITS, DataError, encode_normalised, loads

RECORD_VERSION = 2
BEFORE_THE_FIRST = "0" * 64
MAX_RECORD_BYTES = 256 * 1024 * 1024
MAX_RECORD_DEPTH = 256
ARTIFACT_KINDS = ("policy", "programs", "outline")
"""Logged once, under a name that their content gives."""
SESSION_KINDS = (
    *("session_opened", "goal_extended", "user_bound", "claims_attached", "session_closed"),
)
LISTED_KINDS = ("listing", "result", "call")
"""Logged once too, and hold what decisions have read of the past."""
ERASED = '{"erased":'
"""How the text of an erased record starts."""
LEDGER_FIELDS = frozenset(
    {
        *("logged_at", "now", "read", "wrote", "pots", "decision_id", "decision", "reason"),
        *("policy", "outline", "dry_run", "ran_anyway", "revalidates", "repeats", "approval_id"),
        *("under_approval", "granted", "scope", "status", "recorded_at", "seal", "seals"),
        *(
            "expires",
            "event",
            "revision",
            "digest",
            "checkpoint",
            "archive",
            "erased_records",
            "stubs",
            "overrule",
        ),
    }
)
"""None of these can hold personal data. Every other field of a record is in its body."""

_ENVELOPE_BYTES = 1024
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_LONG_NUMBER = b"0" * MAX_DIGITS
_DEEPER = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_NO_BRACKETS = bytes(each for each in range(256) if each not in _DEEPER)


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
    opened = private.count(b"[") + private.count(b"{")
    if opened >= MAX_RECORD_DEPTH or len(private) >= MAX_DIGITS or len(public) >= MAX_DIGITS:
        _require_readable(b"[%b,%b]" % (public, private))
    digests = sha256(public).hexdigest(), sha256(private).hexdigest()
    return Entry(kind, ledger.get("decision_id"), public.decode(), private.decode(), *digests, once)


def named(kind: str, name: str, content: Any, **ledger: Any) -> Entry:
    """What is logged once, and which later records refer to by its name."""
    return entry(kind, {"digest": name, **ledger}, {"content": content}, name)


def name_of(kind: str, content: Any) -> str:
    """Of a policy, the rule programs or an outline, whose name is in every decision's record."""
    return digest_of(content)[: 32 if kind == "outline" else 64]


def is_artifact(record: Record) -> bool:
    """By its text's start. In version 1 the keys were sorted, and only these had `content`."""
    starts = '{"content":', *(f'{{"kind":"{kind}",' for kind in ARTIFACT_KINDS)
    return isinstance(record.body, str) and record.body.startswith(starts)


def _require_readable(text: bytes) -> None:
    """Parsing is slow, so it is left for a record that a quick look finds near a limit."""
    room = MAX_RECORD_BYTES - _ENVELOPE_BYTES
    outside_strings = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    brackets = outside_strings.translate(None, _NO_BRACKETS)
    is_deep = max(accumulate(map(_DEEPER.__getitem__, brackets))) > MAX_RECORD_DEPTH
    if is_deep or len(text) > room or _LONG_NUMBER in outside_strings.translate(_DIGITS_AS_ZEROS):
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


def canonical(data: Any) -> str:
    """The text that is hashed: compact, keys sorted, each number in its one spelling."""
    return encode_normalised(data).decode()


def digest_of(data: Any) -> str:
    return sha256(canonical(data).encode()).hexdigest()


def head(log: AuditTable) -> Link:
    return Link(*log.last() or (0, BEFORE_THE_FIRST))
