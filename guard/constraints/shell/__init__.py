"""The `shell` constraint: which commands a Bash command line may run."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, PrivateAttr

from guard.common.lazy import lazy
from guard.constraints.base import Violation
from guard.constraints.command_lines import MAX_LINE_LENGTH, command_lines, names_beside_command
from guard.constraints.shell.entries import Entry, Refusal, all_uses, read_entry, refusals
from guard.constraints.shell.grammar import check_outline
from guard.constraints.shell.options import Use
from guard.constraints.shell.programs import COMMAND, FILE, SHIPPED, Table
from guard.constraints.shell.reader import Script, read_script
from guard.constraints.shell.words import Word
from guard.constraints.text import (
    OneOrMany,
    TextConstraint,
    UnreadableError,
    excerpt,
    listing,
    require_readable,
)

_MAX_WRAPPED_LENGTH = 200_000
_OWN_OUTPUTS = ("/dev/stdout", "/dev/stderr")
_SETTERS = ("export", "declare", "typeset", "local", "readonly")
_SOCKETS = ("/dev/tcp/", "/dev/udp/")
_PLACEHOLDERS = re.compile(rf"(?: +(?:{COMMAND}|{FILE})){{1,2}}\Z")
DESCRIPTOR = re.compile(r"[0-9]+-?|-")
_SHORT_FLAGS = re.compile(r"-([^-=/\s][^=/\s]*)")


class Effect(NamedTuple):
    """Something that a line does, which a wildcard in a granting pattern doesn't admit."""

    command: str
    """The command that does it, as `simple_commands` gives it. Empty for a redirection."""

    spelling: str
    """What a pattern must hold literally to admit it: `>`, `CI=`, `$editor`, `--output`."""

    message: str


def simple_commands(text: str) -> list[str]:
    """Each simple command in a line, at any depth, as its unquoted words joined by spaces.

    A word that Bash would expand is left as written, and redirections are left out. Raises
    `UnreadableError`.
    """
    return [_joined(words) for words in read_line(text).commands]


def effects(text: str) -> list[Effect]:
    """What a line does beyond running the programs that its commands name.

    That is a redirection to a file, an assignment, a command name that isn't literal, or a word by
    which a program runs another or writes a file. Raises `UnreadableError`.
    """
    script = read_line(text)
    sinks = harmless_outputs(script)
    found = list(_check_redirections(script))
    for words in script.commands:
        joined = _joined(words)
        found += _check_name(words)
        for command, use in all_uses(words, sinks, SHIPPED):
            found.append(Effect(joined, _spelling(command, use), _describe(command, use)))
    return found


def read_line(text: str) -> Script:
    require_readable(text, MAX_LINE_LENGTH)
    script = read_script(text)
    for outline in script.outlines:
        check_outline(outline)
    if not script.commands and not script.redirections:
        raise UnreadableError("it holds no command")
    return script


def _joined(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)


def _wrapped(script: Script, table: Table) -> Script:
    """What a script's commands hand to other programs to run."""
    found = Script()
    pending = list(script.commands)
    left = _MAX_WRAPPED_LENGTH
    for words in pending:
        for _, use in all_uses(words, (), table):
            found.commands += [list(use.inner)] if use.inner else []
            if use.line.strip():
                left -= len(use.line)
                if left < 0:
                    raise UnreadableError("the command lines inside it are too long")
                inner = read_line(use.line)
                found.commands += inner.commands
                found.redirections += inner.redirections
                pending += inner.commands
    return found


def _unseen_uses(
    words: Sequence[Word], sinks: Sequence[str], table: Table
) -> list[tuple[Sequence[Word], Use]]:
    """All but those that run a command which stands in the line, and so is checked itself."""
    found = list(all_uses(words, sinks, table))
    seen = {(id(command), use.at) for command, use in found if use.inner or use.line}
    return [(command, use) for command, use in found if (id(command), use.at) not in seen]


def _spelling(words: Sequence[Word], use: Use) -> str:
    if use.at >= len(words):
        return _joined(words)
    text = words[use.at].text
    return text.partition("=")[0] if text.startswith("-") else text


def _describe(words: Sequence[Word], use: Use) -> str:
    effect = "write a file" if use.writes else "run other code"
    if use.at >= len(words):
        return f"The command {_shown(words)} could {effect}."
    word = words[use.at]
    said = f"In the command {_shown(words)}, {excerpt(word.written)}"
    if word.value is None:
        return f"{said} could expand to words that {effect}; write it out, or put ./ before a path."
    return f"{said} can {effect}, and the policy doesn't name {use.names[-1]} for it."


def _shown(words: Sequence[Word]) -> str:
    return excerpt(" ".join(word.written for word in words[:3]))


def _check_name(words: Sequence[Word]) -> Iterator[Effect]:
    name = words[0]
    if name.is_assignment or name.value in _SETTERS:
        spelling = "".join(name.written.partition("=")[:2])
        yield Effect(_joined(words), spelling, f"The command {_shown(words)} sets a variable.")
    elif name.value is None:
        message = f"The name of the command {_shown(words)} is not literal."
        yield Effect(_joined(words), name.written, message)


def _prefix(command: str) -> str:
    words = _PLACEHOLDERS.sub("", command)
    if not shlex.split(words) or re.search(r"[*;&|<>`$]", words):
        raise ValueError(
            f"{excerpt(command)} is not the first words of one command, such as 'git status'; "
            "further arguments are allowed without a wildcard"
        )
    return command


def _flag(flag: str) -> str:
    if not re.fullmatch(r"--?[^-=\s*][^=\s*]*", flag):
        raise ValueError(f"{excerpt(flag)} is not a flag such as --force or -f, without a value")
    return flag


