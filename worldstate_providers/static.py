"""Claims that are fixed when the provider is made."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from worldstate_providers._checks import check_predicates, read_state
from worldstate_providers.accents import folded
from worldstate_providers.claims import Claim, Literal
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.spelling import plain
from worldstate_providers.state import WorldState


class StaticProvider:
    """Supplies `state` as a standing world or, given `predicates`, the claims that are asked for.

    Raises `ValueError` if `state` is not a world state.
    """

    predicates: Collection[str] | None = None

    def __init__(
        self, state: WorldState | Mapping[str, Any], predicates: Iterable[str] | None = None
    ) -> None:
        self.predicates = check_predicates(predicates)
        try:
            self._state = state if isinstance(state, WorldState) else read_state(state, "the state")
        except ProviderError as error:
            raise ValueError(str(error)) from None
        self._by_subject: dict[tuple[object, ...], list[Claim]] = {}
        self._arities: dict[str, set[int]] = {}
        if self.predicates is not None:
            for claim in self._state.all_claims():
                self._by_subject.setdefault(_subject(claim), []).append(claim)
                if claim.status == "verified":
                    self._arities.setdefault(_name(claim), set()).add(len(claim.arguments))

    def fetch(self, query: Query) -> WorldState:
        if self.predicates is None:
            return self._state
        for each in query.literals:
            # Passed over in silence, a misshapen prohibition would look absent.
            if self._arities.get(_name(each), set()) - {len(each.arguments)}:
                raise ProviderError(f"a {each.predicate} claim has the wrong number of arguments")
        subjects = dict.fromkeys(map(_subject, query.literals))
        claims = tuple(claim for each in subjects for claim in self._by_subject.get(each, ()))
        return WorldState(version=self._state.version, claims=claims)

    async def afetch(self, query: Query) -> WorldState:
        return self.fetch(query)


def _subject(literal: Literal) -> tuple[object, ...]:
    """As loose as the gate's matching ever is. The gate narrows it where a claim grants."""
    texts = (str(each) if type(each) is bool else each for each in literal.arguments)
    return _name(literal), *map(plain, texts)


def _name(literal: Literal) -> str:
    return folded(literal.predicate.strip())
