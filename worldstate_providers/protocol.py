"""What the gate asks of a source of claims."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from worldstate_providers.claims import Literal
from worldstate_providers.state import WorldState


@dataclass(frozen=True, slots=True)
class Query:
    """The literals that a decision lacks, and the call that it is about."""

    literals: tuple[Literal, ...] = ()
    case_id: str | int | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    """`agent_id`, `user`, `tool` and `arguments`, less what is redacted or narrowed away."""
    traceparent: str | None = None
    """The W3C trace context, to send as a header of that name."""


class ProviderError(Exception):
    """A provider has no answer. The message is shown in findings, so it holds no secret."""

    detail = ""
    """The source's own words. They may quote its data, so only `guard evidence ask` shows them."""


class Provider(Protocol):
    """A source of claims. It keeps its own deadline, and raises when it can't answer."""

    @property
    def predicates(self) -> Collection[str] | None:
        """The predicates that it can be asked about, or None if it supplies a standing world.

        A standing world is fetched with an empty query. Returning the same object again saves
        indexing it again.
        """

    def fetch(self, query: Query) -> WorldState: ...

    async def afetch(self, query: Query) -> WorldState: ...
