"""`guard audit report`: what a period's records show, and whether the log verified."""

from collections.abc import Iterable
from contextlib import closing
from datetime import datetime

import click

from guard.audit.artifacts import kept_artifacts
from guard.audit.checkpoints import Checkpoint
from guard.audit.logs import Log
from guard.audit.records import Fault
from guard.audit.report.model import Verdict
from guard.audit.report.page import page_lines
from guard.audit.report.text import text_lines
from guard.audit.shelf import Shelf
from guard.cli._audit_run import Faults, reads_log, trust_options, with_progress
from guard.cli._dates import moment
from guard.cli._options import format_options, option
from guard.cli._show import json_lines

_MOST_FAULTS = 100
_LAYOUTS = {"text": text_lines, "json": lambda it: json_lines(it.to_dict()), "html": page_lines}


@click.command("report")
@reads_log()
@option("--since TIME", "The period's start, such as 2026-01-01.", moment)
@option("--until TIME", "Its end, which is not a part of it. A date is 00:00Z.", moment)
@trust_options
@option("--rows N", "The most rows that a table shows.", click.IntRange(1, 10**9), default=50)
@format_options(*_LAYOUTS)
def report_command(
    log: Log,
    faults: Faults,
    since: datetime | None,
    until: datetime | None,
    keys: list[str],
    kept: Iterable[Checkpoint],
    strict: bool,
    rows: int,
    form: str,
) -> None:
    """Verify the whole log, and sum up a period of it.

    It gives outcomes by tool and by rule, spend by pot, approvals by person, allows with no
    result and policy changes. html is one page that needs no other file.
    """
    from guard.audit.report.tally import Tally
    from guard.audit.verification import verify

    if since and until and since >= until:
        raise click.UsageError("--since must come before --until")
    listed: list[str] = []

    def fault(found: Fault) -> None:
        faults(found)
        listed.extend([str(found)] * (len(listed) < _MOST_FAULTS))

    with kept_artifacts() as artifacts, closing(Shelf()) as shelf:
        tally = Tally(shelf, artifacts, fault, since, until)
        items = with_progress(log.read(), log)
        # Without the proofs, a denial that is rewritten as an allow would count as verified.
        found = verify(
            items, fault, keys=keys, kept=kept, strict=strict, proofs=True, watch=tally.add
        )
        report = tally.report(Verdict.of(found, faults.count, listed), rows)
    for line in _LAYOUTS[form](report):
        click.echo(line)
