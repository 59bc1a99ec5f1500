"""The errors that the library raises, and the wording that they share."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class GuardError(Exception):
    """The base of every error that Sealguard raises."""

    code = "gate_error"


class InvalidInputError(GuardError, ValueError):
    """An operation's input can't be used."""

    code = "invalid_input"


class LimitError(GuardError):
    """An input is past one of the `Limits`."""

    code = "limit_reached"


class RefusedError(GuardError):
    """An operation doesn't fit what the store holds. `code` says how."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class SealError(GuardError, ValueError):
    """A seal is forged, expired, revoked or meant for somebody else."""

    code = "seal_invalid"


class StoreError(GuardError):
    """The store can't be opened, read or written."""


@dataclass(frozen=True, order=True)
class Problem:
    """One mistake in a file."""

    file: str
    line: int
    column: int
    message: str
    hint: str = ""

    def __str__(self) -> str:
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return f"{self.file}:{self.line}:{self.column}: {self.message}{hint}"


class PolicyError(GuardError, ValueError):
    """A policy was refused. `problems` lists every mistake found, in the order of the file."""

    code = "invalid_policy"

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class TextError(ValueError):
    """A mistake inside one piece of text, such as a condition. The loader adds the line."""

    def __init__(self, message: str, hint: str = "", offset: int = 0) -> None:
        super().__init__(message)
        self.message, self.hint, self.offset = message, hint, offset


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known name, or nothing."""
    spellings = {candidate.lower(): candidate for candidate in sorted(known)}
    near = difflib.get_close_matches(name.lower()[:100], spellings, n=1, cutoff=0.7)
    return f"did you mean {spellings[near[0]]!r}?" if near else ""
