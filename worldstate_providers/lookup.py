"""What `sql` and `rest` share: a claim is one record, looked up by the literal's arguments."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

from worldstate_providers.claims import Claim, Scalar
from worldstate_providers.exact import plain_digits
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.spelling import plain
from worldstate_providers.state import WorldState

if TYPE_CHECKING:
    from worldstate_providers.pool import Link, Pool

LinkT = TypeVar("LinkT", bound="Link")
Arguments: TypeAlias = tuple[Scalar, ...]


class Use(NamedTuple):
    """What a predicate's claims can do to a call, which says how loosely they may match it."""

    grants: bool = True
    stops: bool = False
    ignores_case: bool = False


@dataclass(frozen=True, slots=True)
class LookupQuery(Query):
    use: Use = Use()  # noqa: RUF009 (immutable)
    now: datetime | None = None
    """The gate's time, for the claims' `observed_at`."""


class Unfit(NamedTuple):
    """The source can't be asked about these arguments, as a column of numbers can't about "abc"."""

    error: ProviderError
    has_record: bool = False
    """Whether they did find a record, which is spelt otherwise."""


class LookupProvider(Generic[LinkT]):
    """Answers for one predicate. A record verifies the claim, and its absence the denial."""

    predicates: Collection[str] | None

    def __init__(self, predicate: str, parameters: Sequence[str], source: str) -> None:
        self.predicates, self._parameters, self._source = (predicate,), parameters, source
        self._predicate = predicate

    def fetch(self, query: Query) -> WorldState:
        asked = self._asked(query)
        pool, works = self._works(asked, query)
        return self._state(asked, query, pool.run(works))

    async def afetch(self, query: Query) -> WorldState:
        asked = self._asked(query)
        pool, works = self._works(asked, query)
        return self._state(asked, query, await pool.arun(works))

    def _works(
        self, asked: list[Arguments], query: Query
    ) -> tuple["Pool[LinkT]", list[Callable[[LinkT], list[Any]]]]:
        """Together they give, in order, for each: its record, None if it has none, or `Unfit`."""
        raise NotImplementedError

    def _key(self, arguments: Arguments) -> object:
        """Arguments with one key are one question to the source."""
        return tuple(map(as_text, arguments))

    def _asked(self, query: Query) -> list[Arguments]:
        asked: dict[object, Arguments] = {}
        for literal in query.literals:
            asked.setdefault(self._key(literal.arguments), literal.arguments)
        if any(len(each) != len(self._parameters) for each in asked.values()):
            raise ProviderError(f"{self._predicate} needs one argument for each of its parameters")
        return list(asked.values())

    def _state(self, asked: list[Arguments], query: Query, batches: list[list[Any]]) -> WorldState:
        answers = list(zip(asked, (each for batch in batches for each in batch), strict=True))
        if unfit := [(each, found) for each, found in answers if type(found) is Unfit]:
            # A prohibition is asked for in several spellings, and it is enough that one fits.
            fit = {
                (_plainly(e), found is not None) for e, found in answers if type(found) is not Unfit
            }
            for arguments, found in unfit:
                if fit.isdisjoint((_plainly(arguments), each) for each in (True, found.has_record)):
                    raise found.error
        now = query.now if isinstance(query, LookupQuery) else None
        claims = tuple(
            Claim.unchecked(
                predicate=self._predicate,
                arguments=arguments,
                polarity="-" if found is None else "+",
                status="verified",
                value=found,
                source=self._source,
                observed_at=now,
                expires_at=None,
            )
            for arguments, found in answers
            if type(found) is not Unfit
        )
        return WorldState.unchecked(version=None, claims=claims, signed_claims=(), rules=())


def as_text(argument: Scalar) -> str:
    if isinstance(argument, str):
        return argument
    return str(argument).lower() if isinstance(argument, bool) else plain_digits(argument)


def _plainly(arguments: Arguments) -> tuple[Any, ...]:
    return tuple(plain(as_text(each)) for each in arguments)


def check_parameters(parameters: Sequence[str], used: Sequence[str], form: str, what: str) -> None:
    """One that went unused would give the same answer about everything."""
    if len(set(parameters)) < len(parameters):
        raise ValueError("`parameters` has a name twice")
    for name in used:
        if name not in parameters:
            raise ValueError(f"the {what} has {form.format(name[:40])}, which `parameters` lacks")
    for name in parameters:
        if name not in used:
            raise ValueError(f"the {what} never uses the parameter {form.format(name)}")
