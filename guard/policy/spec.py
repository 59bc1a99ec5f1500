"""The keys of a policy file. The docstrings become the published JSON Schema's descriptions."""

import re
import typing
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    model_validator,
)

from guard.conditions.values import Unusable, as_number
from worldstate_providers.claims import (
    Label,
    Literal,
    Name,
    Rule,
    Strict,
    TextOrLiteral,
    lower_case,
)
from worldstate_providers.exact import MAX_BYTES, Copier, dumps
from worldstate_providers.state import WorldState

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def read_duration(value: object) -> timedelta:
    spelling = value.lower().replace(" ", "") if isinstance(value, str) else ""
    if not re.fullmatch(r"(?:[0-9]{1,6}(?:\.[0-9]{1,6})?[smhdw]){1,5}", spelling):
        raise ValueError("expected a duration with its unit, such as 90s, 15m, 24h or 7d")
    parts = re.findall(r"([0-9.]+)(.)", spelling)
    return sum((timedelta(**{_UNITS[unit]: float(size)}) for size, unit in parts), timedelta())


def _window(value: object) -> timedelta | str:
    if (word := lower_case(value)) in ("day", "week", "month"):
        return str(word)
    try:
        if window := read_duration(value):
            return window
    except ValueError:
        pass
    raise ValueError("expected a duration such as 24h, or day, week or month")


def _amount(value: object) -> int | Decimal:
    try:
        amount = as_number(Copier().copy(value))
    except Unusable as error:
        raise ValueError(str(error)) from None
    if not isinstance(amount, (int, Decimal)) or amount < 0:
        raise ValueError("expected a number, zero or more")
    return amount


def _context_part(name: str) -> str:
    if name not in ("agent_id", "user", "tool", "arguments") and not name.startswith("arguments."):
        raise ValueError("expected agent_id, user, tool, arguments or arguments.NAME")
    return name


def _as_text(value: object) -> object:
    """YAML reads `true`, `500` or `["a", "b"]` before the condition language can."""
    return value if isinstance(value, (str, Mapping)) or value is None else dumps(value)


def _defined_text(value: object) -> object:
    """YAML reads a table such as `{gold: 500}` first, too."""
    is_table = isinstance(value, Mapping) and "predicate" not in value
    return dumps(value) if is_table else _as_text(value)


def _long_form(value: object) -> object:
    if isinstance(value, Mapping) and len(value) == 1 and re.search(r"[ (\[]", *value):
        raise ValueError("YAML splits text at ': ', so put the whole condition in quotes")
    return value if isinstance(value, Mapping) and "predicate" not in value else {"when": value}


