"""Puts a command together with the words and variables that other arguments give it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from guard.constraints.text import UnreadableError, excerpt, require_readable
from worldstate_providers.spelling import plain_text

MAX_LINE_LENGTH = 100_000

_WORDS = re.compile(r"(?<!kw)(?:args?|arguments|argv|flags|opts)(?:[_-]?list)?\Z")
_SETTINGS = ("options", "params", "parameters")
"""These hold words, or else an object with the tool's own settings."""
_VARIABLES = re.compile(r"(?:\A|[_-])env(?:iron(?:ment)?|s)?(?:[_-]?var(?:iable)?s)?\Z")
_ASSIGNMENT = re.compile(r"(?<![^\s,;])([^\s,;=]++)=(\S*)")
_ACTIVE = re.compile(r"[;&|<>`$\n]|\{(?!\})")


def names_beside_command(names: Iterable[str]) -> list[str]:
    """The arguments that may add to a command."""
    return [
        name
        for name in names
        if _WORDS.search(plain := plain_text(name))
        or plain in _SETTINGS
        or _VARIABLES.search(plain)
    ]


def command_lines(name: str, arguments: Mapping[str, Any]) -> list[str]:
    """Each line that a tool may make of the text under `name`. Raises `UnreadableError`."""
    command, added, variables = arguments[name], [], ""
    for other in names_beside_command(arguments.keys() - {name}):
        value, plain = arguments[other], plain_text(other)
        if _VARIABLES.search(plain):
            variables += "".join(
                f"{shlex.quote(k)}={shlex.quote(v)} " for k, v in _variables(value)
            )
        elif value and not (isinstance(value, dict) and plain in _SETTINGS):
            added.append(other)
    if len(added) > 1:
        raise UnreadableError("several arguments add words to it, in no known order")
    lines = _with_words(command, added[0], arguments[added[0]]) if added else [command]
    return [variables + line for line in dict.fromkeys(lines)]


def _variables(value: Any) -> Iterator[tuple[str, str]]:
    """From an object, `NAME=value` texts, or a list of either or of objects with a `name`."""
    if isinstance(value, list):
        for item in value:
            is_pair = isinstance(item, dict) and item.keys() == {"name", "value"}
            yield from _variables({str(item["name"]): item["value"]} if is_pair else item)
    elif isinstance(value, dict):
        yield from ((key, str(item)) for key, item in value.items())
    elif isinstance(value, str):  # With no `=` it is a name, such as `staging`.
        yield from _ASSIGNMENT.findall(value)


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
