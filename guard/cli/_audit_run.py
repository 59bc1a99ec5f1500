"""What the audit commands share: the log that was named, its faults, and progress."""

import functools
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

import click

from guard.audit.checkpoints import read_kept
from guard.audit.logs import FileLog, Log, StoreLog
from guard.audit.records import Fault
from guard.cli._inputs import open_store
from guard.cli._options import Command, Decorator, default_store, flag, option, store_option
from guard.cli._show import styled
from guard.common.errors import TextError
from guard.common.keys import check_public_key
from guard.common.render import safe
from guard.common.wording import counted

_MOST_FAULTS_SHOWN = 100
_PROGRESS_SECONDS = 2.0
_SQLITE_HEADER = b"SQLite format 3\0"
_Item = TypeVar("_Item")


def open_log(store: str | None, file: BinaryIO | None, *, rewinds: bool = False) -> Log:
    if file is None and store is not None:
        return StoreLog(open_store(store).log)
    if file is None or store is not None:
        raise click.UsageError("name one log: --store URL, or an exported FILE (- is stdin)")
    if file.seekable():
        start = file.tell()
        if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
            raise click.UsageError("the file is a database; give it as --store sqlite:///FILE")
        file.seek(start)
    elif rewinds:
        copy = click.get_current_context().with_resource(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    return FileLog(file)


def reads_log(*, checks: bool = False, rewinds: bool = False) -> Decorator:
    """Gives a command the `log` that `--store` or FILE names, and `faults`, on which it exits 1."""

    def decorate(command: Command) -> Command:
        @store_option
        @click.argument("file", metavar="[FILE]", type=click.File("rb"), required=False)
        @functools.wraps(command)
        def run(store: str | None, file: BinaryIO | None, **options: Any) -> None:
            # Only reading has a default: a check must never pass for a log that wasn't meant.
            if store is None and file is None and not checks:
                store = default_store()
            faults = Faults(err=not checks)
            command(log=open_log(store, file, rewinds=rewinds), faults=faults, **options)
            faults.exit_if_any()

        return run

    return decorate


kept_option = functools.partial(option, "--checkpoint FILE", kind=click.File("rb"), to="kept")


def trust_options(command: Command) -> Command:
    """Gives a command the auditor's `keys` and `kept` checkpoints, and `strict`."""

    @option(
        "--key PUBLIC",
        "The ed25519:... key that must have signed the checkpoints. Repeat it for older keys.",
        _public_key,
        to="keys",
        multiple=True,
    )
    @kept_option("Checkpoints that you kept, which the log must still agree with.", multiple=True)
    @flag("--strict", "Fail if records come after the last checkpoint, or are omitted.")
    @functools.wraps(command)
    def run(keys: list[str], kept: list[BinaryIO], strict: bool, **options: Any) -> None:
        if (kept or strict) and not keys:
            raise click.UsageError("--checkpoint and --strict need --key")
        held = (checkpoint for each in kept for checkpoint in read_kept(each, each.name))
        command(keys=keys, kept=held, strict=strict, **options)

    return run


def _public_key(given: str) -> str:
    try:
        check_public_key(given.strip())
    except TextError as error:
        raise click.BadParameter(f"{error.message}; {error.hint}") from None
    return given.strip()


class Faults:
    """Prints each fault as it is found, and counts them all."""

    def __init__(self, *, err: bool) -> None:
        self._err = err
        self.count = 0

    def __call__(self, fault: Fault) -> None:
        self.count += 1
        if self.count <= _MOST_FAULTS_SHOWN:
            label = styled("fault:", fg="red", bold=True)
            click.echo(f"{label} {safe(str(fault))}", err=self._err)

    def exit_if_any(self) -> None:
        if self.count:
            cut = f"; the first {_MOST_FAULTS_SHOWN} are shown" * (self.count > _MOST_FAULTS_SHOWN)
            click.echo(f"FAILED: {counted(self.count, 'fault')}{cut}", err=self._err)
            raise SystemExit(1)


def with_progress(items: Iterable[_Item], log: Log | None = None) -> Iterator[_Item]:
    """A line on stderr every few seconds, less often as the run goes on."""
    started = time.monotonic()
    due = started + _PROGRESS_SECONDS
    for count, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) >= due:
            share = log and log.share_read()
            done = f" ({share:.0%})" if share else ""
            click.echo(f"{counted(count, 'record')} read{done}", err=True)
            due = now + max(_PROGRESS_SECONDS, (now - started) / 10)
