"""What the parts of the ledger check share: their tables, and what they have found."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any, TypeVar

from guard.audit.records import Entry, Report
from guard.common.wording import counted
from guard.policy.model import Policy
from guard.runtime.listings import ErasedError, NotLoggedError
from guard.session.renames import link_aliases, names_of, note_spelling, spellings_of
from guard.store import Transaction, microseconds, open_store
from guard.store.temporary import TemporaryDatabase
from worldstate_providers.exact import encode_normalised

ResultT = TypeVar("ResultT")


class Books:
    """Whatever grows with the log is kept in `database`."""

    entry: Entry
    """The record that is being checked."""

    def __init__(self, database: TemporaryDatabase, report: Report) -> None:
        self.run, self.first, self._report = database.run, database.first, report
        self.has_past = False
        """Whether the store may hold what no record shows, so that only a shortfall is a fault."""
        self.has_erasure = False
        """Whether the store may have lost what an earlier copy of a record still shows."""
        self.has_unexplained = False
        """Whether a record rested on such state, and so was taken at its word."""
        self._left: dict[str, tuple[int, int, int]] = {}
        self._renames = open_store(None)
        self.names_of = lru_cache(256)(partial(self._names, names_of))
        """Each name that a policy's tool has had, and whether calls to it are surely its own."""
        self.spellings_of = lru_cache(256)(partial(self._names, spellings_of))
        self.note_spelling = lru_cache(1024)(self._note_spelling)

    def contradicts(self, seq: int | None, detail: str) -> None:
        """`seq` is the earlier record that shows otherwise, if there is one."""
        other = f" (see seq {seq})" if seq else ""
        self._report(self.entry.fault("inconsistent", detail + other))

    def unexplained(self, seq: int | None, detail: str) -> None:
        """The record rests on something that no earlier one shows."""
        if self.has_past:
            self.has_unexplained = True
            self.leave("rested on state from before the log, or that version 1 didn't log")
        else:
            self.contradicts(seq, detail)

    def lacks(self, error: NotLoggedError) -> None:
        """The record names another that isn't there."""
        if isinstance(error, ErasedError):
            self.leave("read a list that is erased")
        else:
            self.unexplained(None, str(error))

    def leave(self, what: str) -> None:
        """Counts the record among those that something is left unchecked of."""
        seq = self.entry.seq
        count, first, last = self._left.get(what, (0, seq, 0))
        self._left[what] = count + (seq != last), first, seq

    def notes(self) -> list[str]:
        return [
            f"{counted(count, 'record')} {what} (seq {first}{f' to {last}' * (last != first)})"
            for what, (count, first, last) in self._left.items()
        ]

    def link(self, policy: Policy) -> None:
        """A rename holds under every later policy too."""
        if policy.tool_aliases:
            self._renames.run(partial(link_aliases, policy=policy))
            self.names_of.cache_clear()
            self.spellings_of.cache_clear()

    def with_renames(self, read: Callable[[Transaction], ResultT]) -> ResultT:
        return self._renames.run(read)

    def _note_spelling(self, tool: str) -> None:
        self._renames.run(partial(note_spelling, name=tool, is_bounded=False))
        self.spellings_of.cache_clear()

    def _names(self, find: Callable[..., Any], policy: Policy, tool: str) -> dict[str, bool]:
        return self.with_renames(lambda it: {e.name: sure for e, sure in find(it, policy, tool)})


def key_of(*parts: Any) -> bytes:
    """Equal for equal data, and of one size however long that is."""
    return blake2b(encode_normalised(parts), digest_size=16).digest()


def moment_of(text: str) -> int:
    return microseconds(datetime.fromisoformat(text))