def _default_entry(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (word := lower_case(value)) not in ("deny", "ask"):
        raise ValueError("expected deny, ask or an entry; to allow, write {action: allow}")
    return {} if word == "deny" else {"action": word}


def _nothing_is_empty(value: object) -> object:
    return {} if value is None else value


Texts = Annotated[
    tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
]
Duration = Annotated[timedelta, BeforeValidator(read_duration, json_schema_input_type=str)]
Verdict = Annotated[typing.Literal["allow", "ask", "deny"], BeforeValidator(lower_case)]
Expression = Annotated[str, BeforeValidator(_defined_text, json_schema_input_type=Any)]

Amount = Annotated[Any, BeforeValidator(_amount, json_schema_input_type=float | str)]
_OneOrMany = BeforeValidator(as_list, json_schema_input_type=str | list[str])


class SourceSpec(Strict):
    """A file or a service that supplies claims."""

    type: Annotated[typing.Literal["http", "file"], BeforeValidator(lower_case)]
    path: Annotated[str, Field(strict=True)] | None = None
    """For `file`: a YAML or JSON file, from the policy's folder."""
    endpoint: Annotated[str, Field(strict=True)] | None = None
    """For `http`: the URL to POST to."""
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 2
    """The deadline for the whole exchange."""
    max_reply_bytes: Annotated[int, Field(strict=True, gt=0)] = MAX_BYTES
    headers_from_env: dict[Name, Name] = Field(default_factory=dict)
    """Headers to send, each with the environment variable that holds its value."""
    ca_bundle: Name | None = None
    """A PEM file of the only authorities to trust."""
    client_certificate: Name | None = None
    client_key: Name | None = None
    max_age: Duration | None = None
    """How long an answer may be reused. For a route, by default the predicate's `max_age`."""

    @model_validator(mode="after")
    def _says_where(self) -> typing.Self:
        needed, other = ("path", "endpoint") if self.type == "file" else ("endpoint", "path")
        if not getattr(self, needed) or getattr(self, other):
            raise ValueError(f"`type: {self.type}` takes `{needed}`, and not `{other}`")
        return self


class RouteSpec(SourceSpec):
    context: (
        Annotated[tuple[Annotated[Name, AfterValidator(_context_part)], ...], _OneOrMany] | None
    ) = None
    """What the route is told: agent_id, user, tool, arguments, arguments.NAME.

    By default the first three, and the arguments only if the predicate has none of its own.
    """


WorldSpec = Annotated[
    Annotated[WorldState, Tag("<inline>")] | Annotated[SourceSpec, Tag("<source>")],
    Discriminator(
        lambda value: "<source>" if isinstance(value, Mapping) and "type" in value else "<inline>"
    ),
]


class ConditionSpec(Strict):
    when: Annotated[TextOrLiteral, BeforeValidator(_as_text)]
    """The condition."""
    id: Label | None = None
    """Names the condition in findings and hashes, so that its wording may change."""
    message: Annotated[str, Field(strict=True)] | None = None
    """Said when the condition stops a call. The agent's model may see it."""


_AnyForm = BeforeValidator(_long_form, json_schema_input_type=str | bool | Literal | ConditionSpec)
Conditions = tuple[Annotated[ConditionSpec, _AnyForm], ...]


class ScopeSpec(Strict):
    """What an entry of a policy and an entry of a seal have in common."""

    action: Verdict | None = None
    """The verdict when no glob matches. It can't be `allow` beside `allow` globs."""
    allow: Texts | None = None
    """Globs that every string in the arguments must match."""
    ask: Texts | None = None
    """Globs for calls that need approval."""
    deny: Texts | None = None
    """Globs that no string or number in the arguments may match, in any spelling."""
    argument: Name | None = None
    """Narrows the globs to this argument."""
    preconditions: Conditions = ()
    """All must be true."""
    forbid_if: Conditions = ()
    """The call is denied if one is true."""
    ask_if: Conditions = ()
    """The call needs approval if one is true."""
    constraints: dict[str, Any] = Field(default_factory=dict)
    """Checks on the arguments, by kind."""


class ReturnsSpec(Strict):
    labels: Texts = ()
    """Mark the session from the moment the call is allowed."""
    trusted: Texts = ()
    """JSONPaths to the fields of the result that no outsider can write."""


class DefaultSpec(ScopeSpec):
    approvers: Texts = ()
    """An approval needs one of these roles, held by someone other than the call's user."""
    approval_may_vary: Texts = ()
    """Arguments that may change under an approval for the whole session."""
    spend: dict[Name, Expression] = Field(default_factory=dict)
    """The amount that an allowed call takes from each budget."""
    returns: ReturnsSpec = Field(default_factory=ReturnsSpec)
    """What the tool's result means for the session."""
    redact: Texts = ()
    """Names, globs or paths of arguments to keep out of hashes, proofs, messages and records."""
    reveal: Texts = ()
    """Names, globs or paths to show, though they are on the default list of secrets."""


class ToolSpec(DefaultSpec):
    name: Name
    """A glob for the tool's name."""


class AgentSpec(Strict):
    id: Label
    """A glob for the agent's id."""
    spiffe_id: Annotated[str, Field(strict=True)] | None = None
    """The only SPIFFE ID whose SVID is accepted for this agent."""
    require_seal: StrictBool = False
    """Whether the agent may act only in a session that was opened with a seal."""
    tools: tuple[ToolSpec, ...] = ()


class ClaimSpec(Strict):
    max_age: Duration | None = None
    """How long after its `observed_at` a claim counts, such as 15m."""
    sources: Texts | None = None
    """The only sources whose claims count."""
    keys: Annotated[Texts, Field(min_length=1)] = ()
    """Public keys. A claim then counts only under a signature by one of them."""
    case_sensitive: StrictBool | None = None
    """Whether the case of the arguments matters. Left out, it does where the call's text grants."""


class BudgetSpec(Strict):
    limit: Amount
    per: Annotated[tuple[Expression, ...], _OneOrMany] = ()
    """Expressions that pick the pot. With none, there is one pot for everybody."""
    window: Annotated[Any, BeforeValidator(_window, json_schema_input_type=str)] = None
    """A rolling duration such as 24h, or the calendar's day, week or month. Default: for ever."""
    timezone: Name | None = None
    """The calendar's time zone, such as Europe/Berlin. By default, UTC."""
    over: Annotated[typing.Literal["deny", "ask"], BeforeValidator(lower_case)] = "deny"
    """Whether a call that doesn't fit is denied, or may be approved."""
    was: Name | None = None
    """The budget's earlier name, whose spends carry over."""
    was_per: Annotated[tuple[Expression, ...], _OneOrMany] = ()
    """The earlier `per`, in the order of today's, if it gave the same values. Spends carry over."""
    fresh: Name | None = None
    """Any label, such as v2, to say that the budget starts empty. Each new label empties it."""


class SessionsSpec(Strict):
    idle_timeout: Duration = timedelta(hours=24)
    """A session that goes unused for this long is closed."""
    approval_timeout: Duration = timedelta(hours=1)
    """How long an approval may wait to be answered, and then to be used."""
    max_pending_approvals: Annotated[int, Field(strict=True, ge=0)] = 20
    """In one session."""


class PolicyProviderSpec(Strict):
    type: Annotated[typing.Literal["http", "redis"], BeforeValidator(lower_case)]
    endpoint: Annotated[str, Field(strict=True, min_length=1)]
    """The URL to GET, or the Redis server as redis://HOST:PORT/DB or rediss://..."""
    key: Name = "sealguard:policy"
    """For `redis`: the key whose value is the policy's text."""
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 2
    poll_seconds: Annotated[float, Field(ge=0.05, le=86400)] = 1
    """The pause between one fetch and the next."""
    headers_from_env: dict[Name, Name] = Field(default_factory=dict)
    """For `http`: headers to send, each with the environment variable that holds its value."""
    password_from_env: Name | None = None
    """For `redis`: the environment variable that holds the password."""
    ca_bundle: Name | None = None
    """A PEM file of the only authorities to trust."""

    @model_validator(mode="after")
    def _fits_type(self) -> typing.Self:
        others = ("key", "password_from_env") if self.type == "http" else ("headers_from_env",)
        if wrong := self.model_fields_set.intersection(others):
            raise ValueError(f"`type: {self.type}` takes no `{min(wrong)}`")
        return self


class PolicySpec(Strict):
    """A Sealguard policy."""

    version: Label | None = None
    """Any label. Each decision reports it."""
    policy_provider: PolicyProviderSpec | None = None
    """A service that supplies the rest of the policy, and is polled for changes."""
    default: Annotated[
        DefaultSpec | None,
        BeforeValidator(
            _default_entry, json_schema_input_type=typing.Literal["deny", "ask"] | DefaultSpec
        ),
    ] = None
    """For a tool that no entry can grant: deny, ask, or an entry without a name."""
    aliases: dict[Name, Name] = Field(default_factory=dict)
    """Synonyms for predicates: {synonym: predicate}."""
    tool_aliases: dict[Name, Name] = Field(default_factory=dict)
    """Synonyms for tools: {synonym: tool}."""
    claims: dict[
        Name,
        Annotated[
            ClaimSpec, BeforeValidator(_nothing_is_empty, json_schema_input_type=ClaimSpec | None)
        ],
    ] = Field(default_factory=dict)
    """Declares predicates. With this key present, every predicate must be known."""
    world_state: WorldSpec = Field(default_factory=WorldState)
    """Standing claims and rules, or the file or service that supplies them."""
    evidence_routes: dict[Name, RouteSpec] = Field(default_factory=dict)
    """By predicate, where to ask for a claim that a decision lacks."""
    rules: tuple[Rule, ...] = ()
    """Derive yes/no claims from yes/no claims."""
    define: dict[Name, Expression] = Field(default_factory=dict)
    """Names for conditions and values."""
    budgets: dict[Name, BudgetSpec] = Field(default_factory=dict)
    """Limits on sums and counts, which entries `spend` from."""
    audience: Name | None = None
    """This gate's name. Claims that are signed with an `aud` count only if it lists this."""
    seal_keys: Texts = ()
    """The public keys whose seals are trusted, as `guard seal keygen` prints them."""
    sessions: SessionsSpec = Field(default_factory=SessionsSpec)
    agents: tuple[AgentSpec, ...] = ()
    """Who may call what. Without this key, the starter's entries apply."""
