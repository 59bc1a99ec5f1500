"""What a decision looks up in the store. Each answer is kept, so that a replay needs no store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

import msgspec

from guard.conditions.matching import LOOSE
from guard.conditions.nodes import Direction, History
from guard.conditions.values import Unusable
from worldstate_providers.exact import Data, encode_normalised, reload

AnswerT = TypeVar("AnswerT")
Count: TypeAlias = tuple[int, int, str | None] | tuple[int, int, str | None, dict[str, Any]]

UNFILED: dict[str, Any] = {"unfiled": True}
"""Ends a list or a count to which erased calls may belong: their keys can no longer be told."""
FAILED: dict[str, Any] = {"failed": True}
"""The whole answer to `last`, if a call has failed since the latest one began."""


class HistoryOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which of the calls that match a lookup's keys are meant."""

    succeeded: bool
    """Only calls that succeeded, and in the very same spelling."""
    session: bool
    """Only this session's."""
    results: bool
    exact: Literal["", "keys", "call"] = ""
    """Only calls with the very same keys, or only those that are surely to the same tool too."""
    take: int = 0
    """Only so many of the first or, if it is negative, of the last."""
    by: str | None = None
    timed: bool = False
    """Whether any of the options below is meant."""
    start: str | None = None
    """Only those from this time on."""
    after: tuple[str, ...] = ()
    """Only those that began after the calls with these ids had finished."""
    not_before: tuple[str, ...] = ()
    """Only those that had not finished when the calls with these ids began."""
    exists: bool = False
    """Whether a count may stop at the first that has succeeded, and the first that is open."""
    latest: Literal["", "began", "finished", "tried", "ran"] = ""
    """Which call a count names: the last that `began`, or that `finished`.

    A list has only an open call, or else the last to begin and any that finished after it. If it
    is of those `tried`, a failure counts too.
    """

    @classmethod
    def of(cls, node: History, results: bool = False) -> "HistoryOptions":
        """What grants is matched exactly, and must have succeeded if it is to be `done`."""
        take = 0 if (at := node.index) is None else at if at < 0 else at + 1
        timed = node.is_last or node.is_cutoff or bool(node.window or node.since)
        if node.direction in LOOSE or node.picks_one:
            exact: Literal["", "keys"] = "keys" if node.has_exact_keys else ""
            return cls(False, node.in_session, results, exact, take, timed=timed)
        if node.direction is None:  # The first edition's lookups keep their keys in the log.
            return cls(node.succeeded, node.in_session, results, timed=timed)
        succeeded = node.succeeded or (node.is_cutoff and node.direction is Direction.GRANTS)
        return cls(succeeded, node.in_session, results, "call", take, timed=timed)

    @property
    def is_exact(self) -> bool:
        return self.succeeded or bool(self.exact)


class State(Protocol):
    """The store as one call sees it. Each method answers the query of its name."""

    def earlier_calls(self, query: "EarlierCalls") -> list[dict[str, Any]]: ...
    def call_count(self, query: "CallCount") -> Count: ...
    def spent(self, pot: Mapping[str, Data], since: datetime | None) -> Decimal: ...
    def goal(self) -> Sequence[str]: ...
    def first_returned(self, value: str) -> Mapping[str, Any] | None: ...
    def first_labelled(self, label: str) -> Mapping[str, Any] | None: ...
    def secrets_held(self) -> Mapping[str, Any]: ...
    def secret_in(self, value: Data) -> Mapping[str, Any] | None: ...


class Query(msgspec.Struct, Generic[AnswerT], array_like=True, frozen=True):
    """A question for the store. Its JSON, the tag and then the fields, is its key in the log."""

    def put_to(self, state: State) -> AnswerT:
        raise NotImplementedError

    def derived(self, known: Mapping[str, Any]) -> AnswerT | None:
        """The answer, if it follows from another that is on record."""
        return None


class HistoryQuery(Query[AnswerT], frozen=True):
    tool: str
    keys: dict[str, Data]
    options: HistoryOptions

    def _listed(self, known: Mapping[str, Any]) -> list[dict[str, Any]] | None:
        """A record of release 0.1.0 has the whole list, whatever was asked of it."""
        if (options := self.options).timed or options.by is not None:
            return None
        for results in (True,) if options.results else (False, True):
            whole = HistoryOptions(options.succeeded, options.session, results)
            if (key := _key(EarlierCalls(self.tool, self.keys, whole))) in known:
                return [each for each in known[key] if not (options.exact and "respelt" in each)]
        return None


class EarlierCalls(HistoryQuery[list[dict[str, Any]]], tag="history", frozen=True):
    """The calls that history lists, oldest first."""

    def put_to(self, state: State) -> list[dict[str, Any]]:
        return state.earlier_calls(self)

    def derived(self, known: Mapping[str, Any]) -> list[dict[str, Any]] | None:
        calls, take = self._listed(known), self.options.take
        if calls and calls[-1] == UNFILED:
            return None
        return calls and (calls[take:] if take <= 0 else calls[:take])


class CallCount(HistoryQuery[Count], tag="count", frozen=True):
    """How many calls history would list, how many of them are open, and the latest one's id."""

    def put_to(self, state: State) -> Count:
        return state.call_count(self)

    def derived(self, known: Mapping[str, Any]) -> Count | None:
        if (calls := self._listed(known)) is None or UNFILED in calls[-1:]:
            return None
        return len(calls), sum("open" in each for each in calls), calls[-1]["id"] if calls else None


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


class SecretsHeld(Query[Mapping[str, Any]], tag="secrets", frozen=True):
    """How many `calls` have returned secrets to the session, and any `doubt` that those are all."""

    def put_to(self, state: State) -> Mapping[str, Any]:
        return state.secrets_held()


class SecretIn(Query[Mapping[str, Any] | None], tag="leak", frozen=True):
    """The call that returned a secret which the value holds.

    An argument that holds one is redacted, and the lookups that rest on it are then not logged.
    """

    value: Data

    def put_to(self, state: State) -> Mapping[str, Any] | None:
        return state.secret_in(self.value)


def _key(query: Query[Any]) -> str:
    return encode_normalised(query).decode()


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
        if (key := _key(query)) not in self.answers:
            if key in self._known:
                self.answers[key] = self._known[key]
            elif self._known and (derived := query.derived(self._known)) is not None:
                return derived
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
