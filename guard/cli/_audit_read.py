"""`guard audit list`, `show` and `export`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from itertools import islice
from typing import Any, BinaryIO

import click

from guard.audit.events import nooa_event, ocsf_event
from guard.audit.integrity import ChainCheck
from guard.audit.logs import Log
from guard.audit.page import page_lines
from guard.audit.records import MAX_SEQ, Entry, summary
from guard.audit.story import Story, find_story, in_a_line, when
from guard.cli._audit_run import Faults, log_options, open_log, with_progress, write_line
from guard.cli._common import default_store, format_options
from guard.cli._show import json_lines, proof_lines, styled
from guard.common.render import safe
from worldstate_providers.exact import DataError, dumps, read_instant

_COLUMNS = {
    "SEQ": 6,
    "TIME (UTC)": 19,
    "WHAT": 14,
    "WHY": 25,
    "AGENT": 14,
    "USER": 10,
    "TOOL": 16,
    "DECISION ID": 0,
}


def _open(store: str | None, file: BinaryIO | None, *, rewinds: bool = False) -> Log:
    """Only reading has a default: a check must never pass for a log that wasn't the one meant."""
    is_unnamed = store is None and file is None
    return open_log(default_store() if is_unnamed else store, file, rewinds=rewinds)


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text.strip()), time(), UTC)
    try:
        return read_instant(text)
    except DataError as error:
        raise click.BadParameter(str(error)) from None


@click.command("list")
@log_options
@click.option("--agent", "agent_id", metavar="ID", help="Only this agent's records.")
@click.option("--user", metavar="NAME", help="Only this user's, or approver's.")
@click.option("--tool", metavar="NAME", help="Only decisions on this tool, by its canonical name.")
@click.option(
    "--decision",
    type=click.Choice(["allow", "step_up", "deny"], case_sensitive=False),
    help="Only these answers.",
)
@click.option("--reason", metavar="CODE", type=str.lower, help="Such as approval_required.")
@click.option("--session", metavar="ID", help="Only this session's records.")
@click.option("--kind", metavar="KIND", type=str.lower, help="Such as decision or receipt.")
@click.option("--since", metavar="TIME", callback=_moment, help="Logged at or after: ISO 8601.")
@click.option("--until", metavar="TIME", callback=_moment, help="Logged before. A date is 00:00Z.")
@click.option("--limit", metavar="N", type=click.IntRange(1, sys.maxsize), help="Stop after N.")
@format_options("table", "json")
def list_command(
    store: str | None,
    file: BinaryIO | None,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
    form: str,
    **filters: str | None,
) -> None:
    """List the records that pass every filter, oldest first."""
    log, faults = _open(store, file), Faults(err=True)
    check = ChainCheck(faults)
    wanted = [(name, value) for name, value in filters.items() if value is not None]

    def passes(entry: Entry) -> bool:
        about = summary(entry)
        return (
            all(about[name] == value for name, value in wanted)
            and (since is None or entry.logged_at >= since)
            and (until is None or entry.logged_at < until)
        )

    listed = 0
    for entry in islice(filter(passes, check.over(with_progress(log.read(), log))), limit):
        if form == "table" and not listed:
            write_line(_row(list(_COLUMNS)))
        write_line(_row(_cells(entry)) if form == "table" else safe(dumps(summary(entry))))
        listed += 1
    sys.stdout.flush()
    check.report_gaps()
    if not listed:
        click.echo("No record matches." if check.count else "The log is empty.", err=True)
    faults.exit_if_any()


def _cells(entry: Entry) -> list[str | None]:
    about = summary(entry)
    what = (about["decision"] or entry.kind) + " (dry)" * about["dry_run"]
    who = [about[name] for name in ("agent_id", "user", "tool", "decision_id")]
    return [str(entry.seq), when(entry), what, about["reason"] or about["status"], *who]


def _row(cells: list[str | None]) -> str:
    """Columns have fixed widths, so that a row can be printed before the next is read."""
    pairs = zip(cells, _COLUMNS.values(), strict=True)
    return "  ".join(safe(cell or "-").ljust(width) for cell, width in pairs)


def _tree(story: Story) -> Iterator[str]:
    record = story.entry.record
    if story.entry.kind == "decision":
        yield from proof_lines(record["answer"]["decision"], record["proof"])
    else:
        yield safe(story.headline())
    yield ""
    particulars = story.particulars()
    width = max(map(len, particulars))
    for name, value in particulars.items():
        yield f"{styled(safe(name).ljust(width), dim=True)}  {safe(value)}"
    if story.related:
        yield "\nAlso on this call:"
    for entry in story.related:
        yield f"  seq {entry.seq}  {when(entry)}  {safe(in_a_line(entry))}"


def _json(story: Story) -> Iterator[str]:
    data = {**story.entry.exported(), "related": [each.exported() for each in story.related]}
    return json_lines(data)


_VIEWS = {"tree": _tree, "json": _json, "html": page_lines}


@click.command("show")
@click.argument("wanted", metavar="ID")
@log_options
@format_options(*_VIEWS)
def show_command(wanted: str, store: str | None, file: BinaryIO | None, form: str) -> None:
    """Show one decision's proof, with its approvals and receipts.

    ID is a decision's id, or the seq of any record. html is one page that needs no other file.
    """
    faults = Faults(err=True)
    story = find_story(_open(store, file, rewinds=True), wanted, faults)
    for line in _VIEWS[form](story):
        click.echo(line)
    faults.exit_if_any()


_EXPORTS: dict[str, Callable[[Entry], dict[str, Any]]] = {
    "jsonl": Entry.exported,
    "ocsf": ocsf_event,
    "nooa": nooa_event,
}


@click.command("export")
@log_options
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_EXPORTS), case_sensitive=False),
    default="jsonl",
    help="By default, jsonl.",
)
@click.option("--follow", "-f", is_flag=True, help="Keep running, and write each new record.")
@click.option(
    "--after",
    metavar="SEQ",
    type=click.IntRange(0, MAX_SEQ),
    default=0,
    help="Resume: write only the records after this one.",
)
def export_command(
    store: str | None, file: BinaryIO | None, form: str, follow: bool, after: int
) -> None:
    """Write the log to standard output, one JSON line a record.

    jsonl holds all that verify and replay need. ocsf is for a SIEM, and nooa is provisional.
    """
    log, faults = _open(store, file), Faults(err=True)
    check = ChainCheck(faults, after)
    for item in log.follow(after) if follow else with_progress(log.read(after), log):
        if item is None:
            check.report_gaps()
        elif entry := check.add(item):
            write_line(safe(dumps(_EXPORTS[form](entry))))
            if follow:
                sys.stdout.flush()
    sys.stdout.flush()
    check.report_gaps()
    if not check.count:
        click.echo(
            f"No record comes after seq {after}." if after else "The log is empty.", err=True
        )
    faults.exit_if_any()
