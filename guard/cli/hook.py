"""`guard hook`: the gate as a hook of a coding agent."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guard.cli._options import PATH, flag, option, state_folder_store, together
from guard.cli._providers import provider_names
from guard.cli._show import say
from guard.common.errors import GuardError
from guard.integrations.hooks import client
from guard.integrations.hooks.answering import Setup, answer_alone, blocked, durable, store_file
from guard.integrations.hooks.hosts import HOSTS, Host

if TYPE_CHECKING:
    from guard.integrations.hooks.settings import Settings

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
    flag("--answer-allow", "Skip the host's own prompts for a call that the policy allows."),
    option(
        "--deadline SECONDS",
        "Block a call that has no decision by then.",
        click.IntRange(1, 50),
        default=client.DEADLINE_SECONDS,
    ),
)
_which_install = together(
    click.argument(
        "name", metavar=f"[{'|'.join(HOSTS)}]", type=click.Choice(HOSTS), required=False
    ),
    option(
        "--settings FILE", "The file that holds the hooks, if not a usual one.", PATH, to="path"
    ),
)


@click.group("hook")
def command() -> None:
    """Put the gate in front of a coding agent's tool calls."""


def _add_host(host: Host) -> None:
    @command.command(host.name, help=f"Answer one event from {host.name}, on standard input.")
    @option("--policy -p FILE", "The policy. May be repeated.", PATH, required=True, multiple=True)
    @_hook_options
    def answer(**given: Any) -> None:
        in_time = client.block_after(given["deadline"])
        try:
            status, text = answer_alone(_setup(host, **given), client.read_input())
        except BaseException as error:
            status, text = blocked(error)
        in_time.release()
        click.echo(text, nl=False, err=bool(status))
        sys.exit(status)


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
def install(name: str, policy: tuple[Path, ...], path: Path | None, **given: Any) -> None:
    """Add the hooks to the settings of the project in this folder."""
    from guard.integrations.hooks import settings as files

    host = HOSTS[name]
    if given["answer_allow"] and not (host.can_ask or host.asks_hooks_to_permit):
        raise GuardError(f"{name} takes no allow from a hook; leave out --answer-allow")
    settings = files.Settings((path or Path(host.settings)).absolute())
    paths = tuple(each.absolute() for each in policy or [Path(files.DEFAULT_POLICY)])
    setup, text = _setup(host, policy=paths, **given), None
    if database := store_file(setup.store):  # The URL must read the same from any folder.
        query = "".join(setup.store.partition("?")[1:])
        setup = setup._replace(store=f"sqlite:///{database}{query}")
    if not policy and not paths[0].exists():
        text = files.shipped_policy(Path.cwd(), settings.path, database)
    with setup.open_gate(text) as gate:
        setup.require_agent(gate)
    if text:
        paths[0].parent.mkdir(exist_ok=True)
        with paths[0].open("x", encoding="utf-8") as file:
            file.write(text)
        say(f"Wrote the policy {paths[0]}")
    done = "Added the hooks to" if settings.install(setup) else "The hooks are already in"
    say(f"{done} {settings.path}")
    if settings.data.get("disableAllHooks"):
        click.echo("warning: the file sets disableAllHooks, so no call is checked", err=True)
    for folder in files.imported_folders(Path.cwd()):
        warning = (
            f"warning: the hook's Python imports from {folder}, so an edit there could switch the "
            "gate off; install Sealguard in an environment of its own, and run this again from it"
        )
        say(warning, err=True)
    if setup.answer_allow and host.asks_hooks_to_permit:
        click.echo("An allowed command may now leave the sandbox without a prompt,")
        click.echo("unless it runs the project's code, as tests, builds and commits do.")
    if host.next_step:
        click.echo(host.next_step)


@command.command()
@_which_install
def status(name: str | None, path: Path | None) -> None:
    """Check the hooks of the project in this folder. Exits with 1 if there is a fault."""
    from guard.integrations.hooks.status import checks

    levels = []
    for host, settings in list(_installs(name, path)):
        say(host.name)
        for level, subject, text in checks(host, settings, state_folder_store()):
            say(f"  {level:5}  {subject:8}  {text}")
            levels.append(level)
    if not levels:
        say("No hook is installed here, so no call is checked; `guard hook install` adds one.")
    sys.exit(1 if "FAULT" in levels or not levels else 0)


@command.command()
@_which_install
def uninstall(name: str | None, path: Path | None) -> None:
    """Remove the hooks from the project's settings. The policy and the store stay."""
    from guard.integrations.hooks.resident import dismiss

    if not (installs := list(_installs(name, path))):
        say("No hook is installed here.")
    for host, settings in installs:
        if path or settings.path.is_relative_to(Path.cwd() / Path(host.settings).parent):
            # Another host's hooks may have just left the same file.
            type(settings)(settings.path).uninstall(host)
            say(f"Removed the hooks from {settings.path}")
            dismiss()
        else:
            say(f"Left those for all your projects in {settings.path}; name it with --settings")


@command.command()
@_which_install
def suggest(name: str | None, path: Path | None) -> None:
    """Print additions to the policy, from the commands that you approved. Changes nothing."""
    from guard.integrations.hooks import suggestions

    setups = [each.setup(host, state_folder_store()) for host, each in _installs(name, path)]
    if not setups:
        raise GuardError("no hook is installed here; name its file with --settings")
    for setup in {(each.policy, each.store, each.agent): each for each in setups}.values():
        say(*suggestions.report(setup))


def _setup(host: Host, store: str | None, **given: Any) -> Setup:
    # Not $SEALGUARD_STORE: `install` would copy its password into the project's settings.
    store = state_folder_store() if store is None else durable(store)
    return Setup(host, store=store, providers=provider_names(), **given)


def _installs(name: str | None, path: Path | None) -> "Iterator[tuple[Host, Settings]]":
    from guard.integrations.hooks.settings import Settings, usual_files

    for host in [HOSTS[name]] if name else HOSTS.values():
        for each in map(Settings, [path.absolute()] if path else usual_files(host)):
            if each.own_hooks(host):
                yield host, each
