"""Who has to say yes, and what a no does."""

from datetime import timedelta

import pytest
from click.testing import CliRunner

from guard import Guard, InvalidInputError, RefusedError
from guard.cli import main
from tests.sessions.support import policy, verified

BIG = {"when": "args.amount > 500", "approvers": ["Manager"], "id": "big"}
REFUND = {"name": "refund", "confirm": "user", "ask_if": [BIG]}
PAY = {"name": "pay", "ask_if": ["args.amount > 100", BIG], "redact": ["card"]}
SHIP = {"name": "ship", "ask_if": [{"when": "flagged", "approvers": "risk"}]}
POLICY = policy(REFUND, PAY, SHIP, claims={"flagged": {}})
SMALL, LARGE = {"amount": 20}, {"amount": 600, "to": "bob", "card": "4111-1111"}
ANN, MAX = ("ann",), ("max", ["manager"])


@pytest.fixture
def gate(make):
    return make(POLICY)


def refusal(gate, decision, *answer, **options):
    with pytest.raises(RefusedError) as refused:
        gate.approve(decision.approval_id, *answer, **options)
    return refused.value.code


def test_only_the_calls_own_user_confirms(gate):
    asked = gate.decide("refund", SMALL, user="ann")
    assert "The user must confirm" in asked.human_readable_guidance
    for other in (MAX, ("bob",), ("\uff41nn",), ("ann\u200b",)):
        assert refusal(gate, asked, *other) == "approver_refused"
    assert refusal(gate, asked, "bob", granted=False) == "approver_refused"
    assert gate.approve(asked.approval_id, "Ann")["status"] == "granted"
    assert gate.decide("refund", SMALL, user="ann").execution_allowed
    assert refusal(gate, gate.decide("refund", SMALL, user="7"), "007") == "approver_refused"


def test_a_call_with_no_user_cannot_be_confirmed(gate):
    asked = gate.decide("refund", SMALL)
    assert (asked.reason, asked.approval_id, asked.remedies) == ("approval_required", None, [])
    assert "has no user" in asked.findings[0].message


def test_a_confirmation_grants_nothing(make):
    gate = make({"agents": [{"id": "*", "tools": [{"name": "refund", "confirm": "user"}]}]})
    assert gate.decide("refund", SMALL, user="ann").reason == "unknown_tool"


@pytest.mark.parametrize(
    ("first", "outstanding", "second"),
    [
        (ANN, {"confirm": False, "roles": [["manager"]]}, MAX),
        (("ann", ["manager"]), {"confirm": False, "roles": [["manager"]]}, MAX),
        (MAX, {"confirm": True, "roles": []}, ANN),
    ],
)
def test_a_call_can_need_both_in_either_order(gate, first, outstanding, second):
    asked = gate.decide("refund", LARGE, user="ann")
    assert [(e["roles"], "confirm" in e) for e in asked.remedies[0]] == [
        ([], True),
        (["manager"], False),
    ]
    assert gate.approve(asked.approval_id, *first)["outstanding"] == outstanding
    assert gate.decide("refund", LARGE, user="ann").approval_id == asked.approval_id
    assert gate.approve(asked.approval_id, *second)["status"] == "granted"
    assert gate.decide("refund", LARGE, user="ann").execution_allowed


def test_a_conditions_roles_are_needed_only_when_it_fires(gate):
    asked = gate.decide("pay", {"amount": 200}, user="ann")
    assert asked.remedies[0][0]["roles"] == []
    assert gate.approve(asked.approval_id, "ann")["status"] == "granted"
    assert gate.decide("pay", {"amount": 200}, user="ann").execution_allowed
    asked = gate.decide("pay", LARGE, user="ann")
    assert refusal(gate, asked, "ann", ["manager"]) == "approver_refused"
    assert refusal(gate, asked, "kim") == "approver_refused"
    assert gate.decide("ship", user="ann").approval_id is None  # In doubt, no approval helps.


@pytest.mark.parametrize("added", [{"confirm": "user"}, {"ask_if": [BIG]}])
def test_the_rules_refuse_an_approval_from_before_more_was_needed(make, database, added):
    entry = {"name": "pay", "ask_if": [{"when": BIG["when"], "id": "big"}]}
    before, after = make(policy(entry), database), make(policy(entry | added), database)
    before.approve(before.decide("pay", LARGE, user="ann").approval_id, "kim")
    assert after.decide("pay", LARGE, user="ann").reason == "approval_required"
    assert before.decide("pay", LARGE, user="ann").execution_allowed


