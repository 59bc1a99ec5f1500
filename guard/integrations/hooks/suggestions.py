"""`guard hook suggest`: commands that the user has said yes to, as lines for their policy."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from guard import Guard, GuardError, Limits
from guard.api.gate import QuietGuard
from guard.evidence.importing import import_providers
from guard.integrations.hooks.answering import Setup
from guard.integrations.hooks.answers import SHELL_TOOLS, is_users_own
from guard.integrations.hooks.events import Event
from guard.integrations.hooks.handler import Hook
from guard.policy.files import Files, read_files
from guard.policy.source import Source, text_of
from guard.session.results import stored_request
from guard.store import SqlStore, rows

LIST = "also_allowed"
"""The name, under the shipped policy's `define`, of the commands that the user has added."""

_MOST_TRIED = 100
_LONGEST = 200


class Approved(NamedTuple):
    tool: str
    command: str
    folder: str


def report(setup: Setup) -> Iterator[str]:
    """YAML to paste, in which a command is a quoted string and all else a comment."""
    if not (found := additions(setup, approved_commands(setup))):
        yield "# Nothing to suggest: no command that you approved can safely be added."
        return
    yield f"# Read each line. Add those that you want to `{LIST}`, under `define` in"
    yield f"# {setup.policy[0]}"
    for line, times in found.most_common():
        yield f"- {json.dumps(line, ensure_ascii=False)}  # ran on your yes: {times}"


def approved_commands(setup: Setup) -> Counter[Approved]:
    """How often each ran on the user's own yes, unless they have ever rejected it."""
    counts = Counter[Approved]()
    with closing(SqlStore(setup.store, create=False)) as store, store.reading() as reader:
        answered = (
            json.loads(e.body) for e in reader.scan(rows.APPROVALS) if e.status == "rejected"
        )
        rejected = [each["arguments"].get("command") for each in answered]
        for call in reader.scan(rows.CALLS):
            body = call.body
            if call.tool not in SHELL_TOOLS or body.get("withheld") or not body.get("approval"):
                continue
            command, approval = body["args"].get("command"), body["approval"]
            if not (isinstance(command, str) and approval and is_users_own(approval, body["user"])):
                continue
            claims = stored_request(reader, call)["claims"]
            for folder in (e.get("value") for e in claims if e["predicate"] == "working_folder"):
                if body["agent"] == (setup.agent or "default") and command not in rejected:
                    counts[Approved(call.tool, command, str(folder))] += 1
    return counts


def additions(setup: Setup, approved: Counter[Approved]) -> Counter[str]:
    """Each is one exact command, which the policy asks about today and would allow with it.

    So the policy's own rules say what is safe to add: the list lifts only one of its questions.
    """
    files, found = read_files(setup.policy, Limits()), Counter[str]()
    with _gate(setup, files) as today:
        asked = [
            each for each, _ in approved.most_common() if _verdict(today, setup, each) == "ask"
        ]
    for each in asked[:_MOST_TRIED]:
        if lines := _lines(each):
            with _gate(setup, _with_lines(files, lines)) as gate:
                if _verdict(gate, setup, each) is None:
                    found.update(dict.fromkeys(lines, approved[each]))
    return found


def _lines(approved: Approved) -> list[str]:
    command = approved.command
    if len(command) > _LONGEST or not command.isprintable():
        return []
    return [re.sub(r"[*?\[{]", r"[\g<0>]", command)]


def _with_lines(files: Files, lines: list[str]) -> Files:
    for name, text in files.texts.items():
        data = Source(text, name, Limits().policy_bytes).data
        if isinstance(listed := (data.get("define") or {}).get(LIST), list):
            data = {**data, "define": {**data["define"], LIST: [*listed, *lines]}}
            return files.with_text(name, text_of(data, name, Limits().policy_bytes))
    raise GuardError(f"the policy has no list `{LIST}` under `define`, as the shipped one has")


def _gate(setup: Setup, files: Files) -> Guard:
    providers = import_providers(setup.providers, looks_here=False)
    return QuietGuard(files, name=files.path(files.root), store="memory", providers=providers)


def _verdict(gate: Guard, setup: Setup, approved: Approved) -> str | None:
    """As the hook would answer in a new conversation, were every rule enforced."""
    call = {"tool_name": approved.tool, "tool_input": {"command": approved.command}}
    where = {"session_id": "suggest", "tool_use_id": "suggest", "cwd": approved.folder}
    decision = Hook(gate, setup).try_out(Event(call | where))
    enforced = decision.observed or decision
    return {"allowed": None, "approval_required": "ask"}.get(enforced.reason, "deny")