class ShellConstraint(TextConstraint):
    """Limits the commands that a Bash command line runs, and lets it redirect to no file."""

    conventional_names = ("command",)
    max_length = MAX_LINE_LENGTH

    commands: OneOrMany[Annotated[str, AfterValidator(_prefix)]] | None = Field(
        None,
        description="Every command run must start with one of these, in whole words. An option "
        "that runs a program or writes a file needs an entry that names it.",
    )
    deny_flags: OneOrMany[Annotated[str, AfterValidator(_flag)]] = Field(
        (), description="Flags that no command may be given, however they are spelt."
    )

    _table: Table = PrivateAttr(default_factory=lambda: SHIPPED)

    def learn(self, table: Table) -> None:
        """Takes in the rows that its policy adds to the table of programs."""
        self._table = table

    @lazy
    def _entries(self) -> list[Entry]:
        return [read_entry(command, self._table) for command in self.commands or ()]

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        return [*self._names(arguments), *names_beside_command(arguments)]

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        name = next(name for name in self._names(arguments) if arguments[name] is text)
        for line in command_lines(name, arguments):
            yield from self._check_line(line)

    def _check_line(self, line: str) -> Iterator[Violation]:
        script = read_line(line)
        yield from self._check_script(script)
        if not script.commands and self.commands is not None:
            yield Violation("commands", "The line only redirects, and runs no listed command.")
        if self.commands is None:
            yield from self._check_script(_wrapped(script, self._table))
        elif self.deny_flags:
            for words in _wrapped(script, self._table).commands:
                yield from self._check_flags(words if words[0].value is None else words[1:])

    def _check_script(self, script: Script) -> Iterator[Violation]:
        sinks = harmless_outputs(script)
        for words in script.commands:
            denied = list(self._check_flags(words[1:]))
            yield from denied
            if self.commands is None:
                yield from (Violation("commands", effect.message) for effect in _check_name(words))
                for command, use in () if denied else _unseen_uses(words, sinks, self._table):
                    yield Violation("commands", _describe(command, use))
                continue
            for refusal in refusals(words, self._entries, sinks, self._table):
                # A denied flag is reported once, under its own rule.
                if not (denied and refusal.use):
                    yield Violation("commands", self._explain(refusal))
                    break
        for effect in _check_redirections(script):
            yield Violation("commands", effect.message)

    def _explain(self, refusal: Refusal) -> str:
        words = refusal.words
        if refusal.use:
            return _describe(words, refusal.use)
        for effect in _check_name(words):
            return effect.message
        return f"The command {_shown(words)} is not among: {listing(self.commands or ())}."

    def _check_flags(self, words: Sequence[Word]) -> Iterator[Violation]:
        for flag in self.deny_flags:
            for word in words:
                if word.value is not None and _spells(word.value, flag):
                    yield Violation(
                        "deny_flags", f"{excerpt(word.written)} gives the denied flag {flag}."
                    )
                    return
                if word.value is None and _may_expand_to(word, flag):
                    yield Violation(
                        "deny_flags",
                        f"{excerpt(word.written)} could expand to the denied flag {flag}; "
                        "write it out, or start a file pattern with ./ instead.",
                    )
                    return
            # `-rf` is also `-fr` and `-r -f`. Longer ones are words, like `-exec`.
            if flag[1] != "-" and len(flag) <= 4:
                given = "".join(_short_flags(word.value or word.starts[0]) for word in words)
                if set(flag[1:]) <= set(given):
                    yield Violation("deny_flags", f"The command gives the denied flag {flag}.")
                    return


def _short_flags(word: str) -> str:
    return found[1] if (found := _SHORT_FLAGS.match(word)) else ""


def _spells(word: str, flag: str) -> bool:
    if len(flag) == 2:
        return flag[1] in _short_flags(word)
    name = word.partition("=")[0]
    # Most programs take any unambiguous start of a long flag; some take either number of dashes.
    abbreviates = len(name) > 2 and flag.startswith(name)
    return abbreviates or (name.startswith("-") and name.lstrip("-") == flag.lstrip("-"))


def _may_expand_to(word: Word, flag: str) -> bool:
    return word.splits or any(
        _spells(start, flag) if "=" in start else _may_grow_into(start, flag)
        for start in word.starts
    )


def _may_grow_into(start: str, flag: str) -> bool:
    if flag[1] != "-" and len(flag) <= 4 and _SHORT_FLAGS.fullmatch(start):
        return True
    name = flag.lstrip("-")
    return f"-{name}".startswith(start) or (len(name) > 1 and f"--{name}".startswith(start))


def harmless_outputs(script: Script) -> tuple[str, ...]:
    """The paths that can be written without changing a file."""
    # On Linux, /dev/stdout reopens whatever file the descriptor holds, even one opened to read.
    reads_a_file = any(operator == "<" for operator, _ in script.redirections)
    return ("/dev/null",) if reads_a_file else ("/dev/null", *_OWN_OUTPUTS)


def _check_redirections(script: Script) -> Iterator[Effect]:
    sinks = harmless_outputs(script)
    for operator, target in script.redirections:
        if operator == "<":
            harmless = not any(
                start.startswith(socket) or (target.value is None and socket.startswith(start))
                for start in target.starts
                for socket in _SOCKETS
            )
        elif operator in ("<&", ">&") and DESCRIPTOR.fullmatch(target.value or ""):
            harmless = True
        else:
            harmless = target.value in sinks or target.is_pipe
        if not harmless:
            effect = "could open a connection" if operator == "<" else "could write a file"
            shown = excerpt(f"{operator} {target.written}")
            yield Effect("", operator, f"The redirection {shown} {effect}.")
