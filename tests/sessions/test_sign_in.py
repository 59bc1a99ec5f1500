"""A session that gets its user, and claims about them, after it has opened."""

import asyncio

import pytest
from click.testing import CliRunner

from guard import InvalidInputError, LimitError, RefusedError, Session, issue_seal
from guard.cli import main
from tests.sessions.support import KEY, policy, verified

POLICY = policy(
    "sign_in",
    {"name": "profile", "preconditions": ["args.id == user"]},
    {"name": "refund", "preconditions": ["session.done.sign_in()", "mfa(user)"]},
    {"name": "pay", "preconditions": ["args.amount <= tier(user).limit"]},
    {"name": "mail", "forbid_if": ["blocked(args.to)"], "redact": ["to"]},
    claims={"mfa": {"max_age": "15m"}, "tier": {}, "blocked": {}},
    seal_keys=[KEY.public_key],
)


def audit(*words):
    result = CliRunner().invoke(main, ["audit", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_user_is_bound_once(make, store):
    gate = make(POLICY, store)
    session = gate.session()
    assert session.decide("profile", {"id": "ann"}).decision == "step_up"
    session.bind_user("ann")
    session.bind_user("ann")
    assert session.decide("profile", {"id": "ann"}).decision == "allow"
    assert session.decide("profile", {"id": "bob"}).decision == "deny"
    assert session.decide("profile", {"id": "bob"}, user="bob").reason == "invalid_input"
    with pytest.raises(RefusedError) as refusal:
        session.bind_user("bob")
    assert refusal.value.code == "user_bound"


def test_the_user_of_a_session_or_a_seal_stays(make, clock):
    gate = make(POLICY)
    sealed = gate.session(seal=issue_seal(KEY, goal="g", user="ann", now=clock()))
    for session in (gate.session(user="ann"), sealed):
        with pytest.raises(RefusedError, match="another user"):
            session.bind_user("Ann")


def test_a_tool_may_bind_the_user_and_its_call_still_counts(make, store):
    session = make(POLICY, store).session()

    @session.protect
    def sign_in():
        session.bind_user("ann")
        session.attach_claims([verified("mfa", "ann")])

    sign_in()
    assert session.decide("refund").decision == "allow"


def test_an_allow_from_before_the_sign_in_is_not_carried_over(make):
    gate = make(POLICY)
    session = gate.session()
    allowed = session.decide("profile", {"id": "bob"}, user="bob")
    session.bind_user("ann")
    assert gate.revalidate(allowed.decision_id).valid is False


def test_another_gate_sees_both_at_once(make, store):
    here, there = make(POLICY, store), make(POLICY, store)
    session = here.session()
    same = Session(there, session.id)
    assert same.decide("pay", {"amount": 5}).decision == "step_up"
    session.bind_user("ann")
    for limit, expected in ((10, "allow"), (1, "deny"), (5, "allow")):
        session.attach_claims([verified("tier", "ann", value={"limit": limit})])
        assert same.decide("pay", {"amount": 5}, dry_run=True).decision == expected
        assert same.decide("pay", {"amount": 5}).decision == expected


def test_claims_stay_in_their_session_and_age(make, clock):
    gate = make(policy({"name": "a", "preconditions": ["mfa(user)"]}, claims=POLICY["claims"]))
    session = gate.session(user="ann", session="s")
    asyncio.run(session.aattach_claims([verified("mfa", "ann")]))
    assert session.decide("a").decision == "allow"
    assert gate.session(user="ann").decide("a").decision == "step_up"
    clock.move(minutes=16)
    assert session.decide("a").decision == "step_up"
    session.attach_claims([verified("mfa", "ann")])
    session.close()
    assert gate.session(user="ann", session="s").decide("a").decision == "step_up"


def test_claims_are_replaced_by_literal_or_all_together(make):
    gate = make(POLICY)
    session = gate.session(user="ann")
    session.attach_claims([verified("blocked", "eve"), verified("tier", "ann", value={"limit": 9})])
    allowed = session.decide("pay", {"amount": 5})
    session.attach_claims([verified("blocked", "mallory")])
    assert [session.decide("mail", {"to": to}).decision for to in ("EVE", "mallory", "bob")] == [
        *("deny", "deny", "allow")
    ]
    session.attach_claims([], replace=True)
    assert session.decide("mail", {"to": "eve"}).decision == "allow"
    assert gate.revalidate(allowed.decision_id).changed == ['tier("ann")']


def test_a_request_does_not_overrule_them(make):
    session = make(POLICY).session(user="ann")
    session.attach_claims([verified("tier", "ann", value={"limit": 1})])
    richer = [verified("tier", "ann", value={"limit": 99})]
    assert session.decide("pay", {"amount": 5}, claims=richer).reason == "conflict"


def test_a_misspelt_claim_lifts_no_prohibition(make):
    session = make(POLICY).session()
    session.attach_claims([verified("blokced", "eve")])
    assert session.decide("mail", {"to": "eve"}).decision == "step_up"


def test_bad_claims_are_refused_and_the_earlier_ones_stay(make):
    session = make(POLICY).session()
    session.attach_claims([verified("blocked", "eve")])
    with pytest.raises(InvalidInputError, match=r'"blocked" takes 1 argument'):
        session.attach_claims([verified("blocked", "eve", "x")], replace=True)
    with pytest.raises(LimitError):
        session.attach_claims([verified("tier", "ann", value="x" * 300_000)], replace=True)
    assert session.decide("mail", {"to": "eve"}).decision == "deny"


def test_the_log_verifies_replays_and_can_be_erased(make, database, tmp_path):
    gate = make(POLICY, database)
    session = gate.session()
    session.decide("sign_in")
    session.bind_user("annabel")
    tier = verified("tier", "annabel", value={"limit": 9, "unread": "private"})
    session.attach_claims([tier, verified("blocked", "eve@example.com")])
    assert session.decide("pay", {"amount": 5}).decision == "allow"
    assert session.decide("mail", {"to": "eve@example.com"}).decision == "deny"
    session.close()
    gate.close()
    audit("verify", "--proofs", "--store", database)
    audit("replay", "--store", database)
    exported = audit("export", "--store", database)
    assert "user_bound" in exported
    assert "eve@example.com" not in exported
    assert "private" not in exported
    audit("erase", "--store", database, "--user", "annabel", "--yes")
    audit("verify", "--store", database)
    assert "annabel" not in audit("export", "--store", database)
