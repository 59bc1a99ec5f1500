"""`guard check`: the JSON Lines protocol."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click

from guard import Limits
from guard.cli._inputs import open_gate
from guard.cli._options import policy_option, store_option, watch_option
from guard.common.files import read_line
from guard.common.render import safe
from worldstate_providers.exact import dumps


@click.command("check")
@policy_option
@store_option
@watch_option
@click.argument("requests", metavar="[FILE]", type=click.File("rb"), default="-")
def command(policy: tuple[Path, ...], store: str | None, watch: bool, requests: BinaryIO) -> None:
    """Answer requests, one JSON line for each.

    Reads FILE, or standard input. A line that can't be read gets a step_up, and the stream goes
    on. The exit status says nothing of the decisions: read `execution_allowed` in each answer.
    """
    gate = open_gate(policy, store, watch=watch)
    if requests.isatty():
        click.echo('Type one request a line, such as {"tool": "refund"}. Ctrl-D ends.', err=True)
    for line in _lines(requests, Limits().request_bytes):
        sys.stdout.buffer.write(f"{safe(dumps(gate.handle(line)))}\n".encode())
        sys.stdout.buffer.flush()


def _lines(file: BinaryIO, max_bytes: int) -> Iterator[bytes]:
    """Each line that isn't blank. Of an oversized one, just enough for the gate to refuse it."""
    room = len(BOM_UTF8) + max_bytes + len(b"\r\n")
    while line := read_line(file, room):
        if len(line) == room and not line.endswith(b"\n"):
            yield line
        elif (request := line.removeprefix(BOM_UTF8).rstrip(b"\r\n")).strip():
            yield request
