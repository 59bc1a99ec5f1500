"""Reads one word as the options that a program would take it for."""

from enum import Enum
from typing import NamedTuple

from guard.constraints.shell.programs import Option, Program, lookup_key
from guard.constraints.shell.words import Word, literal, unknown


class IsValue(Enum):
    """Whether a word is the value of the option before it."""

    NO = 0
    MAYBE = 1
    YES = 2


class Given(NamedTuple):
    """An option that a word gives, or may give."""

    option: Option
    certain: bool = True
    attached: Word | None = None


def parse_options(program: Program, text: str, *, is_open: bool) -> tuple[list[Given], IsValue]:
    """The options in a word, and whether the next word is a value. An open word goes on unseen."""
    if text in ("", "-"):
        return [Given(option, certain=False) for option in program.notable], IsValue.MAYBE
    if text.startswith("--") or program.syntax in ("words", "test"):
        return _parse_long(program, text, is_open=is_open)
    given, after = _parse_bundle(program, text, is_open=is_open)
    if program.syntax == "loose" and len(text) > 2:
        return given + _parse_long(program, f"-{text}", is_open=is_open)[0], IsValue.MAYBE
    return given, after


def _parse_long(program: Program, text: str, *, is_open: bool) -> tuple[list[Given], IsValue]:
    name, equals, rest = text.partition("=")
    key = lookup_key(name, program.syntax)
    if is_open and not equals and program.prefix.startswith(key):
        key = "--"
    elif key.startswith(program.prefix):
        key = "--" + key.removeprefix(program.prefix)
    if is_open and not equals:
        return [Given(option, False) for option in _starting(program, key)], IsValue.MAYBE
    attached = _attached(rest, is_open) if equals else None
    if option := program.options.get(key):
        takes_next = option.takes == "=" and not equals
        return [Given(option, True, attached)], IsValue.YES if takes_next else IsValue.NO
    abbreviated = [] if program.syntax in ("exact", "words", "test") else _starting(program, key)
    given = [Given(option, certain=False) for option in abbreviated]
    return given, IsValue.NO if equals else IsValue.MAYBE


def _starting(program: Program, key: str) -> list[Option]:
    return [option for name, option in program.long_names if name.startswith(key)]


def _parse_bundle(program: Program, text: str, *, is_open: bool) -> tuple[list[Given], IsValue]:
    given: dict[str, Given] = {}
    after = IsValue.NO
    for index, letter in enumerate(text[1:], 2):
        option = program.options.get(f"-{letter}")
        if option is None:
            after = IsValue.MAYBE
        elif not option.takes:
            # After an unlisted letter, this one may be part of its value.
            given.setdefault(letter, Given(option, after is IsValue.NO))
        else:
            attached = _attached(text[index:], is_open) if text[index:] or is_open else None
            last = Given(option, after is IsValue.NO, attached)
            if option.takes == "=" and not text[index:]:
                after = IsValue.YES if last.certain and not is_open else IsValue.MAYBE
            elif text[index:]:
                after = IsValue.NO
            return [*given.values(), last], after
    if is_open:
        short = [o for o in program.notable if any(len(name) == 2 for name in o.names)]
        return [*given.values(), *(Given(option, False) for option in short)], IsValue.MAYBE
    return list(given.values()), after


def _attached(text: str, is_open: bool) -> Word:
    return unknown(text, text, splits=False) if is_open else literal(text)
