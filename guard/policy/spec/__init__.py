"""The keys of a policy file. The docstrings become the published JSON Schema's descriptions."""

import typing
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from guard.policy.spec.budgets import BudgetSpec
from guard.policy.spec.entries import AgentSpec, DefaultSpec, Mode
from guard.policy.spec.sessions import ApprovalsSpec, SessionsSpec
from guard.policy.spec.sources import ClaimSpec, RouteSpec, WorldSpec
from guard.policy.spec.values import Expression, Texts
from worldstate_providers.claims import Label, Name, Rule, Strict, lower_case
from worldstate_providers.state import WorldState


def _default_entry(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (word := lower_case(value)) not in ("deny", "ask"):
        raise ValueError("expected deny, ask or an entry; to allow, write {action: allow}")
    return {} if word == "deny" else {"action": word}


def _nothing_is_empty(value: object) -> object:
    return {} if value is None else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("expected some text")
    return text


_Words = Annotated[str, Field(strict=True, max_length=2000), AfterValidator(_not_blank)]


def _with_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, (str, dict)) else value


class IncludeSpec(Strict):
    path: _Words
    """A path or a glob, from this file's folder."""
    grants: StrictBool = True
    """With false, the file and all that it includes can only narrow the policy."""


_Include = Annotated[
    IncludeSpec, BeforeValidator(_with_path, json_schema_input_type=str | IncludeSpec)
]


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


class GuidanceSpec(Strict):
    amounts: StrictBool = False
    """Tell the model the largest amount that would pass. That shows it limits and balances."""


class PolicySpec(Strict):
    """A Sealguard policy."""

    version: Label | None = None
    """Any label. Each decision reports it."""
    include: Annotated[tuple[_Include, ...], BeforeValidator(_listed)] = ()
    """Further files of this policy."""
    mode: Mode | None = None
    """With `observe`, calls run whatever the verdict, and answers say what it would have been."""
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
    programs: dict[Name, dict[str, typing.Any]] = Field(default_factory=dict)
    """Rows that add to the table of programs, for `commands()` and the shell constraint."""
    budgets: dict[Name, BudgetSpec] = Field(default_factory=dict)
    """Limits on sums and counts, which entries `spend` from."""
    audience: Name | None = None
    """This gate's name. Claims that are signed with an `aud` count only if it lists this."""
    seal_keys: Texts = ()
    """The public keys whose seals are trusted, as `guard seal keygen` prints them."""
    sessions: SessionsSpec = Field(default_factory=SessionsSpec)
    approvals: ApprovalsSpec = Field(default_factory=ApprovalsSpec)
    guidance: GuidanceSpec = Field(default_factory=GuidanceSpec)
    """What a refusal tells the agent's model."""
    waivers: dict[_Words, _Words] = Field(default_factory=dict)
    """Findings of `guard analyze check` that are accepted: {finding's name: the reason}."""
    agents: tuple[AgentSpec, ...] = ()
    """Who may call what. Without this key, the starter's entries apply."""
