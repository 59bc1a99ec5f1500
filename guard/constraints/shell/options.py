"""Finds the words by which one command runs other programs or writes files.

The table lists only some of a program's options. An unlisted one may or may not take the next word
as its value, so that word is read both ways.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from guard.constraints.shell.getopt import Given, IsValue, parse_options
from guard.constraints.shell.programs import COMMAND, FILE, Option, Program, Table
from guard.constraints.shell.reader import PLAIN_VARIABLE
from guard.constraints.shell.scripts import awk_effects, sed_effects
from guard.constraints.shell.words import Word, literal, unknown
from guard.constraints.text import UnreadableError

MAX_INNER = 8
"""How many commands one command may wrap, and how many subcommands it may be taken for."""

_OPTION = re.compile(r"-[^0-9]")
_SUFFIX = re.compile(r"\.[a-z]+[\"']?\Z")
_DEVICE = re.compile(r"-|std(?:in|out|err)|[0-9]+|environ|cmdline|tty", re.I)
INPUT = unknown("(its input)", "", splits=True)


class Use(NamedTuple):
    """One way in which a command runs a program or writes a file."""

    names: tuple[str, ...]
    """An entry admits it by naming any of these."""
    writes: bool
    at: int
    """The index of the word that does it. An entry that spells out that word admits it too."""
    certain: bool = True
    """False if the word only could turn out to do it."""
    inner: Sequence[Word] = ()
    """The command that is run, if it stands among the words."""
    inner_at: int = 0
    line: str = ""
    """The command line that is handed to a shell, if it is known."""
    ordinary: str = ""
    """Its value, if that only points the program at files to work with."""


def find_uses(words: Sequence[Word], sinks: Sequence[str], table: Table) -> list[Use]:
    """What a command does by its own options and operands. Writing to `sinks` doesn't count."""
    start = next((at for at, word in enumerate(words) if not word.is_assignment), None)
    program = None if start is None else table.find(words[start].value or "")
    if start is None or program is None:
        return []
    uses: list[Use] = []
    pending = [(program, start + 1)]
    for program, start in pending:
        scan = _Scan(program, words, sinks)
        scan.read(start)
        uses += scan.uses()
        pending += scan.subcommands
        if len(pending) > MAX_INNER:
            raise UnreadableError("a command's subcommand can't be told from its options' values")
    return uses


