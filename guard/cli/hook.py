"""`guard hook`: the gate as a hook of a coding agent."""

import gc
import getpass
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click

from guard.common.errors import GuardError
from guard.common.render import safe
from guard.integrations.hooks.hosts import HOSTS, Host

# The only status that every host takes for "don't run the call". Click's usage errors have it too.
_BLOCKS = 2

_FILE = click.Path(path_type=Path, readable=False)
_agent = click.option("--agent", metavar="ID", help="The agent's id in the policy.")
_user = click.option("--user", metavar="NAME", help="Whom it acts for. Default: the login name.")
_store = click.option(
    "--store",
    metavar="URL",
    help="sqlite:///FILE or postgresql://... Default: a file in the user's state folder.",
)
_trust_sdk = click.option(
    "--trust-sdk-prompts",
    "trust_sdk",
    is_flag=True,
    help="Add prompts that the host marks as sent by a program to the goal, too.",
)


@click.group("hook")
def command() -> None:
    """Put the gate in front of a coding agent's tool calls."""


def _add_host(host: Host) -> None:
    @command.command(host.name, help=f"Answer one event from {host.name}, on standard input.")
    @click.option("--policy", "-p", type=_FILE, required=True, metavar="FILE", help="The policy.")
    @_agent
    @_user
    @_store
    @_trust_sdk
    def answer(
        policy: Path, agent: str | None, user: str | None, store: str | None, trust_sdk: bool
    ) -> None:
        try:
            # One stray line on standard output would make the host ignore a deny.
            with redirect_stdout(sys.stderr), _as_short_process():
                from guard import Guard
                from guard.integrations.hooks.events import read_event
                from guard.integrations.hooks.handler import Hook

                event, store = read_event(sys.stdin.buffer), _durable(store)
                with Guard.from_file(policy, store=store) as gate:
                    hook = Hook(gate, host, store, agent, user or _login(), trust_sdk)
                    output = hook.handle(event)
            if output:
                click.echo(json.dumps(output))
        except BaseException as error:
            is_worded = isinstance(error, (GuardError, OSError))
            reason = str(error) if is_worded else f"the hook raised {type(error).__name__}"
            lines = "\n".join(map(safe, reason.split("\n")))
            click.echo(f"Sealguard can't go on: {lines}", err=True)
            raise SystemExit(_BLOCKS) from None


for _host in HOSTS.values():
    _add_host(_host)


@command.command()
@click.argument("name", metavar="|".join(HOSTS), type=click.Choice(list(HOSTS)))
@click.option(
    "--policy",
    "-p",
    type=_FILE,
    metavar="FILE",
    help="The policy. Default: .sealguard/policy.yaml, which is written if it isn't there.",
)
@click.option(
    "--settings",
    "path",
    type=_FILE,
    metavar="FILE",
    help="The file to merge into. Default: the project's, such as .claude/settings.json.",
)
@_agent
@_user
@_store
@_trust_sdk
def install(
    name: str,
    policy: Path | None,
    path: Path | None,
    agent: str | None,
    user: str | None,
    store: str | None,
    trust_sdk: bool,
) -> None:
    """Add the hooks to the settings of the project in this folder."""
    from guard import Guard
    from guard.api.core import core_of
    from guard.integrations.hooks.settings import Settings, hook_command, imported_folders
    from guard.integrations.hooks.shipped import DEFAULT_POLICY, shipped_policy

    host = HOSTS[name]
    settings = Settings((path or Path(host.settings)).absolute())
    store, store_file = _anchored(_durable(store))
    policy_file, text = (policy or Path(DEFAULT_POLICY)).absolute(), None
    if policy is None and not policy_file.exists():
        text = shipped_policy(Path.cwd(), settings.path, store_file)
    with Guard(text, store=store) if text else Guard.from_file(policy_file, store=store) as gate:
        if not core_of(gate).policy.plan(agent or "default", "Bash").agent_known:
            raise GuardError(
                f"the policy has no agent {agent or 'default'!r}; name one with --agent"
            )
    if text:
        policy_file.parent.mkdir(exist_ok=True)
        with policy_file.open("x", encoding="utf-8") as file:
            file.write(text)
        click.echo(safe(f"Wrote the policy {policy_file}"))
    given = {"policy": policy_file, "store": store, "agent": agent, "user": user}
    options = [f"--{option}={value}" for option, value in given.items() if value]
    line = hook_command(host, options + ["--trust-sdk-prompts"] * trust_sdk)
    done = "Added the hooks to" if settings.install(host, line) else "The hooks are already in"
    click.echo(safe(f"{done} {settings.path}"))
    if settings.data.get("disableAllHooks"):
        click.echo("warning: the file sets disableAllHooks, so no call is checked", err=True)
    for folder in imported_folders(Path.cwd()):
        warning = (
            f"warning: the hook's Python imports from {folder}, so an edit there could switch the "
            "gate off; install Sealguard in an environment of its own, and run this again from it"
        )
        click.echo(safe(warning), err=True)
    if host.next_step:
        click.echo(host.next_step)


@contextmanager
def _as_short_process() -> Iterator[None]:
    """Skips work that a process which answers one event gains nothing by."""
    # Pydantic would open every installed package's metadata, and load any plugin that it found.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Nearly all that gets made is modules, which stay to the end.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _durable(store: str | None) -> str:
    if store is None:
        from guard.cli._common import state_folder_store

        # Not $SEALGUARD_STORE: `install` would copy its password into the project's settings.
        return state_folder_store()
    if store == "memory" or store.lower().startswith("sqlite:///:memory:"):
        raise GuardError("each event is a new process, so a hook's store can't be in memory")
    return store


def _anchored(store: str) -> tuple[str, Path | None]:
    """The URL as it must read from any folder, and its file."""
    scheme, _, rest = store.partition(":///")
    file, mark, query = rest.partition("?")
    if scheme.lower() != "sqlite" or not file:
        return store, None
    path = Path(file).expanduser().absolute()
    return f"sqlite:///{path}{mark}{query}", path


def _login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
