"""Keeps a wildcard that was written for tools from granting the protocol's other methods.

What a tool is denied may also be served as a resource or a prompt, where no tool's rule applies.
"""

from collections.abc import Sequence
from contextlib import suppress

from guard.common.errors import PolicyError
from guard.engine.case import Fault
from guard.globs.syntax import alternatives
from guard.policy.entry import Entry
from guard.policy.lint import matches
from guard.policy.plan import Plan


def unnamed(method: str, plan: Plan) -> Fault | None:
    """The fault of calling a method that no entry names, if some tool is restricted."""
    policy, message = plan.policy, "tools are restricted, so it takes an entry with its own name"
    if plan.tool != method:
        return None  # The policy has made it another name for a tool.
    for seal in plan.seals:
        with suppress(PolicyError):  # The rules refuse every call under such a seal.
            scope = None if seal.get("flaw") else policy.seal_scope(seal)
            if scope and not _naming(plan, scope.entries) and _restricts(plan, scope.entries):
                return Fault("outside_seal", f"the seal's {message}")
    if not (plan.is_observed or any(each.can_grant for each in plan.entries)):
        return None  # The rules refuse it anyway.
    agents = (
        e for e in policy.agents if e.matches(plan.agent_id) or e.matches_plainly(plan.agent_id)
    )
    entries = [*plan.entries, *(entry for agent in agents for entry in agent.entries)]
    naming = _naming(plan, [each for each in plan.entries if each.grants])
    is_granted = any(each.can_grant or not plan.observes(each) for each in naming)
    if not (plan.is_observed or is_granted) and _restricts(plan, entries):
        return Fault("unknown_tool", message)
    if not naming and _restricts(plan, entries, or_observes=True):
        return Fault("unknown_tool", message, is_observed=True)
    return None


def is_named(method: str, plan: Plan) -> bool:
    return plan.tool != method or bool(_naming(plan, plan.scope.entries))


def _naming(plan: Plan, entries: Sequence[Entry]) -> list[Entry]:
    """`resources/read` and `resources/*` name the method, and `*` doesn't."""
    return [
        entry
        for entry in entries
        if any("/" in each and matches(each, plan.tool) for each in alternatives(entry.name or "*"))
    ]


def _restricts(plan: Plan, entries: Sequence[Entry], *, or_observes: bool = False) -> bool:
    """Whether they have a rule that the method would get around."""
    for entry in entries:
        holds_back = entry not in plan.scope.entries and (
            entry.action in ("ask", "deny") or entry.confirm
        )
        has_rule = holds_back or entry.globs or entry.constraints or entry.labels or entry.secret
        if has_rule and (or_observes or not plan.observes(entry)):
            return True
        if any(or_observes or not plan.observes(entry, each) for each in entry.conditions):
            return True
    return False
