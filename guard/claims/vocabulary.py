"""What a policy says about predicates, and when two claims are about the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from guard.common.lazy import lazy
from guard.common.wording import spell, spell_literal
from worldstate_providers.accents import composed, folded
from worldstate_providers.claims import Scalar
from worldstate_providers.exact import plain_digits
from worldstate_providers.spelling import plain, undisguised

Atom: TypeAlias = tuple[str, tuple[str, ...]]
"""A predicate and its arguments, folded so that equal atoms are the same claim."""


class Declaration(NamedTuple):
    max_age: timedelta | None = None
    sources: frozenset[str] | None = None
    keys: frozenset[str] = frozenset()


class Ground(Struct, frozen=True):
    """An atom with the spelling in which it was met, which is how a service is asked for it."""

    atom: Atom
    arguments: Sequence[Scalar]


@dataclass
class Vocabulary:
    """Every key is a folded, canonical predicate."""

    aliases: dict[str, str] = field(default_factory=dict)
    declarations: dict[str, Declaration] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    arities: dict[str, int] = field(default_factory=dict)
    exact_places: dict[str, frozenset[int]] = field(default_factory=dict)
    """Arguments whose case matters, because a rule hands them to a case-sensitive predicate."""
    case_sensitive: set[str] = field(default_factory=set)
    case_blind: set[str] = field(default_factory=set)
    """Predicates declared `case_sensitive: false`, which grant to the call's text in any case."""
    routed: set[str] = field(default_factory=set)
    signed: set[str] = field(default_factory=set)
    """Predicates with `keys`. Their claims could be withheld, so none is taken as absent."""
    audience: str | None = None
    is_plain: bool = False
    """Whether arguments match in their plain spelling."""

    @lazy
    def plainly(self) -> "Vocabulary":
        """The one in which a prohibiting claim is looked for. No route answers in it."""
        return replace(self, routed=set(), signed=set(), is_plain=True)

    @lazy
    def restricted(self) -> frozenset[str]:
        """The predicates whose claims must be fresh, signed, or from certain sources."""
        return frozenset(name for name, each in self.declarations.items() if each != Declaration())

    @lazy
    def plain_arities(self) -> dict[str, int]:
        """Of the predicates for which any verified claim counts, and no route answers."""
        others = self.restricted | self.routed
        return {
            name: arity
            for name, arity in self.arities.items()
            if self.predicate(name) == name and name not in others
        }

    @lazy
    def awaited(self) -> frozenset[str]:
        """The predicates whose literals are in doubt until somebody has spoken of them."""
        return frozenset(self.routed | self.signed)

    def keys(self, predicate: str) -> frozenset[str]:
        return self.declarations[predicate].keys if predicate in self.declarations else frozenset()

    def names(self, predicate: str) -> list[str]:
        """As the policy spells it, and then its aliases."""
        aliases = (alias for alias, name in self.aliases.items() if name == predicate)
        return [self.spellings.get(predicate, predicate), *aliases]

    def predicate(self, name: str) -> str:
        if name not in self.spellings:
            name = folded(name.strip())
        return self.aliases.get(name, name)

    def atom(self, predicate: str, arguments: Sequence[Any]) -> Atom:
        if not (
            self.is_plain or predicate in self.case_sensitive or predicate in self.exact_places
        ):
            try:
                joined = "".join(arguments)
            except TypeError:  # One is no text.
                joined = "".join(arguments := list(map(as_text, arguments)))
            if joined.isascii():
                return predicate, tuple(map(str.lower, arguments))
        return predicate, tuple([self.key(predicate, *each) for each in enumerate(arguments)])

    def key(self, predicate: str, place: int, argument: Scalar) -> str:
        text, is_exact = as_text(argument), self.is_exact(predicate, place)
        if self.is_plain:
            return undisguised(text).strip() if is_exact else as_text(plain(text))
        return composed(text) if is_exact else folded(text)

    def is_exact(self, predicate: str, place: int) -> bool:
        return predicate in self.case_sensitive or place in self.exact_places.get(predicate, ())

    def write(self, ground: Ground, positive: bool = True) -> str:
        name = self.spellings.get(ground.atom[0], ground.atom[0])
        return spell_literal(name, map(spell, ground.arguments), positive)


def as_text(argument: Scalar) -> str:
    if isinstance(argument, str):
        return argument
    return str(argument).lower() if isinstance(argument, bool) else plain_digits(argument)


def spelled_alike(first: Scalar, second: Scalar) -> bool:
    """But for how an accent is encoded, and whether a number is given as text."""
    return first is second or composed(as_text(first)) == composed(as_text(second))
