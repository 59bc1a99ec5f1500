"""The calls that were allowed, indexed by the arguments that policies look them up by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from guard.common.errors import LimitError
from guard.conditions.tokens import leaves
from guard.conditions.values import identity
from guard.store import Transaction
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain, plain_text

_PAGE = 1000
_MOST_KEYS = 100_000
_STILL_OPEN = ", 'started', 'unknown'"


@dataclass(frozen=True)
class StoredCall:
    seq: int
    id: str
    session: str | None
    """The session's `uid`."""
    status: str
    """started, succeeded, failed, unknown, or released by a revalidation."""
    body: dict[str, Any]
    """What history shows of it, and `hidden`: two digests for each redacted argument."""


class History:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def get(self, decision_id: str) -> StoredCall | None:
        query = "SELECT seq, id, session, status, body FROM calls WHERE id = ?"
        row = self._transaction.first(query, decision_id)
        return StoredCall(row[0], row[1], row[2], row[3], reload(row[4])) if row else None

    def latest(self) -> int:
        return int(self._transaction.first("SELECT MAX(seq) FROM calls")[0] or 0)

    def hide(self, value: Any) -> list[str]:
        """Enough of a redacted value to match it exactly or loosely, and no more."""
        return [self._transaction.digest(value), self._transaction.digest(plain(value))]

    def add(
        self,
        decision_id: str,
        session: str | None,
        body: dict[str, Any],
        request: Any,
        passed: str | None,
    ) -> StoredCall:
        call = StoredCall(self.latest() + 1, decision_id, session, "started", body)
        tool = dumps(_filed_under(body))
        row = call.seq, call.id, tool, session, call.status, dumps(body), dumps(request), passed
        self._transaction.run("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)", *row)
        self._transaction.run_for_each("INSERT INTO history VALUES (?, ?)", self._rows(call))
        return call

    def amend(self, call: StoredCall, **changes: Any) -> None:
        body = dumps({**call.body, **changes})
        self._transaction.run("UPDATE calls SET body = ? WHERE seq = ?", body, call.seq)

    def set_status(self, call: StoredCall, status: str) -> None:
        self._transaction.run("UPDATE calls SET status = ? WHERE seq = ?", status, call.seq)
        if status in ("failed", "released"):
            # No lookup lists it any more, so a thousand failed retries slow nothing down.
            statement = "DELETE FROM history WHERE digest = ? AND seq = ?"
            self._transaction.run_for_each(statement, self._rows(call))

    def matching(
        self,
        tool: str,
        keys: Mapping[str, Any],
        *,
        session: str | None,
        succeeded: bool,
        results: bool,
        less_call: int,
        most: int,
    ) -> list[dict[str, Any]]:
        index: list[Any] = [session is not None, *sorted(keys)]
        self._build_index(tool, index)
        values = [self._transaction.digest(plain(keys[name])) for name in index[1:]]
        rows = self._transaction.all(
            f"SELECT id, status, body, {'result' if results else 'NULL'} FROM history"
            " JOIN calls USING (seq) WHERE digest = ? AND seq <> ?"
            f" AND status IN ('succeeded'{'' if succeeded else _STILL_OPEN}) ORDER BY seq LIMIT ?",
            *(self._digest(tool, index, session, values), less_call, most + 1),
        )
        if len(rows) > most:
            raise LimitError(
                f"more than {most} earlier calls to {tool} match; add a key or a budget"
            )
        found = []
        for decision_id, status, text, result in rows:
            body = reload(text)
            is_exact = body["tool"] == tool and all(
                self._is_exactly(body, *e) for e in keys.items()
            )
            if is_exact or not succeeded:
                # A call with no user has no such field: it must not pass for "somebody else".
                fields = ("args", "agent", "session", "time", *(["user"] if body["user"] else []))
                item = {"id": decision_id, **{name: body[name] for name in fields}}
                item |= {"redacted": sorted(body["hidden"])} if body["hidden"] else {}
                item |= {"withheld": body["withheld"]} if "withheld" in body else {}
                item |= {} if is_exact else {"respelt": True}
                item |= {} if status == "succeeded" else {"open": True}
                found.append({**item, "result": result and reload(result)} if results else item)
        return found

    def _is_exactly(self, body: Mapping[str, Any], name: str, value: Any) -> bool:
        if name in body["hidden"]:
            return bool(body["hidden"][name][0] == self._transaction.digest(value))
        return identity(body["args"].get(name)) == identity(value)

    def _build_index(self, tool: str, index: Sequence[Any]) -> None:
        """The first lookup by some keys indexes the earlier calls, so a new policy sees them."""
        known = dumps(tool), dumps(index)
        if self._transaction.first(
            "SELECT 1 FROM history_indexes WHERE tool = ? AND names = ?", *known
        ):
            return
        self._transaction.run("INSERT INTO history_indexes VALUES (?, ?)", *known)
        query = (
            "SELECT seq, session, body FROM calls WHERE tool = ? AND seq > ?"
            " AND status NOT IN ('failed', 'released') ORDER BY seq LIMIT ?"
        )
        last = 0
        while page := self._transaction.all(query, known[0], last, _PAGE):
            rows = [
                (key, seq)
                for seq, uid, body in page
                for key in self._keys(index, uid, reload(body))
            ]
            self._transaction.run_for_each("INSERT INTO history VALUES (?, ?)", rows)
            last = page[-1][0]

    def _rows(self, call: StoredCall) -> Iterator[tuple[str, int]]:
        query = "SELECT names FROM history_indexes WHERE tool = ?"
        for (index,) in self._transaction.all(query, dumps(_filed_under(call.body))):
            for key in self._keys(reload(index), call.session, call.body):
                yield key, call.seq

    def _keys(self, index: Sequence[Any], session: str | None, body: Mapping[str, Any]) -> set[str]:
        """All that a call is found by. An index is whether it is by session, and then names."""
        choices = [self._spellings(name, body) for name in index[1:]]
        if prod(map(len, choices)) > _MOST_KEYS:
            raise LimitError(f"the call would be in history under more than {_MOST_KEYS} keys")
        tool = _filed_under(body)
        return {self._digest(tool, index, session, values) for values in product(*choices)}

    def _spellings(self, name: str, body: Mapping[str, Any]) -> set[str]:
        """A tool may take `Order` for `order` and `["17"]` for `"17"`, so a lookup finds those."""
        wanted = plain_text(name)
        if hidden := {pair[1] for key, pair in body["hidden"].items() if plain_text(key) == wanted}:
            return hidden
        given = [value for key, value in body["args"].items() if plain_text(key) == wanted]
        return {self._transaction.digest(plain(e)) for e in (*(given or [None]), *leaves(given))}

    def _digest(
        self, tool: str, index: Sequence[Any], session: str | None, values: Sequence[str]
    ) -> str:
        return self._transaction.digest(tool, index, session if index[0] else None, values)


def _filed_under(body: Mapping[str, Any]) -> str:
    """The tool's name as the policy spells it."""
    return str(body.get("known_as") or body["tool"])
