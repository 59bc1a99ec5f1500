"""No respelling, wrapping or open call gets a fresh pot or an empty history."""

import pytest

from tests.sessions.support import policy

UNKNOWN = "invalid_input"


def refund(kind, condition):
    return {"name": "refund", kind: [condition]}


@pytest.mark.parametrize(
    ("kind", "condition", "refusal"),
    [
        ("forbid_if", "done.refund(order=args.order)", "forbidden"),
        ("forbid_if", "len(done.refund(order=args.order)) >= 1", "forbidden"),
        ("preconditions", "not done.refund(order=args.order)", "precondition_contradicted"),
        (
            "preconditions",
            "sum(1 for c in done.refund(order=args.order)) < 1",
            "precondition_contradicted",
        ),
        (
            "preconditions",
            "all(false for c in done.refund(order=args.order))",
            "precondition_contradicted",
        ),
        ("preconditions", "len(done.refund(order=args.order)) == 0", UNKNOWN),
    ],
)
@pytest.mark.parametrize(
    ("status", "order"), [(None, "a7"), ("unknown", "a7"), ("succeeded", " A7")]
)
def test_done_in_a_prohibition_misses_no_open_or_respelt_call(
    make, kind, condition, refusal, status, order
):
    gate = make(policy(refund(kind, condition)))
    first = gate.decide("refund", {"order": "a7"})
    if status:
        gate.record_result(first.decision_id, status)
    assert gate.decide("refund", {"order": order}).reason == refusal
    gate.record_result(gate.decide("refund", {"order": "b"}).decision_id, "failed")
    assert gate.decide("refund", {"order": "b"}).reason == "allowed"


def test_an_open_calls_result_is_not_taken_for_harmless(make):
    gate = make(
        policy("check", refund("forbid_if", 'any(c.result == "high" for c in done.check())'))
    )
    check = gate.decide("check")
    assert gate.decide("refund").reason == UNKNOWN
    gate.record_result(check.decision_id, "succeeded", "low")
    assert gate.decide("refund").reason == "allowed"


@pytest.mark.parametrize("source", ["done", "started"])
def test_history_that_grants_stays_exact(make, source):
    gate = make(policy("check", refund("preconditions", f"{source}.check(order=args.order)")))
    gate.record_result(gate.decide("check", {"order": "Ab3X"}).decision_id, "succeeded")
    reasons = [gate.decide("refund", {"order": each}).reason for each in ("Ab3X", "aB3x")]
    assert reasons == ["allowed", "precondition_contradicted"]


@pytest.mark.parametrize("key", [["17"], {"id": "17"}, None])
def test_a_list_an_object_or_null_is_no_key(make, key):
    pay = {"name": "pay", "spend": {"cap": 1}}
    budgets = {"cap": {"limit": 5, "per": ["args.order"]}}
    gate = make(
        policy(pay, refund("forbid_if", "started.refund(order=args.order)"), budgets=budgets)
    )
    assert [gate.decide(tool, {"order": key}).reason for tool in ("pay", "refund")] == [UNKNOWN] * 2


def test_exact_makes_one_a_key(make):
    pay = {"name": "pay", "spend": {"cap": 1}}
    budgets = {"cap": {"limit": 1, "per": ["exact(args.order)"]}}
    once = refund("forbid_if", "started.refund(order=exact(args.order))")
    gate = make(policy(pay, once, budgets=budgets))
    for tool, refusal in (("pay", "budget_exceeded"), ("refund", "forbidden")):
        assert [gate.decide(tool, {"order": [1]}).reason for _ in "12"] == ["allowed", refusal]


@pytest.mark.parametrize(
    "earlier", [{"order": ["17", "18"]}, {"order": {"id": 17}}, {"Order": "17"}]
)
@pytest.mark.parametrize("is_indexed", [False, True])
def test_another_tools_call_is_found_however_it_wrapped_the_key(make, earlier, is_indexed):
    gate = make(policy("cancel", refund("forbid_if", "started.cancel(order=args.order)")))
    if is_indexed:
        assert gate.decide("refund", {"order": "17"}).reason == "allowed"
    cancel = gate.decide("cancel", earlier)
    assert [gate.decide("refund", {"order": each}).reason for each in ("17", "19")] == [
        "forbidden",
        "allowed",
    ]
    gate.record_result(cancel.decision_id, "failed")
    assert gate.decide("refund", {"order": "17"}).reason == "allowed"


