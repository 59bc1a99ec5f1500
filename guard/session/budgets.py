"""Budget pots. Each keeps a running total, so a decision costs the same however full it is.

A budget of distinct values has a pot for each value, from which each call that has it spends 1.
The pot that counts the values holds, for each, one spend of no call, dated as its latest call is.
So its total over any window is the number of values that were used in it.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Context, Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

from msgspec.structs import replace

from guard.common.lanes import Lane, needs
from guard.engine.encode.table import Spending
from guard.policy.budgets import Budget, Pool
from guard.session.dates import FAR, is_ahead
from guard.session.secrecy import required_key
from guard.store import Transaction, Unprepared, microseconds, rows
from guard.store.keys import Key
from guard.store.table import Index, Table
from worldstate_providers.exact import MAX_DIGITS, plain_digits
from worldstate_providers.spelling import plain

COUNTS, HOLDS = "#", "="
"""What the keys start with of a pot that counts values, and of one value's, which ends in that."""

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
    secret: Key | None = None


class Pots:
    """Counts what has been spent.

    A pot is given as its `budget`, with a `seal` or the values of `per` as they are written.
    With a `value` too, it is that one value's. A repeat is free, so a respelling is no repeat.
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
        for key, is_former in dict.fromkeys(each[:2] for each in places):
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
            if len(between) > (0 if key[0] == HOLDS else self._most_between):
                self._transaction.put(rows.POTS, replace(pot, counted_from=start, total=total))
        if (noted := self._transaction.pots) is not None:
            noted.setdefault(key, [None, None, 0])[:2] = (
                None if start == _FOR_EVER else start,
                total,
            )
        for own in self._spends_of(less_call) if less_call else ():
            if own.pot == key and own.moment >= start:
                total = _SUMS.subtract(total, own.amount)
            elif _counter(own.pot) == key and own.moment >= start:
                calls = self._transaction.find(rows.SPENDS_BY_POT, own.pot, after=start - 1, most=2)
                total = _SUMS.subtract(total, len(calls) == 1)
        return total

    def _redated(
        self, pot: rows.Pot, start: int, now: int
    ) -> tuple[rows.Pot | None, list[rows.Spend]] | None:
        """Spends that are dated far ahead count for one window from when they were first seen.

        Until then they keep their dates, since it may be this gate's clock that is wrong.
        """
        transaction = self._transaction
        if pot.latest - now <= _FAR:
            return None
        if pot.pot[0] == HOLDS:  # A value is free for just as long as its place is counted.
            if not (place := self._place(pot.pot)) or place.moment - now > _FAR:
                return None
            seen = place.moment
        elif pot.seen is None:
            transaction.put(rows.POTS, replace(pot, seen=now))
            return transaction.pot(pot.pot, start)
        elif (seen := pot.seen) >= start:
            return None
        needs(Lane.HEAVY)
        total = pot.total
        for spend in transaction.find(rows.SPENDS_BY_POT, pot.pot, after=now + _FAR):
            transaction.put(rows.SPENDS, replace(spend, moment=seen))
            change = (seen >= pot.counted_from) - (spend.moment >= pot.counted_from)
            total = _SUMS.fma(change, spend.amount, total)
        transaction.put(rows.POTS, replace(pot, total=total, latest=now + _FAR, seen=None))
        return transaction.pot(pot.pot, start)

    def reserve(self, call: int, spending: Spending, at: datetime, now: datetime) -> None:
        """`at` is the call's time, and `now` the gate's."""
        for pot, amount in spending.parts:
            _, key = self._counted.get(id(pot)) or (pot, self._places(pot, False)[0].key)
            self._transaction.add(
                rows.SPENDS, spend := rows.Spend(call, key, microseconds(at), amount)
            )
            self._enter(spend, at, now)
            if key[0] == HOLDS:
                place = self._take_out_place(key)
                place = _place_of(key, max(spend.moment, place.moment if place else _FOR_EVER))
                self._transaction.put(rows.SPENDS, place)
                self._enter(place, at, now)

    def _enter(self, spend: rows.Spend, at: datetime, now: datetime) -> None:
        row = self._added(spend, spend.amount)
        if at is not now and is_ahead(at, now):
            row = replace(row, latest=max(row.latest, spend.moment), seen=microseconds(now))
        elif spend.moment >= row.latest - _FAR:  # If those are misdated, then so is this one.
            row = replace(row, latest=max(row.latest, spend.moment), seen=None)
        self._transaction.put(rows.POTS, row)

    def release(self, call: int) -> None:
        transaction, keys = self._transaction, []
        for spend in self._spends_of(call):
            transaction.put(rows.POTS, self._added(spend, _SUMS.minus(spend.amount)))
            keys += [spend.pot] * (spend.pot[0] == HOLDS)
        transaction.clear(rows.SPENDS_BY_CALL, call)
        for key in keys:
            # The value keeps its place for as long as another call holds it.
            was = self._take_out_place(key)
            for latest in transaction.find(rows.SPENDS_BY_POT, key, most=1, reverse=True):
                moment = min(latest.moment, (was or latest).moment)  # It may have been redated.
                transaction.put(rows.SPENDS, place := _place_of(key, moment))
                transaction.put(rows.POTS, self._added(place, 1))

    def _place(self, key: str) -> rows.Spend | None:
        return self._transaction.get(rows.SPENDS, rows.SPENDS.key_of(_place_of(key, 0)))

    def _take_out_place(self, key: str) -> rows.Spend | None:
        if place := self._place(key):
            self._transaction.put(rows.POTS, self._added(place, -1))
            self._transaction.remove(rows.SPENDS, rows.SPENDS.key_of(place))
        return place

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
        is_counted = spend.moment >= pot.counted_from
        after = replace(pot, total=_SUMS.add(pot.total, amount)) if is_counted else pot
        if (noted := self._transaction.pots) is not None and key[0] != COUNTS:
            changes = {key: amount}
            if key[0] == HOLDS:
                changes[_counter(key)] = bool(after.total) - bool(pot.total)
            for each, change in changes.items():
                figures = noted.setdefault(each, [None, None, 0])
                figures[2] = _SUMS.add(figures[2], change)
        return after

    def _places(self, pot: Mapping[str, Any], is_redacted: bool) -> list[_Place]:
        """Where the pot's spends are kept. New ones go to the first."""
        if not self._budgets[pot["budget"]].distinct:
            return self._places_of_sums(pot, is_redacted)
        places = self._places_of_sums({k: pot[k] for k in pot if k != "value"}, is_redacted)
        for at, (key, is_former, secret) in enumerate(places):
            own = self._transaction.digest("value", key, pot.get("value"))
            start = HOLDS + (secret.over(own) if secret else own) if "value" in pot else ""
            places[at] = _Place(start + COUNTS + key, is_former)
        return places

    def _places_of_sums(self, pot: Mapping[str, Any], is_redacted: bool) -> list[_Place]:
        name, digest = pot["budget"], self._transaction.digest
        budget = self._budgets[name]
        if "seal" in pot:
            names = [*(pool.budget for pool in budget.pools), name]
            if names[0] in self._budgets:  # If the old name is another budget's now, so is its pot.
                names.insert(0, name)
            keys = [digest("pot", {**pot, "budget": e, "per": None}) for e in names]
            if budget.distinct and self._is_secret(budget.pools[0], budget, is_redacted):
                return [each for key in keys for each in self._secret_places(key)]
            return list(map(_Place, keys))
        values, places = dict(zip(budget.keys, plain(pot["per"]), strict=True)), []
        for pool in budget.pools:
            named = {"budget": pool.budget, "per": [values[key] for key in pool.keys]}
            if not pool.id:
                places.append(_Place(digest("pot", named), is_redacted))
            elif self._is_secret(pool, budget, is_redacted):
                places += self._secret_places(digest("pot", named, pool.id))
            else:
                places.append(_Place(digest("pot", named, pool.id)))
        return places

    def _secret_places(self, key: str) -> list[_Place]:
        secret = required_key(self._transaction)
        return [_Place(secret.over(key), secret=secret), _Place(key, True)]

    def _is_secret(self, pool: Pool, budget: Budget, is_redacted: bool) -> bool:
        """Whether a pool's pots are under the store's key. It is so for good, once one must be."""
        # Whatever its keys read today, they may once have read a redacted argument.
        if not (self._transaction.keys.file and (budget.keys or budget.distinct)):
            return False
        name = self._transaction.digest("pool", pool.id)
        is_secret = self._transaction.get(rows.SECRECY, name) is not None
        if is_redacted and not is_secret:
            # Committed by itself, so that no spend can go to a former pot after that is read.
            raise Unprepared(lambda store: store.run(partial(_make_secret, name)))
        return is_secret


def _counter(key: str) -> str:
    """For a value's pot, the one that counts the values."""
    return COUNTS + key.partition(COUNTS)[2]


def _place_of(key: str, moment: int) -> rows.Spend:
    """A value's place in the count. No call's `seq` is negative."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) >> 2
    return rows.Spend(-1 - number, _counter(key), moment, 1)


def _make_secret(pool: str, transaction: Transaction) -> None:
    required_key(transaction)
    transaction.put(rows.SECRECY, rows.Setting(pool, "secret"))
