"""What was taken from each pot of a budget."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Context, Decimal
from typing import Any

from guard.audit.artifacts import Artifacts
from guard.audit.calls import call_of, has_run, is_recheck, is_undone, pots_read
from guard.audit.checker_facts import Leaves
from guard.audit.records import Entry, Record
from guard.audit.report.model import Row
from guard.audit.shelf import Shelf
from guard.common.wording import brief
from guard.conditions.nodes import Node
from guard.engine.encode.table import Spending as Measured
from guard.engine.evaluation import measure
from guard.engine.record import case_from
from guard.session.budgets import HOLDS
from worldstate_providers.exact import MAX_DIGITS, dumps
from worldstate_providers.spelling import plain

_SUMS = Context(prec=3 * MAX_DIGITS)


class Spending:
    """Amounts come from the ledgers, which outlive erasure. Names come from the bodies."""

    def __init__(self, shelf: Shelf, artifacts: Artifacts) -> None:
        self._shelf, self._artifacts = shelf, artifacts

    def add(self, entry: Entry, *, counts: bool) -> None:
        record = entry.record
        pots = self._first_version(entry) if record["v"] == 1 else record.get("pots", ())
        pots = [each for each in pots if each[0][0] != HOLDS]  # Their counts stand for them.
        if entry.kind == "decision" and record["v"] > 1:
            self._name(record, [key for key, *_ in pots])
        for key, _, total, added in pots if counts else ():
            if added:
                spent, returned, peak, limit = self._shelf.get("pots", key) or (0, 0, None, None)
                if added < 0:
                    returned = _SUMS.subtract(returned, added)
                else:
                    spent = _SUMS.add(spent, added)
                    if not is_recheck(record):
                        held = _SUMS.add(total or 0, added)
                        if held >= (peak or 0):
                            peak, limit = held, self._limit(key, record)
                self._shelf.put("pots", key, [spent, returned, peak, limit])

    def rows(self) -> Iterator[Row]:
        """A pot has another key in each version of the log, and after some changes of policy."""
        for key, (spent, returned, peak, limit) in self._shelf.rows("pots"):
            pot = self._shelf.get("names", key)
            name = plain(pot) if pot else key
            row = self._shelf.get("named pots", name) or {"spent": 0, "returned": 0, "peak": None}
            row["budget"], row["pot"] = _words(pot) if pot else ("(erased or redacted)", key)
            row["spent"] = _SUMS.add(row["spent"], spent)
            row["returned"] = _SUMS.add(row["returned"], returned)
            if row["peak"] is None or (peak or 0) > row["peak"]:
                row["peak"], row["limit"] = peak, limit
            self._shelf.put("named pots", name, row)
        for _, row in self._shelf.rows("named pots"):
            yield {**row, "net": _SUMS.subtract(row["spent"], row["returned"])}

    def _name(self, record: Record, keys: list[str]) -> None:
        if all(self._shelf.get("names", key) for key in keys):
            return
        pots = [each for each in pots_read(record) if "value" not in each]
        if len(pots) > 1:  # The record sorts them, and the ledger has them as they were read.
            pots = [each.pot for each in self._measured(record)]
        if len(pots) == 1 or len(pots) == len(keys):
            for at, key in enumerate(keys):
                self._shelf.put("names", key, pots[at % len(pots)])

    def _first_version(self, entry: Entry) -> list[Any]:
        """It has no ledger, so its amounts are measured again, and kept until the call's result."""
        record = entry.record
        id, spends = call_of(record), entry.kind == "decision" and has_run(record)
        if not (spends or is_undone(record)):
            return []
        amounts = {key: -amount for key, amount in (self._shelf.get("held", id) or {}).items()}
        held, totals = {}, {}
        if spends and pots_read(record):
            for pot, amount, spent, *_ in self._measured(record):
                self._shelf.put("names", key := dumps(pot), pot)
                held[key], totals[key] = amount, spent
                amounts[key] = _SUMS.add(amounts.get(key, 0), amount)
        self._shelf.put("held", id, held or None)
        return [[key, None, totals.get(key), amount] for key, amount in amounts.items()]

    def _measured(self, record: Record) -> list[Measured]:
        with suppress(Exception):  # A forged case can fail in any way at all.
            case = case_from(self._artifacts.case(record), self._artifacts.policy(record["policy"]))
            return list(measure(case, Leaves()).taken().values())
        return []

    def _limit(self, key: str, record: Record) -> int | Decimal | None:
        """The one that this decision was held to."""
        if (pot := self._shelf.get("names", key)) and "seal" not in pot:
            with suppress(Exception):  # So can a forged policy.
                limit: Any = self._artifacts.policy(record["policy"]).budgets[pot["budget"]].limit
                if isinstance(limit, Node):
                    limit = next(
                        e.limit for e in self._measured(record) if plain(e.pot) == plain(pot)
                    )
                return limit if isinstance(limit, (int, Decimal)) else None
        return None


def _words(pot: Any) -> tuple[str, str]:
    if "seal" in pot:
        return pot["budget"], f"seal {pot['seal']}"
    return pot["budget"], ", ".join(e if type(e) is str else brief(e) for e in pot["per"]) or "all"
