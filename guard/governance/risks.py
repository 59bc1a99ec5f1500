"""How closely a change needs reading, judged by its form alone.

high: it can let through a call that was stopped. medium: it can loosen something short of that.
low: it can only stop calls, or decides nothing.
"""

from typing import Any

from guard.conditions.values import number_in

RISKS = ("high", "medium", "low")

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_LIMITING = {
    "condition": "condition",
    "constraints": "constraint",
    "spend": "charge to a budget",
}
_EITHER_WAY = {
    "aliases": "claims under one name count, or stop counting, as another",
    "tool_aliases": "calls under one name are judged by another tool's entries",
    "evidence_routes": "it decides who is believed, and who is told of calls",
    "world_state": "standing claims are believed in every decision",
    "rules": "rules make claims hold that nobody sent",
    "define": "every condition that uses the name changes with it",
    "function": "a claim of this name stands in for the built-in function, in every condition",
    "include": "it decides which files make up the policy, and which of them may grant",
    "approvals": "it decides who is told of approvals",
    "starter": "every entry of the policy is exchanged",
    "audience": "it decides which signed claims count",
    "programs": "it says what commands are taken to do",
    "seal_keys": "it decides whose seals are trusted",
    "returns": "it decides which results are trusted, and which mark a session",
    "argument": "the globs look at other arguments",
    "approval_may_vary": "one approval covers other calls",
}
_NARROWING_KEYS = {"name", "deny", "preconditions", "forbid_if", "ask_if", "constraints", "spend"}
_HIDES = "medium", "approvers and auditors no longer see an argument"
_UNKNOWN = "high", "it may let more calls through"


def risk_of(topic: str, kind: str, before: Any, after: Any) -> tuple[str, str]:
    """The risk, and why."""
    if topic == "version":
        return "low", "a label decides nothing"
    if topic == "waivers":
        return "medium", "the analysis stops reporting a finding, or starts to again"
    if topic == "guidance":
        return "medium", "it decides whether refusals show the agent limits and balances"
    if topic == "mode":
        return _mode(before, after)
    if topic == "confirm" and kind == "added":
        return "low", "the call needs its user's confirmation"
    if topic in _EITHER_WAY:
        return "high", _EITHER_WAY[topic]
    if topic in _LIMITING:
        if kind == "added":
            return "low", f"one more {_LIMITING[topic]} can only stop calls"
        if topic == "condition" and kind == "changed":
            return _condition(_long_form(before), _long_form(after))
        return "high", f"a {_LIMITING[topic]} that stopped calls is {kind}"
    if topic in ("entry", "agent"):
        return _whole(topic, kind, after or before)
    if topic in ("allow", "ask") and kind == "removed":
        return "high", f"the `{topic}` globs no longer put other calls out of scope"
    if topic in ("allow", "ask", "deny", "redact", "approvers"):
        return _listed(topic, _as_set(before), _as_set(after))
    if topic in ("action", "default"):
        return _verdict(topic, before, after)
    if topic == "budgets":
        return _budget(before, after)
    if topic == "claims":
        if kind == "added" and not after:
            return "low", "it only declares a name"
        return "high", "it decides which claims count, those that forbid a call among them"
    if topic == "require_seal" and after is True:
        return "low", "the agent needs a seal"
    if topic == "sessions":
        return "medium", "sessions or approvals may last longer"
    return _UNKNOWN


def _long_form(condition: Any) -> dict[str, Any]:
    return condition if isinstance(condition, dict) and "when" in condition else {"when": condition}


def _condition(before: dict[str, Any], after: dict[str, Any]) -> tuple[str, str]:
    if before["when"] != after["when"]:
        return "high", "a condition that stopped calls is changed"
    keys = (key for key in before | after if before.get(key) != after.get(key))
    risks = [
        risk_of(key, "changed", before.get(key), after.get(key))
        for key in keys
        if key not in ("id", "message")
    ]
    return min(
        risks, key=lambda it: RISKS.index(it[0]), default=("low", "only the wording changes")
    )


def _mode(before: Any, after: Any) -> tuple[str, str]:
    """With none, the mode comes from above, where it may be `observe`."""
    old, new = (str(each).lower() for each in (before, after))
    if new == "enforce" or old == "observe":
        return "low", "no less is enforced"
    return "high", "what was enforced may now only be observed"


def _as_set(texts: Any) -> set[str]:
    return {texts} if isinstance(texts, str) else set(texts or ())


def _whole(topic: str, kind: str, value: dict[str, Any]) -> tuple[str, str]:
    if topic == "agent":
        if kind == "added":
            return "high", "a new agent gets its entries, and the default"
        return "high", "its limits go with it, though another `id` may still match the agent"
    action, keys = str(value.get("action")).lower(), value.keys() - {"action", "mode"}
    if kind == "removed":
        if action == "allow" and keys == {"name"}:
            return "low", "a grant is taken away"
        return "high", "its limits go with it, though another entry or the default may grant"
    if action == "allow" or "allow" in keys:
        return "high", "it grants calls"
    if "returns" in keys:
        return "high", _EITHER_WAY["returns"]
    if action == "ask" or "ask" in keys:
        if str(value.get("mode")).lower() == "observe":
            return "high", "it grants calls, and only observes that they need approval"
        return "medium", "it grants calls that are approved"
    if not keys <= {*_NARROWING_KEYS, "redact"}:
        return _UNKNOWN
    return _HIDES if "redact" in keys else ("low", "it grants nothing")


def _listed(topic: str, before: set[str], after: set[str]) -> tuple[str, str]:
    if before == after:
        return "low", "only the spelling changes"
    if topic == "redact":
        return ("high", "a secret is no longer hidden") if before - after else _HIDES
    if topic == "approvers":
        is_narrower = after and (not before or after <= before)
        return ("low", "fewer may approve") if is_narrower else ("medium", "others may approve")
    if topic == "deny" and before <= after:
        return "low", "more is denied"
    if topic == "allow" and after <= before:
        return "low", "less is allowed"
    if topic == "ask" and before and before <= after:
        return "medium", "more calls can be approved"
    return "high", f"the `{topic}` globs may let more calls through"


def _verdict(topic: str, before: Any, after: Any) -> tuple[str, str]:
    old, new = (_STRICTNESS.get(str(each).lower()) for each in (before, after))
    if new == 2 or (old is not None and new is not None and new >= old):
        return "low", f"the {topic} is no looser"
    if new == 1 and not isinstance(before, dict):
        return "medium", "calls that were denied can be approved"
    return "high", f"the {topic} may let more calls through"


def _budget(before: Any, after: Any) -> tuple[str, str]:
    if before is None:
        return "low", "a new budget can only stop calls"
    if after and {**before, "limit": 0} == {**after, "limit": 0}:
        old, new = (number_in(str(each["limit"])) for each in (before, after))
        if old is None or new is None:
            return "high", "the limit is an expression, and may be higher"
        if new <= old:
            return "low", "the limit is no higher"
        return "high", "the limit is raised"
    return "high", "what was spent may no longer count"
