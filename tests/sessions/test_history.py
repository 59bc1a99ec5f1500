from pathlib import Path
from types import SimpleNamespace

import pytest

from guard import Limits
from guard.session import history_index
from guard.store import rows
from tests.sessions.support import policy, statements

ONCE = {"name": "pay", "forbid_if": ["started.pay(invoice=args.invoice)"]}
CARD = "4111-Secret-1111"


def probing(condition, *tools, **keys):
    return policy(*tools or ["step"], {"name": "probe", "preconditions": [condition]}, **keys)


def run(gate, tool, arguments=None, result=None, **request):
    decision = gate.decide(tool, arguments, **request)
    gate.record_result(decision.decision_id, "succeeded", result)
    return decision


@pytest.mark.parametrize(
    ("status", "started", "done"),
    [(None, 1, 0), ("unknown", 1, 0), ("succeeded", 1, 1), ("failed", 0, 0)],
)
def test_started_and_done_follow_the_result(make, status, started, done):
    gate = make(probing(f"len(started.step()) == {started} and len(exact(done.step())) == {done}"))
    gate.decide("step", dry_run=True), gate.decide("step", cancelled=True)
    decision = gate.decide("step")
    if status:
        gate.record_result(decision.decision_id, status)
    assert gate.decide("probe").reason == "allowed"


