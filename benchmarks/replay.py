"""`guard audit replay` beside 0.1.0's, and `guard audit verify` on up to a million records.

A long log is a real one of a thousand calls, repeated with other names and chained again.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from benchmarks.cedar import PREDICATES, our_policy
from benchmarks.release import ROOT, unpacked
from benchmarks.timing import Row, expect
from guard import Guard
from guard.audit.records import hash_of
from guard.store import chain
from worldstate_providers.exact import encode_normalised, reload

GUARD = (sys.executable, "-P", "-m", "guard")
CALLS = 1000
TAG = "@copy@"
REFUND = {
    "name": "refund",
    "action": "allow",
    "forbid_if": ["started.refund(order=args.order)"],
    "ask_if": ["args.amount > 95"],
    "spend": {"refunds": "args.amount"},
}
SHOP = {
    "budgets": {"refunds": {"limit": 2000, "per": ["user"], "window": "24h"}},
    "agents": [{"id": "*", "tools": [REFUND]}],
}


def guard(root: Path, *arguments: object, input: bytes | None = None) -> bytes:
    command, env = [*GUARD, *map(str, arguments)], {**os.environ, "PYTHONPATH": str(root)}
    return subprocess.run(command, env=env, input=input, stdout=subprocess.PIPE, check=True).stdout


def plain_log(root: Path, folder: Path) -> list[str]:
    """Three claims, a comparison and a glob, as the release under `root` logs them."""
    folder.mkdir()
    (policy := folder / "policy.json").write_text(json.dumps(our_policy(10)))
    requests = []
    for serial in range(CALLS):
        user, arguments = f"user-{serial}", {"amount": serial * 7 % 1200, "path": f"docs/{serial}"}
        claims = [{"predicate": e, "arguments": [user], "status": "verified"} for e in PREDICATES]
        call = {"tool": f"tool_{serial % 10}", "arguments": arguments, "claims": claims}
        requests.append(json.dumps({**call, "agent_id": "agent", "user": user}))
    store = f"sqlite:///{folder}/log.db?synchronous=normal"
    guard(root, "check", "--policy", policy, "--store", store, input="\n".join(requests).encode())
    return guard(root, "audit", "export", "--store", store).decode().splitlines()


def shop_log(folder: Path) -> list[str]:
    """Calls that read a budget and history. Most get a result, and some an approval."""
    store = f"sqlite:///{folder}/shop.db?synchronous=normal"
    with Guard(SHOP, store=store) as gate:
        sessions = [gate.session(session=f"{TAG}.s{n}", user=f"{TAG}.u{n}") for n in range(20)]
        for serial in range(CALLS):
            call = "refund", {"order": f"{TAG}.o{serial % 950}", "amount": serial % 100}
            if (decision := sessions[serial % 19].decide(*call)).approval_id:
                gate.approve(decision.approval_id, "max")
                decision = sessions[serial % 19].decide(*call)
            if decision.execution_allowed:
                gate.record_result(decision.decision_id, "succeeded" if serial % 9 else "failed")
    return guard(ROOT, "audit", "export", "--store", store).decode().splitlines()


def repeated(lines: list[str], size: int) -> Iterator[bytes]:
    """So many records. Each copy has ids, pots and tagged names of its own."""
    artifacts = [each for each in lines if reload(each)["kind"] in chain.ARTIFACT_KINDS]
    text = "\n".join(each for each in lines if each not in artifacts)
    names = {*re.findall(r'(?:"decision_id":|"approval_id":|"pots":\[\[)"([0-9a-f]+)"', text)}
    text = re.sub("[0-9a-f]{16,}", lambda it: TAG + it[0][6:] if it[0] in names else it[0], text)

    def copies() -> Iterator[str]:
        yield from artifacts
        for copy in count():
            yield from text.replace(TAG, f"{copy:06x}").split("\n")

    previous = chain.BEFORE_THE_FIRST
    for seq, record in enumerate(map(reload, islice(copies(), size)), 1):
        del record["hash"]
        record |= {"seq": seq, "prev": previous}
        previous = hash_of(record)
        yield b'%b,"hash":"%b"}\n' % (encode_normalised(record)[:-1], previous.encode())


def timed(root: Path, command: str, records: Iterator[bytes], folder: Path) -> tuple[float, float]:
    """Seconds, and MiB at the peak of its first process."""
    with (export := folder / "export.jsonl").open("wb") as file:
        file.writelines(records)
    started, peak = time.perf_counter(), 0
    env, quiet = {**os.environ, "PYTHONPATH": str(root)}, subprocess.DEVNULL
    words = [*GUARD, "audit", command, export]
    with subprocess.Popen(words, env=env, stdout=quiet, stderr=quiet) as process:
        # A child's `ru_maxrss` starts at its parent's, so the kernel is asked while it runs.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks = (line.split()[1] for line in status.splitlines() if line.startswith("VmHWM"))
            peak = int(next(peaks, peak))
            time.sleep(0.05)
    expect(process.returncode == os.EX_OK, f"`guard audit {command}` under {root}")
    return time.perf_counter() - started, peak / 1024


def run(size: int = 100_000) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, sides = Path(name), {"now": ROOT, "then": Path(unpacked().name)}
        (ours, _), (theirs, _) = (
            timed(root, "replay", repeated(plain_log(root, folder / side), size), folder)
            for side, root in sides.items()
        )
        work = f"Replaying {size:,} records on {os.cpu_count()} cores"
        yield Row(work, f"{ours:.1f} s", f"0.1.0 {theirs:.1f} s", ours / theirs, 0.2)

        lines = shop_log(folder)
        (short, small), (long, large) = (
            timed(ROOT, "verify", repeated(lines, each), folder) for each in (size, 10 * size)
        )
    work, fewer = f"Verifying {10 * size:,} records, with the ledger", f"{size:,}:"
    yield Row(work, f"{long:.1f} s", f"{fewer} {short:.1f} s", long / short, 11)
    yield Row(
        "· its peak memory", f"{large:.0f} MiB", f"{fewer} {small:.0f} MiB", large / small, 1.2
    )
