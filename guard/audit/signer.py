"""Adds checkpoints to a store's log, but never to one that was rewritten since the last."""

from collections.abc import Generator, Iterator
from hashlib import sha256

import msgspec

from guard.audit.checkpoints import Checkpoint, checkpoint_in, last_checkpoint
from guard.audit.integrity import ChainCheck
from guard.audit.logs import StoreLog
from guard.audit.records import Fault, Report
from guard.common.keys import SigningKey
from guard.store import Store, chain
from guard.store.audit_table import AuditTable, Record

_START = chain.Link(0, chain.BEFORE_THE_FIRST)


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    kind: str
    v: int
    seq: int
    prev: str
    ledger: msgspec.Raw
    body: msgspec.Raw


_ENVELOPES = msgspec.json.Decoder(_Envelope)


class Signer:
    """Signs a head only once it is seen to descend from the last that this key signed."""

    def __init__(
        self,
        store: Store,
        key: SigningKey,
        report: Report,
        kept: Checkpoint | None = None,
        *,
        is_automatic: bool = False,
    ) -> None:
        """Whoever rewrites a log can also take its checkpoints out, but not the one `kept`."""
        self._store, self._key, self._report_onward = store, key, report
        self._is_automatic, self._has_refused = is_automatic, False
        self._has_news = not is_automatic
        """Checkpoints are no news, or two signers would keep each other busy for ever."""
        self._checked = self._start(kept)

    def catch_up(self) -> Iterator[object]:
        """Checks the records that are new. Done before `sign`, it keeps the lock's time short."""
        return self._check(self._store.log)

    def sign(self) -> Checkpoint | None:
        """None if the log is faulty, or if it holds nothing that this signer hasn't signed."""
        if not self._has_news and chain.head(self._store.log) == self._checked:
            return None
        with self._store.sequencer() as log:
            for _ in self._check(log):
                pass
            head, checked = chain.head(log), self._checked
            if not self._has_refused and head != checked:
                detail = f"it no longer holds seq {checked.seq} as that was when it was checked"
                kind = "shortened" if head.seq < checked.seq else "rewritten"
                self._report(Fault("the log", kind, detail))
            if self._has_refused or not (self._has_news and head.seq):
                return None
            checkpoint = Checkpoint.sign(self._key, log.first_hash(), head)
            marks = {"automatic": True} if self._is_automatic else {}
            entry = chain.entry("checkpoint", {"checkpoint": checkpoint.to_dict(), **marks}, {})
            log.add(chain.place(entry, head))
        self._has_news = False
        return checkpoint

    def _start(self, kept: Checkpoint | None) -> chain.Link:
        log, key = self._store.log, self._key.public_key
        archive = log.archive()
        # Another process with this key may have signed on, and the log been pruned up to there.
        if kept and not (archive and kept.seq < archive.seq):
            return kept.link
        if isinstance(found := last_checkpoint(log, key), Fault):
            self._report(found)
        elif found and found.key == key and not (kept and found.seq < kept.seq):
            return found.link
        return kept.link if kept else _START

    def _check(self, log: AuditTable) -> Iterator[object]:
        if (yield from self._skim(log)):
            return
        check = ChainCheck(self._report, *self._checked)
        for entry in check.over(StoreLog(log).read(check.seq)):
            if entry.kind != "checkpoint":
                self._has_news = True
            elif isinstance(found := checkpoint_in(entry), Fault):
                self._report(found)
            yield entry
        self._checked = chain.Link(check.seq, check.hash or chain.BEFORE_THE_FIRST)

    def _skim(self, log: AuditTable) -> Generator[object, None, bool]:
        """Whether the new records are plainly sound, by the hashes of their text as it stands.

        A server signs in a process that decides, and parsing each record would slow that down.
        """
        link = self._checked
        for row in log.between(link.seq, chain.head(log).seq):
            if not (kind := _kind_if_next(row, link)):
                return False
            self._has_news |= kind != "checkpoint"
            link = chain.Link(row.seq, row.hash)
            yield row
        self._checked = link
        return True

    def _report(self, fault: Fault) -> None:
        self._has_refused = True
        self._report_onward(fault)


def _kind_if_next(row: Record, previous: chain.Link) -> str | None:
    try:
        record = _ENVELOPES.decode(row.body)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return None
    place = previous.seq + 1, previous.hash
    digests = (sha256(part).hexdigest() for part in (record.ledger, record.body))
    is_next = record.v == 2 and (record.seq, record.prev) == place and row.seq == record.seq
    is_sound = is_next and chain.envelope_hash(record.kind, *place, *digests) == row.hash
    return record.kind if is_sound else None
