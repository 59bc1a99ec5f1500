"""The keys of an agent, its entries and their conditions."""

import re
import typing
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    model_validator,
)

from guard.policy.spec.values import (
    Expression,
    Texts,
    as_text,
)
from worldstate_providers.claims import (
    Label,
    Literal,
    Name,
    Strict,
    TextOrLiteral,
    lower_case,
)

Verdict = Annotated[typing.Literal["allow", "ask", "deny"], BeforeValidator(lower_case)]
Mode = Annotated[typing.Literal["observe", "enforce"], BeforeValidator(lower_case)]


def _long_form(value: object) -> object:
    if isinstance(value, Mapping) and len(value) == 1 and re.search(r"[ (\[]", *value):
        raise ValueError("YAML splits text at ': ', so put the whole condition in quotes")
    return value if isinstance(value, Mapping) and "predicate" not in value else {"when": value}


class ConditionSpec(Strict):
    when: Annotated[TextOrLiteral, BeforeValidator(as_text)]
    """The condition."""
    id: Label | None = None
    """Names the condition in findings and hashes, so that its wording may change."""
    message: Annotated[str, Field(strict=True)] | None = None
    """Said when it stops a call, to the agent's model too. It may quote `{args.name}`."""
    mode: Mode | None = None
    """With `observe`, it only reports what it would have done. Left out, it is the entry's."""
    approvers: Texts = ()
    """In `ask_if`: when it fires, the approval needs one of these roles."""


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

    @model_validator(mode="after")
    def _is_enforced_in_a_seal(self) -> typing.Self:
        conditions = (*self.preconditions, *self.forbid_if, *self.ask_if)
        if not isinstance(self, DefaultSpec) and any(each.mode for each in conditions):
            raise ValueError("a seal is always enforced, so its conditions take no `mode`")
        return self


class ReturnsSpec(Strict):
    labels: Texts = ()
    """Mark the session from the moment the call is allowed."""
    trusted: Texts = ()
    """JSONPaths to the fields of the result that no outsider can write."""
    secret: Texts = ()
    """JSONPaths to the fields of the result that must not leave in a later call."""


class DefaultSpec(ScopeSpec):
    mode: Mode | None = None
    """With `observe`, it only reports what it would have stopped. Left out, it is the agent's."""
    confirm: Annotated[typing.Literal["user"], BeforeValidator(lower_case)] | None = None
    """The call needs the confirmation of its own user."""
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
    mode: Mode | None = None
    """With `observe`, its calls run whatever the verdict. Left out, it is the policy's."""
    tools: tuple[ToolSpec, ...] = ()
