"""`guard store`: back a store up, restore it, prune it, and report on it."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import click

from guard.cli._dates import moment
from guard.cli._options import (
    EXISTING_FILE,
    FILE,
    default_store,
    flag,
    format_options,
    option,
)
from guard.cli._show import json_lines, say
from guard.common.errors import RefusedError
from guard.common.wording import counted
from guard.store import SqlStore, Transaction, backups, upkeep
from guard.store.databases import Database
from guard.store.keys import KEY_VARIABLE
from guard.store.migration import keys_of, opened
from guard.store.sql import database_at

_REDRAW_SECONDS = 0.1
_URLS = "sqlite:///FILE or postgresql://..."

named_store = option("--store URL", _URLS, required=True)
_usual_store = option(
    "--store URL", f"{_URLS} By default, the one that `guard serve` uses.", default=default_store
)


@click.group("store")
def command() -> None:
    """Back up, restore, prune and inspect a store."""


@contextmanager
def _existing(url: str) -> Iterator[Database]:
    with closing(database_at(url, create=False)) as database:
        opened(database, create=False)
        yield database


@contextmanager
def progress_line() -> Iterator[backups.Progress]:
    """One line on a terminal, which is wiped at the end."""
    done, due = Counter[str](), 0.0

    def show(what: str, more: int) -> None:
        nonlocal due
        done[what] += more
        if time.monotonic() >= due and sys.stderr.isatty():
            click.echo(f"\r\x1b[K{done[what]:,} {what}", nl=False, err=True)
            due = time.monotonic() + _REDRAW_SECONDS

    try:
        yield show
    finally:
        if due:
            click.echo("\r\x1b[K", nl=False, err=True)


@command.command("backup")
@click.argument("file", type=FILE)
@_usual_store
def backup_command(file: Path, store: str) -> None:
    """Copy the store into a new FILE, while the gates run."""
    with _existing(store) as database, progress_line() as progress:
        backup, key_file = backups.back_up(database, file, progress), database.key_file
        has_key = _key_state(database) != "none"
    say(f"Wrote {file}: the store at {backup.time}, with {counted(backup.records, 'record')}.")
    if has_key:
        place = key_file if key_file and key_file.exists() else f"${KEY_VARIABLE}"
        say(f"Limits on redacted values need the store's key too: keep {place} apart.")


def _key_state(database: Database) -> str:
    with database.snapshot() as sql:
        return backups.key_state(sql, database)


@command.command("restore")
@click.argument("file", type=EXISTING_FILE)
@named_store
@flag("--yes -y", "Accept, without being asked, that all since the backup is forgotten.")
def restore_command(file: Path, store: str, yes: bool) -> None:
    """Make a store from a backup, in a new SQLite file or an empty PostgreSQL database.

    The backup may be of either kind of database, so this also moves a store.
    """
    backup = backups.describe(file)
    when = f"at {backup.time}" if backup.time else "when it was copied"
    warning = (
        f"{file} holds the store as it was {when}. Whatever came later is forgotten: budgets can be"
        " spent, once-only calls made and approvals used again, and revoked seals are valid."
    )
    with closing(database_at(store, create=True)) as database:
        if not (yes or sys.stdin.isatty()):
            raise RefusedError("not_written", f"{warning} Pass --yes to accept that.")
        with database.snapshot() as sql:
            backups.require_empty(database, sql, backup)
        say(warning, err=True)
        if not (yes or click.confirm("Restore it?", err=True)):
            raise RefusedError("not_written", "nothing was restored")
        with progress_line() as progress:
            backups.restore(file, database, progress)
        say(f"Restored the store, with {counted(backup.records, 'record')}.")
        if _key_state(database) == "missing":
            say(f"Limits on redacted values wait: {keys_of(backup.settings, database).missing()}.")


@command.command("forget-key")
@named_store
@flag("--yes -y", "Accept, without being asked, that limits on redacted values start again.")
def forget_key_command(store: str, yes: bool) -> None:
    """Give up a lost key, so that the next gate to need one makes its own the store's."""
    from guard.session.history_index import unfinish_secret_indexes
    from guard.session.secrecy import forget_key

    def forget(transaction: Transaction) -> None:
        if not forget_key(transaction):
            raise RefusedError("not_written", "the store has no key to forget")
        unfinish_secret_indexes(transaction)

    warning = (
        "Earlier calls will no longer be found by a redacted argument, and budgets that are"
        " kept per such an argument start empty."
    )
    if not (yes or sys.stdin.isatty()):
        raise RefusedError("not_written", f"{warning} Pass --yes to accept that.")
    say(warning, err=True)
    if not (yes or click.confirm("Forget the key?", err=True)):
        raise RefusedError("not_written", "the key was not forgotten")
    with _existing(store), closing(SqlStore(store)) as opened_store:
        opened_store.run(forget)
    say("The store has no key now.")


@command.command("prune")
@named_store
@option("--before TIME", "A date is 00:00Z, and `now` is all.", moment, required=True)
@option("--archive FILE", "A new file, for the records that leave the log.", FILE, required=True)
def prune_command(store: str, before: datetime, archive: Path) -> None:
    """Move the log's older records into an archive, while the gates run.

    Budgets, history, sessions, approvals and revocations stay as they are.
    """
    from guard.audit.archive import prune

    with closing(SqlStore(store, create=False)) as opened_store, progress_line() as progress:
        records, calls, unsigned = prune(opened_store, before, archive, progress)
    if records:
        say(f"Moved seq {records[0]} to {records[-1]} into {archive}.")
    else:
        say(f"No record is due, so {archive} was not written.")
    if calls:
        say(f"Removed {counted(calls, 'call')} that never took effect.")
    if unsigned:
        say("The records after the last checkpoint stay; run `guard audit checkpoint` first.")


@command.command("status")
@_usual_store
@format_options("text", "json")
def status_command(store: str, form: str) -> None:
    """Show the store's size, its log's extent, and the rows in each table."""
    with _existing(store) as database:
        status = upkeep.status(database)
    if form == "json":
        click.echo("\n".join(json_lines(status)))
        return
    archived, last = status["archived_up_to"], status["last_seq"]
    log = f"seq {archived + 1} to {last}" if last else "empty"
    lines = {
        "database": f"{status['database']}, schema version {status['schema_version']}",
        "backup of": status["backup_time"],
        "size": f"{status['bytes'] / 1e6:,.1f} MB",
        "key": status["key"],
        "log": log + f", after an archive that ends at seq {archived}" * bool(archived),
        "calls": ", ".join(f"{n:,} {name}" for name, n in status["calls"].items()) or "none",
        "rows": ", ".join(f"{name} {n:,}" for name, n in status["rows"].items() if n) or "none",
    }
    say(*(f"{name:<9}  {value}" for name, value in lines.items() if value))
