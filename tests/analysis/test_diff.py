from copy import deepcopy
from decimal import Decimal
from pathlib import Path

import pytest

from guard import Guard, SigningKey
from guard.analysis import diff as diffing
from guard.analysis.diff import diff
from guard.common.errors import LimitError
from guard.solver.search import SearchLimits
from tests.analysis.support import assert_more_lenient, loaded, one_agent
from worldstate_providers.exact import dumps

AIRLINE = (Path(__file__).parents[2] / "scenarios/tau_airline/policy.yaml").read_text("utf-8")


def pay(*conditions, **keys):
    top = keys.pop("top", {})
    entry = {"name": "pay", "action": "allow", "preconditions": list(conditions), **keys}
    return one_agent(entry, **top)


def fenced(**keys):
    return one_agent({"name": "read", **keys})


def leak(labels=("private",), trusted=(), test='session.saw("private")'):
    return one_agent(
        {"name": "read", "action": "allow", "returns": {"labels": labels, "trusted": trusted}},
        {"name": "peek", "action": "allow", "returns": {"labels": ["private"]}},
        {"name": "mail", "action": "allow", "forbid_if": [test]},
    )


def budget(amount, **keys):
    return pay(spend={"pot": amount}, top={"budgets": {"pot": {"limit": 3, **keys}}})


def vips(*names):
    claims = [{"predicate": "vip", "arguments": [name], "status": "verified"} for name in names]
    return pay("vip(user)", top={"world_state": {"claims": claims}})


def checked(**constraints):
    return fenced(action="allow", constraints=constraints)


def derived(*premises):
    return pay("p(user)", top={"rules": [{"premises": premises, "conclusion": "p(A)"}]})


def confirmed(old, new, folder):
    answer = diff(loaded(old), loaded(new))
    assert answer.verdict == "confirmed", answer
    assert_more_lenient(answer.witness, old, new, folder)
    return answer.witness


REWRITES = [
    (pay("args.n <= 100"), pay("not 100 < args.n")),
    (pay("args.n <= 100"), pay("args.n < 100.0 or args.n == 100", "args.n < 500")),
    (pay("args.n <= 100"), pay("small", top={"define": {"small": "args.n <= 50 * 2"}})),
    (pay("args.n <= 100"), pay(forbid_if=["args.n > 100"])),
    (pay('args.c in ["a", "b"]'), pay('args.c == "b" or args.c == "a"')),
    (pay("args.a <= args.b"), pay("not args.b < args.a")),
    (pay("p and q"), pay("q", "p")),
    (pay("all(x > 0 for x in args.xs)"), pay("not any(y <= 0 for y in args.xs)")),
    (pay('args.s.startswith("ab")'), pay('like(args.s, "ab*")')),
    (fenced(allow=["a/**", "b/**"]), fenced(allow=["b/**", "a/**"])),
    (pay("args.a + args.b < 5"), pay("5 > args.b + args.a")),
    (pay("sum(args.xs) + args.n * 2 <= args.m"), pay("2 * args.n + sum(args.xs) <= args.m")),
    (pay('args.to in [user, "desk"]'), pay('args.to in ["desk", user]')),
    (pay(forbid_if=["done.pay()"]), pay(forbid_if=["len(done.pay()) > 0"])),
    (checked(sql={"tables": ["a", "b"]}), checked(sql={"tables": ["b", "a"]})),
    (derived("q(A, B)", "r(B)"), derived("r(Other)", "q(A, Other)")),
]


@pytest.mark.parametrize(("one", "other"), REWRITES)
def test_a_rewrite_is_no_change(one, other):
    assert diff(loaded(one), loaded(other)).verdict == "none"
    assert diff(loaded(other), loaded(one)).verdict == "none"


