"""What the constraints that parse a text argument share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, Field, StringConstraints

from guard.constraints.base import Constraint, Violation
from worldstate_providers.spelling import plain_text

_T = TypeVar("_T")


def _as_sequence(value: object) -> object:
    return (value,) if isinstance(value, (str, int)) else value


OneOrMany = Annotated[tuple[_T, ...], BeforeValidator(_as_sequence)]
Text = Annotated[str, StringConstraints(min_length=1)]


class UnreadableError(ValueError):
    """A text can't be parsed, or could mean something else to the program that runs it."""


def require_readable(text: str, max_length: int, *, used: int = 0) -> None:
    """Raises `UnreadableError`. `used` is how much of the length other texts have taken."""
    if used + len(text) > max_length:
        raise UnreadableError(f"it is longer than {max_length} characters")
    if "\0" in text:
        raise UnreadableError("it holds a NUL character")


def excerpt(text: str, length: int = 60) -> str:
    """Quote untrusted text: short, on one line, with nothing that a terminal would act on."""
    return repr(text[:length]) + ("…" if len(text) > length else "")


def listing(allowed: Sequence[object]) -> str:
    shown = ", ".join(map(str, allowed[:12])) or "none"
    return shown + (f" and {len(allowed) - 12} more" if len(allowed) > 12 else "")


def names_like(arguments: Iterable[str], *names: str) -> list[str]:
    """In the plain spelling: some JSON decoders, Go's among them, would take `URL` for `url`."""
    wanted = _plain_names(names)
    return [name for name in arguments if plain_text(name) in wanted]


@lru_cache(maxsize=4096)
def _plain_names(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(plain_text, names))


class TextConstraint(Constraint):
    """Finds the arguments to check and hands each one's text to `_check`."""

    conventional_names: ClassVar[tuple[str, ...]]
    max_length: ClassVar[int]

    argument: Annotated[OneOrMany[Text], Field(min_length=1)] | None = Field(
        None,
        description="The argument, or arguments, to check. By default those with a conventional "
        "name, or else the only string argument.",
    )

    @property
    def replayable(self) -> bool:
        return True

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        return self._names(arguments)

    def violations(self, arguments: Mapping[str, Any]) -> list[Violation]:
        """One a rule, so that an answer doesn't grow with the call."""
        first: dict[str, Violation] = {}
        for violation in self._all_violations(arguments):
            first.setdefault(violation.rule, violation)
        return [first[rule] for rule in sorted(first)]

    @abstractmethod
    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        """The violations of one text. Raises `UnreadableError`."""

    def _names(self, arguments: Mapping[str, Any]) -> list[str]:
        named = sorted(names_like(arguments, *self.argument or self.conventional_names))
        if named or self.argument:
            return named
        strings = [name for name, value in arguments.items() if isinstance(value, str)]
        return strings if len(strings) == 1 else []

    def _subjects(self, arguments: Mapping[str, Any]) -> list[tuple[str, object]]:
        """Each text to check, with the name of the argument that holds it."""
        return [(name, arguments[name]) for name in self._names(arguments)]

    def _all_violations(self, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        subjects = self._subjects(arguments)
        for name in self.argument or ():
            if name not in arguments:
                yield Violation("argument", f"The argument {excerpt(name)} is missing.")
        if not subjects and not self.argument:
            expected = " or ".join(map(repr, self.conventional_names))
            yield Violation(
                "argument", f"Expected an argument named {expected}, or just one string argument."
            )
        # One allowance for all the texts, so that more of them buy no more work.
        used, given_up = 0, set()
        for name, text in subjects:
            if name in given_up:
                continue
            if not isinstance(text, str):
                given_up.add(name)
                yield Violation("argument", f"The argument {excerpt(name)} must be a string.")
                continue
            try:
                require_readable(text, self.max_length, used=used)
                if not text.strip():
                    raise UnreadableError("it is empty")
                yield from self._check(text, arguments)
            except UnreadableError as error:
                given_up.add(name)
                yield Violation(
                    "syntax", f"The argument {excerpt(name)} can't be checked: {error}."
                )
            used += len(text)
