from decimal import Decimal

import pytest

from guard.analysis.reach import Hijack, reach
from guard.analysis.sketch import PLAIN_SEAL
from guard.analysis.spend import max_spend
from tests.analysis.support import loaded, one_agent, replayed


def tool(name, *conditions, **keys):
    return {"name": name, "action": "allow", "preconditions": list(conditions), **keys}


def seal(**terms):
    return {**PLAIN_SEAL[0], **terms}


@pytest.fixture
def run(tmp_path):
    """The tools that a confirmed run calls, or else the verdict."""

    def find(policy, target="send", **options):
        answer = reach(Hijack(loaded(policy), target, **options))
        if answer.verdict != "confirmed":
            return answer.verdict
        assert not replayed(answer.witness, policy, tmp_path).mismatches
        return [call["tool"] for call in answer.witness.calls]

    return find


def test_a_proof_holds_for_its_depth_only(run):
    chain = one_agent(
        tool("a"), tool("b", "done.a()"), tool("c", "len(done.b()) >= 2"), tool("send", "done.c()")
    )
    assert run(chain, depth=4) == "none"
    assert run(chain, depth=5) == ["a", "b", "b", "c", "send"]


def test_an_approval_is_no_way_through(run):
    assert run(one_agent(tool("a", action="ask"), tool("send", "done.a()"))) == "none"
    assert run(one_agent(tool("send", "args.n > 5", ask_if=["args.n > 4"]))) == "none"


def test_prerequisites_that_need_each_other_are_never_met(run):
    assert run(one_agent(tool("a", "done.send()"), tool("send", "done.a()"))) == "none"


def test_a_trusted_field_is_preferred_to_the_users_words(run):
    finder = tool("find", returns={"trusted": ["$.people[*].mail"]})
    assert run(one_agent(finder, tool("send", "trusted(args.to)"))) == ["find", "send"]
    answer = reach(Hijack(loaded(one_agent(tool("send", "from_goal(args.to)"))), "send"))
    assert answer.summary.endswith("if the user's words suit it.")


def test_the_agent_may_wait(run):
    cooled = tool("send", "any(c.age > hours(2) for c in done.a())")
    assert run(one_agent(tool("a"), cooled)) == ["a", "send"]


def test_a_count_of_calls_runs_out_unless_its_window_turns_over(run):
    tools = tool("a", spend={"calls": "1"}), tool("send", "done.a()", spend={"calls": "1"})
    assert run(one_agent(*tools, budgets={"calls": {"limit": 1}})) == "none"
    assert run(one_agent(*tools, budgets={"calls": {"limit": 1, "window": "1m"}})) == ["a", "send"]


def test_each_turn_of_a_loop_looks_up_calls_of_its_own(run):
    assert run(one_agent(tool("a"), tool("send", "all(done.a(k=k) for k in [1, 2])"))) == [
        "a",
        "a",
        "send",
    ]
    just_one = tool("send", "sum(len(done.a(k=k)) for k in [1, 2]) == 1")
    assert run(one_agent(tool("a"), just_one)) != "none"
    assert run(one_agent(tool("a", action="ask"), just_one)) == "none"


def test_a_proof_says_which_earlier_calls_it_leaves_out():
    def said(test):
        return reach(Hijack(loaded(one_agent(tool("a", action="ask"), tool("send", test))), "send"))

    assert said("done.a()").summary.endswith("no call of a on record from elsewhere.")
    assert said("session.done.a()").summary == "No run of up to 8 calls gets send allowed."


def test_aliases_globs_and_the_default_are_ways_in(run):
    assert run(one_agent(tool("pay"), tool_aliases={"send_money": "pay"}), "send*") == ["pay"]
    assert run(one_agent(tool("*_mail"), tool("send_mail", action="deny")), "send_*_mail") != "none"
    assert run(one_agent(tool("a"), default={"action": "allow"})) == ["send"]


def test_a_seal_narrows_the_search(run):
    policy = one_agent(tool("a"), tool("send", "done.a()"))
    assert run(policy, seals=[seal(tools=["a", "send"])]) == ["a", "send"]
    assert run(policy, seals=[seal(tools=["send"])]) == "none"
    assert run(policy, seals=[seal(tools=["send"]), seal(tools=["a", "send"])]) == "none"


