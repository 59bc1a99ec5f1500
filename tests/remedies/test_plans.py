"""What a plan may hold, and what it must not."""

from datetime import timedelta
from decimal import Decimal

import pytest

from guard import issue_seal
from tests.remedies.support import Host, claim, outline
from tests.sessions.support import KEY, START, policy
from worldstate_providers import WorldState


def pay(*others, claims=None, **entry):
    keys = {key: entry.pop(key) for key in ("rules", "budgets", "seal_keys") if key in entry}
    return policy(
        {"name": "pay", **entry}, *others, **keys, **({"claims": claims} if claims else {})
    )


def plans(rules, arguments=None, **options):
    """Of a call to `pay`. Each is seen to work."""
    with Host(rules, **options) as host:
        refused = host.ask("pay", arguments)
        found = outline(refused)
    assert not refused.execution_allowed
    for plan in refused.remedies:
        with Host(rules, **options) as host:
            assert host.follow(plan, "pay", arguments)
    return found


def test_the_three_cheapest_come_first():
    rules = pay("check", preconditions=["args.n < 5 or done.check() or (a and b and c) or d"])
    assert plans(rules, {"n": 9}) == [
        [("evidence", "d")],
        [("call", "check", {})],
        [("evidence", "a"), ("evidence", "b"), ("evidence", "c")],
    ]


def test_a_call_has_its_own_steps_before_it():
    rules = pay(
        {"name": "sign", "preconditions": ["done.check(doc=args.doc)"], "action": "ask"},
        {"name": "check", "preconditions": ["scanned(args.doc)"]},
        preconditions=["any(c.age >= hours(1) for c in done.sign(doc=args.id))"],
    )
    assert plans(rules, {"id": "d1"}) == [
        [
            ("evidence", 'scanned("d1")'),
            ("call", "check", {"doc": "d1"}),
            ("approval", []),
            ("call", "sign", {"doc": "d1"}),
            ("wait", "2030-03-01T13:00:00Z"),
        ]
    ]


def test_a_call_is_made_for_each_item():
    rules = pay("check", preconditions=["all(done.check(id=id) for id in args.ids)"])
    [plan] = plans(rules, {"ids": [1, 2, 3, 4]})
    assert plan == [("call", "check", {"id": id}) for id in (1, 2, 3, 4)]


def test_calls_are_put_in_an_order_that_works():
    rules = pay(
        "close",
        {"name": "edit", "forbid_if": ["started.close()"]},
        preconditions=["done.close()", "done.edit()"],
    )
    assert plans(rules) == [[("call", "edit", {}), ("call", "close", {})]]


@pytest.mark.parametrize(
    "check",
    [
        {"action": "deny"},
        {"preconditions": ["done.pay()"]},
        {"preconditions": ["args.unknown == 1"]},
    ],
)
def test_a_call_that_cannot_be_shown_to_be_allowed_is_no_step(check):
    assert plans(pay({"name": "check", **check}, preconditions=["done.check()"])) == []


def test_the_amount_leaves_room_for_what_an_earlier_step_spends():
    rules = pay(
        {"name": "check", "spend": {"pot": "10"}},
        preconditions=["done.check()"],
        spend={"pot": "args.amount"},
        budgets={"pot": {"limit": 100}},
    )
    assert plans(rules, {"amount": 95}) == [[("call", "check", {}), ("lower", "amount", 90)]]


@pytest.mark.parametrize(
    ("condition", "amount", "largest"),
    [
        ("args.amount < 100", 120, 99),
        ("args.amount < 100", Decimal("120.55"), Decimal("99.99")),
        ("args.amount <= 100", "120.55", 100),
        ("args.amount * 3 <= 100", 120, 33),
        ("0 < args.amount <= 0.5", 120, Decimal("0.5")),
        ("args.amount <= 10 or 50 <= args.amount <= 60", 10**30, 60),
    ],
)
def test_the_largest_amount_that_fits(condition, amount, largest):
    found = plans(pay(preconditions=[condition]), {"amount": amount})
    assert found == [[("lower", "amount", largest)]]


def test_a_smaller_cut_with_an_approval_is_a_plan_of_its_own():
    rules = pay(preconditions=["args.amount <= 1000"], ask_if=["args.amount > 500"])
    assert plans(rules, {"amount": 1200}) == [
        [("lower", "amount", 500)],
        [("lower", "amount", 1000), ("approval", [])],
    ]


def test_an_id_is_not_an_amount():
    assert plans(pay(preconditions=["args.account != 17"]), {"account": 17}) == []