def test_a_rejection_denies_the_call_until_it_would_have_expired(make, store, clock):
    gate, note = make(POLICY, store), 'Offer "store credit" {0} %s.\nAsk Zoë'
    with gate.session(user="ann") as session:
        gate.approve(session.decide("pay", LARGE).approval_id, *MAX, granted=False, note=note)
    respelt = {"card": "4111-1111", "to": " BOB\u200b", "amount": 600.0, "memo": None}
    for arguments in (LARGE, respelt):
        for denied in (
            gate.session(user="ann").decide("pay", arguments),
            gate.decide("pay", arguments, user="Ann", dry_run=True),
        ):
            assert (denied.decision, denied.reason) == ("deny", "approval_rejected")
            assert note in denied.human_readable_guidance
            assert (denied.approval_id, denied.next_actions) == (None, ["stop"])
    assert all(plan[0]["kind"] == "lower" for plan in denied.remedies)
    assert gate.approvals() == []
    assert gate.decide("pay", LARGE, user="bob").reason == "approval_required"
    for other in ({"amount": 601}, {"card": "4111-2222"}):
        assert gate.decide("pay", LARGE | other, user="ann").reason == "approval_required"
    clock.now += timedelta(hours=1)
    assert gate.decide("pay", LARGE, user="ann").reason == "approval_required"


def test_without_a_user_a_rejection_is_the_sessions(gate):
    session = gate.session()
    gate.approve(session.decide("pay", LARGE).approval_id, *MAX, granted=False)
    assert session.decide("pay", LARGE).reason == "approval_rejected"
    assert gate.session().decide("pay", LARGE).reason == "approval_required"


def test_a_rejection_stands_when_nothing_asks_any_more(gate):
    clear = [{**verified("flagged"), "polarity": "-"}]
    assert gate.decide("ship", claims=clear).execution_allowed
    asked = gate.decide("ship", claims=[verified("flagged")])
    gate.approve(asked.approval_id, "kim", ["risk"], granted=False)
    assert gate.decide("ship", claims=clear).reason == "approval_rejected"


def test_a_rejection_outweighs_a_yes_to_the_same_call(gate):
    one, other = gate.session(user="ann"), gate.session(user="ann")
    asked = [each.decide("pay", LARGE).approval_id for each in (one, other)]
    gate.approve(asked[0], *MAX)
    gate.approve(asked[1], *MAX, granted=False)
    assert one.decide("pay", LARGE).reason == "approval_rejected"


def test_a_mistaken_rejection_is_overruled_and_everybody_is_asked_again(gate, clock):
    asked = gate.decide("refund", LARGE, user="ann")
    assert refusal(gate, asked, *MAX, overrule=True) == "approval_closed"
    gate.approve(asked.approval_id, *ANN)
    gate.approve(asked.approval_id, *MAX, granted=False, note="no")
    assert refusal(gate, asked, *MAX) == "approval_closed"
    assert refusal(gate, asked, *ANN, overrule=True) == "approver_refused"
    reopened = gate.approve(asked.approval_id, "kim", ["manager"], overrule=True)
    assert (reopened["note"], reopened["outstanding"]["confirm"]) == (None, True)
    assert gate.decide("refund", LARGE, user="ann").approval_id == asked.approval_id
    gate.approve(asked.approval_id, *ANN)
    assert gate.decide("refund", LARGE, user="ann").execution_allowed

    asked = gate.decide("pay", LARGE, user="ann")
    gate.approve(asked.approval_id, *ANN, granted=False)
    assert gate.approve(asked.approval_id, *ANN, overrule=True)["status"] == "pending"
    gate.approve(asked.approval_id, *MAX, granted=False)
    clock.now += timedelta(hours=1)
    assert refusal(gate, asked, *MAX, overrule=True) == "approval_closed"


def test_a_note_is_short_text(gate):
    asked = gate.decide("pay", LARGE)
    for note in ("x" * 1001, 7, "\ud800"):
        with pytest.raises(InvalidInputError):
            gate.approve(asked.approval_id, *MAX, granted=False, note=note)


def test_the_log_verifies_replays_and_can_be_erased(database):
    def guard(*words):
        result = CliRunner().invoke(main, [*words, "--store", database])
        assert result.exit_code == 0, result.output
        return result.output

    gate = Guard(POLICY, store=database)
    id = gate.decide("refund", LARGE, user="ann").approval_id
    as_max = "--approver", "max", "--role", "manager"
    guard("approvals", "reject", id, *as_max, "--note", "Too dear")
    assert "Too dear" in guard("approvals", "show", id)
    assert gate.decide("refund", LARGE, user="ann").reason == "approval_rejected"
    assert "needs the user's confirmation" in guard(
        "approvals", "approve", id, *as_max, "--overrule"
    )
    gate.approve(id, "ann", via="bot")
    assert gate.decide("refund", LARGE, user="ann").execution_allowed
    gate.decide("refund", SMALL)
    guard("audit", "verify", "--proofs")
    guard("audit", "replay")
    guard("audit", "erase", "--user", "max", "--yes")
    guard("audit", "verify", "--proofs")
    assert "Too dear" not in guard("audit", "export")
    gate.close()
