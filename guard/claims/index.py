"""Claims by their arguments."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from guard.claims.usual import AnyClaim
from guard.claims.vocabulary import Atom, Ground, Vocabulary
from guard.common.lanes import lane_for, needs
from guard.common.lazy import fresh

Keys: TypeAlias = tuple[str | None, ...]
"""An atom's arguments, with None where any will do."""
Spelling: TypeAlias = tuple[str, tuple[Any, ...]]
"""A predicate and its arguments, not folded."""
Settled: TypeAlias = tuple[Ground, Any]
"""A literal that holds, and its claim's value."""

_BYTES_PER_CLAIM = 40
_TEXT = frozenset([str])
_NONE: Mapping[str, int] = {}


class ClaimIndex:
    has_repeats = False
    misshapen: frozenset[str] = frozenset()
    """Predicates that a verified claim uses with the wrong number of arguments."""
    strangers = fresh(list[AnyClaim])
    """The verified claims whose predicates the policy has no word for."""
    _plainly = fresh(dict[str, "ClaimIndex | None"], is_shared=True)
    _by_places = fresh(dict[object, dict[tuple[str, ...], list[Atom]]], is_shared=True)

    def __init__(self, claims: Iterable[AnyClaim], vocabulary: Vocabulary, origin: str) -> None:
        self.origin = origin
        """Who supplied the claims: `request`, `session`, `world_state` or `route`."""
        self.by_atom: dict[Atom, list[AnyClaim]] = {}
        self.settled: dict[Spelling, Settled] = {}
        """A request's plain yeses, which a condition can look up as it spells them."""
        plain = vocabulary.plain_arities if origin == "request" else _NONE
        for claim in claims:
            predicate, arguments = claim.predicate, claim.arguments
            if not (is_plain := plain.get(predicate) == len(arguments)):
                predicate = self._predicate(claim, vocabulary)
            if (atom := vocabulary.atom(predicate, arguments)) in self.by_atom:
                self.by_atom[atom].append(claim)
                self.has_repeats = True
                continue
            self.by_atom[atom] = [claim]
            if (
                is_plain
                and claim.status == "verified"
                and claim.polarity == "+"
                and claim.expires_at is None  # A signed claim always expires.
                and (value := claim.value) is not False
                and _TEXT.issuperset(map(type, arguments))  # To a dict, 1 and true are one key.
            ):
                self.settled[predicate, arguments] = Ground(atom, arguments), value
        if self.misshapen:
            self.settled = {}
        elif self.has_repeats:
            sole = (e for e in self.settled.items() if len(self.by_atom[e[1][0].atom]) == 1)
            self.settled = dict(sole)

    @property
    def is_hosts(self) -> bool:
        """Whether the host sent the claims for this call or its session, and so means them all."""
        return self.origin in ("request", "session")

    def _predicate(self, claim: AnyClaim, vocabulary: Vocabulary) -> str:
        """Its canonical name. A claim that fits none of the policy's predicates is noted."""
        predicate = vocabulary.predicate(claim.predicate)
        arity = vocabulary.arities.get(predicate)
        if claim.status == "verified" and arity != len(claim.arguments):
            if arity is not None:
                self.misshapen |= {predicate}
            elif predicate not in vocabulary.spellings:
                self.strangers.append(claim)
        return predicate

    def without(self, atoms: Container[Atom]) -> "ClaimIndex":
        needs(lane_for(_BYTES_PER_CLAIM * len(self.by_atom)))
        rest = ClaimIndex((), Vocabulary(), self.origin)
        rest.by_atom = {atom: each for atom, each in self.by_atom.items() if atom not in atoms}
        rest.misshapen, rest.has_repeats = self.misshapen, self.has_repeats
        rest.strangers = self.strangers
        return rest

    def plainly(self, predicate: str, vocabulary: Vocabulary) -> "ClaimIndex | None":
        """A predicate's claims by their plain spelling, or None if they are all spelled so."""
        if predicate not in self._plainly:
            needs(lane_for(_BYTES_PER_CLAIM * len(self.by_atom)))
            atoms, words = (
                [each for each in self.by_atom if each[0] == predicate],
                vocabulary.plainly,
            )
            claims = (claim for atom in atoms for claim in self.by_atom[atom])
            are_plain = all(words.atom(*atom) == atom for atom in atoms)
            self._plainly[predicate] = None if are_plain else ClaimIndex(claims, words, self.origin)
        return self._plainly[predicate]

    def matching(self, predicate: str, keys: Keys) -> Sequence[Atom]:
        known = tuple([key for key in keys if key is not None])
        if len(known) == len(keys):
            return [(predicate, known)] if (predicate, known) in self.by_atom else []
        places = tuple([at for at, key in enumerate(keys) if key is not None])
        return self._grouped(predicate, len(keys), places).get(known, ())

    def spread(self, predicate: str, arity: int, places: tuple[int, ...]) -> float:
        """How many atoms, on average, share their arguments at `places`."""
        everything = self._grouped(predicate, arity, ()).get((), ())
        return len(everything) / max(len(self._grouped(predicate, arity, places)), 1)

    def _grouped(
        self, predicate: str, arity: int, places: tuple[int, ...]
    ) -> dict[tuple[str, ...], list[Atom]]:
        # Built on first use. Racing threads build the same thing twice, which does no harm.
        if (groups := self._by_places.get((predicate, arity, places))) is None:
            needs(lane_for(_BYTES_PER_CLAIM * len(self.by_atom)))
            groups = defaultdict(list)
            for atom in self._grouped(predicate, arity, ()).get((), ()) if places else self.by_atom:
                if atom[0] == predicate and len(atom[1]) == arity:
                    groups[tuple([atom[1][at] for at in places])].append(atom)
            self._by_places[predicate, arity, places] = groups
        return groups
