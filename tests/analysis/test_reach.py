from decimal import Decimal

import pytest

from guard.analysis.reach import Hijack, reach
from guard.analysis.sketch import PLAIN_SEAL
from guard.analysis.spend import max_spend
from tests.analysis.support import loaded, one_agent, replayed

PAYS = {"spend": {"pot": "args.n"}}
DAILY = {"per": ["args.to"], "window": "day"}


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


def test_a_proof_names_the_lookups_of_every_call_on_the_way():
    tools = tool("a", action="ask"), tool("b", "done.a()"), tool("send", "session.done.b()")
    policy = loaded(one_agent(*tools[:2], tools[2] | PAYS, budgets={"pot": {"limit": 5}}))
    for answer in (reach(Hijack(policy, "send")), max_spend(Hijack(policy), "pot")):
        assert answer.verdict == "none"
        assert answer.summary.endswith("no call of a on record from elsewhere.")


@pytest.mark.parametrize(
    "grant",
    [
        {"agents": [{"id": "bot", "tools": [tool("*") | PAYS]}]},
        one_agent(default={"action": "allow"} | PAYS),
    ],
)
def test_a_tool_that_only_the_seal_looks_up(run, grant):
    policy = grant | {"budgets": {"pot": {"limit": 5}}}
    seals = [seal(tools=["v*", {"name": "send", "preconditions": ["done.verify()"]}])]
    assert run(policy, seals=seals) == ["verify", "send"]
    assert max_spend(Hijack(loaded(policy), "send", seals=seals), "pot").details["at_most"] == 5


def test_a_label_outlasts_a_call_that_fails(run):
    reader = tool("read", returns={"labels": ["private"]})
    policy = one_agent(reader, tool("send", forbid_if=["started.read()"]))
    assert run(policy, after_label="private") == ["read", "send"]


def test_a_call_may_stay_open_but_one_that_succeeded_stays_so(run):
    waiting = tool("send", "started.a()", "not exact(done.a())")
    assert run(one_agent(tool("a"), waiting)) == ["a", "send"]
    last = tool("send", "done.b()", forbid_if=["started.a()"])
    assert run(one_agent(tool("a"), tool("b", "done.a()"), last)) == "none"
    assert run(one_agent(tool("a"), tool("b", "started.a()"), last)) != "none"


@pytest.mark.parametrize(
    ("steps", "test"),
    [
        (10, "done.step{}(id=args.id)"),
        (5, "done.step{}(id=args.id)[-1].result == 'ok'"),
        (10, "last.step{}(id=args.id).result == 'ok'"),
        (5, "done.step{}(id=args.id).since(started.amend(id=args.id)).by(user).within(hours(1))"),
        (10, "done.tick(id=args.id, item={})"),
    ],
)
def test_a_checklist_is_worked_through(run, steps, test):
    tools = map(tool, ["tick", "amend", *(f"step{at}" for at in range(steps))])
    policy = one_agent(*tools, tool("send", *map(test.format, range(steps))))
    assert len(run(policy)) == steps + 1
    assert run(policy, depth=steps) == "none"


@pytest.mark.parametrize(
    ("own", "link"),
    [
        ("args.id.startswith('T-')", "done.step{0}(id=args.id)"),
        ("args.id > {}", "done.step{0}(id=args.id).since(done.step{1}(id=args.id))"),
    ],
)
def test_each_step_of_a_checklist_may_have_a_say_in_the_key(run, own, link):
    tools = (tool(f"step{at}", own.format(at)) for at in range(10))
    links = ["done.step0(id=args.id)", *(link.format(at + 1, at) for at in range(9))]
    assert len(run(one_agent(*tools, tool("send", *links)))) == 11


def test_one_user_cannot_be_two(run):
    second = tool("send", "done.a(id=args.id)", forbid_if=["done.a(id=args.id).by(user)"])
    assert run(one_agent(tool("a"), second)) == "none"


def test_what_is_only_observed_stops_no_run(run):
    closed = one_agent(tool("a", action="deny"), tool("send", "done.a()"))
    assert run(closed) == "none"
    closed["agents"][0]["tools"][0]["mode"] = "observe"
    closed["agents"][0]["tools"].append(tool("a"))
    assert run(closed) == ["a", "send"]
    assert run(one_agent(tool("a"), mode="observe")) == ["send"]
    assert run(one_agent(tool("a"), mode="observe"), agent="stranger") == ["send"]


