"""How the commands declare their options, and those that several share. It loads no gate."""

import functools
import getpass
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# Whoever reads the file reports that it can't be read.
PATH = click.Path(path_type=Path, readable=False)
FILE = click.Path(dir_okay=False, path_type=Path, readable=False)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(usage: str, help: str = "", kind: Any = None, *, to: str = "", **more: Any) -> Decorator:
    """An option, from the way that it is typed: `option("--policy -p FILE", "The policy.")`.

    `kind` is its type, or a tuple of the words that it takes in any case. `to` names its
    parameter. The help shows its default and its environment variable.
    """
    names = [word for word in usage.split() if word.startswith("-")]
    return click.option(
        *names,
        *filter(None, [to]),
        metavar=usage.removeprefix(" ".join(names)).strip() or None,
        help=help,
        type=click.Choice(kind, case_sensitive=False) if isinstance(kind, tuple) else kind,
        show_default=not callable(more.get("default")),
        show_envvar=True,
        **more,
    )


flag = functools.partial(option, is_flag=True)


def together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda made, add: add(made), options[::-1], command)


def format_options(*names: str) -> Decorator:
    """`--format` and its shorthand `--json`, given to the command as `form`."""

    def decorate(command: Command) -> Command:
        @option("--format", f"By default, {names[0]}.", names, to="form")
        @flag("--json", "The same as --format json.")
        @functools.wraps(command)
        def run(form: str | None, json: bool, **options: Any) -> None:
            if json and form not in (None, "json"):
                raise click.UsageError(f"give --json or --format {form}, not both")
            command(form="json" if json else form or names[0], **options)

        return run

    return decorate


def default_store() -> str:
    """The store that the commands share, unless told otherwise."""
    return os.environ.get("SEALGUARD_STORE") or state_folder_store()


def state_folder_store() -> str:
    import platformdirs

    return f"sqlite:///{platformdirs.user_state_path('sealguard') / 'guard.db'}"


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


_STORES = "sqlite:///FILE, postgresql://... or memory."

policy_option = option(
    "--policy -p FILE",
    "The policy, as YAML or JSON. May be repeated. Without it, the built-in starter applies.",
    PATH,
    multiple=True,
)
store_option = option(
    "--store URL", f"Where sessions, history and the audit log are kept: {_STORES}"
)
shared_store_option = option(
    "--store URL",
    f"{_STORES} By default $SEALGUARD_STORE, or else SQLite in your state folder.",
    default=default_store,
)
watch_option = flag(
    "--watch-config", "Put each good edit of the policy in force, within two seconds.", to="watch"
)
service_options = together(policy_option, watch_option, shared_store_option)
