"""Logs by 0.1.0 of the calls whose meaning has changed still replay, and forged ones don't.

`near_misses-0.1.0.jsonl.gz` is that release's export of every case in tests/near_misses.jsonl.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from guard.store import chain
from tests.compatibility.freeze import guard
from worldstate_providers.exact import reload

LOG = gzip.decompress(Path(__file__).with_name("near_misses-0.1.0.jsonl.gz").read_bytes())
COMMANDS = [["replay"], ["verify", "--proofs"]]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_decision_is_accounted_for(command, tmp_path):
    (tmp_path / "log.jsonl").write_bytes(LOG)
    printed = guard("audit", *command, tmp_path / "log.jsonl")
    records = [json.loads(line) for line in LOG.splitlines()]
    decisions = {each["seq"]: each["case_id"] for each in records if each["kind"] == "decision"}
    assert f"OK: {len(decisions)} " in printed
    listed = printed.partition("from the record: seq ")[2].partition(".")[0].split(", ")
    kinds = {decisions[int(seq)].rpartition("-")[0] for seq in listed}
    assert {"glob-over-a-language", "path", "tsql-stacked-delete"} <= kinds
    assert not kinds & {"respelt-text", "claim-spelling", "history-in-a-prohibition"}


@pytest.mark.parametrize("command", COMMANDS)
def test_an_old_record_is_no_cover_for_a_forged_condition(command):
    lines, previous = [], chain.BEFORE_THE_FIRST
    for record in map(reload, LOG.replace(b'"env":"PROD"', b'"env":"prod"').splitlines()):
        del record["hash"]
        record["prev"] = previous
        lines.append(chain.canonical({**record, "hash": (previous := chain.digest_of(record))}))
    run = [sys.executable, "-m", "guard", "audit", *command, "-"]
    done = subprocess.run(run, input="\n".join([*lines, ""]), capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    assert "edited" not in done.stdout
