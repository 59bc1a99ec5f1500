"""`guard seal`: make a key, and issue, inspect and revoke goal seals."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from guard import (
    InvalidInputError,
    PolicyError,
    Problem,
    Seal,
    SealError,
    SigningKey,
    issue_seal,
    read_seal,
)
from guard._errors import did_you_mean
from guard._globs import is_glob
from guard._render import safe
from guard._spelling import spell
from guard.cli._common import echo_problems, open_gate
from guard.policy.model import Policy
from guard.policy.seals import SealScopeSpec
from guard.policy.source import Source, read_text
from guard.session.seals import MAX_SEAL_BYTES, SealSpec, flaw_of
from guard.session.sessions import is_revoked, misfit_of
from guard.store import Store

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
    parent = None if parent is None else _token(parent)
    for ancestor in read_seal(parent).chain() if parent is not None else ():
        if flaw := _flaw(ancestor, None):
            raise SealError(f"the parent seal {ancestor.id} {flaw}")

    text = read_text(spec_file, MAX_SEAL_BYTES)
    source = Source(text, str(spec_file), MAX_SEAL_BYTES)
    spec = _read_spec(source, needs_goal=parent is None)
    gate = open_gate(policy) if policy else None
    if gate:
        source.problems += _misfits(source, text, gate._policy)
    source.finish()

    signer = SigningKey.load(key)
    token = issue_seal(signer, **source.data, parent=parent)
    if gate:
        gate.session(seal=token).close()
        echo_problems(_unknown_tools(source, spec, gate._policy), "warning", err=True)
    click.echo(token)


@command.command()
@click.argument("seal")
@click.option("--policy", "-p", type=_FILE, help="Check that this policy trusts and accepts it.")
@click.option("--store", metavar="URL", help="Check that it has not been revoked in this store.")
def inspect(seal: str, policy: Path | None, store: str | None) -> None:
    """Show what a seal and its ancestors say, root first.

    The exit status is 1 if one of them fails a check.
    """
    chain, revoked = read_seal(_token(seal)).chain(), set[str]()
    rules = open_gate(policy)._policy if policy else None
    if store is not None:
        with closing(Store(store, create=False)) as opened, opened.transaction() as transaction:
            revoked = {each.id for each in chain if is_revoked(transaction, each)}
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
    seal_id = seal.lower() if is_id else read_seal(_token(seal)).id
    # Revoking in a new store, made from a mistyped URL, would stop nothing.
    Store(store, create=False).close()
    open_gate(None, store).revoke_seal(seal_id)
    click.echo(f"revoked {seal_id}")


def _token(given: str) -> str:
    # Unlike `Path.is_file`, this doesn't raise on a name as long as a token.
    if os.path.isfile(given):  # noqa: PTH113
        return read_text(Path(given), MAX_SEAL_BYTES).strip()
    if given.count(".") != 2 or not given.strip().startswith("eyJ"):
        raise InvalidInputError(f"{given[:100]!r} is neither a file nor a seal")
    return given


def _read_spec(source: Source, *, needs_goal: bool) -> SealSpec:
    if not isinstance(source.data, dict):
        hint = f"its keys are {', '.join(SealSpec.model_fields)}"
        raise PolicyError([source.problem((), "expected a mapping of keys to values", hint)])
    if needs_goal and "goal" not in source.data:
        source.report((), "a seal needs a goal", "add `goal:`, with the user's own words")
    spec = source.salvage(SealSpec)
    # A forgotten value would otherwise mean "any tool", "any agent" or "any user".
    for name in (name for name, value in source.data.items() if value is None):
        source.report((name,), f"`{name}` has no value", "give it one, or remove it", key=True)
    return spec


def _misfits(source: Source, text: str, policy: Policy) -> list[Problem]:
    """The policy reads the file itself, so that its complaints have the file's lines."""
    try:
        policy.read_seal(text)
    except PolicyError as error:
        beyond_scope = SealSpec.model_fields.keys() - SealScopeSpec.model_fields.keys()
        known = [source.problem((name,), "", key=True) for name in beyond_scope]
        places = {(each.line, each.column) for each in (*known, *source.problems)}
        return [
            Problem(source.file, each.line, each.column, each.message, each.hint)
            for each in error.problems
            if (each.line, each.column) not in places
        ]
    return []


def _unknown_tools(source: Source, spec: SealSpec, policy: Policy) -> Iterator[Problem]:
    names = {entry.name or "" for agent in policy.agents for entry in agent.entries}
    for at, tool in enumerate(spec.tools or ()):
        name = policy.tool_aliases.get(tool.name, tool.name)
        if not is_glob(name) and not any(agent.entries_for(name) for agent in policy.agents):
            message = f"the policy has no entry for {name!r}"
            yield source.problem(("tools", at), message, did_you_mean(name, names))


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
