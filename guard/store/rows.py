"""What the store holds. A row is never changed once made, and times are microseconds since 1970."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, NotRequired, TypedDict

from msgspec import Struct

from worldstate_providers.exact import Data

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta.resolution


class SessionRow(Struct, frozen=True):
    id: str
    uid: str
    """What the session's facts hang on. No later session with the same `id` shares it."""
    agent_id: str | None
    user: str | None
    seal: str | None
    expires: int


class CallBody(TypedDict):
    """What history shows of a call."""

    tool: str
    known_as: NotRequired[str | None]
    args: dict[str, Data]
    hidden: dict[str, list[str]]
    """Two digests for each redacted argument: of its value, and of its plain spelling."""
    hidden_parts: list[str]
    withheld: NotRequired[dict[str, Any]]
    agent: str
    user: str | None
    session: str | None
    time: str
    trusted: list[str]
    """The JSONPaths of the fields that its result vouches for."""
    approval: Mapping[str, Any] | None


class StoredCall(Struct, frozen=True):
    """A call that was allowed."""

    seq: int
    id: str
    tool: str
    """As the policy spells it."""
    session: str | None
    """The session's `uid`."""
    status: str
    """started, succeeded, failed, unknown, or released by a revalidation."""
    body: CallBody


class StoredRequest(TypedDict):
    """What a revalidation needs besides the call."""

    conditions: dict[str, Any]
    claims: list[dict[str, Any]]
    rules: list[dict[str, Any]]
    is_masked: NotRequired[bool]
    """Whether a secret was taken out of the conditions or rules."""
    is_whole: bool
    """Whether every claim was kept."""
    read: dict[str, list[str]]
    """The state of each claim that the decision read."""


class Receipt(TypedDict):
    decision_id: str
    status: str
    external_execution_id: str | None
    recorded_at: str
    result_digest: str


class CallId(NamedTuple):
    """An id that a host has used."""

    binding: str
    """The digest of the call that it was used for."""
    decision_id: str | None
    expires: int | None


class HistoryIndex(NamedTuple):
    """One way in which a tool's calls are looked up."""

    by_session: bool
    names: tuple[str, ...]
    """Those of the arguments, sorted."""


class Pot(NamedTuple):
    """`total` is the sum of the pot's spends from `since` on."""

    since: int
    total: Decimal


class Spend(Struct, frozen=True):
    seq: int
    """The call's."""
    pot: str
    moment: int
    amount: Decimal


class Origin(TypedDict):
    """The trusted field that first gave a value. The last two are added when it is first asked."""

    call: str
    tool: str
    path: str
    passed_first: NotRequired[bool]
    searched: NotRequired[int]


class Returned(NamedTuple):
    last_call: int
    """The `seq` of the latest call when the value was returned."""
    origin: Origin


class Passed(NamedTuple):
    """What a call handed to its tool."""

    searchable: str
    arguments: dict[str, Data]


class ApprovalRow(NamedTuple):
    id: str
    binding: str
    """The digest of the call."""
    queue: str
    """The session's `uid`, or else a digest of the agent and user."""
    status: str
    expires: int | None
    body: str
    """JSON."""


class SignIn(NamedTuple):
    binding: str
    expires: int
