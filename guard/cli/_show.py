"""How decisions look in a terminal. Click drops the colours when the output is not one."""

import os
import shutil
from collections.abc import Iterator
from typing import Any

import click

from guard import Decision
from guard.common.render import Role, tree_lines

_COLOURS = {"allow": "green", "accept": "green", "step_up": "yellow", "ask": "yellow"}


def styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if text and not os.environ.get("NO_COLOR") else text


def in_colour_of(decision: Decision, text: str) -> str:
    return styled(text, fg=_COLOURS.get(decision.decision, "red"), bold=True)


def proof_lines(decision: Decision, margin: int = 0) -> Iterator[str]:
    def paint(text: str, role: Role) -> str:
        if role == "outcome":
            return in_colour_of(decision, text)
        if role == "values":
            return styled(text, fg="cyan")
        return text if role == "statement" else styled(text, dim=True)

    width = shutil.get_terminal_size(fallback=(100, 24)).columns - margin
    lines = tree_lines([step.to_dict() for step in decision.proof], paint, width)
    return (" " * margin + line for line in lines)
