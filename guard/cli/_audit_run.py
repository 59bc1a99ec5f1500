"""What the audit commands share: the log that was named, its faults, and progress."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import BinaryIO, TypeVar

import click

from guard.audit.logs import FileLog, Log, StoreLog
from guard.audit.records import Fault
from guard.cli._common import store_option
from guard.cli._show import styled
from guard.common.render import safe
from guard.common.wording import counted
from guard.store import SqlStore

_MOST_FAULTS_SHOWN = 100
_PROGRESS_SECONDS = 2.0
_SQLITE_HEADER = b"SQLite format 3\0"
_Item = TypeVar("_Item")


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    file = click.argument("file", metavar="[FILE]", type=click.File("rb"), required=False)
    return store_option(file(command))


def open_store(url: str) -> SqlStore:
    return click.get_current_context().with_resource(closing(SqlStore(url, create=False)))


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


def write_line(text: str) -> None:
    """Without the flush that `click.echo` makes for each line."""
    sys.stdout.write(f"{text}\n")
