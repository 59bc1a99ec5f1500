"""Work that would run away is refused by a count, and no condition makes the gate fail."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import Limits, PolicyError
from guard.conditions.functions import FUNCTIONS, METHODS
from tests.policy.support import decide, verified

FEW_STEPS = Limits(measuring_steps=20_000)


def repeated(first, step, times):
    steps = {f"d{n + 1}": step.replace("d", f"d{n}") for n in range(times)}
    return {"d0": first, **steps, "last": f"d{times}"}


@pytest.mark.parametrize(
    ("condition", "define"),
    [
        ("any(a + b + c < 0 for a in args.xs for b in args.xs for c in args.xs)", {}),
        ("any(args.absent for a in args.xs for b in args.xs)", {}),
        ("len([args.text.split() for a in [1, 2, 3]]) < 0", {}),
        ("last < 0", repeated("99999", "d * d", 12)),
        ("last < 0", repeated("1 / 3", "d * d", 14)),
        ('"1e999999999" < 0', {}),
        ("len(last) < 0", repeated("'ab'", "d + d", 28)),
        ("len(last) < 0", repeated("[1]", "d + d", 28)),
        ("last != last", repeated("[1]", "[d, d, d]", 28)),
        ("len({last}) < 0", repeated("[1]", "[d, d, d]", 28)),
    ],
)
def test_runaway_work_is_refused(condition, define):
    arguments = {"xs": list(range(1000)), "text": "a " * 10_000}
    decision = decide("forbid_if", condition, arguments, define=define, limits=FEW_STEPS)
    assert decision.to_dict(full=True)["reason"] == "limit_reached"


def test_too_many_links_are_refused():
    decision = decide("forbid_if", "len(links(args.a)) < 0", {"a": "a.com+" * 10_001})
    assert decision.reason == "limit_reached"


def test_a_shared_define_is_worked_out_once():
    define = repeated("1 < 0", "d or d or d", 25)
    assert decide("forbid_if", "last", define=define, limits=FEW_STEPS).execution_allowed


def test_a_pattern_cannot_backtrack():
    decision = decide("forbid_if", 'matches(args.a, "^(a+)+$")', {"a": "a" * 100_000 + "b"})
    assert decision.execution_allowed


LEAVES = (
    "args args.a args.a args.b user now p q(1) x 0 -1 0.5 1e999 1/3 true null '' 'a' '5' [] {1} "
    "'2026-01-01' '9999-12-31T23:59:59-12:00' days(999999999) hours(0) [[1,2]]"
)
FORMS = [
    *(f"(A {sign} B)" for sign in ["+", "-", "*", "/", "==", "<", ">=", "in", "and", "or"]),
    *(f"{name}({inside})" for name in [*FUNCTIONS, "any", "q"] for inside in ["A", "A, B"]),
    *(f"(A).{name}({inside})" for name in METHODS for inside in ["", "B"]),
    *["(not A)", "(-A)", "(A)[B]", "[A, B]", "{A, B}", "{A: B}", "(A if B else p)"],
    *["[A for x in B]", "all(A for x, y in B)", "{x: A for x in B if A}"],
]
CONDITIONS = st.recursive(
    st.sampled_from(LEAVES.split()),
    lambda inner: st.builds(
        lambda form, a, b: form.replace("A", a).replace("B", b),
        st.sampled_from(FORMS),
        inner,
        inner,
    ),
    max_leaves=6,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=1), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(CONDITIONS | st.text(max_size=8), VALUES, VALUES)
def test_no_condition_makes_the_gate_fail(condition, a, b):
    keys = {"declared": {"p": {}, "q": {}, "x": {}}, "claims": [verified("q", 1, value=b)]}
    try:
        decision = decide("forbid_if", condition, {"a": a, "b": b}, **keys)
    except PolicyError:
        return
    assert decision.to_dict(full=True)["reason"] != "gate_error"
