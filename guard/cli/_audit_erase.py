"""`guard audit erase`."""

from contextlib import closing
from datetime import UTC, datetime

import click

from guard.cli._audit_run import Faults
from guard.cli._dates import moment
from guard.cli._options import flag, option
from guard.cli._show import say
from guard.cli.store import named_store, progress_line
from guard.common.wording import brief, counted
from guard.store import SqlStore

_MOST_SHOWN = 10
_WHAT = {
    "record": "{} of decisions and sessions",
    "other record": "{} that belong with those, name them or quote their calls",
    "call": "the arguments and results of {}",
    "other call": "their name in {}: as the approver, in a claim or in the result",
    "open session": "{}, which will end",
    "approval": "{}, which can't be used after",
    "policy event": "the author and note of {}",
}


@click.command("erase")
@named_store
@option("--user NAME", "This user's or approver's data, in any spelling of the name.")
@option("--before TIME", "All data from before, such as 2026-01-31 or '90 days ago'.", moment)
@flag("--yes -y", "Erase. Without it, only say what would be erased.")
def erase_command(store: str, user: str | None, before: datetime | None, yes: bool) -> None:
    """Remove personal data from the log and the rest of the store, while the gates run.

    The chain still verifies, spends still count, and once-only rules still fire.
    """
    from guard.audit.erasure import erase
    from guard.session.erasure import Subject

    if (user is None) == (before is None):
        raise click.UsageError("give --user NAME or --before TIME, and not both")
    subject, faults = Subject(user, before and min(before, datetime.now(UTC))), Faults(err=True)
    if user is not None and not subject.name:
        raise click.UsageError("--user needs a name")
    with closing(SqlStore(store, create=False)) as opened, progress_line() as progress:
        counts, left, is_rebuilt = erase(opened, subject, faults, progress, writes=yes)
    whose = f"of {brief(user)}" if user else f"from before {subject.before:%Y-%m-%d %H:%M:%S} UTC"
    if counts:
        say(f"{'Erased' if yes else 'Would erase'} the data {whose}:")
        for what in filter(counts.get, _WHAT):
            say("  " + _WHAT[what].format(counted(counts[what], what)))
    else:
        say(f"The store has no data {whose} to erase.")
    if subject.spellings - {user}:
        say(f"The name is spelt {', '.join(map(brief, sorted(subject.spellings)[:_MOST_SHOWN]))}.")
    if left:
        seqs = ", ".join(map(str, left[:_MOST_SHOWN])) + ", ..." * (len(left) > _MOST_SHOWN)
        say(f"Not erased: {counted(len(left), 'record')} with the name inside a text (seq {seqs}).")
    if counts and not yes:
        say("Nothing was changed. Pass --yes to erase it, which can't be undone.")
    elif counts:
        say("Backups, archives and exports that were made earlier still hold it.")
    if yes and is_rebuilt is None:
        say("PostgreSQL keeps old rows on disk until VACUUM FULL, and in its WAL until reuse.")
    elif yes and not is_rebuilt:
        say("Scraps may remain in the file's pages. To remove them, run this with no gate running.")
    faults.exit_if_any()