def test_each_entrys_approvers_get_a_step_unless_one_person_will_do():
    rules = pay(
        {"name": "p*", "approvers": ["manager", "owner"]},
        {"name": "*", "approvers": ["auditor", "risk"]},
        action="ask",
        approvers=["manager"],
    )
    assert plans(rules) == [[("approval", ["manager"]), ("approval", ["auditor", "risk"])]]


def test_an_approval_goes_when_its_call_turns_out_to_be_spare():
    rules = pay(
        {"name": "check", "action": "ask"},
        preconditions=["b or any(c.age >= hours(2) for c in done.check())"],
        action="ask",
        approvers=["auditor"],
    )
    assert plans(rules) == [
        [("evidence", "b"), ("approval", ["auditor"])],
        [
            ("approval", []),
            ("call", "check", {}),
            ("wait", "2030-03-01T14:00:00Z"),
            ("approval", ["auditor"]),
        ],
    ]


def test_an_approval_on_file_is_not_asked_for_again():
    with Host(pay(action="ask", preconditions=["a"])) as host:
        host.supplied = ["a"]
        host.gate.approve(host.ask("pay").approval_id, "max")
        host.supplied = []
        assert outline(host.ask("pay")) == [[("evidence", "a")]]


def test_a_derived_claim_is_traced_to_its_premises():
    rules = pay(
        preconditions=["may_pay(user)"],
        rules=[
            {"premises": ["known(U)", "not locked(U)"], "conclusion": "may_pay(U)"},
            {"premises": ["owner(U)"], "conclusion": "may_pay(U)"},
        ],
    )
    claims = [claim('known("ann")'), claim('not owner("ann")')]
    assert plans(rules, claims=claims) == [[("evidence", 'not locked("ann")')]]
    assert plans(rules, claims=[*claims, claim('locked("ann")')]) == []


def test_no_call_sets_a_prohibition_aside():
    rules = pay("freeze", "thaw", forbid_if=["started.freeze() and not done.thaw()"])
    with Host(rules) as host:
        assert host.run("freeze")
        assert host.ask("pay").remedies == []
        assert host.follow([{"kind": "call", "tool": "thaw", "arguments": {}}], "pay")


@pytest.mark.parametrize(
    ("entry", "verified"),
    [
        ({"forbid_if": ["p"]}, claim("p")),
        ({"preconditions": ["p"]}, claim("not p")),
        ({"preconditions": ["p.score > 5"]}, claim("p", value={"score": 1})),
    ],
)
def test_a_verified_fact_is_not_waited_out(entry, verified):
    rules = pay(claims={"p": {}}, ask_if=['now < time("2030-03-05")'], **entry)
    assert plans(rules, claims=[{**verified, "expires_at": START + timedelta(hours=1)}]) == []


WAITS = ["a", 'now >= time("2030-03-05")']


def test_a_claim_that_lapses_during_a_wait_is_verified_again():
    claims = [claim("a", expires_at=START + timedelta(hours=1))]
    assert plans(pay(preconditions=WAITS), claims=claims) == [
        [("wait", "2030-03-05T00:00:00Z"), ("evidence", "a")]
    ]


def test_a_route_is_not_asked_by_the_search_and_will_renew_its_own_claims():
    class Route:
        predicates, asked = ("a",), 0

        def fetch(self, query):
            self.asked += 1
            return WorldState(claims=[claim("a")])

    rules, route = pay(claims={"a": {"max_age": "1h"}}, preconditions=WAITS), Route()
    with Host(rules, providers=[route]) as host:
        refused = host.ask("pay")
        assert outline(refused) == [[("wait", "2030-03-05T00:00:00Z")]]
        assert route.asked == 1
        assert host.follow(refused.remedies[0], "pay")


@pytest.mark.parametrize(("days", "expected"), [(1, []), (9, [[("wait", "2030-03-05T00:00:00Z")]])])
def test_no_wait_outlasts_the_seal(days, expected):
    rules = pay(preconditions=WAITS[1:], seal_keys=[KEY.public_key])
    with Host(rules) as host:
        seal = issue_seal(KEY, goal="Pay", expires_in=timedelta(days=days), now=START)
        session = host.gate.session(seal=seal)
        assert outline(session.decide("pay")) == expected


def test_a_wait_that_would_end_an_idle_session_says_so():
    with Host(pay(preconditions=WAITS[1:])) as host:
        [[step]] = host.gate.session().decide("pay").remedies
    assert step["message"].endswith(", and keep the session in use meanwhile.")


def test_a_search_too_large_gives_nothing_and_changes_no_answer():
    with Host(pay(preconditions=["all(owns(id) for id in args.ids)"])) as host:
        answer = host.ask("pay", {"ids": list(range(300))}, response_mode="full").to_dict()
    assert (answer["reason"], answer["remedies"]) == ("precondition_not_verified", [])
