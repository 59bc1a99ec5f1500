"""Loads what is known of each program from `programs.yaml`, whose header explains the keys."""

from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

import yaml

from worldstate_providers.documents import LOADER

COMMAND = "<command>"
"""Names, in an entry, whatever a program's operands or script may run."""
FILE = "<file>"
"""Names, in an entry, the files that a program's operands or script may write."""

_EFFECTS = ("runs", "writes", "wraps", "scripts", "replaces")


@dataclass(frozen=True)
class Option:
    """One option of a program, under all its names."""

    names: tuple[str, ...]
    takes: str = ""
    """`=` if it needs a value, `?` if it takes one only when attached."""
    effect: str = ""
    """The key of the table that lists it, if that is one of `_EFFECTS`."""
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """How a program, or one of its subcommands, reads its words."""

    options: dict[str, Option]
    """By `lookup_key`. Subcommands that run or write, `COMMAND` and `FILE` are here too."""
    notable: tuple[Option, ...]
    """The options proper that have an effect."""
    long_names: tuple[tuple[str, Option], ...]
    """Those options by each of their long keys, to find abbreviations in."""
    idle: frozenset[str]
    commands: dict[str, "Program"]
    syntax: str = "getopt"
    operands: str = ""
    skip: int = 0
    ordered: int = 0
    argfiles: bool = False
    shared: bool = False
    prefix: str = "--"


def lookup_key(name: str, syntax: str) -> str:
    """Some programs take a long option in any case, with underscores, or with one dash."""
    if syntax == "words" and name.startswith("-"):
        return "--" + name.lstrip("-")
    return name.lower().replace("_", "-") if name.startswith("--") else name


def find_program(name: str) -> Program | None:
    """The program that a command's name stands for, in any folder and of any version."""
    name = name.rpartition("/")[2].lower().removesuffix(".exe")
    name = name if name in table() else name.rstrip("0123456789.")
    return _program(name) if name in table() else None


@cache
def table() -> dict[str, Any]:
    text = resources.files(__package__).joinpath("programs.yaml").read_text("utf-8")
    return _by_name(yaml.load(text, LOADER))


@cache
def _program(name: str) -> Program:
    return _build(table()[name], None)


def _by_name(rows: dict[str, Any]) -> dict[str, Any]:
    return {name: row for names, row in rows.items() for name in names.split()}


def _build(row: dict[str, Any], parent: Program | None) -> Program:
    row = dict(row)
    syntax = row.pop("syntax", parent.syntax if parent else "getopt")
    options = {}
    if parent and parent.shared:
        options = {key: option for key, option in parent.options.items() if key[0] == "-"}
        row["shared"] = True
    for letter in row.pop("letters", ""):
        options[f"-{letter}"] = Option((f"-{letter}",))
    when, unless, idle = row.pop("when", {}), row.pop("unless", {}), row.pop("idle", "")
    for key, listed in [("", idle), *((key, row.pop(key, "")) for key in ("plain", *_EFFECTS))]:
        for spelling in listed.split():
            names = tuple(spelling.rstrip("=?").split("|"))
            option = Option(
                names,
                takes=spelling[-1] if spelling[-1] in "=?" else "",
                effect=key if key in _EFFECTS else "",
                when=tuple(when.get(names[0], "").split()),
                unless=tuple(unless.get(names[0], "").split()),
            )
            options |= {lookup_key(name, syntax): option for name in names}
    commands = _by_name(row.pop("commands", {}))
    notable = {o: None for key, o in options.items() if o.effect and key[0] == "-"}
    long_names = tuple((key, o) for key, o in options.items() if o.effect and key[:2] == "--")
    program = Program(
        options, tuple(notable), long_names, frozenset(idle.split()), {}, syntax, **row
    )
    return replace(program, commands={name: _build(row, program) for name, row in commands.items()})
