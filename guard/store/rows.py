"""What the store holds: each kind of row, its table, and the indexes that it is found by.

A row is shared, and so never changed once made. Times are microseconds since 1970.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NotRequired, TypeAlias, TypedDict

from msgspec import Struct

from guard.store.table import Index, Table
from worldstate_providers.exact import Data

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta.resolution


class SessionBody(TypedDict):
    id: str
    uid: str
    agent_id: str | None
    user: str | None
    seal: str | None
    claims: NotRequired[str | None]
    """Those that the host has attached, as JSON."""


class Session(Struct, frozen=True):
    digest: str
    """Of its id."""
    uid: str
    """What the session's facts hang on. No later session with the same id shares it."""
    expires: int
    body: SessionBody
    goal: Sequence[str] = ()


class CallBody(TypedDict):
    """What history shows of a call."""

    tool: str
    known_as: NotRequired[str | None]
    args: dict[str, Data]
    hidden: dict[str, list[str]]
    """For each redacted argument, the digests of its value, its plain spelling and its items.

    Once the call is settled, only an argument that history is looked up by keeps them.
    """
    hidden_parts: list[str]
    key: NotRequired[str]
    """The fingerprint of the key that those digests are under."""
    withheld: NotRequired[dict[str, Any]]
    agent: str
    user: str | None
    session: str | None
    time: str
    seen: NotRequired[str]
    """When a gate first found `time` to be in its future."""
    repeated: NotRequired[bool]
    """Whether a retry under its `call_id` was given the same allow."""
    unlogged: NotRequired[bool]
    """Whether its record had left the log when the store was migrated."""
    erased: NotRequired[list[str]]
    """That its data is gone. A call that was open then has the history keys that it is under."""
    trusted: list[str]
    """The JSONPaths of the fields that its result vouches for."""
    approval: Mapping[str, Any] | None


class StoredRequest(TypedDict):
    """What a revalidation needs besides the call."""

    conditions: dict[str, Any]
    claims: list[dict[str, Any]]
    signed_claims: NotRequired[list[str]]
    rules: list[dict[str, Any]]
    is_masked: NotRequired[bool]
    """Whether a secret was taken out of the conditions or rules."""
    is_whole: bool
    """Whether every claim was kept."""
    cut: NotRequired[Mapping[str, Sequence[Sequence[str]]]]
    """By predicate, the paths of the only fields that were kept of its claims' values."""
    sealed_under: NotRequired[str]
    """The digest of the policy that said what the call's seals read of those."""
    read: dict[str, list[str]]
    """The state of each claim that the decision read."""


class Receipt(TypedDict):
    decision_id: str
    status: str
    external_execution_id: str | None
    recorded_at: str
    result_digest: str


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
    request: StoredRequest | None = None
    result: str | None = None
    """As JSON, which also takes a fraction of the room that its objects would."""
    receipt: Receipt | None = None
    finished: int | None = None
    """When it succeeded or failed, in the same numbers as `seq`."""


class CallId(Struct, frozen=True):
    """An id that a host has used, for the call whose digest is `binding`."""

    digest: str
    binding: str
    decision_id: str | None
    expires: int | None


class Tool(Struct, frozen=True):
    """What history knows of one name of a tool."""

    name: str
    links: Sequence[str]
    """The names that a policy has made its alias, or it an alias of."""
    indexes: Mapping[str, list[list[str]]]
    """Each way in which its calls are looked up, with each set of arguments that some calls lack a
    digest of. The empty set is added last, once all earlier calls have been filed.
    """
    spellings: Sequence[str]
    """The other names that calls are stored under, of which this is the plain spelling."""


class HistoryEntry(Struct, frozen=True):
    """A call under a history key."""

    digest: str
    seq: int
    id: str
    open: int
    """1 until the call has succeeded."""
    finished: int | None
    moment: int | None
    """The call's time. Only a timed index has this, and `finished`."""


Mark: TypeAlias = tuple[int, Sequence[int | None], int]
"""Of the entries with this `open`, and a seq, `finished` and moment above these, how many."""


class Tally(Struct, frozen=True):
    """How many calls stand under a history key. It is written whenever one of them changes."""

    digest: str
    calls: int
    open: int
    failed: int
    """In a timed index, when the latest call to fail did so. 0 if none has."""
    marks: list[Mark]


