"""The proofs hold where seals, observing, includes and rejections meet."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from guard import Guard
from guard.analysis.check import check
from guard.analysis.diff import diff
from guard.analysis.reach import Hijack
from guard.analysis.spend import max_spend
from tests.analysis.brute.policies import load
from tests.analysis.support import loaded, one_agent
from tests.analysis.test_diff import confirmed, pay
from tests.analysis.test_diff_sound import SEALS, verdict

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def team(*tests, boss="boss", **top):
    agents = [{"id": boss, "tools": [{"name": "pay", "action": "allow", "forbid_if": [*tests]}]}]
    helper = {"id": "helper", "tools": [{"name": "*", "action": "allow"}]}
    return {"agents": agents + [helper] * (boss == "boss"), **SEALS, **top}


def observed(bound):
    return {"when": f"args.n > {bound}", "mode": "observe"}


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        (team('agent != "boss"'), team()),
        (team(observed(5)), team(observed(9))),
        (team(observed(5), boss="*"), team(observed(9), boss="*")),
        (team("args.n > 5", mode="observe"), team("args.n > 9", mode="observe")),
    ],
)
def test_entries_are_compared_as_a_seal_hands_them_down(tight, loose, tmp_path):
    parent, child = confirmed(tight, loose, tmp_path).seals
    assert parent["agent_id"] != child["agent_id"]
    assert verdict(loose, tight) == "none"
    assert verdict(tight | {"seal_keys": []}, loose | {"seal_keys": []}) == "none"


def test_a_condition_that_stops_only_a_sub_agent_is_not_idle():
    def codes(policy):
        return {each.details["code"] for each in check(loaded(policy), NOW).findings}

    assert "never_matters" not in codes(team('agent != "boss"'))
    assert "never_matters" in codes(team('agent != "boss"', seal_keys=[]))


def test_approvers_matter_when_only_a_seal_asks(tmp_path):
    tight, loose = pay(approvers=["boss"], top=SEALS), pay(top=SEALS)
    assert "approvals" in confirmed(tight, loose, tmp_path).calls[0]
    assert verdict(loose, tight) == "none"


def test_a_teams_request_is_answered_apart_from_the_policys():
    own, teams = (
        pay(ask=each, argument="to", approval_may_vary=["to"])["agents"][0]["tools"][0]
        for each in "ab"
    )
    split, joined = one_agent(own, team=one_agent(teams)), one_agent(own, teams)
    assert diff(load(split), load(joined)).verdict == "confirmed"
    assert diff(load(joined), load(split)).verdict == "none"


def test_a_shorter_timeout_ends_a_rejection_sooner(tmp_path):
    def later(policy):
        clock = [NOW]
        with Guard(policy, store="memory", clock=lambda: clock[0]) as gate:
            asked = gate.decide("pay", agent_id="bot", user="ann")
            gate.approve(asked.approval_id, "max", granted=False)
            clock[0] += timedelta(minutes=90)
            return gate.decide("pay", agent_id="bot", user="ann").decision

    short, long = pay(action="ask"), pay(action="ask", top={"sessions": {"approval_timeout": "2h"}})
    assert (later(long), later(short)) == ("deny", "step_up")
    assert "how long a rejection stands" in diff(loaded(long), loaded(short)).depends_on[0]
    assert "approvals" in confirmed(short, long, tmp_path).calls[0]


def test_only_a_change_to_the_programs_is_left_open():
    def policy(bound, effect):
        return pay(f"args.n < {bound}", top={"programs": {"mytool": {"does": effect}}})

    assert verdict(policy(2, "read"), policy(1, "read")) == "none"
    assert verdict(policy(2, "delete"), policy(2, "read")) == "possible"


@pytest.mark.parametrize(
    ("guard", "found"),
    [
        ("trusted(links(args.body))", "confirmed"),
        ('from_goal(args.get("cc"))', "confirmed"),
        ('trusted(args.get("cc", []) + links(args.body))', "confirmed"),
        ('trusted(args.get("cc") or [])', "confirmed"),
        ("trusted(args.to)", "none"),
        ('trusted([args.to] + args.get("cc", []))', "none"),
    ],
)
def test_tracing_what_a_call_can_leave_out_guards_nothing(guard, found):
    assert check(loaded(pay(guard)), NOW).verdict == found


def test_a_strict_bound_is_confirmed_to_within_a_cent_for_each_call():
    policy = pay("args.n < 100", spend={"pot": "args.n"}, top={"budgets": {"pot": {"limit": 999}}})
    answer = max_spend(Hijack(loaded(policy), depth=3), "pot")
    assert (answer.verdict, answer.summary[:10]) == ("confirmed", "Nearly 300")
    assert (answer.details["at_least"], answer.details["at_most"]) == (Decimal("299.97"), 300)


def test_a_key_that_is_held_to_one_time_still_has_many_pots():
    budgets = {"budgets": {"pot": {"limit": 10, "per": ["args.at"]}}}
    policy = pay('args.at == time("2026-01-01T00:00:00Z")', spend={"pot": "args.n"}, top=budgets)
    with Guard(policy, store="memory") as gate:
        for at in ("2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00"):
            assert gate.decide("pay", {"at": at, "n": 10}, agent_id="bot").execution_allowed
    assert max_spend(Hijack(loaded(policy), depth=2), "pot").details["at_most"] == 20
