"""A report as plain data. The layouts know tables and not their subjects, so one is easy to add."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

from guard.common.render import safe
from worldstate_providers.exact import plain_digits

if TYPE_CHECKING:
    from guard.audit.verification import Checked

OUTCOMES = {"allow": "Allowed", "step_up": "Stepped up", "deny": "Denied"}
ERASED = "(erased)"
_LONGEST_CELL = 100
_HEADLINES = {
    "verified": ("Verified", "The log is signed to its end, and its ledger adds up."),
    "partial": ("Verified in part", "No fault was found, but see what the notes leave open."),
    "unsigned": ("Not verified", "No fault was found, but the log was held to no signature."),
    "failed": ("Failed", "The log has faults, so no figure here can be relied on."),
}

Row: TypeAlias = dict[str, Any]


@dataclass
class Table:
    key: str
    title: str
    about: str
    """A sentence on what it counts."""
    columns: dict[str, str]
    """Each heading, by the field of a row that it shows."""
    bars: tuple[str, ...] = ()
    """The fields that a chart stacks."""
    rows: list[Row] = field(default_factory=list)
    total: int = 0
    """How many rows there are, with those that were left out."""

    def filled(self, rows: Iterable[Row], order: Callable[[Row], Any], most: int) -> "Table":
        def counted(row: Row) -> Row:
            self.total += 1
            return row

        self.rows = heapq.nsmallest(most, map(counted, rows), order)
        return self

    def is_numeric(self, column: str) -> bool:
        return any(isinstance(row[column], int | Decimal) for row in self.rows)

    @property
    def left_out(self) -> str:
        more = self.total - len(self.rows)
        return f"And {more:,} more; a higher --rows shows them." if more else ""


@dataclass
class Verdict:
    """Of the whole log, whatever the period."""

    status: str
    records: int
    hash: str | None
    signed: dict[str, Any] | None
    """The furthest checkpoint by a key that was given."""
    unsigned: int
    erased: int
    omitted: int
    proofs: int
    fault_count: int
    faults: list[str]
    notes: list[str]

    @classmethod
    def of(cls, found: "Checked", fault_count: int, faults: list[str]) -> "Verdict":
        signed = found.signed.to_dict() if found.signed else None
        status = "failed" if fault_count else "verified" if signed else "unsigned"
        is_whole = found.has_ledger and not (found.unsigned or found.has_unexplained)
        status = "partial" if status == "verified" and not is_whole else status
        counts = found.unsigned, found.erased, found.omitted, found.proofs, fault_count
        return cls(status, found.records, found.hash, signed, *counts, faults, found.notes)

    def headline(self) -> tuple[str, str]:
        return _HEADLINES[self.status]

    def particulars(self) -> dict[str, str]:
        signed = self.signed and f"seq {self.signed['seq']}, at {self.signed['time']}"
        said = {
            "Records": self.records,
            "Last hash": self.hash,
            "Signed up to": signed,
            "Key": self.signed and self.signed["key"],
            "Unsigned records": self.unsigned,
            "Erased records": self.erased,
            "Omitted records": self.omitted or None,
            "Proofs checked": self.proofs or None,
            "Faults": self.fault_count,
        }
        return {name: cell(value) for name, value in said.items() if value is not None}


@dataclass
class Report:
    since: datetime | None
    until: datetime | None
    first: datetime | None
    """When the period's first record was logged."""
    last: datetime | None
    log: Verdict
    totals: dict[str, int]
    step_seconds: int
    timeline: list[Row]
    """The outcomes in each span of `step_seconds`, from its `start`."""
    tables: list[Table]

    def period(self) -> str:
        start, end = self.since or self.first, self.until or self.last
        if start and end:
            return f"{cell(start)} to {cell(end)} UTC"
        if start or end:
            return f"{'From' if start else 'Before'} {cell(start or end)} UTC"
        return "No records"

    def asides(self) -> list[str]:
        said = {
            "ran_anyway": "Refused calls that the host ran anyway",
            "observed": "Allowed calls that observed rules would have stopped",
            "erased": "Erased decisions, counted by their outcome alone",
            "rechecks": "Allowed calls that were allowed again, not counted twice",
            "dry_runs": "Dry runs, not counted",
        }
        return [
            f"{words}: {self.totals[key]:,}." for key, words in said.items() if self.totals.get(key)
        ]

    def to_dict(self) -> dict[str, Any]:
        tables = {each.key: {"total": each.total, "rows": each.rows} for each in self.tables}
        return {"v": 1, **vars(self), "log": vars(self.log), "tables": tables}


def cell(value: object) -> str:
    """One safe line, of a length that a table can hold."""
    if value is None:
        return "-"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, int | Decimal):
        return f"{Decimal(plain_digits(Decimal(value))):,f}"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return safe(text[:_LONGEST_CELL] + "…" * (len(text) > _LONGEST_CELL)) or "-"
