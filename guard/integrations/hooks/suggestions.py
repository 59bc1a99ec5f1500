"""`guard hook suggest`: commands that the user has said yes to, as lines for their policy."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from guard import Guard, GuardError, Limits
from guard.api.core import core_of
from guard.api.gate import QuietGuard
from guard.constraints.shell.commands import Command, read_commands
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

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_@%+=:,./-]{1,100}")
"""Nothing for the shell or a glob to expand, and nothing that looks like something else."""
_CAUTIONS = {"script": "runs whatever that script holds", "unknown": "what it does is not known"}
_HARMLESS = {"read", "edit", "check", "record", "fetch", "set"}
# Of a program that isn't known, only its words can tell.
_GRAVE = re.compile(
    r"deploy|publish|release|push|upload|install|destroy|delete|remove|drop|purge|prune|wipe|reset"
    r"|force|migrat|apply|merge|kill|exec|eval|prod|(?<![a-z])(rm|send|shell|ssh)(?![a-z])",
    re.I,
)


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
    for (line, caution), times in found.most_common():
        yield f"- {json.dumps(line)}  # {times} time{'s' * (times > 1)}; {caution}"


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


def additions(setup: Setup, approved: Counter[Approved]) -> Counter[tuple[str, str]]:
    """Exact commands, with a caution, that the policy asks about and would allow once listed."""
    files, asked = read_files(setup.policy, Limits()), Counter[tuple[Approved, str]]()
    with _gate(setup, files) as gate:
        table = core_of(gate).policy.programs.table
        for line, times in approved.items():
            for each in read_commands(line.command, line.folder, str(Path.home()), table):
                if caution := _caution(each):
                    alone = Approved(line.tool, " ".join(each.words), each.folders[0])
                    asked[alone, caution] += times
        wanted = [each for each in asked if _reason(gate, setup, each[0]) == "approval_required"]
    found = Counter[tuple[str, str]]()
    with _gate(setup, _with_lines(files, [each.command for each, _ in wanted])) as gate:
        for alone, caution in wanted:
            if _reason(gate, setup, alone) == "allowed":
                found[alone.command, caution] += asked[alone, caution]
    return found


def _caution(command: Command) -> str | None:
    """None unless it may be proposed. A program with no arguments may run what it is fed."""
    effects, words = command.effects - _HARMLESS, command.words
    if not (effects and effects <= _CAUTIONS.keys() and all(map(_PLAIN_WORD.fullmatch, words))):
        return None
    if "-" in words or _GRAVE.search(" ".join(words)) or not (words[1:] or command.runs):
        return None
    return _CAUTIONS[max(effects)]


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


def _reason(gate: Guard, setup: Setup, approved: Approved) -> str:
    """In a new conversation, were every rule enforced."""
    call = {"tool_name": approved.tool, "tool_input": {"command": approved.command}}
    where = {"session_id": "suggest", "tool_use_id": "suggest", "cwd": approved.folder}
    decision = Hook(gate, setup).try_out(Event(call | where))
    return (decision.observed or decision).reason
