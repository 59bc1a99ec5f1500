"""The entries of `commands`, and whether they admit a command with all that it runs and writes."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guard.constraints.shell.options import Use, check_count, find_uses
from guard.constraints.shell.programs import COMMAND, FILE, Table
from guard.constraints.shell.words import Word, literal

_Found = tuple[Sequence[Word], Use]


class Entry(NamedTuple):
    """One entry of `commands`."""

    words: list[str]
    head: list[str]
    """The words before the options that it ends in."""
    named: frozenset[str]
    """Those options, and its placeholders."""


class Refusal(NamedTuple):
    words: Sequence[Word]
    """The command, or the one that it wraps."""
    use: Use | None
    """What it does that no entry names. None if no entry lists the command."""


def read_entry(text: str, table: Table) -> Entry:
    words, named = shlex.split(text), set()
    while words[-1] in (COMMAND, FILE):
        named.add(words.pop())
    head = list(words)
    while len(head) > 1 and head[-1].startswith("-") and _is_notable(head, table):
        named.add(head.pop())
    return Entry(words, head, frozenset(named))


def _is_notable(words: list[str], table: Table) -> bool:
    command = [literal(word)._replace(is_assignment="=" in word) for word in words]
    return any(words[-1] in use.names for _, use in all_uses(command, (), table))


def all_uses(words: Sequence[Word], sinks: Sequence[str], table: Table) -> Iterator[_Found]:
    """The uses of a command and of those that it wraps, each with its command."""
    pending = [words]
    for command in pending:
        for use in find_uses(command, sinks, table):
            yield command, use
            pending += [use.inner] if use.inner else []
        check_count(len(pending) - 1)


def refusals(
    words: Sequence[Word], entries: Sequence[Entry], sinks: Sequence[str], table: Table
) -> Iterator[Refusal]:
    """Why the entries don't admit a command."""
    return _refusals(words, entries, list(all_uses(words, sinks, table)), 0, frozenset())


def _within(words: Sequence[Word], found: Sequence[_Found]) -> Iterator[_Found]:
    for command, use in found:
        if command is words:
            yield command, use
            yield from _within(use.inner, found)


def _refusals(
    words: Sequence[Word],
    entries: Sequence[Entry],
    found: Sequence[_Found],
    spelt: int,
    named: frozenset[str],
) -> Iterator[Refusal]:
    """The entry for a wrapper may already have `spelt` some words, and `named` some options."""
    uses = [use for command, use in found if command is words]
    given = {name for _, use in _within(words, found) if use.certain for name in use.names}
    values = [word.value for word in words]
    candidates = [entry for entry in entries if values[: len(entry.head)] == entry.head]
    for entry in candidates:
        if values[: len(entry.words)] == entry.words:
            spelt, named = max(spelt, len(entry.words)), named | entry.named
        elif given & (entry.named - {COMMAND, FILE}):
            spelt, named = max(spelt, len(entry.head)), named | entry.named
    if not spelt:
        yield Refusal(words, None)
        return
    for use in uses:
        is_spelt = use.at < spelt
        # `uv run awk <command>` speaks of awk, and leaves no choice of command to uv.
        if use.inner and use.inner_at < spelt and use.names[0] == COMMAND:
            yield from _refusals(use.inner, entries, found, spelt - use.inner_at, named)
        elif named.intersection(use.names):
            continue
        elif use.inner and (is_spelt or use.names[0] == COMMAND):
            inner_spelt = max(spelt - use.inner_at, 0)
            inherited = named if inner_spelt else frozenset()
            yield from _refusals(use.inner, entries, found, inner_spelt, inherited)
        elif not is_spelt:
            yield Refusal(words, use)
