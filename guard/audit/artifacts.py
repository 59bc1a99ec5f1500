"""The policies and rule programs that a log has shown so far."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from os import SEEK_END
from typing import IO, Any

from guard.audit.records import ARTIFACT_KINDS, Entry
from guard.engine.record import policy_from
from guard.policy.model import Policy
from guard.store import chain
from worldstate_providers.exact import reload

LOADED_AT_ONCE = 8


class Artifacts:
    """A pipe can't be read twice and a log may hold any number, so they wait on disk."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._places: dict[tuple[str, str], tuple[int, int]] = {}
        self.policy = lru_cache(LOADED_AT_ONCE)(self._policy)

    def add(self, entry: Entry) -> None:
        record = entry.record
        if entry.kind in ARTIFACT_KINDS and chain.digest_of(record["content"]) == record["digest"]:
            start = self._spool.seek(0, SEEK_END)
            size = self._spool.write(chain.canonical(record["content"]).encode())
            self._places[entry.kind, record["digest"]] = start, size

    def decisions(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Those that can be examined. The chain check has reported any other."""
        for entry in entries:
            if entry.is_intact:
                self.add(entry)
                named = ((kind, entry.record[kind]) for kind in ARTIFACT_KINDS)
                if entry.kind == "decision" and all(each in self._places for each in named):
                    yield entry

    def content(self, kind: str, digest: str) -> Any:
        start, size = self._places[kind, digest]
        self._spool.seek(start)
        return reload(self._spool.read(size))

    def _policy(self, digest: str) -> Policy:
        return policy_from(self.content("policy", digest))


@contextmanager
def kept_artifacts() -> Iterator[Artifacts]:
    with tempfile.SpooledTemporaryFile(4 * 1024 * 1024) as spool:
        yield Artifacts(spool)


def first_line(error: Exception) -> str:
    """Why a record's data couldn't be used, in few enough words for a fault."""
    said = str(error).partition("\n")[0][:300]
    return f"it lacks {said}" if isinstance(error, KeyError) else said or type(error).__name__
