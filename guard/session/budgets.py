"""Budget pots. Each keeps a running total, so a decision costs the same however full it is."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Context, Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

from msgspec.structs import replace

from guard.common.lanes import Lane, needs
from guard.policy.budgets import Budget, Pool
from guard.session.dates import FAR, is_ahead
from guard.session.secrecy import required_key
from guard.store import Transaction, Unprepared, microseconds, rows
from guard.store.table import Index, Table
from worldstate_providers.exact import MAX_DIGITS, plain_digits
from worldstate_providers.spelling import plain

_MOST_BETWEEN = 16
_FAR = FAR // timedelta.resolution
_FOR_EVER = -(2**62)
# Wide enough for any sum of amounts to be exact.
_SUMS = Context(prec=3 * MAX_DIGITS)
_FORMER_SPENDS = Index[str, rows.Spend](
    Table[Any, rows.Spend]("spends", rows.Spend, "seq pot", json="amount"), "pot", "moment"
)
"""Read with no version: that would put a digest that can be guessed into the audit log."""


class _Place(NamedTuple):
    key: str
    is_former: bool = False
    """Whether it is from before its pool was secret. Such a pot can only shrink."""


class Pots:
    """Counts what has been spent.

    A pot is given as its `budget`, with a `seal` or the values of `per` as they are written.
    """

    def __init__(
        self, transaction: Transaction, budgets: Mapping[str, Budget], now: datetime | None = None
    ) -> None:
        """`now` is the gate's time, unless the call has brought its own."""
        self._transaction, self._budgets, self._now = transaction, budgets, now
        self._most_between = 0 if transaction.pots is None else _MOST_BETWEEN
        self._counted: dict[int, tuple[object, str]] = {}
        """By its `id`, each pot that has been read, with the key that its spends go to."""

    def spent(
        self,
        pot: Mapping[str, Any],
        since: datetime | None,
        less_call: int,
        also: Iterable[Mapping[str, Any]] = (),
        *,
        is_redacted: bool = False,
    ) -> Decimal:
        """What was taken from `since` on, or from the pots that it `also` has been."""
        start = microseconds(since) if since else _FOR_EVER
        places = [e for each in (pot, *also) for e in self._places(each, is_redacted)]
        self._counted[id(pot)], total = (pot, places[0].key), Decimal(0)
        for key, is_former in dict.fromkeys(places):
            if is_former:
                spends = self._transaction.find(_FORMER_SPENDS, key, after=start - 1)
                total = reduce(_SUMS.add, (e.amount for e in spends if e.seq != less_call), total)
            else:
                total = _SUMS.add(total, self._total(key, start, less_call))
        return Decimal(plain_digits(total))

    def _total(self, key: str, start: int, less_call: int) -> int | Decimal:
        pot, between = self._transaction.pot(key, start)
        if pot and self._now and start != _FOR_EVER and pot.latest - start > _FAR:
            pot, between = self._redated(pot, start, microseconds(self._now)) or (pot, between)
        total = pot.total if pot else 0
        if pot and between:
            move = _SUMS.subtract if start > pot.counted_from else _SUMS.add
            total = reduce(move, (spend.amount for spend in between), total)
            # Seldom, because a reader that writes gets in other readers' way.
            if len(between) > self._most_between:
                self._transaction.put(rows.POTS, replace(pot, counted_from=start, total=total))
        if (noted := self._transaction.pots) is not None:
            noted.setdefault(key, [None, None, 0])[:2] = (
                None if start == _FOR_EVER else start,
                total,
            )
        for own in self._spends_of(less_call) if less_call else ():
            if own.pot == key and own.moment >= start:
                total = _SUMS.subtract(total, own.amount)
        return total

    def _redated(
        self, pot: rows.Pot, start: int, now: int
    ) -> tuple[rows.Pot | None, list[rows.Spend]] | None:
        """Spends that are dated far ahead count for one window from when they were first seen.

        Until then they keep their dates, since it may be this gate's clock that is wrong.
        """
        transaction = self._transaction
        if pot.latest - now <= _FAR or (pot.seen is not None and pot.seen >= start):
            return None
        if pot.seen is None:
            transaction.put(rows.POTS, replace(pot, seen=now))
            return transaction.pot(pot.pot, start)
        needs(Lane.HEAVY)
        total = pot.total
        for spend in transaction.find(rows.SPENDS_BY_POT, pot.pot, after=now + _FAR):
            transaction.put(rows.SPENDS, replace(spend, moment=pot.seen))
            change = (pot.seen >= pot.counted_from) - (spend.moment >= pot.counted_from)
            total = _SUMS.fma(change, spend.amount, total)
        transaction.put(rows.POTS, replace(pot, total=total, latest=now + _FAR, seen=None))
        return transaction.pot(pot.pot, start)

    def reserve(
        self, call: int, pot: Mapping[str, Any], amount: int | Decimal, at: datetime, now: datetime
    ) -> None:
        """`at` is the call's time, and `now` the gate's."""
        _, key = self._counted.get(id(pot)) or (pot, self._places(pot, False)[0].key)
        self._transaction.add(rows.SPENDS, spend := rows.Spend(call, key, microseconds(at), amount))
        row = self._added(spend, amount)
        if at is not now and is_ahead(at, now):
            row = replace(row, latest=max(row.latest, spend.moment), seen=microseconds(now))
        elif spend.moment >= row.latest - _FAR:  # If those are misdated, then so is this one.
            row = replace(row, latest=max(row.latest, spend.moment), seen=None)
        self._transaction.put(rows.POTS, row)

    def release(self, call: int) -> None:
        for spend in self._spends_of(call):
            self._transaction.put(rows.POTS, self._added(spend, _SUMS.minus(spend.amount)))
        self._transaction.clear(rows.SPENDS_BY_CALL, call)

    def _spends_of(self, call: int) -> Iterator[rows.Spend]:
        """No key covers the search, so a spend may have been redated before its pot is read."""
        for spend in self._transaction.find(rows.SPENDS_BY_CALL, call):
            if (pot := self._transaction.get(rows.POTS, spend.pot)) and spend.moment > pot.latest:
                yield self._transaction.get(rows.SPENDS, (call, spend.pot)) or spend
            else:
                yield spend

    def _added(self, spend: rows.Spend, amount: int | Decimal) -> rows.Pot:
        key = spend.pot
        pot = self._transaction.get(rows.POTS, key) or rows.Pot(key, _FOR_EVER, 0, _FOR_EVER, None)
        if (noted := self._transaction.pots) is not None:
            figures = noted.setdefault(key, [None, None, 0])
            figures[2] = _SUMS.add(figures[2], amount)
        is_counted = spend.moment >= pot.counted_from
        return replace(pot, total=_SUMS.add(pot.total, amount)) if is_counted else pot

    def _places(self, pot: Mapping[str, Any], is_redacted: bool) -> list[_Place]:
        """Where the pot's spends are kept. New ones go to the first."""
        name, digest = pot["budget"], self._transaction.digest
        budget = self._budgets[name]
        if "seal" in pot:
            names = [*(pool.budget for pool in budget.pools), name]
            if names[0] in self._budgets:  # If the old name is another budget's now, so is its pot.
                names.insert(0, name)
            return [_Place(digest("pot", {**pot, "budget": e, "per": None})) for e in names]
        values, places = dict(zip(budget.keys, plain(pot["per"]), strict=True)), []
        # Whatever its keys read today, they may once have read a redacted argument.
        may_be_secret = self._transaction.keys.file and budget.keys
        for pool in budget.pools:
            named = {"budget": pool.budget, "per": [values[key] for key in pool.keys]}
            if not pool.id:
                places.append(_Place(digest("pot", named), is_redacted))
            elif may_be_secret and self._is_secret(pool, is_redacted):
                key = digest("pot", named, pool.id)
                places += _Place(required_key(self._transaction).over(key)), _Place(key, True)
            else:
                places.append(_Place(digest("pot", named, pool.id)))
        return places

    def _is_secret(self, pool: Pool, is_redacted: bool) -> bool:
        """Whether a pool's pots are under the store's key. It is so for good, once one must be."""
        name = self._transaction.digest("pool", pool.id)
        is_secret = self._transaction.get(rows.SECRECY, name) is not None
        if is_redacted and not is_secret:
            # Committed by itself, so that no spend can go to a former pot after that is read.
            raise Unprepared(lambda store: store.run(partial(_make_secret, name)))
        return is_secret


def _make_secret(pool: str, transaction: Transaction) -> None:
    required_key(transaction)
    transaction.put(rows.SECRECY, rows.Setting(pool, "secret"))
