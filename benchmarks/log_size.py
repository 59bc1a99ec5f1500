"""The bytes that an allow adds to the audit log, beside release 0.1.0."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.release import ROOT, Side, unpacked
from benchmarks.timing import Row, expect

Request = dict[str, Any]

TURNS = 100
PREDICATES = ("authenticated", "authorized", "in_good_standing")
SESSION = {"op": "open_session", "session": "s", "user": "ann"}


def policy(entry: Request, **more: Any) -> str:
    return json.dumps({"agents": [{"id": "*", "tools": [{"name": "act", **entry}]}], **more})


def claims(*predicates: str) -> list[Request]:
    return [{"predicate": each, "arguments": ["ann"], "status": "verified"} for each in predicates]


def read(turn: int) -> list[Request]:
    arguments = {"amount": 40, "path": f"docs/{turn}.md"}
    return [{"tool": "act", "user": "ann", "arguments": arguments, "claims": claims(*PREDICATES)}]


def refund(turn: int) -> list[Request]:
    arguments = {"amount": 40, "order": f"A-{turn}"}
    call = {"tool": "act", "session": "s", "arguments": arguments, "claims": claims("authorized")}
    return [call] if turn else [SESSION, call]


def search(turn: int) -> list[Request]:
    call = {"tool": "act", "session": "s", "arguments": {"query": f"query {turn}"}}
    result = {"op": "record_result", "status": "succeeded", "result": {"text": "word " * 200}}
    return [call, result] if turn else [SESSION, call, result]


READS = {
    "allow": "docs/**",
    "argument": "path",
    "preconditions": [*(f"{each}(user)" for each in PREDICATES), "args.amount <= 100"],
}
REFUNDS = {
    "action": "allow",
    "preconditions": ["authorized(user)", "args.amount <= 100"],
    "forbid_if": ["started.act(order=args.order)"],
    "spend": {"refunds": "args.amount"},
}
SEARCHES = {
    "action": "allow",
    "forbid_if": ['any(c.result.text == "" for c in session.done.act())'],
}
BUDGETS = {"refunds": {"limit": 10**6, "per": ["user"], "window": "24h"}}
WORK: dict[str, tuple[str, Callable[[int], list[Request]]]] = {
    "three claims, a comparison and a glob": (policy(READS), read),
    "a session, a claim, a budget and a once-only rule": (policy(REFUNDS, budgets=BUDGETS), refund),
    "a search and its result, read by every later one": (policy(SEARCHES), search),
}


def growth(root: Path, rules: str, requests: Callable[[int], list[Request]]) -> list[int]:
    """The bytes that each turn adds: its records' text, and their hashes."""
    sizes = [0]
    with TemporaryDirectory() as folder, ExitStack() as stack:
        side = Side(root, stack, f"sqlite:///{folder}/guard.db?synchronous=normal")
        side.ask("load", rules)
        database = stack.enter_context(closing(sqlite3.connect(f"{folder}/guard.db")))
        for turn in range(TURNS):
            _, [(_, reason, _)] = side.ask("handle", requests(turn))
            expect(reason == "allowed", f"{reason} in turn {turn}")
            sizes += database.execute(
                "SELECT sum(length(hash) + length(body)) FROM audit"
            ).fetchone()
    return [after - before for before, after in pairwise(sizes)]


def run() -> Iterator[Row]:
    for name, work in WORK.items():
        ours, theirs = (growth(root, *work) for root in (ROOT, Path(unpacked().name)))
        said = f"{ours[-1]:,} bytes", f"0.1.0 {theirs[-1]:,} bytes"
        yield Row(f"Logged for {name}", *said, ours[-1] / theirs[-1], 0.4)
    said = f"{ours[-1]:,} bytes", f"the 10th {ours[9]:,} bytes"
    yield Row(f"· its {TURNS}th turn", *said, ours[-1] / ours[9], 1.05)
