"""Reads one program's words for its subcommand, its effects, and the part that each word plays.

A word is taken for a path unless the table says that it is none, so a gap in the table reports
too much and never too little.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from guard.constraints.shell.getopt import Given, IsValue, parse_options
from guard.constraints.shell.options import has_effect, ordinary_value
from guard.constraints.shell.programs import COMMAND, Option, Program, lookup_key
from guard.constraints.shell.scripts import sed_effects
from guard.constraints.shell.words import Word, literal

UNKNOWN = "unknown"
"""The effect of whatever the reader can't vouch for."""

_AWK_OPENS = re.compile(r"getline|ARG[CV]|ENVIRON|SYMTAB")
_IN_BUNDLE = re.compile(r"-([A-Za-z0-9]{1,8})(?=.*[/.~])")
_FILTERS = ("only", "ignore", "prune", "types")
_SUFFIX = re.compile(r"[\w.~-]*")


class Usage:
    """What one program is told to do. Words that belong to a command that it runs are left out."""

    def __init__(self, program: Program, words: Sequence[Word]) -> None:
        self.program = program
        """The row of the subcommand, once that is read."""
        self.subcommand: list[str] = []
        self.effects: set[str] = set()
        self.parts = defaultdict[str, list[Word]](list)
        """The words by their part: `read`, `write`, `list`, `run`, or a key such as `folder`."""
        self.inner: Sequence[Word] = ()
        """The command that is run by its name alone, as in `pnpm vitest`."""
        self.tools = program.tools
        self.after_script: Sequence[Word] = ()
        self.may_lack_paths = False
        """Whether all its operands may be a pattern, or the values of unlisted options."""
        self._does = {program.does}
        self._instead = ""
        self._operands: list[tuple[Word, bool]] = []
        self._seeks = _has_subcommands(program)
        self._names = _names_first(program)
        self._read(words)
        if not self.inner:
            self._place_operands()
        self.effects |= {self._instead} if self._instead else self._does - {""}
        if self._does == {""} and not (self._instead or self.inner):
            self.effects.add(UNKNOWN)

    @property
    def is_idle(self) -> bool:
        """Whether an option has it only list its operands, as `rg --files` does."""
        return self._instead == "read"

    def _read(self, words: Sequence[Word]) -> None:
        in_options, is_sure, at = True, True, 0
        while at < len(words):
            word, at, program = words[at], at + 1, self.program
            text = word.value or word.starts[0]
            if in_options and word.value == "--":
                self._mark("--", None)
                # After an unlisted option it may be a value, with options still to come.
                self.effects |= set() if is_sure or not _has_options(words[at:]) else {UNKNOWN}
                in_options = program.syntax in ("words", "test") and not program.ordered
                is_sure = True
            elif in_options and text.startswith("-") and word.value != "-":
                if word.value is None and (word.splits or "=" not in text):
                    self.effects.add(UNKNOWN)
                given, after = parse_options(program, text, is_open=word.value is None)
                follows = words[at] if after is IsValue.YES and at < len(words) else None
                self._read_option(word, given, follows, is_sure)
                # In doubt, the next word is read as a value and for itself too.
                at += bool(follows and is_sure)
                is_pair = any(o.effect == "pairs" for o in program.marks.get(text, ()))
                if is_pair and is_sure and all(each.is_single for each in words[at : at + 2]):
                    at += 2
                is_sure = after is IsValue.NO or bool(follows and is_sure)
            elif self._names and word.value and is_sure:
                self._names -= 1
            elif self._seeks and not program.operands and word.value in program.tools and is_sure:
                self.inner, self._does = words[at - 1 :], {""}
                return
            else:
                if not (self._seeks and self._read_subcommand(word, is_sure)):
                    self._operands.append((word, is_sure))
                    if text.startswith("-") and "=" in text and self._does == {"check"}:
                        # After `--`, a runner hands it on as an option.
                        self.parts["read"].append(literal(text.partition("=")[2]))
                    is_open = word.value is None and (word.splits or (in_options and not text))
                    if is_open and any(key[0] == "-" for key in program.marks):
                        self.effects.add(UNKNOWN)  # It may be one of those options.
                    if program.operands in ("script", "shell") and is_sure and not self._instead:
                        self.after_script = self.after_script or words[at:]
                        in_options = False
                    in_options &= not 0 < program.ordered <= sum(s for _, s in self._operands)
                is_sure = True

    def _read_option(
        self, word: Word, given: list[Given], follows: Word | None, is_sure: bool
    ) -> None:
        program, text = self.program, word.value or word.starts[0]
        for one in given:
            value = one.attached or (follows if one.option.takes == "=" else None)
            is_certain = is_sure and one.certain
            parts = self._mark(one.option.names[0], value, is_certain)
            if one.option.effect == "writes" and has_effect(one.option, value, ("/dev/null",)):
                self._read_output(one, value, "in_place" in parts)
            elif one.option.effect == "scripts":
                self.parts["patterns"].append(value or word)
                self._check_script(value or word)
            elif value and not (parts & {"text", "folder", *_FILTERS} and is_certain):
                self.parts["list" if program.syntax == "test" else "read"].append(value)
            elif value and not value.is_single and not parts & {*_FILTERS}:
                self.parts["read"].append(value)  # Its further words are operands.
        if any(one.certain and one.option.takes for one in given):
            return
        name, equals, rest = text.partition("=")
        key = lookup_key(name, program.syntax)
        if key.startswith("--") and not given and program.syntax not in ("exact", "words", "test"):
            abbreviated = (found for each, found in program.marks.items() if each.startswith(key))
            if any(o.effect not in ("text", "instead") for found in abbreviated for o in found):
                self.effects.add(UNKNOWN)
        # The value of an unlisted option may start anywhere.
        if equals:
            self.parts["read"].append(literal(rest) if word.value else word)
        if bundle := _IN_BUNDLE.match(text):
            self.parts["read"] += (literal(text[2 + at :]) for at in range(len(bundle[1])))

    def _mark(self, name: str, value: Word | None, is_certain: bool = True) -> set[str]:
        """Notes what the table says of a word, and gives the keys that it stands under."""
        marks = self.program.marks.get(lookup_key(name, self.program.syntax), ())
        for option in marks:
            if option.effect == "effects":
                self.effects |= {option.does} if has_effect(option, value) else set()
            elif option.effect == "instead":
                self._instead = option.does if is_certain else self._instead
            elif is_certain or option.effect not in _FILTERS:
                self.parts[option.effect].append(value or literal(""))
                self.effects |= {UNKNOWN} if option.effect == "folder" and not is_certain else set()
        return {option.effect for option in marks}

    def _read_output(self, given: Given, value: Word | None, is_in_place: bool) -> None:
        if is_in_place and given.certain:
            self.effects.add("edit")
        elif value and given.certain:
            self.effects.add("output")
            self.parts["write"].append(value)
        else:
            self.effects.add(UNKNOWN)

    def _read_subcommand(self, word: Word, is_sure: bool) -> bool:
        program, name = self.program, word.value or ""
        if name.startswith("+") and "+" in program.marks:
            return True  # `cargo +nightly test` names a toolchain first.
        if ordinary_value(program.options.get(COMMAND), word):
            return True  # `make V=1 test` sets a variable first.
        does = {option.does for option in _matching(program, name)}
        row = program.commands.get(name)
        self._seeks = program.paths == "tasks"
        if not (does or row) and program.paths and not self._seeks:
            return False
        # After an unlisted option it may be a value, and the subcommand may be the next word.
        self.effects |= set() if is_sure and word.value else {UNKNOWN}
        self.effects |= self._does - {""} if self._seeks and self.subcommand else set()
        self.subcommand.append(word.text)
        self._does = does or {""}
        if row:
            self.program, self._seeks, self.tools = row, _has_subcommands(row), row.tools
            self._does = {row.does} if row.does else self._does
            self._names = _names_first(row)
        self.effects |= {UNKNOWN} if not (does or row) else set()
        return True

    def _place_operands(self) -> None:
        program, operands = self.program, self._operands
        for at, (word, _) in enumerate(operands):
            self._mark("<operand>", word)
            if at or not word.is_single:
                self._mark("<second>", word)
        words, kind = [word for word, _ in operands], program.paths or "read"
        has_pattern = kind == "pattern" or program.operands in ("sed", "awk")
        has_pattern &= "patterns" not in self.parts
        self.may_lack_paths = sum(is_sure for _, is_sure in operands) <= has_pattern
        if has_pattern and operands:
            if words[0].value == "" and "in_place" in self.parts and words[1:]:
                del words[0]  # BSD's `sed -i ''`.
            self._check_script(words[0])
            if (
                operands[0][1]
                and words[0].is_single
                and (words[0].value is not None or words[0].starts[0])
            ):
                del words[0]
        if program.operands in ("script", "shell") and words and not self._instead:
            self.parts["run"].append(words.pop(0))
        if "switch" in self._does and not words:
            kind = "none"  # `git checkout -b topic` names no file.
        elif self.is_idle or (self._instead == "record" and kind == "write"):
            kind = "list"
        elif self._instead:
            kind = "read" if kind == "write" else kind
        if kind == "copy" and words:
            self.parts["into"].append(words.pop())
        elif program.operands == "output":
            outputs = [w for at, w in enumerate(words) if at >= program.skip or not w.is_single]
            self.parts["write"] += outputs
        elif "in_place" in self.parts or kind == "write":
            self._write_in_place(words)
        is_read = kind in ("copy", "pattern", "tasks", "write")
        self.parts["read" if is_read else kind] += words
        self.parts["operands"] = words

    def _write_in_place(self, words: list[Word]) -> None:
        self.parts["write"] += words or [literal(".")]
        for suffix in self.parts.get("in_place", ()):
            if suffix.value is None or not _SUFFIX.fullmatch(suffix.value):
                self.effects.add(UNKNOWN)
            elif suffix.value:
                self.parts["write"] += (_with_suffix(word, suffix.value) for word in words)

    def _check_script(self, word: Word) -> None:
        kind, script = self.program.operands, word.value or ""
        self.effects |= {UNKNOWN} if kind and not word.is_single else set()
        if (kind == "sed" and sed_effects(script, ("/dev/null", "/dev/stdout"), or_reads=True)) or (
            kind == "awk" and _AWK_OPENS.search(script)
        ):
            self.effects.add(UNKNOWN)
            self.parts["read"].append(word._replace(value=None, pattern=None))


def _has_subcommands(program: Program) -> bool:
    return bool(program.commands) or any(key[0] not in "-<" for key in program.marks)


def _names_first(program: Program) -> int:
    """How many words come before the subcommand, as one does in `yarn workspace web test`."""
    return program.skip if _has_subcommands(program) and not program.operands else 0


def _has_options(words: Sequence[Word]) -> bool:
    return any(word.starts[0].startswith("-") for word in words)


def _matching(program: Program, name: str) -> list[Option]:
    """What `effects` says of a subcommand. Its own name goes before any glob."""
    if name[:1] in "-<":
        return []
    globs = (key for key in program.marks if "*" in key and fnmatchcase(name.lower(), key))
    keys = [name] if name in program.marks else globs
    return [option for key in keys for option in program.marks[key]]


def _with_suffix(word: Word, suffix: str) -> Word:
    if word.value is not None:
        return literal(word.value + suffix)
    return word._replace(pattern=word.pattern and word.pattern + suffix)
