"""A session's life, and the operations as they go over the wire."""

from contextlib import closing

import pytest

from guard import Limits
from guard.store import SqlStore
from tests.sessions.support import KEY, policy

POLICY = policy(
    {"name": "read", "returns": {"labels": ["private"], "trusted": ["$.email"]}},
    {"name": "by_label", "preconditions": ['session.saw("private")']},
    {"name": "by_result", "preconditions": ['trusted("bob@mail.example")']},
    {"name": "by_goal", "preconditions": ['from_goal("ann@mail.example")']},
    {"name": "by_done", "preconditions": ["session.done.read()"]},
    {"name": "by_started", "preconditions": ["session.started.read()"]},
    {"name": "by_approval", "action": "ask"},
    {"name": "whoami", "preconditions": ["[agent, user, session.id, session.goal] == args.all"]},
    sessions={"idle_timeout": "1h"},
    seal_keys=[KEY.public_key],
)
PROBES = ["by_label", "by_result", "by_goal", "by_done", "by_started", "by_approval"]


def busy_session(gate, id):
    session = gate.session(session=id, user="ann", goal="Write to ann@mail.example")
    read = session.decide("read")
    gate.record_result(read.decision_id, "succeeded", {"email": "bob@mail.example"})
    gate.approve(session.decide("by_approval").approval_id, "max", scope="session")
    return session


def facts(session):
    return [tool for tool in PROBES if session.decide(tool).execution_allowed]


def test_facts_reach_no_other_session_nor_a_later_one_of_the_same_name(make, clock, store):
    gate = make(POLICY, store=store)
    first = busy_session(gate, "s")
    assert facts(gate.session(session="S", user="ann")) == []
    assert facts(first) == PROBES
    late = first.decide("read")
    first.close()
    second = gate.session(session="s", user="ann")
    gate.record_result(late.decision_id, "succeeded", {"email": "bob@mail.example"})
    assert facts(second) == []
    busy_session(gate, "t")
    clock.move(hours=1)
    assert facts(gate.session(session="t", user="ann")) == []


def test_a_session_ends_when_idle_by_the_gates_clock(make, clock):
    session = make(POLICY).session()
    for _ in range(3):
        clock.move(minutes=59)
        assert session.decide("read", now="2040-01-01T00:00:00Z").reason == "allowed"
    clock.move(hours=1)
    assert session.decide("read", now="2020-01-01T00:00:00Z").reason == "invalid_input"


def test_ended_sessions_are_cleared_away(make, clock, database):
    gate = make(POLICY, store=database)
    tables = "sessions", "labels", "returned", "approvals"

    def rows():
        with closing(SqlStore(database)) as store:
            return [store.read(f"SELECT COUNT(*) FROM {table}")[0][0] for table in tables]

    sessions = [busy_session(gate, id) for id in "abc"]
    assert rows() == [3] * 4
    sessions[0].close()
    assert rows() == [2] * 4
    clock.move(hours=1)
    gate.session()
    assert rows() == [1, 0, 0, 0]


def test_a_request_has_the_sessions_agent_and_user_and_may_not_contradict_them(make):
    session = make(POLICY).session(session="s", agent_id="shop", user="ann", goal="One")
    session.add_to_goal("Two")
    assert session.decide("whoami", {"all": ["shop", "ann", "s", "One\nTwo"]}).execution_allowed
    assert session.decide("read", agent_id="shop", user="ann").execution_allowed
    assert session.decide("read", agent_id="other").reason == "invalid_input"
    assert session.decide("read", user="bob").reason == "invalid_input"


@pytest.mark.parametrize("tool", [*PROBES[:-1], "whoami"])
def test_a_condition_on_the_session_needs_one(make, tool):
    assert make(POLICY).decide(tool, {"all": []}).reason == "invalid_input"


def test_the_operations_answer_in_json(make, store):
    handle = make(POLICY, store=store).handle
    assert len(handle({"op": "open_session"})["session"]) == 32
    for op, fields in ("open_session", {"goal": "a\0b"}), ("add_to_goal", {"text": "c"}):
        assert handle({"op": op, "session": "s\0", **fields}) == {"session": "s\0"}
    request = {"tool": "by_approval", "session": "s\0"}
    approval = {"approval_id": handle(request)["approval_id"]}
    assert handle({"op": "approve", "approver": "max", **approval})["status"] == "granted"
    assert len(handle({"op": "list_approvals", "status": "granted"})["approvals"]) == 1
    call = {"decision_id": handle(request)["decision_id"]}
    assert handle({"op": "revalidate", **call}) == {
        "valid": True,
        "changed": [],
        "reason": "allowed",
    }
    receipt = handle({"op": "record_result", "status": "succeeded", **call})
    assert receipt["decision_id"] == call["decision_id"]
    assert handle({"op": "close_session", "session": "s\0"}) == {"session": "s\0"}
    assert handle(request)["reason"] == "invalid_input"
    for op, field in ("revalidate", "decision"), ("list_approvals", "approval"):
        assert handle({"op": op, f"{field}_id": "\0"})["error"]["code"] == f"unknown_{field}"


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("open_session", {"session": "s"}, "session_exists"),
        ("open_session", {"goal": "a", "seal": "b"}, "invalid_input"),
        ("open_session", {"goal": ["a"]}, "invalid_input"),
        ("open_session", {"gaol": "a"}, "invalid_input"),
        ("open_session", {"seal": "b"}, "seal_invalid"),
        ("open_session", {"goal": "a" * 2000}, "limit_reached"),
        ("add_to_goal", {"session": "t", "text": "a"}, "unknown_session"),
        ("add_to_goal", {"session": "s"}, "invalid_input"),
        ("add_to_goal", {"session": "s", "text": "a" * 600}, "limit_reached"),
        ("close_session", {"session": "t"}, "unknown_session"),
        ("record_result", {"decision_id": "d", "status": "failed"}, "unknown_decision"),
        ("record_result", {"decision_id": "d", "status": "ok"}, "invalid_input"),
        ("revalidate", {"decision_id": "d"}, "unknown_decision"),
        ("approve", {"approval_id": "a", "approver": "max"}, "unknown_approval"),
        ("approve", {"approval_id": "a"}, "invalid_input"),
        ("approve", {"approval_id": "a", "approver": "max", "granted": "no"}, "invalid_input"),
        ("approve", {"approval_id": "a", "approver": "max", "granted": None}, "invalid_input"),
        ("approve", {"approval_id": "a", "approver": "max", "scope": "ever"}, "invalid_input"),
        ("revoke_seal", {"seal": "b"}, "seal_invalid"),
    ],
)
def test_failures_have_a_code_and_a_message(make, op, fields, code):
    gate = make(POLICY, limits=Limits(request_bytes=1000))
    gate.session(session="s", goal="a" * 600)
    answer = gate.handle({"op": op, **fields})
    assert answer == {"error": {"code": code, "message": answer["error"]["message"]}}


def test_a_store_that_fails_allows_nothing(make):
    gate = make(POLICY)
    session = gate.session()
    gate.close()
    assert session.decide("read").reason == "gate_error"
    assert gate.handle({"op": "open_session"})["error"]["code"] == "gate_error"
