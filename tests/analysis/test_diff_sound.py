"""`none` is a proof: nothing that differs between two policies is passed over."""

import pytest

from guard import Guard, SigningKey
from guard.analysis import keys, terms
from guard.analysis.bench import Bench
from guard.analysis.cover import bounds_approval
from guard.analysis.diff import diff
from guard.analysis.names import callers
from guard.analysis.sketch import sketches
from guard.conditions import nodes
from tests.analysis.support import loaded, one_agent
from tests.analysis.test_diff import budget, confirmed, leak, pay

SEALS = {"seal_keys": [SigningKey.generate().public_key]}


def verdict(old, new):
    return diff(loaded(old), loaded(new)).verdict


def asks(*tests, varying=("n",), **more):
    return pay(ask_if=list(tests), approval_may_vary=list(varying), **more)


def asked_twice(first, second):
    entries = ({"name": "pay", "action": "ask", "approval_may_vary": e} for e in (first, second))
    return one_agent(*entries)


def test_a_second_ask_if_bounds_an_approval_for_the_session(tmp_path):
    old, new = asks("args.n > 500", "args.n > 5000"), asks("args.n > 500")
    approved, last = confirmed(old, new, tmp_path).calls
    assert 500 < approved["arguments"]["n"] <= 5000 < last["arguments"]["n"]
    assert approved["approvals"][0]["scope"] == "session"
    assert verdict(new, old) == "none"


def test_a_lower_threshold_lets_a_smaller_approval_stand_for_what_may_vary(tmp_path):
    approved, last = confirmed(asks("args.n > 500"), asks("args.n > 5"), tmp_path).calls
    assert 5 < approved["arguments"]["n"] <= 500 < last["arguments"]["n"]
    assert verdict(*(asks(f"args.n > {n}", varying=["note"]) for n in (500, 5))) == "none"


def test_it_bounds_nothing_if_its_argument_cannot_vary():
    old, new = (asks(*e, varying=["note"]) for e in (["args.n > 5", "args.n > 9"], ["args.n > 5"]))
    assert verdict(old, new) == "none"


@pytest.mark.parametrize(("varying", "bounds"), [("n", True), ("note", False)])
def test_check_can_ask_whether_a_condition_bounds_an_approval(varying, bounds):
    policy = loaded(asks("args.n > 5", "args.n > 9", varying=[varying]))
    everyone = callers([policy])
    (sketch,) = sketches([policy], everyone[0])
    assert bounds_approval(Bench([policy], everyone), sketch, [*sketch.roots][1]) == bounds


def labelled(*tests):
    entry = {"name": "pay", "action": "ask", "ask_if": list(tests)}
    return one_agent(entry, {"name": "read", "action": "allow", "returns": {"labels": ["red"]}})


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        (pay(action="ask", approvers=["boss"]), pay(action="ask")),
        (pay(action="ask", approvers=["boss"]), pay(action="ask", approvers=["boss", "clerk"])),
        (pay(action="ask"), pay(action="ask", approval_may_vary=["n"])),
        (asked_twice(["n"], []), asked_twice(["n"], ["n"])),
        (asks("args.n > 9", "args.n < 0"), asks("args.n > 9 or args.n < 0")),
        (pay(ask_if=["args.n > 9"]), asks("args.n > 9")),
        (labelled('session.saw("red")'), labelled()),
        (pay(action="ask", ask_if=["flagged"], top={"claims": {"flagged": {}}}), pay(action="ask")),
    ],
)
def test_an_approval_that_covers_more_is_confirmed(tight, loose, tmp_path):
    assert "approvals" in confirmed(tight, loose, tmp_path).calls[0]
    assert verdict(loose, tight) == "none"


def test_an_approval_is_held_to_the_figures_that_were_shown():
    old = pay(action="ask", ask_if=["cost.n > 0 or cost.n <= 0"], top={"claims": {"cost": {}}})
    new = pay(action="ask", ask_if=["true"], preconditions=["cost.n > 0 or cost.n <= 0"])
    assert verdict(old, new) != "none"


