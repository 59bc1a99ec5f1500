"""Signed statements of where a log stood, so that it can't be rewritten up to there unnoticed."""

import base64
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from guard.audit.records import Entry, Fault, Report, read_row
from guard.audit.shapes import Digest, Seq
from guard.common.errors import InvalidInputError, TextError
from guard.common.keys import SigningKey, is_signature
from guard.store import chain
from guard.store.audit_table import AuditTable
from worldstate_providers.exact import DataError, loads

# The same key may sign seals. No JWT's signing input starts like this.
_DOMAIN = b"sealguard audit checkpoint v1\n"
_BAD_SIGNATURE = "forged", "the checkpoint's signature is not valid"
_MOST_OTHER_KEYS = 10


class Checkpoint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    v: Literal[1]
    log: Digest
    """The hash of the first record, which tells one log from another."""
    seq: Seq
    hash: Digest
    time: str
    key: str
    signature: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{85}[AQgw]\Z")]

    @classmethod
    def sign(cls, key: SigningKey, log: str, head: chain.Link) -> "Checkpoint":
        now = datetime.now(UTC).isoformat()
        unsigned = cls(1, log, head.seq, head.hash, now, key.public_key, "")
        signature = base64.urlsafe_b64encode(key.sign(unsigned._message())).decode().rstrip("=")
        return msgspec.structs.replace(unsigned, signature=signature)

    def is_genuine(self) -> bool:
        """Whether the key that it names signed it."""
        signature = base64.urlsafe_b64decode(self.signature + "==")
        try:
            return is_signature(self.key, signature, self._message())
        except TextError:
            return False

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def line(self) -> bytes:
        """As the auditor keeps it."""
        return msgspec.json.encode(self) + b"\n"

    @property
    def link(self) -> chain.Link:
        return chain.Link(self.seq, self.hash)

    def _message(self) -> bytes:
        signed = {"log": self.log, "seq": self.seq, "hash": self.hash, "time": self.time}
        return _DOMAIN + chain.canonical(signed).encode()


def read_kept(lines: Iterable[bytes], name: str) -> Iterator[Checkpoint]:
    """The lines that a server sent, or that `guard audit checkpoint` printed."""
    is_empty = True
    for number, line in enumerate(lines, 1):
        if line.removeprefix(BOM_UTF8).strip():
            is_empty = False
            try:
                yield msgspec.convert(loads(line), Checkpoint)
            except (DataError, msgspec.ValidationError) as error:
                raise InvalidInputError(f"{name}:{number}: not a checkpoint: {error}") from None
    if is_empty:
        raise InvalidInputError(f"{name} holds no checkpoint")


def checkpoint_in(entry: Entry) -> Checkpoint | Fault:
    """The checkpoint in a record, if it is genuine and signs the record just before."""
    try:
        checkpoint = msgspec.convert(entry.record.get("checkpoint"), Checkpoint)
    except msgspec.ValidationError as error:
        return entry.fault("malformed", f"not a checkpoint: {error}")
    if not checkpoint.is_genuine():
        return entry.fault(*_BAD_SIGNATURE)
    if (checkpoint.seq, checkpoint.hash) != (entry.seq - 1, entry.record["prev"]):
        detail = f"the records before this checkpoint are not those signed at {checkpoint.time}"
        return entry.fault("rewritten", detail)
    return checkpoint


def last_checkpoint(log: AuditTable, key: str = "") -> Checkpoint | Fault | None:
    if not (row := log.last_checkpoint(key)):
        return None
    return checkpoint_in(entry) if isinstance(entry := read_row(*row), Entry) else entry


