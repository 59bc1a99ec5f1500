"""A `define` with parameters."""

import pytest

from guard import Guard, Limits
from tests.policy.support import decide, policy, problems, truth, verified

OWNS = {"owns(order)": "order(order).owner == user"}
ORDERS = [verified("order", n, value={"owner": who}) for n, who in [(1, "ann"), (2, "bob")]]


@pytest.mark.parametrize(
    ("condition", "a", "expected"),
    [
        ("owns(args.a)", 1, True),
        ("owns(args.a)", 2, False),
        ("owns(args.a)", 3, "precondition_not_verified"),
        ("owns(args.absent)", 1, "invalid_input"),
        ("owns(1) and not owns(2)", None, True),
        ("all(owns(order) for order in args.a)", [1, 1], True),
        ("all(owns(order) for order in args.a)", [1, 2], False),
    ],
)
def test_it_stands_for_its_text(condition, a, expected):
    assert truth(condition, {"a": a}, claims=ORDERS, define=OWNS) == expected


def test_a_finding_names_the_use():
    decision = decide("preconditions", "owns(args.a)", {"a": 2}, claims=ORDERS, define=OWNS)
    assert "owns(args.a)" in decision.human_readable_guidance


@pytest.mark.parametrize(
    ("condition", "define", "expected"),
    [
        ("all(has([1, 2], x) for x in [1, 3])", {"has(xs, v)": "any(x == v for x in xs)"}, False),
        ("all(f(x) == 3 for x in [2])", {"f(v)": "sum(x + v for x in [1] for x_ in [7])"}, True),
        ("f(5) == 1", {"f(x)": "sum(x for x in [1])"}, True),
        ("all(f(1) == 8 for y in [0])", {"y": "7", "f(x)": "x + y"}, True),
        ("f('bob')", {"f(user)": "user == 'bob' and g(1)", "g(x)": "user == 'ann'"}, True),
        ("f(1 + 2) == 9", {"f(x)": "x * x"}, True),
        ("f(sorted([])) == 1", {"f(cc)": "len(cc or [0])"}, True),
        ("f() and round(1) == 2", {"f()": "true", "round(x)": "x + 1"}, True),
        ("f(set([1]), {1})", {"f(a, b)": "a & b"}, True),
    ],
)
def test_names_keep_to_their_own_scope(condition, define, expected):
    assert truth(condition, define=define) is expected


def test_an_argument_is_matched_in_the_direction_of_its_use():
    define = {"is_prod(env)": "env == 'prod'"}
    assert (
        decide("forbid_if", "is_prod(args.a)", {"a": "PROD"}, define=define).reason == "forbidden"
    )
    assert truth("is_prod(args.a)", {"a": "PROD"}, define=define) is False
    assert decide(
        "forbid_if", "is_prod(exact(args.a))", {"a": "PROD"}, define=define
    ).execution_allowed


def test_a_constant_that_is_passed_with_a_secret_is_not_told():
    entry = {"action": "allow", "redact": ["pin"], "preconditions": ["same(args.pin, '4321')"]}
    decision = Guard(policy(entry, define={"same(a, b)": "a == b"})).decide("t", {"pin": "1111"})
    assert decision.reason == "precondition_contradicted"
    assert "4321" not in decision.human_readable_guidance


def test_earlier_calls_can_be_passed():
    entry = {"action": "allow", "forbid_if": ["after(started.t(a=1), started.t(a=2))"]}
    define = {"after(calls, others)": "calls.since(others)"}
    gate = Guard(policy(entry, define=define), store="memory")
    assert [gate.decide("t", {"a": a}).execution_allowed for a in (2, 1, 3)] == [True, True, False]


def doubling(step, times):
    return {"f0(x)": "x > 0", **{f"f{n + 1}(x)": step.replace("f", f"f{n}") for n in range(times)}}


@pytest.mark.parametrize(
    ("condition", "define", "said"),
    [
        ("owns(1, 2)", OWNS, "owns takes 1 argument, not 2"),
        ("owns", OWNS, "owns takes 1 argument, not 0"),
        ("x(1)", {"x": "1"}, "takes no arguments"),
        ("f(1)", {"f(x)": "f(x - 1)"}, "in terms of itself: f -> f"),
        ("g", {"f(x)": "g", "g": "f(1)"}, "in terms of itself"),
        ("true", {"f(x, x)": "1"}, "named twice"),
        ("true", {"f(x=1)": "1"}, "can't name a parameter"),
        ("true", {"f(x)": "1", "f(y)": "2"}, "defined twice"),
        ("true", {"f(x)": "x +"}, "can't read"),
        ("f(now)", {"f(t)": "t.hour > 1"}, "no field 'hour'"),
        ("f('(')", {"f(p)": "matches(args.a, p)"}, "not a usable regular expression"),
        ("f14(1)", doubling("f(x + x + x + x)", 14), "more than 100000 parts"),
    ],
)
def test_mistakes_are_refused_at_load(condition, define, said):
    found = problems(policy({"action": "allow", "preconditions": [condition]}, define=define))
    assert said in found[0].message


def test_a_repeated_use_is_worked_out_once():
    keys = {"define": doubling("f(x) and f(x) and f(x)", 14), "limits": Limits(measuring_steps=500)}
    assert truth("f14(args.a)", {"a": 1}, **keys) is True
