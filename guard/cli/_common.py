"""What the subcommands share.

Exit statuses: 0 is success, 1 a check that found faults, 2 a command that could not do its job.
A subcommand just raises `GuardError` or `OSError`; the group words it and exits with 2.
"""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import click
import platformdirs

from guard import Decision, Guard, GuardError, Limits, Problem
from guard.api.core import core_of
from guard.cli._show import styled
from guard.common.render import safe
from guard.store.databases import MEMORY
from worldstate_providers.exact import DataError, loads

Command = Callable[..., None]

policy_option = click.option(
    "--policy",
    "-p",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The policy, as YAML or JSON. Without it, the built-in starter applies.",
)
store_option = click.option(
    "--store",
    metavar="URL",
    help="Where sessions, history and the audit log are kept: sqlite:///FILE, "
    "postgresql://... or memory.",
)
shared_store_option = click.option(
    "--store",
    metavar="URL",
    default=lambda: default_store(),
    help="sqlite:///FILE, postgresql://... or memory. By default $SEALGUARD_STORE, or else SQLite "
    "in your state folder.",
)
watch_option = click.option(
    "--watch-config",
    "watch",
    is_flag=True,
    help="Put each good edit of the policy in force, within two seconds.",
)


def format_options(*names: str) -> Callable[[Command], Command]:
    """`--format` and its shorthand `--json`, given to the command as `form`."""

    def decorate(command: Command) -> Command:
        choice = click.Choice(names, case_sensitive=False)

        @click.option("--format", "form", type=choice, help=f"By default, {names[0]}.")
        @click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
        @functools.wraps(command)
        def run(form: str | None, as_json: bool, **options: Any) -> None:
            if as_json and form not in (None, "json"):
                raise click.UsageError(f"give --json or --format {form}, not both")
            command(form="json" if as_json else form or names[0], **options)

        return run

    return decorate


def default_store() -> str:
    """The store that the commands share, unless told otherwise."""
    return os.environ.get("SEALGUARD_STORE") or state_folder_store()


def state_folder_store() -> str:
    return f"sqlite:///{platformdirs.user_state_path('sealguard') / 'guard.db'}"


def open_gate(
    policy: Path | None, store: str | None = None, *, watch: bool | None = None, **options: Any
) -> Guard:
    """The gate for `--policy` and `--store`. It is closed when the running command ends.

    A command that enforces the policy gives `watch`, and its load goes into the history.
    Any other needs no store.
    """
    if watch and policy is None:
        raise click.UsageError("--watch-config needs --policy")
    options["store"] = MEMORY if store is None and watch is None else store
    gate = Guard.from_file(policy, watch=bool(watch), **options) if policy else Guard(**options)
    click.get_current_context().with_resource(gate)
    runtime = core_of(gate).runtime
    if watch is None and runtime.awaits_policy and core_of(gate).governor:
        error = gate.handle({"op": "config_status"})["last_error"] or {
            "message": "it has not answered"
        }
        raise GuardError(f"the policy_provider gave no good policy: {error['message']}")
    if watch is not None and policy and runtime.store.is_durable:
        from guard.governance import governance_of

        governance_of(core_of(gate)).live.note_load()
    return gate


def dry_run(gate: Guard, file: BinaryIO) -> Decision:
    """Decide a file's one request, spending nothing and using up no approval."""
    text = file.read(Limits().request_bytes + 1)
    try:
        request = loads(text)
    except DataError:
        request = None  # The gate says what is wrong with it.
    return gate.ask({**request, "dry_run": True} if isinstance(request, dict) else text)


def echo_problems(problems: Iterable[Problem], severity: str, *, err: bool = False) -> None:
    """Print problems as compilers do, so that editors can jump to them."""
    label = styled(f"{severity}:", fg="red" if severity == "error" else "yellow", bold=True)
    for problem in problems:
        place = f"{safe(problem.file)}:{problem.line}:{problem.column}"
        click.echo(f"{place}: {label} {safe(problem.message)}", err=err)
        if problem.hint:
            click.echo(f"  hint: {safe(problem.hint)}", err=err)