def test_redaction_bears_on_what_is_trusted():
    plain = leak(trusted=["$.to"], test="not trusted(args.to)")
    hidden = leak(trusted=["$.to"], test="not trusted(args.to)")
    hidden["agents"][0]["tools"][1]["redact"] = ["note"]
    assert verdict(plain, hidden) != "none"
    assert verdict(hidden, plain) != "none"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (budget("1"), budget("1", fresh="v2"), "fresh"),
        (*(pay(top={"define": {"most": n}, **SEALS}) for n in (1, 2)), "a seal's use of most"),
        (*(leak(labels=e, test="false") | SEALS for e in (["a"], [])), "a seal's conditions"),
    ],
)
def test_what_no_call_from_an_empty_store_shows_is_possible(old, new, named):
    answer = diff(loaded(old), loaded(new))
    assert answer.verdict == "possible"
    assert named in answer.depends_on[0]


def test_a_loop_that_stops_seeing_an_objects_values_is_no_rewrite():
    old = pay(forbid_if=['any(t == "prod" for t in args.tags)'])
    new = pay(forbid_if=['any(t == "prod" or (false and t != "x") for t in args.tags)'])
    call = {"tags": {"env": "prod"}}
    assert [Guard(e).decide("pay", call, agent_id="bot").decision for e in (old, new)] == [
        "deny",
        "allow",
    ]
    assert verdict(old, new) != "none"


def test_a_key_that_is_not_listed_leaves_every_change_possible(monkeypatch):
    listed = {key: each for key, each in keys.KEYS.items() if key != "audience"}
    monkeypatch.setattr(keys, "KEYS", listed)
    old, tighter = (pay(f"args.n < {n}", top={"audience": "shop"}) for n in (2, 1))
    assert diff(loaded(old), loaded(tighter)).depends_on == ["the key `audience`"]
    assert verdict(old, old) == "none"


def test_the_nodes_that_are_compared_by_their_meaning_have_no_other_fields():
    """`key_of` reads these by name, where it takes every field of any other node."""
    logic = nodes.Not, nodes.Junction, nodes.Choice, nodes.Operation, nodes.Quantifier, nodes.Spend
    assert [" ".join(each.__match_args__) for each in logic] == [
        "operand",
        "needs_all operands direction",
        "test then otherwise direction",
        "operator left right direction",
        "needs_all element loops reads_claims",
        "budget amounts per limit seal distinct",
    ]


def test_declaring_a_near_name_lifts_the_doubt_that_it_cast():
    old, new = (
        pay(forbid_if=["account_locked"], top={"claims": {name: {} for name in names}})
        for names in (["account_locked"], ["account_locked", "acount_locked"])
    )
    claims = [{"predicate": "acount_locked", "status": "verified"}]
    decisions = [Guard(e).decide("pay", agent_id="bot", claims=claims).decision for e in (old, new)]
    assert decisions == ["step_up", "allow"]
    assert verdict(old, new) != "none"


@nodes.node_class
class Novel(nodes.Node):
    hidden: int

    def _spell(self):
        return "novel"


def test_a_new_kind_of_node_is_neither_a_constant_nor_known_by_its_spelling():
    assert not terms.is_closed(Novel(1))
    assert not terms.is_understood(Novel(1))
    assert terms.key_of(Novel(1)) == terms.key_of(Novel(1)) != terms.key_of(Novel(2))


def test_a_new_kind_of_node_may_read_whatever_differs():
    def with_novel(labels):
        policy = loaded(leak(labels=labels, test="false"))
        (condition,) = policy.agents[0].entries[2].conditions
        object.__setattr__(condition, "node", Novel(1))
        return policy

    assert diff(with_novel(["a"]), with_novel(["a"])).verdict == "none"
    assert diff(with_novel(["a"]), with_novel(["b"])).verdict == "possible"


def inert_keys(listed):
    for key, each in listed.items():
        yield from inert_keys(each) if isinstance(each, dict) else [key] * (each == keys.INERT)


def test_the_inert_keys_change_no_verdict():
    def policy(word):
        test = {"when": "p and args.n < 2", "id": word, "message": word}
        rule = {"rule_id": word, "premises": ["q"], "conclusion": "p"}
        return pay(test, top={"version": word, "rules": [rule], "waivers": {word: word}})

    def verdicts(word):
        claims = [{"predicate": "q", "status": "verified"}]
        gate, calls = Guard(policy(word)), [{"n": 1}, {"n": 2}, {}]
        return [gate.decide("pay", each, agent_id="bot", claims=claims).decision for each in calls]

    inert = " ".join(sorted({*inert_keys(keys.KEYS)}))
    assert inert == "amounts id message notify rule_id version waivers"
    assert verdicts("one") == verdicts("two") == ["allow", "deny", "step_up"]
    assert verdict(policy("one"), policy("two")) == "none"
