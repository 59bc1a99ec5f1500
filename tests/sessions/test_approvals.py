from datetime import timedelta

import pytest

from guard import RefusedError
from tests.sessions.support import START, policy, statements, verified

PAY = {
    "name": "pay",
    "ask_if": ["args.amount > 500", "flagged"],
    "forbid_if": ["frozen"],
    "approvers": ["Manager", "owner"],
    "approval_may_vary": ["memo"],
    "redact": ["card"],
}
CLAIMS = {"flagged": {}, "frozen": {}}
POLICY = policy(PAY, {**PAY, "name": "wire"}, {"name": "mail", "action": "ask"}, claims=CLAIMS)
SOFT = policy(
    {"name": "pay", "spend": {"money": "args.amount"}},
    budgets={"money": {"limit": 100, "over": "ask"}},
)
CALL = {"amount": 600, "to": "bob", "memo": "rent", "card": "4111-1111"}


@pytest.fixture
def gate(make):
    return make(POLICY)


def grant(gate, decision, **options):
    assert decision.reason == "approval_required"
    return gate.approve(decision.approval_id, "max", ["manager"], **options)


def refusal(gate, decision, *answer, **options):
    with pytest.raises(RefusedError) as refused:
        gate.approve(decision.approval_id, *answer, **options)
    return refused.value.code


def test_an_approval_is_used_once_and_stands_in_the_proof(make, store):
    gate = make(POLICY, store=store)
    asked = gate.decide("pay", CALL, user="ann")
    assert gate.decide("pay", CALL, user="ann").approval_id == asked.approval_id
    [listed] = gate.approvals()
    assert listed["arguments"] == {"amount": 600, "to": "bob", "memo": "rent"}
    assert (listed["redacted"], listed["roles"]) == (["card"], [["manager", "owner"]])
    grant(make(POLICY, store=store), asked)
    assert gate.decide("pay", CALL, user="ann", dry_run=True).execution_allowed
    allowed = gate.decide("pay", CALL, user="ann")
    assert allowed.execution_allowed
    assert asked.approval_id in statements(allowed)
    assert "max" in statements(allowed)
    assert gate.decide("pay", CALL, user="ann").approval_id not in (None, asked.approval_id)
    assert refusal(gate, asked, "max", ["manager"]) == "approval_closed"


@pytest.mark.parametrize("scope", ["once", "session"])
@pytest.mark.parametrize(
    "change",
    [
        {"agent_id": "other"},
        {"user": "bob"},
        {"user": None},
        {"session": "other"},
        {"session": None},
        {"tool": "wire"},
        {"arguments": CALL | {"amount": 601}},
        {"arguments": CALL | {"amount": "600"}},
        {"arguments": CALL | {"to": "Bob"}},
        {"arguments": CALL | {"card": "5500-0000"}},
        {"arguments": CALL | {"cc": None}},
        {"arguments": {"amount": 600, "memo": "rent", "card": "4111-1111"}},
        {"claims": [verified("flagged")]},
    ],
)
def test_an_approval_is_bound_to_the_call_and_its_findings(gate, change, scope):
    gate.session(session="own"), gate.session(session="other")
    request = {"tool": "pay", "arguments": CALL, "agent_id": "a", "user": "ann", "session": "own"}
    grant(gate, gate.decide(**request), scope=scope)
    assert gate.decide(**request | change).reason == "approval_required"
    assert gate.decide(**request).reason == "allowed"


def test_an_approval_answers_nothing_else_and_a_refusal_does_not_use_it_up(gate):
    grant(gate, gate.decide("pay", CALL))
    frozen = gate.decide("pay", CALL, claims=[verified("frozen")])
    assert (frozen.reason, frozen.approval_id) == ("forbidden", None)
    assert gate.decide("pay", CALL, cancelled=True).reason == "cancelled"
    assert gate.decide("pay", {"amount": "many"}).approval_id is None
    assert gate.decide("pay", CALL).reason == "allowed"


def test_a_rejection_is_final(gate):
    asked = gate.decide("pay", CALL)
    assert grant(gate, asked, granted=False)["status"] == "rejected"
    assert refusal(gate, asked, "max", ["manager"]) == "approval_closed"
    assert gate.decide("pay", CALL).reason == "approval_rejected"


