"""Loads what is known of each program from `programs.yaml`, whose header explains the keys."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

import yaml

from guard.common.errors import TextError, did_you_mean
from worldstate_providers.documents import LOADER

COMMAND = "<command>"
"""Names, in an entry, whatever a program's operands or script may run."""
FILE = "<file>"
"""Names, in an entry, the files that a program's operands or script may write."""

_EFFECTS = ("runs", "writes", "wraps", "scripts", "replaces")
_SEARCHING = ("recursive", "only", "ignore", "prune", "hidden", "types", "follows")
_ROLES = ("text", "pairs", "patterns", "folder", "in_place", *_SEARCHING)
_LISTS = ("letters", "plain", "idle", "tools", *_EFFECTS, *_ROLES)
_VALUES = ("when", "unless", "ordinary")
_TABLES = (*_VALUES, "effects", "instead")
_CHOICES = {
    "syntax": "getopt exact words loose tar test",
    "operands": "command line script shell sed awk output variables queries",
    "paths": "read list write copy none pattern tasks folder variables",
}
_TYPES = {
    **dict.fromkeys((*_LISTS, *_CHOICES, "does", "prefix"), str),
    **dict.fromkeys((*_TABLES, "commands"), dict),
    **dict.fromkeys(("skip", "ordered"), int),
    **dict.fromkeys(("argfiles", "shared", "searches", "finds", "revisions"), bool),
}
_WANTED = {str: "words with spaces between them", dict: "a mapping", int: "a number"}


@dataclass(frozen=True)
class Option:
    """One option of a program, under all its names."""

    names: tuple[str, ...]
    takes: str = ""
    """`=` if it needs a value, `?` if it takes one only when attached."""
    effect: str = ""
    """The key of the table that lists it, unless that says it is harmless."""
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    ordinary: tuple[str, ...] = ()
    does: str = ""
    """Its key under `effects` or `instead`."""


@dataclass(frozen=True)
class Program:
    """How a program, or one of its subcommands, reads its words."""

    options: dict[str, Option]
    """By `lookup_key`. Subcommands that run or write, `COMMAND` and `FILE` are here too."""
    notable: tuple[Option, ...]
    """The options proper that run or write."""
    long_names: tuple[tuple[str, Option], ...]
    """Those options by each of their long keys, to find abbreviations in."""
    idle: frozenset[str]
    commands: dict[str, "Program"]
    marks: dict[str, tuple[Option, ...]]
    """By `lookup_key`, all that `effects`, `instead` and `_ROLES` say of a word."""
    tools: frozenset[str]
    syntax: str = "getopt"
    operands: str = ""
    skip: int = 0
    ordered: int = 0
    argfiles: bool = False
    shared: bool = False
    prefix: str = "--"
    does: str = ""
    paths: str = ""
    searches: bool = False
    finds: bool = False
    revisions: bool = False


class Table:
    """The shipped rows, and those that a policy adds under `programs`."""

    def __init__(self, added: Mapping[str, Any] | None = None) -> None:
        self._added = _by_name({names.lower(): row for names, row in (added or {}).items()})
        self._built: dict[str, Program] = {}

    def name(self, word: str) -> str:
        """The row that a command's name stands for, in any folder and of any version."""
        name = word.rpartition("/")[2].lower().removesuffix(".exe")
        names = (name, name.rstrip("0123456789."))
        return next((each for each in names if each in self._added or each in table()), "")

    def find(self, word: str) -> Program | None:
        if (name := self.name(word)) and name not in self._built:
            row = _merged(table().get(name, {}), self._added.get(name, {}))
            self._built[name] = _build(row, None)
        return self._built.get(name)


def lookup_key(name: str, syntax: str) -> str:
    """Some programs take a long option in any case, with underscores, or with one dash."""
    if syntax == "words" and name.startswith("-"):
        return "--" + name.lstrip("-")
    return name.lower().replace("_", "-") if name.startswith("--") else name


@cache
def table() -> dict[str, Any]:
    text = resources.files(__package__).joinpath("programs.yaml").read_text("utf-8")
    return _by_name(yaml.load(text, LOADER))


