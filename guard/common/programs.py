"""The answer-set programs, and the plain data that goes into and comes out of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeAlias

Term: TypeAlias = Any
"""A number, a fixed word, or a tuple of a name and its terms."""

Fact: TypeAlias = tuple[Term, ...]
Model: TypeAlias = Mapping[str, tuple[tuple[Term, ...], ...]]
"""The shown atoms' arguments, sorted, by predicate."""


class Solves(Protocol):
    def solve(self, facts: tuple[Fact, ...]) -> Model: ...

    def explain(self, facts: tuple[Fact, ...]) -> Model: ...


@dataclass(frozen=True)
class Programs:
    """The text of the rule programs, by file name."""

    deciding: Mapping[str, str]
    explaining: Mapping[str, str]


@cache
def shipped_programs() -> Programs:
    package = Path(__file__).parent.parent
    # A wheel has the folder inside the package, a checkout beside it.
    folder = package / "rules" if (package / "rules").is_dir() else package.parent / "rules"
    texts = {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.lp"))}
    explaining = {name: texts.pop(name) for name in list(texts) if name.startswith("explain")}
    return Programs(texts, explaining)


def write_term(term: Term) -> str:
    if not isinstance(term, tuple):
        return str(term)
    return f"{term[0]}({','.join(map(write_term, term[1:]))})" if term[1:] else str(term[0])