def test_one_cent_is_a_change(tmp_path):
    witness = confirmed(pay("args.n <= 100"), pay("args.n <= 100.01"), tmp_path)
    assert witness.calls == [{"tool": "pay", "arguments": {"n": Decimal("100.01")}, "claims": []}]


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        (pay("args.n < 100"), pay("args.n <= 100")),
        (pay('args.c in ["a"]'), pay('args.c in ["a", "b"]')),
        (pay("p", "q"), pay("p")),
        (pay(ask_if=["args.n > 5"]), pay(ask_if=["args.n > 6"])),
        (pay(action="ask"), pay()),
        (pay(ask_if=['not all(from_goal(args.get(k)) for k in ["a", "b"])']), pay()),
        (pay("from_goal(args.to)"), pay()),
        (pay("done.pay(id=args.id) or p"), pay("done.pay(id=args.id) or p or q")),
        (pay("len(started.pay()) < 2"), pay("len(started.pay()) < 3")),
        (pay(), pay(top={"default": "ask"})),
        (pay(), pay(name="pay*")),
        (pay(), {"agents": [{"id": "bo?", "tools": [{"name": "pay", "action": "allow"}]}]}),
        (pay(), pay(top={"tool_aliases": {"wire": "pay"}})),
        ({"agents": [pay()["agents"][0] | {"require_seal": True}]}, pay()),
        (fenced(allow="docs/a/**"), fenced(allow="docs/**")),
        (fenced(allow="**", deny=["*.pem", "*.env"]), fenced(allow="**", deny="*.pem")),
        (budget("args.n"), budget("args.n", limit=4)),
        (budget("1"), budget("1", limit=4)),
        (budget("args.n"), budget("args.n", over="ask")),
        (leak(), leak(labels=[])),
        (checked(sql={"tables": ["a"]}), checked(sql={"tables": ["a", "b"]})),
        (checked(sql={"max_rows": 10}), checked(sql={"max_rows": 11})),
        (checked(http={"hosts": ["a.test"]}), checked(http={"hosts": ["b.test", "a.test"]})),
        (checked(shell={"commands": ["ls"]}), checked(shell={"commands": ["ls", "rm"]})),
        (checked(shell={"deny_flags": ["-f", "-r"]}), checked(shell={"deny_flags": ["-f"]})),
        (leak(test="not trusted(args.to)"), leak(trusted=["$.to"], test="not trusted(args.to)")),
    ],
)
def test_a_loosening_is_confirmed_and_its_reverse_is_proved_safe(tight, loose, tmp_path):
    confirmed(tight, loose, tmp_path)
    assert diff(loaded(loose), loaded(tight)).verdict == "none"


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        (vips("ann"), vips("ann", "bo")),
        (pay("p"), pay("p", top={"rules": [{"premises": ["q"], "conclusion": "p"}]})),
        (pay("p"), pay("p", top={"aliases": {"q": "p"}})),
        tuple(pay("p", top={"claims": {"p": {"max_age": age}}}) for age in ("5m", "1h")),
        tuple(pay("p.n > 1", top={"claims": {"p": {"sources": s}}}) for s in (["a"], ["a", "b"])),
        (budget("args.n"), budget("args.n / 2")),
        (budget("1", window="2h"), budget("1", window="1h")),
        (budget("args.n"), budget("args.n", window="month")),
        (pay('args.s == "a"'), pay('args.s.lower() == "a"')),
        (derived("q(A, B)", "r(B)"), derived("q(B, A)", "r(B)")),
        (fenced(allow="a/**"), fenced(allow="a/**", argument="path")),
        tuple(checked(schema={"properties": {"n": {"const": n}}}) for n in ("0.5", Decimal("0.5"))),
        (checked(http={"hosts": ["a.example"]}), checked(http={"hosts": ["*.example"]})),
        (checked(path={"roots": ["/a/b"]}), checked(path={"roots": ["/a"]})),
        tuple(checked(schema={"properties": {"n": {"maximum": most}}}) for most in (5, 6)),
    ],
)
def test_changes_beneath_the_conditions_are_confirmed(tight, loose, tmp_path):
    confirmed(tight, loose, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (pay("args.a + args.b < 5"), pay("args.a < 5 - args.b"), "args.a < 5 - args.b"),
        (pay('matches(args.s, "^a+$")'), pay('matches(args.s, "^aa*$")'), "^aa*$"),
        (pay(), pay(top={"seal_keys": [SigningKey.generate().public_key]}), "seal_keys"),
        (pay('args.a + args.b == "xy"'), pay('args.b + args.a == "xy"'), "args.b + args.a"),
        (budget("1", limit=5000), budget("1", limit=5001), "spent of pot"),
        (pay(top={"sessions": {"max_pending_approvals": 0}}), pay(), "max_pending_approvals"),
        (
            pay(
                action="ask",
                spend={"pot": "1"},
                top={"budgets": {"pot": {"limit": 1, "over": "ask"}}},
            ),
            pay(action="ask"),
            "`spend`",
        ),
    ],
)
def test_what_it_cannot_see_into_is_named(old, new, named):
    answer = diff(loaded(old), loaded(new))
    assert (answer.verdict, answer.witness) == ("possible", None)
    assert any(named in each for each in answer.depends_on)


def test_ending_a_conflict_in_the_standing_claims_is_no_proof():
    claims = [{"predicate": "p", "polarity": sign, "status": "verified"} for sign in "+-"]
    old = pay("p or true", top={"world_state": {"claims": claims}})
    assert Guard(old).decide("pay", agent_id="bot").reason == "conflict"
    assert diff(loaded(old), loaded(pay("p or true"))).depends_on == ["the conflict over p"]


