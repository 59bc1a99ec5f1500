"""What the hook notes between the events of one call, and what it recalls of the user's yes.

A yes to a shell command becomes an ordinary approval for the session, so it is listed, logged and
withdrawn like any other. The notes are digests, and stand among the hosts' call ids.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from guard import Decision, Guard
from guard.api.core import core_of
from guard.api.decision import outcome_of
from guard.engine.encode.approvals import is_user
from guard.session.approvals import Approvals
from guard.store import Transaction, microseconds, rows

SHELL_TOOLS = ("Bash", "bash", "PowerShell", "pwsh")
COMMENTS = ("description", "timeout")
"""Arguments that change nothing of what a command does."""

_KEPT = timedelta(days=1)


def note(gate: Guard, about: object, text: str) -> None:
    runtime = core_of(gate).runtime

    def write(transaction: Transaction) -> None:
        expires = microseconds(runtime.clock() + _KEPT)
        row = rows.CallId(transaction.digest("hook", about), text, None, expires)
        transaction.put(rows.CALL_IDS, row)

    runtime.store.run(write)


def noted(gate: Guard, about: object) -> str | None:
    with core_of(gate).runtime.store.reading() as reader:
        row = reader.get(rows.CALL_IDS, reader.digest("hook", about))
    return row.binding if row else None


def may_be_remembered(decision: Decision, needs: Mapping[str, Any]) -> bool:
    """Not `confirm: user`, which means each time, nor a role's yes, nor a budget's overrun."""
    refused = outcome_of(decision).redacted
    asking = (about for _, about in refused.model["finding"] if about[0] == "condition")
    kinds = {refused.table.conditions[about[1]].condition.kind for about in asking}
    is_command = refused.case.call is not None and refused.case.call.tool in SHELL_TOOLS
    return is_command and not (
        needs["confirm"] or needs["roles"] or "soft_budget" in kinds or refused.case.withheld
    )


def earlier_yes(gate: Guard, approval_id: str) -> str | None:
    """The id of the user's yes for the session to the same question, but for the `COMMENTS`.

    The gate finds it by itself if the policy lists those in `approval_may_vary`.
    """

    def gist(approval: Mapping[str, Any]) -> object:
        digests = {k: it for k, it in approval["digests"].items() if k not in COMMENTS}
        return digests, [approval[e] for e in ("agent_id", "user", "tool", "shown", "figures")]

    runtime = core_of(gate).runtime
    with runtime.store.reading() as reader:
        approvals = Approvals(reader, runtime.clock(), runtime.clock.doubts)
        asked = approvals.get(approval_id)
        for each in approvals.granted(asked["queue"]):
            if each["scope"] == "session" and gist(each) == gist(asked) and is_users_own(each):
                return str(each["id"])
    return None


def is_users_own(approval: Mapping[str, Any], user: str | None = None) -> bool:
    return any(is_user(e["name"], approval.get("user", user)) for e in approval["approvers"])
