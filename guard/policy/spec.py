"""The keys of a policy file. The docstrings become the published JSON Schema's descriptions."""

import re
import typing
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from worldstate_providers.claims import (
    Label,
    Literal,
    Name,
    Rule,
    Strict,
    TextOrLiteral,
    WorldState,
    lower_case,
)
from worldstate_providers.exact import dumps

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _duration(value: object) -> timedelta:
    spelling = value.lower().replace(" ", "") if isinstance(value, str) else ""
    if not re.fullmatch(r"(?:[0-9]{1,6}(?:\.[0-9]{1,6})?[smhdw]){1,5}", spelling):
        raise ValueError("expected a duration with its unit, such as 90s, 15m, 24h or 7d")
    parts = re.findall(r"([0-9.]+)(.)", spelling)
    return sum((timedelta(**{_UNITS[unit]: float(size)}) for size, unit in parts), timedelta())


def _as_text(value: object) -> object:
    """YAML reads `true`, `500` or `["a", "b"]` before the condition language can."""
    return value if isinstance(value, (str, Mapping)) or value is None else dumps(value)


def _long_form(value: object) -> object:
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
    tuple[Name, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])
]
Duration = Annotated[timedelta, BeforeValidator(_duration, json_schema_input_type=str)]
Verdict = Annotated[typing.Literal["allow", "ask", "deny"], BeforeValidator(lower_case)]
Expression = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=Any)]


class ConditionSpec(Strict):
    when: Annotated[TextOrLiteral, BeforeValidator(_as_text)]
    """The condition."""
    id: Label | None = None
    """Names the condition in findings and hashes, so that its wording may change."""
    message: Annotated[str, Field(strict=True)] | None = None
    """Said when the condition stops a call. The agent's model may see it."""


_AnyForm = BeforeValidator(_long_form, json_schema_input_type=str | bool | Literal | ConditionSpec)
Conditions = tuple[Annotated[ConditionSpec, _AnyForm], ...]


class DefaultSpec(Strict):
    action: Verdict | None = None
    """The verdict when no glob matches."""
    allow: Texts | None = None
    """Globs that every string in the arguments must match."""
    ask: Texts | None = None
    """Globs for calls that need approval."""
    deny: Texts | None = None
    """Globs that no string in the arguments may match, in any spelling."""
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
    redact: Texts = ()
    """Arguments to keep out of hashes, proofs, messages and records."""


class ToolSpec(DefaultSpec):
    name: Name
    """A glob for the tool's name."""


class AgentSpec(Strict):
    id: Label
    """A glob for the agent's id."""
    tools: tuple[ToolSpec, ...] = ()


class ClaimSpec(Strict):
    max_age: Duration | None = None
    """How long after its `observed_at` a claim counts, such as 15m."""
    sources: Texts | None = None
    """The only sources whose claims count."""
    case_sensitive: StrictBool = False
    """Whether the case of the arguments matters."""


class PolicySpec(Strict):
    """A Sealguard policy."""

    version: Label | None = None
    """Any label. Each decision reports it."""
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
    world_state: WorldState = Field(default_factory=WorldState)
    """Standing claims and rules."""
    rules: tuple[Rule, ...] = ()
    """Derive yes/no claims from yes/no claims."""
    define: dict[Name, Expression] = Field(default_factory=dict)
    """Names for conditions and values."""
    agents: tuple[AgentSpec, ...] = ()
    """Who may call what. Without this key, the starter's entries apply."""
