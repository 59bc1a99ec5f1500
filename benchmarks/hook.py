"""One `guard hook` run under the shipped policy, beside a bare import of its libraries."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, Times, expect

RUNS = 21
IMPORTS = "import clingo, yaml; from pydantic import BaseModel"
# A command for each verdict. An allow prints nothing.
COMMANDS = {"": "cat notes-{}.md", "ask": "rm notes-{}.md", "deny": "cat {}/.env"}


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        project = Path(name).resolve()
        store = f"--store=sqlite:///{project}/.sealguard/guard.db"
        hook = ("-m", "guard", "hook", "claude", "--policy=.sealguard/policy.yaml", store)

        def python(*words: str, event: object = None) -> str:
            # With the flags of the installed hook. Both sides run from cached bytecode.
            return subprocess.check_output(
                [sys.executable, "-E", "-P", *words],
                input=json.dumps(event),
                cwd=project,
                env={"HOME": name, "PATH": os.defpath},
                text=True,
            )

        python("-m", "guard", "hook", "install", "claude", store)
        before, after, peer = Times(), Times(), Times()
        for serial, verdict in enumerate(list(COMMANDS) * (RUNS // len(COMMANDS))):
            command = COMMANDS[verdict].format(serial)
            event = {
                "hook_event_name": "PreToolUse",
                "session_id": "conversation",
                "cwd": str(project),
                "tool_use_id": f"call-{serial}",
                "tool_name": "Bash",
                "tool_input": {"command": command},
            }
            output = before.of(python, *hook, event=event)
            given = output and json.loads(output)["hookSpecificOutput"]["permissionDecision"]
            expect(given == verdict, f"the hook's for {command}")
            peer.of(python, "-c", IMPORTS)
            if not verdict:
                event |= {"hook_event_name": "PostToolUse", "tool_response": f"Note {serial}"}
                expect(not after.of(python, *hook, event=event), f"the result of {command}")
    for work, times, target in [
        ("One `guard hook` run that decides a call", before, 2),
        ("· one that records its result", after, 2),
    ]:
        against = f"importing clingo, yaml and pydantic {peer}"
        yield Row(work, str(times), against, times.median / peer.median, target)
