"""`guard seal`: make a key, and issue, inspect and revoke goal seals."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from guard import Seal, SealError, SigningKey, issue_seal, read_seal
from guard.api.core import core_of
from guard.cli._inputs import (
    open_gate,
    open_policy,
    open_store,
    read_spec,
    seal_token,
    unknown_tools,
)
from guard.cli._options import FILE, option
from guard.cli._show import echo_problems, say
from guard.common.wording import spell
from guard.policy.model import Policy
from guard.session.seals import flaw_of
from guard.session.sessions import is_revoked, misfit_of


@click.group("seal")
def command() -> None:
    """Make a key, and issue, inspect and revoke goal seals.

    A SEAL is the token itself, or a file that holds it.
    """


@command.command()
@option("--out", "The new private key's file.", FILE, required=True)
def keygen(out: Path) -> None:
    """Write a private key, and print its public key for `seal_keys`.

    Only its owner can read the file. An existing file is never overwritten.
    """
    key = SigningKey.generate()
    key.save(out)
    click.echo(key.public_key)


@command.command()
@click.argument("spec_file", metavar="SPEC", type=FILE)
@option("--key", "The private key to sign with.", FILE, required=True)
@option("--parent SEAL", "Issue a child of this seal, for a sub-agent.")
@option("--policy -p", "Check that this policy would accept the seal.", FILE, multiple=True)
def issue(spec_file: Path, key: Path, parent: str | None, policy: tuple[Path, ...]) -> None:
    """Sign the goal and scope in SPEC, and print the seal.

    SPEC is YAML or JSON, with the keys goal, agent_id, user, expires_in, tools and budgets.
    """
    parent = None if parent is None else seal_token(parent)
    for ancestor in read_seal(parent).chain() if parent is not None else ():
        if flaw := _flaw(ancestor, None):
            raise SealError(f"the parent seal {ancestor.id} {flaw}")

    gate = open_gate(policy) if policy else None
    rules = core_of(gate).policy if gate else None
    spec, source = read_spec(spec_file, rules, needs_goal=parent is None)
    token = issue_seal(SigningKey.load(key), **source.data, parent=parent)
    if gate and rules:
        gate.session(seal=token).close()
        echo_problems(unknown_tools(source, spec, rules), "warning", err=True)
    click.echo(token)


@command.command()
@click.argument("seal")
@option("--policy -p", "Check that this policy trusts and accepts it.", FILE, multiple=True)
@option("--store URL", "Check that it has not been revoked in this store.")
def inspect(seal: str, policy: tuple[Path, ...], store: str | None) -> None:
    """Show what a seal and its ancestors say, root first.

    The exit status is 1 if one of them fails a check.
    """
    chain, revoked = read_seal(seal_token(seal)).chain(), set[str]()
    rules = open_policy(policy) if policy else None
    if store is not None:
        with open_store(store).reading() as reader:
            revoked = {each.id for each in chain if is_revoked(reader, each)}
    flaws = {each.id: _flaw(each, rules, revoked=each.id in revoked) for each in chain}
    say(*(line for each in chain for line in _lines(each)))
    say(*(f"invalid: the seal {id} {flaw}" for id, flaw in flaws.items() if flaw))
    if any(flaws.values()):
        raise SystemExit(1)
    checks = {"whether the key is trusted (--policy)": policy, "revocation (--store)": store}
    skipped = ", ".join(name for name, option in checks.items() if not option)
    click.echo(f"no fault found; not checked: {skipped}" if skipped else "valid")


@command.command()
@click.argument("seal")
@option("--store URL", "The store that the gates use.", required=True)
def revoke(seal: str, store: str) -> None:
    """Revoke a seal and all its descendants, for good. SEAL may also be its id."""
    is_id = re.fullmatch("[0-9a-fA-F]{32}", seal) and not os.path.isfile(seal)  # noqa: PTH113
    seal_id = seal.lower() if is_id else read_seal(seal_token(seal)).id
    open_store(store).close()
    open_gate(None, store).revoke_seal(seal_id)
    click.echo(f"revoked {seal_id}")


def _flaw(seal: Seal, policy: Policy | None, *, revoked: bool = False) -> str | None:
    if not seal.is_signed:
        return "has a signature that is not its key's"
    keys = policy.spec.seal_keys if policy else [seal.key]
    flaw = flaw_of(seal, keys, datetime.now(UTC), revoked=revoked)
    scope = {"tools": seal.tools, "budgets": seal.budgets}
    return flaw or (misfit_of(scope, policy) if policy else None)


def _lines(seal: Seal) -> Iterator[str]:
    yield f"seal {seal.id}" + (f", child of {seal.parent.id}" if seal.parent else "")
    narrowing = {"agent": seal.agent_id, "user": seal.user, "tools": seal.tools}
    fields = {
        "goal": spell(seal.goal),
        **{name: "any" if value is None else spell(value) for name, value in narrowing.items()},
        "budgets": spell(seal.budgets),
        "expires": spell(seal.expires_at),
        "key": seal.key,
    }
    yield from (f"  {name:<8} {value}" for name, value in fields.items())
