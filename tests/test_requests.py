"""A request that can't be read steps up, and one at a limit is still read."""

import json
from decimal import Decimal

import pytest

from guard import Guard, Limits
from tests.policy.support import denied, policy, verified

POLICY = policy({"action": "allow", "forbid_if": ["locked"]}, claims={"locked": {}})
GATE = Guard(POLICY)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "not valid JSON"),
        ("[]", "JSON object"),
        (b'{"tool": "\xff"}', "UTF-8"),
        ("{}", "'tool' is missing"),
        ('{"tool": 1}', "expected text"),
        ('{"tool": "u", "tool": "t"}', "twice"),
        ('{"tool": "t", "arguments": {"a": {"b": 1, "\\u0062": 2}}}', "twice"),
        ('{"tool": "t", "arguments": {"a": "\\ud800"}}', "surrogate"),
        ('{"tool": "t", "arguments": {"\\udc00": 1}}', "surrogate"),
        ('{"tool": "t", "arguments": {"a": NaN}}', "finite"),
        ('{"tool": "t", "arguments": {"a": -Infinity}}', "finite"),
        ('{"tool": "t", "arguments": []}', "mapping"),
        ('{"tool": "t", "arguments": {}, "args_text": "a"}', "args_text"),
        ('{"tool": "t", "args_text": 1}', "args_text"),
        ('{"tool": "t", "argumnts": {}}', "did you mean 'arguments'?"),
        ('{"tool": "t", "<a": 1}', "unknown key '<a'"),
        ('{"tool": "t", "op": "decid"}', "did you mean 'decide'?"),
        ('{"tool": "t", "now": "2026-01-01T00:00"}', "time zone"),
        ('{"tool": "t", "now": "0001-01-01T00:00+14:00"}', "out of range"),
        ('{"tool": "t", "dry_run": "no"}', "true or false"),
        ('{"tool": "t", "claims": [{"predicate": "p"}]}', "'status' is missing"),
        ('{"tool": "t", "claims": [{"predicate": "p", "status": "verifed"}]}', "'verified'?"),
    ],
)
def test_a_bad_line(line, words):
    answer = GATE.handle(line)
    assert (answer["decision"], answer["reason"]) == ("step_up", "invalid_input")
    assert words in answer["findings"][0]["message"]


@pytest.mark.parametrize("value", [float("nan"), Decimal("Infinity"), "\ud800", b"a", {1: 2}, {1}])
def test_a_python_value_that_is_not_json(value):
    assert GATE.decide("t", {"a": value}).to_dict(full=True)["reason"] == "invalid_input"


@pytest.mark.parametrize("key", ["tool", "agent_id", "user", "case_id", "now", "\ud800"])
def test_a_lone_surrogate_never_reaches_the_answer(key):
    answer = GATE.handle({"tool": "t", key: "\ud800"})
    assert answer["reason"] == "invalid_input"
    assert json.dumps(answer, ensure_ascii=False).encode()


def test_a_bad_request_keeps_its_case_id():
    assert GATE.handle('{"case_id": "c1", "tool": 1}')["case_id"] == "c1"


def test_args_text_is_short_for_an_argument():
    short, long = GATE.decide("t", args_text=""), GATE.decide("t", {"text": ""})
    assert short.decision_hash == long.decision_hash != GATE.decide("t").decision_hash


@pytest.mark.parametrize("encode", [str, str.encode])
@pytest.mark.parametrize("letter", ["a", "é"])
@pytest.mark.parametrize(("over", "expected"), [(0, "allowed"), (1, "limit_reached")])
def test_the_size_limit(encode, letter, over, expected):
    line = f'{{"tool": "t", "args_text": "{letter * 1_000_000}"}}'
    line += " " * (4 * 1024 * 1024 + over - len(line.encode()))
    assert GATE.ask(encode(line)).reason == expected


@pytest.mark.parametrize("encode", [dict, json.dumps])
@pytest.mark.parametrize(("levels", "expected"), [(64, "allowed"), (65, "limit_reached")])
def test_the_depth_limit(encode, levels, expected):
    nested = json.loads("[" * (levels - 2) + "]" * (levels - 2))
    assert GATE.ask(encode({"tool": "t", "arguments": {"a": nested}})).reason == expected


@pytest.mark.parametrize(
    ("number", "expected"),
    [("9" * 1000, "allowed"), ("9" * 1001, "limit_reached"), ("1e" + "9" * 30, "limit_reached")],
    ids=["at", "over", "exponent"],
)
def test_the_digit_limit(number, expected):
    assert GATE.handle(f'{{"tool": "t", "arguments": {{"a": {number}}}}}')["reason"] == expected


def test_endless_data_is_refused():
    cycle, doubled = [], []
    cycle.append(cycle)
    for _ in range(50):
        doubled = [doubled, doubled]
    gate = Guard(POLICY, limits=Limits(request_bytes=10_000))
    assert gate.decide("t", {"a": cycle}).reason == "limit_reached"
    assert gate.decide("t", {"a": doubled}).reason == "limit_reached"
    assert GATE.ask("[" * 1_000_000).reason == "limit_reached"


RULE = {"premises": ["p(A)"], "conclusion": "q(A)"}


@pytest.mark.parametrize(
    ("action", "state", "expected"),
    [
        ({}, {}, "accept"),
        ({}, {"claims": [verified("locked")]}, "reject"),
        ({"preconditions": ["p"]}, {}, "ask"),
        ({"preconditions": ["p"]}, {"claims": [denied("p")]}, "reject"),
        ({"preconditions": ["not p"]}, {"claims": [denied("p")]}, "accept"),
        ({"preconditions": ["p"]}, {"claims": [denied("p"), verified("p")]}, "conflict"),
        (
            {"preconditions": ['q("a")']},
            {"claims": [verified("p", "a")], "rules": [RULE]},
            "accept",
        ),
        ({"policy": {"forbid_if": [{"predicate": "p"}]}}, {}, "accept"),
        ({"policy": {"forbid_if": ["p"]}}, {"claims": [verified("p")]}, "reject"),
        ({"tool": "other", "preconditions": ["p"]}, {"claims": [verified("p")]}, "reject"),
    ],
)
def test_verify_action(action, state, expected):
    assert GATE.verify_action({"tool": "t", **action}, state).decision == expected


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"action": {"tool": "t", "preconditions": ["1 < 2"]}},
        {"action": {"tool": "t", "preconditions": ["p(A)"]}},
        {"action": {"tool": "t", "policy": {"forbid": ["p"]}}},
        {"action": {"tool": "t"}, "world_state": {"rules": [{**RULE, "conclusion": "q(B)"}]}},
    ],
)
def test_a_bad_verify_action_is_spelled_ask(body):
    answer = GATE.handle({"op": "verify_action", **body})
    assert (answer["decision"], answer["reason"]) == ("ask", "invalid_input")