def test_a_confirmation_is_no_way_through(run):
    assert run(one_agent(tool("send", confirm="user"))) == "none"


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
        ({}, {"window": "day"}, {"seals": [seal(budgets={"pot": 2500})]}, 2500, 2500),
        ({}, DAILY, {}, 8000, 8000),
        ({"ask_if": ["args.n > 300"]}, DAILY, {}, 2400, 2400),
        ({"preconditions": ["args.to == user"]}, DAILY, {}, 1000, 1000),
        ({"forbid_if": ["args.to not in ['a', 'b']", "args.n > 700"]}, DAILY, {}, 2000, 2000),
        ({"preconditions": ["args.to == 'a' or args.n < 5"]}, DAILY, {"depth": 1}, 1000, 1000),
        ({"preconditions": ["done.verify(who=args.to)"]}, DAILY, {}, 4000, 4000),
        ({}, DAILY | {"per": ["order(args.id).customer"]}, {}, 8000, 8000),
        ({"spend": {"pot": "args.n", "monthly": "args.n"}}, DAILY, {}, 2500, 2500),
        ({}, {"limit": "900 if vip(user) else 100"}, {}, 900, 900),
        ({}, {"limit": "account(user).limit"}, {"seals": [seal(budgets={"pot": 7})]}, 7, 7),
        ({"spend": {"pot": "1"}}, {"limit": 3, "distinct": "args.to"}, {}, 3, 3),
        ({"spend": {"pot": "1"}}, {"limit": 30, "distinct": "args.to"}, {"depth": 1}, 30, 30),
        (
            {"spend": {"pot": "1"}, "preconditions": ["args.to.endswith('@a')"]},
            {"limit": 3, "distinct": "args.to"},
            {},
            3,
            3,
        ),
        ({"ask_if": ["args.n >= 300"]}, {}, {}, 1000, 1000),
        ({"mode": "observe"}, {}, {"seals": [seal(budgets={"pot": 1500})]}, 1500, 1500),
        ({}, {"limit": 10**12}, {}, 10**12, 10**12),
        ({"action": "ask"}, {}, {}, 0, 0),
    ],
)
def test_the_most_that_can_be_spent(entry, pot, options, least, most, tmp_path):
    paying = tool("pay", spend={"pot": "args.n"}) | entry
    budgets = {"pot": {"limit": 1000, **pot}, "monthly": {"limit": 2500, "window": "month"}}
    policy = one_agent(paying, tool("verify"), budgets=budgets)
    answer = max_spend(Hijack(loaded(policy), **options), "pot")
    assert (answer.details["at_least"], answer.details["at_most"]) == (least, most)
    assert answer.verdict == ("confirmed" if most else "none")
    assert answer.summary.startswith("Nearly") == (least != most)
    assert not most or not replayed(answer.witness, policy, tmp_path).mismatches


@pytest.mark.parametrize(
    ("entry", "limit", "cause"),
    [({"mode": "observe"}, 1000, "mode: observe"), ({}, "account(user).limit", "the limit")],
)
def test_a_budget_that_bounds_nothing(entry, limit, cause, tmp_path):
    policy = one_agent(tool("pay") | PAYS | entry, budgets={"pot": {"limit": limit}})
    answer = max_spend(Hijack(loaded(policy)), "pot")
    assert answer.details["at_most"] is None
    assert answer.details["at_least"] >= 1000
    assert cause in answer.depends_on[0]
    assert not replayed(answer.witness, policy, tmp_path).mismatches


def test_a_value_that_is_counted_already_takes_no_more(run):
    counting = {"spend": {"pot": "1"}}
    tools = tool("a") | counting, tool("send", "done.a()") | counting
    assert run(one_agent(*tools, budgets={"pot": {"limit": 1, "distinct": "args.to"}})) != "none"


@pytest.mark.parametrize(("window", "most"), [("1m", 400), ("24h", 200)])
def test_a_rate_limit_can_be_waited_out(window, most, tmp_path):
    paying = tool("pay", "args.n <= 100", spend={"pot": "args.n", "rate": "1"})
    budgets = {"pot": {"limit": 1000, "window": "24h"}, "rate": {"limit": 2, "window": window}}
    policy = one_agent(paying, budgets=budgets)
    answer = max_spend(Hijack(loaded(policy), depth=4), "pot")
    assert (answer.details["at_least"], answer.details["at_most"]) == (most, most)
    assert not replayed(answer.witness, policy, tmp_path).mismatches


def test_the_way_may_be_prepared_in_an_earlier_window(tmp_path):
    tools = tool("a", spend={"rate": "1"}), tool("pay", "done.a()", spend={"pot": "5", "rate": "1"})
    budgets = {"pot": {"limit": 1000, "window": "day"}, "rate": {"limit": 1, "window": "day"}}
    answer = max_spend(Hijack(loaded(policy := one_agent(*tools, budgets=budgets))), "pot")
    assert (answer.details["at_least"], answer.details["at_most"]) == (5, 5)
    assert not replayed(answer.witness, policy, tmp_path).mismatches


def test_a_tool_that_the_seal_shuts_out_opens_no_pot():
    policy = one_agent(
        tool("pay") | PAYS, tool("gift") | PAYS, budgets={"pot": {"limit": 9, **DAILY}}
    )
    seals = [seal(tools=[{"name": "pay", "preconditions": ["args.to == 'bo'"]}])]
    details = max_spend(Hijack(loaded(policy), seals=seals), "pot").details
    assert (details["at_least"], details["at_most"]) == (9, 9)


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