def test_a_key_that_the_tools_own_call_lacks_is_unknown(make):
    gate = make(policy(refund("forbid_if", "started.refund(ordr=args.order)")))
    (finding,) = gate.decide("refund", {"order": "1"}).findings
    assert finding.code == UNKNOWN
    assert "did you mean 'order'?" in finding.message


@pytest.mark.parametrize("tool", ["Refund", " refund", "GIVE_BACK"])
def test_a_respelt_tool_has_the_same_history(make, tool):
    once = refund("forbid_if", "started.refund(order=args.order)")
    gate = make(policy("*", once, tool_aliases={"give_back": "refund"}))
    assert [gate.decide(each, {"order": 1}).reason for each in (tool, tool, "refund")] == [
        "allowed",
        "forbidden",
        "forbidden",
    ]


def test_a_redacted_result_is_not_taken_for_another_value(make):
    reused = refund("forbid_if", "any(c.result.card == args.card for c in done.pay())")
    gate = make(policy({"name": "pay", "redact": ["card"]}, reused))
    paid = gate.decide("pay", {"card": "4111-2222"})
    gate.record_result(paid.decision_id, "succeeded", {"card": "4111-2222"})
    assert gate.decide("refund", {"card": "4111-2222"}).reason == UNKNOWN


FLOOR = "sum(c.args.delta for c in {}.refund(account=args.account)) + args.delta"


@pytest.mark.parametrize("history", ["started", "done"])
@pytest.mark.parametrize("account", ["a", "A", "a ", ["a"]])
@pytest.mark.parametrize(("kind", "test"), [("preconditions", ">= -100"), ("forbid_if", "< -100")])
def test_a_floor_counts_the_calls_that_a_ceiling_would(make, history, account, kind, test):
    gate = make(policy(refund(kind, f"{FLOOR.format(history)} {test}")))
    assert gate.decide("refund", {"account": "a", "delta": -100}).execution_allowed
    assert not gate.decide("refund", {"account": account, "delta": -100}).execution_allowed
    assert gate.decide("refund", {"account": "b", "delta": -100}).execution_allowed


@pytest.mark.parametrize(("sign", "test"), [(1, "<= 100"), (-1, ">= -100")])
@pytest.mark.parametrize(
    ("account", "status", "is_allowed"),
    [("a", "succeeded", True), ("A", "succeeded", False), ("a", "unknown", False)],
)
def test_only_a_certain_call_makes_room_in_a_sum(make, sign, test, account, status, is_allowed):
    gate = make(policy(refund("preconditions", f"{FLOOR.format('done')} {test}")))
    first = gate.decide("refund", {"account": account, "delta": -50 * sign})
    gate.record_result(first.decision_id, status)
    later = gate.decide("refund", {"account": "a", "delta": 150 * sign})
    assert later.execution_allowed is is_allowed


@pytest.mark.parametrize("checks", ["done.check(id=args.id)", "checks"])
def test_only_a_later_open_call_puts_the_last_result_in_doubt(make, checks):
    entries = {"name": "check"}, refund("preconditions", f"{checks}[-1].result.ok")
    gate = make(policy(*entries) | {"define": {"checks": "done.check(id=args.id)"}})
    reasons = []
    for status, result in [("unknown", None), ("succeeded", {"ok": True}), ("unknown", None)]:
        gate.record_result(gate.decide("check", {"id": 1}).decision_id, status, result=result)
        reasons.append(gate.decide("refund", {"id": 1}).reason)
    assert reasons == [UNKNOWN, "allowed", UNKNOWN]


def test_a_key_that_is_part_of_the_calls_own_argument_is_unknown(make):
    gate = make(policy(refund("forbid_if", "started.refund(to=domain(args.to))")))
    assert gate.decide("refund", {"to": "ann@shop.example"}).reason == UNKNOWN


def test_a_negative_amount_makes_no_room_until_its_call_has_succeeded(make):
    gate = make(policy(refund("preconditions", f"{FLOOR.format('started')} <= 100")))
    first = gate.decide("refund", {"account": "a", "delta": -1000})
    assert gate.decide("refund", {"account": "a", "delta": 900}).decision == "deny"
    gate.record_result(first.decision_id, "succeeded")
    assert gate.decide("refund", {"account": "a", "delta": 900}).decision == "allow"
