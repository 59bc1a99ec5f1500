"""Signed statements of where a log stood, so that it can't be rewritten up to there unnoticed."""

import base64
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from guard.audit.integrity import ChainCheck
from guard.audit.logs import StoreLog
from guard.audit.records import Digest, Entry, Fault, Report, Seq, read_row
from guard.common.errors import InvalidInputError, TextError
from guard.common.keys import SigningKey, public_key
from guard.store import Store, chain
from guard.store.audit_table import AuditTable
from worldstate_providers.exact import DataError, loads

# The same key may sign seals. No JWT's signing input starts like this.
_DOMAIN = b"sealguard audit checkpoint v1\n"
_BAD_SIGNATURE = "forged", "the checkpoint's signature is not valid"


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
        from cryptography.exceptions import InvalidSignature

        try:
            signature = base64.urlsafe_b64decode(self.signature + "==")
            public_key(self.key).verify(signature, self._message())
        except (InvalidSignature, TextError):
            return False
        return True

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def _message(self) -> bytes:
        signed = {"log": self.log, "seq": self.seq, "hash": self.hash, "time": self.time}
        return _DOMAIN + chain.canonical(signed).encode()


def read_kept(lines: Iterable[bytes], name: str) -> Iterator[Checkpoint]:
    """The lines that `guard audit checkpoint` printed."""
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


def _logged(entry: Entry) -> Checkpoint | Fault:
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


def last_checkpoint(log: AuditTable) -> Checkpoint | Fault | None:
    if not (row := log.last_checkpoint()):
        return None
    return _logged(entry) if isinstance(entry := read_row(*row), Entry) else entry


class CheckpointCheck:
    """Holds a log to the checkpoints in it, and to those that the auditor kept."""

    def __init__(self, report: Report, keys: Collection[str], kept: Iterable[Checkpoint]) -> None:
        self._report, self._keys = report, keys
        self._first_hash: str | None = None
        self._last_seq = self._covered_seq = 0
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
            found, where = _logged(entry), entry.where
            if isinstance(found, Fault):
                self._report(found)
            elif self._is_of_this_log(found, where) and self._is_trusted(found, where):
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


class Signer:
    """Signs a head only once it is seen to descend from the last that this key signed."""

    def __init__(
        self, store: Store, key: SigningKey, report: Report, kept: Checkpoint | None = None
    ) -> None:
        """Whoever rewrites a log can also take its checkpoints out, but not the one `kept`."""
        self._store, self._key, self._report_onward = store, key, report
        self._has_refused = False
        self._own_record = 0
        start = chain.Link(kept.seq, kept.hash) if kept else self._last_signed()
        self._check = ChainCheck(self._report, *start)

    def catch_up(self) -> Iterator[Entry]:
        """Checks the records that are new. Done before `sign`, it keeps the lock's time short."""
        return self._check.over(StoreLog(self._store.log).read(self._check.seq))

    def sign(self) -> Checkpoint | None:
        """None if the log is faulty, or if it holds nothing that this signer hasn't signed."""
        check = self._check
        with self._store.sequencer() as log:
            for _ in check.over(StoreLog(log).read(check.seq)):
                pass
            head = chain.head(log)
            if not self._has_refused and head != (check.seq, check.hash):
                detail = f"it no longer holds seq {check.seq} as that was when it was checked"
                kind = "shortened" if head.seq < check.seq else "rewritten"
                self._report(Fault("the log", kind, detail))
            if self._has_refused or head.seq == self._own_record:
                return None
            checkpoint = Checkpoint.sign(self._key, log.first_hash(), head)
            entry = chain.entry("checkpoint", {"checkpoint": checkpoint.to_dict()}, {})
            log.add(chain.place(entry, head))
        self._own_record = head.seq + 1
        return checkpoint

    def _last_signed(self) -> chain.Link:
        if isinstance(found := last_checkpoint(self._store.log), Fault):
            self._report(found)
        elif found and found.key == self._key.public_key:
            return chain.Link(found.seq, found.hash)
        return chain.Link(0, chain.BEFORE_THE_FIRST)

    def _report(self, fault: Fault) -> None:
        self._has_refused = True
        self._report_onward(fault)
