"""Puts a command together with the words and variables that other arguments give it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from guard.constraints.text import UnreadableError, excerpt, require_readable
from worldstate_providers.spelling import plain_text

MAX_LINE_LENGTH = 100_000

_WORDS = re.compile(r"(?<!kw)(?:args|arguments|argv|flags)\Z")
_WORDS_IF_A_LIST = ("options", "params", "parameters")
_VARIABLES = ("env", "environment")
_ACTIVE = re.compile(r"[;&|<>`$\n]|\{(?!\})")


def names_beside_command(names: Iterable[str]) -> list[str]:
    """The arguments that may add to a command."""
    return [
        name
        for name in names
        if _WORDS.search(plain := plain_text(name)) or plain in _WORDS_IF_A_LIST + _VARIABLES
    ]


def command_lines(name: str, arguments: Mapping[str, Any]) -> list[str]:
    """Each line that a tool may make of the text under `name`. Raises `UnreadableError`."""
    command, added, variables = arguments[name], [], ""
    for other in names_beside_command(arguments.keys() - {name}):
        value, plain = arguments[other], plain_text(other)
        if plain in _VARIABLES:
            for key, item in value.items() if isinstance(value, dict) else ():
                variables += f"{shlex.quote(key)}={shlex.quote(str(item))} "
        elif value and (isinstance(value, list) or plain not in _WORDS_IF_A_LIST):
            added.append(other)
    if len(added) > 1:
        raise UnreadableError("several arguments add words to it, in no known order")
    lines = _with_words(command, added[0], arguments[added[0]]) if added else [command]
    return [variables + line for line in dict.fromkeys(lines)]


def _with_words(command: str, name: str, value: Any) -> list[str]:
    """Some tools pass each word as it is, and others paste them all into a line for a shell."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, (str, int, Decimal)) for item in items):
        raise UnreadableError(f"{excerpt(name)} is not a list of words")
    if _ACTIVE.search(command) or "#" in command or command.endswith("\\"):
        raise UnreadableError(f"it must be plain words, since {excerpt(name)} adds to it")
    words = list(map(str, items))
    require_readable(pasted := " ".join([command, *words]), MAX_LINE_LENGTH)
    lines = [f"{command} {shlex.join(words)}" if isinstance(value, list) else pasted]
    if _ACTIVE.search(pasted):
        lines.append(pasted)
    with suppress(ValueError):  # No shell would run `it's`.
        lines.append(shlex.join(shlex.split(pasted)))
    # What is more than a program's name must pass alone too, in case the tool drops the rest.
    return lines + [command] * (len(command.split()) > 1)
