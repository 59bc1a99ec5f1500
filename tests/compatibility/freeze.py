"""Keeps what a release stores and promises: `python -m tests.compatibility.freeze VERSION`.

A release's folder is never edited afterwards.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from guard import Guard, SigningKey, issue_seal
from tests.compatibility.surface import surface

THEN = datetime(2030, 1, 1, 12, tzinfo=UTC)
POLICY = """\
version: kept
seal_keys: [{key}]
budgets:
  refunds: {{limit: 100, per: [user], window: 24h}}
rules:
  - {{premises: ["manages(A, B)"], conclusion: "above(A, B)"}}
agents:
  - id: support
    tools:
      - name: lookup
        action: allow
        returns: {{labels: [private], trusted: [$.email]}}
      - name: mail
        action: allow
        forbid_if: [session.saw("private") and not trusted(args.to)]
      - name: refund
        action: allow
        forbid_if: [started.refund(order=args.order)]
        ask_if: [args.amount > 50]
        approvers: [manager]
        spend: {{refunds: args.amount}}
        redact: [card]
      - name: review
        action: allow
        preconditions: ["above(user, args.employee)"]
        constraints:
          sql: {{verbs: [SELECT], tables: [staff]}}
"""
MANAGES = {"predicate": "manages", "arguments": ["ann", "Zoë"], "status": "verified"}
CASES = [
    ("refund", {"order": "A", "amount": 0.1, "card": "4111"}, "allow"),
    ("refund", {"order": "A", "amount": 60}, "step_up"),
    ("refund", {"order": "A", "amount": 2**53}, "deny"),
    ("review", {"employee": "zoë", "sql": "SELECT 1 FROM staff"}, "allow"),
    ("review", {"employee": "bob", "sql": "DROP TABLE staff"}, "deny"),
]


def guard(*arguments):
    command = [sys.executable, "-m", "guard", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def use(gate, key):
    """Leaves something in every table, and returns the names that later tests need."""
    task = {"goal": "Refund Bo", "agent_id": "support", "user": "ann", "expires_in": "36500d"}
    seal, revoked = (issue_seal(key, **task, budgets={"refunds": 95}) for _ in range(2))
    gate.revoke_seal(revoked)
    session = gate.session(seal=seal, session="open")
    found = session.decide("lookup", {"name": "Bo"})
    gate.record_result(found.decision_id, "succeeded", {"email": "bo@example.org"})
    started = session.decide("refund", {"order": "A", "amount": 30, "card": "4111"}, call_id="one")
    granted = session.decide("refund", {"order": "B", "amount": 60})
    gate.approve(granted.approval_id, "max", ["manager"])
    pending = session.decide("refund", {"order": "C", "amount": 55})
    for tool, arguments, _ in CASES[-2:]:
        session.decide(tool, arguments, claims=[MANAGES])
    gate.handle({"op": "config_status"})
    names = {"started": started.decision_id, "pending": pending.approval_id}
    return {"key": key.public_key, "seal": seal, "revoked": revoked, **names}


def freeze(folder, scratch):
    folder.mkdir()
    key, store = SigningKey.generate(), f"sqlite:///{scratch}/guard.db"
    key.save(scratch / "key.pem")
    policy = POLICY.format(key=key.public_key)
    with Guard(policy, store=store, clock=lambda: THEN) as gate:
        names = use(gate, key)
    checkpoint = guard("audit", "checkpoint", "--store", store, "--key", scratch / "key.pem")
    with closing(sqlite3.connect(scratch / "guard.db")) as database:
        dump = "\n".join(database.iterdump())
    common = {"agent_id": "support", "user": "ann", "claims": [MANAGES]}
    cases = [
        {"name": f"{tool} {at}", **common, "tool": tool, "arguments": given, "expect": expected}
        for at, (tool, given, expected) in enumerate(CASES)
    ]
    listed = "".join(f"  - {json.dumps(case, ensure_ascii=False)}\n" for case in cases)
    for name, text in {
        "policy.yaml": policy,
        "cases.yaml": f"guard_test: 1\ncases:\n{listed}",
        "store.sql": dump,
        "export.jsonl": guard("audit", "export", "--store", store),
        "checkpoint.jsonl": checkpoint,
        "names.json": json.dumps(names, indent=1),
        "surface.txt": "\n".join(sorted(surface())),
    }.items():
        (folder / name).write_text(f"{text.rstrip()}\n", "utf-8")
    guard("test", "--update", folder)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        freeze(Path(__file__).with_name(sys.argv[1]), Path(scratch))