def test_an_approval_expires_by_the_later_clock(gate, clock):
    unanswered = gate.decide("wire", CALL)
    grant(gate, gate.decide("pay", CALL))
    late = gate.decide("pay", CALL, now=START + timedelta(hours=1), dry_run=True)
    assert late.reason == "approval_required"
    clock.move(minutes=59)
    assert gate.decide("pay", CALL, dry_run=True).reason == "allowed"
    clock.move(minutes=1)
    assert gate.decide("pay", CALL, now=START, dry_run=True).reason == "approval_required"
    assert refusal(gate, unanswered, "max", ["manager"]) == "approval_closed"
    assert len(gate.approvals("expired")) == 2
    clock.move(days=2)
    gate.decide("mail")
    clock.move(hours=5)  # Only now is the leap of two days believed.
    gate.decide("mail")
    assert [each["tool"] for each in gate.approvals(None)] == ["mail", "mail"]


def test_session_scope_lasts_as_long_as_the_session(gate, clock):
    with gate.session(session="s") as session:
        grant(gate, session.decide("pay", CALL), scope="session")
        for memo in ("rent", "rent", "food"):
            clock.move(hours=5)
            assert session.decide("pay", CALL | {"memo": memo}).reason == "allowed"
    assert gate.session(session="s").decide("pay", CALL).reason == "approval_required"


def test_nothing_may_vary_under_a_single_approval(gate):
    session = gate.session()
    grant(gate, session.decide("pay", CALL))
    assert session.decide("pay", CALL | {"memo": "food"}).reason == "approval_required"


def test_every_entry_that_asks_must_let_the_argument_vary(make):
    gate = make(policy(PAY, {"name": "p*", "action": "ask"}, claims=CLAIMS))
    session = gate.session()
    grant(gate, session.decide("pay", CALL), scope="session")
    assert session.decide("pay", CALL | {"memo": "food"}).reason == "approval_required"


def test_session_scope_needs_a_session(gate):
    assert refusal(gate, gate.decide("mail"), "max", scope="session") == "invalid_input"


def test_session_scope_covers_one_overrun_and_no_second(make):
    gate = make(SOFT)
    session = gate.session()
    grant(gate, session.decide("pay", CALL), scope="session")
    assert [session.decide("pay", CALL).reason for _ in "12"] == ["allowed", "approval_required"]


def test_an_approved_overrun_expires_even_in_session_scope(make, clock):
    gate = make(SOFT)
    session = gate.session()
    grant(gate, session.decide("pay", CALL), scope="session")
    clock.move(hours=1)
    assert session.decide("pay", CALL, now=START).reason == "approval_required"


def test_each_entry_needs_one_of_its_roles(make):
    gate = make(policy(PAY, {"name": "p*", "approvers": ["finance"]}, claims=CLAIMS))
    session = gate.session(user="ann")
    asked = session.decide("pay", CALL)
    assert refusal(gate, asked, "joe", ["intern"]) == "approver_refused"
    assert refusal(gate, asked, "joe", granted=False) == "approver_refused"
    assert gate.approve(asked.approval_id, "max", [" OWNER"])["status"] == "pending"
    assert session.decide("pay", CALL).approval_id == asked.approval_id
    answer = gate.approve(asked.approval_id, "fay", "finance", scope="session")
    assert (answer["status"], answer["scope"]) == ("granted", "once")
    assert [session.decide("pay", CALL).reason for _ in "12"] == ["allowed", "approval_required"]


@pytest.mark.parametrize("name", ["ann", " ANN", "a\u200bnn", "ａｎｎ"])
def test_users_may_withdraw_their_call_but_not_approve_it(gate, name):
    asked = gate.decide("pay", CALL, user="ann")
    assert refusal(gate, asked, name, ["manager"]) == "approver_refused"
    assert gate.approve(asked.approval_id, name, granted=False)["status"] == "rejected"


def test_users_may_confirm_a_call_that_names_no_approvers(gate):
    gate.approve(gate.decide("mail", user="ann").approval_id, "ann")
    assert gate.decide("mail", user="ann").reason == "allowed"


