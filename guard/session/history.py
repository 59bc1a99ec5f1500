"""The calls that were allowed, indexed by the arguments that policies look them up by."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from guard.common.errors import LimitError
from guard.conditions.tokens import leaves
from guard.conditions.values import identity
from guard.store import Transaction, rows
from guard.store.rows import CallBody, StoredCall
from worldstate_providers.exact import Data, dumps, reload
from worldstate_providers.spelling import plain, plain_text

_PAGE = 1000
_MOST_KEYS = 100_000


class History:
    """Files calls under the keys that they are looked up by, and finds them again."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def hide(self, value: Data) -> list[str]:
        """Enough of a redacted value to match it exactly, loosely or by an item, and no more."""
        digest = self._transaction.digest
        items = {digest(plain(leaf)) for leaf in leaves(value) if leaf is not value}
        return [digest(value), digest(plain(value)), *sorted(items)]

    def add(self, call: StoredCall) -> None:
        self._transaction.add(rows.HISTORY, *self._entries(call))

    def remove(self, call: StoredCall) -> None:
        """So that a thousand failed retries slow no lookup down."""
        self._transaction.remove(rows.HISTORY, *map(rows.HISTORY.key_of, self._entries(call)))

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
        index: list[Any] = [session is not None, *sorted(keys)]
        self._build_index(tool, index)
        values = [self._transaction.digest(plain(keys[name])) for name in index[1:]]
        digest = self._digest(tool, index, session, values)
        statuses = ("succeeded",) if succeeded else ("succeeded", "started", "unknown")
        calls = self._transaction.history(digest, statuses, less_call, most + 1, results=results)
        if len(calls) > most:
            raise LimitError(
                f"more than {most} earlier calls to {tool} match; add a key or a budget"
            )
        found = []
        for call in calls:
            is_exact = call.body["tool"] == tool and all(
                self._is_exactly(call.body, *each) for each in keys.items()
            )
            if is_exact or not succeeded:
                item = _item(call) | ({} if is_exact else {"respelt": True})
                found.append({**item, "result": reload(call.result or "null")} if results else item)
        return found

    def _is_exactly(self, body: CallBody, name: str, value: Data) -> bool:
        if name in body["hidden"]:
            return body["hidden"][name][0] == self._transaction.digest(value)
        return identity(body["args"].get(name)) == identity(value)

    def _build_index(self, tool: str, index: Sequence[Any]) -> None:
        """The first lookup by some keys indexes the earlier calls, so a new policy sees them."""
        if self._transaction.get(rows.HISTORY_INDEXES, key := (tool, dumps(index))):
            return
        self._transaction.add(rows.HISTORY_INDEXES, rows.HistoryIndex(*key))
        last = 0
        while page := self._transaction.find(rows.CALLS_BY_TOOL, tool, after=last, most=_PAGE):
            ran = (call for call in page if call.status not in ("failed", "released"))
            self._transaction.add(
                rows.HISTORY, *(e for call in ran for e in self._under(index, call))
            )
            last = page[-1].seq

    def _entries(self, call: StoredCall) -> Iterator[rows.HistoryEntry]:
        for index in self._transaction.find(rows.HISTORY_INDEXES_BY_TOOL, call.tool):
            yield from self._under(reload(index.names), call)

    def _under(self, index: Sequence[Any], call: StoredCall) -> list[rows.HistoryEntry]:
        """All that a call is found by. An index is whether it is by session, and then names."""
        choices = [self._spellings(name, call.body) for name in index[1:]]
        if prod(map(len, choices)) > _MOST_KEYS:
            raise LimitError(f"the call would be in history under more than {_MOST_KEYS} keys")
        digests = (self._digest(call.tool, index, call.session, each) for each in product(*choices))
        return [rows.HistoryEntry(digest, call.seq) for digest in digests]

    def _spellings(self, name: str, body: CallBody) -> set[str]:
        """A tool may take `Order` for `order` and `["17"]` for `"17"`, so a lookup finds those."""
        wanted = plain_text(name)
        if hidden := [each for key, each in body["hidden"].items() if plain_text(key) == wanted]:
            return {digest for digests in hidden for digest in digests[1:]}
        given = [value for key, value in body["args"].items() if plain_text(key) == wanted]
        return {self._transaction.digest(plain(e)) for e in (*(given or [None]), *leaves(given))}

    def _digest(
        self, tool: str, index: Sequence[Any], session: str | None, values: Sequence[str]
    ) -> str:
        return self._transaction.digest(tool, index, session if index[0] else None, values)


def _item(call: StoredCall) -> dict[str, Any]:
    body = call.body
    item: dict[str, Any] = {"id": call.id, "args": body["args"], "agent": body["agent"]}
    item |= {"session": body["session"], "time": body["time"]}
    # A call with no user has no such field: it must not pass for "somebody else".
    item |= {"user": body["user"]} if body["user"] else {}
    item |= {"redacted": sorted(body["hidden"])} if body["hidden"] else {}
    item |= {"withheld": body["withheld"]} if "withheld" in body else {}
    return item | ({} if call.status == "succeeded" else {"open": True})