class _Scan:
    """Reads the words of one program or subcommand."""

    def __init__(self, program: Program, words: Sequence[Word], sinks: Sequence[str]) -> None:
        self.subcommands: list[tuple[Program, int]] = []
        self._program = program
        self._words = words
        self._sinks = sinks
        # The last use of each kind is enough: an entry that spells it out spells out the others.
        self._last: dict[tuple[tuple[str, ...], bool, str], Use] = {}
        self._wrapped: list[Use] = []
        self._scripts: list[tuple[int, Word]] = []
        self._placeholders: set[str] = set()
        self._open_starts: set[str] = set()
        self._operands = self._sure_operands = self._names = 0
        self._in_options = True
        self._seeks_subcommand = bool(program.commands) or any(
            key[0] not in "-<" for key in program.options
        )
        self._has_script = self._is_idle = self._done = False

    def read(self, start: int) -> None:
        state, is_old_tar = IsValue.NO, False
        for at in range(start, len(self._words)):
            word = self._words[at]
            if self._program.syntax == "tar" and at == start and word.starts[0][:1] != "-":
                # Each letter is an option, and takes its value from among the later words.
                letters = dict.fromkeys(f"-{letter}" for letter in word.value or "")
                word, is_old_tar = word._replace(starts=tuple(letters) or ("-",)), True
            if self._program.argfiles and _could_match(word, "@*"):
                self._add(Use((COMMAND,), False, at, word.value is not None))
            state = self._read_word(at, word, IsValue.MAYBE if is_old_tar else state)
            if self._done:
                return
        kind, has_query = self._program.operands, 0 < self._program.skip < self._sure_operands
        if kind in ("script", "shell", "queries") and not (self._is_idle or has_query):
            self._add(Use((COMMAND,), False, len(self._words)))  # It reads code from its input.

    def uses(self) -> list[Use]:
        if self._scripts:
            at = self._scripts[-1][0]
            texts = [word.value for _, word in self._scripts if word.value is not None]
            read = sed_effects if self._program.operands == "sed" else awk_effects
            is_known = len(texts) == len(self._scripts)
            for name in read("\n".join(texts), self._sinks) if is_known else (COMMAND,):
                self._add(Use((name,), name == FILE, at, is_known))
        return [*self._last.values(), *self._wrapped]

    def _read_word(self, at: int, word: Word, state: IsValue) -> IsValue:
        # Not every parser gives an option a value that looks like another option.
        if state is IsValue.YES and word.is_single and not _OPTION.match(word.starts[0]):
            return IsValue.NO
        is_sure = state is IsValue.NO
        if self._in_options and word.value == "--":
            is_ignored = self._program.syntax in ("words", "test") and not self._program.ordered
            self._in_options = is_ignored or not is_sure
            return IsValue.NO
        starts = [""] if word.splits else word.starts
        dashed = [s for s in starts if s.startswith("-") or (not s and word.value is None)]
        if not self._in_options or not dashed or word.value == "-":
            self._read_operand(at, word, is_sure)
            return IsValue.NO
        after = IsValue.MAYBE
        for start in dict.fromkeys(dashed):
            if word.value is None and start in ("", "-", "--") and self._program.syntax != "test":
                if start in self._open_starts:
                    continue  # It could be any option, as an earlier word could.
                self._open_starts.add(start)
            given, after = parse_options(self._program, start, is_open=word.value is None)
            for one in given:
                self._read_option(at, one, is_sure and word.is_single)
        if len(dashed) < len(starts) or "" in dashed:
            self._read_operand(at, word, is_sure=False)
        if not word.is_single or (after is IsValue.YES and not is_sure):
            return IsValue.MAYBE
        return after

    def _read_option(self, at: int, given: Given, is_sure: bool) -> None:
        option, value, value_at = given.option, given.attached, at
        if not given.certain and not (self._program.syntax == "test" and self._words[at].is_single):
            value = unknown("", "", splits=False)
        elif value is None and option.takes == "=":
            value_at = min(at + 1, len(self._words) - 1)
            value = self._words[value_at] if value_at > at else literal("")
        is_sure &= given.certain
        self._is_idle |= is_sure and not self._program.idle.isdisjoint(option.names)
        if option.effect == "scripts":
            self._scripts += [(value_at, value)] if value else []
            self._has_script |= is_sure
        elif option.effect == "replaces":
            self._placeholders.add("{}" if value is None else value.value or "")
            check_count(len(self._placeholders))
        elif option.effect == "wraps" and given.certain:
            self._read_wrapping_option(at, given, is_sure)
        elif option.effect and has_effect(option, value, self._sinks):
            use = Use(option.names, option.effect == "writes", at, given.certain)
            self._add(use._replace(ordinary=ordinary_value(option, value)))
            self._has_script |= is_sure and self._is_idle

    def _read_wrapping_option(self, at: int, given: Given, is_sure: bool) -> None:
        inner = [given.attached] if given.attached else []
        inner_at = at + 1 - len(inner)
        takes_the_rest = self._program.operands == "script"
        for word in self._words[at + 1 :]:
            if not takes_the_rest and word.value == ";":
                break
            before, placeholder, _ = word.starts[0].partition("{}")
            is_filled = placeholder and not takes_the_rest and not word.splits
            inner.append(unknown(word.written, before or "./", splits=False) if is_filled else word)
        self._wrapped.append(Use(given.option.names, False, at, True, inner, inner_at))
        check_count(len(self._wrapped))
        self._done = takes_the_rest and is_sure

    def _read_operand(self, at: int, word: Word, is_sure: bool) -> None:
        program = self._program
        if self._seeks_subcommand and self._read_subcommand(at, word, is_sure):
            return
        if not self._is_idle:
            self._read_operand_patterns(at, word)
        self._sure_operands += is_sure
        self._in_options &= not 0 < program.ordered <= self._sure_operands
        kind = program.operands
        if kind == "output":
            is_output = self._operands >= program.skip or not word.is_single
            is_stdout = word.value == "-" and program.skip > 0
            if is_output and word.value not in self._sinks and not (word.is_pipe or is_stdout):
                self._add(Use((FILE,), True, at, word.value is not None))
            self._operands += 1
        elif kind == "variables":
            if not PLAIN_VARIABLE.fullmatch(word.value or ""):
                self._add(Use((COMMAND,), False, at, certain=False))
        elif kind in ("sed", "awk") and not self._has_script:
            self._scripts.append((at, word))
            # BSD's `sed -i ''` takes the empty word as a suffix.
            self._has_script = is_sure and word.value != ""
        elif kind in ("script", "shell"):
            self._read_script_name(at, word, is_sure)
        elif kind in ("command", "line") and not self._is_idle:
            self._read_wrapped(at, word, is_sure)

    def _read_subcommand(self, at: int, word: Word, is_sure: bool) -> bool:
        """Whether the rest of the words belong to a subcommand."""
        program = self._program
        if self._names < program.skip and not program.operands and is_sure and word.is_single:
            self._names += 1
            return False
        if word.value is None:
            self._add(Use((COMMAND,), False, at, certain=False))
        elif word.value[:1] not in "-<" and (option := program.options.get(word.value)):
            self._add(Use(option.names, option.effect == "writes", at))
        if subcommand := program.commands.get(word.value or ""):
            self.subcommands.append((subcommand, at + 1))
        # `cargo +nightly build` names a toolchain first.
        if is_sure and not (word.value or "").startswith("+"):
            self._seeks_subcommand = False
            self._done = bool(subcommand) or not (program.shared or program.operands)
        return self._done

    def _read_operand_patterns(self, at: int, word: Word) -> None:
        for name in (COMMAND, FILE):
            option = self._program.options.get(name)
            if option and has_effect(option, word, self._sinks):
                use = Use(option.names, name == FILE, at, word.value is not None)
                self._add(use._replace(ordinary=ordinary_value(option, word)))

    def _read_script_name(self, at: int, word: Word, is_sure: bool) -> None:
        if self._is_idle:
            option = self._program.options.get("-c")
            use = option and self._last.get((option.names, True, ""))
            if use and self._program.operands == "shell":
                self._wrapped.append(use._replace(line=word.text))
                check_count(len(self._wrapped))
            # Some interpreters go on reading options after code given with one.
            self._done = self._program.operands == "shell" and word.starts[0][:1] != "+" and is_sure
            return
        # A shell takes `+x` for an option. A device's or a pipe's code comes from this same line.
        if word.value is None:
            is_file = word.is_single and bool(word.starts[0] and _SUFFIX.search(word.written))
        else:
            is_file = not _DEVICE.fullmatch(word.value.rpartition("/")[2])
        if not is_file or word.starts[0][:1] == "+":
            self._add(Use((COMMAND,), False, at, certain=False))
        self._done = is_sure

    def _read_wrapped(self, at: int, word: Word, is_sure: bool) -> None:
        if word.value == "-":
            return  # To `env`, an option.
        is_sure &= word.is_single
        if is_sure and self._operands < self._program.skip:
            self._operands += 1
            return
        self._done = True
        rest = self._words[at:]
        if self._program.operands == "line":
            line = " ".join(word.text for word in rest)
            self._wrapped.append(Use((COMMAND,), False, len(self._words) - 1, line=line))
            return
        if not is_sure:
            self._add(Use((COMMAND,), False, len(self._words), certain=False))
        inner = [self._as_passed(word) for word in rest]
        for index, word in enumerate(inner):
            if "=" not in word.starts[0]:
                break
            inner[index] = word._replace(is_assignment=True)  # `env` takes a quoted one too.
        if any(option.effect == "replaces" for option in self._program.notable):
            inner.append(INPUT)
        self._wrapped.append(Use((COMMAND,), False, at, True, inner, at))

    def _as_passed(self, word: Word) -> Word:
        """A word after `xargs -I` has put its input in it."""
        if self._placeholders and word.value is None:
            return unknown(word.written, "", splits=not word.is_single)
        text = word.starts[0]
        found = [text.find(mark) for mark in self._placeholders if mark in text]
        return unknown(word.written, text[: min(found)], splits=False) if found else word

    def _add(self, use: Use) -> None:
        self._last[use.names, use.certain, use.ordinary] = use


def has_effect(option: Option, value: Word | None, sinks: Sequence[str] = ()) -> bool:
    """Whether an option counts with this value."""
    if value is None:
        return True
    if option.effect == "writes" and option.takes == "=" and value.value in sinks:
        return False
    if value.value is not None and any(fnmatchcase(value.value, p) for p in option.unless):
        return False
    return not option.when or any(_could_match(value, pattern) for pattern in option.when)


def ordinary_value(option: Option | None, value: Word | None) -> str:
    """The value, if the table lists it as ordinary for that option."""
    if not (option and value and value.value):
        return ""
    return value.value if any(_could_match(value, each) for each in option.ordinary) else ""


def check_count(count: int) -> None:
    if count > MAX_INNER:
        raise UnreadableError(f"a command runs more than {MAX_INNER} others")


def _could_match(word: Word, pattern: str) -> bool:
    if pattern.startswith("(?"):
        return word.value is None or bool(re.search(pattern, word.value))
    if word.value is not None:
        return fnmatchcase(word.value.lower(), pattern)
    head = pattern.partition("*")[0]
    starts = [start.lower() for start in word.starts]
    return word.splits or any(head.startswith(s) or s.startswith(head) for s in starts)
