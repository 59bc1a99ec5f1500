"""How the commands print. Click drops the colours when the output is not a terminal."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from guard.common.errors import Problem
from guard.common.render import Role, Step, safe, tree_lines

_COLOURS = {"allow": "green", "accept": "green", "step_up": "yellow", "ask": "yellow"}


def say(*lines: str, err: bool = False) -> None:
    """Print text that may come from an agent, a server or a file, each piece as one safe line."""
    for line in lines:
        click.echo(safe(line), err=err)


def echo_problems(problems: Iterable[Problem], severity: str, *, err: bool = False) -> None:
    """Print problems as compilers do, so that editors can jump to them."""
    label = styled(f"{severity}:", fg="red" if severity == "error" else "yellow", bold=True)
    for problem in problems:
        place = f"{safe(problem.file)}:{problem.line}:{problem.column}"
        click.echo(f"{place}: {label} {safe(problem.message)}", err=err)
        if problem.hint:
            click.echo(f"  hint: {safe(problem.hint)}", err=err)


def styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if text and not os.environ.get("NO_COLOR") else text


def in_colour_of(outcome: str, text: str) -> str:
    return styled(text, fg=_COLOURS.get(outcome, "red"), bold=True)


def proof_lines(outcome: str, proof: Sequence[Step], margin: int = 0) -> Iterator[str]:
    def paint(text: str, role: Role) -> str:
        if role == "outcome":
            return in_colour_of(outcome, text)
        if role == "values":
            return styled(text, fg="cyan")
        return text if role == "statement" else styled(text, dim=True)

    width = shutil.get_terminal_size(fallback=(100, 24)).columns - margin
    return (" " * margin + line for line in tree_lines(proof, paint, width))


def json_lines(data: object) -> Iterator[str]:
    import msgspec

    from worldstate_providers.exact import dumps  # A hook must not load it this early.

    return map(safe, msgspec.json.format(dumps(data)).split("\n"))
