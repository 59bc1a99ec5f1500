"""What differs between the coding agents."""

from typing import NamedTuple


class Host(NamedTuple):
    name: str
    settings: str
    """The file that holds its hooks, from a project's folder."""
    events: tuple[str, ...]
    can_ask: bool
    """Codex runs a call whose hook answers "ask"."""
    reports_exit_status: bool
    """Codex sends the same event for a shell command that failed as for one that succeeded."""


_EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse")

HOSTS = {
    "claude": Host(
        "claude",
        ".claude/settings.json",
        (*_EVENTS, "PostToolUseFailure"),
        can_ask=True,
        reports_exit_status=True,
    ),
    "codex": Host("codex", ".codex/hooks.json", _EVENTS, can_ask=False, reports_exit_status=False),
}