def test_a_claim_is_not_the_function_that_it_shadows():
    test = 'domain(args.to) == "a.test"'
    shadowed = pay(test, top={"claims": {"domain": {}}})
    assert diff(loaded(pay(test)), loaded(shadowed)).verdict != "none"


def test_one_path_in_two_folders_is_two_worlds(tmp_path):
    def beside(folder, *names):
        (folder := tmp_path / folder).mkdir()
        (folder / "world.json").write_text(dumps(vips(*names)["world_state"]))
        policy = pay("vip(user)", top={"world_state": {"type": "file", "path": "world.json"}})
        (folder / "policy.yaml").write_text(dumps(policy))
        return Guard.from_file(folder / "policy.yaml")._core.policy

    old = beside("old", "ann")
    assert diff(old, beside("same", "ann")).verdict == "none"
    assert diff(old, beside("new", "ann", "bo")).witness.user == "bo"


def test_a_short_witness_is_tried_before_a_long_one(tmp_path):
    """An allow would take a hundred calls to show, and a step-up takes one."""

    def refunds(limit):
        top = {"budgets": {"pot": {"limit": limit}}}
        return pay(ask_if=["args.n > 30"], spend={"pot": "args.n"}, top=top)

    assert len(confirmed(refunds(3000), refunds(9000), tmp_path).calls) == 1


def airline_conditions():
    tools = loaded(AIRLINE).source.data["agents"][0]["tools"]
    return [
        pytest.param(at, index, id=f"{each['id']}-{at}")
        for at, tool in enumerate(tools)
        for index, each in enumerate(tool.get("preconditions", ()))
    ]


@pytest.mark.parametrize(("at", "index"), airline_conditions())
def test_dropping_any_airline_condition_is_confirmed(at, index, tmp_path):
    new = deepcopy(loaded(AIRLINE).source.data)
    del new["agents"][0]["tools"][at]["preconditions"][index]
    confirmed(AIRLINE, new, tmp_path)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("args.user_id == user", 'args.user_id in [user, "admin"]'),
        ("booking.user_id == user", 'booking.user_id == user or user == "admin"'),
        ("len(args.passengers) <= 5", "len(args.passengers) <= 6"),
        ('"certificate")]) <= 1', '"certificate")]) <= 2'),
        ('"gift_card")]) <= 3', '"gift_card")]) <= 4'),
        ("args.nonfree_baggages == max", "args.nonfree_baggages <= max"),
        ('booking.cabin != "basic_economy" or', 'booking.cabin != "basic" or'),
        ("and first_leg.origin == booking.flights[0].origin", ""),
        ("args.cabin == booking.cabin or", 'args.cabin in [booking.cabin, "business"] or'),
        (">= booking.total_baggages", ">= booking.total_baggages - 1"),
        ('not in ["landed", "flying"]', 'not in ["landed"]'),
        ("hours(24)", "hours(25)"),
        ('or booking.cabin == "business"', 'or booking.cabin in ["business", "economy"]'),
        ('in ["silver", "gold"]', 'in ["silver", "gold", "regular"]'),
    ],
)
def test_easing_any_airline_condition_is_confirmed(was, now, tmp_path):
    assert was in AIRLINE
    confirmed(AIRLINE, AIRLINE.replace(was, now), tmp_path)


def test_a_limit_is_never_a_proof(monkeypatch):
    old, new = loaded(pay("args.n < 2")), loaded(pay("args.n < 1"))
    monkeypatch.setattr("guard.analysis.bench.SearchLimits", lambda: SearchLimits(facts=5))
    with pytest.raises(LimitError):
        diff(old, new)
    assert diffing.beside_draft(old, new)["verdict"] == "limit"


def test_a_shadow_run_comes_with_the_diff():
    gate = Guard(pay("args.n <= 100"))
    answer = gate.handle({"op": "shadow_draft", "draft": dumps(pay("args.n <= 101"))})
    assert answer["analysis"] == {
        "verdict": "confirmed",
        "summary": "A call of pay by bot goes from deny (precondition_contradicted) to allow.",
        "witness": {
            "agent_id": "bot",
            "tool": "pay",
            "arguments": {"n": 101},
            "user": None,
            "claims": [],
            "old": {"decision": "deny", "reason": "precondition_contradicted"},
            "new": {"decision": "allow", "reason": "allowed"},
        },
        "depends_on": [],
    }


def test_a_draft_makes_it_open_no_file(tmp_path):
    absent = {"world_state": {"type": "file", "path": str(tmp_path / "absent.yaml")}}
    draft = dumps(pay("p", top=absent))
    answer = Guard(pay("p", "q")).handle({"op": "shadow_draft", "draft": draft})
    assert answer["analysis"]["verdict"] == "confirmed"
