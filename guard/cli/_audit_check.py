"""`guard audit verify`, `replay` and `checkpoint`."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from guard.audit.artifacts import Artifacts, first_line, kept_artifacts
from guard.audit.checkpoints import CheckpointCheck, read_kept
from guard.audit.integrity import ChainCheck
from guard.audit.logs import Log
from guard.audit.records import Entry, Fault
from guard.audit.signer import Signer
from guard.cli._audit_run import Faults, reads_log, with_progress
from guard.cli._inputs import open_store
from guard.cli._options import PATH, flag, option
from guard.cli._show import say
from guard.common.errors import InvalidInputError, StoreError, TextError
from guard.common.keys import SigningKey, check_public_key
from guard.common.render import safe
from guard.common.wording import counted
from guard.runtime.listings import NotLoggedError
from worldstate_providers.exact import dumps

_MOST_LISTED = 100
_LONGEST_WAIT_SECONDS = 366 * 24 * 3600

_kept = partial(option, "--checkpoint FILE", kind=click.File("rb"), to="kept")


def _public_key(given: str) -> str:
    try:
        check_public_key(given.strip())
    except TextError as error:
        raise click.BadParameter(f"{error.message}; {error.hint}") from None
    return given.strip()


@click.command("verify")
@reads_log(checks=True)
@option(
    "--key PUBLIC",
    "The ed25519:... key that must have signed the checkpoints. Repeat it for older keys.",
    _public_key,
    to="keys",
    multiple=True,
)
@_kept("Checkpoints that you kept, which the log must still agree with.", multiple=True)
@flag("--strict", "Fail if records come after the last checkpoint.")
@flag("--proofs", "Check each step of each proof, without the solver.")
def verify_command(
    log: Log, faults: Faults, keys: list[str], kept: list[BinaryIO], strict: bool, proofs: bool
) -> None:
    """Check the hash chain and the checkpoints."""
    if (kept or strict) and not keys:
        raise click.UsageError("--checkpoint and --strict need --key")
    held = (checkpoint for each in kept for checkpoint in read_kept(each, each.name))
    check, checkpoints = ChainCheck(faults), CheckpointCheck(faults, keys, held)

    def entries() -> Iterator[Entry]:
        for entry in check.over(with_progress(log.read(), log)):
            checkpoints.add(entry)
            yield entry

    as_measured, sound = list[int](), 0
    unchecked = _Unchecked(check, faults)
    with kept_artifacts() as artifacts:
        for entry in artifacts.decisions(entries()) if proofs else entries():
            with unchecked.unless_logged(entry):
                sound += proofs and _check_proof(entry, artifacts, faults, as_measured)
    checkpoints.finish(check.start, strict=strict)
    _note_measured_otherwise(as_measured)
    _finish(check, faults, unchecked)
    if proofs:
        click.echo(f"OK: {counted(sound, 'proof')} checked.")
    if latest := checkpoints.latest:
        click.echo(f"OK: signed up to seq {latest.seq}, at {safe(latest.time)}.")
        if checkpoints.unsigned:
            _note(f"no checkpoint covers the last {counted(checkpoints.unsigned, 'record')}")
        if not kept:
            _note("without --checkpoint, records cut from the end can't be noticed")
    else:
        _note("without --key, a log that was rewritten or cut short would pass too")


def _check_proof(
    entry: Entry, artifacts: Artifacts, faults: Faults, as_measured: list[int]
) -> bool:
    from guard.audit.checker import check_proof

    try:
        record = {**artifacts.whole(entry), "case": artifacts.case(entry.record)}
        policy = artifacts.policy(record["policy"])
        flaws = check_proof(record, policy)
        if flaws and policy.edition == 1 and not check_proof(record, policy, as_measured=True):
            as_measured.append(entry.seq)
            return True
    except NotLoggedError:
        raise
    except Exception as error:  # A forged record can fail in any way at all.
        flaws = [f"it can't be checked: {first_line(error)}"]
    for flaw in flaws:
        faults(entry.fault("unsound proof", flaw))
    return not flaws


@click.command("replay")
@reads_log(checks=True)
def replay_command(log: Log, faults: Faults) -> None:
    """Decide every recorded call again, from the log alone, and compare.

    It measures and solves with the recorded policy and rule programs, and reaches no service.
    """
    from guard.audit.replay import Replayer

    unchecked = _Unchecked(check := ChainCheck(faults), faults)
    with kept_artifacts() as artifacts:
        replayer = Replayer(artifacts)
        for entry in artifacts.decisions(check.over(with_progress(log.read(), log))):
            with unchecked.unless_logged(entry):
                if fault := replayer.replay(entry):
                    faults(fault)
    notes = {
        "used recorded measurements in place of redacted arguments": replayer.with_redactions,
        "used the recorded verdict of a host's constraint": replayer.with_host_constraints,
        "recorded a failure of the gate, which can't be made again": replayer.gate_failures,
        "used rule programs that differ from the installed ones": replayer.with_other_programs,
        "differed only in wording, as it may under other programs": replayer.reworded,
    }
    for said, number in notes.items():
        if number:
            _note(f"{counted(number, 'decision')} {said}")
    _note_measured_otherwise(replayer.measured_otherwise)
    _finish(check, faults, unchecked)
    click.echo(f"OK: {counted(replayer.reproduced, 'decision')} reproduced.")


class _Unchecked:
    """Counts the decisions that list what only an archive holds."""

    def __init__(self, check: ChainCheck, faults: Faults) -> None:
        self._check, self._faults, self.count = check, faults, 0

    @contextmanager
    def unless_logged(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except NotLoggedError as error:
            if not self._check.starts_late:
                self._faults(entry.fault("missing", str(error)))
            self.count += self._check.starts_late


def _finish(check: ChainCheck, faults: Faults, unchecked: _Unchecked) -> None:
    if start := check.start:
        _note(f"the log starts after seq {start.seq}; the archive before it ends in {start.hash}")
    if check.restored:
        _note(f"the store was restored from a backup at seq {check.restored}, and may lack records")
    if unchecked.count:
        said = "went unchecked for lack of earlier records; put the archive before this log"
        _note(f"{counted(unchecked.count, 'decision')} {said}")
    if not check.count:
        # Passing would let a failed export, or a log that was wiped, look like a sound one.
        faults(Fault("the log", "empty", "it holds no record, so nothing was checked"))
    faults.exit_if_any()
    say(f"OK: {counted(check.count, 'record')} in an unbroken chain, ending in {check.hash}.")


def _note_measured_otherwise(seqs: list[int]) -> None:
    if seqs:
        listed = ", ".join(map(str, seqs[:_MOST_LISTED])) + " and more" * (len(seqs) > _MOST_LISTED)
        _note(
            f"{counted(len(seqs), 'decision')} by 0.1.0 would now have other verdicts of globs or"
            f" constraints, and took them from the record: seq {listed}"
        )


def _note(text: str) -> None:
    click.echo(f"note: {text}.")


@click.command("checkpoint")
@option("--store URL", "sqlite:///FILE or postgresql://...", required=True)
@option("--key FILE", "The private key, from `guard seal keygen`.", PATH, required=True)
@option("--every SECONDS", "Keep running, and sign this often while the log grows.", float)
@_kept("What earlier runs printed. Sign only a log that goes on from its last line.")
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
