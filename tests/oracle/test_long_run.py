"""A short stretch of each generator of the long run, and the run's own command."""

import re
from collections import Counter

from guard import Guard
from tests.oracle import reference_sessions, run
from tests.oracle.compare_sessions import Story
from tests.oracle.reference import ALL_CODES, PRECEDENCE

OUTCOMES = {
    "decide": {"allowed", *ALL_CODES}
    - {"conflict", "out_of_scope", "constraint_violated", "precondition_not_verified"},
    "open_session": {"done", "session_exists", "seal_invalid"},
    "add_to_goal": {"done", "session_sealed", "unknown_session"},
    "close_session": {"done", "unknown_session"},
    "revoke_seal": {"done"},
    "record_result": {"succeeded", "failed", "unknown", "already_settled", "unknown_decision"},
    "revalidate": {"allowed", "done", "already_settled", "unknown_decision"}
    | {"seal_invalid", "approval_required"},
    "approve": {"granted", "pending", "rejected", "invalid_input"}
    | {"unknown_approval", "approval_closed", "approver_refused"},
}


def test_stories_agree_and_reach_every_outcome():
    met = Counter()
    for seed in range(20):
        story = Story(seed)
        list(story.play())
        met += story.met
        met.update(("approval", each.status) for each in story.model.approvals.values())
    wanted = {(op, word) for op, words in OUTCOMES.items() for word in words}
    assert wanted | {("approval", "used"), ("approval", "standing")} <= met.keys()
    decided = sum(number for (op, _), number in met.items() if op == "decide")
    assert met["decide", "allowed"] >= decided * 0.2


def test_stories_agree_on_one_sqlite_file(tmp_path):
    for seed in (20, 21):
        assert list(Story(seed, f"sqlite:///{tmp_path}/guard.db").play(150))


def test_a_respelt_started_call_does_not_grant():
    once = "len(started.check(order=args.order)) == 1"
    tools = [{"name": "*", "action": "allow"}, {"name": "pay", "preconditions": [once]}]
    gate = Guard({"agents": [{"id": "*", "tools": tools}]}, store="memory")
    gate.decide("check", {"order": "A1"})
    assert gate.decide("pay", {"order": "a1"}).reason == "invalid_input"


def test_an_expired_claim_does_not_make_another_spelling_grant():
    tools = [{"name": "open", "action": "allow", "preconditions": ["owns(args.file)"]}]
    live = {"predicate": "owns", "arguments": ["ab3x"], "status": "verified"}
    expired = live | {"arguments": ["Ab3X"], "expires_at": "2020-01-01T00:00:00Z"}
    gate = Guard({"agents": [{"id": "*", "tools": tools}]})
    answer = gate.decide("open", {"file": "Ab3X"}, claims=[live, expired])
    assert answer.reason == "precondition_not_verified"


def test_respelt_calls_agree_and_reach_every_outcome():
    met = {reason for seed in range(40) for _, reason in run.respelt_calls(seed, "memory", 15)}
    assert met >= {"allowed", *PRECEDENCE}


def test_a_run_writes_the_same_hashes_each_time(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    for path in (first, second):
        assert run.main(["--cases", "200", "--seed", "3", "--hashes", str(path)]) == 0
    assert re.fullmatch(r"([0-9a-f]{64} \w+\n){200}", first.read_text())
    assert first.read_text() == second.read_text()
    assert "200 agree" in capsys.readouterr().out


def test_a_run_fails_with_the_case_that_differs(monkeypatch, capsys):
    monkeypatch.setattr(reference_sessions, "is_in_window", lambda *_: False)
    assert run.main(["--cases", "3000"]) == 1
    assert re.search(r"(?s)the gate says.*budgets.*--seed \d+", capsys.readouterr().err)