@pytest.mark.parametrize(
    ("earlier", "asked", "found"),
    [
        ("a", "a", True),
        (17, 17.0, True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ("a", "A", False),
        ("a", "a ", False),
        ("17", "017", False),
        (17, "17.0", False),
        (1, True, False),
        (["a"], ["A"], False),
    ],
)
@pytest.mark.parametrize("redact", [[], ["key"]])
def test_done_matches_exactly(make, earlier, asked, found, redact):
    gate = make(probing("done.step(key=args.key)", {"name": "step", "redact": redact}))
    run(gate, "step", {"key": earlier})
    assert gate.decide("probe", {"key": asked}).execution_allowed == found


def test_an_item_says_who_did_what_and_when(make, clock, store):
    wanted = (
        "c.args.note == 'a\\x00b' and c.agent == 'clerk' and c.user == 'ann' and c.session == 's'"
        " and c.age == hours(2) and c.time == time('2030-03-01T12:00:00Z') and c.result.total == 5"
    )
    gate = make(
        probing(f"any({wanted} for c in done['my-step'](a=1, b=2))", "my-step"), store=store
    )
    with gate.session(session="s", agent_id="clerk", user="ann"):
        earlier = run(gate, "my-step", {"a": 1, "b": 2, "note": "a\0b"}, {"total": 5}, session="s")
    clock.move(hours=2)
    allowed = gate.decide("probe", user="bob")
    assert allowed.reason == "allowed"
    assert f"lists 1 earlier call: {earlier.decision_id}" in statements(allowed)


def test_a_call_without_a_user_is_not_somebody_elses(make):
    gate = make(probing("any(c.user != user for c in done.step())"))
    run(gate, "step")
    assert gate.decide("probe", user="ann").reason == "invalid_input"
    run(gate, "step", user="bob")
    assert gate.decide("probe", user="ann").reason == "allowed"


def test_history_is_found_through_aliases_and_defines(make):
    rules = policy(
        {"name": "pay", "forbid_if": ["paid"]},
        tool_aliases={"settle": "pay", "remit": "pay"},
        define={"paid": "started.remit(invoice=args.invoice)"},
    )
    gate = make(rules)
    reasons = [gate.decide(tool, {"invoice": 1}).reason for tool in ("settle", "pay", "remit")]
    assert reasons == ["allowed", "forbidden", "forbidden"]


def test_a_later_policy_sees_the_calls_made_under_an_earlier_one(make, store):
    before = make(policy("pay"), store=store)
    before.decide("pay", {"invoice": "a"})
    before.record_result(before.decide("pay", {"invoice": "b"}).decision_id, "failed")
    after = make(policy(ONCE), store=store)
    assert [after.decide("pay", {"invoice": each}).reason for each in "Ab"] == [
        "forbidden",
        "allowed",
    ]
    late = before.decide("pay", {"invoice": "c"})
    assert after.decide("pay", {"invoice": "c"}).reason == "forbidden"
    before.record_result(late.decision_id, "failed")
    assert after.decide("pay", {"invoice": "c"}).reason == "allowed"


def test_too_long_a_history_steps_up(make):
    gate = make(probing("sum(1 for c in started.step()) < 9"), limits=Limits(history_calls=2))
    reasons = [(gate.decide("step"), gate.decide("probe"))[1].reason for _ in range(3)]
    assert reasons == ["allowed", "allowed", "limit_reached"]


@pytest.mark.parametrize(
    "condition",
    [
        "done.step() and started.step(kind='a')",
        "len(done.step()) == 5 and len(exact(steps)) > 4 and len(steps + started.step()) == 10",
        "done.step()[0].args.n == 0 and steps[-2].args.n == 3 and exact(steps)[-1].result == 4",
    ],
)
def test_existence_counts_and_the_ends_have_no_cap(make, store, condition):
    rules = probing(condition, define={"steps": "done.step()"})
    gate = make(rules, store, limits=Limits(history_calls=2))
    for n in range(5):
        run(gate, "step", {"kind": "a", "n": n}, n)
    gate.record_result(gate.decide("step").decision_id, "failed")
    assert gate.decide("probe").reason == "allowed"


def test_calls_that_come_while_a_key_is_being_indexed_are_counted_once(make, store, monkeypatch):
    before = make(policy("step"), store)
    made = [before.decide("step").decision_id for _ in range(6)]

    def meanwhile(_):
        if made:
            before.record_result(made.pop(0), "succeeded")
            before.record_result(made.pop(), "failed")
            before.decide("step")

    monkeypatch.setattr(history_index, "_PAGE", 2)
    monkeypatch.setattr(history_index, "time", SimpleNamespace(sleep=meanwhile))
    after = make(probing("len(exact(done.step())) == 3 and len(exact(started.step())) == 6"), store)
    assert after.decide("probe").reason == "allowed"
    assert not made


def test_an_old_call_with_too_many_spellings_matches_any_key(make, database):
    many = {"a": [*range(400)], "b": [*range(400)]}
    make(policy("step"), database).decide("step", many)
    gate = make(probing("not started.step(a=1, b=2)"), database)
    assert gate.decide("probe").reason == "precondition_contradicted"
    assert gate.decide("step", many).reason == "limit_reached"


def test_memory_keeps_only_the_results_that_a_condition_can_read(make):
    gate = make(probing("done.step()[-1].result == 1", "step", "other"))
    session = gate.session().id
    for tool in ("step", "other"):
        run(gate, tool, result=1, session=session)
    with gate._core.runtime.store.reading() as reader:
        assert [call.result for call in reader.scan(rows.CALLS)] == ["1", None]


def test_a_redacted_argument_is_a_key_and_yet_is_never_stored(make, database, tmp_path):
    entry = {
        "name": "pay",
        "redact": ["card"],
        "forbid_if": ["started.pay(card=args.card, invoice=args.invoice)"],
        "ask_if": ["args.invoice == 9"],
        "spend": {"uses": 1},
    }
    rules = policy(entry, budgets={"uses": {"limit": 2, "per": ["args.card"]}})
    gate, other = make(rules, store=database), make(rules, store=database)
    session = gate.session().id
    run(gate, "pay", {"card": CARD, "invoice": 1}, {"said": f"paid with {CARD}"}, session=session)
    calls = [(CARD.upper(), 1), (CARD, 9), (f" {CARD}", 2), (CARD, 3), ("5500-0000", 1)]
    answers = [other.decide("pay", {"card": card, "invoice": at}) for card, at in calls]
    assert [each.reason for each in answers] == [
        *("forbidden", "approval_required", "allowed", "budget_exceeded", "allowed")
    ]
    assert "secret" not in str([each.to_dict(full=True) for each in answers]).lower()
    stored = b"".join(map(Path.read_bytes, tmp_path.glob("guard.db*"))).lower()
    assert b"invoice" in stored
    assert b"-secret-" not in stored


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("sum(c.args.amount for c in started.step()) < 100", "invalid_input"),
        ("sum(c.args.get('amount', 0) for c in started.step()) < 100", "invalid_input"),
        ("sum(c.args.get('amount') or 0 for c in started.step()) < 100", "invalid_input"),
        ("not any(c.args == args for c in started.step())", "invalid_input"),
        ("not any('amount' in c.args for c in started.step())", "precondition_contradicted"),
        ("[c.args.to for c in started.step()] == ['bob']", "allowed"),
        ("[c.args for c in started.step()] != []", "allowed"),
    ],
)
def test_an_earlier_calls_redacted_argument_is_unknown(make, database, condition, reason):
    gate = make(probing(condition, {"name": "step", "redact": ["amount"]}), store=database)
    gate.decide("step", call := {"amount": 500, "to": "bob"})
    assert (
        gate.handle({"tool": "probe", "arguments": call, "response_mode": "full"})["reason"]
        == reason
    )
