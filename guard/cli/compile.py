"""`guard compile`: one decision as a program for stock clingo."""

from pathlib import Path
from typing import BinaryIO

import click

from guard.api.decision import outcome_of
from guard.cli._inputs import dry_run, open_gate
from guard.cli._options import policy_option, store_option
from guard.engine.explain.listing import listing


@click.command("compile")
@policy_option
@store_option
@click.argument("request", metavar="REQUEST.json", type=click.File("rb"))
def command(policy: tuple[Path, ...], store: str | None, request: BinaryIO) -> None:
    """Print the logic program that decides one request.

    REQUEST.json holds one `decide` or `verify_action` request; - is standard input. Comments say
    what each number stands for. To solve the program without Sealguard:

    \b
        guard compile request.json | python -m clingo
    """
    decision = dry_run(open_gate(policy, store), request)
    click.echo(listing(outcome_of(decision).redacted))
