"""`guard hook`: the gate as a hook of a coding agent."""

import gc
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

from guard.cli._options import PATH, flag, login_name, option, state_folder_store, together
from guard.cli._providers import given_providers, provider_names
from guard.cli._show import say
from guard.common.errors import GuardError
from guard.integrations.hooks.hosts import HOSTS, Host

# The only status that every host takes for "don't run the call". Click's usage errors have it too.
_BLOCKS = 2

_hook_options = together(
    option("--agent ID", "The agent's id in the policy."),
    option("--user NAME", "Whom it acts for. Default: the login name."),
    option(
        "--store URL",
        "sqlite:///FILE or postgresql://... Default: a file in the user's state folder.",
    ),
    flag(
        "--trust-sdk-prompts",
        "Add prompts that the host marks as sent by a program to the goal, too.",
        to="trust_sdk",
    ),
)


@click.group("hook")
def command() -> None:
    """Put the gate in front of a coding agent's tool calls."""


def _add_host(host: Host) -> None:
    @command.command(host.name, help=f"Answer one event from {host.name}, on standard input.")
    @option("--policy -p FILE", "The policy. May be repeated.", PATH, required=True, multiple=True)
    @_hook_options
    def answer(
        policy: tuple[Path, ...],
        agent: str | None,
        user: str | None,
        store: str | None,
        trust_sdk: bool,
    ) -> None:
        try:
            # One stray line on standard output would make the host ignore a deny.
            with redirect_stdout(sys.stderr), _as_short_process():
                from guard import Guard
                from guard.integrations.hooks.events import read_event
                from guard.integrations.hooks.handler import Hook

                event, store = read_event(sys.stdin.buffer), _durable(store)
                # The agent can write to the current folder.
                providers = given_providers(looks_here=False)
                with Guard.from_file(policy, store=store, providers=providers) as gate:
                    hook = Hook(gate, host, store, agent, user or login_name(), trust_sdk)
                    output = hook.handle(event)
            if output:
                click.echo(json.dumps(output))
        except BaseException as error:
            is_worded = isinstance(error, (GuardError, OSError))
            reason = str(error) if is_worded else f"the hook raised {type(error).__name__}"
            say(*f"Sealguard can't go on: {reason}".split("\n"), err=True)
            raise SystemExit(_BLOCKS) from None


for _host in HOSTS.values():
    _add_host(_host)


@command.command()
@click.argument("name", metavar="|".join(HOSTS), type=click.Choice(list(HOSTS)))
@option(
    "--policy -p FILE",
    "The policy. Default: .sealguard/policy.yaml, which is written if it isn't there.",
    PATH,
    multiple=True,
)
@option(
    "--settings FILE",
    "The file to merge into. Default: the project's, such as .claude/settings.json.",
    PATH,
    to="path",
)
@_hook_options
def install(
    name: str, policy: tuple[Path, ...], path: Path | None, trust_sdk: bool, **given: str | None
) -> None:
    """Add the hooks to the settings of the project in this folder."""
    from guard import Guard
    from guard.api.core import core_of
    from guard.integrations.hooks import settings as setup

    host, agent = HOSTS[name], given["agent"] or "default"
    settings = setup.Settings((path or Path(host.settings)).absolute())
    store, store_file = _anchored(_durable(given["store"]))
    files = [each.absolute() for each in policy or [Path(setup.DEFAULT_POLICY)]]
    policy_file, text = files[0], None
    if not policy and not policy_file.exists():
        text = setup.shipped_policy(Path.cwd(), settings.path, store_file)
    own: dict[str, Any] = {"store": store, "providers": given_providers(looks_here=False)}
    with Guard(text, **own) if text else Guard.from_file(files, **own) as gate:
        if not core_of(gate).policy.plan(agent, "Bash").agent_known:
            raise GuardError(f"the policy has no agent {agent!r}; name one with --agent")
    if text:
        policy_file.parent.mkdir(exist_ok=True)
        with policy_file.open("x", encoding="utf-8") as file:
            file.write(text)
        say(f"Wrote the policy {policy_file}")
    passed = {"store": store, "agent": given["agent"], "user": given["user"]}
    options = [f"--policy={each}" for each in files]
    options += [f"--{key}={value}" for key, value in passed.items() if value]
    options += [f"--provider={each}" for each in provider_names()]
    line = setup.hook_command(host, options + ["--trust-sdk-prompts"] * trust_sdk)
    done = "Added the hooks to" if settings.install(host, line) else "The hooks are already in"
    say(f"{done} {settings.path}")
    if settings.data.get("disableAllHooks"):
        click.echo("warning: the file sets disableAllHooks, so no call is checked", err=True)
    for folder in setup.imported_folders(Path.cwd()):
        warning = (
            f"warning: the hook's Python imports from {folder}, so an edit there could switch the "
            "gate off; install Sealguard in an environment of its own, and run this again from it"
        )
        say(warning, err=True)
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