class CheckpointCheck:
    """Holds a log to the checkpoints in it, and to those that the auditor kept."""

    def __init__(self, report: Report, keys: Collection[str], kept: Iterable[Checkpoint]) -> None:
        self._report, self._keys = report, keys
        self._first_hash: str | None = None
        self._last_seq = self._covered_seq = 0
        self._other_keys: set[str] = set()
        self._kept: dict[int, list[Checkpoint]] = {}
        self.latest: Checkpoint | None = None
        """The furthest checkpoint that a trusted key signed and that the log agrees with."""
        for checkpoint in kept:
            if not checkpoint.is_genuine():
                report(Fault(_kept_name(checkpoint), *_BAD_SIGNATURE))
            elif self._is_trusted(checkpoint, _kept_name(checkpoint)):
                self._kept.setdefault(checkpoint.seq, []).append(checkpoint)
        self._furthest_kept = self._kept[max(self._kept)][0] if self._kept else None

    @property
    def unsigned(self) -> int:
        """How many records come after the last that a checkpoint vouches for."""
        return self._last_seq - self._covered_seq

    @property
    def covered_seq(self) -> int:
        return self._covered_seq

    def notes(self) -> list[str]:
        said = "a server also signed with {}, which was not given and vouches for nothing"
        return [said.format(key) for key in sorted(self._other_keys)]

    def add(self, entry: Entry) -> None:
        if not entry.is_intact:
            return
        self._last_seq = max(self._last_seq, entry.seq)
        if entry.seq == 1:
            self._first_hash = entry.hash
        for kept in self._kept.pop(entry.seq, ()):
            if self._is_of_this_log(kept, _kept_name(kept)):
                if kept.hash == entry.hash:
                    self._accept(kept, entry.seq)
                else:
                    detail = f"the log up to here is not the one signed at {kept.time}"
                    self._report(entry.fault("rewritten", detail))
        if entry.kind == "checkpoint":
            found, where = checkpoint_in(entry), entry.where
            if isinstance(found, Fault):
                self._report(found)
            elif not self._is_of_this_log(found, where):
                return
            elif entry.record.get("automatic") and self._keys and found.key not in self._keys:
                # Each node may have its own key, and the auditor need trust only one of them.
                if len(self._other_keys) < _MOST_OTHER_KEYS:
                    self._other_keys.add(found.key)
                self._covered_seq += self._covered_seq == found.seq
            elif self._is_trusted(found, where):
                self._accept(found, entry.seq)

    def finish(self, start: chain.Link | None, *, strict: bool) -> None:
        """`start` is the last record that is archived, if the log goes on from an archive."""
        if start and self._furthest_kept and self._furthest_kept.seq <= start.seq:
            # Whoever rewrites a log could call all that was signed archived.
            kept = self._furthest_kept
            if kept.seq < start.seq:
                detail = "its record is archived; put the archive before this log"
                self._report(Fault(_kept_name(kept), "missing", detail))
            elif kept.hash != start.hash:
                detail = f"the log does not go on from the one signed at {kept.time}"
                self._report(Fault(f"seq {start.seq + 1}", "rewritten", detail))
        if (furthest := max(self._kept, default=0)) > self._last_seq:
            kept = self._kept[furthest][0]
            if self._is_of_this_log(kept, _kept_name(kept)):
                detail = f"it ends at seq {self._last_seq}, but had seq {kept.seq} at {kept.time}"
                self._report(Fault("the log", "shortened", detail))
        if self._keys and self.latest is None:
            self._report(Fault("the log", "unsigned", "no valid checkpoint vouches for it"))
        elif strict and self.unsigned:
            where = f"seq {self._covered_seq + 1} to {self._last_seq}"
            self._report(Fault(where, "unsigned", "no checkpoint comes after these records"))

    def _accept(self, checkpoint: Checkpoint, covered_seq: int) -> None:
        if covered_seq >= self._covered_seq:
            self.latest, self._covered_seq = checkpoint, covered_seq

    def _is_trusted(self, checkpoint: Checkpoint, where: str) -> bool:
        if self._keys and checkpoint.key not in self._keys:
            self._report(Fault(where, "unknown key", f"it is signed by {checkpoint.key}"))
        return checkpoint.key in self._keys

    def _is_of_this_log(self, checkpoint: Checkpoint, where: str) -> bool:
        if self._first_hash in (None, checkpoint.log):
            return True
        detail = "the log's first record was replaced, or the checkpoint is of another log"
        self._report(Fault(where, "rewritten", detail))
        return False


def _kept_name(checkpoint: Checkpoint) -> str:
    return f"the kept checkpoint of seq {checkpoint.seq}"
