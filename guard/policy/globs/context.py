"""Tells from names and globs whether a value is a shell command or SQL."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from guard.globs.path_arguments import Holds, holds, names_the_file
from guard.globs.syntax import alternatives, spelt_out
from worldstate_providers.spelling import undisguised

Language = Literal["shell", "sql"]

_OTHER_SHELLS = {"powershell", "pwsh", "cmd"}
# The words in the name of a tool or argument that takes such text.
_NAMES: dict[Language, set[str]] = {
    "shell": {"bash", "sh", "zsh", "shell", "terminal", "command", "commands", *_OTHER_SHELLS},
    "sql": {"sql", "postgres", "postgresql", "psql", "mysql", "sqlite"},
}
# An argument so named holds such text only where something else speaks for the language.
_VAGUE_NAMES: dict[Language, set[str]] = {
    "shell": {"script", "argv"},
    "sql": {"query", "queries", "statement", "statements"},
}
_FIRST_WORDS: dict[Language, str] = {
    "shell": "cargo|cat|chmod|chown|cp|curl|docker|echo|find|gh|git|grep|helm|kubectl|ls|make|mkdir"
    "|mv|node|npm|npx|pip|pnpm|pytest|python3?|rg|rm|sed|ssh|sudo|tar|terraform|uv|wget|yarn",
    "sql": "(?i:select|insert|update|delete|drop|alter|truncate|explain)|WITH|CREATE|SHOW|DESCRIBE",
}
_STARTS = {name: re.compile(rf"\**(?:{words}) ") for name, words in _FIRST_WORDS.items()}
_HINTS = {
    name: re.compile(rf"(?:{words})(?:[\s(\[]|[*?]++(?![./_-]))")
    for name, words in _FIRST_WORDS.items()
}


class Context(NamedTuple):
    """What an entry says of the values that its globs read."""

    argument: str | None
    languages: frozenset[Language]
    named: frozenset[Language]
    """Those that a name speaks for, and not just a glob."""
    is_broad: bool
    """Whether it is for tools of any kind, whose other texts may be anything."""
    is_bash: bool

    @classmethod
    def of(cls, tool: str | None, argument: str | None, globs: Iterable[str]) -> "Context":
        words = {*_words(tool or ""), *_words(argument or "")}
        named = {language for language, names in _NAMES.items() if words & names}
        written = {language for glob in globs if (language := language_of(glob))}
        is_broad = tool is None or ("*" in tool and not named)
        is_bash = not any(each.lower() in _OTHER_SHELLS for each in alternatives(tool or ""))
        return cls(argument, frozenset(named | written), frozenset(named), is_broad, is_bash)

    def languages_in(self, values: Mapping[str, Any]) -> dict[str, dict[Language, bool]]:
        """For each argument that may be in a language, whether it is sure to be."""
        found: dict[str, dict[Language, bool]] = {}
        for name in values:
            if language := _named_language(name[-100:]):
                found[name] = {language: language in self.languages or not self.is_broad}
        for language in self.languages:
            if any(language in each for each in found.values()):
                continue
            texts = [name for name, value in values.items() if isinstance(value, (str, list, dict))]
            named = [name for name in texts if _VAGUE_NAMES[language].intersection(_words(name))]
            others = [
                name for name in texts if not (holds(name) is Holds.PATH or names_the_file(name))
            ]
            if len(texts) > 1:
                others = [
                    name for name in others if holds(name) is not Holds.CONTENTS or name == "code"
                ]
            for name in named or [each for each in others if not _named_language(each[-100:])]:
                # A `query` is as often for a search engine.
                is_named = language in self.named or (bool(named) and "quer" not in name.lower())
                is_narrow = bool(self.argument) or not self.is_broad
                found.setdefault(name, {})[language] = is_named and is_narrow
        return found


def language_of(glob: str) -> Language | None:
    starts = _STARTS.items()
    return next((name for name, start in starts if any(map(start.match, alternatives(glob)))), None)


def hinted(globs: Iterable[str]) -> dict[Language, list[str]]:
    """Globs such as `SELECT*` and `git*`, which may be for a language or for a mere word."""
    others = [glob for glob in spelt_out(globs) if not language_of(glob)]
    found = {name: list(filter(hint.match, others)) for name, hint in _HINTS.items()}
    return {name: each for name, each in found.items() if each}


@lru_cache(maxsize=1024)
def _named_language(argument: str) -> Language | None:
    """By its last word: `shell_id` is no command."""
    words = [word for word in _words(argument) if word not in ("line", "text", "query", "string")]
    return next((name for name, names in _NAMES.items() if names.intersection(words[-1:])), None)


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", undisguised(name)).lower())
