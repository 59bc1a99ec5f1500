"""What differs between the coding agents."""

from typing import NamedTuple


class Host(NamedTuple):
    name: str
    settings: str
    """The file that holds its hooks, from a project's folder."""
    events: tuple[str, ...]
    can_ask: bool = False
    """Whether it puts an "ask" to the user, and its later events show what they answered."""
    hides_failures_of: str = ""
    """A glob for the tools whose failures it reports just as it does their successes."""
    reports_refused_calls: bool = False
    """Whether PostToolUse also follows a call that never ran."""
    asks_hooks_to_permit: bool = False
    """Whether its prompts are answered in an event of their own, and not by PreToolUse."""
    fails_open_before: str = ""
    """Earlier versions run a call whose hook crashes or times out."""
    tested: str = ""
    next_step: str = ""


PERMISSION_REQUEST = "PermissionRequest"
_TOOL_EVENTS = ("PreToolUse", "PostToolUse")
_EVENTS = ("SessionStart", "UserPromptSubmit", *_TOOL_EVENTS)

_CLAUDE = Host(
    "claude",
    ".claude/settings.json",
    (*_EVENTS, "PostToolUseFailure"),
    can_ask=True,
    fails_open_before="2.1.295",
    tested="2.1.358",
)
_CODEX = Host(
    "codex",
    ".codex/hooks.json",
    _EVENTS,
    hides_failures_of="Bash",
    asks_hooks_to_permit=True,
    fails_open_before="0.153",
    tested="0.177.3",
    next_step="Codex skips them until you trust the project, and then the hooks in /hooks.",
)
# Its prompts mix the user's words with those of plugins and parent agents, so none makes a goal.
_DEEPSEEK = Host(
    "deepseek",
    ".sealguard/deepseek-hooks.json",
    _TOOL_EVENTS,
    hides_failures_of="*",
    reports_refused_calls=True,
    next_step="Give that file to the plugin dsh-hooks-claude-code, as its configPath.",
)
HOSTS = {host.name: host for host in (_CLAUDE, _CODEX, _DEEPSEEK)}
