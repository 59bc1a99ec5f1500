"""The options that pick a part of the audit log."""

import functools
from typing import Any

import click

from guard.audit.slices import Selection
from guard.cli._dates import moment
from guard.cli._options import Command, option


def selects(command: Command) -> Command:
    """Gives a command `wanted`, the `Selection` that its options make."""

    @option("--user NAME", "Only this user's calls, sessions and approvals.")
    @option("--session ID", "Only this session's records.")
    @option("--decision-id ID", "Only the records of this call.", str.lower)
    @option("--since TIME", "Logged at or after, such as 2026-01-31.", moment)
    @option("--until TIME", "Logged before. A date is 00:00Z.", moment)
    @functools.wraps(command)
    def run(**options: Any) -> None:
        names = "user", "session", "decision_id", "since", "until"
        wanted = Selection(*map(options.pop, names))
        if wanted.since and wanted.until and wanted.since >= wanted.until:
            raise click.UsageError("--until must be later than --since; a date means its start")
        command(wanted=wanted, **options)

    return run
