"""Every plan for a generated policy is carried out through a real gate, whole and less a step."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import combinations

from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from tests.remedies.support import Host, claim
from tests.sessions.support import START

CLAIMS = ["a", "b", "c", 'owns("ann", "k")']
VALUES = {'order("k")': {"total": 10**6}}

claims = st.sampled_from(["a", "b", "not c", "owns(user, args.id)", "derived"])
small = st.sampled_from(["50", "99.5", "120"]).flatmap(
    lambda bound: st.sampled_from([f"args.amount <= {bound}", f"args.amount < {bound}"])
)
earlier = st.sampled_from(
    [
        "done.check(id=args.id)",
        "done.sign(id=args.id)",
        "any(each.age >= hours(2) for each in done.check(id=args.id))",
    ]
)
later = st.just('now >= time("2030-03-02T08:00:00Z")')
inside = st.sampled_from(
    ["args.amount <= (500 if b else 60)", "args.amount <= order(args.id).total"]
)
objections = st.sampled_from(
    [
        "c",
        "not a",
        "args.amount > 100",
        "args.amount >= 70 and b",
        "any(each.age < hours(5) for each in started.sign(id=args.id))",
    ]
)


def trees(leaves):
    def joined(parts):
        return st.tuples(parts, st.sampled_from(["and", "or", "or"]), parts).map(
            lambda each: "({} {} {})".format(*each)
        )

    return st.recursive(leaves, joined, max_leaves=3)


def entries(name, leaves, objections, most, spend):
    return st.fixed_dictionaries(
        {
            "name": st.just(name),
            "action": st.sampled_from(["allow", "allow", "allow", "ask"]),
            "preconditions": st.lists(trees(leaves), min_size=most // 2, max_size=most),
        },
        optional={
            "forbid_if": st.lists(objections, max_size=1),
            "ask_if": st.lists(objections, max_size=1),
            "approvers": st.sampled_from([["manager"], ["manager", "owner"]]),
            "spend": st.just({"pot": spend}),
        },
    )


@st.composite
def policies(draw):
    pot = {
        "limit": draw(st.sampled_from([100, 250])),
        "window": draw(st.sampled_from(["6h", "day"])),
        "over": draw(st.sampled_from(["deny", "ask"])),
    }
    leaves = st.one_of(claims, small, earlier, later, inside)
    plain = st.sampled_from(["c", "not a"])
    tools = [
        draw(entries("pay", leaves, objections, 2, "args.amount")),
        draw(entries("check", claims | later, plain, 1, "10")),
        draw(entries("sign", claims | st.just("done.check(id=args.id)"), plain, 1, "10")),
        {"name": "pay", "approvers": draw(st.sampled_from([["manager"], ["auditor"]]))},
        {"name": "other", "action": "allow", "spend": {"pot": "args.amount"}},
    ]
    return {
        "claims": {"a": {"max_age": "1h"}, "b": {}, "c": {}, "owns": {}, "order": {}},
        "rules": [
            {"premises": ["a", "b"], "conclusion": "derived"},
            {"premises": ["not c"], "conclusion": "derived"},
        ],
        "budgets": {"pot": pot},
        "agents": [{"id": "*", "tools": tools}],
    }


known = st.dictionaries(st.sampled_from(CLAIMS), st.sampled_from(["", "", "not "]), max_size=2)
pasts = st.lists(
    st.sampled_from([("check", {"id": "k"}), ("sign", {"id": "k"}), ("other", {"amount": 80})]),
    max_size=2,
)
amounts = st.sampled_from([40, 110, Decimal("130.25"), 300])


@settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(policies(), known, pasts, amounts)
def test_each_plan_ends_in_an_allow_and_has_no_spare_step(policy, known, past, amount):
    verified = {sign + literal for literal, sign in known.items()}
    arguments = {"id": "k", "amount": amount}

    def host():
        claims = [claim(each, observed_at=START) for each in sorted(verified)]
        host = Host(policy, claims=claims, values=VALUES)
        for call in past:
            host.run(*call)
            host.clock.move(minutes=10)
        return host

    def works(plan):
        with host() as fresh:
            return fresh.follow(plan, "pay", arguments)

    with host() as asker:
        decision = asker.ask("pay", arguments, dry_run=True)
        plans = decision.remedies
    event(f"{len(plans)} plans" if not decision.execution_allowed else "allowed")
    assert len(plans) <= 3
    assert not (plans and decision.execution_allowed)

    for plan in plans:
        assert works(plan), plan
        for at, step in enumerate(plan):
            event(step["kind"])
            before, after = plan[:at], plan[at + 1 :]
            assert not works([*before, *after]), (plan, step)
            if step["kind"] == "evidence":
                literal = step["literal"]
                assert f"not {literal}".removeprefix("not not ") not in verified
            if step["kind"] == "lower":
                assert not works([*before, {**step, "amount": step["amount"] + 1}, *after]), plan
            if step["kind"] == "wait" and not any(each["kind"] == "call" for each in after):
                sooner = datetime.fromisoformat(step["until"]) - timedelta(seconds=1)
                assert not works([*before, {**step, "until": sooner.isoformat()}, *after]), plan

    if not plans and not decision.execution_allowed and decision.reason != "forbidden":
        # Brute force finds no way with one or two claims either.
        open_claims = [each for each in CLAIMS if each not in known]
        literals = [*open_claims, *(f"not {each}" for each in open_claims), *VALUES]
        for chosen in (*combinations(literals, 1), *combinations(literals, 2)):
            assert not works([{"kind": "evidence", "literal": each} for each in chosen]), chosen
