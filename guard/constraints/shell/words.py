"""A shell word, and what is known of it before Bash expands it."""

import re
from typing import NamedTuple

_UNKNOWN = "\0"
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_SUBSCRIPT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\[")
_CHOICES = re.compile(r"\{([^{}*?\[~\0]*)\}")
_RANGE = re.compile(r"\{[0-9]+\.\.[0-9]+\}")


class Word(NamedTuple):
    written: str
    offset: int
    value: str | None
    """The word without its quoting, or None if Bash would expand it."""
    starts: tuple[str, ...]
    """Whatever it expands to starts with one of these, unless it `splits`."""
    splits: bool
    """Whether an expansion in it could add further words of any kind."""
    is_bare: bool
    """Whether it has no quoting and no `$`, as a reserved word or descriptor must."""
    is_assignment: bool
    is_pipe: bool
    """Whether it is just one process substitution."""
    is_single: bool
    """Whether it stays one word: it has no wildcard or braces, and doesn't split."""
    pattern: str | None = None
    """The word without its quoting, if Bash would expand only its `~`, wildcards and braces."""

    @property
    def text(self) -> str:
        """Its value, or how it was written if Bash would expand it."""
        return self.written if self.value is None else self.value


def literal(text: str) -> Word:
    return unknown(text, text, splits=False)._replace(value=text)


def unknown(written: str, start: str, *, splits: bool) -> Word:
    """A word that a program makes up, of which only the start is known."""
    return Word(written, 0, None, (start,), splits, False, False, False, not splits)


class WordBuilder:
    """Collects the parts of one word, keeping track of which characters were quoted."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._active: list[str] = []  # The text again, with each quoted character masked.
        self._splits = False
        self._is_bare = True
        self._has_pipe = False

    def add_bare(self, text: str) -> None:
        self._text.append(text)
        self._active.append(text)

    def add_quoted(self, text: str) -> None:
        self._text.append(text)
        self._active.append("'" * len(text))
        self._is_bare = False

    def add_unknown(self, *, splits: bool) -> None:
        self.add_bare(_UNKNOWN)
        self._splits |= splits
        self._is_bare = False

    def add_number(self) -> None:
        if not self._text:
            self.add_quoted("0")  # Stands for any digit: enough to tell the word from a flag.
        self.add_unknown(splits=False)

    def add_pipe(self) -> None:
        self.add_quoted("/dev/fd/")
        self.add_unknown(splits=False)
        self._has_pipe = True

    def finish(self, written: str, offset: int) -> Word:
        text, active = "".join(self._text), "".join(self._active)
        known = _first_expansion(active)
        return Word(
            written=written,
            offset=offset,
            value=text if known is None else None,
            starts=(text,) if known is None else _starts(text, active, known),
            splits=self._splits,
            is_bare=self._is_bare,
            is_assignment=bool(_ASSIGNMENT.match(active) or _SUBSCRIPT.match(active)),
            is_pipe=self._has_pipe and text == f"/dev/fd/{_UNKNOWN}",
            is_single=not self._splits
            and _first_expansion(active.replace(_UNKNOWN, "'").lstrip("~")) is None,
            pattern=text if known is not None and _is_pattern(text, active) else None,
        )


def _is_pattern(text: str, active: str) -> bool:
    """Not if a quoted character would be taken for an active one."""
    return _UNKNOWN not in text and all(text.count(c) == active.count(c) for c in "*?[]{},")


def _first_expansion(active: str) -> int | None:
    if active.startswith("~"):
        return 0
    found = [active.find(character) for character in ("*", "?", _UNKNOWN)]
    if active.find("[") < active.rfind("]"):
        found.append(active.find("["))
    braced = active[active.find("{") : active.rfind("}") + 1]
    if "," in braced or ".." in braced:
        found.append(active.find("{"))
    return min((index for index in found if index >= 0), default=None)


def _starts(text: str, active: str, known: int) -> tuple[str, ...]:
    if active.startswith("~"):
        return ("~",)
    if known == 0 and _RANGE.match(active):
        return ("0",)
    choices = _CHOICES.match(active, known)
    if not choices or "," not in choices[1] or "'" in choices[1] or known > 256:
        return (text[:known],)
    return tuple(text[:known] + choice for choice in choices[1].split(","))
