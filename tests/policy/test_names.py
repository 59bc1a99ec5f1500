"""Declarations, rules and `define`."""

import pytest

from guard import Guard, SigningKey, issue_seal
from tests.policy.support import denied, truth, verified

LACKING = "precondition_not_verified"


@pytest.mark.parametrize(
    ("declared", "claim", "expected"),
    [
        ({}, verified("P", "ann"), True),
        ({}, verified("p", "ANN"), LACKING),
        ({"case_sensitive": False}, verified("P", "ANN"), True),
        ({"case_sensitive": True}, verified("p", "ANN"), LACKING),
        ({"sources": "idp"}, verified("p", "ann", source="idp"), True),
        ({"sources": ["idp"]}, verified("p", "ann"), LACKING),
        ({"max_age": "1h30m"}, verified("p", "ann", observed_at="2026-03-01T10:30:00Z"), True),
        ({"max_age": "1h30m"}, verified("p", "ann", observed_at="2026-03-01T10:29:59Z"), LACKING),
        ({"max_age": "15m"}, verified("p", "ann"), LACKING),
        (None, verified("p", "ann", status="observed"), LACKING),
    ],
)
def test_declarations(declared, claim, expected):
    assert truth("p(user)", claims=[claim], declared={"p": declared}) == expected


@pytest.mark.parametrize(
    ("premise", "conclusion", "claim", "expected"),
    [
        ("p(A, _)", "q(A)", verified("p", "ann", 1), True),
        ("p(A, A)", "q(A)", verified("p", "ann", "bob"), LACKING),
        ('p(A, "Gold", -1.50)', "q(A)", verified("p", "ann", "gold", -1.5), True),
        ("not p(A)", "q(A)", denied("p", "ann"), True),
        ("not p(A)", "q(A)", denied("p", "bob"), LACKING),
        ("p(A)", "not q(A)", verified("p", "ann"), False),
        ({"predicate": "p", "arguments": ["A"]}, 'q("ann")', verified("p", "b"), LACKING),
        ({"predicate": "p", "arguments": ["A"]}, 'q("ann")', verified("p", "A"), True),
    ],
)
def test_rules(premise, conclusion, claim, expected):
    rules = [{"premises": [premise], "conclusion": conclusion}]
    assert truth("q(user)", claims=[claim], rules=rules) == expected


@pytest.mark.parametrize(
    ("define", "condition"),
    [
        ({"a": "b + 1", "b": 0.1}, "a == 1.1"),
        ({"a": ["x", "y"]}, '"y" in a'),
        ({"a": {"ann": 500}}, "a[user] == 500"),
        ({"a": True}, "a"),
        ({"a": "'text'"}, 'a == "text"'),
        ({"days": 3}, "days == 3"),
        ({"x": 1, "a": "x"}, "all(a == 1 and x == 2 for x in [2])"),
    ],
)
def test_define(define, condition):
    assert truth(condition, define=define) is True


def test_a_declared_claim_shadows_a_function():
    claims = [verified("domain", "a", value="b")]
    assert truth('domain("a") == "b"', claims=claims, declared={"domain": {}}) is True


def scoped(*entries, **keys):
    return Guard({**keys, "agents": [{"id": "*", "tools": list(entries)}]})


ANY_TOOL = {"name": "*", "action": "allow"}


@pytest.mark.parametrize("name", ["delete_db", "delete_*", "{Delete,Drop}_DB"])
@pytest.mark.parametrize("tool", ["DELETE_db", " delete_db", "ｄelete_db", "dele\u200bte_db"])
@pytest.mark.parametrize(
    ("restriction", "expected"),
    [
        ({"action": "deny"}, "forbidden"),
        ({"action": "ask"}, "approval_required"),
        ({"action": "allow", "preconditions": ["false"]}, "precondition_contradicted"),
        ({"allow": "a"}, "out_of_scope"),
    ],
)
def test_an_entry_restricts_a_respelt_name(name, tool, restriction, expected):
    gate = scoped(ANY_TOOL, {"name": name, **restriction})
    assert [gate.decide(each).reason for each in (tool, "other")] == [expected, "allowed"]


def test_but_it_grants_none():
    entry = {"name": "read", "action": "allow"}
    assert scoped(entry).decide("Read").reason == "unknown_tool"
    assert scoped(entry, default="ask").decide("Read").reason == "approval_required"


def test_a_policy_that_names_both_spellings_means_two_tools():
    gate = scoped({"name": "Read", "action": "allow"}, {"name": "read", "action": "deny"})
    assert [gate.decide(tool).reason for tool in ("Read", "read")] == ["allowed", "forbidden"]


def test_an_agents_entries_restrict_a_respelt_id():
    intern = {"id": "intern", "tools": [{"name": "pay", "action": "deny"}]}
    gate = Guard({"agents": [{"id": "*", "tools": [ANY_TOOL]}, intern]})
    assert gate.decide("pay", agent_id="Intern").reason == "forbidden"
    only = Guard({"agents": [{"id": "intern", "tools": [ANY_TOOL]}]})
    assert only.decide("pay", agent_id="Intern").reason == "unknown_agent"


def test_a_seals_entry_restricts_a_respelt_name():
    key = SigningKey.generate()
    gate = scoped(ANY_TOOL, seal_keys=[key.public_key])
    seal = issue_seal(key, goal="g", tools=["*", {"name": "drop", "action": "deny"}])
    session = gate.session(seal=seal)
    assert [session.decide(tool).reason for tool in ("DROP", "read")] == ["outside_seal", "allowed"]
