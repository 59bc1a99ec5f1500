"""What the commands are given: a policy and a store, a request, a seal or the spec for one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import click

from guard import Decision, Guard, GuardError, InvalidInputError, Limits, PolicyError, Problem
from guard.api.core import core_of
from guard.api.gate import QuietGuard
from guard.cli._providers import given_providers
from guard.common.errors import did_you_mean
from guard.globs import is_glob
from guard.policy.model import Policy
from guard.policy.seals import SealScopeSpec
from guard.policy.source import Source, read_text
from guard.session.seals import MAX_SEAL_BYTES, SealSpec
from guard.store import SqlStore
from guard.store.databases import MEMORY
from worldstate_providers.exact import DataError, loads

Paths = Path | Sequence[Path] | None


def open_gate(policy: Paths, store: str | None = None, *, watch: bool | None = None) -> Guard:
    """The gate for `--policy` and `--store`. It is closed when the running command ends.

    A command that enforces the policy gives `watch`, and its load goes into the history.
    Any other needs no store, and sends no webhook.
    """
    if watch and not policy:
        raise click.UsageError("--watch-config needs --policy")
    store = MEMORY if store is None and watch is None else store
    given: dict[str, Any] = {"store": store, "providers": given_providers()}
    kind = QuietGuard if watch is None else Guard
    gate = kind.from_file(policy, watch=bool(watch), **given) if policy else kind(**given)
    click.get_current_context().with_resource(gate)
    core = core_of(gate)
    if watch is None and core.runtime.awaits_policy and core.governor:
        error = gate.handle({"op": "config_status"})["last_error"]
        cause = error["message"] if error else "it has not answered"
        raise GuardError(f"the policy_provider gave no good policy: {cause}")
    if watch is not None and policy and core.runtime.store.is_durable:
        from guard.governance import governance_of

        governance_of(core).live.note_load()
    return gate


def as_named_in(cases: Path, policy: Sequence[Path]) -> str | list[str]:
    """The `policy` key of a cases file."""
    folder = cases.resolve().parent
    names = [Path(os.path.relpath(each.resolve(), folder)).as_posix() for each in policy]
    return names if names[1:] else names[0]


def open_policy(path: Paths) -> Policy:
    return core_of(open_gate(path)).policy


def open_store(url: str) -> SqlStore:
    """One that exists. Work on a new one, made from a mistyped URL, would only seem to succeed."""
    return click.get_current_context().with_resource(closing(SqlStore(url, create=False)))


def dry_run(gate: Guard, file: BinaryIO) -> Decision:
    """Decide a file's one request, spending nothing and using up no approval."""
    text = file.read(Limits().request_bytes + 1)
    try:
        request = loads(text)
    except DataError:
        request = None  # The gate says what is wrong with it.
    return gate.ask({**request, "dry_run": True} if isinstance(request, dict) else text)


def seal_token(given: str) -> str:
    # Unlike `Path.is_file`, this doesn't raise on a name as long as a token.
    if os.path.isfile(given):  # noqa: PTH113
        return read_text(Path(given), MAX_SEAL_BYTES).strip()
    if given.count(".") != 2 or not given.strip().startswith("eyJ"):
        raise InvalidInputError(f"{given[:100]!r} is neither a file nor a seal")
    return given


def read_spec(file: Path, policy: Policy | None, *, needs_goal: bool) -> tuple[SealSpec, Source]:
    """Raises `PolicyError` with its own mistakes, and with what the policy would not accept."""
    text = read_text(file, MAX_SEAL_BYTES)
    source = Source(text, str(file), MAX_SEAL_BYTES)
    if not isinstance(source.data, dict):
        hint = f"its keys are {', '.join(SealSpec.model_fields)}"
        raise PolicyError([source.problem((), "expected a mapping of keys to values", hint)])
    if needs_goal and "goal" not in source.data:
        source.report((), "a seal needs a goal", "add `goal:`, with the user's own words")
    spec = source.salvage(SealSpec)
    # A forgotten value would otherwise mean "any tool", "any agent" or "any user".
    for name in (name for name, value in source.data.items() if value is None):
        source.report((name,), f"`{name}` has no value", "give it one, or remove it", key=True)
    source.problems += _misfits(source, text, policy) if policy else []
    source.finish()
    return spec, source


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


def unknown_tools(source: Source, spec: SealSpec, policy: Policy) -> Iterator[Problem]:
    names = {entry.name or "" for agent in policy.agents for entry in agent.entries}
    for at, tool in enumerate(spec.tools or ()):
        name = policy.tool_aliases.get(tool.name, tool.name)
        if not is_glob(name) and not any(agent.entries_for(name) for agent in policy.agents):
            message = f"the policy has no entry for {name!r}"
            yield source.problem(("tools", at), message, did_you_mean(name, names))
