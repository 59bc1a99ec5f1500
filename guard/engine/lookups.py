"""What a decision looks up in the store. Each answer is kept, so that a replay needs no store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from guard.conditions.values import Unusable
from worldstate_providers.exact import Data, encode_normalised, reload

AnswerT = TypeVar("AnswerT")


class HistoryOptions(msgspec.Struct, frozen=True):
    succeeded: bool
    """Only calls that succeeded, and in the very same spelling."""
    session: bool
    """Only this session's."""
    results: bool


class State(Protocol):
    """The store as one call sees it. Each method answers the query of its name."""

    def earlier_calls(
        self, tool: str, keys: Mapping[str, Data], options: HistoryOptions
    ) -> list[dict[str, Any]]: ...
    def spent(self, pot: Mapping[str, Data], since: datetime | None) -> Decimal: ...
    def goal(self) -> Sequence[str]: ...
    def first_returned(self, value: str) -> Mapping[str, Any] | None: ...
    def first_labelled(self, label: str) -> Mapping[str, Any] | None: ...


class Query(msgspec.Struct, Generic[AnswerT], array_like=True, frozen=True):
    """A question for the store. Its JSON, the tag and then the fields, is its key in the log."""

    def put_to(self, state: State) -> AnswerT:
        raise NotImplementedError


class EarlierCalls(Query[list[dict[str, Any]]], tag="history", frozen=True):
    """The calls that history lists, oldest first."""

    tool: str
    keys: dict[str, Data]
    options: HistoryOptions

    def put_to(self, state: State) -> list[dict[str, Any]]:
        return state.earlier_calls(self.tool, self.keys, self.options)


class Spent(Query[int | Decimal], tag="spent", frozen=True):
    """The amount taken from a budget's pot."""

    pot: Mapping[str, Any]
    since: str | None

    def put_to(self, state: State) -> Decimal:
        return state.spent(self.pot, datetime.fromisoformat(self.since) if self.since else None)


class Goal(Query[Sequence[str]], tag="goal", frozen=True):
    """The user's messages. Under seals there is one: the root's goal."""

    def put_to(self, state: State) -> Sequence[str]:
        return state.goal()


class FirstReturned(Query[Mapping[str, Any] | None], tag="returned", frozen=True):
    """The trusted field that first gave a value."""

    value: str

    def put_to(self, state: State) -> Mapping[str, Any] | None:
        return state.first_returned(self.value)


class FirstLabelled(Query[Mapping[str, Any] | None], tag="label", frozen=True):
    """The call that gave the session a label."""

    label: str

    def put_to(self, state: State) -> Mapping[str, Any] | None:
        return state.first_labelled(self.label)


class Lookups:
    """One decision's queries and their answers, from those `known` or else from the `source`."""

    __slots__ = ("_known", "answers", "source")

    def __init__(
        self,
        source: Callable[[Query[Any]], object] | None = None,
        known: Mapping[str, Any] | None = None,
    ) -> None:
        self.source, self._known = source, known or {}
        self.answers: dict[str, Any] = {}

    def __call__(self, query: Query[AnswerT]) -> AnswerT:
        key = encode_normalised(query).decode()
        if key not in self.answers:
            if key in self._known:
                self.answers[key] = self._known[key]
            elif self.source is None:
                raise Unusable("this was not looked up when the call was decided")
            else:
                # A copy in the form that the log will give it back in, so a replay sees the same.
                self.answers[key] = reload(encode_normalised(self.source(query)))
        answer: AnswerT = self.answers[key]
        return answer

    def again(self) -> "Lookups":
        """One that knows the same answers, and has given none yet."""
        return Lookups(None, self.answers)

    def close(self) -> None:
        """Keep to the answers already given: the transaction is over."""
        self.source, self._known = None, {}
