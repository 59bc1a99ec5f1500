"""`--provider`, which every command that reads a policy takes. It loads no gate."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from worldstate_providers import Provider

_NAMES, _MADE = "guard.provider_names", "guard.providers"
_NAMING_A_POLICY = {"policy", "policies"}


def add_provider_option(command: click.Command) -> None:
    """A policy may read a provider's predicates, and then means nothing without it."""
    if command.name == "test" or _NAMING_A_POLICY & {each.name for each in command.params}:
        option = click.Option(
            ["--provider"],
            metavar="MODULE:NAME",
            help="A Python provider of claims. May be repeated.",
            multiple=True,
            expose_value=False,
            callback=lambda context, _, names: context.meta.update({_NAMES: names}),
        )
        command.params.append(option)


def provider_names() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta.get(_NAMES, ()))


def given_providers(*, looks_here: bool = True) -> "list[Provider]":
    """Made once for the running command."""
    from guard.evidence.importing import import_providers

    if _MADE not in (meta := click.get_current_context().meta):
        meta[_MADE] = import_providers(provider_names(), looks_here=looks_here)
    return list(meta[_MADE])
