"""Globs over a shell line, which are matched against each of its commands."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from guard.common.lazy import lazy
from guard.constraints.shell import Effect, effects, simple_commands
from guard.constraints.text import UnreadableError
from guard.globs import LooseGlobs, StrictGlobs
from guard.globs.syntax import WILDCARD, is_glob, spelt_out
from guard.policy.globs.urls import UrlGlobs

# Programs that run a command which they are given in their arguments or their input.
_RUNS_ANOTHER = re.compile(
    r"(?:\S*/)?(?:sudo|doas|su|env|exec|eval|command|builtin|time|timeout|nice|ionice|nohup|setsid"
    r"|stdbuf|chroot|flock|watch|xargs|parallel|busybox|ssh|trap|source|\.|npx|uvx|(?:ba|da|k|z|fi)?sh"
    r"|(?:uv|poetry|pipenv|bundle|npm|pnpm|docker|kubectl) (?:run|exec))(?: |$)",
    re.I,
)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>()`'"=])+""")
_QUOTE = re.compile(r"""['"]""")
_EXPANDS = re.compile(r"[$`{]")
_OPEN_NAME = re.compile(r"[^ =]*[$`*?{]|[^ =]+\[")
_SUBSTITUTES = re.compile(r"\$[({']")
_QUOTING = re.compile(r"""\\\n|\$?['"]|\\""")
_BEFORE_A_NAME = re.compile(r"\A(?:(?:[!{]|if|then|elif|else|while|until|do|\w+=\S*) )*+(?:\S*/)?")
_ACTIVE_ELSEWHERE = re.compile(r"[;&|<>`$(){}%^#\r\n]")


@lru_cache(maxsize=4)
def _read(line: str) -> tuple[list[str], list[Effect]]:
    """Once for all the globs of a decision."""
    return simple_commands(line), effects(line)


class _Grant:
    """One glob for a command."""

    def __init__(self, glob: str) -> None:
        self._words = _QUOTE.sub("", glob).split()
        self._whole = StrictGlobs([glob, " ".join(self._words)])
        is_open = any(set(word) == {"*"} for word in self._words)
        names_files = any("/" in word and is_glob(word) for word in self._words)
        self._checks_words = names_files and not is_open
        self._urls = UrlGlobs(self._words)
        self._word = StrictGlobs(self._urls.others)

    def covers(self, command: str) -> bool:
        # The wildcard in `cat docs/**` stands for a file's name, and not for further files.
        return self._whole.covers(command) and (
            not self._checks_words or all(map(self._covers_word, command.split(" ")))
        )

    def _covers_word(self, word: str) -> bool:
        is_option = word.startswith("-") and not re.search("[/.~]", word)
        is_named = is_option or self._word.covers(word) or self._urls.grant(word)
        return word in self._words or (is_named and not _EXPANDS.search(word))

    def names(self, spelling: str) -> bool:
        ending = "" if spelling.endswith("=") else r"(?![\w-])"
        return any(re.match(re.escape(spelling) + ending, word) for word in self._words)


def granting(globs: Sequence[str], *, is_bash: bool) -> Callable[[str], bool]:
    """Whether every command is covered, and the line does nothing that the globs don't name."""
    globs = spelt_out(globs)
    grants, whole_lines = list(map(_Grant, globs)), {glob for glob in globs if not is_glob(glob)}

    def covers(line: str) -> bool:
        if line in whole_lines:
            return True
        if not is_bash and _ACTIVE_ELSEWHERE.search(line):
            return False  # PowerShell and cmd quote in ways of their own.
        try:
            commands, done = _read(line)
        except UnreadableError:
            return False
        covering = {each: [one for one in grants if one.covers(each)] for each in commands}
        return (
            bool(covering)
            and all(covering.values())
            and all(
                any(grant.names(effect.spelling) for grant in covering.get(effect.command, ()))
                for effect in done
            )
        )

    return covers


class Refusals:
    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = [" ".join(_QUOTE.sub("", glob).split()) for glob in spelt_out(globs)]
        # `rm *` is also a bare `rm`, as after `xargs`, and `git push` is also `git -C a push`.
        self._globs += [glob.removesuffix(" *") for glob in self._globs]
        self._globs += [glob.replace(" ", " -* ", 1) for glob in self._globs]
        self._command = LooseGlobs(self._globs)
        self._starts = [WILDCARD.split(glob)[0].lower() for glob in self._globs]
        self._file = LooseGlobs(
            [glob for glob in globs if " " not in glob and re.search("[/.]", glob)]
        )

    @lazy
    def _anywhere(self) -> LooseGlobs:
        edge = "[ /;&|()`=\n]"
        return LooseGlobs([f"*{edge}{glob}{edge}*" for glob in self._globs])

    def touch(self, text: str, *, is_sure: bool) -> bool:
        """Raises `UnreadableError`."""
        commands, done = _read(text)
        # In what may be prose, `Why?` and `$5` are no names of programs.
        open_ended = commands if is_sure else filter(_SUBSTITUTES.search, commands)
        if any(map(self._may_expand_to_one, open_ended)):
            return True
        return self._touch(text, commands, is_indirect=any(each.command for each in done))

    def touch_unparsed(self, text: str) -> bool:
        """Without quotes and escapes, and cut wherever a command could start."""
        text = _QUOTING.sub("", text)
        pieces = (" ".join(each.split()) for each in {text, *re.split(r"[;&|()`\n]", text)})
        commands = [form for each in pieces for form in (each, _BEFORE_A_NAME.sub("", each))]
        return self._touch(text, commands, is_indirect=" -exec" in text)

    def _touch(self, line: str, commands: list[str], *, is_indirect: bool) -> bool:
        spaced = [" ".join(each.split()) for each in commands]
        by_name = [re.sub(r"^\S*/", "", each) for each in spaced]
        if any(map(self._command.matches_text, {*spaced, *by_name})):
            return True
        if self._file.globs and self._file.match([_QUOTE.sub("", w) for w in _WORD.findall(line)]):
            return True
        is_indirect = is_indirect or any(map(_RUNS_ANOTHER.match, spaced))
        inner = (re.sub(r"""['"\\]""", "", f" {each} ") for each in (line, *spaced))
        return is_indirect and any(map(self._anywhere.matches_text, inner))

    def _may_expand_to_one(self, command: str) -> bool:
        """`git $(echo push)` may be `git push`, and `/bin/r?` any program."""
        known, *unknown = _EXPANDS.split(command.lower(), maxsplit=1)
        return bool(_OPEN_NAME.match(command)) or (
            bool(unknown) and any(start.startswith(known) for start in self._starts)
        )
