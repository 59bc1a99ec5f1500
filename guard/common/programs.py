"""The answer-set programs, and the plain data that goes into and comes out of them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib import resources
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from guard.common.errors import GuardError
from guard.common.lazy import lazy

Term: TypeAlias = Any
"""A number, a fixed word, or a tuple of a name and its terms."""

Fact: TypeAlias = tuple[Term, ...]
Model: TypeAlias = Mapping[str, tuple[tuple[Term, ...], ...]]
"""The shown atoms' arguments, sorted, by predicate."""


class Answer:
    """What the rules make of one shape of facts. Calls share it, so nothing may change it."""

    def __init__(
        self,
        facts: tuple[Fact, ...],
        model: Model,
        explain: Callable[[tuple[Fact, ...]], Model],
        observed: "Answer | None" = None,
    ) -> None:
        self.facts, self.model, self._explain = facts, model, explain
        self.observed = observed
        """What they make of the same facts with everything enforced, if anything is observed."""

    @lazy
    def verdict(self) -> tuple[str, str]:
        """The decision and its reason."""
        try:
            ((decision,),), ((reason,),) = self.model["decision"], self.model["reason"]
        except (KeyError, ValueError):
            raise GuardError("the rules reached no single decision") from None
        if self.observed:
            self.observed.verdict  # noqa: B018 (raises unless they reached that one too)
        return decision, reason

    @lazy
    def findings(self) -> list[tuple[str, Term]]:
        """Each one's code and what it is about, gravest first."""
        places = {code: place for place, code in self.model.get("ranked", ())}
        return sorted(self.model.get("finding", ()), key=lambda finding: places[finding[0]])

    @lazy
    def digest(self) -> str:
        return sha256(repr(self.facts).encode()).hexdigest()

    def because(self) -> tuple[Fact, ...]:
        """The steps of every derivation, from a second solve."""
        return self._explain(self.facts).get("because", ())


class Solves(Protocol):
    @property
    def known(self) -> Callable[[Hashable], Answer | None]: ...

    def answer(self, facts: tuple[Fact, ...], key: Hashable = None) -> Answer: ...


@dataclass(frozen=True)
class Programs:
    """The text of the rule programs, by file name."""

    deciding: Mapping[str, str]
    explaining: Mapping[str, str]


def _rules_folder() -> Path:
    package = Path(str(resources.files("guard")))
    # A wheel has the folder inside the package, a checkout beside it.
    return package / "rules" if (package / "rules").is_dir() else package.parent / "rules"


@cache
def shipped_programs() -> Programs:
    texts = {path.name: path.read_text("utf-8") for path in sorted(_rules_folder().glob("*.lp"))}
    explaining = {name: texts.pop(name) for name in list(texts) if name.startswith("explain")}
    return Programs(texts, explaining)


@cache
def search_program(name: str) -> str:
    """One of the programs that leave some of the deciding programs' inputs open."""
    return (_rules_folder() / "search" / f"{name}.lp").read_text("utf-8")


def write_term(term: Term) -> str:
    if not isinstance(term, tuple):
        return str(term)
    return f"{term[0]}({','.join(map(write_term, term[1:]))})" if term[1:] else str(term[0])
