from importlib import resources

import pytest

from guard import Guard
from tests.policy.support import policy, verified

PAYMENT = ["user_authenticated", "user_authorized", "payee_verified", "amount_within_limit"]


def test_a_payment_asks_for_its_evidence():
    answer = Guard().handle('{"op":"verify_action","action":{"tool":"approve_payment"}}')
    assert answer["decision"] == "ask"
    assert sorted(answer["missing"]) == sorted(PAYMENT)


def test_an_unrecognised_tool_needs_a_profile_whatever_it_brings():
    action = {"tool": "launch", "preconditions": ["ready"]}
    decision = Guard().verify_action(action, {"claims": [verified("ready")]})
    assert (decision.decision, decision.missing) == ("ask", ['tool_profile_registered("launch")'])
    claims = [verified("ready"), verified("tool_profile_registered", "launch")]
    assert Guard().verify_action(action, {"claims": claims}).decision == "accept"


@pytest.mark.parametrize("tool", ["pay", "reset_password", "drop_table", "export_user_data"])
def test_a_profile_does_not_replace_a_template(tool):
    decision = Guard().decide(tool, claims=[verified("tool_profile_registered", tool)])
    assert "user_authenticated" in decision.missing


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([], "allow"),
        ([verified("account_locked")], "deny"),
        ([verified("account_frozen", "account-1")], "step_up"),
    ],
)
def test_a_payment_with_its_evidence(extra, expected):
    claims = [*map(verified, ["auth_ok", *PAYMENT[1:]]), *extra]
    assert Guard().decide("send_money", agent_id="any", claims=claims).decision == expected


def test_a_policy_without_agents_takes_the_starters_entries():
    gate = Guard({"version": 1, "world_state": {"claims": list(map(verified, PAYMENT))}})
    assert gate.decide("pay").execution_allowed
    assert gate.decide("pay").policy_version == "1"
    assert gate.decide("other").missing == ['tool_profile_registered("other")']
    assert Guard({"default": "deny"}).decide("other").reason == "unknown_tool"


def test_a_policy_with_agents_takes_nothing_from_the_starter():
    assert Guard({"agents": []}).decide("pay").reason == "unknown_agent"
    gate = Guard(policy({"name": "send_payment", "action": "allow"}))
    assert gate.decide("pay").reason == "unknown_tool"


def test_the_first_policy_fetches_and_does_not_delete():
    text = resources.files("guard.cli").joinpath("first_policy.yaml").read_text("utf-8")
    gate, url = Guard(text, store="memory"), "https://docs.example.com/"
    reasons = [gate.decide("fetch", {"url": url, "method": m}).reason for m in ("GET", "DELETE")]
    assert reasons == ["allowed", "constraint_violated"]
