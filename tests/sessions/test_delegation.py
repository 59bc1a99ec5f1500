"""A sub-agent under another id, and calls that run long after they were first allowed."""

import pytest
from pydantic import BaseModel, Field

from guard import Guard, PermissionDeniedError, issue_seal
from tests.sessions.support import KEY, Clock, policy

PAY = {"name": "pay", "action": "allow"}
POLICY = {
    "seal_keys": [KEY.public_key],
    "budgets": {"money": {"limit": 1000}},
    "agents": [
        {
            "id": "clerk",
            "tools": [{**PAY, "forbid_if": ["args.n == 3"], "spend": {"money": "args.n"}}],
        },
        {"id": "treasury", "tools": [PAY, {"name": "wire", "action": "allow"}]},
    ],
}


def treasury_under(**root):
    parent = issue_seal(KEY, goal="Pay", agent_id="clerk", budgets={"money": 10}, **root)
    return Guard(POLICY, store="memory").session(
        seal=issue_seal(KEY, parent=parent, agent_id="treasury")
    )


def test_a_parent_without_tools_hands_down_only_what_its_own_agent_may_do():
    child = treasury_under()
    assert child.decide("wire").reason == "outside_seal"
    reasons = [child.decide("pay", {"n": n}).reason for n in (3, 6, 6)]
    assert reasons == ["outside_seal", "allowed", "budget_exceeded"]


def test_a_parent_may_hand_down_a_tool_by_name():
    assert treasury_under(tools=["wire"]).decide("wire").execution_allowed


def test_a_cooling_off_period_starts_when_the_call_is_revalidated():
    pay = {"name": "pay", "forbid_if": ["any(c.age < hours(24) for c in started.change())"]}
    gate = Guard(policy("change", pay), clock=(clock := Clock()), store="memory")
    change = gate.decide("change")
    clock.move(hours=25)
    assert gate.revalidate(change.decision_id).valid
    assert gate.decide("pay").reason == "forbidden"


def test_an_approval_for_the_session_can_be_withdrawn():
    gate = Guard(policy({"name": "pay", "action": "ask"}))
    session = gate.session()
    approval = session.decide("pay").approval_id
    gate.approve(approval, "max", scope="session")
    assert session.decide("pay").execution_allowed
    gate.approve(approval, "max", granted=False)
    assert session.decide("pay").reason == "approval_rejected"


def test_protect_shows_the_policy_a_models_excluded_fields():
    class Payment(BaseModel):
        amount: int = Field(exclude=True)

    rule = {"name": "pay", "preconditions": ['args.payment.get("amount", 0) < 10']}
    pay = Guard(policy(rule)).session().protect(lambda payment: "paid", tool="pay")
    assert pay(Payment(amount=9)) == "paid"
    with pytest.raises(PermissionDeniedError):
        pay(Payment(amount=99))
