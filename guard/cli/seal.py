"""`guard seal`: make a key, and issue, inspect and revoke goal seals."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from guard import Seal, SealError, SigningKey, issue_seal, read_seal
from guard.api.core import core_of
from guard.cli._common import echo_problems, open_gate
from guard.cli._seal_input import read_spec, seal_token, unknown_tools
from guard.common.render import safe
from guard.common.wording import spell
from guard.policy.model import Policy
from guard.session.seals import flaw_of
from guard.session.sessions import is_revoked, misfit_of
from guard.store import SqlStore

_FILE = click.Path(dir_okay=False, path_type=Path, readable=False)


@click.group("seal")
def command() -> None:
    """Make a key, and issue, inspect and revoke goal seals.

    A SEAL is the token itself, or a file that holds it.
    """


@command.command()
@click.option("--out", required=True, type=_FILE, help="The new private key's file.")
def keygen(out: Path) -> None:
    """Write a private key, and print its public key for `seal_keys`.

    Only its owner can read the file. An existing file is never overwritten.
    """
    key = SigningKey.generate()
    key.save(out)
    click.echo(key.public_key)


@command.command()
@click.argument("spec_file", metavar="SPEC", type=_FILE)
@click.option("--key", required=True, type=_FILE, help="The private key to sign with.")
@click.option("--parent", metavar="SEAL", help="Issue a child of this seal, for a sub-agent.")
@click.option("--policy", "-p", type=_FILE, help="Check that this policy would accept the seal.")
def issue(spec_file: Path, key: Path, parent: str | None, policy: Path | None) -> None:
    """Sign the goal and scope in SPEC, and print the seal.

    SPEC is YAML or JSON, with the keys goal, agent_id, user, expires_in, tools and budgets.
    """
    parent = None if parent is None else seal_token(parent)
    for ancestor in read_seal(parent).chain() if parent is not None else ():
        if flaw := _flaw(ancestor, None):
            raise SealError(f"the parent seal {ancestor.id} {flaw}")

    gate = open_gate(policy) if policy else None
    spec, source = read_spec(
        spec_file, core_of(gate).policy if gate else None, needs_goal=parent is None
    )

    signer = SigningKey.load(key)
    token = issue_seal(signer, **source.data, parent=parent)
    if gate:
        gate.session(seal=token).close()
        echo_problems(unknown_tools(source, spec, core_of(gate).policy), "warning", err=True)
    click.echo(token)


@command.command()
@click.argument("seal")
@click.option("--policy", "-p", type=_FILE, help="Check that this policy trusts and accepts it.")
@click.option("--store", metavar="URL", help="Check that it has not been revoked in this store.")
def inspect(seal: str, policy: Path | None, store: str | None) -> None:
    """Show what a seal and its ancestors say, root first.

    The exit status is 1 if one of them fails a check.
    """
    chain, revoked = read_seal(seal_token(seal)).chain(), set[str]()
    rules = core_of(open_gate(policy)).policy if policy else None
    if store is not None:
        with closing(SqlStore(store, create=False)) as opened, opened.reading() as reader:
            revoked = {each.id for each in chain if is_revoked(reader, each)}
    flaws = {each.id: _flaw(each, rules, revoked=each.id in revoked) for each in chain}
    for each in chain:
        click.echo("\n".join(map(safe, _lines(each))))
    for id, flaw in flaws.items():
        if flaw:
            click.echo(safe(f"invalid: the seal {id} {flaw}"))
    if any(flaws.values()):
        raise SystemExit(1)
    checks = {"whether the key is trusted (--policy)": policy, "revocation (--store)": store}
    skipped = ", ".join(name for name, option in checks.items() if not option)
    click.echo(f"no fault found; not checked: {skipped}" if skipped else "valid")


@command.command()
@click.argument("seal")
@click.option("--store", required=True, metavar="URL", help="The store that the gates use.")
def revoke(seal: str, store: str) -> None:
    """Revoke a seal and all its descendants, for good. SEAL may also be its id."""
    is_id = re.fullmatch("[0-9a-fA-F]{32}", seal) and not os.path.isfile(seal)  # noqa: PTH113
    seal_id = seal.lower() if is_id else read_seal(seal_token(seal)).id
    # Revoking in a new store, made from a mistyped URL, would stop nothing.
    SqlStore(store, create=False).close()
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
