"""Splits a command line into commands and words by Bash's own quoting rules.

tree-sitter-bash is built for editors, and misplaces the ends of some words, lines, quotes and
substitutions without reporting an error. It also rejects some ordinary words and takes quadratic
time on others. So words are read here, from an allow-list of spellings, and tree-sitter is given
an outline that has none of them.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from guard.constraints.shell.words import Word, WordBuilder
from guard.constraints.text import UnreadableError, excerpt

MAX_OPERATORS = 1000
MAX_DEPTH = 16
COMMAND = "x"
"""Stands for a whole simple command in an outline."""

_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*")
_COMMENT = re.compile(r"#[^\n]*")
_CONTINUATIONS = re.compile(r"(?:\\\n)*")
_SEPARATOR = re.compile(r"&&|\|\||\|&|;(?![;&])|[&|\n]")
_REDIRECTION = re.compile(r"<<<|<<-?|&>>?|[<>]&|>>|>\||<>|[<>](?!\()")
_SPLIT_OPERATOR = re.compile(r"[<>&|(](?:\\\n)+[-<>&|(]|\$\\\n")
_BARE = re.compile(r"""[^\x00-\x20\x7f'"`$\\;&|<>()]+""")
_IN_QUOTES = re.compile(r'[^"`$\\]+')
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\[^c])*)'", re.S)
_BACKTICKED = re.compile(r'`(?:[^`\\]|\\[^`\\$"\n])*`')
_NUMBER = re.compile(r"\$[?$#]|\$\(\([0-9 ][0-9+*/% ]*\)\)")
_ARITHMETIC = re.compile(r"\$\(\((?:[-0-9+*/% ]|\([-0-9+*/% ]*\))*\)\)")
# No form here assigns, or evaluates a variable's value as arithmetic, a name or a prompt.
_PARAMETER = re.compile(
    r"""\$(?:[A-Za-z_]\w*|[-0-9@*!])
      | \$\{\#?(?:[A-Za-z_]\w*|[0-9]+|[@*?])
        (?: (?::?[-+?]|[\#%/^,]) (?:[^'"`$\\{}()<>\n]|\$[A-Za-z_])* | (?::[0-9]+){1,2} )? \}""",
    re.X | re.A,
)
_DELIMITER = re.compile(r"""\\?[\w.-]{1,64}|'[\w. -]{1,64}'|"[\w. -]{1,64}\"""", re.A)
# Upper-case names, names like `http_proxy` and zsh's `path` can change what a command does.
PLAIN_VARIABLE = re.compile(r"(?!(?:cd|f|man)?path$|histchars$|npm_|\w*_proxy$)[a-z][a-z0-9_]*")
_GROUPING_WORDS = frozenset(
    {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
)
_UNSUPPORTED_WORDS = frozenset({"case", "esac", "select", "function", "coproc", "[[", "]]", "in"})


class Simple(NamedTuple):
    """A simple command. It has no words if it only redirects, as after a group."""

    words: list[Word]
    redirections: list[tuple[str, Word]]
    """Here-documents too."""


class Loop(NamedTuple):
    """The head of a `for` loop."""

    variable: str
    items: list[Word]


@dataclass
class Script:
    """Everything that a command line runs and opens, at any depth."""

    commands: list[list[Word]] = field(default_factory=list)
    redirections: list[tuple[str, Word]] = field(default_factory=list)
    outlines: set[str] = field(default_factory=set)
    """The operators and reserved words of the line, and of each substitution in it."""
    steps: list[Simple | Loop | str] = field(default_factory=list)
    """In order: commands, operators, reserved words, and `(` and `)` around each subshell."""
    variables: set[str] = field(default_factory=set)
    """Those that are expanded."""


@dataclass
class _Command:
    words: list[Word] = field(default_factory=list)
    last_redirection: str = ""
    redirections: list[tuple[str, Word]] = field(default_factory=list)
    outline: list[str] = field(default_factory=list)


def read_script(text: str) -> Script:
    if _SPLIT_OPERATOR.search(text):
        raise UnreadableError("a line continuation splits an operator")
    reader = _Reader(text)
    reader.script.outlines.add(reader.read_commands(in_parentheses=False))
    return reader.script


class _Reader:
    def __init__(self, text: str) -> None:
        self.script = Script()
        self._text = text
        self._at = 0
        self._end = len(text)
        self._depth = self._operators = 0

    def read_commands(self, *, in_parentheses: bool) -> str:
        """Read to the end or to an unmatched `)`, and return the outline of what was read."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise UnreadableError(f"it is nested deeper than {MAX_DEPTH} levels")
        self.script.steps.append("(")
        command = _Command()
        outline: list[str] = []
        heredocs: list[tuple[str, Word]] = []
        while self._take(_BLANKS) and self._at < self._end and not self._sees(")"):
            start = self._at
            if self._take(_COMMENT):
                continue
            if redirection := self._take(_REDIRECTION):
                self._read_redirection(redirection[0], command, heredocs)
                command.last_redirection = redirection[0]
            elif separator := self._take(_SEPARATOR):
                self._count_operator()
                outline += [*self._finish(command), separator[0]]
                self.script.steps.append(separator[0])
                command = _Command()
                while heredocs and separator[0] == "\n":
                    self._read_heredoc(*heredocs.pop(0))
                continue
            elif self._sees("("):
                if command.words or self._sees("(("):
                    raise self._unsupported()
                command.outline += ["(", self._read_parenthesised("("), ")"]
            else:
                self._add_word(command, self._read_word())
            if heredocs and "\n" in self._text[start : self._at]:
                raise UnreadableError("a word spans lines before a here-document starts")
        outline += self._finish(command)
        if heredocs:
            raise UnreadableError("a here-document has no end")
        if in_parentheses != self._sees(")"):
            raise UnreadableError("its parentheses are not balanced")
        self._depth -= 1
        self.script.steps.append(")")
        return " ".join(outline)

    def _add_word(self, command: _Command, word: Word) -> None:
        if self._sees("(") and not (word.is_bare and word.value in _GROUPING_WORDS - {"!"}):
            raise self._unsupported(word.offset)
        if self._sees(("<", ">")):
            if word.is_bare and re.fullmatch("[0-9]{1,9}", word.value or ""):
                return  # The redirection's descriptor.
            if word.written.startswith("{"):
                raise self._unsupported(word.offset)  # `{PATH}>…` assigns to PATH.
        if command.last_redirection.startswith("&"):
            raise UnreadableError("a word follows `&>`, and sh would run it as a command")
        if word.is_bare and not command.words and not command.last_redirection:
            if word.value in _GROUPING_WORDS:
                self._count_operator()
                command.outline.append(word.value)
                self.script.steps.append(word.value)
                return
            if word.value in _UNSUPPORTED_WORDS:
                raise self._unsupported(word.offset)
        command.words.append(word)

    def _finish(self, command: _Command) -> list[str]:
        words = command.words
        if words and words[0].is_bare and words[0].value == "for" and not command.last_redirection:
            if len(words) < 3 or words[2].written != "in":
                raise self._unsupported(words[0].offset)
            if not PLAIN_VARIABLE.fullmatch(words[1].written):
                raise UnreadableError(f"a loop sets the variable {excerpt(words[1].written)}")
            self.script.steps.append(Loop(words[1].written, words[3:]))
            return [*command.outline, "for", COMMAND]
        if words:
            self.script.commands.append(words)
        if words or command.redirections:
            self.script.steps.append(Simple(words, command.redirections))
        redirects_group = command.outline[-1:] in ([")"], ["}"], ["fi"], ["done"])
        if words or (command.last_redirection and not redirects_group):
            return [*command.outline, COMMAND]
        return command.outline

    def _read_redirection(
        self, operator: str, command: _Command, heredocs: list[tuple[str, Word]]
    ) -> None:
        self._count_operator()
        self._take(_BLANKS)
        if self._sees("#"):
            raise self._unsupported()
        target = self._read_word()
        if operator in ("<<", "<<-"):
            if not _DELIMITER.fullmatch(target.written):
                raise self._unsupported(target.offset)
            heredocs.append((operator, target))
        elif operator != "<<<":
            self.script.redirections.append((operator, target))
        command.redirections.append((operator, target))

    def _read_heredoc(self, operator: str, delimiter: Word) -> None:
        name = re.escape(delimiter.value or "")
        indent = r"\t*" if operator == "<<-" else ""
        # Inside a substitution, Bash also ends the document at a line such as `EOF)`.
        last_line = re.compile(rf"^{indent}{name}(?:$|(.*\)))", re.M)
        found = last_line.search(self._text, self._at, self._end)
        if not found or found[1]:
            raise UnreadableError("a here-document has no clear end")
        if delimiter.is_bare:
            if "\\\n" in self._text[self._at : found.start()]:
                raise UnreadableError("an unquoted here-document has a line continuation")
            self.script.steps.append(";")  # Its substitutions ran somewhere in the line before.
            outer_end, self._end = self._end, found.start()
            while self._at < self._end:
                self._read_until_quote(WordBuilder())
                self._at += 1
            self._end = outer_end
        self._at = found.end()

    def _read_word(self) -> Word:
        start = self._at
        word = WordBuilder()
        while self._take(_CONTINUATIONS) and self._at < self._end:
            if found := self._take(_BARE):
                word.add_bare(found[0])
            elif found := self._take(_SINGLE_QUOTED):
                word.add_quoted(found[1])
            elif found := self._take(_ANSI_QUOTED):
                _add_ansi_quoted(word, found[1])
            elif self._sees('"'):
                self._read_double_quoted(word)
            elif self._sees("\\") and self._at + 1 < self._end and not self._sees("\\\r"):
                word.add_quoted(self._text[self._at + 1])
                self._at += 2
            elif self._sees(("<(", ">(")):
                self.script.outlines.add(self._read_parenthesised("<("))
                word.add_pipe()
            elif self._sees(("$", "`")):
                self._read_expansion(word, quoted=False)
            elif self._text[self._at] in " \t\n;&|<>()":
                break
            else:
                raise self._unsupported()
        if self._at == start:
            raise self._unsupported()
        return word.finish(self._text[start : self._at], start)

    def _read_double_quoted(self, word: WordBuilder) -> None:
        self._at += 1
        word.add_quoted("")
        self._read_until_quote(word)
        if not self._sees('"'):
            raise UnreadableError("a quote is not closed")
        self._at += 1

    def _read_until_quote(self, word: WordBuilder) -> None:
        while self._take(_CONTINUATIONS) and self._at < self._end and not self._sees('"'):
            if found := self._take(_IN_QUOTES):
                word.add_quoted(found[0])
            elif self._sees(('\\"', "\\\\", "\\$", "\\`")):
                word.add_quoted(self._text[self._at + 1])
                self._at += 2
            elif self._sees("\\"):
                word.add_quoted("\\")
                self._at += 1
            else:
                self._read_expansion(word, quoted=True)

    def _read_expansion(self, word: WordBuilder, *, quoted: bool) -> None:
        start = self._at
        if self._sees(("$$(", "$${", "$$'", "$$[")):
            raise self._unsupported()
        if self._take(_NUMBER):
            word.add_number()
        elif self._take(_ARITHMETIC):
            word.add_unknown(splits=False)
        elif found := self._take(_PARAMETER):
            self.script.variables.update(re.findall(r"\$\{?([A-Za-z_]\w*)", found[0]))
            word.add_unknown(splits=not quoted or "@" in found[0])
        elif self._sees("$(") and not self._sees("$(("):
            self.script.outlines.add(self._read_parenthesised("$("))
            word.add_unknown(splits=not quoted)
        elif self._take(_BACKTICKED):
            self._count_operator()
            after, outer_end = self._at, self._end
            self._at, self._end = start + 1, after - 1
            self.script.outlines.add(self.read_commands(in_parentheses=False))
            self._at, self._end = after, outer_end
            word.add_unknown(splits=not quoted)
        elif self._sees(("`", "${", "$(", "$[")) or (not quoted and self._sees(("$'", '$"'))):
            raise self._unsupported()
        else:
            word.add_quoted("$")
            self._at += 1

    def _read_parenthesised(self, opening: str) -> str:
        self._count_operator()
        self._at += len(opening)
        outline = self.read_commands(in_parentheses=True)
        self._at += 1
        return outline

    def _count_operator(self) -> None:
        self._operators += 1
        if self._operators > MAX_OPERATORS:
            raise UnreadableError(f"it has more than {MAX_OPERATORS} lines and operators")

    def _sees(self, text: str | tuple[str, ...]) -> bool:
        return self._text.startswith(text, self._at, self._end)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self._at, self._end)
        if found:
            self._at = found.end()
        return found

    def _unsupported(self, start: int | None = None) -> UnreadableError:
        rest = self._text[self._at if start is None else start :]
        if rest.startswith(("\r", "\\\r")):
            return UnreadableError("it has a carriage return, which Bash takes for part of a word")
        return UnreadableError(f"unfinished or unsupported syntax at {excerpt(rest, 30)}")


def _add_ansi_quoted(word: WordBuilder, content: str) -> None:
    """Escapes can spell any character, so nothing is assumed past the first unusual one."""
    word.add_quoted("")
    for part in re.findall(r"[^\\]+|\\.", content, re.S):
        if part in ("\\n", "\\t", "\\r"):
            word.add_quoted(part.encode().decode("unicode_escape"))
        elif part.startswith("\\"):
            word.add_unknown(splits=False)
        else:
            word.add_quoted(part)
