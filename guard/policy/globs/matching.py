"""Matches an entry's globs against a call's arguments."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Protocol, Self

from guard.common.lazy import fresh, lazy
from guard.constraints.command_lines import command_lines, names_beside_command
from guard.constraints.text import UnreadableError, names_like
from guard.globs import LooseGlobs, StrictGlobs, name_matcher, plain_spelling, strings_in
from guard.globs.links import (
    LinkError,
    fixed_folders,
    is_plain_and_unlinked,
    may_be_linked,
    other_names,
)
from guard.globs.path_arguments import Holds, holds, may_hold_paths, names_the_file, paths_in
from guard.globs.paths import Place, places
from guard.globs.syntax import surely_compile
from guard.policy.globs.context import Context, Language, hinted, language_of
from guard.policy.globs.urls import UrlGlobs

_URL_NAMES = ("url", "urls", "uri", "href", "link", "endpoint")
_CLIMBING_URL = re.compile(r"/(?:\.|%2e){2}", re.I)


class EntryGlobs(ABC):
    """The globs under one of an entry's keys. Raises `GlobError`."""

    _text: lazy[Any]

    def __init__(self, globs: Sequence[str], context: Context) -> None:
        self.globs, self.context = tuple(globs), context
        if not surely_compile(globs):
            name_matcher(*globs)
            _ = self._urls, self._text

    @lazy
    def _urls(self) -> UrlGlobs:
        return UrlGlobs(self.globs)

    @lazy
    def _for_files(self) -> bool:
        return any("/" in glob and " " not in glob and "://" not in glob for glob in self.globs)

    def only(self, globs: Sequence[str]) -> Self:
        return type(self)(globs, self.context)

    def reads(self, names: Iterable[str]) -> list[str]:
        """Those of a call's arguments on which the verdict may depend."""
        arguments = dict.fromkeys(names, "")
        own = self._values(arguments)
        is_shell = any("shell" in each for each in self.context.languages_in(own).values())
        return list({**own, **dict.fromkeys(names_beside_command(arguments) if is_shell else ())})

    @abstractmethod
    def match(self, arguments: Mapping[str, Any]) -> bool:
        """Whether they match, by the text alone."""

    @abstractmethod
    def is_overturned(self, arguments: Mapping[str, Any]) -> bool:
        """Whether a symbolic link on this machine turns the text's verdict toward refusal."""

    def _values(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        if (argument := self.context.argument) is None:
            return arguments
        if argument in arguments:  # A call that has a second spelling of it too is never measured.
            return {argument: arguments[argument]}
        return {name: arguments[name] for name in names_like(arguments, argument)}

    def _places(self, values: Mapping[str, Any]) -> Iterator[Place]:
        """The files that the values may name."""
        for name, value in values.items():
            if not isinstance(value, (str, list, dict)):
                continue
            kind = holds(name)
            is_sure = kind is Holds.PATH or names_the_file(name)
            if kind is Holds.ANYTHING and self._for_files:
                kind = Holds.PATH_OR_ELSE
            for path in paths_in(value, kind) if may_hold_paths(name) else ():
                # A bare word, such as the `name` "admin", is not taken for `/srv/admin`.
                if is_sure or "/" in path or "." in path:
                    yield from places(path)

    @lazy
    def _folders(self) -> list[Place]:
        return [Place("", ""), *fixed_folders(self._urls.others)]


class Granting(EntryGlobs):
    """Every string must be covered: each command in it, its one statement, its URL or its text."""

    _parsed = fresh(dict[Language, Callable[[str], bool]], is_shared=True)

    @lazy
    def _text(self) -> StrictGlobs:
        return StrictGlobs([glob for glob in self._urls.others if not language_of(glob)])

    @lazy
    def _written(self) -> frozenset[Language]:
        return frozenset(filter(None, map(language_of, self._urls.others)))

    @lazy
    def _hinted(self) -> dict[Language, StrictGlobs]:
        return {language: StrictGlobs(globs) for language, globs in hinted(self.globs).items()}

    @lazy
    def _plain_argument(self) -> str | None:
        """The one argument that is matched, if a text there is matched as nothing but text."""
        languages = self.context.languages_in({self.context.argument or "": ""})
        is_parsed = languages or self._written or self._hinted or self._urls
        return None if is_parsed or "**" in self.globs else self.context.argument

    def match(self, arguments: Mapping[str, Any]) -> bool:
        if (argument := self._plain_argument) and type(text := arguments.get(argument)) is str:
            return self._text.covers(text)
        if "**" in self.globs:
            return True
        values, argument = self._values(arguments), self.context.argument
        # Another spelling of the argument can refuse a call, but can't stand in for it.
        if argument and not strings_in(arguments.get(argument)):
            return False
        languages, has_text = self.context.languages_in(values), False
        for name, value in values.items():
            texts = strings_in(value)
            if argument and isinstance(value, list):
                texts += [plain_spelling(each) for each in value if type(each) in (int, Decimal)]
            if self._for_files and not isinstance(value, str) and may_hold_paths(name):
                texts += paths_in(value, holds(name))  # A table's keys may be paths too.
            if isinstance(value, str) and "shell" in languages.get(name, ()):
                try:
                    texts += [each for each in command_lines(name, arguments) if each != value]
                except UnreadableError:
                    return False
            for text in texts:
                has_text = True
                if not self._covers(text, languages.get(name)):
                    return False
        return has_text

    def _covers(self, text: str, languages: Mapping[Language, bool] | None) -> bool:
        # Only the parser knows where `..` leads in a URL.
        is_parsed = languages or (self._urls and "://" in text and _CLIMBING_URL.search(text))
        if not is_parsed and self._text.covers(text):
            hints = self._hinted.items()
            return all(self._reader(each)(text) for each, globs in hints if globs.covers(text))
        parsed = (self._reader(language)(text) for language in languages or self._written)
        return any(parsed) or (bool(self._urls) and not languages and self._urls.grant(text))

    def _reader(self, language: Language) -> Callable[[str], bool]:
        if language not in self._parsed:
            globs = [each for each in self.globs if language_of(each) in (None, language)]
            if language == "shell":
                from guard.policy.globs import commands

                self._parsed[language] = commands.granting(globs, is_bash=self.context.is_bash)
            else:
                from guard.policy.globs import statements

                self._parsed[language] = statements.granting(globs)
        return self._parsed[language]

    def is_overturned(self, arguments: Mapping[str, Any]) -> bool:
        if (argument := self._plain_argument) and argument in arguments:
            is_unlinked = is_plain_and_unlinked(arguments[argument])
        else:
            values = self._values(arguments).values()
            is_unlinked = "**" in self.globs or all(map(is_plain_and_unlinked, values))
        if is_unlinked:
            return False
        try:
            return not all(
                any(self._text.covers(str(name)) for name in names)
                for place in filter(may_be_linked, self._places(self._values(arguments)))
                for names in other_names(place, self._folders)
            )
        except LinkError:
            return True


class _Refusals(Protocol):
    def touch(self, text: str, *, is_sure: bool) -> bool: ...

    def touch_unparsed(self, text: str) -> bool: ...


class Refusing(EntryGlobs):
    """Any string or number may match, as it is or by any part that a parser finds in it."""

    _parsed = fresh(dict[Language, _Refusals], is_shared=True)

    @lazy
    def _text(self) -> LooseGlobs:
        return LooseGlobs(self.globs)

    @lazy
    def _hinted(self) -> list[Language]:
        return list(hinted(self.globs))

    def match(self, arguments: Mapping[str, Any]) -> bool:
        values = self._values(arguments)
        if self._text.match([text for value in values.values() for text in _scalars(value)]):
            return True
        if any(self._text.as_paths.match(place) for place in self._places(values)):
            return True
        if self._urls and any(
            self._urls.refuse(
                text, is_url=bool(self.context.argument) or name.lower().endswith(_URL_NAMES)
            )
            for name, value in values.items()
            for text in _scalars(value)
        ):
            return True
        found, unsure = self.context.languages_in(values), dict.fromkeys(self._hinted, False)
        return any(
            self._touches(language, text, is_sure=is_sure and is_whole)
            for name in values
            for language, is_sure in (unsure | found.get(name, {})).items()
            for text, is_whole in _lines(name, arguments, language)
        )

    def _touches(self, language: Language, text: str, *, is_sure: bool) -> bool:
        with suppress(UnreadableError):
            return bool(text.strip()) and self._reader(language).touch(text, is_sure=is_sure)
        # What can't be read could be anything, unless it need not be in the language at all.
        return is_sure or self._reader(language).touch_unparsed(text)

    def _reader(self, language: Language) -> _Refusals:
        if language not in self._parsed:
            if language == "shell":
                from guard.policy.globs import commands

                self._parsed[language] = commands.Refusals(self.globs)
            else:
                from guard.policy.globs import statements

                self._parsed[language] = statements.Refusals(self.globs)
        return self._parsed[language]

    def is_overturned(self, arguments: Mapping[str, Any]) -> bool:
        try:
            return any(
                self._text.as_paths.match_file(names)
                for place in self._places(self._values(arguments))
                for names in other_names(place, self._folders)
            )
        except LinkError:
            return True


def _scalars(value: Any) -> list[str]:
    """Every string, key, number and truth value as text, at any depth."""
    if isinstance(value, (dict, list)):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return [text for item in items for text in _scalars(item)]
    return [] if value is None else [value if isinstance(value, str) else plain_spelling(value)]


def _lines(
    name: str, arguments: Mapping[str, Any], language: Language
) -> Iterator[tuple[str, bool]]:
    """Each text of an argument, and whether it is a whole line rather than one word of a list."""
    value, texts = arguments[name], strings_in(arguments[name])
    is_argv = language == "shell" and isinstance(value, list) and name.lower() != "commands"
    yield from ((text, not is_argv) for text in texts)
    if language == "shell" and texts and (is_argv or isinstance(value, str)):
        command = shlex.join(texts) if is_argv else value
        try:
            lines = command_lines(name, {**arguments, name: command})
        except UnreadableError:
            beside = [arguments[other] for other in names_beside_command(arguments)]
            lines = [" ".join([command, *strings_in(beside)])]
        yield from ((line, True) for line in lines if line != value)
