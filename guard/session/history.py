"""The calls that were allowed, indexed by the arguments that policies look them up by."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from guard.common.errors import LimitError
from guard.conditions.tokens import leaves
from guard.conditions.values import identity
from guard.store import Transaction
from guard.store.rows import CallBody, HistoryIndex, StoredCall
from worldstate_providers.exact import Data
from worldstate_providers.spelling import plain, plain_text

_PAGE = 1000
_MOST_KEYS = 100_000
_NEVER_RAN = ("failed", "released")


class History:
    """Files calls under the keys that they are looked up by, and finds them again."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def hide(self, value: Data) -> list[str]:
        """Enough of a redacted value to match it exactly or loosely, and no more."""
        return [self._transaction.digest(value), self._transaction.digest(plain(value))]

    def add(self, call: StoredCall) -> None:
        self._transaction.add_history(self._entries(call))

    def set_status(self, call: StoredCall, status: str) -> None:
        self._transaction.set_status(call.seq, status)
        if status in _NEVER_RAN:
            # No lookup lists it any more, so a thousand failed retries slow nothing down.
            self._transaction.remove_history(self._entries(call))

    def matching(
        self,
        tool: str,
        keys: Mapping[str, Data],
        *,
        session: str | None,
        succeeded: bool,
        results: bool,
        less_call: int,
        most: int,
    ) -> list[dict[str, Any]]:
        """The calls as conditions see them, oldest first."""
        index = HistoryIndex(session is not None, tuple(sorted(keys)))
        if index not in self._transaction.history_indexes(tool):
            self._build_index(tool, index)
        values = [self._transaction.digest(plain(keys[name])) for name in index.names]
        digest = self._digest(tool, index, session, values)
        statuses = ("succeeded",) if succeeded else ("succeeded", "started", "unknown")
        calls = self._transaction.history(digest, statuses, less_call, most + 1, results=results)
        if len(calls) > most:
            raise LimitError(
                f"more than {most} earlier calls to {tool} match; add a key or a budget"
            )
        found = []
        for call, result in calls:
            is_exact = call.body["tool"] == tool and all(
                self._is_exactly(call.body, *each) for each in keys.items()
            )
            if is_exact or not succeeded:
                item = _item(call) | ({} if is_exact else {"respelt": True})
                found.append({**item, "result": result} if results else item)
        return found

    def _is_exactly(self, body: CallBody, name: str, value: Data) -> bool:
        if name in body["hidden"]:
            return body["hidden"][name][0] == self._transaction.digest(value)
        return identity(body["args"].get(name)) == identity(value)

    def _build_index(self, tool: str, index: HistoryIndex) -> None:
        """The first lookup by some keys indexes the earlier calls, so a new policy sees them."""
        self._transaction.add_history_index(tool, index)
        last = 0
        while page := self._transaction.calls_to(tool, last, _PAGE):
            ran = (call for call in page if call.status not in _NEVER_RAN)
            self._transaction.add_history(
                [(key, call.seq) for call in ran for key in self._keys(index, call)]
            )
            last = page[-1].seq

    def _entries(self, call: StoredCall) -> Iterator[tuple[str, int]]:
        for index in self._transaction.history_indexes(call.tool):
            for key in self._keys(index, call):
                yield key, call.seq

    def _keys(self, index: HistoryIndex, call: StoredCall) -> set[str]:
        """All that a call is found by."""
        choices = [self._spellings(name, call.body) for name in index.names]
        if prod(map(len, choices)) > _MOST_KEYS:
            raise LimitError(f"the call would be in history under more than {_MOST_KEYS} keys")
        return {self._digest(call.tool, index, call.session, each) for each in product(*choices)}

    def _spellings(self, name: str, body: CallBody) -> set[str]:
        """A tool may take `Order` for `order` and `["17"]` for `"17"`, so a lookup finds those."""
        wanted = plain_text(name)
        if hidden := {pair[1] for key, pair in body["hidden"].items() if plain_text(key) == wanted}:
            return hidden
        given = [value for key, value in body["args"].items() if plain_text(key) == wanted]
        return {self._transaction.digest(plain(e)) for e in (*(given or [None]), *leaves(given))}

    def _digest(
        self, tool: str, index: HistoryIndex, session: str | None, values: Sequence[str]
    ) -> str:
        names = [index.by_session, *index.names]
        return self._transaction.digest(tool, names, session if index.by_session else None, values)


def _item(call: StoredCall) -> dict[str, Any]:
    body = call.body
    item: dict[str, Any] = {"id": call.id, "args": body["args"], "agent": body["agent"]}
    item |= {"session": body["session"], "time": body["time"]}
    # A call with no user has no such field: it must not pass for "somebody else".
    item |= {"user": body["user"]} if body["user"] else {}
    item |= {"redacted": sorted(body["hidden"])} if body["hidden"] else {}
    item |= {"withheld": body["withheld"]} if "withheld" in body else {}
    return item | ({} if call.status == "succeeded" else {"open": True})
