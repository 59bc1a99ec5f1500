import json
import os
import subprocess
import sys
import tracemalloc
from codecs import BOM_UTF8
from pathlib import Path
from subprocess import PIPE

import pytest

from guard import Limits

CHECK = [sys.executable, "-m", "guard", "check"]
READ = b'{"tool": "read_file", "arguments": {"path": "docs/a.md"}}'
LIMIT = Limits().request_bytes


def reasons(result):
    assert result.exit_code == 0
    return [json.loads(line)["reason"] for line in result.stdout.splitlines()]


def test_each_line_gets_its_answer_in_order(guard, shop, refund):
    lines = "\n".join(json.dumps(refund(amount)) for amount in (40, 700, 901))
    expected = ["allowed", "approval_required", "precondition_contradicted"]
    assert reasons(guard("check", "--policy", shop, "--store=memory", input=lines)) == expected


def test_without_a_policy_the_starter_applies(guard):
    request = {"op": "verify_action", "action": {"tool": "approve_payment"}}
    answer = json.loads(guard("check", input=request).stdout)
    assert answer["decision"] == "ask"
    assert "payee_verified" in answer["missing"]


@pytest.mark.parametrize(
    "saved",
    [
        BOM_UTF8 + READ + b"\r\n" + READ + b"\r\n",
        BOM_UTF8 + b"\r\n" + READ + b"\n \t\n\n" + READ,
        (BOM_UTF8 + READ + b"\n") * 2,
    ],
)
def test_files_as_people_save_them(guard, shop, saved):
    Path("calls.jsonl").write_bytes(saved)
    assert reasons(guard("check", "-p", shop, "--store=memory", "calls.jsonl")) == ["allowed"] * 2


@pytest.mark.parametrize("bad", [b"{", b"[]", b"\xff\xfe", b"\0", b'{"tool": "a", "tool": "b"}'])
def test_the_stream_goes_on_after_a_bad_line(guard, shop, bad):
    result = guard("check", "-p", shop, "--store=memory", input=bad + b"\n" + READ)
    assert reasons(result) == ["invalid_input", "allowed"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("over", [0, 1, 3, 4, 5, 6, LIMIT + 9])
def test_the_limit_is_on_the_request_and_not_its_line_ending(guard, shop, over, ending):
    result = guard(
        "check", "-p", shop, "--store=memory", input=READ.rjust(LIMIT + over) + ending + READ
    )
    assert reasons(result) == ["limit_reached" if over else "allowed", "allowed"]


def test_an_oversized_line_is_never_held_whole(guard, shop):
    with Path("calls.jsonl").open("wb") as file:
        file.seek(25 * LIMIT)
        file.write(b"\n" + READ)
    tracemalloc.start()
    try:
        result = guard("check", "-p", shop, "--store=memory", "calls.jsonl")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert reasons(result) == ["limit_reached", "allowed"]
    assert peak < 8 * LIMIT


def test_answers_come_at_once_as_utf8_lines_whatever_the_locale():
    label = "订单\u2028\u2029\x85\u202e\x1b\U000e0041"
    ascii_only = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(CHECK, stdin=PIPE, stdout=PIPE, env=os.environ | ascii_only) as process:
        for _ in range(2):
            request = json.dumps({"tool": "x", "case_id": label}, ensure_ascii=False)
            process.stdin.write(request.encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline().decode()
            assert "订单" in line
            assert line.removesuffix("\n").isprintable()
            assert json.loads(line)["case_id"] == label
    assert process.returncode == 0


def test_a_store_outlives_the_process_and_explaining_spends_nothing(guard, write):
    policy = "{budgets: {calls: {limit: 1}}, default: {action: allow, spend: {calls: 1}}}"
    options = ("-p", write("p.yaml", policy), "--store", "sqlite:///state.db", "-")
    call = {"tool": "x", "dry_run": False}
    assert guard("explain", *options, input=call).stdout.startswith("allow")
    assert "answered allow" in guard("compile", *options, input=call).stdout
    assert reasons(guard("check", *options, input=call)) == ["allowed"]
    assert reasons(guard("check", *options, input=call)) == ["budget_exceeded"]
    assert guard("explain", *options, input=call).stdout.startswith("deny: budget_exceeded")


@pytest.mark.parametrize("store", ["", "state.db", "sqlite:///p.yaml", "sqlite:///p.yaml/state.db"])
def test_an_unusable_store_is_a_message_and_no_answer(guard, write, store):
    write("p.yaml", "not a database, and long enough to be told from an empty one")
    result = guard("check", "--store", store, input=READ)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: ")