def check_row(row: object) -> None:
    """Raises `TextError` for a row of a policy's that isn't in the table's form."""
    if not isinstance(row, dict):
        raise TextError("expected a mapping, such as {does: read}")
    for key, value in row.items():
        if key not in _TYPES:
            raise TextError(f"unknown key {key!r}", did_you_mean(key, _TYPES))
        if type(value) is not _TYPES[key]:
            raise TextError(f"`{key}` takes {_WANTED.get(_TYPES[key], 'true or false')}")
        if key in _CHOICES and value not in _CHOICES[key].split():
            raise TextError(f"`{key}` is one of: {_CHOICES[key].replace(' ', ', ')}")
        for inner in value.values() if isinstance(value, dict) else ():
            if key == "commands":
                check_row(inner)
            elif not isinstance(inner, str):
                raise TextError(f"each key under `{key}` takes {_WANTED[str]}")
            elif key in ("when", "ordinary"):
                _check_expressions(inner)


def _check_expressions(patterns: str) -> None:
    for pattern in patterns.split():
        try:
            re.compile(pattern if pattern.startswith("(?") else "")
        except re.error as error:
            raise TextError(f"{pattern!r} is not a regular expression: {error}") from None


def _by_name(rows: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for names, row in rows.items():
        for name in names.split():
            found[name] = _merged(found[name], row) if name in found else row
    return found


def _merged(row: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Lists add up. Of any other key, the later value holds."""
    merged = row | more
    for key in row.keys() & more.keys():
        old, new = row[key], more[key]
        if key in _LISTS:
            merged[key] = f"{old} {new}"
        elif key in _TABLES:
            merged[key] = {k: f"{old.get(k, '')} {new.get(k, '')}" for k in old | new}
        elif key == "commands":
            old, new = _by_name(old), _by_name(new)
            merged[key] = {k: _merged(old.get(k, {}), new.get(k, {})) for k in old | new}
    return merged


def _listed(row: dict[str, Any], listed: str, effect: str = "", does: str = "") -> Iterator[Option]:
    for spelling in listed.split():
        names = tuple(spelling.rstrip("=?").split("|"))
        when, unless, ordinary = (tuple(row.get(e, {}).get(names[0], "").split()) for e in _VALUES)
        takes = spelling[-1] if spelling[-1] in "=?" else ""
        yield Option(names, takes, effect, when, unless, ordinary, does)


def _build(row: dict[str, Any], parent: Program | None) -> Program:
    settings = {k: v for k, v in row.items() if k not in (*_LISTS, *_TABLES, "commands")}
    syntax = settings.setdefault("syntax", parent.syntax if parent else "getopt")
    options, marks = {}, {}
    if parent and parent.shared:
        options = {key: option for key, option in parent.options.items() if key[0] == "-"}
        marks = {key: found for key, found in parent.marks.items() if key[0] == "-"}
        settings["shared"] = True
    settings.setdefault("revisions", bool(parent and parent.revisions))
    options |= {f"-{each}": Option((f"-{each}",)) for each in row.get("letters", "") if each != " "}
    marked = [option for key in _ROLES for option in _listed(row, row.get(key, ""), key)]
    for key in ("effects", "instead"):
        for does, listed in row.get(key, {}).items():
            marked += _listed(row, listed, key, does)
    for option in marked:
        for key in (lookup_key(name, syntax) for name in option.names):
            marks[key] = (*marks.get(key, ()), option)
            if key.startswith("-") and key != "--":
                options.setdefault(key, Option(option.names, option.takes))
    for key in ("idle", "plain", *_EFFECTS):
        for option in _listed(row, row.get(key, ""), key if key in _EFFECTS else ""):
            options |= {lookup_key(name, syntax): option for name in option.names}
    notable = {o: None for key, o in options.items() if o.effect and key[0] == "-"}
    long_names = tuple((key, o) for key, o in options.items() if o.effect and key[:2] == "--")
    idle, tools = (frozenset(row.get(key, "").split()) for key in ("idle", "tools"))
    program = Program(options, tuple(notable), long_names, idle, {}, marks, tools, **settings)
    commands = _by_name(row.get("commands", {}))
    return replace(program, commands={name: _build(row, program) for name, row in commands.items()})


SHIPPED = Table()
