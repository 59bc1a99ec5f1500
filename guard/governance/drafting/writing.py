"""Writes a draft as YAML. What a server or an agent wrote goes in only as a string or a comment."""

import json
import keyword
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from guard.common.errors import GuardError
from guard.common.limits import Limits
from guard.common.render import safe
from guard.globs import is_glob

MOST_ENTRIES = 2000
MOST_ARGUMENTS = 30
AMOUNT_NOTE = "A bound holds for one call. Before you allow it, `spend` the amount from a budget."

_LONGEST_NAME = 128
_LONGEST_NOTE = 400
_WIDTH = 100
_ADVICE = (
    "Nothing runs unasked yet. Review each entry, narrow it, and change `ask` to `allow` where no"
    " person is needed. A commented-out key is a suggestion. Then run `guard validate`."
)


@dataclass
class Proposal:
    """One tool's entry."""

    tool: str
    action: Literal["ask", "deny"]
    why: str
    description: str = ""
    notes: list[str] = field(default_factory=list)
    redact: list[str] = field(default_factory=list)
    suggested: dict[str, Any] = field(default_factory=dict)


def written(origin: str, agents: Mapping[str | None, Sequence[Proposal]]) -> str:
    """The agent None is any agent."""
    lines = [*_comment(origin), "#", *_comment(_ADVICE), ""]
    lines += ["version: first-draft", "", "default: deny  # For a tool with no entry below.", ""]
    named = {id: tools for id, tools in agents.items() if id is None or is_plain(id)}
    if not any(is_plain(each.tool) for tools in named.values() for each in tools):
        raise GuardError("no agent and tool has a plain name, so there is nothing to draft")
    lines.append("agents:")
    for id, tools in agents.items():
        if id is None or (id in named and any(is_plain(each.tool) for each in tools)):
            lines += [f"  - id: {quoted(id or '*')}", "    tools:"]
            lines += [line for each in tools for line in (*_entry(each), "")]
        else:
            why = "has no entry, because it or its tools have no plain name"
            lines += [*_comment(f"The agent {brief(id)} {why}.", "  # "), ""]
    text = "\n".join(lines)
    if len(text.encode()) > Limits().policy_bytes:
        raise GuardError(f"the draft would be larger than {Limits().policy_bytes} bytes")
    return text


def is_plain(name: str) -> bool:
    """Whether a reader and the gate would both take it for one name, and the same one."""
    is_visible = name == _visible(name).strip()
    return is_visible and 0 < len(name) <= _LONGEST_NAME and not is_glob(name)


def quoted(value: Any) -> str:
    return _visible(json.dumps(value, ensure_ascii=False))


def expression_for(name: str) -> str:
    is_a_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"args.{name}" if is_a_word and name[0] != "_" else f"args[{quoted(name)}]"


def brief(name: str) -> str:
    return quoted(name[:_LONGEST_NAME]) + "..." * (len(name) > _LONGEST_NAME)


def _entry(proposal: Proposal) -> Iterator[str]:
    margin = "      # "
    if not is_plain(proposal.tool):
        yield from _comment(f"{brief(proposal.tool)} is no plain name, so it is denied.", margin)
        return
    # Each line is marked, so that none can pass for the draft's advice or an editor's directive.
    yield from _comment(_cut(proposal.description), f"{margin}> ")
    for note in proposal.notes:
        yield margin + _visible(_cut(note))
    yield f"      - name: {quoted(proposal.tool)}"
    yield f"        action: {proposal.action}  # {proposal.why}"
    if proposal.redact:
        yield f"        redact: {quoted(proposal.redact)}"
    for key, value in proposal.suggested.items() if proposal.action == "ask" else ():
        yield f"        # {key}: {quoted(value)}"


def _comment(text: str, margin: str = "# ") -> Iterable[str]:
    words = _visible(" ".join(text.split()))
    return textwrap.wrap(words, _WIDTH, initial_indent=margin, subsequent_indent=margin)


def _cut(text: str) -> str:
    return text[:_LONGEST_NOTE] + "..." * (len(text) > _LONGEST_NOTE)


def _visible(text: str) -> str:
    """YAML refuses some characters that a terminal doesn't mind, even in a comment."""
    return "".join(each if each.isprintable() else _escaped(each) for each in safe(text))


def _escaped(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
