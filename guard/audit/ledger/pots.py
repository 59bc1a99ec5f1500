"""Running totals of spends, each within a window that may move either way."""

from collections.abc import Iterable
from decimal import Context, Decimal
from functools import reduce
from typing import NamedTuple, TypeAlias

from guard.audit.ledger.books import Books
from worldstate_providers.exact import MAX_DIGITS

Amount: TypeAlias = int | Decimal
FOR_EVER = -(2**62)
EXACT = Context(prec=3 * MAX_DIGITS)
_VALUE = b"'s value "


class Held(NamedTuple):
    """What a pot holds in a window."""

    total: Decimal
    misdated: Decimal
    """Spends that may or may not be in the window, since a gate has given them another date."""
    seq: int | None
    """The last record that changed the pot."""


class Pots:
    def __init__(self, books: Books, name: str) -> None:
        self._books, self._pots, self._spends = books, f"{name}_pots", f"{name}_spends"
        books.run(
            f"CREATE TABLE {self._pots} (pot PRIMARY KEY, start, total, misdated, seq)"
            " WITHOUT ROWID"
        )
        books.run(
            f"CREATE TABLE {self._spends} (pot, moment, call, amount,"
            " PRIMARY KEY (pot, moment, call)) WITHOUT ROWID"
        )
        books.run(f"CREATE INDEX {name}_spends_by_call ON {self._spends} (call)")

    def held(self, pot: bytes, start: int) -> Held:
        """Only the spends between this start and the last are read."""
        last, total, misdated, seq = self._row(pot)
        if seq and start != last:
            query = (
                f"SELECT amount FROM {self._spends} WHERE pot = ? AND moment >= ? AND moment < ?"
            )
            if between := self._books.run(query, pot, *sorted((start, last))):
                move = EXACT.subtract if start > last else EXACT.add
                total = move(total, added_up(Decimal(amount) for (amount,) in between))
                self._save(pot, start, total, misdated, seq)
        return Held(total, misdated, seq)

    def add(self, pot: bytes, moment: int, call: int | bytes, amount: Amount) -> None:
        insert = f"INSERT INTO {self._spends} VALUES (?, ?, ?, ?)"
        self._books.run(insert, pot, moment, call, str(amount))
        self._change(pot, moment, amount)
        self._recount(pot)

    def own(self, call: int, pots: list[bytes], start: int) -> Decimal:
        """What these pots would lose without the call."""
        found, query = [], f"SELECT 1 FROM {self._spends} WHERE pot = ? AND moment >= ? LIMIT 2"
        for pot, (moment, amount) in self.spends_of(call).items():
            is_counted = _VALUE in pot and pot.partition(_VALUE)[0] in pots
            if is_counted and len(self._books.run(query, pot, start)) > 1:
                continue
            found += [amount] * (moment >= start and (is_counted or pot in pots))
        return added_up(found)

    def _recount(self, pot: bytes) -> None:
        """A value counts 1, from the time of the latest call that has it."""
        counter, is_value, _ = pot.partition(_VALUE)
        if is_value:
            self.release(pot)
            query = f"SELECT moment FROM {self._spends} WHERE pot = ? ORDER BY moment DESC LIMIT 1"
            for (latest,) in self._books.run(query, pot):
                self.add(counter, latest, pot, 1)

    def spends_of(self, call: int | bytes) -> dict[bytes, tuple[int, Decimal]]:
        query = f"SELECT pot, moment, amount FROM {self._spends} WHERE call = ?"
        return {pot: (at, Decimal(amount)) for pot, at, amount in self._books.run(query, call)}

    def release(self, call: int | bytes) -> dict[bytes, Decimal]:
        if spends := self.spends_of(call):
            self._books.run(f"DELETE FROM {self._spends} WHERE call = ?", call)
        for pot, (moment, amount) in spends.items():
            self._change(pot, moment, EXACT.minus(amount))
            self._recount(pot)
        return {pot: amount for pot, (_, amount) in spends.items()}

    def calls_after(self, pot: bytes, moment: int) -> list[int]:
        query = f"SELECT call FROM {self._spends} WHERE pot = ? AND moment > ?"
        return [call for (call,) in self._books.run(query, pot, moment)]

    def undate(self, call: int) -> None:
        """Puts a call's spends before every window but one that has no start."""
        for pot, amount in self.release(call).items():
            self.add(pot, FOR_EVER, call, amount)

    def _change(self, pot: bytes, moment: int, amount: Amount) -> None:
        start, total, misdated, _ = self._row(pot)
        total = EXACT.add(total, amount) if moment >= start else total
        misdated = EXACT.add(misdated, amount) if moment == FOR_EVER else misdated
        self._save(pot, start, total, misdated, self._books.entry.seq)

    def _row(self, pot: bytes) -> tuple[int, Decimal, Decimal, int | None]:
        query = f"SELECT start, total, misdated, seq FROM {self._pots} WHERE pot = ?"
        start, total, misdated, seq = self._books.first(query, pot) or (FOR_EVER, 0, 0, None)
        return start, Decimal(total), Decimal(misdated), seq

    def _save(self, pot: bytes, start: int, total: Decimal, misdated: Decimal, seq: int) -> None:
        insert = f"INSERT OR REPLACE INTO {self._pots} VALUES (?, ?, ?, ?, ?)"
        self._books.run(insert, pot, start, str(total), str(misdated), seq)


def pot_of_value(counter: bytes, value: bytes) -> bytes:
    """Under a budget of distinct values, where the calls that have one of them spend."""
    return counter + _VALUE + value


def added_up(amounts: Iterable[Amount]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal(0))
