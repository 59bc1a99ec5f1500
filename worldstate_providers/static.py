"""Claims that are fixed when the provider is made."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from worldstate_providers._checks import check_predicates, read_state
from worldstate_providers.accents import folded
from worldstate_providers.claims import Claim, Literal, Scalar, WorldState
from worldstate_providers.exact import plain_digits
from worldstate_providers.protocol import ProviderError, Query


class StaticProvider:
    """Supplies `state` as a standing world or, given `predicates`, the claims that are asked for.

    Raises `ValueError` if `state` is not a world state.
    """

    def __init__(
        self, state: WorldState | Mapping[str, Any], predicates: Iterable[str] | None = None
    ) -> None:
        self._predicates = check_predicates(predicates)
        try:
            self._state = state if isinstance(state, WorldState) else read_state(state, "the state")
        except ProviderError as error:
            raise ValueError(str(error)) from None
        self._by_subject: dict[tuple[str, ...], list[Claim]] = {}
        if self._predicates is not None:
            for claim in self._state.claims:
                self._by_subject.setdefault(_subject(claim), []).append(claim)

    @property
    def predicates(self) -> Collection[str] | None:
        return self._predicates

    def fetch(self, query: Query) -> WorldState:
        if self._predicates is None:
            return self._state
        subjects = dict.fromkeys(map(_subject, query.literals))
        claims = tuple(claim for each in subjects for claim in self._by_subject.get(each, ()))
        return WorldState(version=self._state.version, claims=claims)

    async def afetch(self, query: Query) -> WorldState:
        return self.fetch(query)


def _subject(literal: Literal) -> tuple[str, ...]:
    """As loose as the gate's matching ever is: the gate narrows a case-sensitive predicate."""
    return folded(literal.predicate.strip()), *map(_folded, literal.arguments)


def _folded(argument: Scalar) -> str:
    return folded(str(argument)) if isinstance(argument, (str, bool)) else plain_digits(argument)
