"""The installed hook's events under the shipped policy, beside the start of a bare Python."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, Times, expect

RUNS = 60
# A command for each verdict. An allow prints nothing.
COMMANDS = {"": "cat notes-{}.md", "ask": "git push origin topic-{}", "deny": "cat {}/.env"}


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        (project := Path(name).resolve() / "shop").mkdir()
        # The resident gate exits when its socket goes, with this folder.
        environment = {"HOME": name, "PATH": os.defpath}

        def output(*words: str, event: object = None, **variables: str) -> str:
            given = {"input": json.dumps(event), "cwd": project, "env": environment | variables}
            return subprocess.check_output(words, text=True, **given)

        root = str(Path(__file__).parents[1])
        output(sys.executable, "-m", "guard", "hook", "install", "claude", PYTHONPATH=root)
        settings = json.loads((project / ".claude/settings.json").read_text())
        hook = shlex.split(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"])
        before = {verdict: Times() for verdict in COMMANDS}
        after, alone, peer = Times(), Times(), Times()
        for serial, verdict in enumerate(list(COMMANDS) * (RUNS // len(COMMANDS))):
            command = COMMANDS[verdict].format(serial)
            event = {
                "hook_event_name": "PreToolUse",
                "session_id": "conversation",
                "permission_mode": "default",
                "cwd": str(project),
                "tool_use_id": f"call-{serial}",
                "tool_name": "Bash",
                "tool_input": {"command": command},
            }
            if serial < len(COMMANDS):
                alone.of(output, *hook, event=event, SEALGUARD_HOOK_IDLE_SECONDS="0")
            said = before[verdict].of(output, *hook, event=event)
            given = said and json.loads(said)["hookSpecificOutput"]["permissionDecision"]
            expect(given == verdict, f"the hook's for {command}")
            peer.of(output, sys.executable, "-c", "pass")
            if not verdict:
                event |= {"hook_event_name": "PostToolUse", "tool_response": f"Note {serial}"}
                expect(not after.of(output, *hook, event=event), f"the result of {command}")
    for work, times, target in [
        ("A warm hook event that allows a call", before[""], 2.5),
        ("· that asks", before["ask"], 2.5),
        ("· that denies", before["deny"], 2.5),
        ("· that records a result", after, 2.5),
        ("· without the resident gate", alone, None),
    ]:
        yield Row.of(work, times, "`python -c pass`", peer, target)
