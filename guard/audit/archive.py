"""Moves the start of a store's log into a file, which the rest stays linked to."""

from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from guard.audit.checkpoints import last_checkpoint
from guard.audit.integrity import ChainCheck
from guard.audit.logs import StoreLog
from guard.audit.records import Fault, read_row
from guard.audit.shapes import MAX_SEQ
from guard.common.errors import GuardError, StoreError
from guard.common.files import creating
from guard.common.render import safe
from guard.session.budget_uses import read_uses
from guard.store import SqlStore, chain, upkeep
from guard.store.backups import Progress
from worldstate_providers.exact import dumps


class Pruned(NamedTuple):
    records: range
    """The seqs of those that were archived."""
    calls: int
    unsigned: bool
    """Whether older records were left, because no checkpoint covers them yet."""


def prune(store: SqlStore, before: datetime, path: Path, progress: Progress) -> Pruned:
    """Nothing is removed until the archive is whole and on disk, and the log has a record of it."""
    upkeep.require_prunable(store)
    read_uses(store)  # Release 0.1.0 named its budgets only in the log.
    earlier = store.log.archive()
    start = chain.Link(earlier.seq, earlier.hash) if earlier else chain.Link(0, "")
    # The signer must find its last checkpoint, or it could be made to sign any log at all.
    if isinstance(signed := last_checkpoint(store.log), Fault):
        _refuse(signed)
    end = signed.seq if signed else chain.head(store.log).seq
    last = start
    if _is_due(store, start.seq + 1, before) and start.seq < end:
        last = _write(store, start, end, before, path, progress)
        if not upkeep.mark_archived(store, start.seq, last):
            raise StoreError(f"the log changed while {path} was written; nothing was removed")
    calls = upkeep.remove_archived(store, progress)
    is_held_back = bool(signed) and last.seq >= end and _is_due(store, end + 2, before)
    return Pruned(range(start.seq + 1, last.seq + 1), calls, is_held_back)


def _write(
    store: SqlStore, start: chain.Link, end: int, before: datetime, path: Path, progress: Progress
) -> chain.Link:
    """As an export would have it, with the artifacts that earlier archives hold too."""
    check = ChainCheck(_refuse, *start)
    with creating(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        for item in StoreLog(store.log).read():
            if isinstance(item, Fault):
                _refuse(item)
            if item.seq > start.seq:
                if item.seq > end or item.logged_at >= before:
                    break
                check.add(item)
                progress("records archived", 1)
            file.write(f"{safe(dumps(item.exported()))}\n")
        # The erasure that accounts for an erased record may come later, and stay in the log.
        check.report_gaps(is_read=check.starts_late)
    assert check.hash is not None
    return chain.Link(check.seq, check.hash)


def _is_due(store: SqlStore, seq: int, before: datetime) -> bool:
    for row in islice(store.log.between(seq - 1, MAX_SEQ), 1):
        if isinstance(item := read_row(*row), Fault):
            _refuse(item)
        return item.logged_at < before
    return False


def _refuse(fault: Fault) -> NoReturn:
    raise GuardError(f"the log is damaged, so nothing was removed ({fault})")