class Pot(Struct, frozen=True):
    """`total` is the sum of the pot's spends from `counted_from` on."""

    pot: str
    counted_from: int
    total: int | Decimal
    latest: int
    """No spend is dated later."""
    seen: int | None
    """When a gate first knew of all the spends that are dated far ahead."""


class Spend(Struct, frozen=True):
    seq: int
    pot: str
    moment: int
    amount: int | Decimal


class Label(Struct, frozen=True):
    """That a call has marked a session, whose uid or root seal's id is the `holder`."""

    holder: str
    label: str
    seq: int
    expires: int | None


class SecretsBody(TypedDict):
    call: str
    tool: str
    paths: list[str]
    known: NotRequired[list[Any]]
    """Once its result is in, a fingerprint of each secret that was new to the session."""
    key: NotRequired[str]
    unread: NotRequired[str | None]
    """Or why its result doesn't tell."""


class Secrets(Struct, frozen=True):
    """A call with `returns.secret`, and the `holder` of its session's labels."""

    seq: int
    holder: str
    expires: int | None
    body: SecretsBody


class Origin(TypedDict):
    """The trusted field that first gave a value. `passed_first` is added when first asked."""

    call: str
    tool: str
    path: str
    passed_first: NotRequired[bool]
    erased: NotRequired[bool]
    """Only in an answer: what was passed before it can no longer be searched."""


class Returned(Struct, frozen=True):
    """A value that a tool returned, when the latest call was `last_call`."""

    session: str
    digest: str
    last_call: int
    body: Origin


class Approval(Struct, frozen=True):
    id: str
    binding: str
    """The digest of the call."""
    queue: str
    """The session's `uid`, or else a digest of the agent and user."""
    status: str
    expires: int | None
    body: str


class Notification(Struct, frozen=True):
    """A webhook that has yet to arrive. Its times are by the system's clock."""

    id: str
    receiver: str
    """A digest of the URL."""
    created: int
    due: int
    """When it is next tried. A node that is sending it has put this off."""
    attempts: int
    body: str


class RevokedSeal(Struct, frozen=True):
    id: str


class BudgetUse(Struct, frozen=True):
    digest: str
    body: str


class PolicyEvent(Struct, frozen=True):
    seq: int
    policy: str
    body: str


class PolicyText(Struct, frozen=True):
    revision: str
    body: str


class SignIn(Struct, frozen=True):
    digest: str
    binding: str
    expires: int


class Setting(Struct, frozen=True):
    name: str
    value: str


SESSIONS = Table[str, Session](
    "sessions",
    Session,
    "digest",
    json="body goal",
    versioned="session:digest uid:uid",
    is_steady=True,
    grows="expires",
)
SESSIONS_BY_UID = Index[str, Session](SESSIONS, "uid")
SESSIONS_BY_EXPIRY = Index[None, Session](SESSIONS, rank="expires")
LABELS = Table[tuple[str, str, int], Label](
    "labels", Label, "holder label seq", json="label", versioned="labels:holder"
)
LABELS_BY_HOLDER = Index[str, Label](LABELS, "holder")
LABELS_BY_NAME = Index[tuple[str, str], Label](LABELS, "holder label", "seq")
LABELS_BY_EXPIRY = Index[None, Label](LABELS, rank="expires")
SECRETS = Table[int, Secrets]("secrets", Secrets, "seq", json="body", versioned="secrets:holder")
SECRETS_BY_HOLDER = Index[str, Secrets](SECRETS, "holder", "seq")
SECRETS_BY_EXPIRY = Index[None, Secrets](SECRETS, rank="expires")
RETURNED = Table[tuple[str, str], Returned](
    "returned", Returned, "session digest", json="body", versioned="returned:session"
)
RETURNED_BY_SESSION = Index[str, Returned](RETURNED, "session")
REVOKED_SEALS = Table[str, RevokedSeal](
    "revoked_seals", RevokedSeal, "id", versioned="seal:id", is_steady=True
)