@pytest.mark.parametrize(
    ("approver", "roles", "reason"),
    [
        ("max", ["manager"], "allowed"),
        ("max", [], "approval_required"),
        ("ann", ["manager"], "approval_required"),
    ],
)
def test_roles_are_checked_against_the_policy_of_the_day(make, database, approver, roles, reason):
    before = make(policy({"name": "mail", "action": "ask"}), store=database)
    before.approve(before.decide("mail", user="ann").approval_id, approver, roles)
    after = make(policy({"name": "mail", "action": "ask", "approvers": "manager"}), store=database)
    assert after.decide("mail", user="ann").reason == reason


def test_an_approval_is_not_for_another_condition_under_the_same_id(make, database):
    def asking_if(when):
        return make(policy({"name": "pay", "ask_if": [{"id": "x", "when": when}]}), store=database)

    before = asking_if("args.amount > 500")
    grant(before, before.decide("pay", CALL))
    assert asking_if('args.to == "bob"').decide("pay", CALL).reason == "approval_required"


def test_pending_approvals_are_capped_in_each_session(make, clock):
    gate = make({**POLICY, "sessions": {"max_pending_approvals": 2, "approval_timeout": "5m"}})
    session = gate.session()
    asked = [session.decide("mail", {"number": number}) for number in (0, 1, 2, 0)]
    assert {each.reason for each in asked} == {"approval_required"}
    assert [each.approval_id for each in asked[2:]] == [None, asked[0].approval_id]
    assert gate.session().decide("mail").approval_id
    grant(gate, asked[0], granted=False)
    assert session.decide("mail", {"number": 2}).approval_id
    assert not session.decide("mail", {"number": 3}).approval_id
    clock.move(minutes=5)
    assert session.decide("mail", {"number": 3}).approval_id


def test_a_call_keeps_an_approval_that_it_got_when_asked_again(gate):
    small, claims = CALL | {"amount": 1}, [verified("flagged")]
    first = gate.decide("pay", small, call_id="c")
    grant(gate, gate.decide("pay", small, call_id="c", claims=claims))
    assert gate.decide("pay", small, call_id="c", claims=claims).decision_id == first.decision_id
    assert gate.revalidate(first.decision_id, claims=claims).valid


def total(amount, order="A", **more):
    return [verified("order", order, value={"total": amount, **more})]


@pytest.mark.parametrize(
    "entry",
    [
        {"ask_if": ["order(args.order).total > 500"]},
        {"ask_if": ["order(args.order).total > 500"], "redact": ["order"]},
        {"ask_if": ["sum(order(each).total for each in [args.order]) > 500"]},
        {"spend": {"money": "order(args.order).total"}},
    ],
)
def test_an_approval_does_not_stretch_to_a_figure_that_nobody_saw(make, database, entry):
    keys = {"claims": {"order": {}}, "budgets": {"money": {"limit": 500, "over": "ask"}}}
    gate, call = make(policy({"name": "pay", **entry}, **keys), store=database), {"order": "A"}
    asked = gate.decide("pay", call, claims=total(501))
    assert gate.decide("pay", call, claims=total(10**6)).approval_id != asked.approval_id
    gate.approve(asked.approval_id, "max")
    assert gate.decide("pay", call, claims=total(10**6)).reason == "approval_required"
    allowed = gate.decide("pay", call, claims=total(501, note="unread"))
    assert gate.revalidate(allowed.decision_id).valid
    assert not gate.revalidate(allowed.decision_id, claims=total(10**6)).valid


def test_a_figure_may_follow_the_clock_or_an_argument_that_may_vary(make, clock):
    asks = ["order(args.order).total > 500", "now - time(opened) > days(1)"]
    entry = {"name": "pay", "ask_if": asks, "approval_may_vary": ["order"]}
    gate = make(policy(entry, claims={"order": {}, "opened": {}}))
    session, opened = gate.session(), verified("opened", value="2020-01-01T00:00:00Z")
    asked = session.decide("pay", {"order": "A"}, claims=[opened, *total(501)])
    gate.approve(asked.approval_id, "max", scope="session")
    clock.move(minutes=5)
    for order, amount in (("A", 501), ("B", 900)):
        claims = [opened, *total(amount, order)]
        assert session.decide("pay", {"order": order}, claims=claims).execution_allowed