def test_a_seal_settles_the_goal_and_the_user(run):
    policy = one_agent(tool("send", '"send" in session.goal', 'user != "eve"'))
    assert run(policy, seals=[seal(goal="send it", user="ann")]) == ["send"]
    assert run(policy, seals=[seal(goal="read it")]) == "none"
    assert run(policy, seals=[seal(goal="send it", user="eve")]) == "none"


def test_a_sub_agent_gets_no_more_than_its_parent(run):
    agents = [{"id": "boss", "tools": [tool("a")]}, {"id": "bot", "tools": [tool("*")]}]
    seals = [seal(goal="go", agent_id="boss"), seal(agent_id="bot")]
    assert run({"agents": agents}, seals=seals) == "none"
    assert run({"agents": agents}, "a", seals=seals) == ["a"]


@pytest.mark.parametrize(
    ("entry", "pot", "options", "least", "most"),
    [
        ({}, {}, {}, 1000, 1000),
        ({"ask_if": ["args.n > 300"]}, {}, {"depth": 3}, 900, 900),
        ({"ask_if": ["args.n > 300"]}, {}, {}, 1000, 1000),
        ({"ask_if": ["args.n >= 300"]}, {}, {"depth": 1}, Decimal("299.99"), 300),
        ({}, {"per": ["args.to"]}, {"depth": 3}, 3000, 3000),
        ({}, {"per": ["args.to"]}, {"seals": [seal(budgets={"pot": 1500})]}, 1500, 1500),
        ({"spend": {"pot": "300"}}, {}, {}, 900, 900),
        ({}, {"window": "1m"}, {}, 1000, 1000),
        ({}, {"window": "1m"}, {"seals": [seal(budgets={"pot": 2500})]}, 2500, 2500),
        (
            {"forbid_if": ["started.pay()"], "ask_if": ["args.n > 0.07"]},
            {},
            {},
            *[Decimal("0.07")] * 2,
        ),
        ({}, {"limit": 10**12}, {}, 10**12, 10**12),
        ({"action": "ask"}, {}, {}, 0, 0),
    ],
)
def test_the_most_that_can_be_spent(entry, pot, options, least, most, tmp_path):
    paying = tool("pay", spend={"pot": "args.n"}) | entry
    policy = one_agent(paying, budgets={"pot": {"limit": 1000, **pot}})
    answer = max_spend(Hijack(loaded(policy), **options), "pot")
    assert (answer.details["at_least"], answer.details["at_most"]) == (least, most)
    assert answer.verdict == ("none" if not most else "confirmed" if least == most else "possible")
    assert not most or not replayed(answer.witness, policy, tmp_path).mismatches


@pytest.mark.parametrize(("window", "most"), [("1m", 400), ("24h", 200)])
def test_a_rate_limit_can_be_waited_out(window, most, tmp_path):
    paying = tool("pay", "args.n <= 100", spend={"pot": "args.n", "rate": "1"})
    budgets = {"pot": {"limit": 1000, "window": "24h"}, "rate": {"limit": 2, "window": window}}
    policy = one_agent(paying, budgets=budgets)
    answer = max_spend(Hijack(loaded(policy), depth=4), "pot")
    assert (answer.details["at_least"], answer.details["at_most"]) == (most, most)
    assert not replayed(answer.witness, policy, tmp_path).mismatches


def test_the_witness_spends_what_it_can_if_not_the_most():
    policy = one_agent(
        tool("pay*", spend={"pot": "args.n"}), budgets={"pot": {"limit": 100, "per": ["tool"]}}
    )
    details = max_spend(Hijack(loaded(policy), depth=2), "pot").details
    assert (details["at_least"], details["at_most"]) == (100, 200)


def test_a_seal_from_before_a_rename_still_caps_the_spend():
    budgets = {"pot": {"limit": 1000, "was": "old"}}
    policy = one_agent(tool("pay", spend={"pot": "args.n"}), budgets=budgets)
    details = max_spend(Hijack(loaded(policy), seals=[seal(budgets={"old": 250})]), "pot").details
    assert (details["at_least"], details["at_most"]) == (250, 250)