CALLS = Table[int, StoredCall](
    "calls", StoredCall, "seq", json="tool body request receipt", versioned="call:id"
)
CALLS_BY_ID = Index[str, StoredCall](CALLS, "id")
CALLS_BY_TOOL = Index[str, StoredCall](CALLS, "tool", "seq")
CALLS_BY_SESSION = Index[str, StoredCall](CALLS, "session", "seq")
CALL_IDS = Table[str, CallId]("call_ids", CallId, "digest", versioned="call-id:digest")
CALL_IDS_BY_EXPIRY = Index[None, CallId](CALL_IDS, rank="expires")
TOOLS = Table[str, Tool](
    "tools",
    Tool,
    "name",
    json="name links indexes spellings",
    versioned="tool:name",
    is_steady=True,
)
TALLIES = Table[str, Tally]("tallies", Tally, "digest", json="marks", versioned="history:digest")
HISTORY = Table[tuple[str, int], HistoryEntry](
    "history", HistoryEntry, "digest seq", versioned="history:digest"
)
HISTORY_BY_DIGEST = Index[str, HistoryEntry](HISTORY, "digest", "seq")
HISTORY_BY_STATE = Index[tuple[str, int], HistoryEntry](HISTORY, "digest open", "seq")
HISTORY_BY_FINISH = Index[tuple[str, int], HistoryEntry](
    HISTORY, "digest open", "finished", is_sparse=True
)
HISTORY_BY_MOMENT = Index[tuple[str, int], HistoryEntry](
    HISTORY, "digest open", "moment", is_sparse=True
)

POTS = Table[str, Pot]("pots", Pot, "pot", json="total", versioned="pot:pot")
SPENDS = Table[tuple[int, str], Spend](
    "spends", Spend, "seq pot", json="amount", versioned="pot:pot"
)
SPENDS_BY_CALL = Index[int, Spend](SPENDS, "seq")
SPENDS_BY_POT = Index[str, Spend](SPENDS, "pot", "moment")
BUDGET_USES = Table[str, BudgetUse]("budget_uses", BudgetUse, "digest", is_steady=True)

APPROVALS = Table[str, Approval](
    "approvals", Approval, "id", versioned="approval:id queue:queue binding:binding"
)
APPROVALS_BY_QUEUE = Index[str, Approval](APPROVALS, "queue")
APPROVALS_BY_STATUS = Index[tuple[str, str], Approval](APPROVALS, "queue status", "expires")
APPROVALS_BY_BINDING = Index[tuple[str, str], Approval](APPROVALS, "binding status", "expires")
APPROVALS_BY_EXPIRY = Index[None, Approval](APPROVALS, rank="expires")
NOTIFICATIONS = Table[str, Notification](
    "notifications", Notification, "id", versioned="notification:id"
)
NOTIFICATIONS_BY_RECEIVER = Index[str, Notification](NOTIFICATIONS, "receiver", "due")
NOTIFICATIONS_BY_AGE = Index[None, Notification](NOTIFICATIONS, rank="created")
NOTIFICATION_LIFETIME = timedelta(days=1)

POLICY_EVENTS = Table[int, PolicyEvent](
    "policy_events", PolicyEvent, "seq", versioned="policy-events:"
)
POLICY_EVENTS_BY_POLICY = Index[str, PolicyEvent](POLICY_EVENTS, "policy", "seq")
POLICY_TEXTS = Table[str, PolicyText]("policy_texts", PolicyText, "revision", json="body")
SIGN_INS = Table[str, SignIn]("sign_ins", SignIn, "digest")
SIGN_INS_BY_EXPIRY = Index[None, SignIn](SIGN_INS, rank="expires")
SECRECY = Table[str, Setting]("secrecy", Setting, "name", versioned="secrecy:name", is_steady=True)
"""The fingerprint under `STORE_KEY`, each key that was lost, and each pool that needs the key."""
STORE_KEY = "key"
KEY_LINE = "key:#"
"""With a fingerprint, the line of a passed text that says which key its digests are under."""
ERASED_LINE = "#erased"
"""In place of the text that an erased call passed to its tool, which could have been any."""
SETTINGS = Table[str, Setting]("sealguard", Setting, "name")

LEDGER_KEYS = "pot:", "history:", "session:", "labels:", "approval:", "seal:"
"""How the keys begin that a record's ledger lists."""
