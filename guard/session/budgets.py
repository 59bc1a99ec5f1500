"""Budget pots. Each keeps a running total, so a decision costs the same however full it is."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from guard.policy.budgets import Budget
from guard.store import Transaction, microseconds
from guard.store.rows import Pot, Spend
from worldstate_providers.exact import MAX_DIGITS, plain_digits
from worldstate_providers.spelling import plain

_FOR_EVER = -(2**62)
# Wide enough for any sum of amounts to be exact.
_SUMS = Context(prec=3 * MAX_DIGITS)
_EMPTY = Pot(_FOR_EVER, Decimal(0))


class Pots:
    """Counts what has been spent.

    A pot is given as its `budget`, with a `seal` or the values of `per` as they are written.
    """

    def __init__(self, transaction: Transaction, budgets: Mapping[str, Budget]) -> None:
        self._transaction, self._budgets = transaction, budgets
        self._counted: list[tuple[Mapping[str, Any], str]] = []
        """The pots that have been read, each with the key that its spends go to."""

    def spent(self, pot: Mapping[str, Any], since: datetime | None, less_call: int) -> Decimal:
        """What was taken from `since` on. Spends dated later than now count too."""
        start = microseconds(since) if since else _FOR_EVER
        keys, total = self._keys(pot), _EMPTY.total
        self._counted.append((pot, keys[0]))
        for key in dict.fromkeys(keys):
            total = _SUMS.add(total, self._total(key, start, less_call))
        return Decimal(plain_digits(total))

    def _total(self, key: str, start: int, less_call: int) -> Decimal:
        if not (pot := self._transaction.pot(key)):
            return Decimal(0)
        total = pot.total
        if start != pot.since and (
            between := self._transaction.amounts_between(key, *sorted((start, pot.since)))
        ):
            total = reduce(_SUMS.subtract if start > pot.since else _SUMS.add, between, total)
            self._transaction.set_pot(key, Pot(start, total))
        for spend in self._transaction.spends_of(less_call) if less_call else ():
            if spend.pot == key and spend.moment >= start:
                total = _SUMS.subtract(total, spend.amount)
        return total

    def reserve(
        self, call: int, pot: Mapping[str, Any], amount: int | Decimal, at: datetime
    ) -> None:
        key = next((key for each, key in self._counted if each is pot), None) or self._keys(pot)[0]
        spend = Spend(call, key, microseconds(at), Decimal(amount))
        self._transaction.add_spend(spend)
        self._add(spend, spend.amount)

    def release(self, call: int) -> None:
        for spend in self._transaction.spends_of(call):
            self._add(spend, spend.amount.copy_negate())
        self._transaction.remove_spends(call)

    def _add(self, spend: Spend, amount: Decimal) -> None:
        since, total = self._transaction.pot(spend.pot) or _EMPTY
        if spend.moment >= since:
            self._transaction.set_pot(spend.pot, Pot(since, _SUMS.add(total, amount)))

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
