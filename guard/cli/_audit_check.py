"""`guard audit verify`, `replay` and `checkpoint`."""

import time
from collections import deque
from pathlib import Path
from typing import Any, BinaryIO

import click

from guard.audit.checkpoints import read_kept
from guard.audit.logs import Log
from guard.audit.signer import Signer
from guard.audit.verification import Checked, verify
from guard.cli._audit_run import Faults, kept_option, reads_log, trust_options, with_progress
from guard.cli._inputs import open_store
from guard.cli._options import PATH, flag, option
from guard.cli._show import say
from guard.common.errors import InvalidInputError, StoreError
from guard.common.keys import SigningKey
from guard.common.render import safe
from guard.common.wording import counted
from worldstate_providers.exact import dumps

_LONGEST_WAIT_SECONDS = 366 * 24 * 3600


@click.command("verify")
@reads_log(checks=True)
@trust_options
@flag("--proofs", "Check each step of each proof, without the solver.")
def verify_command(log: Log, faults: Faults, proofs: bool, **trust: Any) -> None:
    """Check the hash chain and the checkpoints, and recompute the ledger.

    Each budget total, history answer, approval, session and result must follow from the records
    before it.
    """
    found = verify(with_progress(log.read(), log), faults, proofs=proofs, **trust)
    passed = ["no record contradicts an earlier one"] * found.has_ledger
    _conclude(found, faults, *passed, *[f"{counted(found.proofs, 'proof')} checked"] * proofs)


@click.command("replay")
@reads_log(checks=True)
@trust_options
def replay_command(log: Log, faults: Faults, **trust: Any) -> None:
    """Decide every recorded call again, from the log alone, and compare.

    It measures and solves with the recorded policy and rule programs, and reaches no service.
    """
    from guard.audit.replaying import replay

    found = replay(with_progress(log.read(), log), faults, **trust)
    _conclude(found, faults, f"{counted(found.reproduced, 'decision')} reproduced")


def _conclude(found: Checked, faults: Faults, *passed: str) -> None:
    if not faults.count:
        say(f"OK: {counted(found.records, 'record')} in an unbroken chain, ending in {found.hash}.")
        signed = [f"signed up to seq {e.seq}, at {e.time}" for e in filter(None, [found.signed])]
        say(*(f"OK: {each}." for each in (*passed, *signed)))
    for note in found.notes:
        say(f"note: {note}.")
    faults.exit_if_any()


@click.command("checkpoint")
@option("--store URL", "sqlite:///FILE or postgresql://...", required=True)
@option("--key FILE", "The private key, from `guard seal keygen`.", PATH, required=True)
@option("--every SECONDS", "Keep running, and sign this often while the log grows.", float)
@kept_option("What earlier runs printed. Sign only a log that goes on from its last line.")
def checkpoint_command(store: str, key: Path, every: float | None, kept: BinaryIO | None) -> None:
    """Sign the end of the log, and print the checkpoint for an auditor to keep.

    The checkpoint is also added to the log. A chain that broke since the last one is not signed.
    """
    if every is not None and not 0 < every <= _LONGEST_WAIT_SECONDS:
        raise click.BadParameter(
            "give more than 0 seconds, and at most a year", param_hint="--every"
        )
    faults = Faults(err=True)
    last = deque(read_kept(kept, kept.name), 1)[0] if kept else None
    signer = Signer(open_store(store), SigningKey.load(key), faults, last)
    if every is None:
        if not _sign(signer, faults):
            raise InvalidInputError("the log is empty, so there is nothing to sign")
        return
    while True:
        try:
            _sign(signer, faults)
        except StoreError as error:
            click.echo(f"warning: {safe(str(error))}; trying again", err=True)
        time.sleep(every)


def _sign(signer: Signer, faults: Faults) -> bool:
    for _ in with_progress(signer.catch_up()):
        pass
    faults.exit_if_any()
    checkpoint = signer.sign()
    faults.exit_if_any()
    if checkpoint:
        click.echo(dumps(checkpoint.to_dict()))
    return checkpoint is not None
