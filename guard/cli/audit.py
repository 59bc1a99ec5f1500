"""`guard audit`, with the commands that read the log: `list`, `show` and `export`."""

import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import click

from guard.audit.artifacts import kept_artifacts
from guard.audit.events import nooa_event, ocsf_event
from guard.audit.integrity import ChainCheck
from guard.audit.logs import FileLog, Log
from guard.audit.page import page_lines
from guard.audit.records import Entry, read_line, summary, would_have_stopped
from guard.audit.shapes import MAX_SEQ
from guard.audit.slices import Selection, Slice
from guard.audit.story import Story, find_story, in_a_line, when
from guard.cli._audit_cases import cases_command
from guard.cli._audit_check import checkpoint_command, replay_command, verify_command
from guard.cli._audit_erase import erase_command
from guard.cli._audit_report import report_command
from guard.cli._audit_run import Faults, reads_log, with_progress
from guard.cli._audit_select import selects
from guard.cli._dates import moment
from guard.cli._options import flag, format_options, option
from guard.cli._show import json_lines, proof_lines, say, styled
from guard.common.render import safe
from guard.common.wording import brief, counted
from worldstate_providers.exact import dumps

_SEQ = click.IntRange(0, MAX_SEQ)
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


_CHECKS = [verify_command, replay_command, report_command, checkpoint_command]


@click.group("audit", commands=[*_CHECKS, cases_command, erase_command])
def command() -> None:
    """Read, check, replay and export the audit log.

    Give a command --store URL, or a FILE that export wrote (- is standard input). The exit status
    is 1 if the log has a fault, and 2 if the command could not do its job.
    """


@command.command("list")
@reads_log()
@option("--agent ID", "Only this agent's records.", to="agent_id")
@option("--user NAME", "Only this user's, or approver's.")
@option("--tool NAME", "Only decisions on this tool, by its canonical name.")
@option("--decision", "Only these answers.", ("allow", "step_up", "deny"))
@option("--reason CODE", "Such as approval_required.", str.lower)
@flag("--observed", "Only allowed calls that an observed rule would have stopped.")
@option("--session ID", "Only this session's records.")
@option("--kind KIND", "Such as decision or receipt.", str.lower)
@option("--since TIME", "Logged at or after, such as 2026-01-31.", moment)
@option("--until TIME", "Logged before. A date is 00:00Z.", moment)
@option("--limit N", "Stop after N.", click.IntRange(1, sys.maxsize))
@format_options("table", "json")
def list_command(
    log: Log,
    faults: Faults,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
    observed: bool,
    form: str,
    **filters: str | None,
) -> None:
    """List the records that pass every filter, oldest first."""
    check = ChainCheck(faults)
    wanted = [(name, value) for name, value in filters.items() if value is not None]

    def passes(entry: Entry) -> bool:
        about = summary(entry)
        return (
            all(about[name] == value for name, value in wanted)
            and (not observed or would_have_stopped(entry) is not None)
            and (since is None or entry.logged_at >= since)
            and (until is None or entry.logged_at < until)
        )

    listed = 0
    for entry in islice(filter(passes, check.over(with_progress(log.read(), log))), limit):
        if form == "table" and not listed:
            _write_line(_row(list(_COLUMNS)))
        _write_line(_row(_cells(entry)) if form == "table" else safe(dumps(summary(entry))))
        listed += 1
    sys.stdout.flush()
    check.report_gaps(is_read=listed != limit)
    if not listed:
        click.echo("No record matches." if check.count else "The log is empty.", err=True)


def _cells(entry: Entry) -> list[str | None]:
    about = summary(entry)
    what = (about["decision"] or entry.kind) + " (dry)" * about["dry_run"]
    who = [about[name] for name in ("agent_id", "user", "tool", "decision_id")]
    why = about["reason"] or about["status"]
    if observed := would_have_stopped(entry):
        why = f"observed: {observed['reason']}"
    return [str(entry.seq), when(entry), what, why, *who]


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
    record, *related = ({**e.record, "hash": e.hash} for e in (story.entry, *story.related))
    return json_lines({**record, "related": related})


