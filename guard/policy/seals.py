"""The scope of a goal seal: its keys, and how it is read in a policy's words."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from guard.policy.entries import EntryReader, allows_twice
from guard.policy.entry import Agent
from guard.policy.names import Namespace
from guard.policy.source import Source
from guard.policy.spec.entries import ScopeSpec
from guard.policy.spec.values import Amount
from worldstate_providers.claims import Name, Strict
from worldstate_providers.documents import MAX_DOCUMENT_BYTES


class SealToolSpec(ScopeSpec):
    name: Name


def _named(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


class SealScopeSpec(Strict):
    tools: (
        tuple[
            Annotated[
                SealToolSpec, BeforeValidator(_named, json_schema_input_type=str | SealToolSpec)
            ],
            ...,
        ]
        | None
    ) = None
    """The only tools that may be called. Left out, the seal narrows no tool."""
    budgets: dict[Name, Amount] = Field(default_factory=dict)
    """Ceilings on the policy's budgets, for the seal's whole life."""


def read_seal_scope(policy_names: Namespace, text: str) -> Agent | None:
    source = Source(text, "seal", MAX_DOCUMENT_BYTES)
    spec, names = source.salvage(SealScopeSpec), policy_names.for_seal(source)
    reader, entries = EntryReader(source, names), []
    for budget in spec.budgets.keys() - names.former_budgets:
        names.has_budget(budget, ("budgets", budget))
    for at, tool in enumerate(spec.tools or ()):
        if allows_twice(tool) and names.edition > 1:
            # No such seal is issued now, but one that was must still open.
            tool = tool.model_copy(update={"action": None})
        if reader.is_name(tool.name, ("tools", at)):
            entry = reader.scope(names.tool_aliases.get(tool.name, tool.name), tool, ("tools", at))
            entries.append(entry.as_sealed())
    source.finish()
    return None if spec.tools is None else Agent("*", entries)
