"""A report for a terminal."""

import unicodedata
from collections.abc import Iterator, Sequence

from guard.audit.report.model import OUTCOMES, Report, Table, cell
from guard.common.render import safe


def text_lines(report: Report) -> Iterator[str]:
    log = report.log
    yield f"Audit report: {report.period()}"
    yield ""
    yield "{}. {}".format(*log.headline())
    yield from _aligned(list(log.particulars().items()), [False, False])
    yield from (f"  fault: {safe(each)}" for each in log.faults)
    yield from (f"  note: {safe(each)}." for each in log.notes)
    yield ""
    yield ", ".join(f"{report.totals[key]:,} {said.lower()}" for key, said in OUTCOMES.items())
    yield from (f"  {each}" for each in report.asides())
    for table in report.tables:
        yield ""
        yield table.title
        yield from _table(table)


def _table(table: Table) -> Iterator[str]:
    if not table.rows:
        yield "  None."
        return
    rows = [[cell(row[name]) for name in table.columns] for row in table.rows]
    headings = [each.upper() for each in table.columns.values()]
    yield from _aligned([headings, *rows], list(map(table.is_numeric, table.columns)))
    if table.left_out:
        yield f"  {table.left_out}"


def _aligned(rows: Sequence[Sequence[str]], to_right: list[bool]) -> Iterator[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = ""
        for text, width, is_right in zip(row, widths, to_right, strict=True):
            gap = " " * (width - _width(text))
            line += f"  {gap}{text}" if is_right else f"  {text}{gap}"
        yield line.rstrip()


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in shown)
