"""The `guard` command. A module NAME.py here that exposes `command` becomes `guard NAME`.

Exit statuses: 0 is success, 1 a check that found faults, 2 a command that could not do its job.
A subcommand just raises `GuardError` or `OSError`; the group words it and exits with 2.
"""

import functools
import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from guard.cli._providers import add_provider_option
from guard.cli._show import echo_problems, say
from guard.common.errors import GuardError, PolicyError, did_you_mean

__all__ = ["main"]

_COULD_NOT_RUN = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    """Imports a subcommand only when it is run, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), "command", None)
        return command and _completed(command)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        is_unknown = args[0] not in names and not ctx.resilient_parsing
        if is_unknown and (near := did_you_mean(args[0], names)):
            ctx.fail(f"no such command {args[0]!r}; {near}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except PolicyError as error:
            echo_problems(error.problems, "error", err=True)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader has gone.
        except (GuardError, OSError) as error:
            say(*f"Error: {_describe(error)}".split("\n"), err=True)
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None
        raise SystemExit(_COULD_NOT_RUN)


@functools.cache
def _completed(command: click.Command) -> click.Command:
    """With `--provider`, and refusing a repeated option, of which Click would keep the last."""
    add_provider_option(command)
    parse = command.parse_args

    def parse_args(ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = command.make_parser(ctx).parse_args(list(args))
        for option in given:
            is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if is_single and given.count(option) > 1 and not ctx.resilient_parsing:
                ctx.fail(f"{max(option.opts, key=len)} is given twice, but takes one value")
        return parse(ctx, args)

    command.parse_args = parse_args  # type: ignore[method-assign]
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        _completed(each)
    return command


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(
    "guard",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? Run `guard demo`.",
)
@click.version_option(package_name="sealguard", message="sealguard %(version)s")
def main() -> None:
    """Sealguard decides an AI agent's tool calls: allow, step_up or deny, with a proof."""
