"""The bodies of the governance operations."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictBool

from worldstate_providers.claims import Exact, Label, Name, Strict

_Text = Annotated[
    str, Field(strict=True), BeforeValidator(lambda text, info: info.context.copy(text))
]
_Note = Annotated[_Text, Field(max_length=2000)]
_File = Annotated[_Text, Field(max_length=4096)]
_Records = Annotated[int, Field(strict=True, ge=0, le=100_000)]


class Plain(Strict):
    case_id: Label | None = None
    """The host's own label, which changes nothing."""


class ConfigHistory(Plain):
    limit: Annotated[int, Field(strict=True, ge=1, le=1000)] = 50
    before: Annotated[int, Field(strict=True, ge=1, le=2**62)] | None = None
    """The `seq` that the previous page ended with."""


class ConfigText(Plain):
    version: Label | None = None
    """A version or a revision. By default, the policy in force."""
    file: _File | None = None
    """One of its `files`. By default, the first that the gate was given."""


class ConfigDiff(Plain):
    analyze: StrictBool = True
    """Whether to search for calls that the two decide differently."""
    old: Label | None = None
    """By default, the last policy before `new`."""
    new: Label | None = None
    """By default, the policy in force."""


class Changing(Plain):
    approver: Label | None = None
    """The person who answers for the change, as the host has authenticated them."""
    note: _Note | None = None
    base: Label | None = None
    """The revision that must still be in force."""


class ConfigRollback(Changing):
    version: Label | None = None
    """A version or a revision. By default, the last policy before this one."""


class AliasCandidates(Plain):
    limit: _Records = 1000
    """How many of the latest decisions to read."""


class ApproveAlias(Changing):
    aliases: Annotated[dict[Name, Name], Field(min_length=1, max_length=100)]
    """Each new name, with the predicate or tool that it is to mean."""
    new_version: Label
    kind: Literal["predicate", "tool"] | None = None


class Draft(Plain):
    draft: _Text
    """The whole new text of one file."""
    file: _File | None = None
    """Which of the policy's `files`. By default, the first that the gate was given."""


class Scenario(Strict):
    name: Name
    text: _Text


class ShadowDraft(Draft):
    limit: _Records = 1000
    """How many of the latest decisions to run it over."""
    scenarios: tuple[Scenario, ...] | None = None
    """Cases files. By default, those that lie beside the policy's file."""


class ApproveDraft(Changing, Draft):
    base: Label
    accepted: tuple[Label, ...] = ()
    """The ids of the changes that are taken as they are."""
    edited: Annotated[dict[Label, Exact], Field(max_length=100)] = Field(default_factory=dict)
    """By id, the value to put in place of a change's `after`."""
