"""The bytes that a decision adds to the log. `python -m benchmarks log_size` runs release 0.1.0."""

from contextlib import closing

import pytest

from benchmarks.log_size import WORK
from guard import Guard
from guard.store import SqlStore
from tests.sessions.support import policy

IN_RELEASE_0_1_0 = {
    "three claims, a comparison and a glob": 3566,
    "a session, a claim, a budget and a once-only rule": 3443,
}


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


def logged(url):
    with closing(SqlStore(url, create=False)) as store:
        return store.read("SELECT sum(length(hash) + length(body)) FROM audit")[0][0]


@pytest.mark.parametrize("name", IN_RELEASE_0_1_0)
def test_a_typical_allow_takes_two_fifths_of_the_bytes_that_it_did(url, name):
    rules, requests = WORK[name]
    with Guard(rules, store=url) as gate:
        for number in range(3):
            before = logged(url)
            answers = [gate.handle(each) for each in requests(number)]
    assert answers[-1]["execution_allowed"]
    assert logged(url) - before <= 0.4 * IN_RELEASE_0_1_0[name]


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize(
    "condition",
    [
        "len(session.started.search()) < 1000",
        "all(c.args.query != args.query for c in session.started.search())",
        'not any(c.result.text == "stop" for c in session.done.search()) or args.query != ""',
        "from_goal(args.topic)",
    ],
)
def test_a_turn_logs_no_more_as_its_session_grows(audit, url, condition, lag):
    sizes, running = [], []
    with Guard(policy({"name": "search", "preconditions": [condition]}), store=url) as gate:
        session = gate.session(goal="tea")
        for turn in range(40):
            gate.handle({"op": "add_to_goal", "session": session.id, "text": f"{turn} " * 200})
            running.append(session.decide("search", {"query": f"{turn:500}", "topic": "tea"}))
            if len(running) > lag:
                gate.record_result(running.pop(0).decision_id, "succeeded", {"text": "x" * 2000})
            sizes.append(logged(url))
    assert sizes[39] - sizes[29] <= 1.05 * (sizes[19] - sizes[9])
    assert "OK: 40 decisions reproduced" in audit("replay", "--store", url).stdout


def test_nor_does_one_that_has_a_process_of_its_own(audit, url):
    condition = "from_goal(args.topic) and all(c.args.n < args.n for c in session.started.search())"
    sizes, rules = [], policy({"name": "search", "preconditions": [condition]})
    for turn in range(30):
        with Guard(rules, store=url) as gate:
            if not turn:
                gate.session(session="s", goal="tea")
            gate.handle({"op": "add_to_goal", "session": "s", "text": f"{turn:02} " * 100})
            assert gate.decide("search", {"n": turn, "topic": "tea"}, session="s").execution_allowed
        sizes.append(logged(url))
    assert sizes[29] - sizes[19] <= 1.05 * (sizes[19] - sizes[9])
    assert "OK: 30 decisions reproduced" in audit("replay", "--store", url).stdout


def test_nor_do_sessions_that_take_turns(audit, url):
    condition = "from_goal(args.topic) and all(c.args.n < args.n for c in session.started.search())"
    sizes = []
    with Guard(policy({"name": "search", "preconditions": [condition]}), store=url) as gate:
        sessions = [gate.session(goal="tea") for _ in range(2)]
        for turn in range(30):
            for session in sessions:
                gate.handle({"op": "add_to_goal", "session": session.id, "text": session.id * 9})
                assert session.decide("search", {"n": turn, "topic": "tea"}).execution_allowed
            sizes.append(logged(url))
    assert sizes[29] - sizes[19] <= 1.05 * (sizes[19] - sizes[9])
    assert "OK: 60 decisions reproduced" in audit("replay", "--store", url).stdout
