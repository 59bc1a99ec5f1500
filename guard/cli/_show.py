"""How decisions look in a terminal. Click drops the colours when the output is not one."""

import os
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import click
import msgspec

from guard.common.render import Role, Step, safe, tree_lines
from worldstate_providers.exact import dumps

_COLOURS = {"allow": "green", "accept": "green", "step_up": "yellow", "ask": "yellow"}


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
    return map(safe, msgspec.json.format(dumps(data)).split("\n"))
