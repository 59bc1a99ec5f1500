"""Accounts for every key of a policy, so that `none` never rests on one that was overlooked.

A key that is not listed here is unmodelled. While a policy uses one, nothing is proved of it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from guard.policy.model import Policy
from guard.policy.spec.sources import SourceSpec

INERT = "inert"
"""It can't change a verdict, of this call or of a later one."""
COMPARED = "compared"
"""The search, the drift or `eased_settings` takes in all that stands under it."""


def _compared(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), COMPARED)


_CONDITION = {"id": INERT, "message": INERT, **_compared("when approvers mode")}
_ENTRY = {
    **_compared("name action allow ask deny argument constraints spend redact reveal"),
    **_compared("approvers approval_may_vary confirm mode"),
    **dict.fromkeys(("preconditions", "forbid_if", "ask_if"), _CONDITION),
    "returns": _compared("labels trusted secret"),
}
_RULE = {"rule_id": INERT, **_compared("premises conclusion")}

KEYS: Mapping[str, Any] = {
    "version": INERT,
    "waivers": INERT,
    "guidance": {"amounts": INERT},
    "approvals": {"notify": INERT},
    **_compared("policy_provider aliases tool_aliases define audience seal_keys"),
    **_compared("evidence_routes mode programs"),
    "include": _compared("path grants"),
    "world_state": {"version": INERT, **_compared("claims signed_claims"), "rules": _RULE},
    "claims": _compared("max_age sources keys case_sensitive"),
    "rules": _RULE,
    "budgets": _compared("limit per window timezone over was was_per fresh distinct"),
    "sessions": _compared("idle_timeout approval_timeout max_pending_approvals"),
    "default": _ENTRY,
    "agents": {**_compared("id spiffe_id require_seal mode"), "tools": _ENTRY},
}


def unmodelled(policy: Policy) -> list[str]:
    """The keys that the policy uses and the analysis doesn't know."""
    return list(dict.fromkeys(f"the key `{key}`" for key in _unlisted(policy.spec, KEYS)))


def _unlisted(value: Any, listed: Mapping[str, Any]) -> Iterator[str]:
    if isinstance(value, (tuple, list, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _unlisted(each, listed)
    # A source is compared whole.
    elif isinstance(value, BaseModel) and not isinstance(value, SourceSpec):
        for key in sorted(value.model_fields_set):
            if key not in listed:
                yield key
            elif isinstance(listed[key], dict):
                yield from (f"{key}.{each}" for each in _unlisted(getattr(value, key), listed[key]))


def eased_settings(old: Policy, new: Policy) -> Iterator[str]:
    """Those that no search reads, such as who gets to ask, for how long, and from what store."""
    before, after = old.spec, new.spec
    bindings = [{(a.id, a.spiffe_id) for a in e.agents if a.spiffe_id} for e in (before, after)]
    eased = {
        "seal_keys": bool({*after.seal_keys} - {*before.seal_keys}),
        "spiffe_id": bindings[0] != bindings[1],
        "policy_provider": after.policy_provider != before.policy_provider,
        "programs": [*after.programs.items()] != [*before.programs.items()],
    }
    for key in ("idle_timeout", "approval_timeout", "max_pending_approvals"):
        eased[f"sessions.{key}"] = getattr(after.sessions, key) > getattr(before.sessions, key)
    for name, budget in new.budgets.items():
        if was := old.budgets.get(name) or old.budgets.get(budget.was or name):
            eased[f"budgets.{name}.fresh"] = budget.fresh not in (None, was.fresh)
            # A seal's ceiling on the earlier name binds only while `was` stands.
            is_dropped = was.was not in (None, name, budget.was)
            eased[f"budgets.{name}.was"] = is_dropped and bool(after.seal_keys)
            eased[f"budgets.{name}.was_per"] = budget.was_keys not in (None, was.was_keys, was.keys)
    return (key for key, is_eased in eased.items() if is_eased)
