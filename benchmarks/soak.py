"""A server's memory over a million decisions with fresh strings, sessions and seals, on Linux."""

import json
import os
import re
import secrets
import sys
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.opa import TOKEN, serving
from benchmarks.timing import Row, expect
from guard import SigningKey, issue_seal

DECISIONS = int(os.environ.get("SOAK_DECISIONS", 1_000_000))
PER_ROUND, IN_SESSION = 50, 10
KEY = SigningKey.generate()
SEND = {
    "name": "send",
    "allow": "drafts/**",
    "argument": "path",
    "preconditions": ["owns(user, args.path)", "from_goal(args.to)"],
    "spend": {"messages": "1"},
}
READ = {"name": "read", "action": "allow", "preconditions": ["owns(user, args.path)"]}
POLICY = {
    "seal_keys": [KEY.public_key],
    "budgets": {"messages": {"limit": IN_SESSION, "per": ["user"]}},
    "agents": [{"id": "agent", "tools": [SEND, READ]}],
}


def post(connection: HTTPConnection, path: str, **body: Any) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    return dict(json.load(connection.getresponse()))


def one_round(connection: HTTPConnection, *, is_sealed: bool) -> None:
    """A new session and its calls, and then calls outside any."""
    user, friend = secrets.token_hex(8), f"{secrets.token_hex(8)}@example.org"
    opening = {"agent_id": "agent", "user": user, "goal": f"Write to {friend}"}
    if is_sealed:
        tools = [{"name": "send", "forbid_if": [f'args.to == "{secrets.token_hex(8)}"']}]
        opening = {"seal": issue_seal(KEY, **opening, tools=tools, expires_in="1h")}
    session = post(connection, "/v1/open_session", **opening)["session"]
    for serial in range(PER_ROUND):
        path, is_meant = f"drafts/{secrets.token_hex(100)}", serial % 2 == 0
        owner = {"predicate": "owns", "arguments": [user, path], "status": "verified"}
        if serial < IN_SESSION:
            to = friend if is_meant else f"{serial}.{friend}"
            call = {"session": session, "tool": "send", "arguments": {"path": path, "to": to}}
        else:
            owner["polarity"] = "+" if is_meant else "-"
            call = {"agent_id": "agent", "user": user, "tool": "read", "arguments": {"path": path}}
        answer = post(connection, "/authorize", **call, claims=[owner])
        expect(answer["decision"] == ("allow" if is_meant else "deny"), str(answer))


def resident_mib(process: str) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def run() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        (policy := Path(folder, "policy.json")).write_text(json.dumps(POLICY))
        store = f"sqlite:///{folder}/log.db?synchronous=normal"
        serve = [sys.executable, "-m", "guard", "serve", "--policy", policy, "--store", store]
        with serving(lambda port: [*serve, f"--token={TOKEN}", f"--port={port}"]) as port:
            (server,) = Path("/proc/thread-self/children").read_text().split()
            connection, sizes = HTTPConnection("127.0.0.1", port), []
            for tenth in range(1, 11):
                for serial in range(DECISIONS // PER_ROUND // 10):
                    one_round(connection, is_sealed=serial % 2 == 0)
                sizes.append(resident_mib(server))
                print(f"{tenth * DECISIONS // 10:,}: {sizes[-1]:.1f} MiB", file=sys.stderr)
    work, early = f"A server's memory after {DECISIONS:,} decisions", f"{DECISIONS // 10:,}"
    yield Row(
        work, f"{sizes[-1]:.0f} MiB", f"{early}: {sizes[0]:.0f} MiB", sizes[-1] / sizes[0], 1.1
    )
