"""Budget pots. Each keeps a running total, so a decision costs the same however full it is."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from guard.policy.budgets import Budget
from guard.store import Transaction, microseconds
from worldstate_providers.exact import MAX_DIGITS, plain_digits
from worldstate_providers.spelling import plain

_FOR_EVER = -(2**62)
# Wide enough for any sum of amounts to be exact.
_SUMS = Context(prec=3 * MAX_DIGITS)


class Pots:
    """A pot is given as its `budget`, with a `seal` or the values of `per` as they are written."""

    def __init__(self, transaction: Transaction, budgets: Mapping[str, Budget]) -> None:
        self._transaction, self._budgets = transaction, budgets

    def spent(self, pot: Mapping[str, Any], since: datetime | None, less_call: int) -> Decimal:
        """What was taken from `since` on. Spends dated later than now count too."""
        start = microseconds(since) if since else _FOR_EVER
        totals = (self._total(key, start, less_call) for key in dict.fromkeys(self._keys(pot)))
        return Decimal(plain_digits(reduce(_SUMS.add, totals)))

    def _total(self, key: str, start: int, less_call: int) -> Decimal:
        if not (row := self._transaction.first("SELECT since, total FROM pots WHERE pot = ?", key)):
            return Decimal(0)
        counted_from, total = row[0], Decimal(row[1])
        if start != counted_from:
            query = "SELECT amount FROM spends WHERE pot = ? AND moment >= ? AND moment < ?"
            if between := self._transaction.all(query, key, *sorted((start, counted_from))):
                move = _SUMS.subtract if start > counted_from else _SUMS.add
                total = reduce(move, (Decimal(amount) for (amount,) in between), total)
                self._set(key, start, total)
        if less_call:
            query = "SELECT amount FROM spends WHERE seq = ? AND pot = ? AND moment >= ?"
            for (amount,) in self._transaction.all(query, less_call, key, start):
                total = _SUMS.subtract(total, Decimal(amount))
        return total

    def reserve(
        self, call: int, pot: Mapping[str, Any], amount: int | Decimal, at: datetime
    ) -> None:
        row = call, self._keys(pot)[0], microseconds(at), plain_digits(amount)
        self._transaction.run("INSERT INTO spends VALUES (?, ?, ?, ?)", *row)
        self._add(row[1], row[2], Decimal(amount))

    def release(self, call: int) -> None:
        query = "SELECT pot, moment, amount FROM spends WHERE seq = ?"
        for key, moment, amount in self._transaction.all(query, call):
            self._add(key, moment, Decimal(amount).copy_negate())
        self._transaction.run("DELETE FROM spends WHERE seq = ?", call)

    def _add(self, key: str, moment: int, amount: Decimal) -> None:
        row = self._transaction.first("SELECT since, total FROM pots WHERE pot = ?", key)
        since, total = row or (_FOR_EVER, 0)
        if moment >= since:
            self._set(key, since, _SUMS.add(Decimal(total), amount))

    def _set(self, key: str, since: int, total: Decimal) -> None:
        self._transaction.run(
            "INSERT INTO pots VALUES (?, ?, ?)"
            " ON CONFLICT (pot) DO UPDATE SET since = excluded.since, total = excluded.total",
            *(key, since, plain_digits(total)),
        )

    def _keys(self, pot: Mapping[str, Any]) -> list[str]:
        """Where the pot's spends are kept. New ones go to the first."""
        name, digest = pot["budget"], self._transaction.digest
        budget = self._budgets[name]
        if "seal" in pot:
            names = [*(pool.budget for pool in budget.pools), name]
            if names[0] in self._budgets:  # If the old name is another budget's now, so is its pot.
                names.insert(0, name)
            return [digest("pot", {**pot, "budget": each, "per": None}) for each in names]
        values, keys = dict(zip(budget.keys, plain(pot["per"]), strict=True)), []
        for pool in budget.pools:
            named = {"budget": pool.budget, "per": [values[key] for key in pool.keys]}
            keys.append(digest("pot", named, pool.id) if pool.id else digest("pot", named))
        return keys