_VIEWS = {"tree": _tree, "json": _json, "html": page_lines}


@command.command("show")
@click.argument("wanted", metavar="ID")
@reads_log(rewinds=True)
@format_options(*_VIEWS)
def show_command(log: Log, faults: Faults, wanted: str, form: str) -> None:
    """Show one decision's proof, with its approvals and receipts.

    ID is a decision's id, or the seq of any record. html is one page that needs no other file.
    """
    for line in _VIEWS[form](find_story(log, wanted, faults)):
        click.echo(line)


_EXPORTS: dict[str, Callable[[Entry], dict[str, Any]]] = {
    "jsonl": Entry.exported,
    "ocsf": ocsf_event,
    "nooa": nooa_event,
}


@command.command("export")
@reads_log()
@selects
@option("--format", kind=(*_EXPORTS, "flat"), to="form", default="jsonl")
@flag("--follow -f", "Keep running, and write each new record.")
@option("--after SEQ", "Resume: write only the records after this one.", _SEQ, default=0)
def export_command(
    log: Log, faults: Faults, wanted: Selection, form: str, follow: bool, after: int
) -> None:
    """Write the log to standard output, one JSON line a record.

    jsonl holds all that verify and replay need. flat has each record's fields side by side, and
    each proof in words. ocsf is for a SIEM, and nooa is provisional.

    With a filter it writes a slice, which verifies but shows nothing of the other records.
    """
    if wanted:
        if follow or after:
            raise click.UsageError("a slice is cut from the whole log; drop --follow and --after")
        _write_slice(log, faults, wanted, form)
        return
    # A file may be a pipe, so what its later records refer to must be picked up on the way.
    start = 0 if form == "flat" and isinstance(log, FileLog) else after
    check = ChainCheck(faults, start)
    with kept_artifacts(log if start else None) as artifacts:
        write = _EXPORTS.get(form) or (lambda each: {**artifacts.whole(each), "hash": each.hash})
        for item in log.follow(start) if follow else with_progress(log.read(start), log):
            if item is None:
                check.report_gaps()
            elif entry := check.add(item):
                if start == after or entry.seq > after:
                    _write_line(safe(dumps(write(entry))))
                if form == "flat":
                    artifacts.add(entry)
                if follow:
                    sys.stdout.flush()
    sys.stdout.flush()
    check.report_gaps()
    if not check.count:
        say(f"No record comes after seq {after}." if after else "The log is empty.", err=True)


def _write_slice(log: Log, faults: Faults, wanted: Selection, form: str) -> None:
    cut = Slice(wanted)
    lines = cut.lines(ChainCheck(faults).over(with_progress(log.read(), log)))
    with kept_artifacts() as artifacts:  # Only the slice's own, since a proof quotes earlier calls.
        write = _EXPORTS.get(form) or (lambda each: {**artifacts.whole(each), "hash": each.hash})
        for line in lines:
            if form == "jsonl":
                _write_line(safe(line))
            elif isinstance(it := read_line(line.encode(), 0), Entry) and it.kind != "omitted":
                _write_line(safe(dumps(write(it))))
                artifacts.add(it)
    sys.stdout.flush()
    notes = [
        f"The slice has {counted(cut.records, 'record')}. It can't prove that no other matches,"
        " nor that the totals, history and approvals which they read were true."
        if cut.records
        else "No record matches."
    ]
    if cut.incomplete:
        notes += [
            f"{counted(cut.incomplete, 'decision')} read calls outside it, so can't be replayed."
        ]
    if cut.held_back:
        notes += [f"Left out: {counted(cut.held_back, 'decision')} quoting calls outside it."]
    if others := sorted(wanted.other_spellings)[:10]:
        notes += [f"Left out: other spellings of the name, {', '.join(map(brief, others))}."]
    say(*notes, err=True)


def _write_line(text: str) -> None:
    """Without the flush that `click.echo` makes for each line."""
    sys.stdout.write(f"{text}\n")
