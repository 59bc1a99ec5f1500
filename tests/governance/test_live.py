"""A watched file: edits come in, faults stay out, and no decision sees two policies."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from prometheus_client import parser

from guard import Guard
from guard.cli import main
from guard.governance import live
from tests.governance.support import (
    SHOP,
    activate,
    approval,
    ask,
    events,
    eventually,
    refund,
    refusal,
    shop,
    status,
)

ONCE = shop("v2").replace(
    "action: allow", "action: allow\n        forbid_if: [started.lookup()]", 1
)


def test_an_edit_comes_into_force_and_into_the_history(policy, store):
    with Guard.from_file(policy, watch=True, store=store) as gate:
        earlier = refund(gate, 50)
        policy.write_text(shop("v2", 10))
        eventually(lambda: status(gate)["version"] == "v2")
        assert refund(gate, 50).reason == "forbidden"
        assert not gate.revalidate(earlier.decision_id).valid
        policy.write_text("agents: [")
        eventually(lambda: status(gate)["last_error"])
        eventually(lambda: len(events(gate)) == 3)
        assert events(gate) == [("loaded", "v1"), ("loaded", "v2"), ("refused", None)]
    for command in ("verify", "replay"):
        result = CliRunner().invoke(main, ["audit", command, "--store", store])
        assert result.exit_code == 0, result.output
    listed = CliRunner().invoke(main, ["audit", "list", "--store", store, "--kind", "config"])
    assert listed.output.count("config") == 3


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"# soon\n", "empty"),
        (b"version: v2\n", "no `agents`"),
        (b"\xff\xfe", "not UTF-8"),
        (SHOP.replace("forbid_if", "forbid").encode(), "forbid_if"),
        (None, "can't read"),
    ],
)
def test_a_bad_file_leaves_the_last_good_policy(policy, content, said):
    with Guard.from_file(policy, watch=True) as gate:
        policy.unlink() if content is None else policy.write_bytes(content)
        assert said in eventually(lambda: status(gate)["last_error"])["message"]
        assert [refund(gate, each).decision for each in (50, 500)] == ["allow", "deny"]
        policy.write_text(SHOP)
        assert ask(gate, "config_reload")["last_error"] is None
        assert events(gate) == [("loaded", "v1"), ("refused", None), ("loaded", "v1")]


def test_a_half_written_file_is_not_loaded(policy, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with Guard.from_file(policy) as gate:
        poll, text = gate._core.governed().live._poll_file, shop("v2")
        policy.write_text(text[: text.index("        forbid_if")])
        for clock.now in (1, 1.2, 1.4, 1.6):
            poll()
        policy.write_text(text)
        for clock.now in (1.8, 2):
            poll()
        assert status(gate)["version"] == "v1"
        clock.now = 2.6
        poll()
        assert (status(gate)["version"], refund(gate, 500).decision) == ("v2", "deny")


@pytest.mark.parametrize("watch", [True, False])
def test_a_new_policy_sees_calls_that_the_old_never_read(policy, watch):
    with Guard.from_file(policy, watch=watch, store="memory") as gate:
        assert gate.decide("lookup").decision == "allow"
        activate(gate, ONCE)
        assert gate.decide("lookup").reason == "forbidden"


def test_history_that_was_not_kept_is_not_taken_for_empty():
    with Guard(SHOP, store="memory") as gate:
        gate.decide("lookup")
        for _ in range(12):
            refund(gate, 1, note="x" * 3_000_000)
        assert refusal(gate, "approve_draft", **approval(gate, ONCE)) == "history_incomplete"


def test_reloading_under_load_never_mixes_two_policies(policy, any_store):
    """Each policy allows the call by its own alias, claim, route and limit, and no mix does."""

    def text(name):
        claim = {"predicate": f"ok_{name}", "status": "verified", "value": name}
        (policy.parent / f"{name}.json").write_text(json.dumps({"claims": [claim]}))
        entry = {"name": f"pay_{name}", "action": "allow", "preconditions": ["fits"]}
        return json.dumps(
            {
                "version": name,
                "tool_aliases": {"pay": f"pay_{name}"},
                "evidence_routes": {f"ok_{name}": {"type": "file", "path": f"{name}.json"}},
                "define": {"fits": f"ok_{name} == '{name}'"},
                "agents": [{"id": "*", "tools": [entry]}],
            }
        )

    texts, done, seen = [text("a"), text("b")], threading.Event(), []
    policy.write_text(texts[0])

    def decide():
        while not done.is_set():
            answer = gate.handle({"tool": "pay", "response_mode": "full"})
            read = (each["predicate"] for each in answer["read_set"])
            seen.append((answer["decision"], answer["policy_version"], *read))

    with Guard.from_file(policy, store=any_store) as gate, ThreadPoolExecutor(4) as threads:
        deciding = [threads.submit(decide) for _ in range(4)]
        try:
            for turn in range(1, 41):
                policy.write_text(texts[turn % 2])
                ask(gate, "config_reload")
                least = len(seen) + 5
                eventually(lambda least=least: len(seen) > least)
        finally:
            done.set()
        for each in deciding:
            each.result()
    assert set(seen) == {("allow", "a", "ok_a"), ("allow", "b", "ok_b")}


def test_guard_check_follows_the_file(policy):
    command = [sys.executable, "-m", "guard", "check", "-p", policy, "--watch-config"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:

        def version():
            print('{"tool": "lookup"}', file=run.stdin, flush=True)
            return json.loads(run.stdout.readline())["policy_version"]

        assert version() == "v1"
        policy.write_text(shop("v2"))
        eventually(lambda: version() == "v2")
    assert run.returncode == 0


def test_a_forked_worker_keeps_watching(policy):
    program = """if True:
        import os, sys, time
        from guard import Guard
        gate = Guard.from_file(sys.argv[1], watch=True)
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        with open(sys.argv[1], "w") as file:
            file.write(sys.argv[2])
        for _ in range(600):
            time.sleep(0.1)
            if gate.decide("lookup").policy_version == "v2":
                os._exit(0)
        os._exit(1)
    """
    assert subprocess.run([sys.executable, "-c", program, policy, shop("v2")]).returncode == 0


def test_a_link_that_is_pointed_elsewhere_is_followed(policy, tmp_path):
    (link := tmp_path / "current.yaml").symlink_to(policy)
    with Guard.from_file(link, watch=True) as gate:
        (tmp_path / "next.yaml").write_text(shop("v2"))
        (tmp_path / "new").symlink_to("next.yaml")
        os.replace(tmp_path / "new", link)  # noqa: PTH105
        eventually(lambda: status(gate)["version"] == "v2")


def test_metrics_outlive_a_policy():
    with Guard(SHOP) as gate:
        for amount in (1, 2, 500):
            refund(gate, amount)
        activate(gate, shop(json.dumps('v"2\\')))
        gate.handle("not JSON")
        metrics, text = ask(gate, "metrics"), ask(gate, "metrics_prometheus")["text"]
    assert metrics["by_decision"] == {"allow": 2, "step_up": 1, "deny": 1}
    assert metrics["memo"] == {"hits": 1, "misses": 3}
    families = parser.text_string_to_metric_families(text)
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["sealguard_decisions_total", "deny", "forbidden"] == 1
    assert values["sealguard_decision_seconds_bucket", "+Inf"] == 4
    assert (
        values["sealguard_policy_info", 'v"2\\'] == values["sealguard_policy_reloads_total",] == 1
    )


def test_an_approval_does_not_outlast_a_change_of_approvers():
    asks = SHOP.replace("action: allow", "action: ask", 1)
    with Guard(asks) as gate:
        gate.approve(gate.decide("lookup").approval_id, "anybody")
        assert gate.decide("lookup", dry_run=True).decision == "allow"
        activate(gate, asks.replace("action: ask", "action: ask\n        approvers: [manager]"))
        assert gate.decide("lookup").reason == "approval_required"


@pytest.mark.parametrize("is_added", [True, False])
def test_a_change_of_redaction_restarts_no_limit(any_store, is_added):
    shown = SHOP + "          - started.refund(card=args.card)\n"
    hidden = shown + "        redact: [card]\n"
    with Guard(shown if is_added else hidden, store=any_store) as gate:
        assert refund(gate, 1, card="4111").decision == "allow"
        activate(gate, hidden if is_added else shown)
        assert refund(gate, 1, card="4111").reason == "forbidden"
